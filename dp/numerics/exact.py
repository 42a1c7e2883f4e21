"""Numbers as the user wrote them: 0.7 + 0.1 is 0.8."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dp.errors import InputError
from dp.numerics.arrays import Floats, Ints, distinct

Number = float | int | Fraction | Decimal | str
LARGEST = 1e100  # Squares and products of larger numbers would overflow.
_LARGEST_WHOLE = int(LARGEST)
_SAMPLE = 1000


def exact(value: Number, name: str = "a number") -> Fraction:
    """The fraction that `value` stands for. A float means the shortest decimal that rounds to it."""
    try:
        if isinstance(value, numbers.Rational):
            number = Fraction(int(value.numerator), int(value.denominator))
        elif "/" in str(value):
            number = Fraction(str(value).replace(" ", ""))
        else:
            decimal = Decimal(str(value))
            if decimal and abs(decimal.adjusted()) > 400:  # 1e999999999 would take minutes to write out.
                raise ValueError
            number = Fraction(decimal)
        if abs(number.numerator) <= _LARGEST_WHOLE * number.denominator:  # Far quicker than comparing with a float.
            return number
    except (ValueError, ArithmeticError):
        pass
    raise InputError(f"{name} is {value!r}; give a decimal or a fraction, at most {LARGEST:g} in size")


def as_float(value: Any) -> float:
    """`float(value)`, except that a shorter float means the decimal that it prints as: float32(0.7) is 0.7."""
    if isinstance(value, float | int):
        return float(value)
    number = value.item() if hasattr(value, "item") else value
    short = _short_float(getattr(value, "dtype", None))
    return float(str(short(number)) if short else number)


@lru_cache
def _short_float(dtype: Any) -> Any:
    """By name, which NumPy and the tensor libraries share."""
    return {"float32": np.float32, "float16": np.float16}.get(str(dtype).rpartition(".")[2])


@lru_cache(maxsize=1024)
def simple_fraction(value: float) -> Fraction | None:
    """1/3 for 0.33333333333333337: the simple fraction, other than 0, that rounding alone separates from `value`."""
    simple = Fraction(value).limit_denominator(1_000_000)
    return simple if simple and math.isclose(simple, value, rel_tol=0, abs_tol=4e-16) else None


def whole(value: Any, name: str, least: int = 1) -> int:
    """`value` as an integer. It may be written as a float, such as 2e7."""
    number = None if isinstance(value, list | tuple | range) else exact(value, name)
    if number is None or number.denominator != 1 or number < least:
        raise InputError(f"{name} is {value}; give a whole number, {least} or more")
    return int(number)


def positive(value: Any, name: str) -> float:
    number = float(exact(value, name))
    if number <= 0:
        raise InputError(f"{name} is {value}; give a number above 0")
    return number


def as_ratio(number: Fraction) -> str:
    """`str(number)`, without Python's limit on the digits of an integer."""
    return f"{Decimal(number.numerator)}/{Decimal(number.denominator)}".removesuffix("/1")


def as_text(number: Fraction) -> str:
    """A decimal where one is exact, else `p/q`."""
    places = next((n for n in range(31) if 10**n % number.denominator == 0), None)
    if places is None:
        return as_ratio(number)
    return format(Decimal(f"{as_ratio(number * 10**places)}e-{places}"), "f")


