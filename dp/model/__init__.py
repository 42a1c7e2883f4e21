"""A finite decision process, stored as sparse outcomes with every sign turned so that less is better."""

import dataclasses
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property, partial
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dp.display import frame, html_facts
from dp.errors import InputError
from dp.goals import Goal, Neutral
from dp.model.description import episodes, lists, out_of_reach, roles
from dp.model.fingerprint import in_any_order, in_given_order
from dp.model.labels import heading_key
from dp.model.process import Process, Start, Transitions
from dp.model.totals import Total
from dp.numerics.arrays import Bools, Floats, expand, offsets
from dp.numerics.exact import Column, as_text

if TYPE_CHECKING:
    from pandas import DataFrame

__all__ = ["Model", "Outcome", "Start", "Total", "Transitions"]


class Outcome(NamedTuple):
    """One row of a model in exact numbers and the user's own signs, with states and actions as indices."""

    state: int
    action: int
    next_state: int
    probability: Fraction
    objective: Fraction
    constraint: Fraction


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(Process):
    """A finite decision process with its start, horizon and discount. Make one with `load` or a `from_` function.

    A total is a discounted sum along an episode. One is the objective, and one, which may be the same, is the
    constraint total: the default for risk.

    Attributes:
        states: The labels of the states, end states included. A state's number is its place here.
        actions: The labels of the actions.
        legal: `legal[state, action]` says whether the state has that action.
        start: The probability of each start state, by its number.
        horizon: The most decisions in an episode, or None.
        discount: Step `k` counts `discount ** k`.
        default_goal: What a goal of None means. It is `Neutral()`, except for a built-in.
        observations: A row of real features for each state, where the problem defines them.
        unreachable_states: The labels of the states that no policy can reach from the start.
        objective_name: The objective's total.
        objective_sign: 1 if that is a cost, and -1 if it is a reward.
        constraint_name: The constraint total.
        constraint_sign: 1 if that is a cost, and -1 if it is a reward.
        name: What reports call the model.

    Examples:
        >>> import refcvar
        >>> model = refcvar.load("two-arm")
        >>> model.states, model.actions, model.totals
        (('start', 'end'), ('safe', 'risky'), ('cost', 'steps'))
    """

    cost: Column
    constraint_cost: Column
    objective_sign: int = 1
    constraint_sign: int = 1
    objective_name: str = "cost"
    constraint_name: str = "cost"
    other_totals: Mapping[str, Total] = field(default_factory=dict)
    default_goal: Goal | tuple[Goal, ...] = field(default_factory=Neutral)
    observations: Floats | None = None
    viewing: "Model | None" = None

    def __repr__(self) -> str:
        return f"<Model {self.describe()}>"

    def _repr_html_(self) -> str:
        facts = {"read as": self.describe(), "totals": ", ".join(self.totals), "own goal": repr(self.default_goal)}
        return html_facts("Model", facts.items())

    def to_frame(self) -> "DataFrame":
        """The outcomes as a table. `from_frame(frame, **frame.attrs)` reads it back, with its labels as text.

        A column holds fractions if floats would change its numbers, as they would 1/3. A table cannot hold a dead end,
        or a constraint total that is a separate reward, so such a model gives a warning.

        Returns:
            A row for each outcome, with `state`, `action`, `next_state`, `probability` and a column for each total. Its
            `attrs` hold the start, horizon, discount, name and the roles of the totals.

        Raises:
            ImportError: pandas is not installed.
            InputError: A total has the name of one of the first four columns.

        Examples:
            >>> import refcvar
            >>> model = refcvar.load("two-arm")
            >>> frame = model.to_frame()
            >>> frame
               state action next_state  probability  cost
            0  start   safe        end          1.0   2.0
            1  start  risky        end          0.9   0.0
            2  start  risky        end          0.1  10.0
            >>> refcvar.from_frame(frame, **frame.attrs).fingerprint == model.fingerprint
            True
        """
        t, is_separate = self.transitions, self.constraint_name != self.objective_name
        if self.reachable[list(self.dead_ends)].any() or (is_separate and self.constraint_sign < 0):
            warnings.warn(
                "a table cannot hold a dead end or a constrained reward; this one is another model", stacklevel=2
            )
        pair = np.repeat(np.arange(len(t.action)), np.diff(t.first_outcome))
        states, actions = np.fromiter(self.states, object), np.fromiter(self.actions, object)
        labels = {
            "state": states[self.pair_state[pair]],
            "action": actions[t.action[pair]],
            "next_state": states[t.next_state],
        }
        amounts = {name: self.costs(name, 1).lossless() for name in self._written if self._totals[name].usable}
        if clash := sorted(amounts.keys() & {*labels, "probability"}):
            raise InputError(f"the total {clash[0]!r} has the name of another column of the frame; rename it")
        table = frame({**labels, "probability": self.written_probability.lossless(), **amounts})
        table.attrs = {
            "start": {str(states[state]): as_text(p) for state, p in self.start.items()},
            "horizon": self.horizon,
            "discount": as_text(self.discount),
            "cost" if self.objective_sign > 0 else "reward": self.objective_name,
            "constraint_cost": self.constraint_name if is_separate else None,
            "name": self.name,
        }
        return table

    @cached_property
    def _totals(self) -> dict[str, Total]:
        if self.viewing:
            return self.viewing._totals
        own = {self.objective_name: Total(partial(self.cost.times, self.objective_sign), self.objective_sign)}
        constraint = Total(partial(self.constraint_cost.times, self.constraint_sign), self.constraint_sign)
        own.setdefault(self.constraint_name, constraint)
        totals = own | {name: total for name, total in self.other_totals.items() if name not in own}
        return totals if "steps" in map(heading_key, totals) else totals | {"steps": self._steps()}

    def _steps(self) -> Total:
        if self.dead_ends and not self.is_shortest_path:
            return Total(
                f"steps cannot be counted, since {str(self.states[self.dead_ends[0]])!r} stays put and never reaches "
                "the target; to count the steps there too, choose it as `constraint_cost='steps'`"
            )
        return Total(partial(Column.ones, len(self.cost.floats)))

    @property
    def totals(self) -> tuple[str, ...]:
        """The names that a goal can use: each numeric column, and `steps`, which counts 1 a decision by default."""
        return tuple(name for name, total in self._totals.items() if total.usable)

    @property
    def unused_columns(self) -> tuple[str, ...]:
        """The columns that play no part unless a goal names them."""
        return tuple(name for name in self._written if name not in (self.objective_name, self.constraint_name))

    @property
    def _written(self) -> list[str]:
        base = self.viewing or self
        return list(dict.fromkeys([base.objective_name, base.constraint_name, *base.other_totals]))

    def _alike(self, written: str) -> list[str]:
        names = self._totals
        return [written] if written in names else [name for name in names if heading_key(name) == heading_key(written)]

    def has_total(self, written: str) -> bool:
        return len(self._alike(written)) == 1

    def total_name(self, written: str) -> str:
        """As in headings, letter case, spaces and underscores do not matter."""
        if len(alike := self._alike(written)) != 1:
            raise InputError(f"the model has no total {written!r}; it has {', '.join(map(repr, self.totals))}")
        return alike[0]

    def total_sign(self, name: str) -> int:
        return self._totals[self.total_name(name)].sign

    def costs(self, name: str, sign: int) -> Column:
        """A total's numbers times `sign`."""
        if (name, sign) == (self.objective_name, self.objective_sign):
            return self.cost
        if (name, sign) == (self.constraint_name, self.constraint_sign):
            return self.constraint_cost
        column = self._totals[self.total_name(name)].column
        return column if sign > 0 else column.times(sign)

    def mean_costs(self, name: str, sign: int) -> Floats:
        """The same, averaged over each pair's outcomes."""
        t, column = self.transitions, self.costs(name, sign)
        return (
            t.mean_cost if column is self.cost else np.add.reduceat(t.probability * column.floats, t.first_outcome[:-1])
        )

    def viewed(self, objective: tuple[str, int] | None = None, constraint: tuple[str, int] | None = None) -> "Model":
        """The same process with other totals, each a name and a sign, as its cost and its constraint cost."""
        own = (self.objective_name, self.objective_sign), (self.constraint_name, self.constraint_sign)
        objective, constraint = objective or own[0], constraint or own[1]
        if (objective, constraint) == own:
            return self
        cost = self.costs(*objective)
        return dataclasses.replace(
            self,
            transitions=self.transitions._replace(cost=cost.floats, mean_cost=self.mean_costs(*objective)),
            cost=cost,
            constraint_cost=cost if constraint == objective else self.costs(*constraint),
            objective_name=objective[0],
            objective_sign=objective[1],
            constraint_name=constraint[0],
            constraint_sign=constraint[1],
            default_goal=Neutral(),
            viewing=self.viewing or self,
        )

    def keeping(self, pairs: Bools) -> "Model":
        """With only these pairs, and the same numbering. A state that loses all of its own is a dead end."""
        if pairs.all():
            return self
        t, kept = self.transitions, np.flatnonzero(pairs)
        rows, left = expand(t.first_outcome, kept)[1], np.bincount(self.pair_state[kept], minlength=len(self.states))
        outcomes = offsets(np.diff(t.first_outcome)[kept]), t.next_state[rows], t.probability[rows], t.cost[rows]
        cost = self.cost.take(rows)
        return dataclasses.replace(
            self,
            transitions=Transitions(offsets(left), t.action[kept], t.mean_cost[kept], *outcomes),
            written_probability=self.written_probability.take(rows),
            cost=cost,
            constraint_cost=cost if self.constraint_cost is self.cost else self.constraint_cost.take(rows),
            other_totals={name: Total(partial(total.on, rows), total.sign) for name, total in self._totals.items()},
            dead_ends=tuple(np.flatnonzero((left == 0) & ~self.true_ends).tolist()),
            viewing=None,
        )

    @cached_property
    def safe(self) -> "Model":
        """What an optimum is taken over: for a shortest path, the actions that leave an episode sure to end."""
        return self.keeping(self.safety[0]) if self.is_shortest_path else self

    def outcomes(self) -> Iterator[Outcome]:
        """Every outcome exactly, with the probabilities of each pair normalised."""
        t = self.transitions
        written, cost = self.written_probability.fractions(), self.cost.times(self.objective_sign).fractions()
        constraint = self.constraint_cost.times(self.constraint_sign).fractions()
        for pair, (first, last) in enumerate(pairwise(t.first_outcome.tolist())):
            total = sum(written[first + 1 : last], written[first])
            shares = written[first:last] if total == 1 else [p / total for p in written[first:last]]
            for o in range(first, last):
                labels = int(self.pair_state[pair]), int(t.action[pair]), int(t.next_state[o])
                yield Outcome(*labels, shares[o - first], cost[o], constraint[o])

    @cached_property
    def fingerprint(self) -> str:
        """A short hash of the labels, outcomes, start, discount and horizon, to quote with a result.

        It covers the objective and the constraint total, as doubles, and not the goal. The order of the rows does not
        matter, nor whether a half was typed as `0.5` or `1/2`.
        """
        return in_any_order(self, (self.objective_sign, self.constraint_sign), (self.cost, self.constraint_cost))

    @cached_property
    def ordered_fingerprint(self) -> str:
        """The same in the order given, on which the numbering of states and the draws of a seed depend."""
        return in_given_order(self, (self.objective_sign, self.constraint_sign), (self.cost, self.constraint_cost))

    def totals_fingerprint(self, names: Iterable[str]) -> str:
        """Like `fingerprint`, but it covers more totals.

        Args:
            names: Some of `totals`, in any order.

        Returns:
            A short hash.

        Raises:
            InputError: The model has no such total.

        Examples:
            >>> import refcvar
            >>> model = refcvar.load("two-arm")
            >>> model.totals_fingerprint(["steps"]) == model.fingerprint
            False
        """
        named = sorted(set(map(self.total_name, names)))
        tags = self.objective_sign, self.constraint_sign, *((name, self.total_sign(name)) for name in named)
        return in_any_order(self, tags, [self.cost, self.constraint_cost, *(self.costs(name, 1) for name in named)])

    def describe(self) -> str:
        """How the model was read, in one line."""
        constraint = None if self.constraint_cost is self.cost else (self.constraint_name, self.constraint_sign)
        left_out = {
            "other totals": [name for name in self.unused_columns if self._totals[name].usable],
            "unusable as totals": [name for name in self.unused_columns if not self._totals[name].usable],
        }
        totals = roles((self.objective_name, self.objective_sign), constraint)
        return "; ".join([episodes(self), totals, *lists(left_out), *out_of_reach(self)])
