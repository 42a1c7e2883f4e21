"""What was made can be kept: in a policy file, or in a pickle."""

import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from proofs_check import checker
from refcvar import CVaR, TooLargeError, from_outcomes
from refcvar.grading.scoring import NoScoreError
from refcvar.learners.setup import DivergedError
from refcvar.testing.strategies import models, policies

AWKWARD = "\r\n\0\t \"',;|=-\\<>a1.\ud800\udc00\ufeff\x85"
LABELS = st.text(AWKWARD, max_size=4) | st.text(max_size=6) | st.sampled_from(["state", "1e5", "-3", "nan", "50%"])


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("policies") / "policy.csv"


def assert_comes_back(model, policy, path):
    refcvar.save_policy(model, policy, path)
    before, after = refcvar.evaluate(model, policy), refcvar.evaluate(model, refcvar.load_policy(model, path))
    assert after.law.atoms.fractions() == before.law.atoms.fractions()
    assert after.law.probabilities == approx(before.law.probabilities, rel=1e-9, abs=0)
    assert after.mean == approx(before.mean)


@given(labels=st.lists(LABELS, min_size=2, max_size=5, unique=True))
@example(labels=["a\r", "a\n", "a\r\n", "<'a\\r'>", "'<'a\\r'>"])
@example(labels=["\ud800", "\\ud800", "\ud800\udc00", "\U00010000"])
@example(labels=["x" * 200_000, "x" * 200_001, '"' * 100_000, "\r" * 90_000])
def test_any_labels_come_back(path, labels):
    """Each action costs its own amount, and each state has its own shares of them."""
    count = len(labels)
    rows = [(x, a, y, Fraction(1, count), k + 1) for x in labels for k, a in enumerate(labels) for y in labels]
    weights = 1 + np.arange(count**2).reshape(count, count)
    policy = refcvar.StatePolicy(weights / weights.sum(axis=1, keepdims=True))
    assert_comes_back(from_outcomes(rows, horizon=2), policy, path)


@given(model=models(), data=st.data())
def test_any_policy_comes_back(path, model, data):
    discount = data.draw(st.sampled_from([None, 1e-90, Fraction(10**2000, 10**2000 + 1)]))
    model = model.with_options(discount=discount)
    assert_comes_back(model, data.draw(policies(model)), path)


@pytest.mark.parametrize(("cost", "discount"), [(1e100, 0.9), (1e-300, 1), (1.125, 1), (-1, 0.1234567890123456)])
def test_any_totals_come_back(path, cost, discount):
    model = from_outcomes([("s", "on", "s", 1, cost), ("s", "off", "e", 1, 0)], horizon=300, discount=discount)
    assert_comes_back(model, refcvar.StatePolicy([[0.99, 0.01]] * 2), path)


def test_a_total_too_long_to_read_is_not_written(tmp_path):
    model = from_outcomes([("s", "on", "s", 1, 1)], horizon=4, discount=Fraction(1, 3**80_000))
    with pytest.raises(TooLargeError, match="too long"):
        refcvar.save_policy(model, lambda step, state, spent: [[1]], tmp_path / "p.csv")
    assert not list(tmp_path.iterdir())


ARMS, GOAL, HALF = refcvar.load("two-arm"), CVaR(confidence=0.8, bound=4), np.full((2, 2), 0.5)
COIN = from_outcomes([("s", "toss", "s", 0.5, 0), ("s", "toss", "s", 0.5, 1), ("s", "pay", "s", 1, 0.6)], discount=0.5)
OWN = {"theta": [0.0], "policy": lambda k, x, s: HALF[x], "score": lambda k, x, s: [[[0.5], [-0.5]]] * len(x)}
RESULTS = {
    "estimate": lambda: refcvar.estimate(ARMS, GOAL, lambda k, x, s: HALF[x]),
    "grade": lambda: refcvar.grade(ARMS, GOAL, HALF),
    "bounded grade": lambda: refcvar.grade(COIN, GOAL, HALF[:1], tolerance=0.1),
    "losses": lambda: refcvar.grade(ARMS, GOAL, HALF).losses,
    "table check": lambda: refcvar.check_gradient(ARMS, GOAL, lambda episodes: HALF),
    "own check": lambda: refcvar.check_gradient(ARMS, GOAL, lambda episodes: [0.0], **OWN),
    "frontier": lambda: refcvar.frontier(ARMS, GOAL),
    "evaluation": lambda: refcvar.evaluate(ARMS, refcvar.StatePolicy(HALF)),
    "lagrangian": lambda: refcvar.softmax_gradient(ARMS, GOAL, HALF, nu=1, lam=1),
    "score": lambda: refcvar.score(ARMS, GOAL, HALF),
    "comparison": lambda: refcvar.compare(ARMS, algorithms=["plug-in"], steps=1e5, jobs=1),
    "neutral": lambda: refcvar.solve(ARMS, refcvar.Neutral()),
    **{
        route: lambda route=route: refcvar.solve(ARMS, GOAL, route=route)
        for route in ("lattice", "bellman", "lp", "rounded")
    },
}


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_pickles_before_and_after_it_is_read(name):
    result = RESULTS[name]()
    fresh, text = pickle.dumps(result), str(result)
    assert str(pickle.loads(fresh)) == text == str(pickle.loads(pickle.dumps(result)))


def test_errors_pickle():
    ours = refcvar.InputError, TooLargeError, DivergedError, NoScoreError
    for kind in *ours, checker.RejectedError, checker.MalformedError, checker.PastLimitError:
        again = pickle.loads(pickle.dumps(kind("why")))
        assert (type(again), str(again)) == (kind, "why")
