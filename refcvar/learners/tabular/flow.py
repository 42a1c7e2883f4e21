"""Where a policy's episodes go along sampled transitions, and how far sampling error can move its figures.

By the delta method, the variance of an estimated figure is a sum over pairs of a state and an action:

    Var[ sum over steps and budgets of  occupation * (payment + next value) ] / tries

The variance is over the pair's outcomes. The start is one more pair.
"""

import math
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Floats, Ints, expand, offsets
from dp.policy import MemoryPolicy, Policy
from dp.terms import PenaltyTerm, Term
from refcvar.learners.risk import ROUNDING
from refcvar.learners.tabular.samples import END, Samples
from refcvar.simulators.base import Simulator

# Neighbouring totals are pooled to keep a pass near this many transitions.
_WORK, _FEWEST_TOTALS, _ENDING_TOTALS = 1_000_000, 8, 2000
_NEGLIGIBLE = 1e-12


class Evidence(NamedTuple):
    """`samples` give each pair's outcomes, and its figures rest on `tries[pair]` draws. `starts` are as in `Batch`.

    The samples' `cost` is the total whose mean is bounded, if one is.
    An episode is followed for `steps` steps, and one that outlasts them pays `rest` more.
    """

    samples: Samples
    tries: Floats
    starts: Floats
    steps: int
    rest: float


class Layer(NamedTuple):
    """One step's situations, with `spent` as a cost, and the policy's `probabilities` there."""

    state: Ints
    spent: Floats
    mass: Floats
    probabilities: Floats


class Moves(NamedTuple):
    """What can happen next: from which situation, by which sample, with what chance of its action, and the total."""

    source: Ints
    sample: Ints
    chosen: Floats
    spent: Floats


