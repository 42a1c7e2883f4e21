"""A policy's runs on a model: checked against it without a walk, and reduced to the steps at which they change."""

import dataclasses
from typing import NamedTuple

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.evaluate.stepping import Decisions
from dp.law import SUM_TOLERANCE
from dp.model import Model
from dp.numerics.arrays import Ints, expand, offsets
from dp.policy import Labels, Policy
from dp.relabel import labels_of, places
from dp.runs import Runs
from dp.thresholds import RunsPolicy, in_runs, last_step

MOST_ENTRIES = 100_000_000


class Spans(NamedTuple):
    """From step `first[i]` to just before `end[i]`, `state[i]` has the same runs. They are sorted by state and step."""

    state: Ints
    first: Ints
    end: Ints


def runs_on(model: Model, policy: Policy) -> RunsPolicy | None:
    """A copy in the model's numbering, with no runs where the model cannot play them. None if it has no runs."""
    own = policy.labels or labels_of(model)
    if (found := in_runs(policy, len(own.states))) is None:
        return None
    runs, states = found.runs, len(model.states)
    step, state = np.divmod(runs.row, runs.states)
    state_place = places(model.state_index, own.states)
    state, action = state_place[state], places(model.action_index, own.actions)[runs.action]
    run = np.cumsum((np.diff(runs.row, prepend=-1) != 0) | (np.diff(runs.start, prepend=0) != 0)) - 1
    sums_to_one = np.abs(np.bincount(run, runs.probability)[run] - 1) <= SUM_TOLERANCE
    sound = (state >= 0) & (action >= 0) & model.legal[state, action] & (runs.probability >= 0) & sums_to_one
    kept, row = np.flatnonzero(~np.isin(runs.row, runs.row[~sound])), step * states + state
    kept = kept[np.lexsort((action[kept], runs.start[kept], row[kept]))]
    found = found.labelled(_labels_on(model, own))
    found.runs = Runs(states, len(model.actions), row[kept], runs.start[kept], action[kept], runs.probability[kept])
    return found


def _labels_on(model: Model, own: Labels) -> Labels:
    """A default total's name is dropped where another stands in for it."""
    stands_in = own.default and own.total is not None and not model.has_total(own.total)
    return own._replace(states=model.states, actions=model.actions, total=None if stands_in else own.total)


def check_reach(model: Model, policy: RunsPolicy) -> None:
    """Each state that any of the runs can lead to must have runs itself. Budgets are not followed."""
    runs, last, state, settled = policy.runs, last_step(policy), model.start_states, model.ends.copy()
    for step in range(model.horizon or last + len(settled)):
        if not len(state := np.unique(state[~settled[state]])):
            return
        settled[state] = step >= last
        place, entry = _entries(runs, min(step, last) * runs.states + state)
        played = np.zeros((len(state), runs.actions))
        np.add.at(played, (place, runs.action[entry]), runs.probability[entry])
        if not (answered := played.any(axis=1)).all():
            label = str(model.states[state[answered.argmin()]])
            raise InputError(f"the policy can reach step {step}, state {label!r} but has no action there; add one")
        state = model.transitions.next_state[Decisions.of(model, state, played).moves(model).outcome]


def spans_of(runs: Runs) -> Spans:
    rows, first, count = np.unique(runs.row, return_index=True, return_counts=True)
    step, state = np.divmod(rows, runs.states)
    order = np.lexsort((step, state))
    step, state, first, count = step[order], state[order], first[order], count[order]
    alike = 1 + np.flatnonzero((np.diff(state) == 0) & (np.diff(step) == 1) & (np.diff(count) == 0))
    place, entry = _entries(runs, rows[order][alike])
    before = entry + (first[alike - 1] - first[alike])[place]
    differs = np.any([part[entry] != part[before] for part in (runs.start, runs.action, runs.probability)], axis=0)
    opens = np.ones(len(rows), np.bool_)
    opens[alike] = np.bincount(place, differs, len(alike)) > 0
    return Spans(state[opens], step[opens], step[np.roll(opens, -1)] + 1)


def at_first_steps(runs: Runs, spans: Spans) -> Runs:
    """Only the rows with which the spans begin."""
    rows = np.sort(spans.first * runs.states + spans.state)
    return _copied(runs, rows, rows)


def at_every_step(runs: Runs, spans: Spans) -> Runs:
    """The reverse."""
    rows, steps = spans.first * runs.states + spans.state, spans.end - spans.first
    if steps.astype(float) @ np.bincount(_entries(runs, rows)[0], minlength=len(rows)) > MOST_ENTRIES:
        raise TooLargeError(f"the policy has over {MOST_ENTRIES:,} runs in all its steps; check its column step")
    first = offsets(steps)
    span, index = expand(first, np.arange(len(rows)))
    target = rows[span] + (index - first[span]) * runs.states
    order = np.argsort(target)
    return _copied(runs, rows[span][order], target[order])


def _copied(runs: Runs, source: Ints, target: Ints) -> Runs:
    place, entry = _entries(runs, source)
    return dataclasses.replace(
        runs, row=target[place], start=runs.start[entry], action=runs.action[entry], probability=runs.probability[entry]
    )


def _entries(runs: Runs, rows: Ints) -> tuple[Ints, Ints]:
    """Every entry of the given rows, as (position in `rows`, entry)."""
    ends = np.searchsorted(runs.row, np.column_stack([rows, rows + 1]).ravel())
    return expand(ends, 2 * np.arange(len(rows)))
