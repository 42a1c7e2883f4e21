"""The check passes critics that a recursion of their own builds, and names the bugs planted in that recursion."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import refcvar
from refcvar.testing import assert_critic

ROWS = [("<x>", "a", "<x>", 0.5, 0), ("<x>", "a", "<x>", 0.5, 4), ("<x>", "b", "<x>", 1, 3)]
MODEL = refcvar.from_outcomes(ROWS, horizon=4, discount=0.5)
POLICY, GOAL, POINT = {"<x>": "a"}, refcvar.CVaR(confidence=0.75, bound=9), {"nu": 5, "lam": 0.5}


def value(step, spent, discount=0.5, price=2.0):
    if step >= 4:
        return price * np.maximum(spent - 5, 0) / discount**4
    return 2 + discount * sum(value(step + 1, spent + 0.5**step * cost, discount, price) for cost in (0, 4)) / 2


@pytest.mark.parametrize(
    ("critic", "hint"),
    [
        (lambda k, x, s: -value(k, s), "sign"),
        (lambda k, x, s: 0.5**k * value(k, s), "to step 0"),
        (lambda k, x, s: value(k, s, discount=1), "discount is missing"),
        (lambda k, x, s: value(k, s, price=0), "penalty is missing"),
        (lambda k, x, s: value(k, s, price=0.5), "1 - confidence"),
        (lambda k, x, s: value(k + 1, s), "step + 1"),
        (lambda k, x, s: value(max(k - 1, 0), s), "step - 1"),
        (lambda k, x, s: value(k, s) - 2, "constant"),
    ],
)
def test_a_planted_bug_is_named(critic, hint):
    check = refcvar.check_critic(MODEL, POLICY, GOAL, v=critic, **POINT)
    assert not check and hint in check.hint


def test_the_right_critic_passes_as_a_column_too():
    assert assert_critic(MODEL, POLICY, GOAL, v=lambda k, x, s: value(k, s)[:, None], **POINT).error < 1e-14


def test_one_wrong_entry_is_found_and_weighed():
    def critic(step, state, spent):
        return value(step, spent) + 10 * ((step == 2) & (spent == 6))

    check = refcvar.check_critic(MODEL, POLICY, GOAL, v=critic, **POINT)
    worst, weight = check.worst(1)[0], 0.25 * 0.25 / 1.875
    assert (worst["step"], worst["state"], worst["spent"], check.hint) == (2, "<x>", 6, None)
    assert (worst["weight"], check.rmse) == pytest.approx((weight, 10 * weight**0.5))
    assert "<x>" not in check._repr_html_() and len(repr(check).splitlines()) <= 7
    with pytest.raises(AssertionError, match="step 2"):
        assert_critic(MODEL, POLICY, GOAL, v=critic, **POINT)


def test_a_critic_that_is_not_finite_fails_there():
    check = refcvar.check_critic(MODEL, POLICY, v=[[3.75], [3.5], [3], [np.nan]])
    assert not check and check.worst(1)[0]["step"] == 3


def test_an_action_that_is_never_played_counts_only_on_request():
    table = np.array([[[3.75, 4.75]], [[3.5, 4.5]], [[3, 4]], [[2, 3]]])
    assert refcvar.check_critic(MODEL, POLICY, q=table, every_action=True).rmse == 0
    table[1, 0, 1] = 9
    assert refcvar.check_critic(MODEL, POLICY, q=table).rmse == 0
    assert refcvar.check_critic(MODEL, POLICY, q=table, every_action=True).worst(1)[0]["action"] == "b"


@pytest.mark.parametrize("objective", ["cost", "reward"])
def test_any_point_between_two_atoms_is_the_quantile_at_a_tie(objective):
    rows = [("x", "a", "end", 0.7, 0), ("x", "a", "end", 0.1, 1), ("x", "a", "end", 0.2, 5)]
    model = refcvar.from_outcomes(rows, objective=objective)

    def miss(guess, level):
        return refcvar.check_critic(model, [0, 0], quantiles=[[guess], [0]], levels=np.float32([level])).rmse

    assert [miss(guess, 0.8) for guess in (0, 1, 3, 5, 7)] == [1, 0, 0, 0, 2]
    assert [miss(3, level) for level in (0.79, 0.81)] == [2, 2]
    assert "reverse" in refcvar.check_critic(model, [0, 0], quantiles=[[1, 0], [0, 0]]).hint


@pytest.mark.parametrize(
    ("critics", "cause"),
    [
        ({}, "one critic"), ({"v": [1], "q": [[1, 2]]}, "one critic"), ({"v": [1, 2]}, "shape"),
        ({"v": [[1], [2]]}, "2 steps"),
        ({"q": lambda k, x, s: s}, "shape"), ({"v": lambda x: x}, "batched"), ({"v": {"a": 1}}, "dict"),
        ({"quantiles": [[1, 2]], "levels": [0.5, 1.0]}, "between 0 and 1"), ({"v": [1], "levels": [0.5]}, "quantile"),
    ],
)  # fmt: skip
def test_bad_critics_are_named(critics, cause):
    with pytest.raises(refcvar.InputError, match=cause):
        refcvar.check_critic(MODEL, POLICY, **critics)


def test_the_example_finds_its_bug():
    example = runpy.run_path(str(Path(__file__).parents[3] / "examples" / "critic_with_a_bug.py"))
    right, wrong = example["main"]().values()
    assert right and wrong.hint == "the terminal penalty is missing"
