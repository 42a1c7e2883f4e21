import statistics

import numpy as np
import pytest
from pytest import approx

from refcvar import InputError, Neutral, learn, load
from refcvar.experiments import trial
from refcvar.experiments.comparison import compare
from refcvar.learners import ALGORITHMS

STEPS = 50_000


def chance_of_risky(policy):
    return policy(0, np.array([0]), np.zeros(1))[0, 1]


@pytest.fixture(scope="module")
def compared():
    return compare(load("two-arm"), seeds=3, steps=STEPS)


def test_every_learner_is_graded_against_its_own_optimum(compared):
    assert {row.name for group in compared.groups for row in group.learners} == set(ALGORITHMS) - {"fitted-q"}
    for group, optimum in zip(compared.groups, (1, 1.5, 1.5), strict=True):
        for result in (result for row in group.rows for result in row.results):
            q, figures = chance_of_risky(result.policy), compared.figures(result)
            expected = 2 - q, min(2 + 4 * q, 10 - 5 * q), q / 10, 2 - q - optimum
            assert [figures[name] for name in ("mean", "cvar", "tail_probability", "gap")] == approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", ["plug-in", "q-learning"])
def test_a_learner_of_every_goal_has_a_row_for_each_risk_goal(compared, name):
    assert [group.kind for group in compared.groups for row in group.rows if row.name == name] == ["CVaR", "chance"]
    assert compared[name] is compared[name, "CVaR"] is not compared[name, "chance"]
    assert [result.run.seed for result in compared[name, "chance"].results] == [0, 1, 2]
    alone = compare(compared.model, Neutral(), algorithms=name, steps=STEPS)
    assert alone[name, "neutral"].typical.grade.mean == approx(1)


def test_the_papers_sizes_are_for_the_papers_learners():
    with pytest.raises(InputError, match="plug-in is not one of the paper's"):
        compare(load("stopping"), algorithms="plug-in", paper=True)


def test_a_curve_is_the_exact_mean_of_each_checkpoint(compared):
    result = compared["pg-cvar"].typical
    history = learn(compared.model, algorithm="pg-cvar", steps=STEPS, seed=result.run.seed).history
    assert [point.mean for point in result.curve] == approx([2 - chance_of_risky(c.policy) for c in history])


def test_a_costly_curve_is_thinned_but_keeps_its_ends(monkeypatch):
    monkeypatch.setattr(trial, "CURVE_TRANSITIONS", 1)
    result = compare(load("two-arm"), algorithms="pg", steps=10 * STEPS)["pg"].typical
    history = learn(load("two-arm"), algorithm="pg", steps=10 * STEPS).history
    assert len(result.curve) == trial.FEWEST_CURVE_POINTS < len(history)
    assert (result.curve[0].steps, result.curve[-1].steps) == (history[0].steps, history[-1].steps)


def test_the_table_shows_the_median_and_the_range(compared):
    lines = [line.split() for line in str(compared).splitlines() if line]
    first = next(index for index, line in enumerate(lines) if line[0] == "pg-cvar")
    means = [result.grade.mean for result in compared["pg-cvar"].results]
    assert [result.run.seed for result in compared["pg-cvar"].results] == [0, 1, 2]
    shown = [float(line[1]) for line in lines[first : first + 3]]
    assert shown == approx([statistics.median(means), min(means), max(means)], abs=5e-5)


def test_progress_counts_over_all_runs():
    calls = []
    compare(
        load("two-arm"), algorithms=["pg", "pg-cc"], seeds=2, steps=STEPS, progress=lambda *call: calls.append(call)
    )
    assert calls == sorted(calls)
    assert 3 * STEPS < calls[-1][0] <= calls[-1][1] == 4 * STEPS


def test_a_named_learner_without_its_goal_is_refused():
    with pytest.raises(InputError, match="pg-cvar needs a risk constraint"):
        compare(load("two-arm"), Neutral(), algorithms=["pg-cvar"])
