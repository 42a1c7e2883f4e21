"""The transitions that a run has gathered, between points: real observations, or numbered states."""

from typing import NamedTuple

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Bools, Floats, Ints
from refcvar.learners.cells.policy import LEAK, CellPolicy
from refcvar.learners.run import Task
from refcvar.learners.tabular.collect import Behaviour, collect
from refcvar.learners.tabular.samples import END, Samples, States
from refcvar.simulators.compiled import CompiledSimulator
from refcvar.simulators.playing import pick

_BYTES_A_MOVE = 150
# For how long a random action is held on average, as a share of the longest episode.
_HOLDS = 0, 0.01, 0, 0.06


class Moves(NamedTuple):
    """Transitions in costs, each `seen` so many times. `after` is the next point, or `END`."""

    point: Ints
    action: Ints
    after: Ints
    constraint: Floats
    cost: Floats
    seen: Floats
    step: Ints

    def take(self, index: Ints | Bools) -> "Moves":
        return Moves._make(column[index] for column in self)


class Play(NamedTuple):
    """For `steps` steps, follow the `policy`, but act at random with probability `explore`, or always without one."""

    policy: CellPolicy | None
    explore: float
    steps: int


class Experience:
    """`points[i]` is an observation less `centre`, and `legal[i]` its actions. Numbered states may have no `points`.

    `starts[i]` counts the episodes that began at point `i`, and `starts[END]` those that began at an end.
    """

    moves: Moves
    starts: Floats
    legal: Bools
    points: np.ndarray | None = None
    centre: Floats

    def __init__(self, task: Task) -> None:
        self.task, self.longest, self.unfinished = task, 1, 0.0
        self.totals = np.zeros((0, 2))

    def gather(self, plays: list[Play]) -> None:
        """Afterwards, `unfinished` is the share of these episodes that a shortest path had to cut."""
        raise NotImplementedError


class CompiledExperience(Experience):
    """A point is a state, and equal transitions are counted together."""

    def __init__(self, task: Task, simulator: CompiledSimulator, coordinates: Floats | None) -> None:
        super().__init__(task)
        self.legal, self.starts, self.states = simulator.legal_table, np.zeros(1), States.of(simulator, 0)
        self.samples = Samples.none()
        if coordinates is not None:
            self.points, self.centre = coordinates - coordinates[0], coordinates[0]

    def gather(self, plays: list[Play]) -> None:
        batches = [collect(self.task, self.states, _behaviour(play), play.steps) for play in plays if play.steps]
        new = Samples._make(map(np.concatenate, zip(*(batch.samples for batch in batches), strict=True)))
        starts = np.sum([batch.starts for batch in batches], axis=0)
        self.samples, self.starts = self.samples.plus(new), self.starts + starts
        self.totals = np.concatenate([self.totals, *(batch.totals for batch in batches)])
        self.longest = self.task.cut.limit
        self.unfinished = 1 - new.seen[new.next_state == END].sum() / max(starts[:-1].sum(), 1)
        pair, after, constraint, cost, seen = self.samples
        self.moves = Moves(*np.divmod(pair, self.states.actions), after, constraint, cost, seen, np.zeros_like(pair))


def _behaviour(play: Play) -> Behaviour:
    if (policy := play.policy) is None:
        return Behaviour.uniform()
    assert isinstance(policy.cells, np.ndarray)
    steps, cells, bins = policy.safe.shape
    row_of = (np.arange(steps)[:, None] * cells + policy.cells).astype(np.int32)
    choice = np.stack([policy.safe, policy.risky], axis=-1).reshape(-1, bins, 2).astype(np.uint16)
    head = (np.linspace(0, 1, 20, endpoint=False) < policy.share).astype(np.int64)
    explore, budget = np.full(len(policy.cells), play.explore), np.full(len(head), policy.first_budget)
    return Behaviour(row_of, choice, explore, policy.budgets.as_grid(), head, budget)


