"""A model from a PRISM, JANI or DRN file."""

import dataclasses
from collections.abc import Mapping
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.model import Model, Start
from dp.model.build import from_columns
from dp.model.totals import Source, Total
from dp.model.valuations import Valuations
from dp.numerics.arrays import Ints
from dp.numerics.exact import Column, whole
from dp.progress import Tell
from refcvar.readers.model_csv import chosen_totals
from refcvar.readers.sheet import MAX_BYTES
from refcvar.readers.storm.messages import STEPS, Coded, Request, Tables
from refcvar.readers.storm.process import run_storm

SUFFIXES = (".prism", ".nm", ".pm", ".jani", ".drn")
OPTIONS = ("cost", "reward", "constraint_cost", "target", "constants", "max_states")
MAX_STATES = 3_000_000
_MOST_LABELS_AT_ONCE = 10_000


def read_storm(
    path: Path,
    start: Start | None,
    tell: Tell,
    target: str | None = None,
    constants: str | Mapping[str, Any] | None = None,
    max_states: int = MAX_STATES,
    **structures: str,
) -> Model:
    """Finish it with `Model.with_options`, and give that the `start`.

    `cost`, `reward` and `constraint_cost` name reward structures, and act as in a CSV.
    """
    structures = {role: name for role, name in structures.items() if name is not None}
    for option, text in {**structures, "target": "" if target is None else target}.items():
        if not isinstance(text, str):
            raise InputError(f"{option} is {text!r}; give text")
    if path.stat().st_size > MAX_BYTES:
        raise TooLargeError(f"{path.name} is past the size limit of {MAX_BYTES:,} bytes; give a smaller model")
    roles = chosen_totals(structures)
    names = [structures[role] for role in roles]
    constants = dict(constants) if isinstance(constants, Mapping) else constants
    built = run_storm(Request(path, constants, target, names, whole(max_states, "max_states")), tell)
    tell(f"checking {len(built.target):,} states and {len(built.choice):,} outcomes")
    model = _model(built, path.name, roles[0], names, target is not None)
    initial = np.flatnonzero(built.initial)
    if start is None and len(initial) != 1:
        raise InputError(f"{path.name} has {len(initial)} initial states; give a `start=` such as {model.states[0]!r}")
    dead_ends = () if target is None else tuple(np.flatnonzero(model.ends & ~built.target).tolist())
    known_start = {int(initial[0]): Fraction(1)} if start is None else model.start
    return dataclasses.replace(model, start=known_start, dead_ends=dead_ends)


def _model(built: Tables, name: str, objective: str, names: list[str], has_target: bool) -> Model:
    totals: dict[str, Source] = {
        structure: paid if isinstance(paid, str) else partial(_column, paid, built.choice, name)
        for structure, paid in built.payments.items()
    }
    state = built.state[built.choice]
    chosen = {
        structure: Total(totals.pop(structure)).column for structure in dict.fromkeys(names) if structure in totals
    }
    if STEPS in names and STEPS not in chosen:
        chosen[STEPS] = Column.ones(len(state)) if has_target else _steps_to_an_end(built, state, [*chosen.values()])
    labels = Valuations(built.variables or {"": np.arange(len(built.target))})
    return from_columns(
        labels if len(labels) > _MOST_LABELS_AT_ONCE else tuple(labels), built.action.values,
        state, built.action.code[built.choice], built.next_state,
        _column(built.probability, slice(None), name), *(chosen[structure] for structure in names),
        objective=objective, name=name, names=names, totals=totals,
    )  # fmt: skip


def _steps_to_an_end(built: Tables, state: Ints, others: list[Column]) -> Column:
    """1 a decision. With no target, a state that can only stay put for free is still an end, and so counts nothing."""
    matters = np.any([built.next_state != state, *(column.floats != 0 for column in others)], axis=0)
    goes_on = np.bincount(state[matters], minlength=len(built.target)) > 0
    return Column.of([0, 1], STEPS).take(goes_on[state].astype(np.int64))


def _column(coded: Coded, rows: Ints | slice, source: str) -> Column:
    return Column.of(coded.values, f"a number in {source}").take(coded.code[rows])
