"""A model in whole numbers, a step at a time, with the amounts spent that can matter at given levels."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from dp.model import Model
from dp.numerics.arrays import Ints, expand, offsets
from dp.numerics.exact import Column

Whole = NDArray[Any]  # Python integers, or int64 where those fit.
Charge = Callable[[float], None]
# What work counts for against the size limit: a step, an edge, and the product of two 30-bit digits on an edge.
STEP_SIZE, EDGE_SIZE, DIGIT_SIZE = 5000, 10, 0.1


class Stage(NamedTuple):
    """One step, over the states that it can be in. Its pairs and outcomes are numbered afresh.

    Probabilities are over `denominator`. `paid` is in ticks, as are the `least` and the `most` that can still be spent.
    """

    state: Ints
    first_pair: Ints
    action: Ints
    first_outcome: Ints
    after: Ints
    probability: Whole
    denominator: int
    mean_costs: list[Whole]
    paid: Whole
    least: Whole
    most: Whole
    outcome: Ints  # In the model's numbering.


class Layer(NamedTuple):
    """The nodes of a step: each is a `place` among the stage's states, and an amount `spent`.

    Node `n` owns the choices from `first_choice[n]` on, and choice `c` the edges from `first_edge[c]` on. An edge
    arrives at `target`, having spent `beyond` more than that node has.
    """

    place: Ints
    spent: Whole
    going: Ints
    first_choice: Ints
    pair: Ints
    first_edge: Ints
    outcome: Ints
    target: Ints
    beyond: Whole


class Stages:
    """Costs are discounted to step 0, in `units`. Without `spend`, nothing is spent."""

    def __init__(self, model: Model, costs: Sequence[Column], charge: Charge, *, spend: bool) -> None:
        assert model.longest_episode is not None
        self.model, self._charge, last = model, charge, model.longest_episode
        charge(STEP_SIZE * last + 30 * EDGE_SIZE * len(model.cost.floats))
        discounted = model.discount.denominator**last
        self.tick = Fraction(1, model.constraint_cost.levels[0].denominator * discounted if spend else 1)
        self.units = [Fraction(1, column.levels[0].denominator * discounted) for column in costs]
        paid = _numerators(model.constraint_cost) if spend else np.zeros(len(model.cost.floats), object)
        self.steps = list(self._each(last, list(map(_numerators, costs)), paid))
        for stage, later in reversed(list(pairwise(self.steps))):
            going = np.flatnonzero(np.diff(stage.first_pair))
            first = stage.first_outcome[stage.first_pair[going]]
            stage.least[going] = np.minimum.reduceat(stage.paid + later.least[stage.after], first)
            stage.most[going] = np.maximum.reduceat(stage.paid + later.most[stage.after], first)

    def _each(self, last: int, costs: list[Whole], paid: Whole) -> Iterator[Stage]:
        model, t, gamma = self.model, self.model.transitions, self.model.discount
        written = _numerators(model.written_probability)
        written //= np.gcd.reduceat(written, t.first_outcome[:-1]).repeat(np.diff(t.first_outcome))
        sums, state = row_sums(written, t.first_outcome), model.start_states
        kind = np.int64 if np.abs(paid).max() * (last + 1) * gamma.denominator**last < 2**60 else object
        for step in range(last + 1):
            owner, pair = expand(t.first_pair, state[: len(state) * (step < last)])
            choice, outcome = expand(t.first_outcome, pair)
            denominator = 1
            for total in set(sums[pair].tolist()):
                denominator = math.lcm(denominator, total)
                self._charge(DIGIT_SIZE * denominator.bit_length())
            self._charge(len(outcome) * (3 * EDGE_SIZE + denominator.bit_length() / 4))
            probability = written[outcome] * (denominator // sums[pair])[choice]
            first_outcome = offsets(np.diff(t.first_outcome)[pair])
            weight = gamma.numerator**step * gamma.denominator ** (last - step)
            following, after = np.unique(t.next_state[outcome], return_inverse=True)
            mean_costs = [weight * row_sums(probability * cost[outcome], first_outcome) for cost in costs]
            yield Stage(
                state, offsets(np.bincount(owner, minlength=len(state))), t.action[pair], first_outcome, after,
                probability, denominator, mean_costs, (paid[outcome] * weight).astype(kind),
                np.zeros(len(state), kind), np.zeros(len(state), kind), outcome,
            )  # fmt: skip
            state = following

    def layers(self, kinks: Sequence[Fraction]) -> Iterator[Layer]:
        """Penalties bend only at these totals, so an amount that is sure to end past them all is clamped."""
        first, ticks = self.steps[0], [kink / self.tick for kink in kinks] or [Fraction(0)]
        ends = math.ceil(min(ticks)) - 1, math.floor(max(ticks)) + 1
        low, high = (min(max(end, int(first.least.min()) - 1), int(first.most.max()) + 1) for end in ends)
        place, spent = (
            np.arange(len(first.state)),
            np.zeros_like(first.least).clip(low - first.most, high - first.least),
        )
        for stage, later in zip(self.steps, [*self.steps[1:], self.steps[-1]], strict=True):
            self._charge(STEP_SIZE + EDGE_SIZE * int(np.diff(stage.first_outcome[stage.first_pair])[place].sum()))
            node, pair = expand(stage.first_pair, place)
            choice, outcome = expand(stage.first_outcome, pair)
            after, total = stage.after[outcome], spent[node[choice]] + stage.paid[outcome]
            kept = total.clip(low - later.most[after], high - later.least[after])
            next_place, next_spent, target = distinct_pairs(after, kept)
            choices, first_edge = np.diff(stage.first_pair)[place], offsets(np.diff(stage.first_outcome)[pair])
            yield Layer(
                place, spent, np.flatnonzero(choices), offsets(choices), pair, first_edge, outcome, target, total - kept
            )
            place, spent = next_place, next_spent


def _numerators(column: Column) -> Whole:
    levels, level = column.levels
    return levels.numerators.astype(object)[level]


def row_sums(values: Whole, first: Ints) -> Whole:
    """Of the rows `first[r]:first[r + 1]`, none of which is empty."""
    return np.add.reduceat(values, first[:-1]) if len(values) else values


def distinct_pairs(index: Ints, amount: Whole) -> tuple[Ints, Whole, Ints]:
    """The distinct `(index, amount)` in increasing order, and where each of the given ones is among them."""
    amounts, code = np.unique(amount, return_inverse=True)
    keys, place = np.unique(index * len(amounts) + code, return_inverse=True)
    return keys // max(len(amounts), 1), amounts[keys % max(len(amounts), 1)], place