class PythonExperience(Experience):
    """Each observation is a point of its own, unless states are numbered. Past `memory` bytes, the oldest go."""

    def __init__(self, task: Task, memory: int) -> None:
        super().__init__(task)
        self.memory, self._rounds = memory, list[tuple[np.ndarray, Bools, Floats]]()

    def gather(self, plays: list[Play]) -> None:
        observations: list[np.ndarray] = []
        masks: list[bytes] = []
        rows: list[tuple[float, ...]] = []
        ends = np.array([end for play in plays for end in self._episodes(play, observations, masks, rows)])
        self.totals, self.unfinished = np.concatenate([self.totals, ends[:, :2]]), ends[:, 2].mean()
        points = _checked(observations)
        if not self._rounds:
            self.centre = points[0] * (self.task.simulator.states is None)
        legal = np.frombuffer(b"".join(masks), np.bool_).reshape(len(masks), -1)
        precision = np.float32 if self.task.simulator.states is None else np.int64
        self._rounds.append(((points - self.centre).astype(precision), legal, np.array(rows)))
        most = self.memory // (_BYTES_A_MOVE + 8 * points.shape[1])
        while len(self._rounds) > 1 and sum(len(one[0]) for one in self._rounds) > most:
            del self._rounds[0]
        self._join()

    def _episodes(
        self, play: Play, observations: list[np.ndarray], masks: list[bytes], rows: list[tuple[float, ...]]
    ) -> list[tuple[float, float, bool]]:
        """Each point gets a row: its step, the action or -1, the two costs, and whether the episode then ended."""
        task, (policy, explore, steps) = self.task, play
        ends: list[tuple[float, float, bool]] = []
        stop, random, sign = task.steps + steps, task.rng.random, task.simulator.constraint_sign
        while task.steps < stop:
            episode, left, held = task.episode(), stop - task.steps, -1
            # In long episodes, random actions that change at every step cancel out, so some episodes hold them.
            hold = max(self.longest * _HOLDS[len(ends) % len(_HOLDS)], 1)
            while not episode.terminal:
                step, observation = episode.steps, np.array(episode.observation, float)
                observations.append(observation)
                if episode.over or step == left:
                    masks.append(masks[-1])
                    rows.append((step, -1, 0.0, 0.0, False))
                    break
                legal = episode.legal()
                masks.append(legal.tobytes())
                weights = legal.tolist()
                if held < 0 or not weights[held] or random() * hold < 1:
                    held = pick(weights, random()) if random() * (hold - explore * (hold - 1)) < explore else -1
                action = held
                if policy and held < 0:
                    given = policy(step, observation[None], np.array([sign * episode.spent]))[0].tolist()
                    action = pick([(share + LEAK) * can for share, can in zip(given, weights, strict=True)], random())
                rows.append((step, action, *episode.play(action), episode.terminal))
            ends.append((episode.cost, episode.spent, episode.unfinished))
            self.longest = max(self.longest, episode.steps)
            task.spend(episode.steps)
        return ends

    def _join(self) -> None:
        points, legal, rows = (np.concatenate(part) for part in zip(*self._rounds, strict=True))
        source = np.flatnonzero(rows[:, 1] >= 0)
        step, action, cost, constraint, ended = np.ascontiguousarray(rows[source].T)
        number, self.points, self.legal = np.arange(len(points)), points, legal
        if (states := self.task.simulator.states) is not None:
            number, self.points, self.legal = points[:, 0], None, np.ones((states, legal.shape[1]), np.bool_)
            if points.shape[1] != 1 or number.min() < 0 or number.max() >= states:
                raise InputError(f"an observation is not a state number from 0 to {states - 1}; check `states`")
            self.legal[number[source]] = legal[source]
        after = np.where(ended, END, number.take(source + 1, mode="clip"))
        whole = action.astype(np.int64), step.astype(np.int64)
        self.moves = Moves(number[source], whole[0], after, constraint, cost, np.ones(len(source)), whole[1])
        self.starts = np.bincount(number[source[step == 0]], minlength=len(self.legal) + 1).astype(float)


def _checked(observations: list[np.ndarray]) -> Floats:
    if len({one.shape for one in observations}) > 1:
        raise InputError("the simulator's observations differ in size; give each the same numbers")
    points = np.array(observations).reshape(len(observations), -1)
    if not np.isfinite(points).all():
        raise InputError("an observation is NaN or infinite; make the simulator's observations finite")
    return points
