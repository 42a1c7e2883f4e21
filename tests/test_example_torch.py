import pytest

import refcvar

pytest.importorskip("torch")
from examples import torch_learner as example


def test_the_check_catches_the_planted_bug_and_passes_the_right_estimator():
    right, wrong = example.check(example.excess), example.check(example.buggy_excess)
    assert right.method == wrong.method == "exact"
    assert right and not wrong


def test_only_the_right_learner_comes_near_the_bound():
    right, wrong = (
        refcvar.grade(example.MODEL, example.GOAL, example.train(term))
        for term in (example.excess, example.buggy_excess)
    )
    assert right.risk == pytest.approx(example.BOUND, abs=0.2)
    assert wrong.risk > example.BOUND + 1
