"""Printed rules say what the policy does."""

import json
import re
from pathlib import Path

import pytest

import refcvar
from dp.evaluate import Walk
from refcvar import BestCVaR, InputError, from_outcomes, rules, solve
from refcvar.cli import main
from refcvar.learners.tabular.policy import SolvedMemoryPolicy

STORED = Path(__file__).parents[2] / "stored"
MACHINE = refcvar.load(STORED / "machine.csv", discount=0.5)


def by_reading(text, state, step, spent):
    """The action that a reader of the rules would play."""
    for first, last, onwards, rule in re.findall(
        rf"^{state}(?:, steps? (\d+)(?: to (\d+))?|, from step (\d+))?: (.*)", text, re.MULTILINE
    ):
        if int(first or onwards or 0) <= step <= int(last or first or step):
            for action, side, cut in re.findall(r"(\w+) while spent ([<>]) ([-\d.]+)", rule):
                if spent < float(cut) if side == "<" else spent > float(cut):
                    return action
            return rule.split()[-1]
    return None


@pytest.mark.parametrize("walked", [True, False])
@pytest.mark.parametrize("objective", ["cost", "reward"])
@pytest.mark.parametrize("discount", [1, 0.9])
def test_a_reader_plays_as_the_policy_does(discount, objective, walked, monkeypatch):
    monkeypatch.setattr("refcvar.policies.rules.CHEAP_ROWS", 10**6 * walked)
    sign = 1 if objective == "cost" else -1
    rows = [row.split(",") for row in (STORED / "machine.csv").read_text().split()[1:]]
    rows = [(*row[:4], sign * int(row[4])) for row in rows]
    model = from_outcomes(rows, horizon=7, discount=discount, objective=objective)
    policy = solve(model, BestCVaR(confidence=0.8)).policy
    text = rules(model, policy, "all")
    assert "while spent <" in text
    for step, here, _, probabilities in Walk(model, policy):
        one_step = rules(model, policy, step)
        for state, spent, action in zip(here.state, here.spent, probabilities.argmax(axis=1), strict=True):
            said = {by_reading(one, model.states[state], step, spent) for one in (text, one_step)}
            assert said == {model.actions[action]}


def test_steps_that_share_a_rule_are_merged():
    assert rules(MACHINE, STORED / "runs_policy.csv").splitlines() == [
        "good: run",
        "worn, step 1: run",
        "worn, from step 2: repair while spent < 1.5, run (25%) or repair (75%) while spent < 4, else run",
        "spent is the cost so far, with step k weighted by 0.5^k.",
    ]
    assert rules(MACHINE, {"good": "run", "worn": {"run": 1e-7, "repair": 1 - 1e-7}}, step=99).splitlines() == [
        "good: run",
        "worn: run (1e-05%) or repair (99.99999%)",
    ]


@pytest.mark.parametrize(("unit", "rule"), [("0.25", "spent < 0.9"), ("-0.25", "spent > -0.9")])
def test_a_rounded_policy_says_that_spent_is_its_count(unit, rule, tmp_path):
    """The counts 3 and 4 stand for 0.75 and 1."""
    (tmp_path / "p").write_text((STORED / "rounded_policy.csv").read_text().replace("0.25", unit))
    text = rules(MACHINE, tmp_path / "p", step=1)
    assert f"worn: repair while {rule}, else run\nspent is the policy's own count" in text


def test_the_default_is_short_and_says_so():
    model, both = MACHINE.with_options(horizon=100), [[[1, 0], [1, 0]], [[1, 0], [0, 1]]]
    short, full = (rules(model, refcvar.StatePolicy(both * 50), step).splitlines() for step in (None, "all"))
    assert (len(full), short[:-1]) == (100, full[:30])
    assert "30 of 100 rules" in short[-1]
    assert rules(model, refcvar.StatePolicy(both), 100) == "The policy makes no decision at step 100."


def test_a_learned_policy_has_rules_if_it_was_solved_or_can_be_listed():
    fallback = refcvar.learn(MACHINE, algorithm="q-learning", steps=2e4).policy
    solved = SolvedMemoryPolicy(refcvar.load_policy(MACHINE, STORED / "rounded_policy.csv"), 2, fallback)
    text = rules(MACHINE, solved, 1)
    assert text.startswith("good: run\nworn: repair while spent < 0.9, else run\n") and "estimate has no rule" in text
    assert "worn, step 1: run (50%) or repair (50%)" in rules(
        MACHINE.with_options(horizon=4), STORED / "learned_policy.json"
    )
    with pytest.raises(InputError, match="not stored as rules"):
        rules(MACHINE, STORED / "learned_policy.json")


def test_the_command_prints_a_file_or_the_optimum(capsys):
    machine = ["rules", str(STORED / "machine.csv"), "--discount", "0.5"]
    assert main([*machine, "--policy", str(STORED / "runs_policy.csv"), "--step", "1"]) == 0
    assert "\ngood: run\nworn: run\n" in capsys.readouterr().out
    assert main(["rules", "two-arm", "--cvar", "4", "--confidence", "0.8", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rules"][0].endswith(": safe (50%) or risky (50%)")
    assert main([*machine, "--step", "soon"]) == 2
