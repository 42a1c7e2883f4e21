import copy
import json
import shutil
import subprocess
import sys
from fractions import Fraction

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import refcvar
from proofs_check import brute_force, checker
from proofs_check.brute_force import Problem, Row
from proofs_check.checker import MalformedError, RejectedError, number
from refcvar.testing.strategies import cases
from tests.strategies import questions

TINY = Fraction(1, 10**30)
NUDGES = st.sampled_from([TINY, -TINY, Fraction(1, 7), Fraction(-1), Fraction(3)])


def verify(certificate):
    return checker.verify(json.dumps(certificate))


def true_claims(certificate):
    """What brute force says about the problem that a certificate states."""
    model, goal = certificate["model"], certificate["goal"]
    sign, constraint_sign = checker.SIGNS[model["objective"]], checker.SIGNS[model["constraint"]]
    rows = [
        Row(x, a, y, number(p), sign * number(c), constraint_sign * number(d)) for x, a, y, p, c, d in model["outcomes"]
    ]
    start = {state: number(p) for state, p in model["start"].items()}
    problem = Problem(tuple(rows), start, number(model["discount"]), model["horizon"])
    if goal["kind"] == "neutral":
        return {"status": "optimal", "optimum": sign * brute_force.neutral_optimum(problem)}
    if goal["kind"] == "chance":
        frontiers, risk_sign = [brute_force.chance_frontier(problem, constraint_sign * number(goal["threshold"]))], 1
    else:
        frontiers, risk_sign = brute_force.cvar_frontiers(problem, number(goal["confidence"])), constraint_sign
    least = brute_force.least_risk(frontiers)
    if goal["kind"] == "best-cvar":
        mean = brute_force.constrained_optimum(frontiers, least)
        return {"status": "optimal", "optimum": risk_sign * least, "mean": sign * mean}
    mean = brute_force.constrained_optimum(frontiers, risk_sign * number(goal["bound"]))
    if mean is None:
        return {"status": "infeasible", "best_risk": risk_sign * least}
    return {"status": "optimal", "optimum": sign * mean}


def claims(certificate):
    figures = {name: number(certificate[name]) for name in ("optimum", "mean", "best_risk") if certificate.get(name)}
    return {"status": certificate["status"], **figures}


@st.composite
def certificates(draw):
    question = draw(questions(cases()))
    return refcvar.certify(question.case.model, draw(st.sampled_from([question.goal] * 7 + [refcvar.Neutral()])))


def numbers_in(part):
    """Every (container, key) that holds a number. Labels of states are digits too, so rows are read by position."""
    yield from ((part, name) for name in ("optimum", "mean", "best_risk") if part.get(name))
    yield from ((part["goal"], name) for name in part["goal"] if name != "kind")
    yield part["model"], "discount"
    yield from ((row, column) for row in part["model"]["outcomes"] for column in (4, 5))


@given(certificates())
def test_a_certificate_claims_exactly_what_brute_force_finds(certificate):
    assert claims(verify(certificate)) == true_claims(certificate)


@given(certificates(), NUDGES, st.data())
def test_changing_any_one_number_so_that_the_claim_is_false_is_rejected(certificate, nudge, data):
    places = list(numbers_in(certificate))
    for part, key in places[:3] + data.draw(st.lists(st.sampled_from(places), max_size=4)):
        before = part[key]
        part[key] = str(number(before) + nudge)
        try:
            verify(certificate)
        except RejectedError:
            pass
        else:
            assert claims(certificate) == true_claims(certificate)
        part[key] = before


@given(certificates(), st.data())
def test_moving_probability_so_that_the_claim_is_false_is_rejected(certificate, data):
    rows = certificate["model"]["outcomes"]
    pairs = [(one, other) for one in rows for other in rows if one is not other and one[:2] == other[:2]]
    assume(pairs)
    for row, change in zip(data.draw(st.sampled_from(pairs)), (TINY, -TINY), strict=True):
        row[3] = str(number(row[3]) + change)
    if claims(certificate) != true_claims(certificate):
        with pytest.raises(RejectedError):
            verify(certificate)


