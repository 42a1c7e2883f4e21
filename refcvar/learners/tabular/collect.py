"""Playing episodes that follow a head of the ensemble and explore: one choice rule, and a driver for each simulator."""

import math
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.jit import in_threads, inlined, lean_kernel
from refcvar.learners.run import Task
from refcvar.learners.tabular.grid import Grid, bin_of
from refcvar.learners.tabular.samples import END, Batch, Samples, States
from refcvar.simulators.compiled import CompiledSimulator, Dynamics, cumulate, draw, episode_key, new_seed, uniform

_LANE_STEPS, _KEPT_TOTALS = 100_000, 2000


class Behaviour(NamedTuple):
    """An episode follows a random `head[i]` from the first budget `budget[i]`, and reads its bin from `grid`.

    `choice[row_of[step, state], bin, head]` is that head's action. In state `x` it acts at random with `explore[x]`,
    and always where it has no row.
    """

    row_of: np.ndarray
    choice: np.ndarray
    explore: Floats
    grid: Grid
    head: Ints
    budget: Floats

    @classmethod
    def uniform(cls) -> "Behaviour":
        nothing = np.zeros((1, 0), np.int32), np.zeros((0, 1, 1), np.uint16), np.zeros(0)
        return cls(*nothing, Grid.single(1), np.zeros(1, np.int64), np.zeros(1))

    def following(self, plays: Floats, plans: int, rng: np.random.Generator) -> "Behaviour":
        """With the first `plans` plans playing each action of a row as often as `plays[row, action]` says.

        Each gets a head of its own. Where a row has no plays, they follow the first head.
        """
        u = (np.arange(plans) + rng.random((len(plays), 1))) / plans
        action = (cumulate(plays)[:, None, :-1] <= rng.permuted(u, axis=1)[..., None]).sum(axis=2)
        own = np.where(plays.sum(axis=1)[:, None, None] > 0, action[:, None], self.choice[..., :1]).astype(np.uint16)
        head = np.append(self.choice.shape[2] + np.arange(plans), self.head[plans:])
        return self._replace(choice=np.concatenate([self.choice, own], axis=2), head=head)


@inlined
def behave(behaviour: Behaviour, plan: int, step: int, state: int, spent: float, legal: Bools, u: float) -> int:
    """The action of plan number `plan`, from one uniform draw."""
    row_of, choice, grid = behaviour.row_of, behaviour.choice, behaviour.grid
    step = min(step, len(row_of) - 1)
    row = row_of[step, state] if state < row_of.shape[1] else -1
    explore = behaviour.explore[state] if row >= 0 else 1.0
    if u >= explore:
        position = (behaviour.budget[plan] - spent - grid.origin[step]) / grid.unit
        point = math.floor(min(max(position + 0.5, -1e17), 1e17))
        action = int(choice[row, bin_of(grid, step, point, 0), behaviour.head[plan]])
        if legal[action]:  # States that share a row may differ in their actions.
            return action
        u, explore = u - explore, 1 - explore
    count = 0
    for action in range(len(legal)):
        count += legal[action]
    skip = min(int(u / explore * count), count - 1)
    for action in range(len(legal)):
        skip -= legal[action]
        if skip < 0:
            return action
    return 0


def collect(task: Task, states: States, behaviour: Behaviour, steps: int) -> Batch:
    """Take exactly `steps` steps."""
    if isinstance(task.simulator, CompiledSimulator):
        return _collect_compiled(task, task.simulator, behaviour, steps)
    return _collect_in_python(task, states, behaviour, steps)


