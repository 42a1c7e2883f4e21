"""Sweeps over an endless model: for means, and with no discount, for tail terms too.

Budget 0 is past every level, where each penalty is linear, so it is a problem of means. Each greater budget reads only
smaller ones, but for the outcomes that spend nothing. With one penalty, one sweep serves every level.
"""

import contextlib
import math
import zlib
from collections.abc import Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.law import FAINT, TIE
from dp.methods.base import Levels, Method, Shares, Sweep, Weights
from dp.methods.paths.backward import FREE_TIE, SLOW_TIE, Job
from dp.methods.paths.exactly import ExactSweep
from dp.methods.paths.network import GainingCycleError
from dp.methods.paths.policy import mixed_policy
from dp.methods.paths.space import Paths
from dp.methods.stages import Charge, Whole
from dp.numerics.arrays import Floats, Ints
from dp.numerics.exact import Multiples
from dp.policy import Policy
from dp.programme import Programme
from dp.terms import PenaltyTerm, Term

_PRICED_TIE = 2e-14  # Between two Lagrangians. Penalties alone are tied within `TIE`.
_TRANSITION_SIZE, _VALUE_SIZE, _LAYER_SIZE, _CANDIDATE_SIZE = 0.05, 4, 20, 100  # In triples.


class _Swept(NamedTuple):
    """`values[term, budget, i]` are those of the states that were asked for."""

    values: Floats
    slopes: Floats
    choice: np.ndarray
    doubt: int


