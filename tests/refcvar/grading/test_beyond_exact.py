"""Tossing for ever at discount 1/2 gives a total that is uniform on [0, 2]: mean 1, and CVaR 1.9 at confidence 0.9.

Paying 0.6 each step gives 1.2 for certain, which is the least CVaR.
"""

import csv
import json
from functools import partial

import numpy as np
import pytest
from pytest import approx

from refcvar import BestCVaR, Chance, CVaR, FunctionPolicy, StatePolicy, compare, grade, load, solve
from refcvar.cli import main
from refcvar.experiments.goals import compared_goals, own_goals
from refcvar.report.folder import write_report

TOSS = StatePolicy([[1, 0]])
TOSS_READING_SPENT = FunctionPolicy(lambda step, state, spent: np.tile([1, 0], (len(state), 1)))


@pytest.fixture(params=[1, -1], ids=["cost", "reward"])
def sign(request):
    return request.param


@pytest.fixture
def path(sign, tmp_path):
    (tmp_path / "coin.csv").write_text(
        f"state,action,next_state,probability,{'cost' if sign > 0 else 'reward'}\n"
        f"s,toss,s,0.5,0\ns,toss,s,0.5,{sign}\ns,pay,s,1,{0.6 * sign}\n"
    )
    return tmp_path / "coin.csv"


@pytest.fixture
def model(path):
    return load(path, discount=0.5)


def holds(bounds, true):
    return bounds[0] - 1e-12 <= true <= bounds[1] + 1e-12


@pytest.mark.parametrize(("bound", "feasible"), [(1.95, True), (1.9, None), (1.85, False)])
def test_a_state_policy_is_bracketed(model, sign, bound, feasible):
    got = grade(model, CVaR(confidence=0.9, bound=sign * bound), TOSS)
    assert (got.method, got.optimum_method, got.feasible, got.law) == ("bounded", "bounded", feasible, None)
    assert holds(got.risk_bounds, sign * 1.9) and sign * got.risk >= 1.9
    assert (got.mean, got.std) == approx((sign, 3**-0.5))
    assert holds(got.gap_bounds, 0) if bound >= 1.9 else got.gap_bounds[1] < 0
    assert "(bounded)" in str(got)


def test_a_policy_that_reads_spent_is_estimated(model, sign):
    got = grade(model, Chance(threshold=sign * 1.5, bound=0.1), TOSS_READING_SPENT, tolerance=0.02)
    assert (got.method, got.gap_method, got.feasible) == ("estimated", "estimated", False)
    assert (got.risk, got.mean) == approx((0.25, sign), abs=0.03)
    assert "(estimated)" in str(got)


def test_too_many_totals_are_bracketed_around_the_exact_risk(model, sign):
    finite, goal = model.with_options(horizon=18), CVaR(confidence=0.9, bound=sign * 1.95)
    small, exact = grade(finite, goal, TOSS, max_size=3e6, tolerance=0.01), grade(finite, goal, TOSS)
    assert (small.method, exact.method) == ("bounded", "exact")
    assert holds(small.risk_bounds, exact.risk)


def test_the_solvers_own_policy_has_its_guarantee(model, sign):
    best = solve(model, CVaR(confidence=0.9, bound=sign * 1.5))
    got = grade(model, best.goal, best.policy, optimum=best)
    assert (got.method, got.feasible, got.gap, got.risk) == ("bounded", True, 0, best.risk)


def test_derived_goals_are_feasible(model, sign):
    optimum = partial(solve, model, tolerance=0.01)
    for goal in BestCVaR(confidence=0.9), Chance(threshold=sign * 1.5, bound=0.1):
        assert [optimum(one).status for one in compared_goals(model, [goal], optimum)] == [
            "optimal",
            "bounded",
            "bounded",
        ]


def test_a_comparison_labels_each_figure_and_resumes(model, sign, tmp_path):
    goals = [CVaR(confidence=0.9, bound=sign * 1.5), Chance(threshold=sign * 1.5, bound=0.1)]
    run = partial(
        compare, model, goals, algorithms=["pg", "ac-cvar"], steps=3e5, jobs=1, tolerance=0.01, store=tmp_path / "runs"
    )
    first = run()
    write_report(first, tmp_path)
    rows = {row["policy"]: row for row in csv.DictReader((tmp_path / "comparison.csv").read_text().splitlines())}
    columns = "mean_method", "cvar_method", "tail_probability_method"
    assert [rows["pg"][name] for name in columns] == ["exact", "bounded", "bounded"]
    assert [rows["bounded CVaR"][name] for name in columns] == ["exact", "bounded", "estimated"]
    assert [rows["ac-cvar"][name] for name in columns] == ["estimated"] * 3
    lines = {line.split()[0]: line for line in str(first).splitlines() if line}
    assert "*" in lines["pg"] and "~" not in lines["pg"] and "~" in lines["ac-cvar"]
    again = run()
    assert again["pg"].typical.policy is None and str(again) == str(first)


def solved(capsys, path, *options):
    status = main(["solve", str(path), "--discount", "0.5", "--confidence", "0.9", *map(str, options)])
    return status, "".join(capsys.readouterr())


@pytest.mark.parametrize(("bound", "status"), [(1.5, "bounded"), (1.1, "infeasible"), (1.2, "undecided")])
def test_solve_reports_a_bracket(capsys, path, sign, bound, status):
    options = "--cvar", sign * bound, "--max-size", "1e6"
    code, text = solved(capsys, path, *options, "--json")
    got = json.loads(text)
    assert (code, got["status"], got["exact"]) == (int(status != "bounded"), status, False)
    assert got["best_risk_bounds"] is None if status == "bounded" else holds(got["best_risk_bounds"], sign * 1.2)
    assert "(guaranteed)" in solved(capsys, path, *options)[1]


def test_solve_says_when_a_bracket_cannot_close(capsys, path, sign):
    code, text = solved(capsys, path, "--cvar", sign * 1.5, "--tolerance", "1e-9", "--max-size", "1e6")
    assert code == 0 and "stopped short" in text and "--max-size" in text


def test_a_bounded_problem_has_no_certificate(capsys, path, sign):
    code, text = solved(capsys, path, "--cvar", sign * 1.5, "--certificate", path.with_name("proof.json"))
    assert code == 2 and "a certificate needs" in text


def test_every_gridworld_has_a_chance_goal():
    assert own_goals(load("gridworld", size=8))[1] == Chance(threshold=32.5, bound=0.05)
