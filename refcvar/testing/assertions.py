"""Assertions that say what went wrong. They raise `AssertionError`, so any test runner will do."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from dp.errors import InputError
from dp.goals import Goals
from dp.law import Law
from dp.model import Model
from refcvar.grading.grade import Grade, grade
from refcvar.grading.gradients.check import Estimator, check_gradient
from refcvar.grading.gradients.result import GradientCheck
from refcvar.policies.forms import PolicyLike
from refcvar.simulators.agents import Agent
from refcvar.testing.corpus import CorpusProblem

_MEASURES = {"cvar": "cvar", "var": "value_at_risk", "tail_probability": "tail_probability"}
_SIGNS = {"cost": 1, "reward": -1}
# Sizes and levels are exact in binary, so that no tie depends on rounding.
_SAMPLES: dict[str, list[float]] = {
    "distinct values": [3, 0, 7, 1, 12, 2, 5, 20],
    "ties": [2, 0, 10, 2, 0, 2, 2, 0],
    "negative values": [-1, -8, -3, -3, -0.5, -6, -2, -4],
    "one value": [4, 4, 4, 4],
    "a rare extreme on each side": [1.0] * 31 + [-500.0, 1000.0] + [0.0] * 31,
}
_CONFIDENCES = (0.75, 0.5, 0.8125, 0.25, 0.96875)


def assert_feasible(model: Model, goal: Goals | None, policy: PolicyLike | Agent, *, tolerance: float = 1e-9) -> Grade:
    """Assert that a policy meets every bound, and that it ends a shortest path.

    Where a figure is only bracketed or estimated, its worse end must pass.

    Args:
        model: The model.
        goal: A goal, a list of them with one objective at most, or None for the model's own.
        policy: A policy in any form that `grade` takes.
        tolerance: How far past each bound it may be, in that bound's own units.

    Returns:
        The grade.

    Raises:
        AssertionError: It fails. The message shows the grade.

    Examples:
        >>> import refcvar
        >>> from refcvar.testing import assert_feasible
        >>> assert_feasible(refcvar.load("two-arm"), None, {"start": "risky"})
        Traceback (most recent call last):
        AssertionError: cvar(cost, 0.8) is 1 past the bound (tolerance 1e-09)
        ...
    """
    __tracebackhide__ = True
    result = grade(model, goal, policy)
    if result.measured.unending:
        raise AssertionError(f"{result.measured.unending}\n{result}")
    for one in result.constraints:
        past = max(map(one.constraint.excess, one.figure.bounds))
        if not (one.met or past <= tolerance):
            verb = "is" if one.figure.method == "exact" else "may be"
            breach = f"{one.constraint.term} {verb} {past:.7g} past the bound (tolerance {tolerance:g})"
            raise AssertionError(f"{breach}\n{result}")
    luck = result.method == "estimated" and result.solution.conflict[1:]
    if luck and not result.feasible:  # Each interval may pass alone, though no policy meets the bounds together.
        raise AssertionError(f"{result.unsolved}\n{result}")
    return result


def assert_optimal(model: Model, goal: Goals | None, policy: PolicyLike | Agent, *, tolerance: float = 1e-6) -> Grade:
    """Assert that a policy is feasible, and no worse than the optimum.

    Args:
        model: The model.
        goal: A goal, a list of them with one objective at most, or None for the model's own.
        policy: A policy in any form that `grade` takes.
        tolerance: Absolute, for the gap and for each bound. A learner needs a wider one than a solver.

    Returns:
        The grade.

    Raises:
        AssertionError: It fails, or the goal has no optimum. The message shows the grade.

    Examples:
        >>> import refcvar
        >>> from refcvar.testing import assert_optimal
        >>> assert_optimal(refcvar.load("two-arm"), None, {"start": {"safe": 0.5, "risky": 0.5}}).gap
        0.0
    """
    __tracebackhide__ = True
    result = assert_feasible(model, goal, policy, tolerance=tolerance)
    if result.gap_bounds is None:
        raise AssertionError(f"there is no optimum: {result.unsolved}\n{result}")
    if not (gap := result.gap_bounds[1]) <= tolerance:
        verb = "is" if result.gap_method == "exact" else "may be"
        raise AssertionError(f"the policy {verb} {gap:.7g} worse than the optimum (tolerance {tolerance:g})\n{result}")
    return result


def assert_answer(problem: CorpusProblem, answer: float | None, *, tolerance: float = 1e-6) -> None:
    """Assert that a solver's answer is the optimum of a problem of the corpus.

    Args:
        problem: One of `CORPUS.values()`.
        answer: The best value of the goal's objective, or None for infeasible.
        tolerance: Absolute.

    Raises:
        AssertionError: It is not. The message names the mistake that the problem was built to catch.

    Examples:
        >>> import refcvar
        >>> from refcvar.testing import CORPUS, assert_answer
        >>> assert_answer(CORPUS["must-randomise"], 2)
        Traceback (most recent call last):
        AssertionError: must-randomise: got 2, but the answer is 1.5. Built to catch: searching deterministic ...
    """
    __tracebackhide__ = True
    optimum = None if problem.optimum is None else float(problem.optimum)
    if not (answer is optimum if answer is None or optimum is None else abs(answer - optimum) <= tolerance):
        given, right = ("infeasible" if x is None else f"{x:.9g}" for x in (answer, optimum))
        raise AssertionError(
            f"{problem.name}: got {given}, but the answer is {right}. Built to catch: {problem.mistake}"
        )


def assert_unbiased(model: Model, goal: Goals | None, estimator: Estimator, **options: Any) -> GradientCheck:
    """Assert that `check_gradient` passes.

    Args:
        model: The model.
        goal: A goal, a list of them with one objective at most, or None for the model's own.
        estimator: A function from `Episodes` to a gradient.
        **options: Those of `check_gradient`.

    Returns:
        The check.

    Raises:
        AssertionError: The estimator is biased. The message shows the worst coordinate.

    Examples:
        >>> import refcvar
        >>> from refcvar.testing import assert_unbiased
        >>> model, goal = refcvar.load("two-arm"), refcvar.Mean(bound=2)
        >>> assert_unbiased(model, goal, lambda e: e.total_constraint.mean() - 2, wrt="lam").method
        'exact'
    """
    __tracebackhide__ = True
    result = check_gradient(model, goal, estimator, **options)
    if not result:
        raise AssertionError(f"the estimator is biased\n{result}")
    return result


def assert_risk_measure(
    function: Callable[..., Any], measure: str = "cvar", *,
    objective: str = "cost", weighted: bool = False, tolerance: float = 1e-6,
) -> None:  # fmt: skip
    """Assert that a function computes a risk measure, on laws with ties, negative values and rare extremes.

    Args:
        function: `function(samples, level)`. The level is a confidence, or a threshold for "tail_probability".
        measure: "cvar", "var" or "tail_probability".
        objective: Whether the samples are a "cost" or a "reward".
        weighted: If True, it is `function(values, probabilities, level)`.
        tolerance: Relative, or absolute near 0.

    Raises:
        AssertionError: It does not. The message names the common mistakes that give the same figure.
        InputError: The measure or the objective is unknown.

    Examples:
        >>> import refcvar
        >>> from refcvar.testing import assert_risk_measure
        >>> assert_risk_measure(lambda samples, threshold: (samples >= threshold).mean(), "tail_probability")
    """
    __tracebackhide__ = True
    if measure not in _MEASURES or objective not in _SIGNS:
        raise InputError(f"choose the measure from {', '.join(_MEASURES)}, and the objective from cost, reward")
    for kind, samples in _SAMPLES.items():
        law = Law(samples, [1 / len(samples)] * len(samples), _SIGNS[objective])
        data = (law.values, law.probabilities) if weighted else (np.array(samples, float),)
        for level in law.values.tolist() if measure == "tail_probability" else _CONFIDENCES:
            given, right = float(function(*map(np.copy, data), level)), getattr(law, _MEASURES[measure])(level)
            if not math.isclose(given, right, rel_tol=tolerance, abs_tol=tolerance):
                shown = ", ".join(str(column.tolist()) for column in data)
                raise AssertionError(
                    f"the {measure} at {level:g} of {objective}s with {kind} is {right:.9g}, but got {given:.9g}\n"
                    f"input: {shown}{_likeness(law, measure, level, given)}"
                )


def _likeness(law: Law, measure: str, level: float, given: float) -> str:
    """Which common mistakes give this figure."""
    compute, mirrored = getattr(Law, _MEASURES[measure]), Law(law.atoms, law.probabilities, -law.sign)
    figures = {"the other tail": compute(mirrored, level)}
    edge = level if measure == "tail_probability" else law.value_at_risk(level)
    past = law.sign * (law.values - edge)
    if measure == "tail_probability":
        figures["> in place of >="] = law.probabilities[past > 0].sum()
    else:
        figures["1 - confidence in place of the confidence"] = compute(law, 1 - level)
    if measure == "cvar":
        figures["the VaR"] = edge
        for name, tail in (("from the VaR on", past >= 0), ("strictly past the VaR", past > 0)):
            if tail.any():
                figures[f"the mean {name}"] = np.average(law.values[tail], weights=law.probabilities[tail])
    alike = [name for name, figure in figures.items() if math.isclose(given, figure, rel_tol=1e-6)]
    return f"\nthat figure matches: {'; '.join(alike)}" * bool(alike)
