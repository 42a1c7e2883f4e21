"""A model from a table of outcomes."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

from dp.errors import InputError
from dp.model import Model
from dp.model.build import from_table
from dp.model.labels import heading_key
from refcvar.readers.headings import check_headings
from refcvar.readers.sheet import Sheet, read_sheet

REQUIRED = ("state", "action", "next_state", "probability")
_TOTALS = ("reward", "cost", "constraint_cost")
COLUMN_NAMES = {heading_key(name): name for name in (*REQUIRED, *_TOTALS, "idoutcome")} | {
    "idstatefrom": "state",
    "idaction": "action",
    "idstateto": "next_state",
}


def read_model(path: Path, **options: Any) -> Model:
    return model_from_sheet(read_sheet(path, COLUMN_NAMES, REQUIRED), **options)


def model_from_sheet(sheet: Sheet, **options: Any) -> Model:
    """`options` are those of `Model.with_options`."""
    check_headings(sheet.name, sheet.headings, COLUMN_NAMES, [name for name in _TOTALS if name not in sheet.cells])
    if "idoutcome" in sheet.cells and len(sheet.labels("idoutcome")[0]) > 1:
        raise InputError(f"{sheet.name} stacks several models through its idoutcome column; keep the rows of one")
    totals = chosen_totals(sheet.cells)
    if not totals:
        raise InputError(f"{sheet.name} has no cost or reward column; add one for the objective")
    states, (state, next_state) = sheet.labels("state", "next_state")
    actions, (action,) = sheet.labels("action")
    numbers = sheet.numbers("probability", *totals)
    model = from_table(
        states,
        actions,
        state,
        action,
        next_state,
        *numbers,
        objective=totals[0],
        name=sheet.name,
        error=sheet.error,
        **options,
    )
    unused = (str(h).strip() for h in sheet.headings if COLUMN_NAMES.get(heading_key(h)) not in (*REQUIRED, *totals))
    return dataclasses.replace(model, unused_columns=tuple(filter(None, unused)))


def chosen_totals(given: Collection[str]) -> list[str]:
    """The objective, then the constraint if it is another total; nothing if there is no objective.

    The constraint is on `constraint_cost`; else on `cost` if there is also a `reward`; else on the objective.
    """
    totals = [name for name in _TOTALS if name in given]
    if len(totals) == 3:
        totals.remove("cost")
    return [] if totals == ["constraint_cost"] else totals
