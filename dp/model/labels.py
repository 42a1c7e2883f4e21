"""When two labels are one: 100000 and 1e+05, a NumPy scalar and its number, a date and its midnight."""

import re
import unicodedata
from collections.abc import Hashable, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from dp.errors import InputError
from dp.model.valuations import Valuations
from dp.numerics.exact import as_text

# '01' and '1.10' are left out, since codes and section numbers are written so.
_NUMBER = re.compile(r"[-+]?(0|[1-9][0-9]*)((\.[0-9]*)?[eE][-+]?[0-9]{1,3}|\.0+|\.[0-9]*[1-9])?")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d(:\d\d(:\d\d(\.\d{1,6}0*)?)?)?(Z|[-+]\d\d:?\d\d)?)?")
_WHOLE_NUMBERS = re.compile(r"\([-0-9, ]*\)")
_NUMPY_SCALAR = re.compile(r"np\.(?:\w+\(([^()]*)\)|(True|False)_)")
_ENTRY = re.compile(r"(?<=[(\[ ,])[-+]?[0-9]+[.eE][-+.eE0-9]+(?=[,)\]])")
_MAY_BE_RESPELLED = re.compile(r"\n((?:[-+]|\d(?!\d*\n)|[(\[](?=.*(?:\d[.eE]|np\.))).*)")
_MOST_SEARCHES = 100


def are_own_values(labels: Sequence[Any]) -> bool:
    """Whether every label is text that is its own `value_text`. One search is far quicker than asking each."""
    if set(map(type, labels)) != {str}:
        return False
    text = "\n".join(["", *labels, ""])
    plain = text.count("\n") == len(labels) + 1 and unicodedata.is_normalized("NFC", text)
    return plain and all(_written_value(label) == label for label in _MAY_BE_RESPELLED.findall(text))


def value_text(label: Any) -> str:
    """Text that labels of equal value share, however they print."""
    if isinstance(label, str | int):  # First, since nearly every label is one.
        return _written_value(str(label))
    if isinstance(label, tuple):
        parts = list(map(_part_text, label))
        return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
    if isinstance(label, timedelta | np.timedelta64):
        return _duration_text(label)
    if isinstance(label, Decimal):
        return _decimal_text(label)
    return _written_value(as_text(label) if isinstance(label, Fraction) else str(label))


def _written_value(text: str) -> str:
    if text.isdigit() or _WHOLE_NUMBERS.fullmatch(text):
        return text
    if text.startswith(("(", "[")):
        return _ENTRY.sub(lambda entry: value_text(entry[0]), _NUMPY_SCALAR.sub(r"\1\2", text))
    if _NUMBER.fullmatch(text):
        return _decimal_text(Decimal(text))
    return _moment_text(text) if _MOMENT.fullmatch(text) else unicodedata.normalize("NFC", text)


def _decimal_text(number: Decimal) -> str:
    digits = format(number or Decimal(0), "f")
    return digits.rstrip("0").removesuffix(".") if "." in digits else digits


def _part_text(part: Any) -> str:
    if type(part) is int:
        return str(part)
    if isinstance(part, str):
        return repr(str(part))
    has_value = isinstance(part, tuple | float | Fraction | Decimal | date | timedelta | np.generic)
    return value_text(part) if has_value else repr(part)


def _duration_text(duration: timedelta | np.timedelta64) -> str:
    if isinstance(duration, timedelta):
        return f"{duration / timedelta(seconds=1)} seconds"
    in_months = np.datetime_data(duration.dtype)[0] in ("Y", "M", "generic")
    return str(duration) if in_months else f"{duration / np.timedelta64(1, 's')} seconds"


def _moment_text(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        return str(moment.astimezone(UTC) if moment.tzinfo else moment)
    except (ValueError, OverflowError):
        return text


def heading_key(heading: object) -> str:
    """'Next State', 'next_state' and 'next-state' name the same column."""
    return re.sub(r"[\W_]", "", str(heading)).casefold()


class LabelIndex:
    """Finds a label as it prints, or else by its value."""

    def __init__(self, labels: Sequence[Hashable], kind: str) -> None:
        self._labels, self._kind, self._searches = labels, kind, 0

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {str(label): index for index, label in enumerate(self._labels)}

    @cached_property
    def _by_value(self) -> dict[Hashable, int | None]:
        """None where a model keeps two labels of one value apart."""
        found: dict[Hashable, int | None] = {}
        for index, label in enumerate(self._labels):
            for key in {label, value_text(label)} if isinstance(label, Hashable) else ():
                found[key] = None if key in found else index
        return found

    def find(self, label: Hashable) -> int:
        self._searches += 1
        if isinstance(self._labels, Valuations) and self._searches <= _MOST_SEARCHES:
            index = self._labels.find(value_text(label))  # A few searches cost less than making every label.
        else:
            index = self._look_up(label)
        if index is None:
            known = ", ".join(repr(str(name)) for name in self._labels[:5])
            raise InputError(f"the model has no {self._kind} {str(label)!r}; its {self._kind}s begin {known}")
        return index

    def _look_up(self, label: Hashable) -> int | None:
        index = self._by_text.get(str(label))
        if index is None:
            index = self._by_value.get(value_text(label))
        if index is None and isinstance(label, int | float | np.generic | frozenset):
            index = self._by_value.get(label)
        return index


def check_print_apart(labels: Sequence[Hashable], kind: str) -> None:
    """Files and messages know a label only as it prints."""
    if not isinstance(labels, Valuations) and len(set(map(str, labels))) < len(labels):
        raise InputError(f"two {kind} print alike, such as 1 and '1'; give each its own label")
