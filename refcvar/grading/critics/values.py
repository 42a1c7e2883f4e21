"""A policy's exact V, Q, occupation measure and law of what is to come, in the user's units."""

import contextlib
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from dp import display
from dp.errors import InputError, limited_by
from dp.goals import Goals, Neutral
from dp.gradients import OneOrEach, lagrangian_terms
from dp.law import Law
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Number, whole
from dp.policy import MemoryPolicy, as_numpy
from dp.programme import Programme, checked_goal
from dp.relabel import OtherTotalPolicy, tracked
from dp.solution import aligned
from dp.terms import PenaltyTerm
from dp.values.future import has_no_future, unspent
from dp.values.laws import law_from
from dp.values.means import Means, Q, V
from dp.values.visits import Visits, visits
from refcvar.grading.critics.situations import Amounts, Reader, States, indices
from refcvar.policies.forms import PolicyLike, unfitted
from refcvar.simulators.agents import Agent

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

LIMIT = 50_000_000
_PATIENCE = 4  # Passes.


@dataclass(frozen=True, eq=False, repr=False)
class Occupation:
    """Where a policy goes: one row for each augmented state at which it can come to decide.

    Attributes:
        step: Of each row.
        state: Indices of `model.states`.
        spent: The discounted total so far.
        weight: `[row, action]`: `discount ** step` times the probability of being there and playing that action.
        by_step: False if the model is endless and no value depends on the step. Steps are then summed, and shown as 0.
        by_spent: False if no value depends on `spent`, and the model is endless or the amounts are too many to list.
            They are then summed, and shown as 0.

    Examples:
        >>> import refcvar
        >>> model = refcvar.load("two-arm")
        >>> refcvar.values(model, {"start": {"safe": 0.75, "risky": 0.25}}).occupation().weight
        array([[0.75, 0.25]])
    """

    step: Ints
    state: Ints
    spent: Floats
    weight: Floats
    by_step: bool
    by_spent: bool

    def __repr__(self) -> str:
        return f"Occupation({len(self.step):,} situations, total weight {self.weight.sum():.7g})"


