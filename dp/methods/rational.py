"""Backward sweeps and the search over `lam` in exact arithmetic, for what floats cannot settle and for certificates.

A layer's values are whole numbers over one denominator, so no step takes a greatest common divisor.
"""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dp.limits import Limits
from dp.model import Model
from dp.numerics.arrays import Ints, expand, offsets
from dp.numerics.exact import Multiples
from dp.policy import Policy, Situations, Table, TablePolicy

Whole = NDArray[Any]  # Python integers, or int64 where those fit.
Shares = dict[int, Fraction]
ZERO = Fraction(0)
# What work counts for against the size limit: a step, an edge, and the product of two 30-bit digits on an edge.
_STEP_SIZE, _EDGE_SIZE, _DIGIT_SIZE = 5000, 10, 0.1


class Line(NamedTuple):
    """A deterministic policy that is best at `lam`. None stands for minimising the excess, and then the mean.

    At step `k`, going node `n` takes the layer's choice number `choices[k][n]`.
    """

    lam: Fraction | None
    mean: Fraction
    excess: Fraction
    choices: list[Ints]


class Blend(NamedTuple):
    """The optimum for one `nu`: the `risky` line with probability `share`, else the `safe` one, at the price `lam`."""

    level: Fraction
    safe: Line
    risky: Line
    share: Fraction
    lam: Fraction

    @classmethod
    def pure(cls, level: Fraction, line: Line) -> "Blend":
        return cls(level, line, line, ZERO, ZERO)

    @property
    def mean(self) -> Fraction:
        return self.safe.mean + self.share * (self.risky.mean - self.safe.mean)


class Stage(NamedTuple):
    """One step of the model, over the states that it can be in. Its pairs and outcomes are numbered afresh.

    Probabilities are over `denominator`. Between the `least` and the `most` that a state can still spend, in ticks, a
    budget can affect what is best.
    """

    state: Ints
    first_pair: Ints
    action: Ints
    first_outcome: Ints
    after: Ints
    probability: Whole
    denominator: int
    mean_cost: Whole
    paid: Whole
    least: Whole
    most: Whole


class Layer(NamedTuple):
    """The nodes of a step for one level: each is a `place` among the stage's states, and a `budget`.

    Node `n` owns the choices from `first_choice[n]` on, and choice `c` the edges from `first_edge[c]` on. An edge
    arrives at `target`, with a budget that is `missing` ticks below that node's.
    """

    place: Ints
    budget: Whole
    first_choice: Ints
    pair: Ints
    first_edge: Ints
    outcome: Ints
    target: Ints
    missing: Whole

    @property
    def going(self) -> Ints:
        return np.flatnonzero(np.diff(self.first_choice))


