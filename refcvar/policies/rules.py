"""A policy as rules that a person can read, such as "worn: repair while spent < 41.5, else run"."""

import contextlib
import math
from itertools import groupby
from typing import NamedTuple

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.model import Model
from dp.numerics.exact import as_text, whole
from dp.policy import Policy, has_budget
from dp.relabel import labels_of, tracked
from dp.runs import RoundedPolicy
from dp.thresholds import RunsPolicy, last_step
from refcvar.learners.tabular.policy import SolvedPolicy
from refcvar.policies.forms import PolicyLike, unfitted
from refcvar.policies.runs import check_reach, runs_on, spans_of
from refcvar.policies.tables import CHEAP_ROWS, MOST_ROWS, reached_tables

_MOST_LINES, _MOST_RUNS = 30, 6


class Rule(NamedTuple):
    """What `state` does from step `first` to just before `end`."""

    state: int
    first: int
    end: int
    clauses: tuple[str, ...]


def rules(model: Model, policy: PolicyLike, step: int | str | None = None) -> str:
    """A policy in words, such as "worn, step 5: run while spent < 3.5, else repair". The first clause that fits
    applies.

    Rules speak only of the totals that the policy can have at that step, and a cut lies about midway between two. A
    bounded answer's policy keeps its own rounded count of `spent`, so play it with a `Controller`. A learner's policy
    or a function is listed by the situations that it reaches.

    Args:
        model: The model.
        policy: A policy in any form that `grade` takes, except an `Agent`.
        step: A step, from 0, for all of its rules, or "all". By default, the 30 earliest rules, with long ones cut.

    Returns:
        A line for each state and stretch of steps.

    Raises:
        InputError: There is no model, or the policy's situations cannot be listed.

    Examples:
        >>> import refcvar
        >>> print(refcvar.rules(refcvar.load("two-arm"), {"start": "safe"}))
        start: safe
    """
    if not isinstance(model, Model):
        raise InputError(f"the model is a {type(model).__name__}, and rules need labels; call rules(model, policy)")
    chosen = None if step in (None, "all") else whole(step, "step", least=0)
    playable, notes = _as_runs(model, unfitted(model, policy))
    found = _merged(_rules(model, playable, chosen))
    if not found:
        return f"The policy makes no decision at step {chosen}."
    # The step is named where it tells a state's rules apart.
    several = np.bincount([rule.state for rule in found]) > 1
    shown = found if step is not None else sorted(sorted(found, key=lambda rule: rule.first)[:_MOST_LINES])
    lines, is_cut = [], len(shown) < len(found)
    for state, first, end, clauses in shown:
        if step is None and len(clauses) > _MOST_RUNS:
            clauses, is_cut = (*clauses[: _MOST_RUNS - 2], f"... ({len(clauses)} runs) ...", clauses[-1]), True
        steps = f", {_steps(first, end, last_step(playable))}" if several[state] else ""
        lines.append(f"{_name(model.states[state])}{steps}: {', '.join(clauses)}")
    if is_cut:
        notes.append(f'These are {len(shown):,} of {len(found):,} rules, in short. Give a `step=`, or `step="all"`.')
    return "\n".join([*lines, *_meaning_of_spent(model, playable), *notes])


def _as_runs(model: Model, policy: Policy) -> tuple[RunsPolicy, list[str]]:
    """Where it is cheap, an exact policy is walked, which leaves out the situations that it never comes to."""
    own, notes = runs_on(model, policy), []
    if isinstance(policy, SolvedPolicy) and policy.fallback.states.table is not None:
        labels = policy.labels or labels_of(model)
        # The estimate has one more state, in which its episodes end.
        own = runs_on(model, policy.solved.labelled(labels._replace(states=(*labels.states, object()))))
        notes = ["Where the learner's estimate has no rule, it plays a policy that it keeps on a grid of budgets."]
        if not policy.fallback.reads_spent and model.is_shortest_path:
            notes = ["Where the learner's estimate has no rule, it takes a way to the end that it has seen."]
    if not isinstance(own, RoundedPolicy):
        view, playable = tracked(policy, model)
        with contextlib.suppress(TooLargeError):
            listed = reached_tables(view, playable, CHEAP_ROWS if own else MOST_ROWS)
            own, notes = runs_on(model, listed.labelled(labels_of(view))), []
    if own is None:
        raise TooLargeError(
            "the policy is not stored as rules, and it reaches too many situations to list; give a short `horizon=`"
        )
    if not notes:
        check_reach(model, own)
    return own, notes