class Values:
    """The exact values of one policy. Make one with `refcvar.values`, which gives the conventions.

    It keeps what it has worked out, so make another once the policy has changed.

    Attributes:
        model: The model.
        description: What the values are of.
        constant: What the Lagrangian has besides V, such as `lam * (nu - bound)`. It is 0 with no goal.

    Examples:
        >>> import refcvar
        >>> refcvar.values(refcvar.load("two-arm"), {"start": "risky"}).at_start
        1.0
    """

    def __init__(self, model: Model, means: Means, programme: Programme, total: tuple[str, int], text: str) -> None:
        self.model, self.description = model, text
        self.constant: float = programme.shown(float(sum(one.price * one.constant for one in means.terms)))
        self._means, self._side, self._total, self._reader = means, programme.side, total, Reader(means)
        self._filled: set[bool] = set()

    def v(self, step: ArrayLike, state: States, spent: Amounts = 0.0) -> Floats:
        """The mean of what is still to come, discounted to `step`. Once the episode is over, that is its penalty.

        Args:
            step: From 0 to the horizon. The three arguments are broadcast together.
            state: Integers index `model.states`. Anything else is a label, and a tuple is one label.
            spent: The total so far, discounted to step 0, as a policy gets it. No episode need have spent it.

        Returns:
            One value for each situation.

        Raises:
            InputError: A situation is not the model's, or the policy can go from it to where it has no action or
                never ends, or the model is endless and discounted and the values depend on `spent`.
            TooLargeError: The work is past `limit`.

        Examples:
            >>> import refcvar
            >>> model, goal = refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=4)
            >>> refcvar.values(model, {"start": "safe"}, goal, nu=2, lam=1).v(0, "start", [0, 1])
            array([2., 7.])
        """
        found = self._figures(step, state, spent, every_action=False)[..., V]
        if (lacking := np.isnan(found)).any():
            columns = np.broadcast_arrays(as_numpy(step), indices(self.model, state), as_numpy(spent))
            raise self._no_value(*(column[lacking][0] for column in columns))
        return self._side * found + 0.0

    def q(self, step: ArrayLike, state: States, spent: Amounts = 0.0) -> Floats:
        """The same as `v` for each first action, after which the policy is followed.

        Args:
            step: As for `v`.
            state: As for `v`.
            spent: As for `v`.

        Returns:
            A row for each situation and a column for each of `model.actions`. An illegal action, as is any once the
            episode is over, is the worst: `inf` for a cost and `-inf` for a reward. A legal one is NaN if the policy
            can then come to have no action, or to a trap.

        Raises:
            InputError: A situation is not the model's, or the model is endless and discounted and the values depend
                on `spent`.
            TooLargeError: The work is past `limit`.

        Examples:
            >>> import refcvar
            >>> refcvar.values(refcvar.load("two-arm"), {"start": "safe"}).q(0, ["start", "end"], 0)
            array([[ 2.,  1.],
                   [inf, inf]])
        """
        found = self._figures(step, state, spent, every_action=True)[..., Q]
        legal = self.model.legal[indices(self.model, state)] & (as_numpy(step) != self.model.horizon)[..., None]
        return self._side * np.where(legal, found, np.inf) + 0.0

    def law(
        self, step: int, state: Hashable, spent: Number = 0.0, *, of: str | None = None, action: Hashable | None = None
    ) -> Law:
        """The law of what is still to come of a total, discounted to `step`. It has no penalty in it.

        Args:
            step: As for `v`, but only one.
            state: As for `v`, but only one.
            spent: As for `v`, but only one. It is not part of what is to come.
            of: Any of `model.totals`. By default the one given to `refcvar.values`, or else that of the goal's
                CVaR or chance, or else the model's constraint total, as in `refcvar.evaluate`.
            action: The first action, as an index or a label. By default the policy chooses it.

        Returns:
            The exact law. A shortest path's is followed until the rest is below rounding.

        Raises:
            InputError: The situation or the action is not the model's, the policy can go to where it has no action or
                never ends, or the model is endless and discounted.
            TooLargeError: The work is past `limit`.

        Examples:
            >>> import refcvar
            >>> refcvar.values(refcvar.load("two-arm"), {"start": "safe"}).law(0, "start", 0, action="risky").cvar(0.8)
            5.0
        """
        model, batch = self._means.model, self._reader.batch(step, state, spent)
        if np.prod(batch.shape) != 1:
            raise InputError(f"a law is of one situation, but the batch has shape {batch.shape}; give one at a time")
        ((k, here),) = batch.situations.items()
        x, first = int(here.state[0]), None if action is None else int(indices(model, action, "action").item())
        if first is not None and (k == model.horizon or not model.legal[x, first]):
            raise InputError(f"at step {k} the state {str(model.states[x])!r} lacks {str(model.actions[first])!r}")
        if has_no_future(model, k)[x]:
            raise self._no_value(step, x, spent)
        if model.unexplored and np.isnan(self.v(k, x, spent) if first is None else self.q(k, x, spent)[..., first]):
            raise self._no_value(step, x, spent)
        total = self._total if of is None else (model.total_name(of), model.total_sign(of))
        with limited_by("limit"):
            return law_from(model, self._means.policy, total, k, x, here.levels.fraction(0), first, self._means.limit)

    def occupation(self) -> Occupation:
        """The discounted occupation measure from the model's start.

        Returns:
            The situations that the policy reaches, and the weight of each action in each.

        Raises:
            InputError: The policy can go to where it has no action or never ends, or the model is endless and
                discounted and the values depend on `spent`.
            TooLargeError: The work is past `limit`.

        Examples:
            >>> import refcvar
            >>> refcvar.values(refcvar.load("two-arm"), {"start": "safe"}).occupation()
            Occupation(1 situations, total weight 1)
        """
        situations, weights, by_step, by_spent = self._visits
        step = np.repeat(list(situations), [len(here) for here in situations.values()])
        state = np.concatenate([here.state for here in situations.values()])
        spent = np.concatenate([here.spent for here in situations.values()])
        return Occupation(step, state, spent, np.concatenate(list(weights.values())), by_step, by_spent)

    @cached_property
    def at_start(self) -> float:
        """The mean of V over the model's start. With `constant` added, it is the Lagrangian."""
        return float(self.model.start_probabilities @ self.v(0, self.model.start_states, 0.0))

    def to_frame(self) -> "DataFrame":
        """The situations that the policy reaches.

        Returns:
            The columns `step`, `state` (its label), `spent`, `weight` and `v`.

        Raises:
            ImportError: pandas is not installed.

        Examples:
            >>> import refcvar
            >>> refcvar.values(refcvar.load("two-arm"), {"start": "safe"}).to_frame().v.tolist()
            [2.0]
        """
        where = self.occupation()
        labels = [self.model.states[state] for state in where.state.tolist()]
        columns = {"step": where.step, "state": labels, "spent": where.spent, "weight": where.weight.sum(axis=1)}
        return display.frame(columns | {"v": self._where_it_goes()[:, V]})

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """V against the step, at the 5,000 situations of most weight. A dot's area shows its weight.

        Args:
            ax: Where to draw. By default, a new figure.

        Returns:
            The axes.

        Examples:
            >>> import refcvar
            >>> refcvar.values(refcvar.load("two-arm"), {"start": "safe"}).plot().get_ylabel()
            'exact V'
        """
        where, ax = self.occupation(), display.axes(ax)
        along, name = (where.step, "step") if where.by_step else (where.state, "index of the state")
        dots(ax, along, self._where_it_goes()[:, V], where.weight.sum(axis=1))
        ax.set(xlabel=name, ylabel="exact V")
        return ax

    def __repr__(self) -> str:
        return aligned(self._facts())

    def _repr_html_(self) -> str:
        return display.html_facts("Values", self._facts())

    def _facts(self) -> list[tuple[str, str]]:
        """Nothing that takes a pass, which may be long or refused."""
        facts = [("exact values", self.description), ("model", self.model.name)]
        facts += [("spent", self._means.model.constraint_name)]
        return facts + [("constant", f"{self.constant:.7g}, which V leaves out")] * bool(self.constant)

    @cached_property
    def _visits(self) -> Visits:
        with limited_by("limit"):
            return visits(self._means)

    def _where_it_goes(self, means: Means | None = None, *, every_action: bool = False, later: int = 0) -> Floats:
        """A row of figures for each of the occupation's, from its exact amounts. `means` replaces our own."""
        means = means or self._means
        batches = {step + later: here for step, here in self._visits.situations.items()}
        asked = {step: here if means.reads_spent else unspent(here) for step, here in batches.items() if step >= 0}
        with limited_by("limit"):
            found = means.at(asked, every_action=every_action) if asked else {}
        unknown = np.full(2 + len(self.model.actions), np.nan)
        rows = [found[step] if step >= 0 else np.tile(unknown, (len(here), 1)) for step, here in batches.items()]
        return self._side * np.concatenate(rows) + 0.0

    def _figures(self, step: ArrayLike, state: States, spent: Amounts, *, every_action: bool) -> Floats:
        batch = self._reader.batch(step, state, spent)
        figures = np.empty((int(np.prod(batch.shape)), 2 + len(self.model.actions)))
        if self.model.is_shortest_path and self._means.passes >= _PATIENCE and every_action not in self._filled:
            # There each new situation takes a pass to the very end, so a training loop is served all at once.
            self._filled.add(every_action)
            with contextlib.suppress(InputError):
                self._where_it_goes(every_action=every_action)
        if len(figures):
            with limited_by("limit"):
                for k, found in self._means.at(batch.situations, every_action=every_action).items():
                    figures[batch.rows[k]] = found
        return figures.reshape(*batch.shape, figures.shape[1])

    def _no_value(self, step: int, state: int, spent: Number) -> InputError:
        causes = ["has no action"] + ["never ends"] * (self.model.horizon is None)
        causes += ["leaves the states that the model has explored"] * bool(self.model.unexplored)
        return InputError(
            f"step {step}, state {str(self.model.states[state])!r}, spent {spent} has no value, since the policy is or "
            f"can come to where it {' or '.join(causes)}"
        )


