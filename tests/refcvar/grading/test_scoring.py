import pytest
from pytest import approx

from refcvar import BestCVaR, Chance, CVaR, FunctionPolicy, InputError, Neutral, Yardstick, load, score

HEADER = "state,action,next_state,probability,{}\n"


def risky(q):
    return FunctionPolicy(lambda step, state, spent: [(1 - q, q)] * len(state))


@pytest.mark.parametrize(("sign", "column"), [(1, "cost"), (-1, "reward")])
@pytest.mark.parametrize("scale", [1, 1000])
def test_two_arm_scores_follow_the_closed_form(tmp_path, sign, column, scale):
    unit, file = sign * scale, tmp_path / "arms.csv"
    file.write_text(HEADER.format(column) + f"s,safe,e,1,{2 * unit}\ns,risky,e,0.9,0\ns,risky,e,0.1,{10 * unit}\n")
    cvar = Yardstick.of(load(file), CVaR(confidence=0.8, bound=4 * unit))
    chance = Yardstick.of(load(file), Chance(threshold=10 * unit, bound=0.02))
    # From safe to risky, the mean goes from 2 to 1, the CVaR from 2 to 5, and the chance from 0 to 0.1.
    for q in 0, 0.2, 0.5, 0.7, 1:
        assert cvar.score(risky(q)) == approx(max(0.5 - q, (min(2 + 4 * q, 10 - 5 * q) - 4) / 3), abs=1e-9)
        assert chance.score(risky(q)) == approx(abs(q - 0.2), abs=1e-9)


def test_the_safest_policy_need_not_be_free_of_risk(tmp_path):
    file = tmp_path / "arms.csv"
    file.write_text(HEADER.format("cost") + "s,a,e,0.9,5\ns,a,e,0.1,10\ns,b,e,0.7,0\ns,b,e,0.3,10\n")
    found = score(load(file), Chance(threshold=10, bound=0.15), risky(1))
    assert (found, found.method) == (approx((0.3 - 0.15) / (0.3 - 0.1)), "exact")


@pytest.mark.parametrize(
    ("name", "goal", "why"),
    [
        ("two-arm", Neutral(), "needs a bound"),
        ("two-arm", BestCVaR(confidence=0.8), "needs a bound"),
        ("two-arm", CVaR(confidence=0.8, bound=1), "no policy meets"),
        ("two-arm", Chance(threshold=11, bound=0.1), "no trade-off"),
        ("stopping-capped", None, "no trade-off"),
        ("stopping-printed", None, "no policy meets"),
    ],
)
def test_a_goal_without_a_score_is_refused(name, goal, why):
    with pytest.raises(InputError, match=why):
        score(load(name), goal, risky(0))
