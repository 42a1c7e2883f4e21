"""The augmented model as a checker sees it, and a proof's policies and witnesses laid out on it.

Amounts are of the tracked total, in the user's units.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from dp.methods.base import Weights
from dp.methods.paths.exactly import ExactSweep
from dp.methods.rational import RationalMethod, RationalPaths
from dp.methods.stages import Whole
from dp.model import Model
from dp.numerics.exact import Multiples
from dp.numerics.graphs import distances, owners
from dp.programme import Objective
from dp.proving.stages import Proof, Stage, tick_of, way_of
from dp.proving.witnesses import Span, Witness
from dp.terms import ChanceTerm, MeanTerm, PenaltyTerm, Term

Values = list[tuple[int, Fraction, int]]  # A state, an amount spent, and the value there.
Move = tuple[int, int, Fraction, int]  # In a step and a state, from an amount spent on, an action.


class Pass(NamedTuple):
    """Its prices are large enough for whole numbers to serve. Its box has a span for each CVaR."""

    prices: list[Fraction]
    cap: Fraction
    box: list[Span]
    shifts: list[Fraction]
    values: Values


def free_terms(sums: Sequence[Objective]) -> list[Term]:
    return list(dict.fromkeys(term for own in sums for _, term in own if term.has_free_level))


class Frame(ABC):
    """Totals count in multiples of `unit`, which points the way that they are followed. Past `cap`, no level lies."""

    least: list[list[tuple[int, Fraction]]]

    def __init__(self, proof: Proof, unit: Fraction, tick: Fraction, most: Fraction | None) -> None:
        """No total is more than `most` in the unit's direction, if episodes have a last step."""
        self.proof, self.unit, self.tick, self.way = proof, unit, tick, 1 if unit > 0 else -1
        last = proof.stages[-1]
        assert last.best
        self.model, self.best, self.nu = last.exact.model, last.best, last.exact.level(last.best.candidate)
        self.witnesses = [[*stage.witnesses, *self._past_bounds(stage)] for stage in proof.stages]
        extents = [self._extent(*both, most) for both in zip(proof.stages, self.witnesses, strict=True)]
        self.cap = max(own := self._past(self.nu.items()), *extents, key=lambda cap: self.way * cap)
        self.policy_cap = self.cap if self.model.endless else own

    def _past(self, levels: Iterable[tuple[Term, Fraction | None]]) -> Fraction:
        """The first amount that is past these levels, which are costs."""
        ticks = (math.floor(self._along(term, level) / self.tick) + 1 for term, level in levels if level is not None)
        return self.way * self.tick * max(ticks, default=0)

    def _cap_of(self, witness: Witness) -> Fraction:
        stages = self.proof.stages  # A quantile's row is stated at the next stage's threshold.
        fixed = [(t, t.fixed_level) for stage in stages for t in stage.exact.penalties if not t.has_free_level]
        return self._past(
            fixed + [(term, end) for term, span in witness.box.items() for end in (*span, *witness.others)]
        )

    def _extent(self, stage: Stage, witnesses: list[Witness], most: Fraction | None) -> Fraction:
        """Totals past it need no witness, or have one whose box is open on that side."""
        caps, axes = [self._cap_of(witness) for witness in witnesses], self._axes(stage)
        is_open = len(axes) == 1 and any(one.box[axes[0]][axes[0].sign == self.way] is None for one in witnesses)
        if most is not None and axes and not is_open:
            caps.append(self._past((t, self._along(t, Fraction(min(self._bound(stage, t), most)))) for t in axes))
        return max(caps, key=lambda cap: self.way * cap, default=Fraction(0))

    def _along(self, term: Term, level: Fraction) -> Fraction:
        return self.way * term.sign * level

    @staticmethod
    def _axes(stage: Stage) -> list[Term]:
        return free_terms([own for own, _ in stage.rows])

    def _bound(self, stage: Stage, term: Term) -> Fraction | float:
        """A level past this one breaks a row by itself."""
        bounds = (bound / own[0][0] for own, bound in stage.rows if [term] == [summand for _, summand in own])
        return min(bounds, default=math.inf) if term.sign == self.way else math.inf

    def _past_bounds(self, stage: Stage) -> Iterator[Witness]:
        """The checker sees that for itself only on the side of the cap."""
        for index, (((weight, term), *others), bound) in enumerate(stage.rows):
            if term.has_free_level and not others and term.sign != self.way:
                box: dict[Term, Span] = dict.fromkeys(self._axes(stage), (None, None))
                box[term] = (math.floor(bound / weight / self.tick) + 1) * self.tick, None
                yield Witness(tuple(Fraction(row == index) for row in range(len(stage.rows))), box, [], 0.0)

    def passes(self, number: int) -> Iterator[Pass]:
        """Those of a stage's witnesses."""
        stage = self.proof.stages[number]
        for witness in self.witnesses[number]:
            (prices, box, others, slack), shifts = witness, [Fraction(0)]
            if others:
                ((term, (level, _)),) = box.items()
                levels = [one for one in (level, *others) if one is not None]
                top = max(levels, key=lambda one, term=term: self._along(term, one))  # type: ignore[misc]
                box, shifts = {term: (top, top)}, sorted(term.sign * (top - one) for one in levels)
            priced = tuple(
                (price * weight, term)
                for price, (own, _) in zip(prices, stage.rows, strict=True)
                for weight, term in own
                if price
            )
            scale, values = self._witnessed(priced, box, slack)
            spans = [self._shown(term, box[term]) for term in self._axes(stage)]
            cap = self.cap if self.model.endless else self._cap_of(witness)
            yield Pass([price * scale for price in prices], cap, spans, shifts, values)

    def _shown(self, term: Term, span: Span) -> Span:
        """With the end that is farther from the cap first."""
        first, second = (end and term.sign * end for end in span[:: term.sign * self.way])
        return first, second

    @abstractmethod
    def _witnessed(self, priced: Objective, box: dict[Term, Span], slack: float) -> tuple[int, Values]:
        """What to multiply the prices by, and the values at the new prices."""

    @abstractmethod
    def moves(self, weights: Weights) -> Iterator[Move]:
        """Of the mixture's policy that these weights found."""

    @abstractmethod
    def attained(self, weights: Weights) -> list[tuple[int, Values]]:
        """For each row that the mixture meets, a price and that policy's values of the row's negative."""