@settings(suppress_health_check=[HealthCheck.filter_too_much, HealthCheck.too_slow])  # Few constraints bind.
@given(questions(cases()), st.sampled_from([TINY, Fraction(1, 50)]), st.data())
def test_a_feasible_but_worse_policy_is_rejected_whatever_its_witnesses(question, tighter, data):
    """The optimum under a tighter bound is feasible and attains its claim, so only the witnesses can fail."""
    assume(not isinstance(question.goal, refcvar.BestCVaR) and question.bound - tighter >= question.least_risk)
    honest = refcvar.certify(question.case.model, question.goal)
    sign = 1 if isinstance(question.goal, refcvar.Chance) else question.case.constraint_sign
    goal = type(question.goal)(**{**vars(question.goal), "bound": sign * (question.bound - tighter)})
    worse = refcvar.certify(question.case.model, goal) | {"goal": honest["goal"]}
    assume(worse["optimum"] != honest["optimum"])
    pool = [*honest["witnesses"], *worse["witnesses"]]
    pool += [witness | {"lam": lam} for witness in pool for lam in (None, "0", "-1", "1000")]
    for witnesses in (worse["witnesses"], honest["witnesses"], [], data.draw(st.lists(st.sampled_from(pool)))):
        with pytest.raises(RejectedError, match="witness"):
            verify(worse | {"witnesses": witnesses})


@pytest.fixture(scope="module")
def two_arm():
    return refcvar.certify(refcvar.load("two-arm"))


def changed(certificate, path, value):
    certificate = part = copy.deepcopy(certificate)
    for key in path[:-1]:
        part = part[key]
    part[path[-1]] = value
    return certificate


def playing(risky):
    return [[0, "start", None, "safe", str(1 - risky)], [0, "start", None, "risky", str(risky)]]


def test_two_arm_has_its_closed_form(two_arm):
    assert (two_arm["optimum"], two_arm["format"]) == ("3/2", 1)


@pytest.mark.parametrize(
    ("path", "value", "reason"),
    [
        (["policy"], playing(Fraction(1, 2) + TINY), "breaks the bound"),
        (["policy"], playing(Fraction(1, 2) - TINY), "better mean"),
        (["policy"], playing(Fraction(2)), "does not sum to 1"),
        (["policy", 0, 4], "0.6", "does not sum to 1"),
        (["policy", 0, 3], "flee", "no legal move"),
        (["policy"], [], "no legal move"),
        (["witnesses", 0, "nu"], ["0.5", "0.5"], "no witness"),
        (["witnesses", 1, "nu"], ["2", "1.9"], "no witness"),
        (["witnesses", 1, "lam"], None, "infeasible"),
        (["witnesses", 1, "lam"], "0", "better mean"),
        (["mean"], "3/2", "claimed mean"),
        (["optimum"], None, "claimed optimum"),
        (["status"], "infeasible", "witness"),
        (["goal", "confidence"], "1", "confidence"),
        (["goal", "confidence"], "-0.1", "confidence"),
        (["model", "discount"], "0", "discount"),
        (["model", "discount"], "1.5", "discount"),
        (["model", "horizon"], 0, "horizon"),
        (["model", "horizon"], 1.5, "horizon"),
        (["model", "start"], {"start": "0.5"}, "start"),
        (["model", "start"], {"start": "2", "end": "-1"}, "start"),
        (["model", "outcomes", 1, 3], "0.8", "do not sum to 1"),
        (["model", "outcomes", 0, 2], "start", "cycle"),
    ],
)
def test_each_flaw_is_named(two_arm, path, value, reason):
    with pytest.raises(RejectedError, match=reason):
        verify(changed(two_arm, path, value))


def test_a_false_least_risk_is_rejected():
    best = refcvar.certify(refcvar.load("two-arm"), refcvar.BestCVaR(confidence=0.8))
    worse = best | {"policy": playing(TINY), "optimum": str(2 + 4 * TINY), "mean": str(2 - TINY)}
    with pytest.raises(RejectedError, match="smaller risk"):
        verify(worse)


def test_a_bound_that_can_just_be_met_cannot_be_certified_infeasible():
    certificate = refcvar.certify(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=2 - TINY))
    assert (certificate["status"], certificate["best_risk"]) == ("infeasible", "2")
    with pytest.raises(RejectedError, match="is feasible"):
        verify(changed(certificate, ["goal", "bound"], "2"))


def test_a_worse_policy_is_not_the_neutral_optimum():
    certificate = refcvar.certify(refcvar.load("two-arm"), refcvar.Neutral())
    with pytest.raises(RejectedError, match="better mean"):
        verify(certificate | {"policy": playing(1 - TINY), "optimum": str(1 + TINY)})


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["format"], 2),
        (["optimum"], 1.5),
        (["optimum"], "1e9"),
        (["optimum"], "1/0"),
        (["model"], []),
        (["goal"], {}),
        (["goal", "kind"], "var"),
        (["status"], "bounded"),
        (["policy", 0], [0]),
        (["model", "objective"], "loss"),
    ],
)
def test_a_malformed_part_is_an_error_and_not_a_crash(two_arm, path, value):
    with pytest.raises(MalformedError, match="malformed"):
        verify(changed(two_arm, path, value))


