"""The forms in which users have their critics, each asked about the situations that a policy reaches."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from dp.errors import InputError
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.policy import as_numpy
from refcvar.grading.critics.values import Occupation

Critic = Callable[[int, Ints, Floats], ArrayLike] | ArrayLike
_ROWS = {"v": "", "q": ", actions", "quantiles": ", levels"}


def answers_of(model: Model, critic: Critic, kind: str, where: Occupation) -> Floats:
    """`[row]` for V, `[row, action]` for Q, and `[row, level]` or `[row, action, level]` for quantiles."""
    if not callable(critic):
        return _from_table(model, _numbers(critic, kind), kind, where)
    parts: list[Floats] = []
    for rows in np.split(np.arange(len(where.step)), np.flatnonzero(np.diff(where.step)) + 1):
        step = int(where.step[rows[0]])
        try:
            answer = critic(step, where.state[rows], where.spent[rows])
        except InputError:
            raise
        except (TypeError, ValueError) as error:
            raise InputError(
                f"at step {step} the critic raised {error!r}; check that it is batched: it takes (step, state, spent), "
                "the last two as numpy arrays"
            ) from error
        given = _numbers(answer, kind)
        given = given[:, 0] if kind == "v" and given.shape[1:] == (1,) else given
        if given.shape[:1] != rows.shape or not _fits(model, kind, given.shape[1:]):
            raise InputError(f"at step {step} {kind} returned shape {given.shape}; return ({len(rows)}{_ROWS[kind]})")
        if parts and given.shape[1:] != parts[0].shape[1:]:
            raise InputError(f"at step {step} {kind} returned rows of another shape than at step 0; keep to one")
        parts.append(given)
    return np.concatenate(parts)


def _numbers(given: ArrayLike, kind: str) -> Floats:
    try:
        return np.array(as_numpy(given), float)
    except (TypeError, ValueError):
        raise InputError(f"{kind} gave a {type(given).__name__}; give an array or a tensor of numbers") from None


def _fits(model: Model, kind: str, row: tuple[int, ...]) -> bool:
    if kind == "quantiles":
        return bool(row and row[-1]) and row[:-1] in ((), (len(model.actions),))
    return row == ((len(model.actions),) if kind == "q" else ())


def _from_table(model: Model, table: Floats, kind: str, where: Occupation) -> Floats:
    states, shape = len(model.states), table.shape
    by_state = shape[:1] == (states,) and _fits(model, kind, shape[1:])
    by_step = shape[1:2] == (states,) and _fits(model, kind, shape[2:])
    if by_state and by_step:
        raise InputError(f"{kind} of shape {shape} may be [step, state] or [state, action]; give a function")
    if not (by_state or by_step):
        raise InputError(
            f"{kind} has shape {shape}; give ({states}{_ROWS[kind]}) or (steps, {states}{_ROWS[kind]}), end states "
            "included, or a function of (step, state, spent)"
        )
    if by_step and len(table) <= where.step[-1]:
        raise InputError(f"{kind} has {len(table)} steps, but the policy can take {where.step[-1] + 1}; add the others")
    return table[where.step, where.state] if by_step else table[where.state]
