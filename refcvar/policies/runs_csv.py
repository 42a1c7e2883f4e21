"""Format 3: a policy as runs of `spent`, or of a rounded count of it, at the steps where a state's runs change."""

import csv
import dataclasses
import io
from collections.abc import Sequence

import numpy as np

from dp.errors import InputError
from dp.model import Model
from dp.model.build import encode
from dp.numerics.arrays import Bools, Floats, Ints
from dp.numerics.exact import Multiples, as_text
from dp.policy import Labels
from dp.relabel import labels_of, tracked
from dp.runs import LOWEST, RoundedPolicy, Rounding, Runs
from dp.thresholds import RunsPolicy, ThresholdPolicy, last_step
from refcvar.policies.policy_csv import check_shares, grouped, indices, label_cell, long_totals, require
from refcvar.policies.runs import MOST_ENTRIES, Spans, at_every_step, at_first_steps, check_reach, spans_of
from refcvar.readers.sheet import Sheet

FORMAT = 3
_RULES, _LIMITS = ("step", "state", "from", "action", "probability"), ("low", "high")
COLUMNS = (*_RULES, *_LIMITS, "format", "rows", "total", "sign", "unit", "discount")


def runs_text(model: Model, policy: RunsPolicy) -> str:
    """A row of settings, a row for each step of a rounding, and then the runs. A row stops at its last cell."""
    assert policy.labels
    rules, total = _rule_rows(model, policy), policy.labels.total
    settings = {"total": "" if total is None else label_cell(total), "sign": policy.labels.sign}
    limits: list[Sequence[object]] = []
    if isinstance(policy, RoundedPolicy):
        rounding = policy.rounding
        settings |= {"unit": float(rounding.sign * rounding.unit), "discount": float(rounding.discount)}
        ends = zip(rounding.low.tolist(), rounding.high.tolist(), strict=True)
        limits = [(step, "", "", "", "", low, high) for step, (low, high) in enumerate(ends)]
    settings = {"format": FORMAT, "rows": 1 + len(limits) + len(rules[0]), **settings}
    columns, text = _RULES + _LIMITS * isinstance(policy, RoundedPolicy), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerows([[*columns, *settings], [*[""] * len(columns), *settings.values()], *limits])
    writer.writerows(zip(*rules, strict=True))
    return text.getvalue()


