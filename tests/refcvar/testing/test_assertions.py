import subprocess
import sys

import numpy as np
import pytest

import refcvar
from refcvar import testing
from refcvar.testing import CORPUS

ARMS = CORPUS["must-randomise"]


def risky(q):
    return refcvar.StatePolicy([[1 - q, q], [1, 0]])


def test_it_imports_without_a_test_library():
    code = "import sys, refcvar.testing; sys.exit(bool({'pytest', 'hypothesis'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_policies_are_told_how_they_fall_short():
    testing.assert_optimal(ARMS.model, ARMS.goal, risky(0.5))
    testing.assert_feasible(ARMS.model, ARMS.goal, risky(0.25))
    testing.assert_optimal(ARMS.model, ARMS.goal, risky(0.51), tolerance=0.05)
    with pytest.raises(AssertionError, match=r"0\.25 worse than the optimum"):
        testing.assert_optimal(ARMS.model, ARMS.goal, risky(0.25))
    with pytest.raises(AssertionError, match="is 1 past the bound"):
        testing.assert_optimal(ARMS.model, ARMS.goal, risky(1))
    with pytest.raises(AssertionError, match="is 6 past the bound"):
        testing.assert_feasible(CORPUS["reward-signs"].model, None, risky(1))


@pytest.mark.parametrize("problem", CORPUS.values(), ids=CORPUS)
def test_answers_are_compared_with_the_corpus(problem):
    best = refcvar.solve(problem.model)
    testing.assert_answer(problem, best.lower)
    for wrong in (np.nan, 99, 0 if best.lower is None else None):
        with pytest.raises(AssertionError, match="Built to catch"):
            testing.assert_answer(problem, wrong)


def cvar(samples, confidence):
    return min(nu + np.maximum(samples - nu, 0).mean() / (1 - confidence) for nu in samples)


def var(samples, confidence):
    return np.quantile(samples, confidence, method="inverted_cdf")


def test_right_risk_measures_pass():
    testing.assert_risk_measure(cvar)
    testing.assert_risk_measure(var, "var")
    testing.assert_risk_measure(lambda x, c: -cvar(-x, c), objective="reward")
    testing.assert_risk_measure(lambda x, p, t: p[x >= t].sum(), "tail_probability", weighted=True)


@pytest.mark.parametrize(
    ("function", "measure", "said"),
    [
        (lambda x, c: cvar(x, 1 - c), "cvar", "1 - confidence"),
        (lambda x, c: -cvar(-x, c), "cvar", "other tail"),
        (lambda x, c: x[x >= var(x, c)].mean(), "cvar", "from the VaR on"),
        (lambda x, c: x[x > var(x, c)].mean(), "cvar", "strictly past"),
        (lambda x, t: np.mean(x > t), "tail_probability", "> in place of >="),
        (np.quantile, "var", "but got"),
    ],
)
def test_wrong_risk_measures_are_diagnosed(function, measure, said):
    with pytest.raises(AssertionError, match=said):
        testing.assert_risk_measure(function, measure)


def test_a_biased_estimator_is_shown():
    goal = refcvar.Chance(threshold=10, bound=0.01)
    testing.assert_unbiased(ARMS.model, goal, lambda e: np.mean(e.total_constraint >= 10) - 0.01, wrt="lam")
    with pytest.raises(AssertionError, match="BIASED for lam"):
        testing.assert_unbiased(ARMS.model, goal, lambda e: np.mean(e.total_constraint > 10) - 0.01, wrt="lam")
