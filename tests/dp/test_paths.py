"""Shortest-path problems against an LP, long horizons and closed forms."""

import dataclasses
import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

import refcvar
from dp.errors import CycleError, InputError, TooLargeError
from dp.gradients import softmax_gradient
from refcvar import BestChance, BestCVaR, BestVaR, Chance, CVaR, Mean, MeanCVaR, Neutral, from_outcomes, solve
from tests.path_lp import PathLP, model_of, random_rows

COST, FUEL = ("mean", "cost"), ("mean", "fuel")
RETRY = [
    ("s", "retry", "s", 0.5, 1),
    ("s", "retry", "end", 0.5, 1),
    ("s", "pay", "end", 1, 3),
    ("s", "wait", "s", 1, 0),
]


def _between(rng, low, high):
    return round(low + rng.uniform(0.1, 0.9) * (high - low) + 1e-3, 4)


def _attains(model, best):
    """The policy, played apart from the solver, ends and has the figures that are claimed."""
    walked = refcvar.grade(model, best.goal, lambda step, state, spent: best.policy(step, state, spent), optimum=best)
    if walked.method == "exact":
        assert walked.end_probability == 1 and walked.feasible and walked.gap == approx(0, abs=1e-9)
    graded = refcvar.grade(model, best.goal, best.policy.labelled(best.policy.labels), optimum=best)
    assert graded.method == "exact" and graded.feasible and graded.gap == approx(0, abs=1e-9)
    assert (graded.mean, *graded.risks) == approx((best.mean, *best.risks), abs=1e-9)
    assert not best.policy.reads_step or not model.safe.endless


