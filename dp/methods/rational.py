"""Sweeps in exact arithmetic, for what floats cannot settle and for certificates."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from dp.limits import Limits
from dp.methods.base import Method, Shares, Sweep, Weights
from dp.methods.paths.method import PathMethod
from dp.methods.screening import Screen, Screened
from dp.methods.stages import DIGIT_SIZE, EDGE_SIZE, STEP_SIZE, Layer, Stages, Whole, row_sums
from dp.numerics.arrays import Floats, Ints, expand
from dp.numerics.exact import Multiples
from dp.policy import Policy, Situations, Table, TablePolicy


class ExactMethod(Method):
    """It has the candidates of a method in `floats`. With `limits`, work past their size is refused."""

    def __init__(self, floats: Method, limits: Limits | None) -> None:
        super().__init__(floats.programme)
        self.name, self.levels, self.limits, self._work = floats.name, floats.levels, limits, 0.0

    def charge(self, size: float) -> None:
        self._work += size
        if self.limits:
            self.limits.check(self._work, "settling a tie in fractions")


def in_fractions(method: Method, limits: Limits | None) -> ExactMethod:
    return RationalPaths(method, limits) if isinstance(method, PathMethod) else RationalMethod(method, limits)


class RationalMethod(ExactMethod):
    """A layer's values are whole numbers over one denominator, so no step takes a greatest common divisor."""

    def __init__(self, floats: Method, limits: Limits | None) -> None:
        super().__init__(floats, limits)
        costs = [self.model.costs(term.total, term.sign) for term in self.means]
        self.stages = Stages(self.model, costs, self.charge, spend=bool(self.penalties))
        self._units = self.stages.units + [self.stages.tick**term.slope for term in self.penalties]
        self._ways = [term.sign * self.model.constraint_sign for term in self.penalties]
        self._candidate = -1

    def _turn_to(self, candidate: int) -> None:
        if candidate != self._candidate:
            self._level = list(self.level(candidate).values())
            self._layers = list(
                self.stages.layers([way * own for way, own in zip(self._ways, self._level, strict=True)])
            )
            levels = dict(zip(self.penalties, self._level, strict=True))
            self._screen, self._candidate = Screen(self.stages, self._layers, self.means, levels), candidate
            self._choices = dict[Weights, list[Ints]]()

    def sweep(self, candidate: int, weights: Weights) -> Sweep:
        self._turn_to(candidate)
        whole = Multiples.of(
            weight * unit for weight, unit in zip(weights, self._units, strict=True)
        ).numerators.tolist()
        self._charge_sweep(max(whole), screened := self._screen.at(weights))
        values, scale, choices = [np.zeros(0, object)] * len(self.terms), 1, []
        for stage, (layer, nodes, kept, guess), every in zip(
            self.stages.steps[::-1], screened[::-1], self._layers[::-1], strict=True
        ):
            p, arriving = stage.probability[layer.outcome], self._arriving(values, layer.target, layer.beyond, scale)
            options = [row_sums(p * own, layer.first_edge) for own in arriving]
            for own, cost in zip(options, stage.mean_costs, strict=False):
                own += (cost * scale)[layer.pair]
            score = sum((weight * own for weight, own in zip(whole, options, strict=True) if weight), options[0] * 0)
            best = _least_of_each(layer, score, options[-1 if whole[0] else 0])
            guess[np.searchsorted(every.going, nodes[layer.going])] = kept[best]
            choices.append(guess)
            scale *= stage.denominator
            values = self._if_ended(layer, scale)
            for own, option in zip(values, options, strict=True):
                own[layer.going] = option[best]
        self._choices[weights], start = choices[::-1], np.array(list(self.model.start.values()))
        values = self._arriving(values, np.arange(len(start)), -self._layers[0].spent, scale)
        figures = [[start @ own * unit / scale] for own, unit in zip(values, self._units, strict=True)]
        return Sweep(weights, candidate, np.array(figures, object))

    def _charge_sweep(self, weight: int, screened: list[Screened]) -> None:
        bits = [stage.denominator.bit_length() for stage in self.stages.steps]
        products = (sum(bits) + self._units[0].denominator.bit_length()) * (max(bits) + weight.bit_length()) / 1800
        edges = sum(len(one.layer.target) for one in screened) * len(self.terms) / 2
        in_floats = sum(len(layer.target) for layer in self._layers)
        self.charge(STEP_SIZE * len(bits) + in_floats + edges * (EDGE_SIZE + DIGIT_SIZE * products))

    def _arriving(self, values: list[Whole], target: Ints, beyond: Whole, scale: int) -> list[Whole]:
        """Past its clamp, a penalty is linear in what was spent."""
        arriving = [own[target] for own in values]
        for own, term, way in zip(arriving[len(self.means) :], self.penalties, self._ways, strict=True):
            past = np.flatnonzero(way * term.slope * beyond > 0)
            own[past] += beyond[past].astype(object) * (way * term.slope * scale)
        return arriving

    def _if_ended(self, layer: Layer, scale: int) -> list[Whole]:
        values, totals = [np.zeros(len(layer.place), object) for _ in self.means], Multiples(layer.spent, 1)
        for term, way, level in zip(self.penalties, self._ways, self._level, strict=True):
            penalty = term.penalty(totals.times(way * self.stages.tick).minus(level))
            values.append(penalty.over(self.stages.tick.denominator**term.slope).astype(object) * scale)
        return values

    def _plays(self, candidate: int, shares: Shares) -> Iterator[list[tuple[Ints, Whole]]]:
        """For each step and each policy of the mixture: its choice at every going node, and its share of the mass."""
        self._turn_to(candidate)
        for weights in {weights for weights, _ in shares} - self._choices.keys():
            self.sweep(candidate, weights)
        start = Multiples.of(self.model.start.values()).numerators.astype(object)
        masses = [start * part for part in Multiples.of(share for _, share in shares).numerators.tolist()]
        for step, (stage, layer) in enumerate(zip(self.stages.steps, self._layers[:-1], strict=False)):
            choices = np.array([self._choices[weights][step] for weights, _ in shares])
            here = np.array([mass[layer.going] for mass in masses])
            parts = np.zeros_like(here)
            parts[0], differs = 1, ((choices != choices[0]) & (here > 0)).any(axis=0)
            parts[:, differs] = here[:, differs] * Fraction(1) / here[:, differs].sum(axis=0)
            yield list(zip(choices, parts, strict=True))
            masses = [np.zeros(len(self._layers[step + 1].place), object) for _ in shares]
            for mass, before, choice in zip(masses, here, choices, strict=True):
                source, edge = expand(layer.first_edge, choice)
                np.add.at(mass, layer.target[edge], before[source] * stage.probability[layer.outcome[edge]])

    def policy(self, candidate: int, shares: Shares) -> Policy:
        """With its probabilities rounded to floats."""
        tables: list[Table | None] = []
        for step, plays in enumerate(self._plays(candidate, shares)):
            stage, layer = self.stages.steps[step], self._layers[step]
            spent = Multiples(layer.spent[layer.going], 1).times(self.model.constraint_sign * self.stages.tick)
            (levels, level), state = spent.distinct(), stage.state[layer.place[layer.going]]
            rows, order = np.zeros((len(state), len(self.model.actions))), np.lexsort((level, state))
            for choice, part in plays:
                rows[np.arange(len(state)), stage.action[layer.pair[choice]]] += part.astype(float)
            tables.append(Table(Situations(state[order], level[order], levels), rows[order]))
        return ClampedPolicy(tables, len(self.model.actions), reads_spent=bool(self.penalties))

    def runs(self, candidate: int, weights: Weights, way: int) -> Iterator[tuple[int, Ints, Whole, Ints]]:
        """A sweep's policy, where it goes: each step, with the states, ticks spent and actions at which it changes.

        The ticks increase, or with a `way` of -1 they decrease.
        """
        self._turn_to(candidate)
        if weights not in self._choices:
            self.sweep(candidate, weights)
        node = np.arange(len(self.model.start))
        for step, (stage, layer, choices) in enumerate(
            zip(self.stages.steps, self._layers, self._choices[weights], strict=True)
        ):
            node = node[np.diff(layer.first_choice)[node] > 0][::way]
            choice = choices[np.searchsorted(layer.going, node)]
            state, action = stage.state[layer.place[node]], stage.action[layer.pair[choice]]
            opens = (np.diff(state, prepend=-1) != 0) | (np.diff(action, prepend=-1) != 0)
            yield step, state[opens], layer.spent[node][opens], action[opens]
            node = np.unique(layer.target[expand(layer.first_edge, choice)[1]])


