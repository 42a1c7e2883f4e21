"""The values that have been worked out already, so that no situation is solved twice."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from dp.numerics.arrays import Bools, Floats, Ints
from dp.policy import Situations
from dp.values.future import gathered

_MOST_NUMBERS = 40_000_000


@dataclass(frozen=True, eq=False)
class Block:
    """A row of `figures` for each of some distinct situations, sorted by state and then by level."""

    situations: Situations
    figures: Floats

    def find(self, asked: Situations) -> tuple[Bools, Ints]:
        """Floats find a level without sorting exact numbers, and the exact numbers then confirm it."""
        levels, keys = self.situations.levels, self.situations.keys
        level = np.searchsorted(levels.floats, asked.levels.floats).clip(max=len(levels) - 1)
        if (same := levels.floats[level] == asked.levels.floats).any():
            same[same] = levels.take(level[same]).plus(asked.levels.take(same).times(-1)).numerators == 0
        key = asked.state * len(levels) + level[asked.level]
        row = np.searchsorted(keys, key).clip(max=len(keys) - 1)
        return same[asked.level] & (keys[row] == key), row

    def updated(self, newer: "Block") -> "Block":
        situations, (old, new) = gathered([self.situations, newer.situations])
        figures = np.empty((len(situations), self.figures.shape[1]))
        figures[old], figures[new] = self.figures, newer.figures
        return Block(situations, figures)


class Known:
    """Each step has blocks of falling sizes, so that adding a few rows never sorts them all."""

    def __init__(self, columns: int) -> None:
        self._columns, self._numbers = columns, 0
        self._blocks: dict[int, list[Block]] = defaultdict(list)

    def look_up(self, step: int, asked: Situations) -> tuple[Bools, Floats]:
        """Which are known, and the latest figures of those."""
        known, figures = np.zeros(len(asked), np.bool_), np.zeros((len(asked), self._columns))
        for block in self._blocks.get(step, ()):
            found, row = block.find(asked)
            known[found], figures[found] = True, block.figures[row[found]]
        return known, figures

    def add(self, step: int, block: Block) -> None:
        blocks, self._numbers = self._blocks[step], self._numbers + block.figures.size
        while blocks and len(blocks[-1].situations) <= 4 * len(block.situations) + 256:
            block = blocks.pop().updated(block)
        blocks.append(block)

    def make_room(self) -> None:
        """A loop that never asks the same thing twice must not fill the memory."""
        if self._numbers > _MOST_NUMBERS:
            self._blocks, self._numbers = defaultdict(list), 0
