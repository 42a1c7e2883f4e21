"""The averaged policy against the checkpoints that it averages, each evaluated by itself."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import refcvar
from refcvar.averaging import averaged_policy
from refcvar.learners.run import Checkpoint, Run
from refcvar.testing.strategies import models, policies


def run_of(played):
    """A run with a checkpoint every ten steps, from step 0."""
    history = [Checkpoint(10 * index, None, None, policy) for index, policy in enumerate(played)]
    return Run(
        algorithm="pg", goal=refcvar.Neutral(), policy=played[-1], steps=history[-1].steps, seed=0,
        settings={}, nu=None, lam=None, history=history,
    )  # fmt: skip


@given(st.data(), models(), st.sampled_from([(0, 0), (0.3, 2), (0.5, 2), (1, 4)]))
def test_mean_and_law_are_the_averages_of_the_later_checkpoints(data, model, since_and_first):
    since, first = since_and_first
    played = [data.draw(policies(model)) for _ in range(5)]
    averaged = refcvar.evaluate(model, averaged_policy(model, run_of(played), since))
    parts = [refcvar.evaluate(model, policy) for policy in played[first:]]
    assert averaged.mean == pytest.approx(np.mean([part.mean for part in parts]), abs=1e-12)
    for total in {total for result in [averaged, *parts] for total in result.law.values}:
        for level in (total - 1e-9, total + 1e-9):
            expected = np.mean([part.law.tail_probability(level) for part in parts])
            assert averaged.law.tail_probability(level) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("since", [-0.1, 1.5])
def test_a_share_outside_the_run_is_refused(since):
    model = refcvar.load("two-arm")
    with pytest.raises(refcvar.InputError, match="from 0 to 1"):
        averaged_policy(model, run_of([refcvar.solve(model).policy]), since)
