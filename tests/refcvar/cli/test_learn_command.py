"""What `refcvar learn` says beside the grade."""

import json

import pytest
from pytest import approx

import refcvar
from refcvar.cli import main


@pytest.fixture
def learn(capsys):
    def run(options):
        status = main(f"learn {options}".split())
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in options else " ".join((out + err).split())

    return run


@pytest.mark.parametrize("goal", ["--neutral", "--cvar 4 --confidence 0.8", "--chance 0.05 --threshold 10"])
def test_the_default_is_plug_in(learn, goal):
    got = learn(f"two-arm {goal} --steps 1e4 --json")[1]
    assert (got["algorithm"], got["attainable"], got["assurance"]) == ("plug-in", True, None)


def test_a_bound_out_of_reach_is_reported(learn):
    options = "two-arm --cvar 1 --confidence 0.8 --steps 1e4"
    status, got = learn(f"{options} --json")
    assert (status, got["attainable"], got["risk"]) == (1, False, approx(2))
    assert "out of reach; this is the safest policy found" in learn(options)[1]
    assert "out of reach" not in learn("two-arm --steps 1e4")[1]


def test_assurance_is_reported(learn):
    options = "two-arm --cvar 4 --confidence 0.8 --assurance 0.99"
    got = learn(f"{options} --steps 1e5 --json")[1]
    assurance = got["assurance"]
    assert (assurance["shown"], assurance["level"], assurance["reason"]) == (True, 0.99, None)
    assert got["risk"] < assurance["risk_bound"] <= 4
    text = learn(f"{options} --steps 1e5")[1]
    assert "assurance shown. The CVaR is 3." in text
    assert f"at level 0.99, from {assurance['episodes']:,} fresh episodes" in text
    assert "not shown: the steps ran out" in learn(f"{options} --steps 3")[1]


@pytest.mark.parametrize(
    ("options", "named"),
    [("0.95 --algorithm pg-cvar", "give plug-in, q-learning or fitted-q"), ("1", "between 0 and 1")],
)
def test_assurance_that_cannot_be_given_is_an_error(learn, options, named):
    status, text = learn(f"two-arm --assurance {options}")
    assert status == 2 and named in text


def test_a_model_too_large_to_solve_gets_estimates(learn):
    options = "stopping --steps 2e5"
    with pytest.raises(refcvar.TooLargeError):
        refcvar.solve(refcvar.load("stopping"), max_size=1)
    (status, got), exact = learn(f"{options} --max-size 1 --json"), learn(f"{options} --json")[1]
    assert (status, got["method"], got["optimum"], got.keys()) == (0, "estimated", None, exact.keys())
    low, high = got["mean_bounds"]
    assert got["mean"] == approx(exact["mean"], abs=high - low)
    text = learn(f"{options} --max-size 1")[1]
    assert "not exact" in text and "optimum unknown" in text