class PathMethod(Method):
    """A free level's candidates are the totals from the least to `rises[term]` units above it."""

    def __init__(
        self,
        programme: Programme,
        paths: Paths,
        rises: Mapping[Term, int] | None = None,
        around: Fraction = Fraction(0),
    ) -> None:
        super().__init__(programme, around)
        self.paths, self.limits, self._sweeps = paths, paths.limits, 0
        self.name, self.sweeps_every_level = "lattice" if self.penalties else "bellman", len(self.penalties) < 2
        for term in *self.means, *(term for term in self.penalties if paths.facing(term) < 0):
            paths.check_bounded(term.total, term.sign)
        rises = {term: (rises or {})[term] for term in self.penalties if term.has_free_level}
        tops = [
            paths.lowest + rises[term] if term in rises else self._top(term, term.fixed_level)
            for term in self.penalties
        ]
        self._check_size(max(tops) - paths.lowest if tops else 0, math.prod(1 + rise for rise in rises.values()))
        self.levels = {term: self._levels(term, rises.get(term)) for term in self.penalties}
        self._found: dict[tuple[int, Weights], np.ndarray | bytes] = {}

    def _check_size(self, budgets: int, candidates: int) -> None:
        if not self.penalties:
            return
        network, budgets = self.paths.layered, max(budgets, 0)
        depth = network.graph.spending.max(initial=0, where=network.graph.spending < budgets)
        kept = 2 * depth * len(network) + budgets * len(self.model.start)
        each = max(len(network), _TRANSITION_SIZE * len(network.graph.target)) + _LAYER_SIZE
        size = max(budgets * each, _VALUE_SIZE * kept * (1 + len(self.terms)), _CANDIDATE_SIZE * candidates)
        self.paths.check_size(size, budgets)

    def _levels(self, term: PenaltyTerm, rise: int | None) -> Levels:
        if rise is None:
            return Levels.fixed(term.fixed_level)
        facing = self.paths.facing(term)
        counts = (self.paths.lowest + np.arange(rise + 1))[::facing]
        return Levels.of(Multiples(counts, 1).times(facing * self.paths.ledger.unit), self.reference(term))

    def _top(self, term: PenaltyTerm, level: Fraction) -> int:
        """The total, in units, from which the penalty is linear."""
        count = self.paths.facing(term) * level / self.paths.ledger.unit
        return math.ceil(count) if term.slope else math.floor(count) + 1

    def top(self, candidate: int) -> int | None:
        """The total at which the candidate's budget is 0."""
        return max((self._top(term, self.level(candidate)[term]) for term in self.penalties), default=None)

    def _ends(self, candidate: int) -> tuple[list[Multiples], list[Fraction]]:
        """Each term's figure for an episode that ends with each budget, and what a unit short of budget 0 adds."""
        top, paths = self.top(candidate), self.paths
        budgets = np.arange(1 if top is None else max(top - paths.lowest, 0) + 1)
        ends, slopes = [Multiples(0 * budgets, 1)] * len(self.means), [Fraction(0)] * len(self.means)
        for term in self.penalties:
            assert top is not None
            step = paths.facing(term) * paths.ledger.unit
            ends.append(
                term.penalty(Multiples(-budgets, 1).times(step).minus(self.level(candidate)[term] - top * step))
            )
            slopes.append(term.slope * max(step, Fraction(0)))
        return ends, slopes

    def _widest(self, candidate: int) -> int:
        """The candidate whose sweep covers this one."""
        if not (self.penalties and self.sweeps_every_level):
            return candidate
        return self.shape[0] - 1 if self.paths.facing(self.penalties[0]) > 0 else 0

    def _start_budgets(self, candidate: int, *, every: bool) -> np.ndarray:
        """`[candidate, start]`."""
        if (top := self.top(candidate)) is None:
            return np.zeros((1, len(self.model.start)), np.int64)
        tops = np.array([max(top, -(2**60))])
        if every:
            tops = (tops[0] - np.arange(self.shape[0]))[:: -self.paths.facing(self.penalties[0])]
        return tops[:, None] - self.paths.ledger.least[self.model.start_states]

    def sweep(self, candidate: int, weights: Weights) -> Sweep:
        self._sweeps, candidate, every = self._sweeps + 1, self._widest(candidate), self.sweeps_every_level
        self.limits.tell(f"sweep {self._sweeps} of {len(self.paths.whole) - 1:,} states")
        budgets = self._start_budgets(candidate, every=every)
        try:
            values, slopes, choice, doubt = self._in_floats(
                candidate, np.array(weights, float), self.model.start_states
            )
            at_start = values[:, budgets.clip(min=0), np.arange(budgets.shape[1])]
            figures = (at_start - slopes[:, None, None] * budgets.clip(max=0)) @ self.model.start_probabilities
            if doubt == SLOW_TIE or not np.isfinite(figures).all():
                figures, choice = self._settled(candidate, weights, budgets, self.paths.meter(self.limits.max_size))
            elif doubt == FREE_TIE:
                with contextlib.suppress(TooLargeError):
                    figures, choice = self._settled(candidate, weights, budgets, self.paths.spare)
        except GainingCycleError as cycle:
            raise self.paths.refusal(cycle) from None
        self._keep(candidate, weights, choice)
        return Sweep(weights, 0 if every else candidate, figures)

    def _in_floats(self, candidate: int, weights: Floats, states: Ints) -> _Swept:
        """The columns are the terms, and then their weighted sum if that is none of them."""
        paths, means, priced = self.paths, len(self.means), np.flatnonzero(weights)
        mix = np.eye(len(weights)) if len(priced) < 2 else np.vstack([np.eye(len(weights)), weights])
        first = len(weights) if len(priced) > 1 else int(priced.sum())
        tie = _PRICED_TIE if weights[:means].any() else TIE
        ends, exact_slopes = self._ends(candidate)
        at_end, slopes = mix @ np.array([end.floats for end in ends]), mix @ np.array(exact_slopes, float)
        floors, costs = np.where(mix[:, :means].any(axis=1), 0.0, FAINT), mix[:, :means] @ self.step_costs
        linear = costs + np.outer(slopes, paths.mean_spending) if slopes.any() else costs
        bottom, paths.choices, doubt = paths.whole.least(
            linear, paths.choices, first=first * bool(linear[first].any()), tie=tie, floors=floors
        )
        network = paths.layered if self.penalties else paths.whole
        in_whole, nodes = np.r_[0, paths.whole.node[network.state[1:]]], network.node[states]
        bottom, choice = np.ascontiguousarray(bottom[:, in_whole] + at_end[:, :1]), network.no_choices(at_end.shape[1])
        choice[0], seen = paths.choices[in_whole], np.empty((len(mix), 1, len(nodes)))
        if len(choice) > 1:
            ring = network.ring(len(mix), len(choice) - 1)
            job = Job(network.pair_costs(costs), ring, bottom, slopes, floors, first, 0, tie)
            seen, later_doubt = network.sweep(job, at_end, nodes, choice)
            doubt = max(doubt, later_doubt)
        seen[:, 0] = bottom[:, nodes]
        return _Swept(seen[: len(weights)], slopes[: len(weights)], choice, doubt)

    def values(self, candidate: int, weights: Sequence[float]) -> tuple[Floats, float]:
        """The least weighted sum at each `[budget, state]`, and what a unit short of budget 0 adds."""
        budgets = len(self._ends(candidate)[0][0])
        self.limits.check(_VALUE_SIZE * budgets * len(self.model.states) * (1 + len(weights)), "a table of values")
        swept = self._in_floats(candidate, prices := np.array(weights, float), np.arange(len(self.model.states)))
        return np.tensordot(prices, swept.values, 1), float(prices @ swept.slopes)

    def exactly(self, candidate: int, weights: Weights, charge: Charge) -> ExactSweep:
        ends, slopes = self._ends(candidate)
        charge(len(ends) * len(ends[0]))
        at_end, prices = np.array([end.fractions() for end in ends]).T, np.array(list(map(Fraction, weights)))

        def costs() -> Whole:
            return np.array([self.paths.exact_costs(term.total, term.sign) for term in self.means]).T

        network = self.paths.layered if self.penalties else self.paths.whole
        return ExactSweep(self.paths, network, costs, prices, at_end, np.array(slopes), charge)

    def exact_figures(self, sweep: ExactSweep, budgets: np.ndarray) -> Whole:
        """`[term, candidate]`."""
        starts = self.model.start.items()
        at = (sum(p * sweep.at(x, b) for (x, p), b in zip(starts, own, strict=True)) for own in budgets.tolist())
        return np.array(list(at)).T

    def exact_sweep(self, candidate: int, weights: Weights, charge: Charge) -> tuple[Sweep, np.ndarray]:
        """With its choices, for this candidate alone."""
        try:
            sweep = self.exactly(candidate, weights, charge)
        except GainingCycleError as cycle:
            raise self.paths.refusal(cycle) from None
        figures = self.exact_figures(sweep, self._start_budgets(candidate, every=False))
        return Sweep(weights, candidate, figures), sweep.choice

    def _settled(self, candidate: int, weights: Weights, budgets: np.ndarray, charge: Charge) -> tuple[Floats, Any]:
        sweep = self.exactly(candidate, weights, charge)
        if np.abs(figures := self.exact_figures(sweep, budgets)).max() > 1e300:
            raise TooLargeError("episodes last so long that their totals are past 1e300; give a `horizon=`")
        rounded = figures.astype(float)
        return np.where((figures > 0) & (rounded < FAINT), FAINT, rounded), sweep.choice

    def _keep(self, candidate: int, weights: Weights, choice: np.ndarray) -> None:
        """A second sweep might settle a tie the other way. All but the latest are packed, since they change seldom."""
        if isinstance(latest := self._found.get(key := next(reversed(self._found), (0, ()))), np.ndarray):
            self._found[key] = zlib.compress(latest.data, 1) if latest.nbytes > 2**20 else latest
        self._found.pop((candidate, weights), None)
        self._found[candidate, weights] = choice

    def policy(self, candidate: int, shares: Shares) -> Policy:
        like = (self.paths.layered if self.penalties else self.paths.whole).no_choices(0)
        kept = (self._found[self._widest(candidate), weights] for weights, _ in shares)
        tables = [
            np.frombuffer(zlib.decompress(one), like.dtype).reshape(-1, like.shape[1])
            if isinstance(one, bytes)
            else one
            for one in kept
        ]
        return self.mixture(candidate, tables, [share for _, share in shares])

    def mixture(self, candidate: int, tables: list[np.ndarray], shares: list[Any]) -> Policy:
        top = self.top(candidate)
        top = None if top is None else max(top, self.paths.lowest)
        rows = slice(None if top is None else top - self.paths.lowest + 1)
        return mixed_policy(self.paths, top, [table[rows] for table in tables], list(map(float, shares)))

    @cached_property
    def step_costs(self) -> Floats:
        return np.array([self.paths.mean_costs(term.total, term.sign) for term in self.means])

    @cached_property
    def cancelling(self) -> Floats:
        """With no discount, ten times the fewest steps stand for the most."""
        if self.model.discount < 1:
            return super().cancelling
        both_ways = np.minimum(self.step_costs.max(axis=1), -self.step_costs.min(axis=1)).clip(min=0)
        steps = 10 * self.paths.least_mean(np.ones(self.step_costs.shape[1])) if both_ways.any() else 0
        return np.r_[2 * both_ways * steps, np.zeros(len(self.penalties))]
