"""What a learner of a shortest path needs in order to end: the moves that it has seen, and the ways out among them."""

import numpy as np

from dp.model.ending import safe_pairs
from dp.numerics.arrays import Bools, Floats, Ints, offsets
from dp.numerics.graphs import distances
from refcvar.learners.tabular.samples import END, Samples

FEWEST_TRIES = 30


class Exits:
    """It keeps which states each action has led to, and no probabilities. The end is one more state, the last.

    A state with no known way out is a trap once all its actions have been well tried, and `doubtful` until then.
    An action is `safe` if it leaves an episode sure to come to the end or to a doubtful state.
    """

    def __init__(self, actions: int) -> None:
        self.actions, self._moves = actions, np.zeros((0, 2), np.int64)
        self.tries: Floats = np.zeros((0, actions))

    def note(self, samples: Samples, legal: Bools) -> None:
        states, actions = legal.shape
        self._moves = np.unique(np.vstack([self._moves, np.column_stack(samples[:2])]), axis=0)
        self.tries = np.pad(self.tries, ((0, states - len(self.tries)), (0, 0)))
        self.tries += np.bincount(samples.pair, samples.seen, legal.size).reshape(legal.shape)
        self._pair, self._after = self._moves[:, 0], np.where(self._moves[:, 1] == END, states, self._moves[:, 1])
        self._first = offsets(np.bincount(self._pair // actions, minlength=states + 1))
        self._end = np.arange(states + 1) == states
        lost = self._distances(np.ones(legal.shape, np.bool_), self._end)[:-1] < 0
        self.doubtful: Bools = lost & (((self.tries < FEWEST_TRIES) & legal).any(axis=1))
        pairs, counts = np.unique(self._pair, return_counts=True)
        first_pair = offsets(np.bincount(pairs // actions, minlength=states + 1))
        self.safe: Bools = np.zeros(legal.shape, np.bool_)
        self.safe.flat[pairs] = safe_pairs(first_pair, offsets(counts), self._after, np.append(self.doubtful, True))[0]

    def _distances(self, played: Bools, goal: Bools) -> Ints:
        return distances(self._first, self._after, played.ravel()[self._pair], goal)

    @property
    def avoided(self) -> Bools:
        """The actions that risk a trap, in states that have one that does not."""
        return ~self.safe & self.safe.any(axis=1, keepdims=True)

    def way_out(self, preferred: Ints) -> Ints:
        """An action for each state, or -1: the `preferred` one if the end lies that way, or else one nearer to it."""
        kept = self.safe & (preferred[:, None] == np.arange(self.actions))
        arrives = self._distances(kept, self._end) >= 0
        distance, action = self._distances(self.safe, arrives), np.where(arrives[:-1], preferred, -1)
        state, after = self._pair // self.actions, distance[self._after]
        nearer = self.safe.ravel()[self._pair] & (after >= 0) & (after < distance[state])
        action[state[nearer]] = self._pair[nearer] % self.actions
        return action
