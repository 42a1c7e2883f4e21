"""A policy from a table of `state, action, probability`, with `step` and `spent` where it reads them."""

import hashlib
import os
import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

import numpy as np

from dp.errors import InputError
from dp.evaluate import Walk, reached_states
from dp.law import SUM_TOLERANCE
from dp.model import Model
from dp.model.build import encode
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.exact import Column, Multiples
from dp.policy import Labels, Policy, Situations, Table, TablePolicy, is_stationary
from dp.relabel import labels_of, places
from proofs_check import checker
from refcvar.files import FORMULA_STARTS
from refcvar.readers.sheet import Sheet, read_sheet

# Format 2 is for a `spent` that is not the default total, which a reader of format 1 would misread.
FORMATS = 1, 2
REQUIRED = ("state", "action", "probability")
_OPTIONAL = ("step", "spent", "format")
_LONGEST_LABEL, _LONGEST_TYPED_NUMBER = 100_000, 100


def label_cell(label: Hashable) -> str:
    """An apostrophe shields text that would be run as a formula, or lose its spaces or its own apostrophe.

    What a CSV reader would alter or refuse is escaped or shortened. No other label has an apostrophe before `<...>`.
    """
    text = str(label)
    if len(text) > _LONGEST_LABEL or re.search("[\0\r\ud800-\udfff]", text):
        escaped = ascii(text)
        if len(escaped) > _LONGEST_LABEL:
            escaped = f"{escaped[:60]}... {hashlib.sha256(escaped.encode()).hexdigest()}"
        return f"'<{escaped}>"
    fragile = text.startswith((*FORMULA_STARTS, "'")) or text != text.strip() or not text
    return f"'{text}" if fragile and not re.fullmatch(r"-[0-9]+(\.[0-9]+)?", text) else text


def load_policy(model: Model, path: str | os.PathLike[str]) -> Policy:
    """Read a policy file for `model`. It must have an answer in every situation that it can reach."""
    if not isinstance(model, Model):
        raise InputError(f"the model is a {type(model).__name__}; call load_policy(model, path)")
    sheet = read_sheet(Path(path), {name: name for name in (*REQUIRED, *_OPTIONAL, "total")}, REQUIRED)
    filled = [name for name in _OPTIONAL if any(map(str.strip, sheet.cells.get(name, ())))]
    needs_total = "format" in filled and _format(sheet) == 2
    long_totals = _long_totals(sheet) if "spent" in filled else None
    names = ["probability", *(name for name in filled if name == "step" or (name == "spent" and not long_totals))]
    numbers = dict(zip(names, sheet.numbers(*names), strict=True))
    policy = _policy(model, sheet, numbers, numbers["spent"].levels if "spent" in numbers else long_totals)
    try:
        policy = policy.labelled(_labels(model, sheet, needs_total))
        _check_reach(model, policy)
    except InputError as error:
        raise type(error)(f"{sheet.name}: {error}") from None
    return policy


def _labels(model: Model, sheet: Sheet, needs_total: bool) -> Labels:
    """In format 1, `spent` is the default total, unless the column `total` names one that the model has."""
    cells = {cell.strip() for cell in set(sheet.cells.get("total", ()))} - {""}
    labels = labels_of(model.viewing or model)
    if len(cells) == 1:
        return labels._replace(total=cells.pop().removeprefix("'"), default=not needs_total)
    if needs_total:
        raise InputError("format 2 needs a column `total` with one name: that of the total in `spent`")
    return labels


def _long_totals(sheet: Sheet) -> tuple[Multiples, Ints] | None:
    """Exact totals, as they are saved, can have more digits or be larger than any number that a model may hold."""
    if max(map(len, sheet.cells["spent"])) <= _LONGEST_TYPED_NUMBER:
        return None
    written, index = encode(sheet.cells["spent"])
    if not all(re.fullmatch(checker.NUMBER, cell) for cell in written):
        return None
    levels, rank = Multiples.of(map(checker.number, written)).distinct()
    return levels, rank[index]


def _require(sheet: Sheet, good: Bools, problem: str) -> None:
    """`problem` may name the cells of the first bad row, as in `{state!r}`."""
    if not good.all():
        row = int(good.argmin())
        raise sheet.error(row, problem.format_map({name: cells[row] for name, cells in sheet.cells.items()}))


