"""Goals as text. With a share q of motorway, the van has cost 4 - 2q, fuel 2 + 4q, and chance q / 10 of a jam."""

import json
import shlex
from pathlib import Path

import pytest
from pytest import approx

import refcvar
from dp.programme import Programme
from refcvar.cli import main
from refcvar.cli.goal_text import parse_objective, parse_requirement

VAN = """state,action,next_state,probability,cost,fuel,delay,return,CO2 (kg)
depot,motorway,done,0.9,2,6,0,5,3
depot,motorway,done,0.1,2,6,10,-5,3
depot,lanes,done,1,4,2,2,3,1
"""
LOOP = "state,action,next_state,probability,cost,fuel\ns,fast,s,1,1,3\ns,slow,s,1,2,1\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    Path("van.csv").write_text(VAN)
    Path("loop.csv").write_text(LOOP)
    return lambda command: (main(shlex.split(command)), *capsys.readouterr())


@pytest.fixture
def solved(run):
    return lambda options: json.loads(run(f"solve {options} --json")[1])


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("mean(cost) <= 1/3", "mean(cost) <= 1/3"),
        (" -1e3 <= MEAN( 'Cost' )", "mean(cost) >= -1000"),
        ("mean(steps) <= 0.1000000000000000000001", "mean(steps) <= 0.1000000000000000000001"),
        ("4 >= CVaR(cost, 2/3)", "cvar(cost, 2/3) <= 4"),
        ("cvar(cost, .9) >= -(1/4)", "cvar(cost, 0.9) >= -0.25"),
        ("prob(3 <= cost) <= 0.1", "prob(cost >= 3) <= 0.1"),
        *((f"prob(cost {a} -3) {b} 0.1",) * 2 for a in ("<=", ">=") for b in ("<=", ">=")),
    ],
)
def test_a_requirement_means_what_was_typed(text, meaning):
    (constraint,) = Programme.of(refcvar.load("two-arm"), parse_requirement(text)).constraints
    assert str(constraint) == meaning


@pytest.mark.parametrize("maximise", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "mean(steps)",
        "quantile(cost, 0.8)",
        "prob(cost >= 3)",
        "prob(cost <= 3)",
        "0.7 * mean(steps) + 0.3 * cvar(cost, 0.9)",
        "- cvar(cost, 0.9) + mean(steps)",
        "- 2 * mean(steps) - 1/3 * prob(cost >= 3)",
    ],
)
def test_an_objective_means_what_was_typed(text, maximise):
    programme = Programme.of(refcvar.load("two-arm"), parse_objective(text, maximise=maximise))
    assert str(programme) == f"{'maximise' if maximise else 'minimise'} {text}"


@pytest.mark.parametrize(
    ("options", "value", "risks", "multipliers"),
    [
        ("--minimise 'mean(cost)' --require 'mean(fuel) <= 5'", 2.5, [5], [0.5]),
        ("--require 'mean(fuel) <= 5' --require 'cvar(delay, 0.8) <= 4'", 3, [4, 4], [0, 0.5]),
        ("--minimize 'mean(fuel)' --require 'prob(delay <= 0) >= 0.45'", 4, [0.45], [40 / 9]),
        ("--maximize 'prob(return >= 5)' --require \"mean('co2 (kg)') <= 2\"", 0.45, [2], [0.45]),
        ("--maximise 'mean(return)' --require 'cvar(return, 0.8) >= 1'", 3.5, [1], [0.25]),
        ("--cvar 4 --confidence 0 --require 'mean(fuel) <= 3'", 3.5, [3, 3.5], [0.5, 0]),
        ("--minimise '(mean(cost) + 3 * cvar(delay, 0.8)) / 4'", 2.5, [], []),
        ("--minimise -mean(fuel)", -6, [], []),
        ("--minimise 'quantile(delay, 0.95)' --require 'mean(cost) <= 3.5'", 2, [3], None),
    ],
)
def test_solve_gives_each_constraints_figure_and_multiplier(solved, options, value, risks, multipliers):
    got = solved(f"van.csv {options}")
    assert [got["value"], got["lower"], got["upper"]] == approx([value] * 3)
    assert (got["risks"], got["multipliers"], got["conflict"]) == (approx(risks), approx(multipliers), None)


def test_the_two_shorthands_are_two_constraints(solved):
    got = solved("two-arm --cvar 4 --confidence 0.8 --chance 0.02 --threshold 10")
    assert [got["mean"], *got["risks"]] == approx([1.8, 2.8, 0.02])


def test_the_text_names_each_constraint(run):
    out = " ".join(run("solve van.csv --require 'mean(fuel) <= 5' --require 'cvar(delay, 0.8) <= 4'")[1].split())
    for words in (
        " mean(cost) 3 ",
        "constraint 1 mean(fuel) <= 5: attains 4, multiplier 0 ",
        "constraint 2 cvar(delay, 0.8) <= 4: attains 4, multiplier 0.5, nu 2 ",
    ):
        assert words in out


def test_an_infeasible_goal_names_the_constraints_that_conflict(run, solved):
    options = "van.csv --require 'mean(cost) <= 3' --require 'mean(steps) <= 1' --require 'mean(fuel) <= 3'"
    got, (status, out, _) = solved(options), run(f"solve {options}")
    assert (status, got["status"], got["conflict"], got["multipliers"]) == (1, "infeasible", [0, 2], None)
    assert got["best_risk"] == approx(4)
    assert "mean(cost) <= 3 and mean(fuel) <= 3" in out and "the best mean(fuel) is 4" in out


