"""A model from a table of outcomes."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from dp.errors import InputError, NoObjectiveError
from dp.model import Model
from dp.model.build import from_table
from dp.model.labels import heading_key
from dp.model.totals import Source
from refcvar.readers.headings import check_headings
from refcvar.readers.sheet import Sheet, read_sheet

REQUIRED = ("state", "action", "next_state", "probability")
ROLES = ("reward", "cost", "constraint_cost")
_STANDARD = {heading_key(name): name for name in (*REQUIRED, *ROLES, "idoutcome")} | {
    "idstatefrom": "state",
    "idaction": "action",
    "idstateto": "next_state",
}


def read_model(path: Path, chosen: Mapping[str, str], **options: Any) -> Model:
    return model_from_sheet(read_sheet(path, column_names(chosen), REQUIRED), chosen, **options)


def column_names(chosen: Mapping[str, str]) -> dict[str, str]:
    """The columns that are read at once, by the keys of their headings. `chosen` gives a column for some `ROLES`."""
    for role, name in chosen.items():
        if not isinstance(name, str):
            raise InputError(f"{role} is {name!r}; give the heading of a column")
    return {heading_key(name): name for name in chosen.values()} | _STANDARD


def columns_in_roles(source: str, headings: Sequence[object], chosen: Mapping[str, str]) -> dict[str, str]:
    """The column of the objective and then any of the constraint, by role. A chosen objective replaces the table's."""
    names = column_names(chosen)
    present = {names.get(heading_key(heading)) for heading in headings}
    listed = ", ".join(map(repr, dict.fromkeys(filter(None, map(_total_name, headings))))) or "it has none"
    for name in chosen.values():
        if names[heading_key(name)] not in present - set(REQUIRED):
            raise InputError(f"{source} has no total {name!r}; choose from its other columns ({listed})")
    open_roles = [role for role in (ROLES[2:] if chosen_totals(chosen) else ROLES) if role not in chosen]
    check_headings(source, headings, names, [role for role in open_roles if role not in present])
    given = {role: role for role in open_roles if role in present} | dict(chosen)
    if not chosen_totals(given):
        raise NoObjectiveError(
            f"{source} has no cost or reward column; add one, or give a `cost=` to minimise or a `reward=` to "
            f"maximise, from its other columns ({listed})"
        )
    return {role: names[heading_key(given[role])] for role in chosen_totals(given)}


def model_from_sheet(sheet: Sheet, chosen: Mapping[str, str], **options: Any) -> Model:
    """`options` are those of `Model.with_options`."""
    roles = columns_in_roles(sheet.name, sheet.headings, chosen)
    if "idoutcome" in sheet.cells and len(sheet.labels("idoutcome")[0]) > 1:
        raise InputError(f"{sheet.name} stacks several models through its idoutcome column; keep the rows of one")
    states, (state, next_state) = sheet.labels("state", "next_state")
    actions, (action,) = sheet.labels("action")
    read, written = ("probability", *roles.values()), list(map(_total_name, sheet.headings))
    by_key, keys = {heading_key(name): name for name in written} | _STANDARD, list(map(heading_key, roles.values()))
    names = [by_key[key] for key in keys]
    others = {name: position for position, name in enumerate(written) if name and heading_key(name) not in keys}
    totals: dict[str, Source] = {**sheet.later_numbers(others, read)}
    totals |= {name: f"{sheet.name} has two columns {name!r}; remove one" for name in others if written.count(name) > 1}
    return from_table(
        states, actions, state, action, next_state, *sheet.numbers(*read),
        objective=next(iter(roles)), name=sheet.name, names=names, totals=totals, error=sheet.error, **options,
    )  # fmt: skip


def _total_name(heading: object) -> str:
    """Empty for a column that cannot be a total."""
    return "" if _STANDARD.get(heading_key(heading)) in REQUIRED else str(heading).strip()


def chosen_totals(given: Collection[str]) -> list[str]:
    """The objective, then the constraint if it is another total; nothing if there is no objective.

    The constraint is on `constraint_cost`; else on `cost` if there is also a `reward`; else on the objective.
    """
    totals = [name for name in ROLES if name in given]
    if len(totals) == 3:
        totals.remove("cost")
    return [] if totals == ["constraint_cost"] else totals