def _rules(model: Model, policy: RunsPolicy, step: int | None) -> list[Rule]:
    runs, spans, last = policy.runs, spans_of(policy.runs), last_step(policy)
    end = np.minimum(spans.end, model.longest_episode or last + 1)
    if step is None:
        kept = spans.first < end
    else:
        kept = (spans.first <= min(step, last)) & (min(step, last) < end) & (step < (model.longest_episode or math.inf))
    state, first, end = spans.state[kept], spans.first[kept], end[kept]
    row = first * runs.states + state
    entries = np.searchsorted(runs.row, np.column_stack([row, row + 1]))
    is_timed = last > 0 or model.longest_episode == 1  # Otherwise the rules of step 0 are those of every step.
    return [
        Rule(x, begins, ends, _clauses(model, policy, slice(*own), is_timed and (ends == 1 or step == 0)))
        for x, begins, ends, own in zip(state.tolist(), first.tolist(), end.tolist(), entries.tolist(), strict=True)
    ]


def _clauses(model: Model, policy: RunsPolicy, entries: slice, at_start: bool) -> tuple[str, ...]:
    runs, plays = policy.runs, list[tuple[int, str]]()
    columns = (column[entries].tolist() for column in (runs.start, runs.action, runs.probability))
    for start, group in groupby(zip(*columns, strict=True), key=lambda entry: entry[0]):
        shares = [(_name(model.actions[action]), share) for _, action, share in group]
        mixed = " or ".join(f"{name} ({_percent(share)})" for name, share in shares)
        plays.append((start, mixed if len(shares) > 1 else shares[0][0]))
    if at_start:  # Nothing has been spent.
        now = 0 if isinstance(policy, RoundedPolicy) else np.searchsorted(policy.cuts.floats, 0, "right")
        plays = [play for play in plays if play[0] <= now][-1:]
    plays = [next(alike) for _, alike in groupby(plays, key=lambda play: play[1])]
    ends = [start for start, _ in plays[1:]]
    clauses = [f"{play} while {_before(policy, end)}" for (_, play), end in zip(plays, ends, strict=False)]
    return (*clauses, "else " * bool(clauses) + plays[-1][1])


def _before(policy: RunsPolicy, start: int) -> str:
    if not isinstance(policy, RoundedPolicy):
        return f"spent < {as_text(policy.cuts.fraction(start - 1))}"
    # A count of rewards rises as they fall. These digits tell any two counts apart.
    unit, sign = policy.rounding.unit, policy.rounding.sign
    cut = round(sign * unit * (start - 0.5), math.ceil(-math.log10(unit / 2)))
    return f"spent {'<' if sign > 0 else '>'} {repr(float(cut) + 0.0).removesuffix('.0')}"


def _percent(share: float) -> str:
    """A share that is not 1 never prints as 100%."""
    digits = 4 + int(-math.log10(max(1 - share, 1e-12)))
    return f"{100 * share:.{digits}g}%"


def _name(label: object) -> str:
    text = str(label)
    return text if text and text.isprintable() and text == text.strip() else repr(text)


def _merged(found: list[Rule]) -> list[Rule]:
    """Rules that read the same are one, even across steps at which the state is not reached."""
    groups = (list(alike) for _, alike in groupby(found, key=lambda rule: (rule.state, rule.clauses)))
    return [alike[0]._replace(end=alike[-1].end) for alike in groups]


def _steps(first: int, end: int, last: int) -> str:
    if end > last:
        return f"from step {first}"
    return f"step {first}" if end == first + 1 else f"steps {first} to {end - 1}"


def _meaning_of_spent(model: Model, policy: RunsPolicy) -> list[str]:
    if not has_budget(policy):
        return []
    assert policy.labels
    name, base = tracked(policy, model)[0].constraint_name, model.viewing or model
    turned = policy.labels.total is None and policy.labels.sign != base.constraint_sign
    discount = policy.rounding.discount if isinstance(policy, RoundedPolicy) else float(model.discount)
    total = f"{'minus ' * turned}the {name} so far" + f", with step k weighted by {discount!r}^k" * (discount < 1)
    if not isinstance(policy, RoundedPolicy):
        return [f"spent is {total}."]
    return [
        f"spent is the policy's own count of {total}.",
        f"It rounds each step to units of {policy.rounding.unit:.6g}, and is held within limits. The guarantee is "
        "for that count, which refcvar.Controller keeps, and not for the true total.",
    ]
