"""`dp.numerics.lanes` in numpy, so that the lattice's kernels can run without the compiler."""

import numpy as np

LANES = 16


def load(array: np.ndarray, index: int) -> np.ndarray:
    return array[index : index + LANES].copy()


def store(array: np.ndarray, index: int, value: np.ndarray) -> None:
    array[index : index + LANES] = value


def spread(value: float) -> np.ndarray:
    return np.full(LANES, value, float)


def multiply_add(a: np.ndarray, b: np.ndarray, c: np.ndarray) -> np.ndarray:
    return a * b + c


def where_negative(test: np.ndarray, then: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return np.where(test < 0, then, otherwise)


subtract, maximum, opaque = np.subtract, np.maximum, np.uint64


def lesser_lanes(a: np.ndarray, b: np.ndarray) -> int:
    return int((a < b) @ (1 << np.arange(LANES)))


def lowest_bit(bits: int) -> int:
    return int(bits & -bits).bit_length() - 1
