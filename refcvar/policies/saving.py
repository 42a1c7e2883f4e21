"""Writing a policy file, in the first format that holds the policy."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from dp.errors import InputError, TooLargeError
from dp.model import Model
from dp.policy import GuaranteedPolicy, Policy
from dp.relabel import labels_of, tracked
from refcvar.files import write_atomically
from refcvar.policies import tables
from refcvar.policies.forms import PolicyLike, as_policy, unfitted
from refcvar.policies.loading import checked_problem
from refcvar.policies.observed import ObservedPolicy
from refcvar.policies.policy_csv import table_text
from refcvar.policies.policy_json import has_parameters, json_text
from refcvar.policies.runs import check_reach, runs_on
from refcvar.policies.runs_csv import runs_text
from refcvar.readers.sheet import MAX_BYTES
from refcvar.simulators.base import Simulator

if TYPE_CHECKING:
    from gymnasium import Env


def save_policy(
    model: "Model | Simulator | Env", policy: PolicyLike, path: str | os.PathLike[str], *, whole: bool = False
) -> None:
    """Write a policy for `load_policy`, in the first of these forms that holds it.

    1. A CSV table of the situations that it can reach on a model: up to 1,000,000 rows, or 20,000 for a rounded policy.
    On an endless model, only for a policy that reads just the state.
    2. A CSV of runs of budgets, for any other policy of a solver.
    3. JSON parameters, for any other policy of a learner, and for a simulator.

    Args:
        model: The model, `Simulator` or Gymnasium environment that the policy is for.
        policy: A policy in any form that `grade` takes, except an `Agent`. A function can be saved only as a table.
        path: The file. An earlier one is replaced only once the new one is complete.
        whole: Skip the table, which has no action in a situation that the model cannot produce.

    Raises:
        InputError: The policy does not fit the model, or is code that no table can hold.
        TooLargeError: The table has too many rows, or the file would be past 1 GB.

    Examples:
        >>> import refcvar
        >>> model = refcvar.load("two-arm")
        >>> refcvar.save_policy(model, refcvar.solve(model).policy, "best.csv")
        >>> refcvar.grade(model, None, "best.csv").gap
        0.0
    """
    problem = checked_problem(model, "save_policy(model, policy, path)")
    given = unfitted(problem, policy)
    as_policy(problem, given)  # It refuses a policy for a total that the problem lacks.
    content = None
    # A table would lose the policy on features, which is the one that can be played where the state is hidden.
    if isinstance(problem, Model) and not whole and not (isinstance(given, ObservedPolicy) and has_parameters(given)):
        try:
            content = _encoded(_table_text(problem, given))
        except TooLargeError:
            if not has_parameters(given):
                raise
    write_atomically(Path(path), content or _encoded(_whole_text(problem, given)))


def _table_text(model: Model, policy: Policy) -> str:
    view, playable = tracked(policy, model)
    rounds = isinstance(policy, GuaranteedPolicy) and has_parameters(policy)
    listed = tables.reached_tables(view, playable, tables.CHEAP_ROWS if rounds else tables.MOST_ROWS)
    return table_text(listed, labels_of(view))


def _whole_text(problem: Model | Simulator, policy: Policy) -> str:
    if not has_parameters(policy):
        raise InputError(
            "the policy is code, which no file holds; it can be saved only as a table, on a model and without `whole=`"
        )
    if isinstance(problem, Model) and (runs := runs_on(problem, policy)):
        check_reach(problem, runs)
        return runs_text(problem, runs)
    return json_text(problem, policy)


def _encoded(text: str) -> bytes:
    if len(content := text.encode()) > MAX_BYTES:
        raise TooLargeError(f"the policy's file would be past the limit of {MAX_BYTES:,} bytes; shorten the `horizon=`")
    return content
