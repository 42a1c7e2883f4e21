"""Fresh episodes of a finished policy, within an allowance of steps."""

import math

import numpy as np

from dp.numerics.arrays import Floats
from dp.policy import Policy
from refcvar.simulators.base import Simulator
from refcvar.simulators.compiled import CompiledSimulator
from refcvar.simulators.features_only import JitteredSimulator
from refcvar.simulators.playing import MOST_EPISODES, Played, play_compiled, play_simulator

# In standard errors: the bad luck in the length of its episodes that a batch should survive.
_LENGTH_LUCK = 4.0


def play(simulator: Simulator, policy: Policy, episodes: int, rng: np.random.Generator, most_steps: int) -> Played:
    if isinstance(simulator, CompiledSimulator):
        return play_compiled(simulator, policy, episodes, rng, most_steps)
    if isinstance(simulator, JitteredSimulator):
        return simulator.play(policy, episodes, rng, most_steps)
    return play_simulator(simulator, policy, episodes, rng, most_steps)


def play_within(simulator: Simulator, policy: Policy, rng: np.random.Generator, steps: int) -> tuple[Played, int]:
    """The episodes that fit in `steps`, and the steps taken. Batches grow as the length of an episode is learned."""
    left, table = steps, np.zeros((5, 0))
    count = min(max(2, steps // simulator.episode_limit), MOST_EPISODES // 10)
    while left > steps / 10 and table.shape[1] < MOST_EPISODES // 10:
        played = play(simulator, policy, count, rng, left)
        left -= int(played.length.sum())
        if not played.complete:
            break
        table = np.hstack([table, np.array(played[:-1])])
        count = min(4 * table.shape[1], affordable(left, table[2]))
    return Played._make([*table, True]), steps - left


def affordable(steps: float, lengths: Floats) -> int:
    """How many more episodes like these will almost surely fit in `steps`. A variance needs two."""
    mean = max(float(lengths.mean()), 1.0)
    error = float(lengths.std()) * math.sqrt(1 / len(lengths) + mean / max(steps, 1))
    return int(np.clip(0.98 * steps / (mean + _LENGTH_LUCK * error), 2, MOST_EPISODES))
