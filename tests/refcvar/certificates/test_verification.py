"""A certificate is about one problem, shows nothing that it does not prove, and takes bounded work to check."""

import json
from fractions import Fraction
from pathlib import Path

import pytest
from pytest import approx

import refcvar
from proofs_check import checker
from refcvar import InputError, RejectedError, TooLargeError
from refcvar.cli import main

STORED = Path(__file__).parents[2] / "stored"
LOOP, OPTIONS = STORED / "loop.csv", {"horizon": 4, "discount": "2/3"}

FORMAT_1, FORMAT_2 = ["neutral", "cvar", "chance", "best_cvar", "infeasible"], {"listed": OPTIONS, "shortest_path": {}}


@pytest.mark.parametrize("name", FORMAT_2)
def test_certificates_of_format_2_still_verify(name):
    certificate = refcvar.verify(STORED / f"{name}.json", refcvar.load(LOOP, **FORMAT_2[name]))
    assert (certificate["format"], certificate["endless"]) == (2, name == "shortest_path")


@pytest.mark.parametrize("name", FORMAT_1)
def test_the_first_releases_certificates_still_verify(name):
    certificate = refcvar.verify(STORED / f"{name}.json", LOOP, **OPTIONS)
    assert certificate["made_by"] == "refcvar 0.1.0"
    assert certificate["status"] == ("infeasible" if name == "infeasible" else "optimal")


def test_the_first_releases_policy_attains_its_certified_optimum():
    got = refcvar.grade(
        refcvar.load(LOOP, **OPTIONS), refcvar.Chance(threshold=2, bound=0.25), STORED / "chance_policy.csv"
    )
    assert (got.mean, got.risk) == approx((Fraction(refcvar.verify(STORED / "chance.json")["optimum"]), 0.25))


@pytest.mark.parametrize(("name", "value"), [("horizon", 5), ("start", "b"), ("discount", 1)])
def test_another_problem_is_rejected_before_the_proof_is_read(name, value, monkeypatch, capsys):
    monkeypatch.delattr(checker, "check")
    other, path = OPTIONS | {name: value}, STORED / "cvar.json"
    for model, options in (refcvar.load(LOOP, **other), {}), (refcvar.load(LOOP, **OPTIONS), other), (LOOP, other):
        with pytest.raises(RejectedError, match=f"its {name} is"):
            refcvar.verify(path, model, **options)
    words = [f"--{key}={setting}" for key, setting in other.items()]
    assert main(["verify", str(path), "--model", str(LOOP), "--json", *words]) == 1
    assert name in json.loads(capsys.readouterr().out)["reason"]


@pytest.mark.parametrize("solved_with", [{"start": "b"}, {"discount": 0.5}, {"horizon": 1}])
def test_a_file_has_its_own_defaults_and_not_the_certificates(tmp_path, solved_with):
    (path := tmp_path / "m.csv").write_text("state,action,next_state,probability,cost\na,go,b,1,1\nb,go,end,1,1\n")
    refcvar.certify(refcvar.load(path, **solved_with), None, tmp_path / "c.json")
    assert refcvar.verify(tmp_path / "c.json", path, **solved_with)["status"] == "optimal"
    with pytest.raises(RejectedError, match=next(iter(solved_with))):
        refcvar.verify(tmp_path / "c.json", path)


@pytest.mark.parametrize(
    ("totals", "objective", "said"),
    [
        ({"fuel": 3}, "cost", "other outcomes"),
        ({"petrol": 2}, "cost", "its totals"),
        ({"fuel": 2}, "reward", "is a reward"),
    ],
)
def test_a_certificate_is_about_the_totals_that_its_goal_names(tmp_path, totals, objective, said):
    def model(totals, objective="cost"):
        return refcvar.from_outcomes([("s", "go", "end", 1, 1, totals)], objective=objective)

    refcvar.certify(model({"fuel": 2}), refcvar.Mean(of="fuel", bound=2), tmp_path / "c.json")
    assert refcvar.verify(tmp_path / "c.json", model({"fuel": 2, "delay": 9}))["optimum"] == "1"
    with pytest.raises(RejectedError, match=said):
        refcvar.verify(tmp_path / "c.json", model(totals, objective))


def test_a_horizon_that_cuts_nothing_is_no_horizon(tmp_path):
    refcvar.certify(refcvar.load("two-arm").with_options(horizon=10**9), None, tmp_path / "c.json")
    assert refcvar.verify(tmp_path / "c.json", "two-arm")["optimum"] == "3/2"


def test_a_horizon_taken_from_the_certificate_is_announced(tmp_path, capsys):
    refcvar.certify(refcvar.load(LOOP, horizon=3), None, tmp_path / "c.json")
    command = ["verify", str(tmp_path / "c.json"), "--model", str(LOOP)]
    assert main(command) == 0 and "if your horizon is 3" in capsys.readouterr().out
    for words, assumed in ([], True), (["--horizon", "3"], False):
        assert main([*command, "--json", *words]) == 0
        shown = json.loads(capsys.readouterr().out)
        assert [shown[key] for key in ("start", "horizon", "discount")] == [{"a": "1"}, 3, "1"]
        assert shown["horizon_assumed"] is assumed


