"""Checking a list of outcomes and turning it into a model."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from itertools import chain, count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from dp.errors import InputError
from dp.law import SUM_TOLERANCE
from dp.model import Model, Start, Transitions
from dp.model.labels import are_own_values, check_print_apart, heading_key, value_text
from dp.model.spelling import mistyped_ends, mistyped_sources
from dp.model.totals import Source, Total, attempt
from dp.model.valuations import Valuations
from dp.numerics.arrays import Bools, Floats, Ints, offsets
from dp.numerics.exact import LARGEST, Column, Number, simple_fraction

Numbers = Column | Iterable[Number]
_ROUNDING = 1e-15  # The most that a few subtractions from 1 leave behind.


def from_outcomes(
    outcomes: Iterable[Sequence[Any]],
    *,
    start: Start | None = None,
    horizon: int | None = None,
    discount: Number | None = None,
    objective: str = "cost",
    name: str = "model",
) -> Model:
    """A model from a row for each outcome of each action.

    A state with no rows ends the episode, and so does one that can only stay put for free. Rows that share a next state
    stay apart, since averaging their costs would change the tail. A number means exactly what is written, and may be
    text such as "1/3".

    Args:
        outcomes: Rows `(state, action, next_state, probability, value[, constraint_cost][, totals])`. Without a
            constraint cost, the risk is that of `value`. `totals` is a dictionary of named amounts that a goal can use,
            and a name that a row leaves out adds 0.
        start: A state's label, or a dictionary of labels and probabilities. By default, the first state.
        horizon: The most decisions in an episode. By default there is no limit.
        discount: Step `k` counts `discount ** k` in every total, from `k = 0`. By default, 1.
        objective: Whether `value` is a "cost" or a "reward".
        name: What reports call the model.

    Returns:
        The model.

    Raises:
        InputError: A row is malformed, an action's probabilities miss a sum of 1 by over 1e-6, or a state's label looks
            like a slip for another.

    Examples:
        >>> import refcvar
        >>> rows = [("depot", "motorway", "done", 1, 2, {"fuel": 6}), ("depot", "lanes", "done", 1, 4, {"fuel": 2})]
        >>> refcvar.from_outcomes(rows).totals
        ('cost', 'fuel', 'steps')
    """
    return from_rows(list(outcomes), start=start, horizon=horizon, discount=discount, objective=objective, name=name)


def from_rows(rows: Sequence[Sequence[Any]], **options: Any) -> Model:
    """`options` are those of `from_table`."""
    rows, totals = _without_totals(rows)
    if not rows or {len(row) for row in rows} not in ({5}, {6}):
        raise InputError("give outcomes as (state, action, next_state, probability, value), all with a sixth or none")
    state, action, next_state, *numbers = zip(*rows, strict=True)
    try:
        (states, state_codes), (actions, action_codes) = encode(state + next_state), encode(action)
    except TypeError as error:
        raise InputError(f"a state or action cannot be a label ({error}); give a tuple, a number or text") from None
    codes = state_codes[: len(rows)], action_codes, state_codes[len(rows) :]
    return from_table(states, actions, *codes, *numbers, totals=totals, **options)


def _without_totals(rows: Sequence[Sequence[Any]]) -> tuple[Sequence[Sequence[Any]], dict[str, Source]]:
    """The rows less their dictionaries of named amounts, and a column for each name."""
    last_kinds = set(map(type, map(itemgetter(-1), filter(len, rows))))
    if not any(issubclass(kind, Mapping) for kind in last_kinds):
        return rows, {}
    split = [(row[:-1], row[-1]) if len(row) and isinstance(row[-1], Mapping) else (row, {}) for row in rows]
    names = dict.fromkeys(chain.from_iterable(amounts for _, amounts in split))
    columns = {name: [amounts.get(name, 0) for _, amounts in split] for name in names}
    return [row for row, _ in split], {name: attempt(partial(_amounts, columns[name], name)) for name in names}


def _amounts(amounts: Sequence[Any], name: str) -> Column:
    try:
        return Column.of(amounts, f"an amount of {name}")
    except TypeError as error:
        raise InputError(f"an amount of {name} is not a number ({error}); give one for each outcome") from None


def from_table(
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    state: Ints,
    action: Ints,
    next_state: Ints,
    probability: Numbers,
    *values: Numbers,
    objective: str,
    name: str,
    names: Sequence[str] = (),
    totals: Mapping[str, Source] | None = None,
    unexplored: Collection[Hashable] = (),
    error: Callable[[int, str], InputError] = lambda row, message: InputError(message),
    **options: Any,
) -> Model:
    """A finished model from rows that a user labelled. Equal labels become one, and a mistyped state is refused.

    `error` says where a row is, and `options` are those of `Model.with_options`.
    """
    p = Column.of(probability, "probability")
    cut_off = [index for index, label in enumerate(states) if label in unexplored] if unexplored else []
    states, same_state = _merged(states, "states", state, action, p)
    actions, same_action = _merged(actions, "actions", action, same_state[state], p)
    codes = same_state[state], same_action[action], same_state[next_state]
    model = from_columns(
        states, actions, *codes, p, *values, objective=objective, name=name, names=names, totals=totals
    )
    model = model.with_options(**options)
    unlisted = np.bincount(codes[0], minlength=len(states)) == 0
    beyond = same_state[cut_off][unlisted[same_state[cut_off]]]
    unlisted[beyond] = False
    for end, meant in mistyped_ends(model, unlisted):
        raise error(
            int((codes[2] == end).argmax()),
            f"next_state {str(states[end])!r} has no rows but looks like the state {str(states[meant])!r}; "
            "spell them alike, or if it is meant to end the episode, give it a row that stays put at no cost",
        )
    for stray, meant in mistyped_sources(model):
        raise error(
            int((codes[0] == stray).argmax()),
            f"nothing leads to the state {str(states[stray])!r}, which looks like {str(states[meant])!r}; "
            "spell them alike, or if it is another state, give it a name that is less alike",
        )
    return dataclasses.replace(model, unexplored=tuple(beyond.tolist())) if len(beyond) else model


def _merged(
    labels: Sequence[Hashable], kind: str, code: Ints, partner: Ints, p: Column
) -> tuple[Sequence[Hashable], Ints]:
    """The first label of each value, and the place of every label among those.

    Spellings that each have a full set of outcomes for one `partner`, as '1' and '1.0' may in a tree, stay apart.
    """
    if are_own_values(labels):
        return labels, np.arange(len(labels))
    values, value = encode(list(map(value_text, labels)))
    if len(values) == len(labels):
        return labels, value
    # float32(0.1) prints as 0.1 and means it, but 1 and '1', or two objects with one name, are not equal.
    check_print_apart([label for label in labels if not isinstance(label, np.generic | Decimal)], kind)
    pair = np.unique(value[code] * (partner.max() + 1) + partner, return_inverse=True)[1]
    doubled = value[code][np.bincount(pair, p.floats)[pair] > 1.5]
    without_rows = value[np.bincount(code, minlength=len(labels)) == 0]
    apart = np.isin(value, np.setdiff1d(doubled, without_rows))
    merged = encode(np.where(apart, -1 - np.arange(len(labels)), value).tolist())[1]
    return [labels[first] for first in np.unique(merged, return_index=True)[1].tolist()], merged


def encode(labels: Sequence[Any]) -> tuple[tuple[Any, ...], Ints]:
    """The distinct labels in order of first appearance, and each label's index among them."""
    codes: defaultdict[Any, int] = defaultdict(count().__next__)
    index = np.fromiter(map(codes.__getitem__, labels), np.int64, len(labels))
    return tuple(codes), index


