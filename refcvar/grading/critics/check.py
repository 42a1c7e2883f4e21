"""Compare a user's critic with the exact values, weighted by where the policy goes."""

import dataclasses
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from dp.errors import InputError, limited_by
from dp.goals import Goals
from dp.gradients import OneOrEach
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.numerics.exact import positive
from dp.policy import as_numpy
from dp.values.future import gathered, unspent
from dp.values.laws import laws_at
from dp.values.means import Q, V
from refcvar.grading.critics.asking import Critic, answers_of
from refcvar.grading.critics.mistakes import SIGN, TO_THE_START, mistaken_means
from refcvar.grading.critics.result import CriticCheck, root_mean_square, scale_of
from refcvar.grading.critics.values import LIMIT, Values, values
from refcvar.policies.forms import PolicyLike

_EXPLAINED = 0.1  # A bug is named only if it leaves no more than this of the error.
Mistakes = Iterable[tuple[str, Floats]]


def check_critic(
    model: Model, policy: PolicyLike, goal: Goals | None = None, *,
    v: Critic | None = None, q: Critic | None = None, quantiles: Critic | None = None,
    nu: OneOrEach | None = None, lam: OneOrEach | None = None, of: str | None = None,
    levels: ArrayLike | None = None, every_action: bool = False, tolerance: float = 0.05, limit: int = LIMIT,
) -> CriticCheck:  # fmt: skip
    """Compare one critic with `refcvar.values`, at every situation that the policy reaches.

    A critic is a batched function of `(step, state, spent)`, called once a step as a policy is, that returns an array
    or a PyTorch tensor. It may also be a table, indexed `[state, ...]` or `[step, state, ...]`.

    Args:
        model: As for `refcvar.values`, and so are `policy`, `goal`, `nu`, `lam`, `of` and `limit`.
        policy: The one whose values the critic should have.
        goal: With one, `v` and `q` are the Lagrangian's.
        v: One value for each situation.
        q: A row for each situation, with a column for each of `model.actions`.
        quantiles: Of `Values.law`, as `[situation, level]` or `[situation, action, level]`. At level `u`, any `z` with
            `P(J < z) <= u <= P(J <= z)` is right, for rewards as for costs.
        nu: A level for each CVaR.
        lam: A multiplier for each constraint.
        of: The total, if it is not the default.
        levels: Those of the quantiles, between 0 and 1. By default the midpoints `(i + 0.5) / count`, as in QR-DQN.
        every_action: Share a situation's weight equally among its legal actions. By default an action counts as often
            as the policy plays it, so one that it never plays is not checked.
        tolerance: The greatest `CriticCheck.error` that passes.
        limit: The most transitions that one pass may write out.

    Returns:
        The verdict, the overall error, where the critic errs most, and the classic bug that fits, if any.

    Raises:
        InputError: There is not exactly one critic, its shape is wrong, or `refcvar.values` refuses.
        TooLargeError: The work is past `limit`.

    Examples:
        >>> import refcvar
        >>> model, goal = refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=4)
        >>> refcvar.check_critic(model, {"start": "risky"}, v=[1, 0]).passed
        True
        >>> refcvar.check_critic(model, {"start": "risky"}, goal, v=[1, 0], nu=2, lam=1).hint
        'the terminal penalty is missing'
    """
    given = {kind: critic for kind, critic in (("v", v), ("q", q), ("quantiles", quantiles)) if critic is not None}
    if len(given) != 1:
        raise InputError("give one critic, as `v=`, `q=` or `quantiles=`")
    if levels is not None and quantiles is None:
        raise InputError("`levels=` are those of a quantile critic; give `quantiles=`, or leave them out")
    ((kind, critic),), tolerance = given.items(), positive(tolerance, "tolerance")
    truth = values(model, policy, goal, nu=nu, lam=lam, of=of, limit=limit)
    where = truth.occupation()
    theirs = answers_of(model, critic, kind, where)
    by_action = kind == "q" or theirs.ndim == 3
    every_action, weight = every_action and by_action, where.weight if by_action else where.weight.sum(axis=1)
    if every_action:
        legal = model.legal[where.state]
        weight = legal * (weight.sum(axis=1) / legal.sum(axis=1))[:, None]
    if kind == "quantiles":
        shares = _levels(levels, theirs.shape[-1])
        (low, high), weight = _quantiles(truth, shares, by_action, every_action), weight[..., None] + 0 * shares
        exact, typical = np.where(np.isnan(theirs), low, theirs).clip(low, high), low
        mistakes = _mistaken_quantiles(
            theirs, low, high, np.asarray(float(model.discount) ** where.step, float), shares
        )
        description = f"quantiles of {truth._total[0]} to come"
    else:
        column, figures = Q if by_action else V, truth._where_it_goes(every_action=every_action)
        exact = typical = figures[:, column]
        found = mistaken_means(truth, figures, where.step, every_action=every_action)
        mistakes, description = (
            ((name, rows[:, column]) for name, rows in found),
            f"{kind.upper()} of {truth.description}",
        )
    if summed := [name for name, apart in (("step", where.by_step), ("spent", where.by_spent)) if not apart]:
        description += f"; asked only at {' and '.join(summed)} 0, since the exact values do not depend on that"
    at = np.nonzero(weight > 0)
    if (lacking := np.isnan(exact[at])).any():
        row = at[0][lacking.argmax()]
        raise InputError(
            f"at step {where.step[row]}, state {str(model.states[where.state[row]])!r}, an action leads to where the "
            "policy has no action or never ends; complete the policy, or leave out `every_action=`"
        )
    weight = weight[at] / weight.sum()
    check = CriticCheck(
        model=model, description=description, tolerance=tolerance, scale=scale_of(weight, typical[at]),
        step=where.step[at[0]], state=where.state[at[0]], spent=where.spent[at[0]], action=at[1] if by_action else None,
        level=shares[at[-1]] if kind == "quantiles" else None, weight=weight, theirs=theirs[at], exact=exact[at],
    )  # fmt: skip
    if check or not np.isfinite(check.rmse):
        return check
    return dataclasses.replace(check, hint=_hint(check, ((name, wrong[at]) for name, wrong in mistakes)))


