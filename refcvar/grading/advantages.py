"""What a policy plays at each step, beside how much worse each action is than the best at given prices."""

from collections.abc import Callable, Iterator

import numpy as np

from dp.errors import TooLargeError
from dp.evaluate import Walk, cut_short
from dp.evaluate.particles import Sample, samples
from dp.law import TIE
from dp.limits import Limits
from dp.methods.grid.layout import Layout
from dp.methods.grid.q_values import QValues
from dp.methods.neutral import backup, neutral_optimum
from dp.methods.remainder import Remainder
from dp.model import Model
from dp.numerics.arrays import Floats, Ints, expand
from dp.passes import PathValues, PricedTerm, least, one_step, pair_costs, q_values
from dp.policy import Policy, Situations, Table
from dp.terms import MeanTerm, PenaltyTerm, TailTerm
from dp.unroll import check_size, unroll

MOST_TRANSITIONS = 10_000_000
_PARTICLES, _SAMPLED_WORK = (2000, 50_000), 30_000_000
_PATH_STEPS = 20_000
_NEGLIGIBLE, _CELLS, _MOST_CELLS = 1e-4, (2048, 1024, 512, 256, 128, 64), 30_000_000
# A step's situations, and for each action how much worse than the best it is, discounted to step 0.
Plays = tuple[Sample, Floats]


def exact_plays(model: Model, policy: Policy, terms: list[PricedTerm], *, by_budget: bool) -> Iterator[Plays]:
    by_budget &= any(isinstance(one.term, TailTerm) for one in terms)
    advantages, spend = _advantages(model, terms, by_budget=by_budget), by_budget or policy.reads_spent
    for step, here, mass, probabilities in Walk(cut_short(model), policy, spend=spend, limit=MOST_TRANSITIONS):
        advantage = advantages(step, here)
        yield (
            Sample(
                step, here.state, here.spent if spend else np.full(len(here), np.nan), mass[:, None] * probabilities
            ),
            advantage,
        )


def _advantages(model: Model, terms: list[PricedTerm], *, by_budget: bool) -> Callable[[int, Situations], Floats]:
    if model.is_shortest_path:
        q = PathValues(model, terms)
        return lambda step, here: _excess(model, here.state, q.at(here.state, here.spent))
    if by_budget:
        tables = _by_budget(model, terms)
        return lambda step, here: tables[step].exactly(here)
    by_state = _by_state(model, terms)
    return lambda step, here: by_state(step, here.state)


def sampled_plays(model: Model, policy: Policy, terms: list[PricedTerm]) -> Iterator[Plays]:
    if model.is_shortest_path:
        values = PathValues(model, terms)
        for one in samples(model, policy, _PATH_STEPS, _PARTICLES[0]):
            if one.flow.sum() < _NEGLIGIBLE**2:
                return
            yield one, _excess(model, one.state, values.at(one.state, one.spent))
        return
    steps, priced = model.clock.steps(_NEGLIGIBLE), [one for one in terms if one.price]
    particles = int(np.clip(_SAMPLED_WORK * len(model.states) / len(model.cost.floats) / steps, *_PARTICLES))
    if not any(isinstance(one.term, TailTerm) for one in priced):
        by_state = _by_state(model, priced)
        yield from ((one, by_state(one.step, one.state)) for one in samples(model, policy, steps, particles))
        return
    q = _on_a_grid(model, priced)
    for one in samples(model, policy, min(steps, q.layout.steps), particles):
        yield one, _excess(model, one.state, q.at(one.step, one.state, model.constraint_sign * one.spent))


def _on_a_grid(model: Model, terms: list[PricedTerm]) -> QValues:
    """The finest whose layers can all be kept."""
    own = PricedTerm(0.0, MeanTerm(model.objective_name, model.objective_sign))
    means = [(one.price, one.term) for one in (own, *terms) if isinstance(one.term, MeanTerm)]
    penalties: dict[PenaltyTerm, float] = {}
    for price, term, *_ in terms:
        if isinstance(term, PenaltyTerm):
            penalties[term] = penalties.get(term, 0) + price / float(term.tail)
    if any(term.sign != model.constraint_sign for term in penalties):
        raise TooLargeError("a grid takes the tails of one side")
    level_of = {one.term: float(one.level) for one in terms}
    levels, limits = np.array([level_of[term] for term in penalties]), Limits()
    named = [term for _, term in means]
    remainder, scales = Remainder.of(model, named, limits), {term: min(float(term.tail), 0.01) for term in penalties}
    for cells in _CELLS:
        layout = Layout(model, named, scales, (levels[0], levels[0]), cells, _NEGLIGIBLE, remainder, limits)
        if layout.work * len(model.states) <= _MOST_CELLS * len(model.cost.floats):
            return QValues(layout, np.array([*(price for price, _ in means), *penalties.values()]), levels)
    raise TooLargeError("the grid is too large to keep")


def _by_budget(model: Model, terms: list[PricedTerm]) -> list[Table]:
    graph = unroll(model, MOST_TRANSITIONS)
    rows = np.split(_excess(model, graph.state, q_values(graph, terms)[0]), graph.first_node[1:-1])
    return list(map(Table, graph.layers, rows))


def _by_state(model: Model, terms: list[PricedTerm]) -> Callable[[int, Ints], Floats]:
    """Means need no budget, so nothing is unrolled."""
    costs = pair_costs(model, terms)
    t, gamma, steps = model.transitions._replace(mean_cost=costs), model.clock.discount, model.clock.steps()
    if model.clocked or model.endless:
        check_size(steps * len(t.cost), 10 * MOST_TRANSITIONS, steps)
    if model.clocked:
        values, unused = np.zeros((steps + 1, len(model.states))), np.zeros(len(model.states), np.int32)
        for step in reversed(range(steps)):
            backup(t, model.successors_first[0], gamma, values[step + 1], values[step], unused)
    else:
        values = neutral_optimum(model, Limits(), costs).values[None]

    def advantages(step: int, states: Ints) -> Floats:
        state, node = np.unique(states, return_inverse=True)
        arrival = t.next_state[expand(model.state_first_outcome, state)[1]]
        later = gamma * values[min(step + 1, len(values) - 1), arrival]
        return gamma**step * _excess(model, state, one_step(model, state, costs, 1.0, later))[node]

    return advantages


def _excess(model: Model, state: Ints, q: Floats) -> Floats:
    """How much worse each legal action is than the best, beyond rounding."""
    excess = q - least(model, state, q)[:, None]
    return np.where(model.legal[state] & (excess > TIE * np.abs(q)), excess, 0)
