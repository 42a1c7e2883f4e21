"""An environment with a transition table as a model."""

from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from dp.errors import InputError
from dp.model import Model, Start
from dp.model.build import from_columns
from dp.numerics.exact import Number, as_float, exact, simple_fraction
from refcvar.gym.audit import Row, audit, no_table
from refcvar.gym.library import check_environment, gymnasium, name_of, time_limit

if TYPE_CHECKING:
    from gymnasium import Env

END = "end"


def from_gym(
    env: "Env", *, start: Start | None = None, horizon: int | None = None, discount: Number | None = None
) -> Model:
    """The model in a Gymnasium environment's table, `env.unwrapped.P`. States and actions keep their numbers.

    If a state is entered both terminally and not, the terminal entries go to one more state, "end".

    Args:
        env: An environment with discrete observations and such a table.
        start: A state, or a dictionary of states and probabilities. By default, its `initial_state_distrib`.
        horizon: The most decisions in an episode. By default, its time limit.
        discount: By default, 1.

    Returns:
        A model whose objective is the reward.

    Raises:
        InputError: There is no table or no start, or playing the environment contradicts its table.

    Examples:
        >>> import refcvar
        >>> import gymnasium
        >>> refcvar.solve(refcvar.from_gym(gymnasium.make("CliffWalking-v1"), horizon=20)).mean
        -13.0
    """
    check_environment(env)
    rows, own_start = _rows(env), _start(env)
    if start is None and own_start is None:
        raise no_table(env, "has no initial_state_distrib", "give a `start=`")
    states, actions = _labels(env.observation_space), _labels(env.action_space)
    rows = _with_ends(rows, own_start or {})
    model = _model(rows, states, actions, name_of(env))
    audit(env, rows, own_start)
    horizon = time_limit(env) if horizon is None else horizon
    return model.with_options(start=own_start if start is None else start, horizon=horizon, discount=discount)


def _labels(space: Any) -> range:
    return range(int(space.start), int(space.start + space.n))


def _rows(env: "Env") -> list[Row]:
    table = getattr(env.unwrapped, "P", None)
    if table is None or not isinstance(env.observation_space, gymnasium().spaces.Discrete):
        raise no_table(env, "has no transition table P over Discrete observations")
    states, actions = _labels(env.observation_space), _labels(env.action_space)
    try:
        rows = [
            Row(state, action, states[states.index(int(after))], _chance(p), as_float(reward), bool(ends))
            for state in states
            for action in actions
            for p, after, reward, ends in table[state][action]
        ]
    except (LookupError, TypeError, ValueError, OverflowError):
        raise no_table(
            env, "has a P[state][action] that is not a list of (probability, next state, reward, terminated)"
        ) from None
    return [row for row in rows if row.probability]


def _start(env: "Env") -> dict[int, Fraction] | None:
    law = getattr(env.unwrapped, "initial_state_distrib", None)
    if law is None:
        return None
    return {state: _chance(p) for state, p in zip(_labels(env.observation_space), law, strict=False) if p}


def _chance(p: Any) -> Fraction:
    return simple_fraction(as_float(p)) or exact(as_float(p), "a probability")


def _with_ends(rows: list[Row], start: dict[int, Fraction]) -> list[Row]:
    """Drop the rows of states that are only ever entered terminally, since no episode plays them."""
    ends = {row.next_state for row in rows if row.ends} - {row.next_state for row in rows if not row.ends} - set(start)
    return [row for row in rows if row.state not in ends]


def _model(rows: list[Row], states: range, actions: range, name: str) -> Model:
    if not rows:
        raise InputError(f"the table of {name} has no transition to play; fill in P")
    state, action, after, probability, reward, ends = zip(*rows, strict=True)
    diverted = np.array(ends) & np.isin(after, state)
    next_state = np.where(diverted, len(states), np.array(after) - states.start)
    codes = np.array(state) - states.start, np.array(action) - actions.start, next_state
    labels = [*states, *[END] * bool(diverted.any())]
    return from_columns(labels, actions, *codes, probability, reward, objective="reward", name=name)