def _denominator(priced: Objective) -> int:
    return math.lcm(*((weight / part).denominator for weight, term in priced for part in (1, term.tail)))


class FiniteFrame(Frame):
    def __init__(self, proof: Proof, exact: RationalMethod) -> None:
        self.exact, model, steps, self._way = exact, exact.model, exact.stages.steps, way_of(exact.model)
        unit = Fraction(model.constraint_sign * self._way, model.constraint_cost.levels[0].denominator)
        ends = [(step.least, step.most)[:: self._way] for step in steps]
        super().__init__(proof, unit, tick_of(model), int((self._way * ends[0][1]).max()) * exact.stages.tick)
        self._amount = cache(lambda ticks: model.constraint_sign * ticks * exact.stages.tick)
        self.least = [
            list(zip(step.state.tolist(), map(self._amount, least.tolist()), strict=True))
            for step, (least, _) in zip(steps, ends, strict=True)
        ]
        self._exactly = math.prod(step.denominator for step in steps) * Multiples.of(model.start.values()).denominator

    def _witnessed(self, priced: Objective, box: dict[Term, Span], slack: float) -> tuple[int, Values]:
        """Each step rounds away less than 1."""
        whole = _denominator(priced)
        if not slack:
            return whole * self._exactly, []
        return whole * 10 ** max(
            math.ceil(math.log10(2 * len(self.least) + 4) - math.log10(slack) - math.log10(whole)), 0
        ), []

    def moves(self, weights: Weights) -> Iterator[Move]:
        for step, states, spents, actions in self.exact.runs(self.best.candidate, weights, self._way):
            for state, spent, action in zip(states.tolist(), spents.tolist(), actions.tolist(), strict=True):
                yield step, state, self._amount(spent), action

    def attained(self, weights: Weights) -> list[tuple[int, Values]]:
        return [(_denominator(own) * self._exactly, []) for own, _ in self.proof.attained]