def _collect_compiled(task: Task, simulator: CompiledSimulator, behaviour: Behaviour, steps: int) -> Batch:
    """The simulator numbers each thing that can happen, so equal transitions are counted as they come."""
    dynamics = task.dynamics
    log = np.zeros((4, len(dynamics.outcomes) + 8, 2), np.int64)
    totals = np.full((4, _KEPT_TOTALS, 2), np.nan)
    while steps:
        taken = min(steps, 100 * _LANE_STEPS)
        shares = np.diff(np.linspace(0, taken, 2 if taken < _LANE_STEPS else 5).astype(np.int64))
        common = dynamics, simulator.legal_table, behaviour
        in_threads(_play, [(*common, new_seed(task.rng), n, log[lane], totals[lane]) for lane, n in enumerate(shares)])
        task.spend(taken)
        steps -= taken
    met = np.flatnonzero(log[:, :, 0].any(axis=0))
    seen, pair, outcome = (
        log[:, met, 0].sum(axis=0).astype(float),
        log[:, met, 1].max(axis=0) - 1,
        dynamics.outcomes[met],
    )
    after, moved = np.where(outcome["ends"], END, outcome["state"].astype(np.int64)), pair >= 0
    samples = Samples(pair[moved], after[moved], outcome["constraint"][moved], outcome["cost"][moved], seen[moved])
    starts = np.bincount(after[~moved] % (simulator.states + 1), seen[~moved], simulator.states + 1)
    further = {name: samples._replace(cost=paid[met[moved]]) for name, paid in simulator.further_totals.items()}
    return Batch(samples.merged(), starts.astype(float), totals[~np.isnan(totals[..., 0])], further)


@lean_kernel
def _play(
    dynamics: Dynamics, legal: Bools, behaviour: Behaviour, seed: int, steps: int, log: Ints, totals: Floats
) -> None:
    """`log[outcome]` counts an outcome, and notes its pair plus 1, or 0 for a start."""
    spans, outcomes, actions, discount, limit, _, _ = dynamics
    episode = 0
    while steps > 0:
        key = episode_key(seed, episode)
        drawn, plan = draw(spans, outcomes, -1, uniform(key, 0)), int(uniform(key, 1) * len(behaviour.head))
        log[drawn, 0] += 1
        cost, spent, weight, step = 0.0, 0.0, 1.0, 0
        while not outcomes[drawn].ends and step < min(limit, steps):
            state = outcomes[drawn].state + 0
            pair = state * actions + behave(
                behaviour, plan, step, state, spent, legal[state], uniform(key, 2 * step + 2)
            )
            drawn = draw(spans, outcomes, pair, uniform(key, 2 * step + 3))
            log[drawn, 0], log[drawn, 1] = log[drawn, 0] + 1, pair + 1
            cost, spent = cost + weight * outcomes[drawn].cost, spent + weight * outcomes[drawn].constraint
            weight, step = weight * discount, step + 1
        if episode < len(totals):
            totals[episode, 0], totals[episode, 1] = cost, spent
        episode, steps = episode + 1, steps - step


def _collect_in_python(task: Task, states: States, behaviour: Behaviour, steps: int) -> Batch:
    simulator, stop = task.simulator, task.steps + steps
    moves: list[tuple[float, ...]] = []
    starts, totals = [], []
    while task.steps < stop:
        episode, plan = task.episode(), int(task.rng.integers(len(behaviour.head)))
        legal = episode.legal()
        state = states.number(0, episode.observation, legal)
        starts.append(state)
        while not episode.over and task.steps + episode.steps < stop:
            action = behave(behaviour, plan, episode.steps, state, episode.spent, legal, task.rng.random())
            pair, (cost, constraint) = state * simulator.actions + action, episode.play(action)
            if episode.terminal or (episode.over and states.by_step):
                state = END
            else:
                legal = episode.legal()
                state = states.number(episode.steps, episode.observation, legal)
            moves.append((pair, state, constraint, cost))
        states.longest = max(states.longest, episode.steps)
        totals.append((episode.cost, episode.spent))
        task.spend(episode.steps)
    pairs, after, constraints, costs = np.array(moves).T
    samples = Samples(pairs.astype(np.int64), after.astype(np.int64), constraints, costs, np.ones(len(moves)))
    return Batch(samples.merged(), np.bincount(starts, minlength=len(states.legal) + 1).astype(float), np.array(totals))
