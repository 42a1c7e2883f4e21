"""Reading a policy file. Its content says which format it has, whatever its name."""

import dataclasses
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from dp.errors import InputError
from dp.model import Model
from dp.model.build import encode
from dp.numerics.exact import Number
from dp.policy import Policy
from refcvar.gym.library import is_environment
from refcvar.gym.wrapping import as_problem, labelling_model
from refcvar.policies import policy_csv, runs_csv
from refcvar.readers.headings import find_columns
from refcvar.readers.sheet import Sheet, parse_sheet, read_text
from refcvar.simulators.base import Simulator

if TYPE_CHECKING:
    from gymnasium import Env

_CSV_FORMATS = 1, 2, runs_csv.FORMAT


def load_policy(
    model: "Model | Simulator | Env", path: str | os.PathLike[str], *, features: Callable[..., Any] | None = None
) -> Policy:
    """Read a policy file. Its content says which format it has, whatever its name.

    Args:
        model: The model, `Simulator` or Gymnasium environment to play it on.
        path: The file.
        features: No file holds code. If the policy's `features` were a function of yours, give it again.

    Returns:
        A policy with the same mean, law and guarantee as the one that was saved.

    Raises:
        InputError: The file is damaged, does not fit the model, or has no action somewhere that the policy can go.

    Examples:
        >>> import refcvar
        >>> model = refcvar.load("two-arm")
        >>> refcvar.save_policy(model, {"start": "safe"}, "policy.csv")
        >>> refcvar.evaluate(model, refcvar.load_policy(model, "policy.csv")).mean
        2.0
    """
    problem, path = checked_problem(model, "load_policy(model, path)"), Path(path)
    text = read_text(path)
    if re.match(r'\s*\{\s*("|$)', text):
        from refcvar.policies.policy_json import read_json  # It brings in the learners.

        return read_json(problem, path.name, text, features)
    if (labelled := labelling_model(problem)) is None:
        raise InputError(
            f"{path.name} is no policy for a simulator, which has no labels for a table to name; "
            "give the model, or save the policy for the simulator"
        )
    sheet = parse_sheet(path.name, text, {name: name for name in policy_csv.COLUMNS}, policy_csv.REQUIRED)
    if (number := _format(sheet)) != runs_csv.FORMAT:
        return policy_csv.read_table(labelled, sheet, needs_total=number == 2)
    # Only now, since an older table may use these headings for notes.
    columns = find_columns(sheet.headings, {name: name for name in runs_csv.COLUMNS})
    cells = {name: sheet.cells.get(name) or sheet.store(position)() for name, position in columns.items()}
    return runs_csv.read_runs(labelled, dataclasses.replace(sheet, cells=cells))


def checked_problem(given: "Model | Simulator | Env", call: str, discount: Number | None = None) -> Model | Simulator:
    if not (isinstance(given, Model | Simulator) or is_environment(given)):
        raise InputError(f"the model is a {type(given).__name__}; call {call}")
    return as_problem(given, discount)


def _format(sheet: Sheet) -> int:
    written, index = encode(sheet.cells.get("format", [""]))
    known = {str(number): number for number in _CSV_FORMATS}
    formats = np.array([known.get(re.sub(r"[.,]0*$", "", cell.strip() or "1"), 0) for cell in written])
    problem = "the format is {format!r}, and this refcvar reads 1, 2 and 3 as CSV; upgrade refcvar"
    policy_csv.require(sheet, formats[index] > 0, problem)
    return int(formats.max())
