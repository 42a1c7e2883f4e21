"""Any policy as a table of the situations that it can reach."""

import numpy as np

from dp.errors import TooLargeError
from dp.evaluate import Walk, reached_states
from dp.model import Model
from dp.numerics.exact import Multiples
from dp.policy import Policy, Situations, Table, TablePolicy, has_budget
from dp.unroll import MAX_TRANSITIONS
from refcvar.averaging import pooled_table

# The second is for a policy that has a better form than a table.
MOST_ROWS, CHEAP_ROWS = 1_000_000, 20_000
_STEPS_COMPARED = 10_000
_ENDLESS = (
    "a function that reads its step or budget has no finite table on an endless model, and no file holds code; "
    "give a `horizon=`"
)


def reached_tables(model: Model, policy: Policy, most_rows: int) -> TablePolicy:
    """It lists only what `policy` reads. One with a memory becomes the one on exact totals with its mean and law."""
    if has_budget(policy) and model.endless:
        raise TooLargeError(_ENDLESS)
    if not (has_budget(policy) or (policy.reads_step and not model.endless)):
        return TablePolicy(
            [_stationary(model, policy, most_rows)], len(model.actions), reads_step=False, reads_spent=False
        )
    tables, rows = [], 0
    for visit in Walk(model, policy, spend=has_budget(policy), limit=MAX_TRANSITIONS // 3):
        tables.append(pooled_table([visit]))
        _check_rows(rows := rows + int(np.count_nonzero(tables[-1].probabilities)), most_rows)
    return TablePolicy(tables, len(model.actions), reads_spent=has_budget(policy))


def _stationary(model: Model, policy: Policy, most_rows: int) -> Table:
    state, probabilities = reached_states(model, policy)
    _check_rows(int(np.count_nonzero(probabilities)), most_rows)
    if policy.reads_step:  # It may say so and yet do the same at every step.
        spent = np.zeros(len(state))
        first = policy(0, state, spent)
        steps = range(1, _STEPS_COMPARED if model.is_shortest_path else model.clock.steps())
        if not all(np.array_equal(policy(step, state, spent), first) for step in steps):
            raise TooLargeError(_ENDLESS)
    order, zeros = np.argsort(state), np.zeros_like(state)
    return Table(Situations(state[order], zeros, Multiples(zeros[:1], 1)), probabilities[order])


def _check_rows(rows: int, most: int) -> None:
    if rows > most:
        raise TooLargeError(
            f"the policy's table is past the limit of {most:,} rows; "
            "shorten the `horizon=`, or round the costs to a coarser unit"
        )