@dataclass(frozen=True, eq=False)
class Multiples:
    """The exact numbers `numerators / denominator`. Numerators are int64 while they fit, else Python integers."""

    numerators: NDArray[Any]
    denominator: int

    @classmethod
    def of(cls, values: Iterable[Fraction]) -> "Multiples":
        values = list(values)
        denominator = math.lcm(*{value.denominator for value in values})
        numerators = [value.numerator * (denominator // value.denominator) for value in values]
        fits = all(abs(numerator) < 2**62 for numerator in numerators)
        return cls(np.array(numerators, np.int64 if fits else object), denominator)

    def __len__(self) -> int:
        return len(self.numerators)

    def take(self, index: Any) -> "Multiples":
        return Multiples(self.numerators[index], self.denominator)

    def times(self, factor: Fraction | int) -> "Multiples":
        return Multiples(_scaled(self.numerators, factor.numerator), self.denominator * factor.denominator)

    def over(self, denominator: int) -> NDArray[Any]:
        """The numerators over a multiple of the denominator."""
        return _scaled(self.numerators, denominator // self.denominator)

    def plus(self, other: "Multiples") -> "Multiples":
        common = math.lcm(self.denominator, other.denominator)
        return Multiples(self.over(common) + other.over(common), common)

    def minus(self, number: Fraction) -> "Multiples":
        return self.plus(Multiples.of([-number]))

    def distinct(self) -> tuple["Multiples", Ints]:
        """The distinct values in increasing order, and where each of ours is among them."""
        values, index = np.unique(self.numerators, return_inverse=True)
        return Multiples(values, self.denominator), index

    def whole(self) -> Ints:
        """The values, which are integers that fit."""
        numerators = self.numerators if self.denominator < 2**62 else self.numerators.astype(object)
        return (numerators // self.denominator).astype(np.int64)

    def fraction(self, index: int) -> Fraction:
        return Fraction(int(self.numerators[index]), self.denominator)

    def fractions(self) -> list[Fraction]:
        return [Fraction(numerator, self.denominator) for numerator in self.numerators.tolist()]

    @cached_property
    def floats(self) -> Floats:
        """Each value, correctly rounded."""
        if max(_magnitude(self.numerators), self.denominator) < 2**53:
            return self.numerators.astype(float) / self.denominator
        return (self.numerators.astype(object) / self.denominator).astype(float)


def joined(parts: Sequence[Multiples]) -> Multiples:
    """The parts end to end, over one denominator."""
    common = math.lcm(*(part.denominator for part in parts))
    return Multiples(np.concatenate([part.over(common) for part in parts]), common)


def _magnitude(numerators: NDArray[Any]) -> int:
    return int(np.abs(numerators).max(initial=1))


def _scaled(numerators: NDArray[Any], factor: int) -> NDArray[Any]:
    # Staying under 2**62 leaves room for the addition that follows.
    if numerators.dtype != object and _magnitude(numerators) * abs(factor) >= 2**62:
        numerators = numerators.astype(object)
    return numerators if factor == 1 else numerators * factor


@dataclass(frozen=True, eq=False)
class Counted:
    """The numbers `counts * unit`. No count is larger in size than `largest`."""

    unit: Fraction
    counts: Ints
    largest: int

    @cached_property
    def strides(self) -> tuple[Fraction, int, int, Ints]:
        """(unit, base, stride, strides), with `counts = base + stride * strides` and the stride as long as can be."""
        base = int(self.counts[0])
        stride = int(np.gcd.reduce(self.counts - base)) or 1
        return self.unit, base, stride, (self.counts - base) // stride


@dataclass(frozen=True, eq=False)
class Column:
    """One number for each outcome: as floats at once, and exactly on demand, since fractions are slow to make."""

    written: Sequence[Number] | Floats
    index: Ints
    floats: Floats
    sign: int = 1

    @classmethod
    def of(cls, values: "Column | Iterable[Number]", name: str) -> "Column":
        if isinstance(values, Column):
            return values
        if isinstance(values, np.ndarray) and values.dtype == np.float64:
            unique, index = np.unique(values, return_inverse=True)
            return cls(unique, index, values)
        # The type is part of the key because the float 0.1 equals a fraction that is not 1/10.
        codes: dict[tuple[type, Number], int] = {}
        index = np.array([codes.setdefault((type(value), value), len(codes)) for value in values], np.int64)
        written = [value for _, value in codes]
        floats = [value if isinstance(value, float) else float(exact(value, name)) for value in written]
        return cls(written, index, np.array(floats, float)[index])

    @classmethod
    def ones(cls, count: int) -> "Column":
        return cls([1], np.zeros(count, np.int64), np.ones(count))

    def take(self, rows: Any) -> "Column":
        return Column(self.written, self.index[rows], self.floats[rows], self.sign)

    def times(self, sign: int) -> "Column":
        return Column(self.written, self.index, self.floats * sign + 0.0, self.sign * sign)

    @cached_property
    def _used(self) -> tuple[list[Fraction], Ints]:
        used, index = distinct(self.index, len(self.written))
        values = [exact(self.written[code]) for code in used.tolist()]
        return values if self.sign > 0 else [-value for value in values], index

    @cached_property
    def levels(self) -> tuple[Multiples, Ints]:
        """The distinct exact values in increasing order, and which of them each outcome has."""
        values, index = self._used
        levels, rank = Multiples.of(values).distinct()
        return levels, rank[index]

    @cached_property
    def units(self) -> "Counted | None":
        """The column in multiples of its greatest common unit, if floats can count them."""
        if len(self.index) > _SAMPLE and self._sample().units is None:
            return None  # More numbers can only make the unit smaller, and the counts larger.
        levels, level = self.levels
        step = math.gcd(*levels.numerators.tolist()) or 1
        counts = levels.numerators // step
        largest = _magnitude(counts)
        return (
            Counted(Fraction(step, levels.denominator), counts.astype(np.int64)[level], largest)
            if largest < 2**53
            else None
        )

    def _sample(self) -> "Column":
        """Rows from all over, and the largest in size."""
        spread = np.linspace(0, len(self.index) - 1, _SAMPLE - 1).astype(np.int64)
        return self.take(np.append(spread, np.abs(self.floats).argmax()))

    def fractions(self) -> list[Fraction]:
        values, index = self._used
        return [values[code] for code in index.tolist()]

    def lossless(self) -> NDArray[Any]:
        """The floats if each stands for its exact number, and otherwise the fractions."""
        if isinstance(self.written, np.ndarray) or all(exact(float(value)) == value for value in self._used[0]):
            return self.floats
        return np.array(self.fractions(), object)
