"""How often episodes arrive, against closed forms."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from proofs_check import brute_force
from refcvar import BestCVaR, Chance, CVaR, from_outcomes
from refcvar.cli import main
from refcvar.testing.strategies import cases, goals

RETRY = [("s", "retry", "s", 0.5, 1), ("s", "retry", "end", 0.5, 1)]
WAIT = ("s", "wait", "s", 1, 0)
TRAP = [("s", "go", "s", 0.5, 1), ("s", "go", "end", 0.2, 1), ("s", "go", "trap", 0.3, 1), ("trap", "go", "trap", 1, 1)]


@given(cases())
def test_it_is_the_mass_of_the_episodes_that_arrive(case):
    model, problem = case.model, case.problem

    def uniform(history, state):
        return dict.fromkeys(choices := problem.choices(len(history), state), 1 / len(choices))

    ends = {model.states[end] for end in np.flatnonzero(model.ends)}
    at_once = sum(p for state, p in problem.start.items() if state in ends)
    later = sum(p for history, p in brute_force.trajectories(problem, uniform) if history and history[-1][2] in ends)
    policy = model.legal / np.maximum(model.legal.sum(axis=1, keepdims=True), 1)
    expected = approx(float(at_once + later), abs=1e-12) if ends else None
    assert refcvar.evaluate(model, policy).end_probability == expected
    assert refcvar.grade(model, None, policy).end_probability == expected


@given(cases(), st.data())
def test_a_bounded_answer_has_that_of_its_policy(case, data):
    best = refcvar.solve(case.model, data.draw(goals(case.model)), route="rounded", tolerance=0.2, max_size=1e6)
    assert best.end_probability == approx(refcvar.evaluate(case.model, best.policy).end_probability, abs=1e-12)


@pytest.mark.parametrize("goal", [None, CVaR(confidence=0.5, bound=9), Chance(threshold=9, bound=0.5)])
def test_running_out_the_clock_shows(goal):
    tries, waits = from_outcomes(RETRY, horizon=3), from_outcomes([*RETRY, WAIT], horizon=3)
    assert [refcvar.solve(model, goal).end_probability for model in (tries, waits)] == [7 / 8, 0]
    assert "P(end)" in str(refcvar.solve(waits, goal)) and "P(end)" in str(refcvar.grade(waits, goal, {"s": "wait"}))


@pytest.mark.parametrize("goal", [None, BestCVaR(confidence=0.5)])
def test_an_endless_model_has_the_undiscounted_chance(goal):
    best = refcvar.solve(from_outcomes(TRAP, discount=0.2), goal, tolerance=0.05)
    assert best.end_probability == approx(0.4, rel=1e-12)
    assert refcvar.grade(best.model, goal, {"s": "go", "trap": "go"}, optimum=best).end_probability == approx(0.4)


def test_an_endless_policy_that_reads_the_step_gets_a_bracket():
    model = from_outcomes([*RETRY, WAIT], discount=0.1)
    late = refcvar.FunctionPolicy(lambda step, state, spent: [[step > 99, step <= 99]], reads_spent=False)
    assert refcvar.grade(model, None, late).measured.end_probability[1:4] == (0, 1, "bounded")


def test_rollouts_estimate_it():
    found = refcvar.estimate(from_outcomes(RETRY, horizon=3), None, {"s": "retry"}, confidence_level=0.9999)
    assert found.end_probability.low < 7 / 8 < found.end_probability.high < found.end_probability.low + 0.03


def test_a_model_without_an_end_state_has_none():
    counter = refcvar.from_function(lambda n: [("count", n + 1, 1, 1)], start=0, horizon=3)
    assert refcvar.solve(counter).end_probability is None


@pytest.mark.parametrize("command", [["solve"], ["learn", "--steps", "1e4"], ["grade", "--policy", "p.csv"]])
def test_every_command_reports_it(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text("state,action,next_state,probability,cost\ns,go,s,0.5,1\ns,go,end,0.5,1\n")
    (tmp_path / "p.csv").write_text("state,action,probability\ns,go,1\n")
    assert main([*command, "m.csv", "--horizon", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["end_probability"] == 0.75
