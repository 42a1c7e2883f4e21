"""An exact policy as runs of `spent`: in each step and state, only the totals at which its action changes."""

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache

import numpy as np

from dp.methods.lattice.policy import Choices, LatticePolicy
from dp.methods.paths.policy import PathPolicy
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Multiples, joined
from dp.policy import ChoicePolicy, Policy, Situations, StatePolicy, Table, TablePolicy
from dp.runs import LOWEST, RoundedPolicy, Runs

# A cut lies within half this share of a gap from its middle.
_PRECISION = Fraction(1, 20)


class ThresholdPolicy(Policy):
    """Its `runs` count how many of the increasing `cuts` are at or below `spent`. The step `last` repeats."""

    def __init__(self, runs: Runs, cuts: Multiples, last: int) -> None:
        self.runs, self.cuts, self.last = runs, cuts, last
        self.reads_step, self.reads_spent = last > 0, len(cuts) > 0
        self.changes_within = (float(cuts.floats[0]), float(cuts.floats[-1])) if len(cuts) else None

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        passed = np.where(np.isnan(spent), np.nan, np.searchsorted(self.cuts.floats, spent, "right"))
        return self.runs.probabilities(min(step, self.last), state, passed)

    def at(self, step: int, situations: Situations) -> Floats:
        cuts, levels = self.cuts, situations.levels
        passed = np.searchsorted(cuts.floats, levels.floats, "right")
        if (passed != np.searchsorted(cuts.floats, levels.floats)).any():  # Rounding keeps the order of all but ties.
            both = joined([cuts, levels]).numerators
            passed = np.searchsorted(both[: len(cuts)], both[len(cuts) :], "right")
        return self.runs.probabilities(min(step, self.last), situations.state, passed[situations.level].astype(float))


RunsPolicy = ThresholdPolicy | RoundedPolicy


def last_step(policy: RunsPolicy) -> int:
    """The step whose runs hold from then on. Where episodes have a last decision, it is the one after, with none."""
    return policy.last if isinstance(policy, ThresholdPolicy) else policy.rounding.steps


def in_runs(policy: Policy, states: int) -> RunsPolicy | None:
    """The same policy, with the same answer wherever it can be, if it is one that is stored in cells or in runs."""
    tables: Iterable[Table | None]
    if isinstance(policy, RunsPolicy):
        return policy
    if isinstance(policy, LatticePolicy | PathPolicy):
        return from_cells(policy)
    if isinstance(policy, TablePolicy):
        tables = [*policy.tables, None] if policy.reads_step else policy.tables[:1]
    elif type(policy) is StatePolicy or type(policy) is ChoicePolicy:  # A user's subclass may play otherwise.
        steps = len(policy.action if isinstance(policy, ChoicePolicy) else policy.probabilities)
        every = Situations(np.arange(states), np.zeros(states, np.int64), Multiples(np.zeros(1, np.int64), 1))
        tables = (Table(every, policy.at(step, every)) for step in range(steps))
    else:
        return None
    return _from_tables(tables, states).labelled(policy.labels)


def from_cells(policy: LatticePolicy | PathPolicy) -> ThresholdPolicy:
    if isinstance(policy, PathPolicy):
        return _from_tables([_path_edges(policy)], len(policy.node)).labelled(policy.labels)
    return _from_tables(_edges(policy.choices), len(policy.choices.lattice.model.states)).labelled(policy.labels)


def _from_tables(tables: Iterable[Table | None], states: int) -> ThresholdPolicy:
    """Neighbours that play alike are one run, and a cut lies midway between two that do not."""
    parts, cuts, cut_between, last, actions = [], list[Fraction](), cache(_between), 0, 0
    for last, table in enumerate(tables):
        if table is None:
            continue
        here, probabilities, actions = table.situations, table.probabilities, table.probabilities.shape[1]
        answered = np.flatnonzero(probabilities.any(axis=1))
        state, level, probabilities = here.state[answered], here.level[answered], probabilities[answered]
        opens = np.diff(state, prepend=-1) != 0
        changes = ~opens & (probabilities != np.roll(probabilities, 1, axis=0)).any(axis=1)
        pairs, pair = np.unique(np.column_stack([np.roll(level, 1), level])[changes], axis=0, return_inverse=True)
        cut = np.full(len(state), -1)
        cut[changes] = len(cuts) + pair.ravel()
        cuts += [cut_between(*ends, here.levels.denominator) for ends in here.levels.numerators[pairs].tolist()]
        run, action = np.nonzero(probabilities * (opens | changes)[:, None])
        parts.append((last * states + state[run], cut[run], action, probabilities[run, action]))
    row, cut, action, probability = map(np.concatenate, zip(*parts, strict=True))
    levels, rank = Multiples.of(cuts).distinct()
    runs = Runs(states, actions, row, np.append(rank + 1, LOWEST)[cut], action, probability)
    return ThresholdPolicy(runs, levels, last)


def _between(low: int, high: int, denominator: int) -> Fraction:
    """A short decimal near the middle of two totals, so that an error of floats in either does not cross it."""
    error = _PRECISION * Fraction(high - low, denominator)
    places = math.ceil(math.log10(error.denominator) - math.log10(error.numerator))
    return round(Fraction(low + high, 2 * denominator), places)


def _edges(choices: Choices) -> Iterator[Table | None]:
    """For each step, a table of each row's first cell and of the cells on either side of a change."""
    rows, mixed, lattice = choices.rows, choices.mixed.cell, choices.lattice
    sign = lattice.model.constraint_sign
    for step in range(lattice.steps):
        starts = rows.cell[rows.first[step] : rows.first[step + 1] + 1]
        if len(starts) == 1:
            break
        usual = choices.usual[starts[0] : starts[-1]]
        changed = starts[0] + np.flatnonzero(usual[1:] != usual[:-1])
        shared = mixed[slice(*np.searchsorted(mixed, starts[[0, -1]]))]
        near = np.concatenate([starts[:-1], changed, changed + 1, shared - 1, shared, shared + 1])
        cell = np.unique(near.clip(starts[0], starts[-1] - 1))
        row = np.searchsorted(rows.cell, cell, "right") - 1
        state, units = rows.state[row], choices.first_budget - (rows.low[row] + cell - rows.cell[row])
        order = np.lexsort((sign * units, state))
        levels, level = Multiples(sign * units[order], 1).times(lattice.unit).distinct()
        yield Table(Situations(state[order], level, levels), choices.probabilities(step, state, units)[order])
    yield None


def _path_edges(policy: PathPolicy) -> Table:
    """The same for a policy with no step."""
    (budgets, nodes), states = policy.choice.shape, np.flatnonzero(policy.node)
    changed, mixed = np.flatnonzero(policy.choice[1:] != policy.choice[:-1]), policy.mixed
    cell = np.unique(np.concatenate([np.arange(nodes), changed, changed + nodes, mixed - nodes, mixed, mixed + nodes]))
    budget, node = np.divmod(cell[(cell >= 0) & (cell < budgets * nodes) & (cell % nodes > 0)], nodes)
    state = states[np.argsort(policy.node[states])][node - 1]
    levels, level = Multiples(policy.room[state] - budget, 1).times(policy.unit).distinct()
    order = np.lexsort((level, state))
    return Table(Situations(state[order], level[order], levels), policy.at_budgets(state[order], budget[order]))
