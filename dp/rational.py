"""Backward sweeps and the search over `lam` in fractions, for repairing a solution that was found in floats."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from dp.model import Model

Node = tuple[int, int]  # A state and a budget, in ticks.
Choices = list[dict[Node, int]]
Shares = dict[int, Fraction]
ZERO = Fraction(0)


class Line(NamedTuple):
    """A deterministic policy that is best at `lam`. None stands for minimising the excess alone."""

    lam: Fraction | None
    mean: Fraction
    excess: Fraction
    choices: Choices


class Blend(NamedTuple):
    """The optimum for one `nu`: the `risky` line with probability `share`, else the `safe` one, at the price `lam`."""

    level: Fraction
    safe: Line
    risky: Line
    share: Fraction
    lam: Fraction

    @property
    def mean(self) -> Fraction:
        return self.safe.mean + self.share * (self.risky.mean - self.safe.mean)


class RationalModel:
    """A model in costs. The excess over a level is `E[(J - level)+]`, or `P(J >= level)` with `chance`.

    `layers[k][state][action]` is the mean cost and the (probability, ticks, next state) of each outcome, all discounted
    to step 0. Without `spend`, every constraint cost is 0.
    """

    def __init__(self, model: Model, *, chance: bool = False, spend: bool = True) -> None:
        assert model.longest_episode is not None
        self.model, self.chance, last = model, chance, model.longest_episode
        denominator = model.constraint_cost.levels[0].denominator if spend else 1
        self.tick = Fraction(1, denominator * model.discount.denominator**last)
        table: dict[int, dict[int, list[tuple[Fraction, Fraction, Fraction, int]]]] = defaultdict(
            lambda: defaultdict(list)
        )
        for state, action, after, p, cost, paid in model.outcomes():
            table[state][action].append((p, model.objective_sign * cost, model.constraint_sign * paid * spend, after))

        self.layers: list[dict[int, dict[int, tuple[Fraction, list[tuple[Fraction, int, int]]]]]] = []
        states = set(model.start)
        for step in range(last + 1):
            weight = model.discount**step
            self.layers.append({state: {} for state in states})
            for state in states if step < last else ():
                for action, rows in table[state].items():
                    outcomes = [(p, int(weight * paid / self.tick), after) for p, _, paid, after in rows]
                    self.layers[step][state][action] = weight * sum(p * cost for p, cost, _, _ in rows), outcomes
            states = {after for state in states for _, after in self._moves(step, state)}

        self.open_range: list[dict[int, tuple[int, int]]] = [{} for _ in self.layers]
        for step in reversed(range(last + 1)):
            for state in self.layers[step]:
                ends = [
                    paid + end for paid, after in self._moves(step, state) for end in self.open_range[step + 1][after]
                ]
                self.open_range[step][state] = min(ends, default=0), max(ends, default=int(chance))

    def _moves(self, step: int, state: int) -> set[tuple[int, int]]:
        return {(paid, after) for _, outcomes in self.layers[step][state].values() for _, paid, after in outcomes}

    def _node(self, step: int, state: int, budget: int) -> Node:
        """Outside its open range, a budget no longer affects what is best."""
        low, high = self.open_range[step][state]
        return state, max(low, min(budget, high))

    def _first_budget(self, level: Fraction) -> int:
        return -(-level // self.tick)  # A threshold between two ticks is reached at the next.

    def sweep(self, level: Fraction, lam: Fraction | None) -> Line:
        first = self._first_budget(level)
        nodes = [{self._node(0, state, first) for state in self.model.start}]
        for step, layer in enumerate(self.layers[:-1]):
            moves = {state: self._moves(step, state) for state in layer}
            nodes.append({self._node(step + 1, y, budget - paid) for x, budget in nodes[-1] for paid, y in moves[x]})
        choices: Choices = [{} for _ in nodes]
        later: dict[Node, tuple[Fraction, Fraction]] = {}

        def expected(
            step: int, mean: Fraction, arrivals: Iterator[tuple[Fraction, int, int]]
        ) -> tuple[Fraction, Fraction]:
            excess = ZERO
            for p, state, budget in arrivals:
                node = self._node(step, state, budget)
                mean_to_go, excess_to_go = later[node]
                if node[1] > budget and not self.chance:
                    excess_to_go += (node[1] - budget) * self.tick
                mean, excess = mean + p * mean_to_go, excess + p * excess_to_go
            return mean, excess

        for step in reversed(range(len(nodes))):
            values = {}
            for node in nodes[step]:
                options = []
                for action, (cost, outcomes) in self.layers[step][node[0]].items():
                    mean, excess = expected(step + 1, cost, ((p, after, node[1] - paid) for p, paid, after in outcomes))
                    options.append((excess if lam is None else mean + lam * excess, excess, mean, action))
                _, excess, mean, choices[step][node] = min(
                    options or [(ZERO, Fraction(self.chance and node[1] <= 0), ZERO, -1)]
                )
                values[node] = mean, excess
            later = values
        return Line(lam, *expected(0, ZERO, ((p, state, first) for state, p in self.model.start.items())), choices)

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
            return Blend(level, safe, safe, ZERO, ZERO)
        while True:
            lam = (safe.mean - risky.mean) / (risky.excess - safe.excess)
            line = self.sweep(level, lam)
            if line.mean + lam * line.excess == safe.mean + lam * safe.excess:
                return Blend(level, safe, risky, (allowance - safe.excess) / (risky.excess - safe.excess), lam)
            safe, risky = (line, risky) if line.excess <= allowance else (safe, line)

    def policy(self, blend: Blend) -> Iterator[tuple[int, int, dict[int, Shares]]]:
        """For each step and state that the blend reaches: its action probabilities at each amount spent, in ticks."""
        first = self._first_budget(blend.level)
        flow: list[dict[Node, Shares]] = [defaultdict(lambda: defaultdict(Fraction)) for _ in self.layers]
        for line, share in ((blend.safe, 1 - blend.share), (blend.risky, blend.share)):
            mass = {self._node(0, state, first): share * p for state, p in self.model.start.items() if share}
            for step, layer in enumerate(self.layers):
                before, mass = mass, defaultdict(Fraction)
                for node, reached in before.items():
                    if layer[node[0]]:
                        flow[step][node][line.choices[step][node]] += reached
                        for p, paid, after in layer[node[0]][line.choices[step][node]][1]:
                            mass[self._node(step + 1, after, node[1] - paid)] += reached * p

        spent = {state: {0} for state in self.model.start}
        for step, layer in enumerate(self.layers):
            shares = {node: {a: q / sum(own.values()) for a, q in own.items()} for node, own in flow[step].items()}
            here, spent = spent, defaultdict(set)
            for state in sorted(state for state in here if layer[state]):
                plays = {amount: shares[self._node(step, state, first - amount)] for amount in sorted(here[state])}
                yield step, state, plays
                for amount, play in plays.items():
                    for action in play:
                        for _, paid, after in layer[state][action][1]:
                            spent[after].add(amount + paid)