class EndlessFrame(Frame):
    """A state with budget `b` has spent `b` units less than the cap, less the least that it can still spend."""

    def __init__(self, proof: Proof, exact: RationalPaths) -> None:
        self.exact, self.paths, model = exact, exact.floats.paths, exact.model
        self._least, unit, lowest = np.zeros(len(model.states), np.int64), Fraction(1), 0
        if exact.penalties:
            ledger, lowest = self.paths.ledger, self.paths.lowest
            self._least, unit = ledger.least, model.constraint_sign * ledger.way * ledger.unit
        super().__init__(proof, unit, abs(unit), None)
        self._network, self._top = self.paths.layered if exact.penalties else self.paths.whole, int(self.cap / unit)
        self._budgets, self._states = max(self._top - lowest, 0) + 1, model.successors_first[0].tolist()
        self.least = [[(state, int(self._least[state]) * unit) for state in self._states]]

    def _spent(self, state: int, budget: int) -> Fraction:
        return (self._top - budget - int(self._least[state])) * self.unit

    def _swept(self, sums: Sequence[Objective], box: dict[Term, Span], choices: np.ndarray | None) -> ExactSweep:
        """A column for each sum. A policy's has one more, for its steps."""
        zeros = np.zeros(len(self.model.pair_state), object)
        costs = [
            sum((w * self.paths.exact_costs(t.total, t.sign) for w, t in own if isinstance(t, MeanTerm)), zeros)
            for own in sums
        ]
        totals = [(self._top - budget) * self.unit for budget in range(-1, self._budgets)]
        ends = [[sum((w * _penalty(t, box, total) for w, t in own), Fraction(0)) for total in totals] for own in sums]
        if choices is not None:
            costs, ends = [*costs, zeros + Fraction(1)], [*ends, [Fraction(0)] * len(totals)]
        at_end, weights = np.array(ends).T, np.ones(len(ends), object)
        parts = np.array(costs).T, weights, at_end[1:], at_end[0] - at_end[1]
        return ExactSweep(self.paths, self._network, *parts, self.exact.charge, choices)

    def _whole(self, sweep: ExactSweep, column: int, sign: int, priced: Objective) -> tuple[int, Values]:
        found = [(x, b, sweep.at(x, b)[column]) for x in self._states for b in range(self._budgets)]
        scale = math.lcm(_denominator(priced), *{value.denominator for *_, value in found})
        return scale, [
            (x, self._spent(x, b), sign * value.numerator * (scale // value.denominator)) for x, b, value in found
        ]

    def _witnessed(self, priced: Objective, box: dict[Term, Span], slack: float) -> tuple[int, Values]:
        return self._whole(self._swept([priced], box, None), 0, 1, priced)

    def _choices(self, weights: Weights) -> np.ndarray:
        """`[budget, node]`, with budgets counted from the cap."""
        table, top = self.exact.choices[self.best.candidate, weights], self.exact.floats.top(self.best.candidate)
        return table[(np.arange(self._budgets) - (self._top - (top or 0))).clip(0, len(table) - 1)]

    def moves(self, weights: Weights) -> Iterator[Move]:
        network, choices = self._network, self._choices(weights)[::-1].astype(np.int64)
        for node, row in np.argwhere(np.diff(choices.T, prepend=-1)).tolist():
            if node:
                state, pair = (
                    int(network.state[node]),
                    network.pair[network.graph.first_pair[node] + choices[row, node]],
                )
                yield 0, state, self._spent(state, self._budgets - 1 - row), int(self.model.transitions.action[pair])

    def attained(self, weights: Weights) -> list[tuple[int, Values]]:
        sums = [own for own, _ in self.proof.attained]
        sweep = self._swept(sums, {term: (nu, nu) for term, nu in self.nu.items()}, self._choices(weights))
        return [self._whole(sweep, column, -1, own) for column, own in enumerate([*sums, ()])]


def _penalty(term: Term, box: dict[Term, Span], total: Fraction) -> Fraction | Whole:
    """What the checker charges for a total. It counts a success as -1, where a term counts a failure as 1."""
    if not isinstance(term, PenaltyTerm):
        return Fraction(0)
    cost = term.sign * total
    if isinstance(term, ChanceTerm):
        return term.penalty(Multiples.of([cost - term.threshold])).fraction(0) - term.success
    low, high = box[term]
    nu = min(max(cost, cost if low is None else low), math.inf if high is None else high)
    return Fraction(nu) + max(cost - Fraction(nu), Fraction(0)) / term.tail


def frame_of(proof: Proof) -> Frame:
    if isinstance(exact := proof.stages[-1].exact, RationalPaths):
        return EndlessFrame(proof, exact)
    assert isinstance(exact, RationalMethod)
    return FiniteFrame(proof, exact)


def trap_ranks(model: Model) -> dict[int, int]:
    """Traps of rank 0 have no way to an end. Those of each next rank have none that does not risk an earlier trap."""
    t, ranks, is_trap = model.transitions, dict[int, int](), np.zeros(len(model.states), np.bool_)
    while model.is_shortest_path:
        risky = np.logical_or.reduceat(is_trap[t.next_state], t.first_outcome[:-1])[owners(t.first_outcome)]
        stuck = distances(model.state_first_outcome, t.next_state, ~risky, model.true_ends) < 0
        if not len(new := np.flatnonzero(stuck & ~is_trap)):
            break
        ranks |= dict.fromkeys(new.tolist(), max(ranks.values(), default=-1) + 1)
        is_trap[new] = True
    return ranks