def test_an_option_is_never_ignored():
    with pytest.raises(InputError, match="model="):
        refcvar.verify(STORED / "cvar.json", horizon=9)
    with pytest.raises(InputError, match="target="):
        refcvar.verify(STORED / "cvar.json", refcvar.load(LOOP, **OPTIONS), target="done")


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("{", '{"optimum": "0", ', "twice"),
        ('"start": {', '"start": {"a": "0", ', "twice"),
        ('"goal": {', '"goal": {"b\\u006fund": "1", ', "twice"),
        ("{", '{"Optimum": "0", ', "unknown"),
        ('"goal": {', '"goal": {"threshold": "1", ', "unknown"),
        ('"model": {', '"model": {"target": "end", ', "unknown"),
        ('"format": 1', '"format": true', "format"),
        ('"horizon": 4', '"horizon": true', "horizon"),
        ('"horizon": 4', '"horizon": NaN', "horizon"),
        ('[0, "a"', '[false, "a"', "policy"),
        ('"go", "end"', '"go", null', "outcomes"),
        ('"outcomes": [', '"outcomes": ["xyz100", ', "outcomes"),
        ('"discount": "2/3"', '"discount": "1e-999999999"', "discount"),
        ('"policy": [', '"policy": [[9, "a", null, "go", "1/2"], [9, "a", null, "go", "1/2"], ', "twice"),
        ('"risk_witnesses": []', '"risk_witnesses": [{"nu": ["0", "9"], "lam": null}]', "no part"),
    ],
)
def test_nothing_stands_in_a_certificate_that_its_proof_does_not_read(tmp_path, old, new, said):
    (tmp_path / "c.json").write_text((STORED / "cvar.json").read_text().replace(old, new, 1))
    with pytest.raises((InputError, RejectedError), match=said):
        refcvar.verify(tmp_path / "c.json")


@pytest.mark.parametrize(
    ("name", "horizon", "discount"), [("neutral", 10**9, "1"), ("neutral", 10**5, "0.9"), ("cvar", 10**4, "0.123")]
)
def test_a_small_file_of_format_1_cannot_ask_for_endless_work(tmp_path, name, horizon, discount):
    certificate = json.loads((STORED / f"{name}.json").read_text())
    certificate["model"] |= {"horizon": horizon, "discount": discount}
    (tmp_path / "c.json").write_text(json.dumps(certificate))
    with pytest.raises(TooLargeError, match="checker's limit"):
        refcvar.verify(tmp_path / "c.json")


@pytest.mark.parametrize("by", [Fraction(1, 10**30), Fraction(-1, 10**30)])
@pytest.mark.parametrize("name", [*FORMAT_1, *FORMAT_2])
def test_a_stored_certificate_proves_no_other_figure(tmp_path, name, by):
    certificate = json.loads((STORED / f"{name}.json").read_text())
    claims = list(filter(certificate.get, checker.CLAIMS))
    assert claims
    for claim in claims:
        (tmp_path / "c.json").write_text(json.dumps(certificate | {claim: str(Fraction(certificate[claim]) + by)}))
        with pytest.raises(RejectedError):
            refcvar.verify(tmp_path / "c.json")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"lam": "1/19"', '"lam": "1/20"'),
        ('{"nu": ["0", "0"], "lam": "577920"},', ""),
        ('"bound": "2"', '"bound": "2.000000000000000000001"'),
        ('"bound": "2"', '"bound": "1.999999999999999999999"'),
        ('[1, "b", null, "=quit", "1"]', '[1, "b", null, "go", "1"]'),
        ('"1", "1.4", "1.4"', '"1", "1.3", "1.4"'),
        ('"constraint": "cost"', '"constraint": "reward"'),
    ],
)
def test_a_falsified_part_of_format_1_is_rejected(tmp_path, old, new):
    (tmp_path / "c.json").write_text((STORED / "cvar.json").read_text().replace(old, new, 1))
    with pytest.raises(RejectedError):
        refcvar.verify(tmp_path / "c.json")


def test_a_claim_past_the_range_of_floats_is_described(tmp_path, capsys):
    certificate = refcvar.certify(refcvar.from_outcomes([("s", "go", "end", 1, 1)]))
    certificate["model"]["outcomes"][0][4] = certificate["optimum"] = "1" + "0" * 400
    (tmp_path / "c.json").write_text(json.dumps(certificate))
    assert main(["verify", str(tmp_path / "c.json")]) == 0
    assert "e+400)" in capsys.readouterr().out


@pytest.mark.parametrize(("part", "value"), [("outcomes", [["start", "safe"]]), ("start", {"start": ["1"]})])
def test_a_malformed_model_is_refused_before_it_is_compared(tmp_path, part, value):
    certificate = refcvar.certify(refcvar.load("two-arm"))
    certificate["model"][part] = value
    (tmp_path / "c.json").write_text(json.dumps(certificate))
    with pytest.raises(InputError, match="malformed"):
        refcvar.verify(tmp_path / "c.json", "two-arm")
