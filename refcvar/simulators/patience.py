"""When to cut the episodes of a shortest path, so that a policy that never ends is soon found out."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from refcvar.simulators.base import Cut, Simulator

_FEWEST_STEPS, _FIRST_BATCH, _GROWTH = 10, 32, 20


class Patience:
    """The limit falls with each episode that is cut, but not below twice the longest that has ended.

    That biases no interval, since they all allow for whatever a cut episode could have gone on to do.
    """

    def __init__(self, simulator: Simulator) -> None:
        self._most, self._can_fall = simulator.episode_limit, simulator.is_shortest_path
        self._cuts, self._longest = 0, 0

    @property
    def cut(self) -> Cut:
        return Cut(min(self._most, max(self._most // (1 + self._cuts) ** 2, 2 * self._longest, _FEWEST_STEPS)))

    def note(self, length: ArrayLike, rest: ArrayLike) -> None:
        """Some episodes' figures, as in `Played`."""
        if self._can_fall:
            self._cuts += int(np.count_nonzero(rest))
            self._longest = int(np.max(np.where(rest, 0, length), initial=self._longest))

    def batches(self, episodes: int, most: int) -> Iterator[slice]:
        """Episodes that are played side by side share a limit, so a few go ahead."""
        first, size = 0, _FIRST_BATCH if self._can_fall else most
        while first < episodes:
            yield slice(first, first + size)
            first, size = first + size, min(_GROWTH * size, most)