def _format(sheet: Sheet) -> int:
    written, index = encode(sheet.cells["format"])
    known = {str(number): number for number in FORMATS}
    formats = np.array([known.get(re.sub(r"[.,]0*$", "", cell.strip() or "1"), 0) for cell in written])
    _require(sheet, formats[index] > 0, "the format is {format!r}, and this refcvar reads 1 and 2; upgrade refcvar")
    return int(formats.max())


def _indices(sheet: Sheet, column: str, labels: Sequence[Hashable], index_of: Callable[[Hashable], int]) -> Ints:
    """A cell is a label as it is saved, or else one that the model knows."""
    known = {spell(label): index for spell in (str, label_cell) for index, label in enumerate(labels)}
    written, code = encode(sheet.cells[column])
    found = np.array([known.get(cell, known.get(cell.strip(), -1)) for cell in written], np.int64)
    found[found < 0] = places(index_of, [written[cell].strip() for cell in np.flatnonzero(found < 0)])
    found = found[code]
    _require(sheet, found >= 0, f"the model has no {column} {{{column}!r}}; use the labels of the model")
    return found


def _policy(model: Model, sheet: Sheet, numbers: dict[str, Column], spent: tuple[Multiples, Ints] | None) -> Policy:
    state = _indices(sheet, "state", model.states, model.state_index)
    action = _indices(sheet, "action", model.actions, model.action_index)
    share, zeros = numbers["probability"].floats, np.zeros_like(state)
    step = numbers["step"].floats if "step" in numbers else zeros
    levels, level = spent or (Multiples(zeros[:1], 1), zeros)
    _require(sheet, (step >= 0) & (step % 1 == 0), "step is {step!r}; give a whole number, counted from 0")
    _require(sheet, share >= 0, "probability is {probability!r}; give a number from 0 to 1")
    playable = model.legal[state, action] | model.ends[state] | (share == 0)
    _require(sheet, playable, "state {state!r} has no action {action!r}; remove the row")
    first, situation = _grouped(step, state, level)
    probabilities = _probabilities(sheet, situation, action, share, len(model.actions))
    tables = _tables(step[first], Situations(state[first], level[first], levels), probabilities, model)
    return TablePolicy(tables, len(model.actions), reads_step="step" in numbers, reads_spent=spent is not None)


def _grouped(*keys: np.ndarray) -> tuple[Ints, Ints]:
    """A row for each distinct key, in sorted order, and the place of every row's key among them."""
    order = np.lexsort(keys[::-1])
    opens = np.r_[True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)]
    group = np.empty_like(order)
    group[order] = opens.cumsum() - 1
    return order[opens], group


def _probabilities(sheet: Sheet, situation: Ints, action: Ints, share: Floats, actions: int) -> Floats:
    first, group = _grouped(situation, action)
    repeats = "state {state!r} has action {action!r} twice; remove one, or tell them apart by step or spent"
    _require(sheet, first[group] == np.arange(len(group)), repeats)
    total = np.bincount(situation, share)[situation]
    sound = (np.abs(total - 1) <= SUM_TOLERANCE * (1 + 1e-6)) | (total == 0)
    problem = f"the probabilities of state {{state!r}} sum to {total[sound.argmin()]:.9g} here; make them sum to 1"
    _require(sheet, sound, problem)
    probabilities = np.zeros((situation.max() + 1, actions))
    probabilities[situation, action] = share
    return probabilities


def _tables(step: np.ndarray, situations: Situations, probabilities: Floats, model: Model) -> list[Table | None]:
    tables: list[Table | None] = []
    for now in range(min(int(step[-1]) + 1, model.clock.steps())):
        rows = slice(*np.searchsorted(step, np.array([now, now + 1], step.dtype)))
        used, level = np.unique(situations.level[rows], return_inverse=True)
        here = Situations(situations.state[rows], level, situations.levels.take(used))
        tables.append(Table(here, probabilities[rows]) if len(here) else None)
    return tables


def _check_reach(model: Model, policy: Policy) -> None:
    if is_stationary(policy):
        reached_states(model, policy)
    else:
        Walk.sparing(model, policy).to_the_end()
