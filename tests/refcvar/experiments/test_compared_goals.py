from functools import partial

import pytest

from refcvar import BestCVaR, Chance, CVaR, InputError, Neutral, from_outcomes, load, solve
from refcvar.experiments.goals import compared_goals, paper_goals

# Playing risky with probability q has P(J >= 3) = q / 10, and CVaR 2 + 0.8 q / (1 - confidence) while q is small.
ARMS = from_outcomes([("s", "safe", "end", 1, 2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)])


def described(model, goal):
    goals = compared_goals(*paper_goals(model, goal, "compare"), partial(solve, model))
    return [goal.describe().removeprefix("best mean with ") for goal in goals][1:]


@pytest.mark.parametrize(
    ("goal", "expected"),
    [
        (None, []),
        (Neutral(), []),
        (CVaR(confidence=0.8, bound=4), ["CVaR <= 4 at confidence 0.8", "P(total >= 4) <= 0.05"]),
        (CVaR(confidence=0.8, bound="10/3"), ["CVaR <= 10/3 at confidence 0.8", "P(total >= 10/3) <= 0.03334"]),
        (Chance(threshold=3, bound=0.05), ["CVaR <= 10 at confidence 0.95", "P(total >= 3) <= 0.05"]),
        (Chance(threshold=3, bound=0), ["CVaR <= 2 at confidence 0.99", "P(total >= 3) <= 0"]),
        (BestCVaR(confidence=0.8), ["CVaR <= 2 at confidence 0.8", "P(total >= 2) <= 1"]),
        (
            [Chance(threshold=9, bound=0.01), CVaR(confidence=0.5, bound=3)],
            ["CVaR <= 3 at confidence 0.5", "P(total >= 9) <= 0.01"],
        ),
    ],
)
def test_the_missing_goal_is_derived(goal, expected):
    assert described(ARMS, goal) == expected


def test_a_built_in_supplies_its_own_missing_goal():
    model = load("two-arm")
    assert described(model, None) == ["CVaR <= 4 at confidence 0.8", "P(total >= 10) <= 0.05"]
    assert described(model, Chance(threshold=3, bound=0.01))[0] == "CVaR <= 4 at confidence 0.8"


def test_two_goals_of_a_kind_are_refused():
    with pytest.raises(InputError, match="at most"):
        described(ARMS, [CVaR(confidence=0.8, bound=4), CVaR(confidence=0.8, bound=5)])
