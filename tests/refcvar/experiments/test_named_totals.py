"""The paper's goals on named totals, against the same problem written with those totals as its own."""

import dataclasses
import itertools

import numpy as np
import pytest
from pytest import approx

import refcvar
from dp.model import Total
from refcvar import BestVaR, Chance, CVaR, InputError, Mean, Neutral
from tests.replay import InPython

STEPS = 30_000
ROWS = [("s", "safe", "end", 1), ("s", "risky", "end", 0.9), ("s", "risky", "end", 0.1)]


def arms(*columns):
    return refcvar.from_outcomes([(*row, *costs) for row, *costs in zip(ROWS, *columns, strict=True)])


# Playing risky with probability q has mean fuel 3 - 2 q, and a delay with CVaR 2 + 4 q and P(delay >= 10) = q / 10.
PLAIN = arms([3, 1, 1], [2, 0, 10])
NAMED = dataclasses.replace(
    arms([0, 7, 7]), other_totals={"fuel": Total(PLAIN.cost), "delay": Total(PLAIN.constraint_cost)}
)
FUEL, CVAR, CHANCE = Neutral(of="fuel"), CVaR(confidence=0.8, bound=4), Chance(threshold=10, bound=0.02)


def of_delay(goal):
    return dataclasses.replace(goal, of="delay")


def chance_of_risky(policy):
    return policy(0, np.array([0]), np.zeros(1))[0, 1]


@pytest.mark.parametrize(
    ("algorithm", "goal"), [("pg", CVAR), ("ac-cvar", CVAR), ("pg-cc", CHANCE), ("plug-in", CVAR), ("plug-in", CHANCE)]
)
def test_a_run_on_named_totals_is_the_run_on_the_models_own(algorithm, goal):
    named = refcvar.learn(NAMED, [FUEL, of_delay(goal)], algorithm=algorithm, steps=STEPS)
    plain = refcvar.learn(PLAIN, goal, algorithm=algorithm, steps=STEPS)
    assert (chance_of_risky(named.policy), named.nu, named.lam) == (chance_of_risky(plain.policy), plain.nu, plain.lam)
    assert named.goal == (FUEL if algorithm == "pg" else (FUEL, of_delay(goal)))
    averages = refcvar.averaged_policy(NAMED, named), refcvar.averaged_policy(PLAIN, plain)
    assert chance_of_risky(averages[0]) == chance_of_risky(averages[1])


def test_a_comparison_pursues_each_named_goal_apart_and_names_the_totals(tmp_path):
    options = {"algorithms": "pg", "steps": STEPS, "store": tmp_path}
    refcvar.compare(NAMED, [CVAR, CHANCE], **options)  # Its stored run is for other totals.
    comparison = refcvar.compare(NAMED, [FUEL, of_delay(CVAR), of_delay(CHANCE)], **options)
    assert [group.optimum.mean for group in comparison.groups] == approx([1, 2, 2.6])
    result = comparison["pg"].typical
    assert result.grade.mean == approx(3 - 2 * chance_of_risky(result.policy))
    assert "minimise mean(fuel) with cvar(delay, 0.8) <= 4" in str(comparison)


def test_scores_measure_the_named_totals():
    goal = [FUEL, of_delay(CVAR)]
    assert refcvar.score(NAMED, goal, refcvar.StatePolicy([[0.75, 0.25], [0, 0]])) == approx(0.25)
    named, plain = (
        refcvar.scores(*problem, algorithms="pg", steps=STEPS, seeds=1) for problem in ((NAMED, goal), (PLAIN, CVAR))
    )
    assert named.panels[0]["pg"].spread(STEPS) == plain.panels[0]["pg"].spread(STEPS)
    assert "cvar(delay, 0.8) <= 4" in str(named)


def test_a_score_takes_a_bound_on_a_mean():
    """The risky arm saves 1 of cost for 0.1 of being late, so the optimum plays it half of the time."""
    rows = [("s", "safe", "end", 1, 2, 0), ("s", "risky", "end", 0.9, 1, 0), ("s", "risky", "end", 0.1, 1, 1)]
    yardstick = refcvar.Yardstick.of(refcvar.from_outcomes(rows), Mean(bound=0.05))
    scores = [yardstick.score(refcvar.StatePolicy([[1 - risky, risky], [0, 0]])) for risky in (0.2, 0.5, 0.9)]
    assert scores == approx([0.3, 0, 0.4], abs=1e-12)


OTHERS = [BestVaR(confidence=0.9), [CVAR, Mean(bound=2, of="fuel")], Mean(bound=2, of="fuel")]


@pytest.mark.parametrize(
    ("feature", "goal"), [*itertools.product(["compare", "scores"], OTHERS), *itertools.product(["score"], OTHERS[:2])]
)
def test_other_goals_are_refused_by_name(feature, goal):
    with pytest.raises(InputError, match=rf"{feature} takes .*(mean\(fuel\) <= 2|quantile\(cost)"):
        getattr(refcvar, feature)(NAMED, goal, *[refcvar.StatePolicy([[1, 0], [0, 0]])] * (feature == "score"))


def test_risks_on_two_totals_and_a_name_that_a_simulator_lacks_are_refused():
    with pytest.raises(InputError, match="every risk on one total"):
        refcvar.compare(NAMED, [CVAR, of_delay(CHANCE)])
    with pytest.raises(InputError, match=r"no named totals.*delay"):
        refcvar.learn(InPython(PLAIN), of_delay(CVAR))