class Flow:
    """The `policy` is asked with the numbers of states. An action that has no samples ends the episode."""

    def __init__(self, simulator: Simulator, evidence: Evidence, policy: Policy) -> None:
        self.evidence, self.sign, self.discount = evidence, simulator.constraint_sign, float(simulator.discount)
        self.samples = _with_every_pair(evidence.samples, len(evidence.tries))
        self._first = offsets(np.bincount(self.samples.pair))
        self._chance = self.samples.seen / np.bincount(self.samples.pair, self.samples.seen)[self.samples.pair]
        self.layers: list[Layer] = []
        self._targets: list[np.ndarray] = []  # For each move, its situation in the next layer, or END.
        self._endings = [(np.zeros(1), evidence.starts[-1:] / evidence.starts.sum())]
        self._follow(policy)

    def _follow(self, policy: Policy) -> None:
        starts, steps = self.evidence.starts, self.evidence.steps
        state = np.flatnonzero(starts[:-1])
        spent, mass = np.zeros(len(state)), starts[state] / starts.sum()
        memory = np.full(len(state), policy.first_memory if isinstance(policy, MemoryPolicy) else 0.0)
        for step in range(steps):
            if not len(state):
                return
            self.layers.append(Layer(state, spent, mass, policy.recall(step, state, memory)))
            source, sample, chosen, spent = self._moves(step)
            state, mass = self.samples.next_state[sample], mass[source] * chosen * self._chance[sample]
            on = (state != END) & (mass > _NEGLIGIBLE) & (step + 1 < steps)
            ended = _neighbours(spent[~on], _ENDING_TOTALS)
            self._endings.append((_pooled(spent[~on], mass[~on], ended), np.bincount(ended, mass[~on])))

            source, sample, state, spent, mass = (column[on] for column in (source, sample, state, spent, mass))
            work = len(np.unique(state)) * len(on) / len(self.layers[-1].state) * steps
            total = _neighbours(spent, max(int(_WORK / max(work, 1)), _FEWEST_TOTALS))
            _, first, group = np.unique(state * len(on) + total, return_index=True, return_inverse=True)
            self._targets.append(np.full(len(on), END, np.int32))
            self._targets[-1][on] = group
            state, spent = state[first], _pooled(spent, mass, group)
            if isinstance(policy, MemoryPolicy):
                paid = self.sign * self.samples.constraint[sample]
                memory = _pooled(policy.remember(step, memory[source], paid), mass, group)
            else:
                memory = self.sign * spent
            mass = np.bincount(group, mass)

    def _moves(self, step: int) -> Moves:
        state, spent, _, probabilities = self.layers[step]
        node, action = np.nonzero(probabilities)
        choice, sample = expand(self._first, state[node] * probabilities.shape[1] + action)
        spent = spent[node[choice]] + self.discount**step * self.samples.constraint[sample]
        if step + 1 == self.evidence.steps:
            spent += self.evidence.rest * (self.samples.next_state[sample] != END)
        return Moves(node[choice], sample, probabilities[node, action][choice], spent)

    def plays(self, step: int) -> Floats:
        """The chance of each `[state, action]` at a step."""
        state, _, mass, probabilities = self.layers[step]
        table = np.zeros((len(self.evidence.starts) - 1, probabilities.shape[1]))
        np.add.at(table, state, mass[:, None] * probabilities)
        return table

    def standard_error(self, term: Term, nu: float | None = None) -> float:
        """Of a mean of the samples' `cost`, or of a tail of their constraint cost. `nu` is a cost: the VaR if None."""
        level = self._level(term) if nu is None or not term.has_free_level else nu
        samples, tries, starts = self.samples, np.maximum(self.evidence.tries, 1), self.evidence.starts
        effect, played = np.zeros((2, len(samples.pair)))
        values: Floats = np.zeros(0)
        for step in reversed(range(len(self.layers))):
            (source, sample, chosen, spent), target = self._moves(step), self._targets[step]
            after = np.where(target == END, self._penalty(term, spent, level), np.append(values, 0)[target])
            if not isinstance(term, PenaltyTerm):
                after += self.discount**step * samples.cost[sample]
            occupation = self.layers[step].mass[source] * chosen
            effect += np.bincount(sample, occupation * after, len(effect))
            played += np.bincount(sample, occupation, len(effect))
            values = np.bincount(source, chosen * self._chance[sample] * after, len(self.layers[step].state)).astype(
                float
            )
        variance = _variances(samples.pair, self._chance, effect) @ (1 / tries)
        first = np.append(values, self._penalty(term, np.zeros(1), level))
        law = np.append(starts[:-1][starts[:-1] > 0], starts[-1]) / starts.sum()
        variance += _variances(np.zeros(len(law), np.int64), law, first)[0] / starts.sum()
        if not term.has_unit:
            # Each action may have a bad outcome that was too rare to be drawn. Count one, for episodes not yet lost.
            at_stake = np.bincount(samples.pair, self._chance * (played - effect))
            variance += ((at_stake / tries) ** 2).sum()
        return math.sqrt(variance) / float(term.tail)

    def _level(self, term: Term) -> float:
        if not term.has_free_level:
            return float(term.fixed_level) if isinstance(term, PenaltyTerm) else 0.0
        totals, mass = map(np.concatenate, zip(*self._endings, strict=True))
        totals = term.sign * self.sign * totals
        worst_first = np.argsort(-totals)
        within = np.searchsorted(np.cumsum(mass[worst_first]), float(term.tail) * mass.sum() * (1 - 1e-9))
        return float(totals[worst_first[within]])

    def _penalty(self, term: Term, spent: Floats, level: float) -> Floats:
        if not isinstance(term, PenaltyTerm):
            return np.zeros(len(spent))
        past = term.sign * self.sign * spent - level
        near = ROUNDING * (2 * abs(level) + np.median(np.abs(self.samples.constraint[self.samples.seen > 0])))
        return term.float_penalty(past * (np.abs(past) > near))


def _with_every_pair(samples: Samples, pairs: int) -> Samples:
    missing = np.flatnonzero(np.bincount(samples.pair, minlength=pairs) == 0)
    free = np.zeros(len(missing))
    ends = Samples(missing, np.full(len(missing), END), free, free, free + 1)
    order = np.argsort(np.append(samples.pair, missing), kind="stable")
    return Samples._make(np.concatenate(columns)[order] for columns in zip(samples, ends, strict=True))


def _neighbours(totals: Floats, most: int) -> Ints:
    """Groups numbered from 0: one for each total if they are few enough, and otherwise by rank."""
    distinct, rank = np.unique(totals, return_inverse=True)
    return rank * min(most, len(distinct)) // max(len(distinct), 1)


def _pooled(values: Floats, mass: Floats, group: Ints) -> Floats:
    """Each group's mean. That of equal values is that value, to the last digit."""
    some = np.zeros(group.max(initial=-1) + 1)
    some[group] = values
    return some + np.bincount(group, mass * (values - some[group])) / np.maximum(np.bincount(group, mass), 1e-300)


def _variances(group: Ints, chance: Floats, values: Floats) -> Floats:
    """Rounding counts as none, since the least tightening of a bound that lies on an atom can cost much."""
    apart = values - np.bincount(group, chance * values)[group]
    return np.bincount(group, chance * apart**2 * (np.abs(apart) > ROUNDING * np.abs(values))).astype(float)
