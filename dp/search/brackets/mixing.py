"""One policy with a rounded count for its memory, from a mixture of the policies that sweeps of a grid found."""

import math
from collections.abc import Sequence

import numpy as np

from dp.evaluate.counting import Carried, Counting
from dp.methods.grid.layout import Layout
from dp.methods.grid.sweeps import Swept
from dp.numerics.arrays import Floats, Ints, expand, offsets
from dp.numerics.jit import in_threads
from dp.policy import ChoicePolicy, Policy
from dp.runs import LOWEST, RoundedPolicy, Rounding, Runs


class Mixer:
    """The policies of these sweeps, which start from the budgets `aims` and count in `unit`.

    A count is kept within `margin` units of the budgets that matter. Each row's counts are cut into pieces in which
    each of the policies has one action.
    """

    def __init__(
        self, layout: Layout, sweeps: Sequence[Swept], aims: Sequence[float], unit: float, margin: int
    ) -> None:
        self.layout, self.model = layout, layout.model
        counts = np.array([aim - one.windows for one, aim in zip(sweeps, aims, strict=True)]) / unit
        low, high = np.floor(counts.min(axis=(0, 2))) - margin, np.ceil(counts.max(axis=(0, 2))) + margin
        model = self.model
        self.rounding = Rounding(unit, float(model.discount), model.constraint_sign, low.astype(int), high.astype(int))
        self._rows = sweeps[0].actions.row[np.isinf(sweeps[0].actions.top)]
        self._step = self._rows // len(model.states)
        self._low, self._width = np.r_[0, self.rounding.low][self._step], np.r_[0, high - low][self._step] + 1
        self._stride = int(self._width.max())
        keyed = list(map(self._keyed, sweeps, aims))
        pieces = np.sort(np.concatenate([keys for keys, _ in keyed]), kind="stable")
        self._pieces = pieces[np.diff(pieces, prepend=-1) > 0]
        self._actions = np.array([own[np.searchsorted(keys, self._pieces, "right") - 1] for keys, own in keyed])
        self._mass: Floats | None = None

    def _keyed(self, swept: Swept, aim: float) -> tuple[Ints, Ints]:
        """A key is a row's number and a count in its window. Of equal keys, the last holds."""
        _, top, action = swept.actions
        rank = np.isinf(top).cumsum() - 1
        start = np.maximum(np.ceil((aim - top) / self.rounding.unit) - self._low[rank], 0)
        kept = start < self._width[rank]
        return rank[kept] * self._stride + start[kept].astype(np.int64), action[kept]

    def _policy(self, pieces: Ints, action: Ints, probability: Floats) -> RoundedPolicy:
        model, (rank, start) = self.model, np.divmod(pieces, self._stride)
        entries = [self._rows[rank], np.where(start, start + self._low[rank], LOWEST), action, probability]
        if model.endless:
            state = np.flatnonzero(model.reachable & ~model.ends)
            last = (
                self.layout.steps * len(model.states) + state,
                LOWEST + 0 * state,
                self.layout.remainder.action[state],
                1.0 + 0 * state,
            )
            entries = list(map(np.concatenate, zip(entries, last, strict=True)))
        return RoundedPolicy(Runs(len(model.states), len(model.actions), *entries), self.rounding)

    def _occupation(self) -> Floats:
        """`[policy, piece]`."""
        ones, limits = np.ones(len(self._pieces)), self.layout.limits
        countings = [Counting(self.model, self._policy(self._pieces, own, ones), limits) for own in self._actions]
        passes = in_threads(Counting.carry, [(counting, Carried(1)) for counting in countings])
        return np.array([one.played[: len(ones)] for one in passes])

    def _weights(self, mass: Floats) -> Floats:
        """How much each piece's choice between the policies can matter."""
        discount = float(self.model.discount) ** self._step[self._pieces // self._stride]
        return (self._actions != self._actions[0]).any(axis=0) * mass.sum(axis=0) * discount

    def _split_occupation(self) -> Floats:
        """Policies may use different counts of one piece, so a piece that matters is cut finer."""
        mass = self._occupation()
        rank, start = np.divmod(self._pieces, self._stride)
        length = np.minimum(np.diff(self._pieces, append=2**62), self._width[rank] - start).astype(np.int64)
        parts = np.clip(self._weights(mass) * math.sqrt(self.layout.cells), 1, length).astype(np.int64)
        if parts.max() == 1:
            return mass
        piece, part = expand(offsets(parts), np.arange(len(parts)))
        self._pieces = self._pieces[piece] + (part - offsets(parts)[piece]) * length[piece] // parts[piece]
        self._actions = self._actions[:, piece]
        return self._occupation()

    def mixed(self, shares: Sequence[float]) -> RoundedPolicy:
        """It has nearly the mixture's occupation measure. The pieces that matter least are each given to one policy."""
        if len(shares) == 1:
            return self._merged(self._pieces, self._actions[0], np.ones(len(self._pieces)))
        if self._mass is None:
            self._mass = self._split_occupation()
        flow = np.array(shares)[:, None] * self._mass
        flow[0] += ~flow.any(axis=0)
        share, weights = flow / flow.sum(axis=0), self._weights(self._mass)
        most = min(2 * self.layout.cells, len(weights) - 1)
        light = weights <= -np.partition(-np.r_[weights, 0], most + 1)[most + 1]
        # Evenly spread draws, so that the choices balance out.
        drawn = (share.cumsum(axis=0) < np.arange(len(weights)) * 0.7548776662466927 % 1).sum(axis=0)
        share[:, light] = np.arange(len(shares))[:, None] == drawn[light].clip(max=len(shares) - 1)
        policy, piece = np.nonzero(share)
        actions = len(self.model.actions)
        keys, entry = np.unique(piece * actions + self._actions[policy, piece], return_inverse=True)
        probability, (piece, action) = np.bincount(entry, share[policy, piece]), np.divmod(keys, actions)
        return self._merged(self._pieces[piece], action, probability / np.bincount(piece, probability)[piece])

    def _merged(self, pieces: Ints, action: Ints, probability: Floats) -> RoundedPolicy:
        """A sure action that goes on from the piece before needs no entry."""
        sure = np.diff(pieces, prepend=-1).astype(bool) & np.diff(pieces, append=-1).astype(bool)
        repeats = sure & np.roll(sure, 1) & (action == np.roll(action, 1)) & (pieces % self._stride > 0)
        return self._policy(pieces[~repeats], action[~repeats], probability[~repeats])


def without_memory(policy: RoundedPolicy, legal: np.ndarray) -> Policy:
    """A plain table, if the count plays no part and neither does the step of an endless model."""
    runs, steps = policy.runs, policy.rounding.steps
    if not np.diff(runs.row).all() or steps * runs.states > 100 * len(runs.row):
        return policy
    step, state = np.divmod(runs.row, runs.states)
    table = legal.argmax(axis=1)[None]
    table[0, state] = runs.action
    if (table[0, state] != runs.action).any():
        if step[-1] == steps:
            return policy
        table = table.repeat(steps, axis=0)
        table[step, state] = runs.action
    return ChoicePolicy(table, runs.actions)
