"""A model from a table of outcomes."""

import unicodedata
from collections.abc import Collection, Sequence
from pathlib import Path

from dp.arrays import Ints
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
    if "idoutcome" in sheet.cells and len(sheet.labels("idoutcome")[0]) > 1:
        raise InputError(f"{sheet.name} stacks several models through its idoutcome column; keep the rows of one")
    totals = chosen_totals(sheet.cells)
    if not totals:
        raise InputError(f"{sheet.name} has no cost or reward column; add one for the objective")
    states, (state, next_state) = sheet.labels("state", "next_state")
    _check_spelling(sheet, states, state, next_state)
    actions, (action,) = sheet.labels("action")
    probability, *values = sheet.numbers("probability", *totals)
    return from_columns(
        states, actions, state, action, next_state, probability, *values, objective=totals[0], name=sheet.name
    )


def chosen_totals(given: Collection[str]) -> list[str]:
    """The objective, then the constraint if it is another total; nothing if there is no objective.

    The constraint is on `constraint_cost`; else on `cost` if there is also a `reward`; else on the objective.
    """
    totals = [name for name in ("reward", "cost", "constraint_cost") if name in given]
    if len(totals) == 3:
        totals.remove("cost")
    return [] if totals == ["constraint_cost"] else totals


def _check_spelling(sheet: Sheet, states: Sequence[str], state: Ints, next_state: Ints) -> None:
    """A mistyped next state has no rows, so it would silently end the episode."""
    with_rows = int(state.max()) + 1  # Labels are numbered as they first appear, the state column first.
    ends = {_spelling(states[end]): end for end in range(with_rows, len(states))}
    for label in states[:with_rows] if ends else ():
        if (end := ends.get(_spelling(label))) is not None:
            raise sheet.error(
                int((next_state == end).argmax()),
                f"next_state {states[end]!r} has no rows but looks like the state {label!r}; "
                "spell them alike, or give the end state a name of its own",
            )


def _spelling(label: str) -> str:
    """What is left without letter case, spaces, the way letters are stored, and a final '.0' or '.'."""
    return "".join(unicodedata.normalize("NFKC", label).casefold().split()).removesuffix(".0").removesuffix(".")
