"""Averaging a run's iterates, which can circle a randomised optimum without ever settling on it."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from dp.errors import InputError
from dp.evaluate import Visit, Walk
from dp.model import Model
from dp.numerics.exact import Number, exact, joined
from dp.policy import Policy, Situations, Table, TablePolicy
from dp.programme import plain_goal
from dp.relabel import labels_of
from refcvar.learners.run import CHECKPOINTS, Checkpoint, Run


def averaged_policy(model: Model, run: Run, since: Number = 0.5) -> Policy:
    """The Markov policy with the mean occupation measure of a run's later checkpoints.

    The paper's learners can circle a randomised optimum without settling on it. This policy's mean and law are the
    averages of the checkpoints'. For CVaR that is meaningful only where they share one `nu`: feasible policies with
    different `nu` can mix into an infeasible one.

    Args:
        model: The model that the run learned on.
        run: The run.
        since: The share of the run's steps after which checkpoints count. The last always does.

    Returns:
        A table by step, state and `spent`.

    Raises:
        InputError: `since` is not from 0 to 1, or the model is a shortest path with a cycle.

    Examples:
        >>> import refcvar
        >>> model = refcvar.load("two-arm")
        >>> run = refcvar.learn(model, algorithm="pg-cvar", steps=1e5)
        >>> 1 <= refcvar.evaluate(model, refcvar.averaged_policy(model, run)).mean <= 2
        True
    """
    model, _ = plain_goal(model, run.goal)
    if model.is_shortest_path and model.endless:
        raise InputError("an averaged policy is a table by step, and these episodes have no last; give a `horizon=`")
    walks = [Walk(model, checkpoint.policy) for checkpoint in later_checkpoints(run, since)]
    tables = [pooled_table([visit for visit in visits if visit is not None]) for visits in zip_longest(*walks)]
    return TablePolicy(tables, len(model.actions)).labelled(labels_of(model))


def later_checkpoints(run: Run, since: Number = 0.5) -> list[Checkpoint]:
    """The checkpoints taken once the share `since` of the run's steps was spent. The last is always among them.

    Early ones lie closer together, so each equal part of the budget gives only its first.
    """
    share = exact(since, "since")
    if not 0 <= share <= 1:
        raise InputError(f"since is {since}; give a share of the run from 0 to 1, such as 0.5")
    *earlier, last = run.history
    budget, parts = run.settings.get("steps", last.steps) or 1, dict[int, Checkpoint]()
    for checkpoint in earlier:
        if checkpoint.steps >= share * last.steps:
            parts.setdefault(checkpoint.steps * CHECKPOINTS // budget, checkpoint)
    return [*parts.values(), last]


def pooled_table(visits: Sequence[Visit]) -> Table:
    """One step's table: in each situation, the policies' actions weighted by how often each policy is there."""
    places = [visit.situations for visit in visits]
    levels, rank = joined([place.levels for place in places]).distinct()
    ranks = np.split(rank, np.cumsum([len(place.levels) for place in places[:-1]], dtype=int))
    key = [place.state * len(levels) + own[place.level] for place, own in zip(places, ranks, strict=True)]
    keys, row = np.unique(np.concatenate(key), return_inverse=True)

    # A situation whose probability underflowed is still reached, and needs an action.
    mass = np.concatenate([visit.mass for visit in visits]).clip(min=np.finfo(float).tiny)
    share = mass / np.bincount(row, mass)[row]
    actions = np.concatenate([visit.probabilities for visit in visits]).T
    probabilities = np.column_stack([np.bincount(row, share * played) for played in actions]).astype(float)
    return Table(Situations(keys // len(levels), keys % len(levels), levels), probabilities)
