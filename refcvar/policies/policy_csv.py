"""Formats 1 and 2: a policy as a table of `state, action, probability`, with `step` and `spent` if it reads them."""

import contextlib
import csv
import hashlib
import io
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import repeat

import numpy as np

from dp.errors import InputError, NeverEndsError, TooLargeError
from dp.evaluate import Walk, reached_states
from dp.law import SUM_TOLERANCE
from dp.model import Model
from dp.model.build import encode
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.exact import Column, Multiples, as_text
from dp.policy import Labels, Policy, Situations, Table, TablePolicy, is_stationary
from dp.relabel import labels_of, places
from proofs_check import checker
from refcvar.files import FORMULA_STARTS
from refcvar.readers.sheet import Sheet

REQUIRED = ("state", "action", "probability")
COLUMNS = ("step", "state", "spent", "action", "probability", "total", "format")
_LONGEST_LABEL, _LONGEST_TYPED_NUMBER = 100_000, 100
_MOST_STEPS = 1_000_000  # Of a table by step, where episodes have no last one.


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


def table_text(policy: TablePolicy, labels: Labels) -> str:
    """Format 2 is for a `spent` that is not the default total, which a reader of format 1 would misread."""
    named = policy.reads_spent and labels.total is not None
    listed = {"step": policy.reads_step, "spent": policy.reads_spent, "total": named}
    columns, text = [name for name in COLUMNS if listed.get(name, True)], io.StringIO()
    states, actions = (np.array([*map(label_cell, names)], object) for names in (labels.states, labels.actions))
    total, number = label_cell(labels.total), 2 if named and not labels.default else 1
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    for step, table in enumerate(policy.tables):
        assert table
        here, (node, action) = table.situations, np.nonzero(table.probabilities)
        totals = np.array([as_text(level) for level in here.levels.fractions()], object)
        if max(map(len, totals)) > csv.field_size_limit():
            raise TooLargeError(
                f"at step {step} an exact total is too long for a CSV cell, and the policy was not saved; "
                "shorten the `horizon=`, or give a `discount=` with fewer digits"
            )
        shares = [repr(share).removesuffix(".0") for share in table.probabilities[node, action].tolist()]
        cells: dict[str, Iterable[object]] = {
            "step": repeat(step), "state": states[here.state[node]], "spent": totals[here.level[node]],
            "action": actions[action], "probability": shares, "total": repeat(total), "format": repeat(number),
        }  # fmt: skip
        writer.writerows(zip(*(cells[name] for name in columns), strict=False))
    return text.getvalue()


def read_table(model: Model, sheet: Sheet, *, needs_total: bool) -> Policy:
    filled = [name for name in ("step", "spent") if any(map(str.strip, sheet.cells.get(name, ())))]
    long = long_totals(sheet.cells["spent"]) if "spent" in filled else None
    names = ["probability", *(name for name in filled if name == "step" or not long)]
    numbers = dict(zip(names, sheet.numbers(*names), strict=True))
    policy = _policy(model, sheet, numbers, numbers["spent"].levels if "spent" in numbers else long)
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


def long_totals(cells: Sequence[str]) -> tuple[Multiples, Ints] | None:
    """Exact totals, as they are saved, can have more digits or be larger than any number that a model may hold."""
    if max(map(len, cells)) <= _LONGEST_TYPED_NUMBER:
        return None
    written, index = encode(cells)
    if not all(re.fullmatch(checker.NUMBER, cell) for cell in written):
        return None
    levels, rank = Multiples.of(map(checker.number, written)).distinct()
    return levels, rank[index]


def require(sheet: Sheet, good: Bools, problem: str) -> None:
    """`problem` may name the cells of the first bad row, as in `{state!r}`."""
    if not good.all():
        row = int(good.argmin())
        raise sheet.error(row, problem.format_map({name: cells[row] for name, cells in sheet.cells.items()}))


def indices(sheet: Sheet, column: str, labels: Sequence[Hashable], index_of: Callable[[Hashable], int]) -> Ints:
    """A cell is a label as it is saved, or else one that the model knows."""
    known = {spell(label): index for spell in (str, label_cell) for index, label in enumerate(labels)}
    written, code = encode(sheet.cells[column])
    found = np.array([known.get(cell, known.get(cell.strip(), -1)) for cell in written], np.int64)
    found[found < 0] = places(index_of, [written[cell].strip() for cell in np.flatnonzero(found < 0)])
    found = found[code]
    require(sheet, found >= 0, f"the model has no {column} {{{column}!r}}; use the labels of the model")
    return found


def _policy(model: Model, sheet: Sheet, numbers: dict[str, Column], spent: tuple[Multiples, Ints] | None) -> Policy:
    state = indices(sheet, "state", model.states, model.state_index)
    action = indices(sheet, "action", model.actions, model.action_index)
    share, zeros = numbers["probability"].floats, np.zeros_like(state)
    step = numbers["step"].floats if "step" in numbers else zeros
    levels, level = spent or (Multiples(zeros[:1], 1), zeros)
    require(sheet, (step >= 0) & (step % 1 == 0), "step is {step!r}; give a whole number, counted from 0")
    first, situation = grouped(step, state, level)
    check_shares(model, sheet, situation, state, action, share)
    probabilities = np.zeros((len(first), len(model.actions)))
    probabilities[situation, action] = share
    tables = _tables(step[first], Situations(state[first], level[first], levels), probabilities, model)
    return TablePolicy(tables, len(model.actions), reads_step="step" in numbers, reads_spent=spent is not None)


def grouped(*keys: np.ndarray) -> tuple[Ints, Ints]:
    """A row for each distinct key, in sorted order, and the place of every row's key among them."""
    order = np.lexsort(keys[::-1])
    opens = np.r_[True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0)]
    group = np.empty_like(order)
    group[order] = opens.cumsum() - 1
    return order[opens], group


def check_shares(model: Model, sheet: Sheet, situation: Ints, state: Ints, action: Ints, share: Floats) -> None:
    """Each situation's rows must be a distribution over its state's actions, or all 0."""
    require(sheet, share >= 0, "probability is {probability!r}; give a number from 0 to 1")
    playable = model.legal[state, action] | model.ends[state] | (share == 0)
    require(sheet, playable, "state {state!r} has no action {action!r}; remove the row")
    first, group = grouped(situation, action)
    repeats = "state {state!r} has action {action!r} twice; remove one, or tell them apart by step or spent"
    require(sheet, first[group] == np.arange(len(group)), repeats)
    total = np.bincount(situation, share)[situation]
    sound = (np.abs(total - 1) <= SUM_TOLERANCE * (1 + 1e-6)) | (total == 0)
    problem = f"the probabilities of state {{state!r}} sum to {total[sound.argmin()]:.9g} here; make them sum to 1"
    require(sheet, sound, problem)


def _tables(step: np.ndarray, situations: Situations, probabilities: Floats, model: Model) -> list[Table | None]:
    tables: list[Table | None] = []
    for now in range(min(int(step[-1]) + 1, _MOST_STEPS if model.is_shortest_path else model.clock.steps())):
        rows = slice(*np.searchsorted(step, np.array([now, now + 1], step.dtype)))
        used, level = np.unique(situations.level[rows], return_inverse=True)
        here = Situations(situations.state[rows], level, situations.levels.take(used))
        tables.append(Table(here, probabilities[rows]) if len(here) else None)
    return tables


def _check_reach(model: Model, policy: Policy) -> None:
    if is_stationary(policy):
        reached_states(model, policy)
    else:
        with contextlib.suppress(NeverEndsError):  # Grading reports that.
            Walk.sparing(model, policy).to_the_end()
