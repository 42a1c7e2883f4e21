"""Short hashes that tell models apart. Stored results hold them, so they must never change."""

import hashlib
from collections.abc import Hashable, Iterable, Sequence
from itertools import chain

import numpy as np

from dp.model.process import Process
from dp.model.valuations import Valuations
from dp.numerics.arrays import Ints
from dp.numerics.exact import Column

# Text is hashed in parts, since the labels of a large model take hundreds of megabytes.
Parts = Iterable[bytes | memoryview]
_BLOCK = 1 << 14  # Rows that stay in the cache through every round of the mixer.


def in_any_order(model: Process, tags: Sequence[object], totals: Sequence[Column]) -> str:
    """`tags` say what the `totals` are."""
    (states, state_rank), (actions, action_rank) = _sorted_labels(model.states), _sorted_labels(model.actions)
    start = sorted((str(model.states[state]), share) for state, share in model.start.items())
    rest = ascii((start, model.discount, model.horizon, *tags))
    heading = chain([b"(["], states, [b"], ["], actions, [b"], ", rest[1:].encode()])
    t, outcomes = model.transitions, np.diff(model.transitions.first_outcome)
    labels = state_rank[model.pair_state].repeat(outcomes), action_rank[t.action].repeat(outcomes)
    numbers = (column.floats + 0.0 for column in (model.written_probability, *totals))
    rows = _row_hashes(*labels, state_rank[t.next_state], *numbers)
    return _short_hash(chain(heading, [np.sort(rows).astype("<u8", copy=False).data]))


def in_given_order(model: Process, tags: Sequence[object], totals: Sequence[Column]) -> str:
    states, t = model.states, model.transitions
    listed: Parts = [repr(states).encode()]
    if isinstance(states, Valuations):
        listed = chain([b"("], states.listed(np.arange(len(states))), [b",)" if len(states) == 1 else b")"])
    rest = repr((model.actions, dict(model.start), model.discount, model.horizon, *tags))
    indices = (column.astype("<i8").data for column in (t.first_pair, t.action, t.first_outcome, t.next_state))
    numbers = (column.floats.astype("<f8").data for column in (model.written_probability, *totals))
    return _short_hash(chain([b"("], listed, [b", ", rest[1:].encode()], indices, numbers))


def _short_hash(parts: Parts) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:12]


def _sorted_labels(labels: Sequence[Hashable]) -> tuple[Parts, Ints]:
    """The labels as a list of sorted text prints them, less its brackets, and the place of each among them."""
    if isinstance(labels, Valuations):
        rank = np.empty(len(labels), np.int64)
        rank[labels.sorted_order] = np.arange(len(labels))
        return labels.listed(labels.sorted_order), rank
    text = list(map(str, labels))
    order = sorted(range(len(text)), key=text.__getitem__)
    return [ascii([text[index] for index in order])[1:-1].encode()], np.argsort(order).astype(np.int64)


def _row_hashes(*columns: np.ndarray) -> np.ndarray:
    """Fold columns of 64 bits into one with SplitMix64's mixer, since one column sorts far faster than six."""
    mixed = np.ones(len(columns[0]), np.uint64)
    for first in range(0, len(mixed), _BLOCK):
        block = mixed[first : first + _BLOCK]
        for column in columns:
            block += column[first : first + _BLOCK].view(np.uint64)
            for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
                block ^= block >> np.uint64(shift)
                block *= np.uint64(factor)
    return mixed
