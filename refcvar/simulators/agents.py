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
    """Any object with `reset` and `act`. It samples its own actions and may keep a memory, so rollouts grade it.

    It must not learn between episodes. Seed its own generator for a repeatable result.

    Examples:
        >>> import refcvar
        >>> class AlwaysFirst:
        ...     def reset(self):
        ...         pass
        ...     def act(self, step, state, spent):
        ...         return 0
        >>> refcvar.estimate(refcvar.load("two-arm"), refcvar.Neutral(), AlwaysFirst(), episodes=100).mean.value
        2.0
    """

    def reset(self) -> object:
        """Forget the last episode.

        Returns:
            Anything. It is ignored.
        """

    def act(self, step: int, state: Any, spent: float) -> Any:
        """Choose an action in one situation.

        Args:
            step: The decisions so far.
            state: The state's place in `model.states`, or a simulator's observation.
            spent: The discounted constraint total so far.

        Returns:
            The index of a legal action.
        """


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
