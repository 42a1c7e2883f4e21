"""Checking a list of outcomes and turning it into a model."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from fractions import Fraction
from itertools import count
from typing import Any

import numpy as np

from dp.arrays import Bools, Ints, offsets
from dp.errors import InputError
from dp.exact import LARGEST, Column, Number
from dp.law import SUM_TOLERANCE
from dp.model import Model, Start, Transitions

Numbers = Column | Iterable[Number]


def from_outcomes(
    outcomes: Iterable[Sequence[Any]],
    *,
    start: Start | None = None,
    horizon: int | None = None,
    discount: Number | None = None,
    objective: str = "cost",
    name: str = "model",
) -> Model:
    """A model from rows `(state, action, next_state, probability, value[, constraint_cost])`.

    `objective` says whether `value` is a "cost" or a "reward". Without the last entry, the risk is that of `value`.
    """
    rows = list(outcomes)
    if not rows or {len(row) for row in rows} not in ({5}, {6}):
        raise InputError("give outcomes as (state, action, next_state, probability, value), all with a sixth or none")
    state, action, next_state, *numbers = zip(*rows, strict=True)
    states, state_codes = encode(state + next_state)
    actions, action_codes = encode(action)
    codes = state_codes[: len(rows)], action_codes, state_codes[len(rows) :]
    model = from_columns(states, actions, *codes, *numbers, objective=objective, name=name)
    return model.with_options(start=start, horizon=horizon, discount=discount)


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
) -> Model:
    """A model that starts in the first row's state. Finish it with `Model.with_options`, which checks that it ends."""
    if objective not in ("cost", "reward"):
        raise InputError(f"objective is {objective!r}; give 'cost' or 'reward'")
    for kind, labels in (("states", states), ("actions", actions)):
        if len(set(map(str, labels))) < len(labels):
            raise InputError(f"two {kind} print alike, such as 1 and '1'; give each its own label")
    sign = 1 if objective == "cost" else -1
    p = Column.of(probability, "probability")
    cost = Column.of(value, objective).times(sign)
    constraint = cost if constraint_cost is None else Column.of(constraint_cost, "constraint_cost")
    pair_key = state * len(actions) + action
    _check_numbers(states, actions, pair_key, p, {objective: cost, "constraint_cost": constraint})

    possible = p.floats > 0
    matters = possible & ((next_state != state) | (cost.floats != 0) | (constraint.floats != 0))
    goes_on = np.bincount(state[matters], minlength=len(states)) > 0
    rows = np.flatnonzero(possible & goes_on[state])
    rows = rows[np.argsort(pair_key[rows], kind="stable")]
    pairs, pair, counts = np.unique(pair_key[rows], return_inverse=True, return_counts=True)
    p, kept_cost = p.take(rows), cost.take(rows)
    normalised = p.floats / np.bincount(pair, p.floats)[pair]
    transitions = Transitions(
        first_pair=offsets(np.bincount(pairs // len(actions), minlength=len(states))),
        action=pairs % len(actions),
        mean_cost=np.bincount(pair, normalised * kept_cost.floats).astype(float),
        first_outcome=offsets(counts),
        next_state=next_state[rows].astype(np.int64),
        probability=normalised,
        cost=kept_cost.floats,
    )
    return Model(
        states=tuple(states),
        actions=tuple(actions),
        transitions=transitions,
        written_probability=p,
        cost=kept_cost,
        constraint_cost=kept_cost if constraint is cost else constraint.take(rows),
        start={int(state[0]): Fraction(1)},
        objective_sign=sign,
        constraint_sign=sign if constraint is cost else 1,
        name=name,
    )


def _check_numbers(
    states: Sequence[Hashable], actions: Sequence[Hashable], pair_key: Ints, p: Column, costs: dict[str, Column]
) -> None:
    def require(good: Bools, shown: Any, problem: str) -> None:
        if not good.all():
            row = int(good.argmin())
            state, action = divmod(int(pair_key[row]), len(actions))
            raise InputError(
                f"state {str(states[state])!r}, action {str(actions[action])!r}: {problem.format(shown[row])}"
            )

    for name, column in costs.items():
        remedy = f"give a finite number, at most {LARGEST:g} in size"
        require(np.abs(column.floats) <= LARGEST, column.sign * column.floats, f"a {name} is {{:g}}; {remedy}")
    require(p.floats >= 0, p.floats, "a probability is {:g}; give a number from 0 to 1")
    pair = np.unique(pair_key, return_inverse=True)[1]
    total = np.bincount(pair, p.floats)[pair]
    # The margin keeps a sum that is off by exactly the tolerance, such as three times 0.333333.
    near = np.abs(total - 1) <= SUM_TOLERANCE * (1 + 1e-6)
    require(near, total, "the probability column sums to {:.9g}; make it sum to 1 over this action's outcomes")
