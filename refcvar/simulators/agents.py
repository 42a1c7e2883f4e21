"""A black box that samples its own actions and keeps its own memory, so that only rollouts can grade it."""

import operator
from typing import Any, Protocol, runtime_checkable

import numpy as np

from dp.errors import InputError
from dp.numerics.arrays import Bools
from refcvar.simulators.base import Episode, Simulator
from refcvar.simulators.patience import Patience
from refcvar.simulators.playing import Played, figures_of


@runtime_checkable
class Agent(Protocol):
    """Any object with these two methods. The intervals assume that nothing carries over between episodes."""

    def reset(self) -> Any:
        """Forget the last episode."""

    def act(self, step: int, state: Any, spent: float) -> Any:
        """The index of the action to play, in one situation."""


def play_agent(simulator: Simulator, agent: Agent, episodes: int, rng: np.random.Generator) -> Played:
    table, patience = np.zeros((5, episodes)), Patience(simulator)
    for index in range(episodes):
        episode = Episode(simulator, rng, patience.cut)
        agent.reset()
        while not episode.over:
            spent = simulator.constraint_sign * episode.spent + 0.0
            step, state = episode.steps, episode.observation
            episode.play(legal_action(step, state, episode.legal(), agent.act(step, state, spent)))
        table[:, index] = figures_of(episode)
        patience.note(*table[2:4, index])
    return Played._make([*table, True])


def legal_action(step: int, state: Any, legal: Bools, given: Any) -> int:
    try:
        action = operator.index(given)
    except TypeError:
        action = -1
    if not (0 <= action < len(legal) and legal[action]):
        raise InputError(
            f"at step {step}, in state {state}, act returned {given!r}; "
            f"return the index of a legal action: one of {np.flatnonzero(legal).tolist()}"
        )
    return action