class RationalModel:
    """A model in costs. The excess over a level is `E[(J - level)+]`, or `P(J >= level)` with `chance`.

    Without `spend`, every constraint cost is 0. With `limits`, work past their size is refused.
    """

    def __init__(self, model: Model, *, chance: bool = False, spend: bool = True, limits: Limits | None = None) -> None:
        assert model.longest_episode is not None
        self.model, self.chance, self.limits, self._work = model, chance, limits, 0.0
        self._charge(_STEP_SIZE * model.longest_episode + 30 * _EDGE_SIZE * len(model.cost.floats))
        paid, cost = model.constraint_cost.levels[0], model.cost.levels[0]
        discounted = model.discount.denominator**model.longest_episode
        self.tick = Fraction(1, paid.denominator * discounted if spend else 1)
        self._cost_unit = Fraction(1, cost.denominator * discounted)
        self.stages = self._with_ranges(list(self._stages(model.longest_episode, spend)))
        self._denominator = math.prod(stage.denominator for stage in self.stages)
        self._layers: tuple[Fraction, list[Layer]] | None = None

    def _charge(self, size: float) -> None:
        self._work += size
        if self.limits:
            self.limits.check(self._work, "settling a tie in fractions")

    def _stages(self, last: int, spend: bool) -> Iterator[Stage]:
        model, t, gamma = self.model, self.model.transitions, self.model.discount
        written, cost, paid = (
            levels.numerators.astype(object)[level]
            for levels, level in (
                column.levels for column in (model.written_probability, model.cost, model.constraint_cost)
            )
        )
        written //= np.gcd.reduceat(written, t.first_outcome[:-1]).repeat(np.diff(t.first_outcome))
        sums = np.add.reduceat(written, t.first_outcome[:-1])
        paid *= spend
        fits = np.abs(paid).max() * (last + 1) * gamma.denominator**last < 2**61
        state = model.start_states
        for step in range(last + 1):
            owner, pair = expand(t.first_pair, state[: len(state) * (step < last)])
            choice, outcome = expand(t.first_outcome, pair)
            denominator = 1
            for total in set(sums[pair].tolist()):
                denominator = math.lcm(denominator, total)
                self._charge(_DIGIT_SIZE * denominator.bit_length())
            self._charge(len(outcome) * (3 * _EDGE_SIZE + denominator.bit_length() / 4))
            probability = written[outcome] * (denominator // sums[pair])[choice]
            first_outcome = offsets(np.diff(t.first_outcome)[pair])
            weight = gamma.numerator**step * gamma.denominator ** (last - step)
            following, after = np.unique(t.next_state[outcome], return_inverse=True)
            ticks = (paid[outcome] * weight).astype(np.int64 if fits else object)
            yield Stage(
                state, offsets(np.bincount(owner, minlength=len(state))), t.action[pair], first_outcome, after,
                probability, denominator, weight * _sums(probability * cost[outcome], first_outcome), ticks,
                np.zeros(len(state), ticks.dtype), np.full(len(state), int(self.chance), ticks.dtype),
            )  # fmt: skip
            state = following

    @staticmethod
    def _with_ranges(stages: list[Stage]) -> list[Stage]:
        for stage, later in reversed(list(pairwise(stages))):
            going = np.flatnonzero(np.diff(stage.first_pair))
            first = stage.first_outcome[stage.first_pair[going]]
            stage.least[going] = np.minimum.reduceat(stage.paid + later.least[stage.after], first)
            stage.most[going] = np.maximum.reduceat(stage.paid + later.most[stage.after], first)
        return stages

    def _first_budget(self, level: Fraction) -> int:
        return -(-level // self.tick)  # A threshold between two ticks is reached at the next.

    def layers(self, level: Fraction) -> list[Layer]:
        if self._layers is None or self._layers[0] != level:
            self._layers = level, list(self._explore(level))
        return self._layers[1]

    def _explore(self, level: Fraction) -> Iterator[Layer]:
        first = self.stages[0]
        place = np.arange(len(first.state))
        budget = np.full(len(place), self._first_budget(level), object).clip(first.least, first.most)
        budget = budget.astype(first.paid.dtype)
        for stage, later in zip(self.stages, [*self.stages[1:], self.stages[-1]], strict=True):
            self._charge(_STEP_SIZE + _EDGE_SIZE * int(np.diff(stage.first_outcome[stage.first_pair])[place].sum()))
            node, pair = expand(stage.first_pair, place)
            choice, outcome = expand(stage.first_outcome, pair)
            after, left = stage.after[outcome], budget[node[choice]] - stage.paid[outcome]
            kept = left.clip(later.least[after], later.most[after])
            next_place, next_budget, target = _distinct_pairs(after, kept)
            first_choice, first_edge = (
                offsets(np.diff(stage.first_pair)[place]),
                offsets(np.diff(stage.first_outcome)[pair]),
            )
            missing = np.maximum(kept - left, 0) * (not self.chance)
            yield Layer(place, budget, first_choice, pair, first_edge, outcome, target, missing)
            place, budget = next_place, next_budget

    def sweep(self, level: Fraction, lam: Fraction | None) -> Line:
        layers, unit = self.layers(level), Fraction(1) if self.chance else self.tick
        price = None if lam is None else lam * unit / self._cost_unit
        digits = (self._denominator.bit_length() + self._cost_unit.denominator.bit_length()) / 30
        factor = max(stage.denominator for stage in self.stages) * (price.numerator + price.denominator if price else 1)
        edges = sum(len(layer.target) for layer in layers)
        self._charge(_STEP_SIZE * len(layers) + edges * (_EDGE_SIZE + _DIGIT_SIZE * digits * factor.bit_length() / 60))
        mean = excess = np.zeros(0, object)
        scale, choices = 1, []
        for stage, layer in zip(reversed(self.stages), reversed(layers), strict=True):
            p, short = stage.probability[layer.outcome], np.flatnonzero(layer.missing)
            arriving = excess[layer.target]
            arriving[short] += layer.missing[short].astype(object) * scale
            excesses = _sums(p * arriving, layer.first_edge)
            means = _sums(p * mean[layer.target], layer.first_edge) + (stage.mean_cost * scale)[layer.pair]
            keys = (
                (excesses, means)
                if price is None
                else (means * price.denominator + excesses * price.numerator, excesses)
            )
            choices.append(best := _least_of_each(layer.first_choice, layer.going, *keys))
            scale *= stage.denominator
            mean, excess = np.zeros((2, len(layer.place)), object)
            excess[self.chance & (layer.budget <= 0)] = scale
            mean[layer.going], excess[layer.going] = means[best], excesses[best]
        if not self.chance:
            excess += np.maximum(layers[0].budget.astype(object) - self._first_budget(level), 0) * scale
        start = np.array(list(self.model.start.values()))
        return Line(lam, start @ mean * self._cost_unit / scale, start @ excess * unit / scale, choices[::-1])

    def optimum(self, level: Fraction, allowance: Fraction, guess: Fraction) -> Blend | None:
        """The least mean with `excess <= allowance`, or None if there is none. A good `guess` of `lam` saves sweeps."""
        nudge = Fraction(1, 10**7)
        safe, risky = self.sweep(level, guess * (1 + nudge)), None
        if safe.excess > allowance:
            safe, risky = self.sweep(level, None), safe
        if safe.excess > allowance:
            return None
        for lam in (guess * (1 - nudge), ZERO):
            if risky is None and safe.lam != 0:
                line = self.sweep(level, lam)
                safe, risky = (line, None) if line.excess <= allowance else (safe, line)
        if risky is None:
            return Blend.pure(level, safe)
        while True:
            lam = (safe.mean - risky.mean) / (risky.excess - safe.excess)
            line = self.sweep(level, lam)
            if line.mean + lam * line.excess == safe.mean + lam * safe.excess:
                return Blend(level, safe, risky, (allowance - safe.excess) / (risky.excess - safe.excess), lam)
            safe, risky = (line, risky) if line.excess <= allowance else (safe, line)

    def _plays(self, blend: Blend) -> Iterator[tuple[Ints, Ints, Whole]]:
        """The Markov policy with the blend's occupation measure: each node's two choices, and the second's share."""
        start = Multiples.of(self.model.start.values()).numerators.astype(object)
        masses = [start * (blend.share.denominator - blend.share.numerator), start * blend.share.numerator]
        layers = self.layers(blend.level)
        for step, (stage, layer) in enumerate(zip(self.stages, layers[:-1], strict=False)):
            safe, risky = blend.safe.choices[step], blend.risky.choices[step]
            here, share = [mass[layer.going] for mass in masses], np.full(len(safe), ZERO)
            for node in np.flatnonzero((safe != risky) & (here[1] > 0)):
                share[node] = Fraction(here[1][node], here[0][node] + here[1][node])
            yield safe, risky, share
            masses = [np.zeros(len(layers[step + 1].place), object) for _ in range(2)]
            for mass, before, choice in zip(masses, here, (safe, risky), strict=True):
                source, edge = expand(layer.first_edge, choice)
                np.add.at(mass, layer.target[edge], before[source] * stage.probability[layer.outcome[edge]])

    def policy(self, blend: Blend) -> Policy:
        """With its probabilities rounded to floats."""
        tables: list[Table | None] = []
        first, sign, actions = self._first_budget(blend.level), self.model.constraint_sign, len(self.model.actions)
        for stage, layer, (safe, risky, share) in zip(
            self.stages, self.layers(blend.level), self._plays(blend), strict=False
        ):
            spent = Multiples(sign * (first - layer.budget[layer.going].astype(object)), self.tick.denominator)
            (levels, level), state = spent.distinct(), stage.state[layer.place[layer.going]]
            rows, order = np.zeros((len(state), actions)), np.lexsort((level, state))
            for choice, part in ((safe, 1 - share), (risky, share)):
                rows[np.arange(len(state)), stage.action[layer.pair[choice]]] += part.astype(float)
            tables.append(Table(Situations(state[order], level[order], levels), rows[order]))
        return ClampedPolicy(tables, actions)

    def exact_policy(self, blend: Blend) -> Iterator[tuple[int, int, dict[int, Shares]]]:
        """For each step and state that the blend reaches: its action probabilities at each amount spent, in ticks."""
        node, spent = np.arange(len(self.model.start)), np.zeros(len(self.model.start), self.stages[0].paid.dtype)
        steps = zip(self.stages, self.layers(blend.level), self._plays(blend), strict=False)
        for step, (stage, layer, (safe, risky, share)) in enumerate(steps):
            going = np.isin(node, layer.going)
            row, spent, action = np.searchsorted(layer.going, node[going]), spent[going], stage.action[layer.pair]
            plays: dict[int, dict[int, Shares]] = {}
            for own, amount in zip(row.tolist(), spent.tolist(), strict=True):
                mixed = (int(action[safe[own]]), 1 - share[own]), (int(action[risky[own]]), share[own])
                state = int(stage.state[layer.place[layer.going[own]]])
                plays.setdefault(state, {})[amount] = {played: p for played, p in mixed if p}
            yield from ((step, state, dict(sorted(own.items()))) for state, own in plays.items())
            played = np.concatenate([(share < 1)[row], (share > 0)[row]])
            source, edge = expand(layer.first_edge, np.concatenate([safe[row], risky[row]])[played])
            amounts = np.tile(spent, 2)[played][source] + stage.paid[layer.outcome[edge]]
            node, spent, _ = _distinct_pairs(layer.target[edge], amounts)


class ClampedPolicy(TablePolicy):
    """Its tables stop where `spent` no longer affects what is best. Past that, a state's first or last row serves."""

    def at(self, step: int, situations: Situations) -> Any:
        table = self._table(step)
        return table.clamped(situations) if table else super().at(step, situations)


def _sums(values: Whole, first: Ints) -> Whole:
    """Of the rows `first[r]:first[r + 1]`, none of which is empty."""
    return np.add.reduceat(values, first[:-1]) if len(values) else values


def _distinct_pairs(index: Ints, amount: Whole) -> tuple[Ints, Whole, Ints]:
    """The distinct `(index, amount)` in increasing order, and where each of the given ones is among them."""
    amounts, code = np.unique(amount, return_inverse=True)
    keys, place = np.unique(index * len(amounts) + code, return_inverse=True)
    return keys // max(len(amounts), 1), amounts[keys % max(len(amounts), 1)], place


def _least_of_each(first: Ints, rows: Ints, key: Whole, tie_break: Whole) -> Ints:
    """For each of the rows, its entry with the least `(key, tie_break)`."""
    best, counts = first[rows], np.diff(first)[rows]
    for slot in range(1, int(counts.max(initial=0))):
        rivalled = np.flatnonzero(counts > slot)
        rival, own = first[rows[rivalled]] + slot, best[rivalled]
        wins = (key[rival] < key[own]) | ((key[rival] == key[own]) & (tie_break[rival] < tie_break[own]))
        best[rivalled[wins]] = rival[wins]
    return best