class ClampedPolicy(TablePolicy):
    """Its tables stop where `spent` no longer affects what is best. Past that, a state's first or last row serves."""

    def at(self, step: int, situations: Situations) -> Floats:
        table = self._table(step)
        return table.clamped(situations) if table else super().at(step, situations)


def _least_of_each(layer: Layer, key: Whole, tie_break: Whole) -> Ints:
    """For each going node, its choice with the least `(key, tie_break)`."""
    first, counts = layer.first_choice[layer.going], np.diff(layer.first_choice)[layer.going]
    best = first.copy()
    for slot in range(1, int(counts.max(initial=0))):
        rivalled = np.flatnonzero(counts > slot)
        rival, own = first[rivalled] + slot, best[rivalled]
        wins = (key[rival] < key[own]) | ((key[rival] == key[own]) & (tie_break[rival] < tie_break[own]))
        best[rivalled[wins]] = rival[wins]
    return best


class RationalPaths(ExactMethod):
    """For an endless model."""

    def __init__(self, floats: PathMethod, limits: Limits | None) -> None:
        super().__init__(floats, limits)
        self.floats, self.choices = floats, dict[tuple[int, Weights], np.ndarray]()

    def sweep(self, candidate: int, weights: Weights) -> Sweep:
        sweep, self.choices[candidate, weights] = self.floats.exact_sweep(candidate, weights, self.charge)
        return sweep

    def policy(self, candidate: int, shares: Shares) -> Policy:
        """With its probabilities in floats."""
        tables = [self.choices[candidate, weights] for weights, _ in shares]
        return self.floats.mixture(candidate, tables, [share for _, share in shares])