def test_means_on_an_endless_model_are_exact_and_can_be_saved(solved):
    got = solved("loop.csv --discount 0.99 --require 'mean(fuel) <= 150' --save policy.csv")
    assert (got["status"], got["value"]) == ("optimal", approx(175))
    model = refcvar.load("loop.csv", discount=0.99)
    assert list(refcvar.load_policy(model, "policy.csv")(7, [0], [0.0])[0]) == approx([0.25, 0.75])


def test_a_file_with_no_objective_takes_it_from_the_text(run, solved):
    Path("bare.csv").write_text("state,action,next_state,probability,fuel,gold\ns,a,end,1,1,2\ns,b,end,1,3,6\n")
    assert solved("bare.csv --maximise 'mean(gold)' --require 'mean(fuel) <= 2'")["mean"] == approx(4)
    assert solved("bare.csv --minimise 'cvar(fuel, 0.5)'")["value"] == approx(1)
    assert run("solve bare.csv --require 'mean(fuel) <= 2'")[0] == 2


def test_the_quote_covers_the_totals_that_the_goal_names(run, solved):
    def quotes():
        return [run(f"solve van.csv --require 'mean({name}) <= 5'")[1].splitlines()[-1] for name in ("fuel", "cost")]

    before, fingerprint = quotes(), solved("van.csv")["fingerprint"]
    Path("van.csv").write_text(VAN.replace("1,4,2,2", "1,4,1,2"))
    after = quotes()
    assert before[0] != after[0] and before[1] == after[1] and fingerprint in after[0]


def test_the_frontier_moves_the_bound_that_is_chosen(run):
    options = "van.csv --require 'mean(fuel) <= 5' --require 'prob(delay >= 10) <= 0.05' --json --out traced"
    for vary, slack in (1, 4), (2, 0.075):
        got = json.loads(run(f"frontier {options} --vary {vary}")[1])
        assert got["marked"]["mean"] == approx(3)
        for point in got["points"]:
            share = (min(point["bound"], slack) - 2) / 4 if vary == 1 else 10 * min(point["bound"], slack)
            assert point["mean"] == approx(4 - 2 * share)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ("--minimise ''", "cannot read"),
        ("--minimise 'mean(cost'", "cannot read"),
        ("--minimise 'mean(fuel used)'", "quotes"),
        ("--minimise 'mean(cost + fuel)'", "name of a total"),
        ("--minimise cost", "not a term"),
        ("--minimise 'median(cost)'", "no function 'median'"),
        ("--minimise 'mean(petrol)'", "no total 'petrol'"),
        ("--minimise 'mean(cost) <= 3'", "--require"),
        ("--minimise 'mean(cost) + 1'", "1 is not a term"),
        ("--minimise 'mean(cost) * mean(fuel)'", "not a number"),
        ("--minimise '0 * mean(cost)'", "weight"),
        ("--minimise 'mean(cost) + quantile(delay, 0.9)'", "alone"),
        ("--minimise 'cvar(delay)'", "CONFIDENCE"),
        ("--minimise 'cvar(delay, 95)'", "confidence"),
        ("--minimise 'prob(delay > 3)'", "<= or >="),
        ("--minimise 'mean(cost)' --minimise 'mean(fuel)'", "two objectives"),
        ("--maximise 'mean(cost)' --neutral", "two objectives"),
        ("--minimise 'cvar(delay, 0.9)' --require 'prob(fuel >= 3) <= 0.5'", "different totals"),
        ("--require 'mean(fuel)'", "<= or >="),
        ("--require '1 <= mean(fuel) <= 5'", "one <= or >="),
        ("--require 'mean(fuel) <= 1/0'", "divides by 0"),
        ("--require 'mean(fuel) <= 1e999'", "1e999"),
        ("--require 'mean(fuel) <= mean(cost)'", "not a number"),
        ("--require '2 * mean(fuel) <= 5'", "one term"),
        ("--require 'prob(fuel >= 3) <= 5'", "from 0 to 1"),
        ("--require 'quantile(delay, 0.9) <= 4'", "prob(delay <= 4) >= 0.9"),
    ],
)
def test_a_bad_goal_gets_one_clear_line(run, options, named):
    status, out, err = run(f"solve van.csv {options}")
    (line,) = err.splitlines()
    assert (status, out) == (2, "") and named in line


@pytest.mark.parametrize(("options", "named"), [("--vary 3", "--vary"), ("--vary 0", "--vary"), ("", "--vary")])
def test_the_frontier_must_be_told_which_bound_moves(run, options, named):
    status, _, err = run(f"frontier van.csv --require 'mean(fuel) <= 5' --require 'mean(delay) <= 2' {options}")
    assert status == 2 and named in err


@pytest.mark.parametrize("command", ["compare", "scores"])
def test_a_comparison_does_not_split_a_risk_objective_from_its_constraint(run, command):
    status, _, err = run(f"{command} two-arm --minimise 'cvar(cost, 0.8)' --require 'prob(cost >= 10) <= 0.02'")
    assert status == 2 and f"{command} takes a constraint only under a mean" in err
