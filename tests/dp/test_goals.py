"""What each goal accepts, allows and says."""

import pytest

from dp.errors import InputError
from dp.goals import BestCVaR, Chance, CVaR, Neutral
from dp.law import Law


@pytest.mark.parametrize(
    ("kind", "given", "cause"),
    [
        (CVaR, {"confidence": 1, "bound": 0}, "confidence"),
        (CVaR, {"confidence": 0.5, "bound": float("nan")}, "bound of CVaR"),
        (BestCVaR, {"confidence": 95}, "confidence"),
        (Chance, {"threshold": float("nan"), "bound": 0.5}, "threshold"),
        (Chance, {"threshold": 0, "bound": 1.01}, "chance bound"),
        (Chance, {"threshold": 0, "bound": -0.01}, "chance bound"),
    ],
)
def test_a_bad_goal_is_refused_when_it_is_made(kind, given, cause):
    with pytest.raises(InputError, match=cause):
        kind(**given)


@pytest.mark.parametrize(("kind", "given"), [(CVaR, (0.5, 4)), (Chance, (4, 0.5)), (BestCVaR, (0.5,))])
def test_the_numbers_of_a_goal_must_be_named(kind, given):
    with pytest.raises(TypeError):
        kind(*given)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("shift", "unit", "rounding", "breach"), [(0, 1, 1e-12, 1e-9), (0, 1e-9, 1e-21, 1e-18), (1e9, 1, 2e-7, 1e-5)]
)
def test_a_cvar_bound_allows_rounding_and_no_more(sign, shift, unit, rounding, breach):
    law = Law([sign * (shift + 4 * unit), sign * (shift + 8 * unit)], [0.75, 0.25], sign)
    cvar = shift + 6 * unit
    allowed = [CVaR(confidence=0.5, bound=sign * (cvar - past)).allows(law) for past in (-unit, 0, rounding, breach)]
    assert allowed == [True, True, True, False]


def test_a_certain_zero_meets_a_cvar_bound_of_zero():
    assert CVaR(confidence=0.5, bound=0).allows(Law([0], [1]))


@pytest.mark.parametrize("chance", [0.25, 1e-14])
def test_a_chance_bound_allows_rounding_and_no_more(chance):
    law = Law([0, 1], [1 - chance, chance])
    bounds = (1, chance, chance * (1 - 1e-13), chance * (1 - 1e-9), 0)
    assert [Chance(threshold=1, bound=bound).allows(law) for bound in bounds] == [True, True, True, False, False]
    assert Chance(threshold=2, bound=0).allows(law)


@pytest.mark.parametrize(
    ("goal", "for_costs", "for_rewards"),
    [
        (CVaR(confidence=0.9, bound=4), "CVaR <= 4", "CVaR >= 4"),
        (Chance(threshold=4, bound=0.1), "P(total >= 4) <= 0.1", "P(total <= 4) <= 0.1"),
    ],
)
def test_a_goal_is_described_with_the_bad_side_of_its_units(goal, for_costs, for_rewards):
    assert for_costs in goal.describe(1) and for_rewards in goal.describe(-1)
    assert goal.describe() == goal.describe(1)


@pytest.mark.parametrize(
    "goal", [Neutral(), CVaR(confidence=0.5, bound=4), Chance(threshold=4, bound=0.5), BestCVaR(confidence=0.5)]
)
def test_a_goal_cannot_be_changed_after_its_checks(goal):
    with pytest.raises(AttributeError):
        goal.bound = float("nan")
