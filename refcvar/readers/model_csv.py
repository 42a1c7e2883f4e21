"""A model from a table of outcomes."""

from pathlib import Path

from dp.build import from_columns
from dp.errors import InputError
from dp.model import Model
from refcvar.readers.sheet import Sheet, column_key, read_sheet

REQUIRED = ("state", "action", "next_state", "probability")
_OPTIONAL = ("cost", "reward", "constraint_cost", "idoutcome")
COLUMN_NAMES = {column_key(name): name for name in REQUIRED + _OPTIONAL} | {
    "idstatefrom": "state",
    "idaction": "action",
    "idstateto": "next_state",
}


def read_model(path: Path) -> Model:
    return model_from_sheet(read_sheet(path, COLUMN_NAMES, REQUIRED))


def model_from_sheet(sheet: Sheet) -> Model:
    """The constraint is on `constraint_cost`; else on `cost` if there is also a `reward`; else on the objective."""
    if "idoutcome" in sheet.cells and len(sheet.labels("idoutcome")[0]) > 1:
        raise InputError(f"{sheet.name} stacks several models through its idoutcome column; keep the rows of one")
    totals = [name for name in ("reward", "cost", "constraint_cost") if name in sheet.cells]
    if len(totals) == 3:
        totals.remove("cost")
    if totals[:1] not in (["reward"], ["cost"]):
        raise InputError(f"{sheet.name} has no cost or reward column; add one for the objective")
    states, (state, next_state) = sheet.labels("state", "next_state")
    actions, (action,) = sheet.labels("action")
    probability, *values = sheet.numbers("probability", *totals)
    return from_columns(
        states, actions, state, action, next_state, probability, *values, objective=totals[0], name=sheet.name
    )
