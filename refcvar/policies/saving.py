"""A policy as a CSV file that a person can read, and that grades back to the same figures."""

import csv
import io
import os
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.evaluate import Visit, Walk, reached_states
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import as_text
from dp.policy import MemoryPolicy, Policy, Table, has_budget
from dp.relabel import labels_of, tracked
from dp.unroll import MAX_TRANSITIONS
from refcvar.averaging import pooled_table
from refcvar.files import write_atomically
from refcvar.policies.forms import PolicyLike, as_policy
from refcvar.policies.policy_csv import label_cell
from refcvar.readers.sheet import MAX_BYTES

MOST_ROWS = 1_000_000
_COLUMNS = ("step", "state", "spent", "action", "probability")
ENDLESS = "a policy that reads its step or budget has no finite table on an endless model; give a `horizon=` to save it"
Block = dict[str, list[object]]


def save_policy(model: Model, policy: PolicyLike, path: str | os.PathLike[str]) -> None:
    """Write the situations that `policy` can reach. An earlier file stays as it was if that fails.

    A policy that ignores `spent` is saved without it, and one that ignores the step without that.
    A policy with a memory is saved as the one on exact totals that has the same mean and the same law.
    """
    if not isinstance(model, Model):
        raise InputError(f"the model is a {type(model).__name__}; call save_policy(model, policy, path)")
    view, playable = tracked(as_policy(model, policy), model)
    blocks, labels = _blocks(view, playable), labels_of(view)
    named = has_budget(playable) and labels.total is not None
    same = {"total": label_cell(labels.total)} if named else {}
    write_atomically(Path(path), _text(blocks, same | {"format": "2" if named and not labels.default else "1"}))


def _blocks(model: Model, policy: Policy) -> list[Block]:
    if has_budget(policy) and model.endless:
        raise InputError(ENDLESS)
    if has_budget(policy) or (policy.reads_step and not model.endless):
        return _by_step(model, policy, spend=has_budget(policy))
    return [_stationary(model, policy)]


def _stationary(model: Model, policy: Policy) -> Block:
    state, probabilities = reached_states(model, policy)
    _check_rows(int(np.count_nonzero(probabilities)))
    if policy.reads_step:  # It may say so and yet do the same at every step.
        spent = np.zeros(len(state))
        first = policy(0, state, spent)
        if not all(np.array_equal(policy(step, state, spent), first) for step in range(1, model.clock.steps())):
            raise InputError(ENDLESS)
    return _block(model, state, probabilities)


def _by_step(model: Model, policy: Policy, *, spend: bool) -> list[Block]:
    blocks: list[Block] = []
    # Counting comes first, since exact totals are slow to write out.
    tables, rows = [], 0
    for visit in Walk(model, policy, spend=spend, limit=MAX_TRANSITIONS // 3):
        tables.append(_table(policy, visit))
        _check_rows(rows := rows + int(np.count_nonzero(tables[-1].probabilities)))
    for step, table in enumerate(tables):
        here, node = table.situations, np.nonzero(table.probabilities)[0]
        blocks.append({**_block(model, here.state, table.probabilities), "step": [step] * len(node)})
        if spend:
            totals = [as_text(total) for total in here.levels.fractions()]
            if max(map(len, totals)) > csv.field_size_limit():
                raise TooLargeError(
                    f"at step {step} an exact total is too long for a CSV cell, and the policy was not saved; "
                    "shorten the `horizon=`, or give a `discount=` with fewer digits"
                )
            blocks[-1]["spent"] = [totals[level] for level in here.level[node].tolist()]
    return blocks


def _table(policy: Policy, visit: Visit) -> Table:
    return pooled_table([visit]) if isinstance(policy, MemoryPolicy) else Table(visit.situations, visit.probabilities)


def _check_rows(rows: int) -> None:
    if rows > MOST_ROWS:
        raise TooLargeError(
            f"the policy's table is past the limit of {MOST_ROWS:,} rows, and was not saved; "
            "shorten the `horizon=`, or round the costs to a coarser unit"
        )


def _block(model: Model, state: Ints, probabilities: Floats) -> Block:
    node, action = np.nonzero(probabilities)
    return {
        "state": list(_cells(model.states, state[node])),
        "action": list(_cells(model.actions, action)),
        "probability": [repr(share).removesuffix(".0") for share in probabilities[node, action].tolist()],
    }


def _cells(labels: tuple[object, ...], index: Ints) -> Iterator[str]:
    cells = {code: label_cell(labels[code]) for code in np.unique(index).tolist()}
    return map(cells.__getitem__, index.tolist())


def _text(blocks: list[Block], same: dict[str, str]) -> bytes:
    """`same` has the cells that every row ends with."""
    columns, text = [name for name in _COLUMNS if name in blocks[0]], io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*columns, *same])
    for block in blocks:
        writer.writerows(zip(*(block[name] for name in columns), *map(repeat, same.values()), strict=False))
    if len(content := text.getvalue().encode()) > MAX_BYTES:
        raise TooLargeError(f"the policy's table is past the limit of {MAX_BYTES:,} bytes; shorten the `horizon=`")
    return content
