"""The solver's certificates of every kind, with one part falsified. Brute force says what is true."""

import copy
import dataclasses
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import refcvar
from proofs_check.checker import CLAIMS
from refcvar import BestChance, BestCVaR, BestVaR, Chance, CVaR, Mean, Neutral
from refcvar.testing.strategies import CONFIDENCES, COSTS, distributions, one_of_the_fractions
from tests import path_lp
from tests.dp.test_lists import OWN_MEAN, Figure, Listed, counts_every_step, figures, lists, tiny_cases
from tests.proofs_check.forging import TINY, changed, rejection
from tests.proofs_check.test_checker import STORED
from tests.proofs_check.truths import SIDES, claims, true_claims

NUDGES = st.sampled_from([TINY, -TINY, TINY, -TINY, Fraction(1, 7), Fraction(-1)])
TRACKED, SHARES = st.sampled_from(["other", "own"]), one_of_the_fractions("1/2 1/3 9/10 1")


def examples(times):
    """A share of the profile's examples. Few constraints bind, so many draws are of no use."""
    return settings(max_examples=settings().max_examples // times, suppress_health_check=list(HealthCheck))


def certified(listed):
    return refcvar.certify(listed.case.model, listed.goal)


def least(case, figure, constraints=()):
    return Listed(case, ((1, figure),), constraints).exact[0]


@st.composite
def binding(draw, case, objective, figure):
    """A bound on the figure, from its least up to what it is when the objective is best."""
    best, free = least(case, figure), least(case, figure, ((objective, least(case, objective)),))
    return figure, best + draw(SHARES) * (free - best)


@st.composite
def finite(draw, kinds, sign=None):
    """An objective with a term of each of the `kinds`, under a list of constraints that can be met."""
    listed = draw(lists((0, Fraction(1, 20)), least=1))
    tails = [figure for figure, _ in listed.constraints if figure.kind != "mean"]
    tracked = tails[0].total if tails else draw(TRACKED)
    terms = [draw(figures(listed.case.problem, tracked, kind)) for kind in kinds]
    terms = [term._replace(sign=sign or term.sign) for term in terms]
    weights = [1] if len(terms) == 1 else [draw(one_of_the_fractions("1 0.3 2")) for _ in terms]
    assume(len({figure for figure in [*terms, *tails] if figure.kind in ("cvar", "quantile")}) <= 2)
    certificate = certified(dataclasses.replace(listed, objective=tuple(zip(weights, terms, strict=True))))
    assume(certificate["status"] == "optimal")
    return certificate


@st.composite
def bound_to_bind(draw, objectives="mean cvar reaches", constraints="cvar reaches exceeds mean"):
    case, tracked = draw(tiny_cases()), draw(TRACKED)
    objective, figure = (draw(figures(case.problem, tracked, kinds)) for kinds in (objectives, constraints))
    return Listed(case, ((1, objective),), (draw(binding(case, objective, figure)),))


@st.composite
def two_cvars(draw):
    case, tracked = draw(tiny_cases()), draw(TRACKED)
    first, second = (draw(figures(case.problem, tracked, "cvar")) for _ in range(2))
    assume(first != second)
    bounded = Listed(case, ((1, first),), (draw(binding(case, first, second)),))
    return certified(draw(st.sampled_from([bounded, Listed(case, ((1, first), (2, second)), ())])))


@st.composite
def conflicts(draw):
    """Each of two constraints can be met, but not both."""
    case = draw(tiny_cases())
    first = draw(figures(case.problem, draw(TRACKED), "cvar reaches exceeds mean"))
    second, rows = Figure("mean", first.total, -first.sign), ((first, least(case, first)),)
    bound = least(case, second, rows) - draw(st.sampled_from([TINY, Fraction(1, 20)]))
    assume(bound >= least(case, second))
    return certified(Listed(case, ((1, OWN_MEAN),), (*rows, (second, bound))))


@st.composite
def discounted(draw):
    rows, size = [(0, "stay", 0, 1, 1, draw(COSTS))], draw(st.integers(1, 2))
    for state, action in np.ndindex(size, 2):
        rows += [
            (state, action, draw(st.integers(0, size)), p, draw(COSTS), draw(COSTS)) for p in draw(distributions(2))
        ]
    model = refcvar.from_outcomes(rows, discount=draw(one_of_the_fractions("1/2 0.9")))
    assume(counts_every_step(model, rows))
    constraints = []
    for name in draw(st.lists(st.sampled_from([model.constraint_name, "steps"]), unique=True, min_size=1)):
        ends = (refcvar.certify(model, Neutral(of=name, more_is_better=more))["optimum"] for more in (False, True))
        low, high = map(Fraction, ends)
        constraints.append(Mean(of=name, bound=high - draw(SHARES) * (high - low)))
    return refcvar.certify(model, [Neutral(), *constraints])


@st.composite
def doors(draw):
    """A shortest path with a free loop and a trap, whose optimum is known exactly."""
    opens, price = draw(one_of_the_fractions("1/2 2/3 3/5")), draw(st.sampled_from([3, 2]))
    rows = [("door", "knock", "door", 1 - opens, 1), ("door", "knock", "in", opens, 1), ("door", "pay", "in", 1, price)]
    rows += [("door", "wait", "door", 1, 0), ("door", "climb", "in", 0.5, 0), ("door", "climb", "pit", 0.5, 0)]
    confidence, threshold = one_of_the_fractions("0.9 0.8 0.5"), st.integers(2, 5)
    objectives = [st.just(Neutral()), st.builds(BestCVaR, confidence=confidence)]
    objectives += [st.builds(BestVaR, confidence=confidence), st.builds(BestChance, threshold=threshold)]
    constraints = st.one_of(
        st.builds(CVaR, confidence=confidence, bound=one_of_the_fractions("4 3.5 3 2.5")),
        st.builds(Chance, threshold=threshold, bound=one_of_the_fractions("0.1 0.05 0.3")),
        st.builds(Mean, bound=one_of_the_fractions("2.5 2 1.75")),
    )
    goal = [draw(st.one_of(objectives)), *draw(st.lists(constraints, min_size=1, max_size=1))]
    return refcvar.certify(refcvar.from_outcomes([*rows, ("pit", "shout", "pit", 1, 1)]), goal)


KINDS = {
    "mean": finite(["mean"]),
    "upper CVaR": finite(["cvar"], 1),
    "lower CVaR": finite(["cvar"], -1),
    "chance": finite(["reaches exceeds"]),
    "quantile": finite(["quantile"]),
    "weighted sum": finite(["mean cvar", "cvar reaches exceeds"]),
    "binding": bound_to_bind().map(certified),
    "tie": bound_to_bind("cvar reaches").map(certified).filter(lambda certificate: certificate.get("mean")),
    "two CVaRs": two_cvars(),
    "conflict": conflicts(),
    "discounted": discounted(),
    "shortest path": doors(),
}


def assert_true_or_rejected(certificate):
    assert rejection(certificate) or claims(certificate) == true_claims(certificate)


def nudged(certificate, path, nudge):
    part = certificate
    for key in path:
        part = part[key]
    return changed(certificate, path, str(Fraction(part) + nudge))


def numbers_in(certificate):
    """The paths to those of the goal, and to those of the model. Labels are digits too, so rows go by position."""
    goal, outcomes = certificate["goal"], certificate["model"]["outcomes"]
    terms = [("goal", "objective", 1, i, j) for i in range(len(goal["objective"][1])) for j in (0, 3)]
    constraints = [("goal", "constraints", i, j) for i in range(len(goal["constraints"])) for j in (2, 4)]
    amounts = [("model", "outcomes", i, j) for i, row in enumerate(outcomes) for j in range(4, len(row))]
    return terms + constraints, [("model", "discount"), *amounts]


def axes(goal):
    terms = [(SIDES[goal["objective"][0]] * Fraction(weight), *term) for weight, *term in goal["objective"][1]]
    terms += [(SIDES[side], *term) for *term, side, _ in goal["constraints"]]
    return list(dict.fromkeys((weight > 0, Fraction(level)) for weight, kind, _, level in terms if kind == "cvar"))


def without_ties(certificate):
    if not certificate["goal"]["ties"]:
        return certificate
    certificate = changed(certificate, ["goal", "ties"], None)
    for policy in certificate["policies"]:
        del policy["passes"][1 + len(certificate["goal"]["constraints"])]
    return certificate | {"mean": None, "witnesses": certificate["witnesses"][:1]}


def without_constraint(certificate, index):
    """With its passes, prices, levels and spans taken out, so that the parts still fit."""
    certificate, before = copy.deepcopy(certificate), axes(certificate["goal"])
    del certificate["goal"]["constraints"][index]
    kept = [before.index(axis) for axis in axes(certificate["goal"])]
    for policy in certificate["policies"]:
        del policy["passes"][1 + index]
    for witness in certificate["witnesses"][0]:
        del witness["prices"][1 + index]
        witness["box"] = [witness["box"][axis] for axis in kept]
    return certificate | {"nu": [certificate["nu"][axis] for axis in kept]}


def holding_witnesses(certificate):
    """Those that pass by themselves, each with one shift."""
    singles = [one | {"shifts": [shift]} for one in certificate["witnesses"][0] for shift in one["shifts"]]
    return [one for one in singles if not rejection(certificate | {"witnesses": [[one]]}, waiving="has no witness")]


@pytest.mark.parametrize("kind", KINDS)
@examples(10)
@given(st.data())
def test_a_certificate_is_true_and_with_one_part_falsified_is_rejected(kind, data):
    certificate, draw = data.draw(KINDS[kind]), data.draw
    assert claims(certificate) == true_claims(certificate)
    for name in filter(certificate.get, CLAIMS):
        assert rejection(nudged(certificate, [name], TINY)) and rejection(nudged(certificate, [name], -TINY))
    of_goal, of_model = numbers_in(certificate)
    for path in of_goal + draw(st.lists(st.sampled_from(of_model), min_size=2, max_size=2)):
        assert_true_or_rejected(nudged(certificate, path, draw(NUDGES)))
    rows = list(enumerate(certificate["model"]["outcomes"]))
    if pairs := [(i, j) for i, one in rows for j, other in rows if i != j and one[:2] == other[:2]]:
        gains, loses = (["model", "outcomes", index, 3] for index in draw(st.sampled_from(pairs)))
        assert_true_or_rejected(nudged(nudged(certificate, gains, TINY), loses, -TINY))
    if certificate["status"] == "optimal":
        plain = without_ties(certificate)
        assert rejection(plain) is None
        for index in range(len(plain["goal"]["constraints"])):
            assert_true_or_rejected(without_constraint(plain, index))


@pytest.mark.parametrize("kind", ["upper CVaR", "lower CVaR", "two CVaRs", "shortest path"])
@examples(12)
@given(st.data())
def test_a_worse_claim_is_rejected_when_the_levels_that_refute_it_are_left_out(kind, data):
    certificate = data.draw(KINDS[kind])
    assume(certificate["status"] == "optimal" and axes(certificate["goal"]))
    worse = nudged(without_ties(certificate), ["optimum"], SIDES[certificate["goal"]["objective"][0]] * TINY)
    assert "has no witness" in rejection(worse | {"witnesses": [holding_witnesses(worse)]})


@examples(10)
@given(bound_to_bind(), st.sampled_from([TINY, Fraction(1, 50)]), st.data())
def test_a_feasible_but_worse_policy_is_rejected_whatever_its_witnesses(listed, by, data):
    """The optimum under a tighter bound is feasible and attains its claim, so only the witnesses can fail."""
    tighter = listed.moved(0, -by)
    assume(tighter.exact and tighter.exact[0] != listed.exact[0])
    honest, worse = (without_ties(certified(own)) for own in (listed, tighter))
    worse["goal"], pool = honest["goal"], [*honest["witnesses"][0], *worse["witnesses"][0]]
    pool += [one | {"prices": [one["prices"][0], price]} for one in pool for price in ("0", "-1000", "1000")]
    pool += [one | {"prices": ["0", one["prices"][1]]} for one in pool]
    assert rejection(worse, waiving="witness") is None
    holding = holding_witnesses(worse | {"witnesses": [pool]})
    for witnesses in worse["witnesses"][0], holding, [], data.draw(st.lists(st.sampled_from(pool))):
        assert rejection(worse | {"witnesses": [witnesses]})


@examples(10)
@given(bound_to_bind("mean", "mean"))
def test_the_optimum_without_a_constraint_is_rejected_for_the_goal_with_it(listed):
    assume(listed.keeping([]).exact[0] != listed.exact[0])
    honest, free = without_ties(certified(listed)), without_ties(certified(listed.keeping([])))
    forged = free | {"goal": honest["goal"], "model": honest["model"]}
    for policy in forged["policies"]:
        policy["passes"] *= 2
    for witness in forged["witnesses"][0]:
        witness["prices"].append("0")
    assert "break a bound" in rejection(forged)
    assert rejection(forged, waiving="break a bound") is None


@examples(10)
@given(doors(), st.integers(0, 10**30))
def test_a_policy_that_waits_for_ever_is_rejected_though_it_seems_to_cost_nothing(certificate, steps):
    assume(certificate["status"] == "optimal")
    nothing = [["door", "0", "0"], ["in", "0", "0"]]
    forged = without_ties(certificate) | {"optimum": "0", "nu": []}
    forged["goal"] = {"objective": ["minimise", [["1", "mean", "cost", "0"]]], "constraints": [], "ties": None}
    passes = [["1", nothing], ["1", [["door", "0", str(-steps)], nothing[1]]]]
    forged["policies"] = [{"share": "1", "cap": "0", "moves": [[0, "door", "0", [["wait", "1"]]]], "passes": passes}]
    forged["witnesses"] = [[{"prices": ["1"], "cap": "0", "box": [], "shifts": ["0"], "values": nothing}]]
    forged |= {"cap": "0", "least": [[["door", "0"], ["in", "0"]]]}
    assert rejection(forged) == "a value is too high"
    assert rejection(forged, waiving="a value is too high") is None


@examples(10)
@given(st.integers(0, 2**32), CONFIDENCES.filter(lambda confidence: 0 < confidence < 0.9), st.booleans())
def test_a_random_shortest_path_has_the_optimum_of_the_lp_and_no_other(seed, confidence, is_bounded):
    rows = path_lp.random_rows(np.random.default_rng(seed))
    model, cvar = path_lp.model_of(rows), ("cvar", float(1 - confidence))
    assume(model.is_shortest_path)
    certificate = refcvar.certify(model, BestCVaR(confidence=confidence))
    bound = Fraction(certificate["optimum"]) + Fraction(1, 4)
    assume(bound < 20)
    lp = path_lp.PathLP(rows, math.ceil(bound))
    if is_bounded:
        certificate = refcvar.certify(model, CVaR(confidence=confidence, bound=bound))
    expected = lp.optimum([(1, ("mean", "cost"))], [(cvar, float(bound))]) if is_bounded else lp.optimum([(1, cvar)])
    assert float(Fraction(certificate["optimum"])) == pytest.approx(expected, rel=1e-7, abs=1e-7)
    assert rejection(nudged(certificate, ["optimum"], TINY)) and rejection(nudged(certificate, ["optimum"], -TINY))


def test_the_stored_certificates_claim_what_brute_force_finds():
    assert [claims(certificate) for certificate in STORED] == list(map(true_claims, STORED))
