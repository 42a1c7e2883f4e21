"""A policy's occupation measure on the augmented states."""

import contextlib
from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.evaluate import Walk, cut_short
from dp.evaluate.occupation import occupation
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.policy import Situations, is_stationary
from dp.unroll import check_size
from dp.values.future import ZERO, gathered, taken
from dp.values.means import Means

_OPTIONAL_SIZE = 2_000_000  # The situations that are worth telling apart by a `spent` on which no value depends.


class Visits(NamedTuple):
    """By step: the situations, and `discount^step P(situation, action)`. What is not told apart is summed, at 0."""

    situations: dict[int, Situations]
    weights: dict[int, Floats]
    by_step: bool
    by_spent: bool


def visits(means: Means) -> Visits:
    model, is_endless = means.model, means.model.endless or means.model.is_shortest_path
    if is_endless and is_stationary(means.policy) and not means.reads_spent:
        plays = np.zeros(model.legal.shape)
        plays[model.pair_state, model.transitions.action] = occupation(model, means.policy, limit=means.limit)
        state = np.flatnonzero(plays.any(axis=1))
        here = Situations(state, 0 * state, ZERO)
        return Visits({0: here}, {0: plays[state]}, by_step=False, by_spent=False)
    if not (means.reads_spent or is_endless):
        with contextlib.suppress(TooLargeError):
            return walked(means, model, spend=True, limit=min(means.limit, _OPTIONAL_SIZE))
    found = walked(means, model if means.reads_spent else cut_short(model), spend=means.reads_spent, limit=means.limit)
    if means.reads_step or not is_endless:
        return found
    here, places = gathered(list(found.situations.values()))
    plays = np.zeros((len(here), len(model.actions)))
    np.add.at(plays, np.concatenate(places), np.concatenate(list(found.weights.values())))
    return Visits({0: here}, {0: plays}, by_step=False, by_spent=found.by_spent)


def walked(means: Means, model: Model, *, spend: bool, limit: int) -> Visits:
    """It refuses more than `limit` situations."""
    found, size = Visits({}, {}, by_step=True, by_spent=spend), 0
    for step, here, mass, probabilities in Walk(model, means.policy, spend=spend, limit=min(means.limit, 20 * limit)):
        check_size(size := size + len(here), limit, step)
        if (kept := mass > 0).any():
            found.situations[step] = taken(here, kept)
            found.weights[step] = float(model.discount) ** step * mass[kept, None] * probabilities[kept]
    return found
