"""Array types, and index arithmetic on sparse rows."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Bracket = tuple[float, float]


def smallest(numbers: Floats) -> float:
    """The least size but 0: a scale that no huge number can inflate."""
    sizes = np.abs(numbers[numbers != 0])
    return float(sizes.min()) if len(sizes) else 0.0


def offsets(counts: Ints) -> Ints:
    """Where each row starts when rows of these lengths lie end to end, followed by the total."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def expand(first: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Every entry `first[r] <= e < first[r + 1]` of the given rows, as (position in `rows`, entry)."""
    counts = first[rows + 1] - first[rows]
    position = np.repeat(np.arange(len(rows)), counts)
    return position, np.arange(len(position)) + (first[rows] - offsets(counts)[:-1])[position]


def distinct(keys: Ints, size: int) -> tuple[Ints, Ints]:
    """`np.unique(keys, return_inverse=True)` for keys in `range(size)`, in linear time where they are dense."""
    if size > 16 * len(keys) + 1024:
        return np.unique(keys, return_inverse=True)
    seen = np.zeros(size, np.bool_)
    seen[keys] = True
    values = np.flatnonzero(seen)
    rank = np.empty(size, np.int64)
    rank[values] = np.arange(len(values))
    return values, rank[keys]