def dots(ax: "Axes", x: Floats | Ints, y: Floats, weight: Floats) -> None:
    """The 5,000 of most weight, with areas that show it."""
    shown = np.argsort(-weight, kind="stable")[:5000]
    sizes = 4 + 120 * weight[shown] / weight.max()
    ax.scatter(x[shown], y[shown], sizes, color=display.MAIN, alpha=0.5, linewidths=0)


def values(
    model: Model, policy: PolicyLike, goal: Goals | None = None, *,
    nu: OneOrEach | None = None, lam: OneOrEach | None = None, of: str | None = None, limit: int = LIMIT,
) -> Values:  # fmt: skip
    """A policy's exact V, Q, occupation measure and law of what is to come, from any `(step, state, spent)`.

    With no goal, V is the mean of what is still to come of the model's objective, or of the total `of`, discounted to
    the step that is asked about. With a goal it is the Lagrangian's. For costs, under one CVaR or chance bound,

        V(k, x, spent) = E[cost to come] + lam * E[(J - nu)+] / (1 - confidence) / discount ** k
        V(k, x, spent) = E[cost to come] + lam * P(J >= threshold) / discount ** k

    where `J = spent + discount ** k * (constraint total to come)`. A bound on a mean adds `lam` times what is to come
    of its total. Where the objective is maximised, these prices are subtracted. As in the paper, V leaves out what no
    policy changes: `at_start + constant` is the `value` of `refcvar.lagrangian_gradient`.

    Args:
        model: With or without a horizon.
        policy: Any that `refcvar.grade` takes, unless it keeps a memory of its own. A table that lacks a `spent`
            plays as at its nearest.
        goal: One, or a list. If only `nu` or `lam` is given, it is the model's own.
        nu: A level for each CVaR, those of the objective first, or one number for all.
        lam: A multiplier for each constraint, or one number for all. It is 0 by default.
        of: Any of `model.totals`. With a goal, it only sets the default of `Values.law`.
        limit: The most transitions that one call may write out.

    Returns:
        The values. Each is worked out when it is first asked for, in one pass for a whole batch, and then kept.

    Raises:
        InputError: The policy keeps a memory or tracks another total than the goal's, the goal is a quantile, or a
            CVaR has no `nu`.

    Examples:
        >>> import refcvar
        >>> model, goal = refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=4)
        >>> values = refcvar.values(model, {"start": "risky"}, goal, nu=2, lam=0.25)
        >>> values.q(0, "start", 0), values.at_start + values.constant
        (array([2., 2.]), 1.5)
    """
    has_goal = goal is not None or nu is not None or lam is not None
    programme = Programme.of(model, checked_goal(model, goal) if has_goal else Neutral(of=of))
    lam = 0 if lam is None else lam
    terms, view = lagrangian_terms(programme, nu, lam), programme.model
    if goal is None and has_goal and len(terms) == 1 and not programme.tails:
        raise InputError("nu and lam price a goal, and the model has none of its own; give `goal=`")
    if isinstance(policy, Agent):
        raise InputError("an agent has no probabilities to evaluate exactly; give a function that returns them")
    read, policy = tracked(unfitted(view, policy), view)
    if isinstance(policy, MemoryPolicy):
        raise InputError(
            "the policy keeps a memory of its own, so (step, state, spent) does not settle its values; give one that "
            "reads spent"
        )
    if read is not view and any(one.price and isinstance(one.term, PenaltyTerm) for one in terms):
        raise OtherTotalPolicy(policy, read).refusal()
    total = (view.constraint_name, view.constraint_sign) if of is None else (view.total_name(of), view.total_sign(of))
    text = f"{programme.objective_text} to come"
    if has_goal:
        given = [f"{name} {np.asarray(x).tolist()}" for name, x in (("nu", nu), ("lam", lam)) if x is not None]
        text = f"the Lagrangian of: {programme}, at {', '.join(given)}"
    return Values(model, Means(read, policy, terms, whole(limit, "limit")), programme, total, text)
