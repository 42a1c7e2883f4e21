"""A finite simulator that compiled learners can step without leaving machine code."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.hashing import mix
from dp.numerics.jit import inlined
from refcvar.simulators.base import Simulator, Step

Index = int | np.uint64  # Kernels index faster with unsigned integers, which cannot wrap around.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# One record is one cache line at most. `keep` and `alias` are Walker's alias table.
OUTCOME = np.dtype(
    [("keep", "f8"), ("cost", "f8"), ("constraint", "f8"), ("alias", "u4"), ("state", "u4"), ("ends", "?")], align=True
)


class Dynamics(NamedTuple):
    """Opaque to learners, which pass it to `draw`. Row `state * actions + action` of `spans` is (first, count) in
    `outcomes`, and the last row is the start. Costs are turned so that less is better.
    """

    spans: np.ndarray
    outcomes: np.ndarray
    actions: int
    discount: float
    limit: int
    row_stride: int  # Tables have the row `step * row_stride + state`.
    forfeit: tuple[float, float] = (0.0, 0.0)  # As in `Cut`.


@inlined
def episode_key(seed: int, episode: int) -> np.uint64:
    """Each episode has its own stream, so results do not depend on how episodes are shared among threads."""
    return mix(mix(np.uint64(seed)) + np.uint64(episode) * _GOLDEN)


@inlined
def uniform(key: np.uint64, draw_number: int) -> float:
    """The given draw of a stream, uniform on [0, 1)."""
    return np.int64(mix(key + np.uint64(draw_number + 1) * _GOLDEN) >> np.uint64(11)) * 2.0**-53


@inlined
def draw(spans: np.ndarray, outcomes: np.ndarray, row: Index, u: float) -> np.uint32:
    """The index in `outcomes` that the uniform `u` selects. Row -1 is the start."""
    scaled = u * spans[row, 1]
    whole = np.int64(scaled)
    slot = np.uint32(spans[row, 0] + whole)
    # Arithmetic in place of a branch, which would be mispredicted.
    return np.uint32(slot + (scaled - whole >= outcomes[slot].keep) * (np.int64(outcomes[slot].alias) - slot))


@inlined
def first_outcome(dynamics: Dynamics, key: np.uint64) -> Any:
    """The `OUTCOME` that starts the episode with this key."""
    return dynamics.outcomes[draw(dynamics.spans, dynamics.outcomes, -1, uniform(key, 0))]


@inlined
def action_draw(key: np.uint64, step: int) -> float:
    return uniform(key, 2 * step + 1)


@inlined
def next_outcome(dynamics: Dynamics, key: np.uint64, step: int, state: int, action: int) -> Any:
    pair = np.uint64(state * dynamics.actions + action)
    return dynamics.outcomes[draw(dynamics.spans, dynamics.outcomes, pair, uniform(key, 2 * step + 2))]


@inlined
def choose(cumulative: Floats, row: Index, u: float) -> int:
    """The action that the uniform `u` selects from a row of `cumulate`'s result."""
    action = 0
    for column in range(cumulative.shape[1] - 1):
        action += cumulative[row, column] <= u
    return action


def cumulate(probabilities: Floats) -> Floats:
    """Running sums that end at exactly 1, so that no rounding can select an action of probability 0."""
    sums = probabilities.cumsum(axis=1)
    return sums / np.maximum(sums[:, -1:], np.finfo(float).tiny)


def new_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))


def path_limit(states: int) -> int:
    """The most steps that an episode of a shortest-path model is given."""
    return min(max(10_000, 10 * states), 100_000)


@dataclass(eq=False, kw_only=True)
class CompiledSimulator(Simulator):
    """Its observation is the state's index. `coordinates[state]` are real features, where the problem has them.

    `further_totals` hold the user's number for each outcome. Like `dynamics`, they are read only where it is drawn.
    """

    dynamics: Dynamics
    legal_table: Bools
    coordinates: Floats | None
    actions: int
    states: int
    discount: float
    horizon: int | None
    objective_sign: int
    constraint_sign: int
    constraint_bounds: tuple[float, float]
    stationary: bool = True
    features_only: bool = False
    further_totals: dict[str, Floats] = field(default_factory=dict)

    def costing(self, total: str) -> "CompiledSimulator":
        """With one of the `further_totals` as its cost. The same seed plays the same episodes."""
        outcomes = self.dynamics.outcomes.copy()
        outcomes["cost"] = self.further_totals[total]
        return replace(self, dynamics=self.dynamics._replace(outcomes=outcomes), objective_sign=1)

    @property
    def clocked(self) -> bool:
        return self.dynamics.row_stride > 0

    @property
    def episode_limit(self) -> int:
        return path_limit(self.states) if self.is_shortest_path else super().episode_limit

    @property
    def row_count(self) -> int:
        return self.states * (self.episode_limit if self.clocked else 1)

    def rows(self) -> tuple[Ints, Ints]:
        """The step and the state of every row of a table."""
        return np.divmod(np.arange(self.row_count), self.states)

    def reset(self, rng: np.random.Generator) -> int:
        self._rng, self._steps = rng, 0
        return self._arrive(-1).observation

    def step(self, action: int) -> Step:
        if not (0 <= action < self.actions and self.legal_table[self._state, action]):
            raise InputError(f"state {self._state} has no action {action}; choose one that legal() allows")
        self._steps += 1
        return self._arrive(self._state * self.actions + int(action))

    def legal(self) -> Bools:
        return self.legal_table[self._state]

    def _arrive(self, row: int) -> Step:
        spans, outcomes = self.dynamics[:2]
        _, cost, constraint, _, self._state, ends = outcomes[draw(spans, outcomes, row, self._rng.random())].item()
        cut_off = not ends and self._steps >= self.episode_limit
        return Step(self._state, self.objective_sign * cost, self.constraint_sign * constraint, ends, cut_off)