def from_columns(
    states: Sequence[Hashable],
    actions: Sequence[Hashable],
    state: Ints,
    action: Ints,
    next_state: Ints,
    probability: Numbers,
    value: Numbers,
    constraint_cost: Numbers | None = None,
    *,
    objective: str = "cost",
    name: str = "model",
    names: Sequence[str] = (),
    totals: Mapping[str, Source] | None = None,
) -> Model:
    """A model that starts in the first row's state. Finish it with `Model.with_options`, which checks that it ends.

    `names` are those of `value` and `constraint_cost`, and `totals` are the others.
    """
    if objective not in ("cost", "reward"):
        raise InputError(f"objective is {objective!r}; give 'cost' or 'reward'")
    check_print_apart(states, "states")
    check_print_apart(actions, "actions")
    sign = 1 if objective == "cost" else -1
    p = Column.of(probability, "probability")
    cost = Column.of(value, objective).times(sign)
    constraint = cost if constraint_cost is None else Column.of(constraint_cost, "constraint_cost")
    names = names or ([objective] if constraint is cost else [objective, "constraint_cost"])
    pair_key = state * len(actions) + action
    given = _Rows(states if isinstance(states, Valuations) else tuple(states), tuple(actions), pair_key)
    given.check_amounts(names[0], cost)
    given.check_amounts(names[-1], constraint)
    order = np.argsort(pair_key, kind="stable")
    given.check_probabilities(p, order)

    possible = (p.floats > 0) & ~_left_by_rounding(p.floats, pair_key)
    matters = possible & ((next_state != state) | (cost.floats != 0) | (constraint.floats != 0))
    goes_on = np.bincount(state[matters], minlength=len(states)) > 0
    rows = order[(possible & goes_on[state])[order]]
    pairs, pair = _runs(pair_key[rows])
    p, kept_cost = p.take(rows), cost.take(rows)
    normalised = p.floats / np.bincount(pair, p.floats)[pair]
    transitions = Transitions(
        first_pair=offsets(np.bincount(pairs // len(actions), minlength=len(states))),
        action=pairs % len(actions),
        mean_cost=np.bincount(pair, normalised * kept_cost.floats).astype(float),
        first_outcome=offsets(np.bincount(pair)),
        next_state=next_state[rows].astype(np.int64),
        probability=normalised,
        cost=kept_cost.floats,
    )
    others, at_ends = {}, np.flatnonzero(possible & ~goes_on[state])
    for total, source in (totals or {}).items():
        if not isinstance(total, str) or total in names:
            raise InputError(f"a total is named {total!r}; give it text that differs from {' and '.join(names)}")
        kept = partial(given.kept, total, source, rows, at_ends)
        others[total] = Total(source if isinstance(source, str) else kept, -1 if heading_key(total) == "reward" else 1)
    return Model(
        states=given.states,
        actions=given.actions,
        transitions=transitions,
        written_probability=p,
        cost=kept_cost,
        constraint_cost=kept_cost if constraint is cost else constraint.take(rows),
        start={int(state[0]): Fraction(1)},
        objective_sign=sign,
        constraint_sign=sign if constraint is cost else 1,
        objective_name=names[0],
        constraint_name=names[-1],
        other_totals=others,
        name=name,
    )


def _runs(keys: Ints) -> tuple[Ints, Ints]:
    """`np.unique(keys, return_inverse=True)` for keys that are sorted already, and not negative."""
    is_first = np.diff(keys, prepend=-1) != 0
    return keys[is_first], np.cumsum(is_first) - 1


def _left_by_rounding(p: Floats, pair_key: Ints) -> Bools:
    """Which probabilities are what floats make of 1 - 0.7 - 0.3, and not the chance of a rare event.

    Such a one is a small multiple of a power of 2, beside simple fractions that sum to 1 without it.
    """
    left = (p > 0) & (p <= _ROUNDING)
    multiple = p[left] * 2.0**64
    left[left] = np.abs(multiple - multiple.round()) <= 1e-14 * multiple  # A file may hold only 15 digits.
    if not left.any():
        return left
    rest = np.isin(pair_key, pair_key[left]) & ~left & (p > 0)
    values, value = np.unique(p[rest], return_inverse=True)
    simple = np.array([simple_fraction(number) not in (None, 1) for number in values.tolist()])[value]
    pairs, pair = np.unique(pair_key[rest], return_inverse=True)
    complete = (np.bincount(pair, ~simple) == 0) & (np.abs(np.bincount(pair, p[rest]) - 1) <= _ROUNDING)
    return left & np.isin(pair_key, pairs[complete])


class _Rows(NamedTuple):
    """The state and action of each row as it was given, for the checks that name them."""

    states: Sequence[Hashable]
    actions: tuple[Hashable, ...]
    pair_key: Ints

    def require(self, good: Bools, problem: Callable[[int], str]) -> None:
        if not good.all():
            row = int(good.argmin())
            state, action = divmod(int(self.pair_key[row]), len(self.actions))
            raise InputError(f"state {str(self.states[state])!r}, action {str(self.actions[action])!r}: {problem(row)}")

    def check_amounts(self, name: str, column: Column) -> None:
        remedy, floats = f"give a finite number, at most {LARGEST:g} in size", column.floats
        name = name or "reward"  # PRISM's structures need no name.
        self.require(np.abs(floats) <= LARGEST, lambda row: f"a {name} is {column.sign * floats[row]:g}; {remedy}")

    def check_probabilities(self, p: Column, order: Ints) -> None:
        """`order` sorts the rows by pair."""
        self.require(
            p.floats >= -_ROUNDING, lambda row: f"a probability is {p.floats[row]:g}; give a number from 0 to 1"
        )
        pair = np.empty_like(order)
        pair[order] = _runs(self.pair_key[order])[1]
        total, remedy = np.bincount(pair, p.floats)[pair], "make it sum to 1 over this action's outcomes"
        # The margin keeps a sum that is off by exactly the tolerance, such as three times 0.333333.
        near = np.abs(total - 1) <= SUM_TOLERANCE * (1 + 1e-6)
        self.require(near, lambda row: f"the probability column sums to {total[row]:.9g}; {remedy}")

    def kept(self, name: str, source: Source, rows: Ints, at_ends: Ints) -> Column:
        """A total on the `rows` that the model keeps. It must be 0 on those that it dropped `at_ends`."""
        column = Total(source).column
        self.check_amounts(name, column)
        self._replace(pair_key=self.pair_key[at_ends]).require(
            column.floats[at_ends] == 0,
            lambda _: (
                f"this state stays put for free, so it was read as an end, but it adds to {name!r}; "
                "write 0 there, or if the episode goes on, make that total the model's `constraint_cost=`"
            ),
        )
        return column.take(rows)
