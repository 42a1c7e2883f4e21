"""State labels such as 'done=false,x=3', made only when they are asked for."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from dp.numerics.arrays import Ints, distinct
from dp.numerics.jit import kernel

_CHUNK = 1 << 14


class Valuations(Sequence[str]):
    """It acts as the tuple of its labels.

    `variables` has each one's whole number or boolean in every state, and no two states may agree in all of them.
    A variable with an empty name prints as its value alone.
    """

    def __init__(self, variables: Mapping[str, NDArray[Any]]) -> None:
        parts = [_terms(name, variables[name]) for name in sorted(variables)]
        # For each variable, its terms such as b'x=3' in sorted order, and which of them each state has.
        self._terms = [terms for terms, _ in parts]
        self._codes = np.array([code for _, code in parts])

    def __len__(self) -> int:
        return int(self._codes.shape[1])

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> tuple[str, ...]: ...
    def __getitem__(self, index: int | slice) -> str | tuple[str, ...]:
        columns = [terms[code].tolist() for terms, code in zip(self._terms, self._codes[:, index], strict=True)]
        if isinstance(index, slice):
            return tuple(map(bytes.decode, map(b",".join, zip(*columns, strict=True))))
        return b",".join(columns).decode()

    def __iter__(self) -> Iterator[str]:
        for first in range(0, len(self), _CHUNK):
            yield from self[first : first + _CHUNK]

    def __contains__(self, label: object) -> bool:
        return self.find(label) is not None

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Valuations):
            ours, theirs = (self._codes, *self._terms), (other._codes, *other._terms)
            return self is other or (len(ours) == len(theirs) and all(map(np.array_equal, ours, theirs)))
        if isinstance(other, tuple):
            return len(self) == len(other) and all(ours == theirs for ours, theirs in zip(self, other, strict=True))
        return NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return f"<{len(self):,} labels: {', '.join(map(repr, self[:3]))}, ...>"

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        if (found := self.find(value)) is None or found not in range(len(self))[start:stop]:
            raise ValueError(f"{value!r} is not among the labels")
        return found

    def find(self, label: object) -> int | None:
        """In one pass over the states."""
        wanted = label.encode(errors="replace").split(b",") if isinstance(label, str) else []
        if len(wanted) != len(self._terms):
            return None
        agrees = np.ones(len(self), np.bool_)
        for term, terms, code in zip(wanted, self._terms, self._codes, strict=True):
            place = int(np.searchsorted(terms, term))
            if terms[place : place + 1].tolist() != [term]:
                return None
            agrees &= code == place
        return int(agrees.argmax()) if agrees.any() else None

    @cached_property
    def sorted_order(self) -> Ints:
        """The states as their labels sort. A comma sorts before anything in a value, so that goes term by term."""
        key, size = np.zeros(len(self), np.int64), 1
        for terms, code in zip(self._terms, self._codes, strict=True):
            if size * len(terms) >= 2**63:
                key, size = np.unique(key, return_inverse=True)[1], len(self)
            key *= len(terms)
            key += code
            size *= len(terms)
        return np.argsort(key)

    def listed(self, states: Ints) -> Iterator[bytes | memoryview]:
        """`ascii(labels)[1:-1]` for a list of these states' labels, in parts."""
        every = np.concatenate(self._terms)
        table, lengths = every.view(np.uint8).reshape(len(every), -1), np.strings.str_len(every).astype(np.int64)
        is_plain = (table < 127).all() and not np.isin(table, [*range(1, 32), *b"'\\"]).any()
        first_term = np.cumsum([0, *map(len, self._terms[:-1])])
        codes = self._codes.T.copy()  # The states may come in any order, so each one's terms should lie together.
        for first in range(0, len(states), _CHUNK):
            chunk = states[first : first + _CHUNK]
            if is_plain:
                text = _list_text(table, lengths, first_term, codes.take(chunk, axis=0)).data
            else:
                text = memoryview("".join(f", {self[state]!a}" for state in chunk.tolist()).encode())
            yield text if first else text[2:]


def _terms(name: str, values: NDArray[Any]) -> tuple[NDArray[np.bytes_], NDArray[Any]]:
    least, greatest = int(values.min()), int(values.max())
    if greatest - least < 2**62:
        present, code = distinct(values.astype(np.int64) - least, greatest - least + 1)
        present = present + least
    else:
        present, code = np.unique(values, return_inverse=True)
    texts = np.array([b"false", b"true"])[present] if values.dtype == np.bool_ else present.astype(np.bytes_)
    texts = texts.astype(f"S{np.strings.str_len(texts).max()}")
    order = np.argsort(texts)
    rank = np.argsort(order).astype(np.min_scalar_type(len(texts)))
    return np.strings.add(f"{name}=".encode() if name else b"", texts[order]), rank[code]


@kernel
def _list_text(table: NDArray[np.uint8], lengths: Ints, first_term: Ints, codes: NDArray[Any]) -> NDArray[np.uint8]:
    """For each row of `codes`, a comma, a space and its label in quotes."""
    comma, space, quote = 44, 32, 39
    text, end = np.empty(len(codes) * (3 + len(first_term) * (table.shape[1] + 1)), np.uint8), 0
    for state in range(len(codes)):
        text[end], text[end + 1], text[end + 2] = comma, space, quote
        end += 3
        for variable in range(len(first_term)):
            term = first_term[variable] + codes[state, variable]
            for letter in range(lengths[term]):
                text[np.uint64(end + letter)] = table[term, letter]  # Unsigned, so numba does not test for a negative.
            end += lengths[term] + 1
            text[end - 1] = comma
        text[end - 1] = quote
    return text[:end]
