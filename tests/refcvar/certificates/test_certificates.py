import json
from fractions import Fraction

import pytest
from pytest import approx

import refcvar
from dp.search.rows import Rows
from refcvar.cli import main

HEADER = "state,action,next_state,probability,cost\n"
ROWS = ["start,safe,end,1,2\n", "start,risky,end,0.9,0\n", "start,risky,end,0.1,10\n"]


@pytest.mark.parametrize(
    "name", ["stopping", "stopping-printed", "stopping-capped", "two-arm", "betting", "gridworld", "climb"]
)
def test_a_built_in_is_certified_at_the_figure_that_the_solver_gives(name, tmp_path):
    model = refcvar.load(name)
    refcvar.certify(model, path=tmp_path / "c.json")
    certificate, best = refcvar.verify(tmp_path / "c.json", name), refcvar.solve(model)
    assert certificate["status"] == best.status
    claim, figure = ("optimum", best.mean) if best.status == "optimal" else ("best_risk", best.best_risk)
    assert float(Fraction(certificate[claim])) == approx(figure, rel=1e-12)


def test_a_short_ads_problem_is_certified():
    model, goal = refcvar.load("ads", horizon=5), refcvar.CVaR(confidence=0.8, bound=0.5)
    assert float(Fraction(refcvar.certify(model, goal)["optimum"])) == approx(
        refcvar.solve(model, goal).mean, rel=1e-12
    )


@pytest.mark.parametrize(
    ("bound", "optimum"), [(5 - Fraction(1, 10**30), Fraction(5, 4) + Fraction(1, 4 * 10**30)), (5, 1)]
)
def test_fractions_repair_what_floats_cannot_see(bound, optimum):
    certificate = refcvar.certify(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=bound))
    assert Fraction(certificate["optimum"]) == optimum


def test_an_endless_discounted_model_has_a_certificate_for_means_alone():
    model = refcvar.from_outcomes([("a", "go", "a", 1, 1)], discount=0.5)
    assert refcvar.certify(model)["optimum"] == "2"
    with pytest.raises(refcvar.InputError, match="horizon="):
        refcvar.certify(model, refcvar.BestCVaR(confidence=0.5))


def test_long_work_tells_its_progress():
    told = []
    refcvar.certify(refcvar.load("stopping"), progress=told.append)
    assert any(line.startswith("witness") for line in told) and told[-1] == "checking the proof"


@pytest.fixture
def certified(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.csv").write_text(HEADER + "".join(ROWS))
    assert main(["solve", "m.csv", "--cvar", "4", "--confidence", "0.8", "--certificate", "c.json"]) == 0
    capsys.readouterr()
    return tmp_path


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        (HEADER + "".join(reversed(ROWS)), 0, "optimum: 3/2"),
        (HEADER + "".join(ROWS).replace(",10", ",10.000000000000000000001"), 1, "action 'risky'"),
        (HEADER.replace("cost", "reward") + "".join(ROWS), 1, "is a reward"),
        (HEADER + "".join(ROWS).replace("start", "begin"), 1, "does not fit your model: its start"),
        (HEADER, 2, "no rows"),
    ],
)
def test_verify_confirms_the_users_file(certified, capsys, text, status, said):
    (certified / "mine.csv").write_text(text)
    assert main(["verify", "c.json", "--model", "mine.csv"]) == status
    assert said in "".join(capsys.readouterr())


def test_verify_tells_a_false_claim_from_a_broken_file(certified, capsys):
    text = (certified / "c.json").read_text()
    (certified / "false.json").write_text(text.replace('"3/2"', '"1"'))
    (certified / "cut.json").write_text(text[:200])
    assert main(["verify", "c.json", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["optimum"] == "3/2"
    assert [main(["verify", name]) for name in ("false.json", "cut.json", "absent.json")] == [1, 2, 2]


def test_a_tie_that_only_rounding_makes_does_not_set_the_solver_against_the_certificate(certified, capsys):
    """A trace of `slow` is within the rounding of the steps, and would gain a visible part of its prize."""
    (certified / "m.csv").write_text(HEADER + "s,fast,end,1,1\ns,slow,t,1,-1e9\nt,go,end,1,0\n")
    assert main(["solve", "m.csv", "--minimise", "mean(steps)", "--certificate", "c.json"]) == 0
    assert refcvar.verify("c.json", "m.csv")["mean"] == "1"


def test_a_chance_that_floats_leave_a_hair_above_zero_agrees_with_the_certificate(certified):
    (certified / "m.csv").write_text(HEADER + "s,go,a,0.7,0\ns,go,b,0.2,0\ns,go,c,0.1,0\n")
    assert main(["solve", "m.csv", "--maximise", "prob(cost >= 1)", "--certificate", "c.json"]) == 0


def test_a_certificate_never_replaces_the_model(certified):
    assert main(["solve", "m.csv", "--certificate", "m.csv"]) == 2
    assert (certified / "m.csv").read_text().startswith(HEADER)


def test_a_built_in_is_confirmed_at_the_horizon_that_it_was_solved_with(certified):
    for name in ("stopping", "gridworld"):
        main(["solve", name, "--horizon", "3", "--certificate", "short.json"])
        assert [main(["verify", "short.json", "--model", name, "--horizon", steps]) for steps in "34"] == [0, 1]


def test_a_float_answer_that_the_certificate_contradicts_is_not_printed(certified, capsys, monkeypatch):
    command = ["solve", "m.csv", "--cvar", "4.9999999999999", "--confidence", "0.8", "--certificate", "near.json"]
    assert main(command) == 0
    assert "1.25" in capsys.readouterr().out
    monkeypatch.setattr("dp.search.rows.Rows.careful", property(lambda rows: rows.hopeful + 1e-9))
    monkeypatch.setattr(
        "dp.search.rows.Rows.allowance", property(lambda rows, own=Rows.allowance.func: own(rows) + 1e-9)
    )
    assert main(command) == 3
    printed = capsys.readouterr()
    assert not printed.out and "disagrees with the certificate" in printed.err
