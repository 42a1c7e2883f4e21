"""A slippery grid on which the short way crosses a hazard and the long way goes round it."""

import dataclasses
from fractions import Fraction
from itertools import product

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.goals import Chance, CVaR
from dp.model import Model
from dp.model.build import from_columns
from dp.numerics.arrays import Bools, Ints
from dp.numerics.exact import Column, Number, exact, whole

DEFAULT_SIZE = 6
MAX_SIZE = 1000
MOVES = {"up": (-1, 0), "right": (0, 1), "down": (1, 0), "left": (0, -1)}
_TURNS = np.array([0, -1, 1])  # As meant, or a slip to either side.


def gridworld(*, size: int = DEFAULT_SIZE, horizon: int | None = None, slip: Number = 0.1) -> Model:
    """Walk from the top left corner to the top right one, at a cost of 1 a step, in `10 * size` steps by default.

    A step slips sideways with probability `slip`. The top half of the middle column is a hazard, where a slip is a
    fall that costs `4 * size` more. A state is `(row, column)`, and those are its observations.
    """
    side, slipping = whole(size, "size", least=4), exact(slip, "slip")
    if side > MAX_SIZE:
        raise TooLargeError(f"size is {side}; the gridworld allows {MAX_SIZE} at most")
    if not 0 <= slipping <= 1:
        raise InputError(f"slip is {slip}; give a probability from 0 to 1")
    row, column = np.divmod(np.arange(side * side), side)
    hazard = (column == side // 2) & (row < side // 2)
    cells = np.delete(np.arange(side * side), side - 1)  # The goal has no actions.
    state, action, turn = (axis.ravel() for axis in np.meshgrid(cells, range(len(MOVES)), _TURNS, indexing="ij"))
    next_state = _neighbours(row, column, side)[state, (action + turn) % len(MOVES)]
    slipped = turn != 0
    probability = _either(1 - slipping, slipping / 2, slipped)
    cost = _either(Fraction(1), Fraction(1 + _fall_cost(side)), slipped & hazard[state])
    # Another size has its own name because the chance goal listed for "gridworld" would not suit it.
    name = "gridworld" if side == DEFAULT_SIZE else f"gridworld-{side}"
    states = list(product(range(side), repeat=2))
    model = from_columns(states, list(MOVES), state, action, next_state, probability, cost, name=name)
    goal, observations = CVaR(confidence=0.95, bound=4 * side + 2), np.column_stack([row, column]).astype(float)
    model = dataclasses.replace(model, default_goal=goal, observations=observations)
    return model.with_options(horizon=10 * side if horizon is None else horizon)


def chance_goal(size: int = DEFAULT_SIZE) -> Chance:
    """Every episode with a fall is past the threshold, which lies between two whole totals."""
    return Chance(threshold=_fall_cost(size) + 0.5, bound=0.05)


def _fall_cost(size: int) -> int:
    return 4 * size


def _neighbours(row: Ints, column: Ints, side: int) -> Ints:
    """`[cell, move]`. A move into the edge stays put."""
    down, right = np.array(list(MOVES.values())).T
    return (row[:, None] + down).clip(0, side - 1) * side + (column[:, None] + right).clip(0, side - 1)


def _either(usual: Fraction, other: Fraction, use_other: Bools) -> Column:
    index = use_other.astype(np.int64)
    return Column([usual, other], index, np.array([float(usual), float(other)])[index])