@pytest.mark.parametrize("seed", range(30))
def test_every_goal_agrees_with_the_lp(seed):
    rng = np.random.default_rng(seed)
    rows, sign, start = random_rows(rng), (1, -1)[seed % 2], {0: 0.75, 1: 0.25} if seed % 3 == 0 else None
    model, tail = model_of(rows, sign, start=start), float(rng.choice([0.5, 0.25, 0.1]))
    neutral, safest = solve(model, Neutral()), solve(model, BestCVaR(confidence=1 - tail))
    law = refcvar.evaluate(model, neutral.policy).law
    risk, least, threshold = sign * law.cvar(1 - tail), sign * safest.risk, math.ceil(sign * law.mean) + 1
    lp, cvar, chance = PathLP(rows, max(math.ceil(risk) + 1, threshold), start), ("cvar", tail), ("chance", threshold)
    least_chance, fuel = lp.optimum([(1, chance)]), refcvar.evaluate(model, neutral.policy).mean_of("fuel")
    bound, share = _between(rng, least, risk), _between(rng, least_chance, law.tail_probability(sign * threshold))
    allowed = _between(rng, lp.optimum([(1, FUEL)]), fuel)
    as_cvar, as_fuel = CVaR(confidence=1 - tail, bound=sign * bound), Mean(bound=allowed, of="fuel")
    as_chance = Chance(threshold=sign * threshold, bound=min(share, 1))
    for goal, objective, constraints in [
        (Neutral(), [(1, COST)], []),
        (BestCVaR(confidence=1 - tail), [(1, cvar)], []),
        (BestChance(threshold=sign * threshold), [(1, chance)], []),
        (MeanCVaR(weight=0.5, confidence=1 - tail), [(0.5, COST), (0.5, cvar)], []),
        (as_fuel, [(1, COST)], [(FUEL, allowed)]),
        (as_cvar, [(1, COST)], [(cvar, bound)]),
        (as_chance, [(1, COST)], [(chance, share)]),
        ([as_cvar, as_fuel], [(1, COST)], [(cvar, bound), (FUEL, allowed)]),
        ([as_cvar, as_chance], [(1, COST)], [(cvar, bound), (chance, share)]),
    ]:
        best, expected = solve(model, goal), lp.optimum(objective, constraints)
        assert best.exact and best.status == ("optimal" if expected < math.inf else "infeasible"), goal
        if best.status == "optimal":
            assert best.programme.side * best.value == approx(expected, abs=1e-7), goal
            _attains(model, best)
    assert sign * safest.mean == approx(lp.optimum([(1, COST)], [(cvar, least + 1e-9)]), abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_it_is_the_limit_of_long_horizons_where_every_policy_ends(seed):
    """Also for the tail to which the total does not rise, and for rewards that are earned on cycles."""
    rng = np.random.default_rng([1, seed])
    rows = [row._replace(cost=row.cost * (1, -1)[seed % 2]) for row in random_rows(rng, always_ends=True)]
    endless, long = model_of(rows), model_of(rows, horizon=500)  # A step ends with a chance of 1/17 at least.
    law = refcvar.evaluate(endless, solve(endless).policy).law
    assert law.cvar(0.8) == approx(refcvar.evaluate(long, solve(endless).policy).law.cvar(0.8), abs=1e-8)
    safest, threshold = solve(endless, BestCVaR(confidence=0.8)), math.ceil(law.mean)
    for goal in [
        BestCVaR(confidence=0.8),
        BestCVaR(confidence=0.7, more_is_better=True),
        BestChance(threshold=threshold),
        BestVaR(confidence=0.83),
        CVaR(confidence=0.8, bound=_between(rng, safest.risk, law.cvar(0.8))),
        CVaR(confidence=0.8, bound=1e9),
    ]:
        assert solve(endless, goal).value == approx(solve(long, goal).value, abs=1e-8), goal


@pytest.mark.parametrize(
    ("goal", "mean"),
    [
        (Neutral(), 2),
        (CVaR(confidence=0.9, bound=4), 2.5),  # Retry once, and then pay.
        (CVaR(confidence=0.9, bound=3), 3),
        (BestCVaR(confidence=0.9), 3),
        (Chance(threshold=5, bound=0.02), 2.34),
        (Chance(threshold=4, bound=0), 3),
        (Chance(threshold=101, bound=Fraction(1, 2**100)), 2),
    ],
)
def test_waiting_for_free_is_no_way_out(goal, mean):
    best = solve(from_outcomes(RETRY), goal)
    assert (best.status, best.mean, best.end_probability) == ("optimal", approx(mean, rel=1e-12), 1)
    assert pickle.loads(pickle.dumps(best)).mean == best.mean


def test_a_far_tail_keeps_its_digits():
    model = from_outcomes(RETRY[:2])
    assert solve(model, BestChance(threshold=201)).risk == approx(2.0**-200, rel=1e-12, abs=0)
    graded = refcvar.grade(model, Chance(threshold=201, bound=0.5), {"s": "retry"})
    assert graded.risk == approx(2.0**-200, rel=1e-12, abs=0)


def _ladder(rungs, cost):
    """Each rung is climbed by a toss, and a miss falls to the foot."""
    up = [(x, "climb", x + 1 if x + 1 < rungs else "end", 0.5, cost) for x in range(rungs)]
    return up + [(x, "climb", 0, 0.5, cost) for x in range(rungs)]


@pytest.mark.parametrize("rungs", [20, 100, 400])
def test_a_chain_that_almost_never_ends_has_its_closed_form(rungs):
    best = solve(from_outcomes(_ladder(rungs, 1)))
    assert best.mean == approx(2.0 ** (rungs + 1) - 2, rel=1e-12)
    assert refcvar.grade(best.model, None, best.policy.labelled(None)).mean == approx(best.mean, rel=1e-12)


def test_a_gain_that_no_single_step_shows_is_found():
    """Climbing is free, and takes 2^81 steps. Beside giving up, one step of it gains less than rounding."""
    rows = [(x, "give up", "end", 1, 10) for x in range(80)] + _ladder(80, 0)
    assert solve(from_outcomes(rows)).mean == 0


def test_traps_are_avoided_however_cheap():
    rows = [("s", "risk", "end", 1 - Fraction(1, 10**30), 1), ("s", "risk", "edge", Fraction(1, 10**30), 1)]
    rows += [("edge", "go", "end", 0.5, 0), ("edge", "go", "pit", 0.5, 0), ("edge", "wait", "edge", 1, 0)]
    rows += [("pit", "a", "pit2", 1, -1), ("pit2", "a", "pit", 1, 0), ("s", "walk", "end", 1, 0.123456789012)]
    rows[-1] = ("s", "walk", "end", 1, 5.123456789012)
    for goal in Neutral(), BestCVaR(confidence=0.9), CVaR(confidence=0.5, bound=6):
        assert solve(from_outcomes(rows), goal).mean == 5.123456789012


def test_a_start_from_which_no_policy_ends_is_refused():
    with pytest.raises(InputError, match="no end state can be reached from 's'"):
        from_outcomes([("s", "go", "t", 1, 1), ("t", "go", "s", 1, 1), ("u", "go", "end", 1, 1)])
    with pytest.raises(InputError, match="from 's' to a trap, as 'pit' never"):
        from_outcomes([("s", "go", "end", 0.5, 1), ("s", "go", "pit", 0.5, 1), ("pit", "go", "pit", 1, 1)])


@pytest.mark.parametrize("gain", [1, 1e-13])
def test_a_cycle_that_gains_is_refused_by_name(gain):
    rows = [("s", "leave", "end", 1, 1), ("s", "spin", "t", 1, -1 - Fraction(gain)), ("t", "back", "s", 1, 1)]
    with pytest.raises(CycleError, match="without limit, on the cycle 's' by 'spin', 't' by 'back'"):
        solve(from_outcomes(rows))
    with pytest.raises(CycleError, match="'cost' without limit, on the cycle 's' by 'sit'"):
        solve(from_outcomes([rows[0], ("s", "sit", "s", 1, -gain)]))


def test_a_cycle_whose_total_is_0_has_an_exact_tail():
    rows = [("s", "leave", "end", 1, 1), ("s", "spin", "t", 1, -3), ("t", "back", "s", 1, 3)]
    rows += [("t", "toss", "end", 0.5, 0), ("t", "toss", "end", 0.5, 6)]
    assert solve(from_outcomes(rows), CVaR(confidence=0.5, bound=3)).mean == 0
    assert solve(from_outcomes(rows), BestCVaR(confidence=0.5)).risk == 1


def test_a_total_of_either_sign_on_cycles_has_a_mean_but_no_exact_tail():
    rows = [
        ("s", "up", "s", 0.5, 2),
        ("s", "up", "end", 0.5, 0),
        ("s", "down", "s", 0.5, -1),
        ("s", "down", "end", 0.5, 0),
    ]
    assert solve(from_outcomes(rows)).mean == approx(-1)
    with pytest.raises(CycleError, match="fall on the cycle 's' by 'down', and rise on the cycle 's' by 'up'"):
        solve(from_outcomes(rows), BestCVaR(confidence=0.9))


@pytest.mark.parametrize("fine", [1.00000001, math.pi * 1e-7])
def test_too_fine_a_unit_is_refused_with_its_cycle(fine):
    with pytest.raises(TooLargeError, match=r"'s' by 'retry'.* is a cycle.*round it"):
        solve(from_outcomes([*RETRY[:3], ("s", "other", "end", 1, 3 + fine)]), CVaR(confidence=0.9, bound=4))


def test_the_frontier_is_exact():
    curve = refcvar.frontier(model := from_outcomes(RETRY), CVaR(confidence=0.9, bound=4), points=12)
    assert curve.exact and (curve.least.bound, curve.least.mean, curve.slack.mean) == approx((3, 3, 2))
    for point in curve.points:
        assert point.mean == approx(solve(model, CVaR(confidence=0.9, bound=point.bound)).mean, rel=1e-9)


def test_rounding_is_no_gain_on_cycles_whose_total_is_0():
    """Each move costs the rise in `height`, so every episode costs 0."""
    height, weights = [0, 1, -1, 1, 0, 0], [
        [{4: 5, 0: 3, 1: 12}, {3: 1, 4: 3}, {4: 1}],
        [{3: 2, 0: 3, 2: 3}, {2: 1, 1: 5}, {2: 1, 0: 6}],
        [{3: 1}, {1: 2, 4: 3}, {0: 1}],
        [{2: 1, 4: 11}, {3: 1}, {4: 1, 2: 6}],
        [{0: 1, 5: 3}, {1: 1, 2: 3}, {1: 4, 2: 3}],
    ]  # fmt: skip
    rows = [
        (x, action, y, Fraction(weight, sum(moves.values())), height[y] - height[x])
        for x, actions in enumerate(weights)
        for action, moves in enumerate(actions)
        for y, weight in moves.items()
    ]
    for goal in Neutral(), CVaR(confidence=0.5, bound=3), Mean(of="steps", bound=10):
        assert solve(from_outcomes(rows), goal).mean == approx(0, abs=1e-14)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_fair_bet_is_no_gain(sign):
    rows = [("s", "bet", "s", 0.3, 7 * sign), ("s", "bet", "s", 0.7, -3 * sign)]
    model = from_outcomes([*rows, ("s", "go", "end", 1, 1)])
    assert model.transitions.mean_cost[0] != 0 and solve(model).mean == 1


def _only_action(step, state, spent):
    return np.ones((len(state), 1))


@pytest.mark.parametrize("policy", [{"s": "retry"}, _only_action])
def test_a_policy_is_followed_as_far_as_its_goal_looks(policy):
    """After 70 misses the mean is 2 more."""
    model, deep = from_outcomes(RETRY[:2]), CVaR(confidence=1 - Fraction(1, 2**70), bound=80)
    assert (solve(model, deep).risk, refcvar.grade(model, deep, policy).risk) == approx((72, 72), rel=1e-12)
    graded = refcvar.grade(model, Chance(threshold=101, bound=0), policy)
    assert graded.risk == approx(2.0**-100, rel=1e-12, abs=0)


def test_episodes_that_are_left_do_not_count_as_having_missed_their_prize():
    model = from_outcomes([("s", "try", "s", 0.5, 0), ("s", "try", "end", 0.5, -1)])
    graded = refcvar.grade(model, Chance(threshold=0, bound=0), _only_action)
    assert (graded.risk, graded.feasible) == (0, True)


def test_a_discount_near_1_has_its_means():
    """The better action costs 1 a step and burns 2, and the other costs 3."""
    steps, rows = 10**9, [(x, "fast", 1 - x, 1, 1, {"fuel": 2}) for x in range(2)]
    rows += [(x, "slow", 1 - x, 1, 3, {"fuel": 0}) for x in range(2)]
    model, goal = from_outcomes(rows, discount=1 - Fraction(1, steps)), Mean(of="fuel", bound=steps)
    assert (solve(model).mean, solve(model, goal).mean) == approx((steps, 2 * steps), rel=1e-11)
    graded = refcvar.grade(model, goal, np.array([[0.25, 0.75]] * 2))
    assert graded.risk == approx(steps / 2, rel=1e-12)


def test_a_rare_long_loop_leaves_the_tail_figures_exact():
    rows = [("s", "go", "end", 1 - Fraction(1, 10**9), 1), ("s", "go", "loop", Fraction(1, 10**9), 1)]
    model = from_outcomes([*rows, ("loop", "go", "loop", 0.999999, 1), ("loop", "go", "end", 0.000001, 1)])
    graded = refcvar.grade(model, CVaR(confidence=0.9, bound=2), {"s": "go", "loop": "go"}, max_size=3e6)
    assert (graded.method, graded.mean, graded.risk) == ("exact", approx(1.001), approx(1.01))


def test_a_gradient_does_not_take_a_dead_end_for_an_end():
    model = from_outcomes([("s", "go", "end", 1, 5), ("s", "gamble", "end", 0.9, 0), ("s", "gamble", "trap", 0.1, 0)])
    with pytest.raises(InputError, match="horizon="):
        softmax_gradient(
            dataclasses.replace(model, dead_ends=(model.state_index("trap"),)), Neutral(), np.zeros((3, 2))
        )


def test_a_model_too_large_for_a_check_in_fractions_makes_none(monkeypatch):
    """Going round is free, so it ties with leaving."""
    rows = [row for x in range(200) for row in [(x, "round", (x + 1) % 200, 1, 0), (x, "leave", "end", 1, 1)]]
    monkeypatch.delattr("dp.methods.paths.space.Paths.exact_costs")
    assert solve(from_outcomes(rows), max_size=100_000).mean == 1
    with pytest.raises(AttributeError, match="exact_costs"):
        solve(from_outcomes(rows))