def test_every_cut_off_file_is_malformed(two_arm):
    text = json.dumps(two_arm)
    for length in range(len(text)):
        with pytest.raises(MalformedError, match="cut off"):
            checker.verify(text[:length])


def test_the_checker_runs_alone_on_the_standard_library(two_arm, tmp_path):
    def check(certificate):
        (tmp_path / "c.json").write_text(json.dumps(certificate))
        command = [sys.executable, "-I", "-S", "checker.py", "c.json"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    shutil.copy(checker.__file__, tmp_path)
    done = check(two_arm)
    assert done.returncode == 0
    assert done.stdout.endswith("optimum: 3/2 (about 1.5)\nverified: optimal\n")
    assert '"bound": "4"' in done.stdout
    assert [check(bad).returncode for bad in (two_arm | {"optimum": "1"}, {})] == [1, 2]


@pytest.mark.parametrize("bound", [2, 3])
def test_a_nu_that_can_meet_the_bound_even_just_is_not_ruled_out(bound):
    """The safe arm has CVaR 2, at nu = 2."""
    certificate = refcvar.certify(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=bound))
    with pytest.raises(RejectedError, match="its nu is infeasible"):
        verify(certificate | {"witnesses": [{"nu": [nu, nu], "lam": None} for nu in ("0", "2")]})


def test_an_action_or_an_outcome_with_no_probability_changes_nothing(two_arm):
    certificate = copy.deepcopy(two_arm)
    certificate["model"]["outcomes"] += [
        ["start", "risky", "end", "0", "99", "3"],
        ["start", "ruin", "end", "1", "99", "99"],
    ]
    certificate["policy"] = [*playing(Fraction(1, 2)), [0, "start", None, "ruin", "0"]]
    assert verify(certificate)["optimum"] == "3/2"


def test_a_bound_on_rewards_is_a_floor():
    rows = [("s", "safe", "end", 1, -2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, -10)]
    model = refcvar.from_outcomes(rows, objective="reward")
    certificate = refcvar.certify(model, refcvar.CVaR(confidence=0.8, bound=-4))
    assert verify(certificate)["optimum"] == "-3/2"
    with pytest.raises(RejectedError, match="breaks the bound"):
        verify(changed(certificate, ["goal", "bound"], "4"))


@pytest.mark.parametrize("files", [[], ["a.json", "b.json"]])
def test_the_checker_asks_for_one_file(files):
    command = [sys.executable, "-I", "-S", checker.__file__, *files]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, "error: give one certificate file\n")


def test_late_discounted_costs_are_not_rounded():
    model = refcvar.from_outcomes([("s", "go", "s", 1, 1)], horizon=4, discount=Fraction(1, 3))
    assert verify(refcvar.certify(model, refcvar.BestCVaR(confidence=0.5)))["optimum"] == "40/27"
    assert verify(refcvar.certify(model, refcvar.Chance(threshold=1.48, bound=0.5)))["best_risk"] == "1"


def test_a_policy_names_its_winnings_as_rewards():
    """After winning 1 the stake is free of risk. After winning nothing it is not."""
    rows = [("a", "go", "b", 0.5, 1), ("a", "go", "b", 0.5, 0), ("b", "keep", "end", 1, 0)]
    model = refcvar.from_outcomes(
        [*rows, ("b", "bet", "end", 0.5, 3), ("b", "bet", "end", 0.5, -1)], objective="reward"
    )
    certificate = refcvar.certify(model, refcvar.Chance(threshold=-1, bound=0))
    policy = [[0, "a", None, "go", "1"], [1, "b", None, "keep", "1"], [1, "b", "1", "bet", "1"]]
    assert verify(certificate | {"policy": policy})["optimum"] == "1"


def test_a_nu_on_the_bound_needs_a_witness():
    certificate = refcvar.certify(refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=2))
    with pytest.raises(RejectedError, match="no witness"):
        verify(certificate | {"witnesses": [{"nu": ["0", "0"], "lam": None}]})


def test_the_best_risk_of_rewards_is_a_reward():
    model = refcvar.from_outcomes([("s", "go", "end", 1, 3)], objective="reward")
    assert verify(refcvar.certify(model, refcvar.CVaR(confidence=0.5, bound=4)))["best_risk"] == "3"