def _rule_rows(model: Model, policy: RunsPolicy) -> list[Sequence[object]]:
    """By column. Where a state's runs stop, a row without an action says so."""
    spans, states = spans_of(policy.runs), len(model.states)
    runs = at_first_steps(policy.runs, spans)
    stops = np.setdiff1d((spans.end * states + spans.state)[spans.end <= last_step(policy)], runs.row)
    where = np.searchsorted(runs.row, stops)
    row, action = np.insert(runs.row, where, stops), np.insert(runs.action, where, -1)
    start, probability = np.insert(runs.start, where, LOWEST), np.insert(runs.probability, where, 0)
    (starts, start), (shares, share) = (np.unique(column, return_inverse=True) for column in (start, probability))
    cuts = starts[1:].tolist()
    if isinstance(policy, ThresholdPolicy):
        cuts = [as_text(cut) for cut in policy.cuts.take(starts[1:] - 1).fractions()]
    return [
        (row // states).tolist(),
        _cells([*map(label_cell, model.states)], row % states),
        _cells(["", *cuts], start),
        _cells([*map(label_cell, model.actions), ""], action),
        _cells([repr(one).removesuffix(".0") for one in shares.tolist()], share),
    ]


def _cells(texts: Sequence[object], index: Ints) -> list[object]:
    return np.array(texts, object)[index].tolist()


def read_runs(model: Model, sheet: Sheet) -> RunsPolicy:
    filled = {name: _filled(sheet, name) for name in ("step", "state", "from", "action", "format", *_LIMITS)}
    is_rule, is_limit = filled["state"], filled["low"] | filled["high"]
    require(sheet, is_rule | is_limit | filled["format"], "state is empty; fill it in")
    settings = _rows(sheet, np.flatnonzero(filled["format"])[:1])
    if (rows := _setting(settings, "rows")) != len(sheet.lines):
        raise InputError(
            f"{sheet.name} has {len(sheet.lines):,} rows and says that it has {rows:,.0f}; "
            "if it was cut short, save it again, and if you edited it, correct the cell under rows"
        )
    if not is_rule.any():
        raise InputError(f"{sheet.name} has no row with a state; save the policy again")
    rules = _rows(sheet, is_rule, ("step", "state", "from", "action", "probability"))
    rounded = is_limit.any() or _filled(settings, "unit").any()
    rounding = _rounding(settings, _rows(sheet, is_limit, ("step", *_LIMITS))) if rounded else None
    policy = _policy(model, rules, filled["from"][is_rule], filled["action"][is_rule], rounding)
    policy = policy.labelled(_labels(model, settings))
    try:
        check_reach(tracked(policy, model)[0], policy)
    except InputError as error:
        raise InputError(f"{sheet.name}: {error}") from None
    return policy


def _filled(sheet: Sheet, column: str) -> Bools:
    written, index = encode(sheet.cells.get(column, [""] * len(sheet.lines)))
    return np.array([bool(cell.strip()) for cell in written])[index]


def _rows(sheet: Sheet, chosen: Bools | Ints, columns: Sequence[str] = COLUMNS) -> Sheet:
    """Part of a sheet, in which a missing column is an empty one."""
    empty = [""] * len(sheet.lines)
    cells = {name: np.array(sheet.cells.get(name, empty), object)[chosen].tolist() for name in columns}
    return dataclasses.replace(sheet, cells=cells, lines=np.asarray(sheet.lines)[chosen])


def _setting(settings: Sheet, name: str) -> float:
    return float(settings.numbers(name)[0].floats[0])


def _labels(model: Model, settings: Sheet) -> Labels:
    require(settings, np.array([abs(sign := _setting(settings, "sign")) == 1]), "sign is {sign!r}; give 1 or -1")
    labels, total = labels_of(model.viewing or model), settings.cells["total"][0].strip().removeprefix("'")
    return labels._replace(sign=int(sign), total=total or None, default=total in ("", labels.total))


def _whole(sheet: Sheet, column: str, numbers: Floats) -> Ints:
    good = (numbers % 1 == 0) & (np.abs(numbers) <= -LOWEST)
    require(sheet, good, f"{column} is {{{column}!r}}; give a whole number of 18 digits at most")
    return numbers.astype(np.int64)


def _rounding(settings: Sheet, limits: Sheet) -> Rounding:
    unit, discount = (float(column.floats[0]) for column in settings.numbers("unit", "discount"))
    require(settings, np.array([abs(unit) > 1e-300]), "unit is {unit!r}; give a number other than 0")
    require(settings, np.array([0 < discount <= 1]), "discount is {discount!r}; give a number above 0 and at most 1")
    require(settings, np.array([len(limits.lines) > 0]), "there is a unit, but no step has its low and high; add them")
    step, low, high = (_whole(limits, name, limits.numbers(name)[0].floats) for name in ("step", *_LIMITS))
    order = np.argsort(step, kind="stable")
    require(limits, step == np.argsort(order), "step is {step!r}; give low and high once for each step from 0")
    require(limits, low <= high, "low is {low!r}, which is above high; swap them")
    return Rounding(abs(unit), discount, 1 if unit > 0 else -1, low[order], high[order])


def _policy(model: Model, rules: Sheet, has_start: Bools, has_action: Bools, rounding: Rounding | None) -> RunsPolicy:
    starts = np.where(has_start, np.array(rules.cells["from"], object), "0").tolist()
    numeric = dataclasses.replace(rules, cells={**rules.cells, "from": starts})
    long = None if rounding else long_totals(starts)
    steps, shares, *written = numeric.numbers("step", "probability", *["from"] * (long is None))
    step, share = _whole(rules, "step", steps.floats), shares.floats
    most = rounding.steps if rounding else MOST_ENTRIES
    require(rules, (step >= 0) & (step <= most), f"step is {{step!r}}; give one from 0 to {most}")
    last, start, cuts = most if rounding else int(step.max()), np.full(len(step), LOWEST), Multiples.of([])
    if rounding:
        start[has_start] = _whole(rules, "from", written[0].floats)[has_start]
    else:
        levels, level = long or written[0].levels
        used, rank = np.unique(level[has_start], return_inverse=True)
        cuts, start[has_start] = levels.take(used), rank + 1

    state, action = indices(rules, "state", model.states, model.state_index), np.full(len(step), -1)
    action[has_action] = indices(_rows(rules, has_action, ["action"]), "action", model.actions, model.action_index)
    require(rules, has_action | (share == 0), "action is empty; fill it in, or give a probability of 0")
    run, (first, span) = grouped(step, state, start)[1], grouped(state, step)
    check_shares(model, rules, run, state, action, share)
    begun = np.bincount(span, ~has_start)[span] > 0
    require(rules, begun, "state {state!r} has no first run at step {step}; add a row whose from is empty")
    idle = (np.bincount(run, share)[run] == 0) & (np.bincount(span, share)[span] > 0)
    require(rules, ~idle, "state {state!r} has a run with no action at step {step}; give it one")

    row = step * len(model.states) + state
    order = np.lexsort((action, start, row))
    order = order[share[order] > 0]
    runs = Runs(len(model.states), len(model.actions), row[order], start[order], action[order], share[order])
    end = np.where(np.diff(state[first], append=-1) == 0, np.roll(step[first], -1), last + 1)
    playing = np.bincount(span, share) > 0
    try:
        runs = at_every_step(runs, Spans(state[first][playing], step[first][playing], end[playing]))
    except InputError as error:
        raise type(error)(f"{rules.name}: {error}") from None
    return RoundedPolicy(runs, rounding) if rounding else ThresholdPolicy(runs, cuts, last)
