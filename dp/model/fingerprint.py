"""Short hashes that tell models apart. Stored results hold them, so they must never change."""

import hashlib
from collections.abc import Hashable, Sequence

import numpy as np

from dp.model.process import Process
from dp.numerics.arrays import Ints
from dp.numerics.exact import Column


def in_any_order(model: Process, tags: Sequence[object], totals: Sequence[Column]) -> str:
    """`tags` say what the `totals` are."""
    (states, state_rank), (actions, action_rank) = _sorted_labels(model.states), _sorted_labels(model.actions)
    start = sorted((str(model.states[state]), share) for state, share in model.start.items())
    heading = states, actions, start, model.discount, model.horizon, *tags
    t, outcomes = model.transitions, np.diff(model.transitions.first_outcome)
    labels = state_rank[model.pair_state].repeat(outcomes), action_rank[t.action].repeat(outcomes)
    numbers = (column.floats + 0.0 for column in (model.written_probability, *totals))
    rows = _row_hashes(*labels, state_rank[t.next_state], *numbers)
    return hashlib.sha256(ascii(heading).encode() + np.sort(rows).astype("<u8").tobytes()).hexdigest()[:12]


def in_given_order(model: Process, tags: Sequence[object], totals: Sequence[Column]) -> str:
    heading = model.states, model.actions, dict(model.start), model.discount, model.horizon, *tags
    digest, t = hashlib.sha256(repr(heading).encode()), model.transitions
    for column in (t.first_pair, t.action, t.first_outcome, t.next_state):
        digest.update(column.astype("<i8").tobytes())
    for numbers in (model.written_probability, *totals):
        digest.update(numbers.floats.astype("<f8").tobytes())
    return digest.hexdigest()[:12]


def _sorted_labels(labels: tuple[Hashable, ...]) -> tuple[list[str], Ints]:
    """The labels as sorted text, and the place of each among them."""
    text = list(map(str, labels))
    order = sorted(range(len(text)), key=text.__getitem__)
    return [text[index] for index in order], np.argsort(order).astype(np.int64)


def _row_hashes(*columns: np.ndarray) -> np.ndarray:
    """Fold columns of 64 bits into one with SplitMix64's mixer, since one column sorts far faster than six."""
    mixed = np.ones(len(columns[0]), np.uint64)
    for column in columns:
        mixed += column.view(np.uint64)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed
