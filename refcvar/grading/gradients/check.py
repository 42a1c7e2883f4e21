"""Whether an estimator's mean over batches of episodes is the exact gradient of the Lagrangian."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dp.errors import InputError, TooLargeError
from dp.evaluate import evaluate
from dp.goals import Goals
from dp.gradients import OneOrEach, ScoreFunction, lagrangian_terms, shaped_like
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Number, exact, whole
from dp.policy import Policy
from dp.programme import Programme, checked_goal
from refcvar.grading.gradients.episodes import EpisodeGraph, Episodes, Iterate, Paths
from refcvar.grading.gradients.parameters import OwnParameters, Parameters, SoftmaxTable
from refcvar.grading.gradients.result import GradientCheck
from refcvar.grading.gradients.target import GROUPS, ExactGradient

Estimator = Callable[[Episodes], ArrayLike]
METHODS = ("auto", "exact", "sampled")
FEWEST_BATCHES, MOST_STEPS = 100, 100_000_000
VARIABLES = ("theta", "lam", "nu")


def check_gradient(
    model: Model, goal: Goals | None, estimator: Estimator, *, wrt: str = "theta",
    theta: ArrayLike | None = None, nu: OneOrEach | None = None, lam: OneOrEach = 0.7,
    policy: Policy | Callable[..., ArrayLike] | None = None, score: ScoreFunction | None = None,
    batch_size: int = 2, calls: Number = 20_000, method: str = "auto",
    false_alarm: Number = 0.001, tolerance: Number = 1e-5, seed: int = 0,
) -> GradientCheck:  # fmt: skip
    """Does an estimator average to the exact gradient of the `Lagrangian`, at one point and for one batch size?

    If there are at most `calls` different batches, the estimator is called on every one, so a baseline that uses the
    batch is judged correctly. Otherwise, or if it answers one batch in two ways, batches are sampled.

    In the sampled test, each coordinate gets a t-test with Bonferroni's correction. It is widened for skewed and rarely
    hit coordinates, and by the error of a textbook estimator on the same episodes. The test is cautious, but its
    false-alarm rate is not a theorem, and what the estimator does on undrawn episodes is unseen.

    Args:
        model: A model whose episodes end, and which is small enough to unroll.
        goal: Any goal but a quantile, or None for the model's own.
        estimator: A function from `Episodes` to one gradient for the whole batch, not the descent direction.
        wrt: "theta", "lam" or "nu". At an atom of the total, any subgradient in `nu` passes.
        theta: Logits `[state, action]` or `[step, state, action]` of a softmax over `model.legal`, random by default.
            With `policy`, your own parameters.
        nu: A level for each CVaR, the objective's first, or one for all. By default, the mean of their total.
        lam: A multiplier for each constraint, or one for all.
        policy: Your own policy at `theta`, as a batched function of `(step, state, spent)`.
        score: The gradient of its log probabilities, from the same arguments, shaped `(batch, actions, *theta.shape)`.
        batch_size: The episodes in each call.
        calls: The most batches to list, or the number to draw.
        method: "auto", or "exact" or "sampled" to force one.
        false_alarm: The sampled test's chance of failing an unbiased estimator, over all coordinates together.
        tolerance: The relative rounding allowed. The default is enough for float32, and 1e-10 suits float64.
        seed: For the default `theta` and the samples.

    Returns:
        The verdict, which is true only if the estimator passed.

    Raises:
        InputError: The goal is a quantile or lacks the variable `wrt`, the model is a shortest path, or the estimator
            returns no gradient.
        TooLargeError: The samples would take over 1e8 steps.

    Examples:
        >>> import refcvar
        >>> model, goal = refcvar.load("two-arm"), refcvar.Chance(threshold=10, bound=0.05)
        >>> bool(refcvar.check_gradient(model, goal, lambda e: (e.total_constraint >= 10).mean() - 0.05, wrt="lam"))
        True
        >>> bool(refcvar.check_gradient(model, goal, lambda e: (e.total_constraint > 10).mean() - 0.05, wrt="lam"))
        False
    """
    goal = checked_goal(model, goal)
    programme = Programme.of(model, goal)
    _check_choices(programme, estimator, wrt, method)
    if model.is_shortest_path:
        raise InputError("a gradient check needs every episode to end, and these may not; give the model a `horizon=`")
    size, calls = whole(batch_size, "batch_size"), whole(calls, "calls")
    rate, rounding = _share(false_alarm, "false_alarm"), _share(tolerance, "tolerance")
    rng = np.random.default_rng(seed)
    parameters = _parameters(programme.model, theta, policy, score, rng)
    nu = _middle_level(programme, parameters) if nu is None else nu
    terms = lagrangian_terms(programme, nu, lam)
    point = Iterate(
        parameters.theta,
        shaped_like(nu, [float(one.term.shown(one.level)) for one in terms if one.term.has_free_level]),
        shaped_like(lam, [one.price for one in terms[len(programme.objective) :]]),
    )
    target = ExactGradient(parameters, programme, terms, parameters.gradient(model, goal, nu, lam), wrt, point)
    trial = _Averaging(estimator, target, size, rounding)
    listed = method != "sampled" and trial.can_list(calls, rng)
    if method == "exact" and not listed:
        raise InputError(
            f"there are more than {calls:,} batches, or the estimator answers one batch in two ways; "
            "lower `batch_size=`, raise `calls=`, or give 'sampled' as the `method=`"
        )
    batches, mean, margin = trial.on_every_batch() if listed else trial.on_a_sample(calls, rate, rng)
    return GradientCheck(
        wrt=wrt, method="exact" if listed else "sampled", batch_size=size, batches=batches,
        false_alarm=0.0 if listed else rate, point=point, label=parameters.label,
        mean=np.asarray(mean), low=trial.target.low, high=trial.target.high, margin=np.asarray(margin),
    )  # fmt: skip


def _check_choices(programme: Programme, estimator: Estimator, wrt: str, method: str) -> None:
    for name, given, known in (("wrt", wrt, VARIABLES), ("method", method, METHODS)):
        if given not in known:
            raise InputError(f"{name} is {given!r}; choose from {', '.join(known)}")
    if wrt == "lam" and not programme.constraints:
        raise InputError(f"the goal '{programme}' has no gradient in lam; give one with a constraint")
    if wrt == "nu" and not any(term.has_free_level for term in programme.terms):
        raise InputError(f"the goal '{programme}' has no gradient in nu; give one with a CVaR")
    if not callable(estimator):
        raise InputError(f"the estimator is a {type(estimator).__name__}; give a function from episodes to a gradient")


def _share(number: Number, name: str) -> float:
    if not 0 < exact(number, name) < 1:
        raise InputError(f"{name} is {number}; give a number between 0 and 1")
    return float(exact(number))


def _parameters(
    model: Model, theta: Any, policy: Any, score: ScoreFunction | None, rng: np.random.Generator
) -> Parameters:
    if policy is None and score is None:
        return SoftmaxTable(model, rng.normal(0, 0.5, model.legal.shape) if theta is None else np.array(theta, float))
    if not callable(policy) or not callable(score) or theta is None:
        raise InputError("your own parameters need a policy function, its score function and theta; give all three")
    return OwnParameters(model, policy, score, np.array(theta, float))


def _middle_level(programme: Programme, parameters: Parameters) -> float:
    if not any(term.has_free_level for term in programme.terms):
        return 0.0
    # Totals lie on both sides of the mean. It is rounded, so that it is not a rounding error away from an atom.
    return float(f"{evaluate(parameters.model, parameters.policy).law.mean:.6g}")


class _Averaging:
    """Each way of averaging returns the number of batches, the estimator's mean, and the margin of each coordinate."""

    def __init__(self, estimator: Estimator, target: ExactGradient, size: int, tolerance: float) -> None:
        self.estimator, self.target, self.size, self.tolerance = estimator, target, size, tolerance
        self.chain = EpisodeGraph(target.parameters.model, target.parameters.policy)

    def can_list(self, calls: int, rng: np.random.Generator) -> bool:
        """There must be few batches, and the estimator must have no noise or memory of its own."""
        if self.chain.count(calls) ** min(self.size, 64) > calls:
            return False
        paths = self._drawn(8, rng)
        batches = np.arange(len(paths.end)).reshape(-1, self.size)
        first, again = (np.array([self._estimate(paths, rows) for rows in batches]) for _ in range(2))
        return np.allclose(first, again, rtol=self.tolerance, atol=0)

    def on_every_batch(self) -> tuple[int, Floats, Floats]:
        paths = self.chain.listed()
        mean, magnitude = np.zeros(self.target.low.shape), np.zeros(self.target.low.shape)
        for rows in map(np.array, itertools.product(range(len(paths.end)), repeat=self.size)):
            term = paths.weight[rows].prod() * self._estimate(paths, rows)
            mean, magnitude = mean + term, magnitude + np.abs(term)
        return len(paths.end) ** self.size, mean, self._rounding(magnitude, self.target.payoff_size(self.chain, paths))

    def on_a_sample(self, batches: int, false_alarm: float, rng: np.random.Generator) -> tuple[int, Floats, Floats]:
        """Student's test on each coordinate, with Bonferroni's correction, widened where a sample can mislead.

        Outcomes too rare to be drawn in their due share put the textbook estimator off too, so its miss on the same
        episodes is forgiven. What remains is the difference of the two, whose standard error is at most the sum of
        theirs. Skewed and rarely hit coordinates get a range term, as in Bernstein's inequality.
        """
        from scipy.stats import t

        if batches < FEWEST_BATCHES:
            raise InputError(f"calls is {batches}, too few for a sampled test; give {FEWEST_BATCHES} or more")
        paths = self._drawn(batches, rng)
        mean, variance, spread = self._moments(paths)
        payoff = self.target.payoff_size(self.chain, paths)
        textbook_miss, textbook_error = self.target.textbook_miss(self.chain, paths)
        each_side = false_alarm / (2 * mean.size)
        noise = (
            t.isf(each_side, batches - 1) * np.sqrt(variance / batches) + t.isf(each_side, GROUPS - 1) * textbook_error
        )
        jump = np.maximum(spread, payoff * self.target.largest_score / self.size)
        margin = noise - math.log(each_side) * jump / batches + textbook_miss
        return batches, mean, margin + self._rounding(np.abs(mean) + np.sqrt(variance), payoff)

    def _drawn(self, batches: int, rng: np.random.Generator) -> Paths:
        if (steps := batches * self.size * len(self.chain.graph.layers)) > MOST_STEPS:
            raise TooLargeError(
                f"{steps:,} steps are past the limit of {MOST_STEPS:,}; lower `calls=` or `batch_size=`"
            )
        return self.chain.drawn(batches * self.size, rng)

    def _moments(self, paths: Paths) -> tuple[Floats, Floats, Floats]:
        """The mean, variance and range of the estimates, by Welford's method."""
        mean, squares, least, most = (np.full(self.target.low.shape, x) for x in (0.0, 0.0, np.inf, -np.inf))
        batches = np.arange(len(paths.end)).reshape(-1, self.size)
        for count, rows in enumerate(batches, 1):
            estimate = self._estimate(paths, rows)
            change = estimate - mean
            mean, squares = mean + change / count, squares + change**2 * (1 - 1 / count)
            least, most = np.minimum(least, estimate), np.maximum(most, estimate)
        return mean, squares / (len(batches) - 1), most - least

    def _rounding(self, magnitude: Floats, payoff: Floats) -> Floats:
        """Relative to the estimates themselves and, since a baseline cancels digits, to the payoffs behind them."""
        return self.tolerance * (magnitude + payoff * (self.target.mean_score / 20 + 1e-9))

    def _estimate(self, paths: Paths, rows: Ints) -> Floats:
        given = self.estimator(self.chain.episodes(paths, rows, self.target.point))
        estimate, shape = np.asarray(given).astype(float), self.target.low.shape
        if estimate.shape != shape:
            raise InputError(
                f"the estimator returned shape {estimate.shape}; return {shape}, "
                f"one gradient in {self.target.wrt} for the whole batch"
            )
        if not np.isfinite(estimate).all():
            raise InputError("the estimator returned None, nan or inf; return finite numbers, and mind episodes.mask")
        return estimate
