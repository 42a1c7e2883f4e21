"""Fractions modulo a prime, which tell a true tie from two numbers that floats cannot part.

Equal fractions have equal residues. Unequal ones do only if the prime divides their difference: about once in 1e15.
"""

from fractions import Fraction

import numpy as np

from dp.model import Model
from dp.numerics.arrays import Ints
from dp.numerics.exact import Multiples
from dp.numerics.hashing import mix
from dp.numerics.jit import inlined, kernel

PRIME = 2**50 - 27  # Small enough that a float finds the quotient of a product to within 1.
Whole = int | np.int64
_u = np.uint64


def residue(number: Fraction) -> int:
    return number.numerator * pow(number.denominator, -1, PRIME) % PRIME


def residues(numbers: Multiples) -> Ints:
    return _scaled((numbers.numerators % PRIME).astype(np.int64), pow(numbers.denominator, -1, PRIME))


def probability_residues(model: Model) -> Ints:
    """Of each outcome's probability, normalised over its pair."""
    levels, level = model.written_probability.levels
    return _normalised(residues(levels)[level], model.transitions.first_outcome)


@inlined
def multiply(a: Whole, b: Whole) -> np.int64:
    quotient = _u(float(a) * float(b) / PRIME)
    return np.int64(_u(a) * _u(b) - quotient * _u(PRIME)) % PRIME  # The products overflow alike.


@inlined
def unknown(key: int) -> np.int64:
    """A residue that stands for a number of its own, unrelated to those of other keys."""
    return np.int64(mix(mix(_u(key + 1))) % _u(PRIME))


@inlined
def _inverse(a: Whole) -> np.int64:
    result, square, power = np.int64(1), np.int64(a), PRIME - 2
    while power:
        result = multiply(result, square) if power & 1 else result
        square, power = multiply(square, square), power >> 1
    return result


@kernel
def _scaled(values: Ints, factor: int) -> Ints:
    return np.array([multiply(value, factor) for value in values])


@kernel
def _normalised(written: Ints, first_outcome: Ints) -> Ints:
    for pair in range(len(first_outcome) - 1):
        total = 0
        for outcome in range(first_outcome[pair], first_outcome[pair + 1]):
            total = (total + written[outcome]) % PRIME
        inverse = 1 if total == 1 else _inverse(total)
        for outcome in range(first_outcome[pair], first_outcome[pair + 1]):
            written[outcome] = multiply(written[outcome], inverse)
    return written
