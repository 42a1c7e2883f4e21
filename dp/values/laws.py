"""The law of what is still to come, discounted to its own step: forwards from one situation, or backwards for many."""

import dataclasses
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dp.evaluate import checked, evaluate
from dp.law import TIE, Law
from dp.model import Model
from dp.numerics.arrays import Floats, Ints, distinct, expand
from dp.numerics.exact import joined
from dp.policy import Policy, Situations
from dp.relabel import labels_of
from dp.unroll import check_size
from dp.values.future import ZERO, Roots, answers, future, has_no_future


class _Resumed(Policy):
    """A policy for episodes that begin at `step` with `spent`, and with `action` if there is one."""

    def __init__(self, model: Model, policy: Policy, step: int, spent: Fraction, action: int | None) -> None:
        self.model, self.policy, self.step, self.spent, self.action = model, policy, step, spent, action
        self.reads_step, self.reads_spent = policy.reads_step or action is not None, policy.reads_spent
        self.labels = labels_of(model)

    def __call__(self, step: int, state: Ints, spent: Floats) -> Floats:
        """Only a policy that does not read `spent` is asked without its exact value."""
        return self.at(step, Situations(state, np.zeros_like(state), ZERO))

    def at(self, step: int, situations: Situations) -> Floats:
        model = self.model
        if self.action is not None and not step:
            return np.eye(len(model.actions))[np.full(len(situations), self.action)]
        levels = situations.levels.times(model.discount**self.step).minus(-self.spent)
        here = Situations(situations.state, situations.level, levels)
        given = answers(model, self.policy, self.step + step, here)
        # A shortest path is also asked where it may not go. Elsewhere, a refusal should name the true step.
        return given if model.is_shortest_path else checked(model, self.step + step, here.state, here.spent, given)


def law_from(
    model: Model, policy: Policy, total: tuple[str, int], step: int, state: int, spent: Fraction,
    action: int | None, limit: int,
) -> Law:  # fmt: skip
    """Of a total with this name and sign."""
    if model.ends[state] or step == model.horizon:
        return Law(ZERO, [1], total[1])
    rest = dataclasses.replace(model, start={state: Fraction(1)}, horizon=model.horizon and model.horizon - step)
    return evaluate(rest.viewed(constraint=total), _Resumed(model, policy, step, spent, action), limit=limit).law


class Laws(NamedTuple):
    """`chances[row, i]` is that of `atoms[i]`. Atoms increase."""

    chances: sparse.csr_array
    atoms: Floats

    def quantiles(self, levels: Floats) -> tuple[Floats, Floats]:
        """`[row, level]`: the least and the greatest `z` with `P(J < z) <= level <= P(J <= z)`. NaN if unknown."""
        counts = np.diff(self.chances.indptr)
        low, high = np.full((2, len(counts), len(levels)), np.nan)
        for count in np.unique(counts[counts > 0]).tolist():  # Each row is summed alone, so that no rounding carries.
            rows = np.flatnonzero(counts == count)
            entries = self.chances.indptr[rows, None] + np.arange(count)
            below, atoms = np.cumsum(self.chances.data[entries], axis=1), self.atoms[self.chances.indices[entries]]
            for column, level in enumerate(levels):
                for ends, edge in ((low, level * (1 - TIE)), (high, level * (1 + TIE))):
                    ends[rows, column] = atoms[np.arange(len(rows)), (below[:, :-1] < edge).sum(axis=1)]
            is_lost = np.isnan(below[:, -1])
            low[rows[is_lost]] = high[rows[is_lost]] = np.nan
        return low, high


def laws_at(
    model: Model, policy: Policy, total: str, roots: Roots, *, by_action: bool, every_action: bool, limit: int
) -> Iterator[tuple[int, Laws]]:
    """For each step, from the last: a row for each root, or for each root and action. A row with no law holds NaN."""
    t, actions, (amounts, amount) = model.transitions, len(model.actions), model.costs(total, 1).levels
    layers = future(model, policy, roots, spend=policy.reads_spent, every_action=every_action, limit=limit)
    going, work = len(layers[-1].arrivals.going), 0
    later, atoms = sparse.csr_array(np.ones((going, 1))), ZERO
    for layer in reversed(layers):
        step, going, size = layer.step, len(layer.arrivals.going), len(layer.here)
        choice, outcome = expand(t.first_outcome, layer.pair)
        # Two more rows, for an episode that is over and for one of which nothing can be said.
        first = np.r_[later.indptr, later.nnz + np.array([1, 2])].astype(np.int64)
        column, chance = np.r_[later.indices, len(atoms), len(atoms)], np.r_[later.data, 1, np.nan]
        row = np.minimum(layer.arrivals.place, going)
        row[(first[row + 1] == first[row]) | has_no_future(model, step + 1)[t.next_state[outcome]]] = going + 1
        work += (entries := int((first[row + 1] - first[row]).sum()))
        check_size(max(work // 12, 2 * entries), limit, step)  # Only one step is held at a time.
        (edge, entry), atoms = expand(first, row), joined([atoms, ZERO])
        sums, place = distinct(amount[outcome][edge] * len(atoms) + column[entry], len(amounts) * len(atoms))
        atoms, rank = (
            atoms.take(sums % len(atoms)).times(model.discount).plus(amounts.take(sums // len(atoms))).distinct()
        )
        slot = layer.source * actions + t.action[layer.pair]
        cells = t.probability[outcome][edge] * chance[entry], (slot[choice][edge], rank[place])
        after, played = sparse.csr_array(cells, (size * actions, len(atoms))), layer.share > 0
        mixing = sparse.csr_array((layer.share[played], (layer.source[played], slot[played])), (size, size * actions))
        here = mixing @ after
        if len(layer.roots):
            own = (
                after[(layer.roots[:, None] * actions + np.arange(actions)).ravel()] if by_action else here[layer.roots]
            )
            yield step, Laws(own.sorted_indices(), atoms.floats)
        later = here[layer.carried]
