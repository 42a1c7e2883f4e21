"""Scrambling 64 bits."""

import numpy as np

from dp.numerics.jit import inlined


@inlined
def mix(key: np.uint64) -> np.uint64:
    """The SplitMix64 output function (Steele, Lea and Flood 2014)."""
    key = (key ^ (key >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    key = (key ^ (key >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return key ^ (key >> np.uint64(31))