def _hint(check: CriticCheck, mistakes: Mistakes) -> str | None:
    """The bug that leaves the least error. Where a bug has no value, the critic's error stays unexplained."""
    best, least = None, _EXPLAINED * check.rmse
    for name, wrong in mistakes:
        left = root_mean_square(check.weight, check.theirs - np.where(np.isnan(wrong), check.exact, wrong))
        if left < least:
            best, least = name, left
        if least < 1e-6 * check.rmse:  # The others each take a pass, and cannot fit better.
            break
    return best


def _levels(given: ArrayLike | None, count: int) -> Floats:
    if given is None:
        return (np.arange(count) + 0.5) / count
    levels = np.atleast_1d(as_numpy(given))
    if levels.dtype.kind != "f" or levels.shape != (count,) or not ((levels > 0) & (levels < 1)).all():
        raise InputError(f"levels is {given!r}; give {count} numbers between 0 and 1, one for each quantile")
    return levels.astype(str).astype(float)  # float32(0.9) means 0.9, which matters at a tie.


def _quantiles(truth: Values, levels: Floats, by_action: bool, every_action: bool) -> tuple[Floats, Floats]:
    """The least and the greatest right answer, as `[row, level]` or `[row, action, level]`."""
    means, situations = truth._means, truth._visits.situations
    if means.model.is_discounted_for_ever:
        raise InputError("an endless model has no exact law; give it a `horizon=`")
    roots, places, ends = {}, {}, {}
    for step, here in situations.items():  # A law depends on `spent` only through the policy.
        roots[step], (places[step],) = gathered([here if means.policy.reads_spent else unspent(here)])
    with limited_by("limit"):
        options = {"by_action": by_action, "every_action": every_action}
        for step, laws in laws_at(means.model, means.policy, truth._total[0], roots, **options, limit=means.limit):
            shape = (2, len(roots[step]), *[len(means.model.actions)] * by_action, len(levels))
            ends[step] = np.reshape(laws.quantiles(levels), shape)[:, places[step]]
    low, high = np.concatenate([ends[step] for step in situations], axis=1)
    return low, high


def _mistaken_quantiles(
    theirs: Floats, low: Floats, high: Floats, discounts: Floats, levels: Floats
) -> Iterator[tuple[str, Floats]]:
    discounts = discounts.reshape(-1, *[1] * (theirs.ndim - 1))
    yield SIGN, theirs.clip(-high, -low)
    yield TO_THE_START, theirs.clip(low * discounts, high * discounts)
    if np.allclose(levels, 1 - levels[::-1]):
        yield SIGN, theirs.clip(-high[..., ::-1], -low[..., ::-1])
        yield "its quantiles are in reverse order", theirs.clip(low[..., ::-1], high[..., ::-1])
