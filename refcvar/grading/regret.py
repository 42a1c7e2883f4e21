"""Where a policy loses: each action's disadvantage at the optimum's prices, weighted by how often it is played.

By the performance-difference lemma, these add up to the policy's Lagrangian less the least Lagrangian of any policy.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.evaluate import Visit, Walk, cut_short
from dp.goals import Chance, Neutral
from dp.law import TIE, tail_mass
from dp.limits import Limits
from dp.methods.neutral import backup, neutral_optimum
from dp.model import Model
from dp.numerics.arrays import Floats, Ints, expand
from dp.policy import Policy, Table
from dp.search.answer import reference_of
from dp.solution import Solution
from dp.unroll import Unrolled, check_size, unroll

MOST_TRANSITIONS = 10_000_000
SHOWN = 5
# For each situation of a visit and each action: how much worse than the best it is, discounted to step 0.
Advantages = Callable[[Visit], Floats]


class Loss(NamedTuple):
    """What one action of one state loses over all steps and budgets, and the `times` an episode plays it at a loss.

    It loses most at `step` with `spent` (None if that plays no part), where `better` is a best action.
    """

    state: Hashable
    action: Hashable
    loss: float
    times: float
    step: int
    spent: float | None
    better: Hashable

    def __str__(self) -> str:
        where = f"step {self.step}" + ("" if self.spent is None else f", spent {self.spent:.7g}")
        return (
            f"{self.loss:.4g} by {str(self.action)!r} in state {str(self.state)!r}, {self.times:.3g} times an episode; "
            f"most at {where}, where {str(self.better)!r} is best"
        )


class Losses(NamedTuple):
    """`places` come worst first, and add up to `total` in what `basis` names. With no total, `basis` says why."""

    basis: str
    total: float | None = None
    places: tuple[Loss, ...] = ()

    def facts(self) -> list[tuple[str, str]]:
        if self.total is None:
            return [("losses", f"not located: {self.basis}")]
        if not self.places:
            return [("losses", f"none in {self.basis}; any gap or breach comes from how the best actions are mixed")]
        worst = [("", str(place)) for place in self.places[:SHOWN]]
        return [("losses", f"{self.total:.7g} in {self.basis}, most of all:"), *worst]


def losses(best: Solution, policy: Policy) -> Losses:
    if not best.exact:
        return Losses("the optimum is only bounded, so its multipliers are not exact")
    model, risky = best.model, not isinstance(best.goal, Neutral)
    try:
        basis, advantages = _priced(best) if risky else ("the mean", _neutral(model))
        spend = risky or policy.reads_spent
        if spend and model.endless:
            return Losses("a policy that reads spent has no finite table on an endless model")
        places = _places(
            model, iter(Walk(cut_short(model), policy, spend=spend, limit=MOST_TRANSITIONS)), advantages, spend=spend
        )
    except TooLargeError:
        return Losses(f"that takes more than {MOST_TRANSITIONS:,} transitions")
    return Losses(basis, float(sum(place.loss for place in places)), places)


def _priced(best: Solution) -> tuple[str, Advantages]:
    """The Lagrangian. Where the optimum is the safest policy there is no multiplier, and the risk term stands alone."""
    model, goal = best.model, best.goal
    assert not isinstance(goal, Neutral)
    graph = unroll(model, MOST_TRANSITIONS)
    if isinstance(goal, Chance):
        term, penalty = "P(tail)", (graph.totals.minus(reference_of(model, goal)).numerators >= 0).astype(float)
    else:
        assert best.nu is not None
        term = f"the CVaR's Rockafellar-Uryasev form at nu = {best.nu + 0.0:.7g}"
        penalty = np.maximum(graph.totals.floats - model.constraint_sign * best.nu, 0) / tail_mass(goal.confidence)
    if best.lam is None:
        return term, _unrolled(graph, 0.0, penalty)
    return f"the Lagrangian of the mean and {term}, with lam = {best.lam:.7g}", _unrolled(
        graph, 1.0, best.lam * penalty
    )


def _unrolled(graph: Unrolled, on_mean: float, penalty: Floats) -> Advantages:
    model, values, tables = graph.model, np.r_[np.zeros(len(graph.state)), penalty], {}
    for step, layer in reversed(list(enumerate(graph.layers))):
        first, last = graph.first_node[step : step + 2]
        later = values[graph.target[graph.first_edge[first] : graph.first_edge[last]]]
        weight = on_mean * float(model.discount) ** step
        values[first:last], advantage = _compared(model, layer.state, weight, later)
        tables[step] = Table(layer, advantage)
    return lambda visit: tables[visit.step].exactly(visit.situations)


def _neutral(model: Model) -> Advantages:
    t, gamma, steps = model.transitions, float(model.discount), model.clock.steps()
    if model.clocked or model.endless:
        check_size(steps * len(t.cost), 10 * MOST_TRANSITIONS, steps)
    if model.clocked:
        values, unused = np.zeros((steps + 1, len(model.states))), np.zeros(len(model.states), np.int32)
        for step in reversed(range(steps)):
            backup(t, model.successors_first[0], gamma, values[step + 1], values[step], unused)
    else:
        values = neutral_optimum(model, Limits()).values[None]

    def advantages(visit: Visit) -> Floats:
        state, node = np.unique(visit.situations.state, return_inverse=True)
        arrival = t.next_state[expand(model.state_first_outcome, state)[1]]
        later = gamma * values[min(visit.step + 1, len(values) - 1), arrival]
        return gamma**visit.step * _compared(model, state, 1.0, later)[1][node]

    return advantages


def _compared(model: Model, state: Ints, weight: float, later: Floats) -> tuple[Floats, Floats]:
    """The best value in each situation, and each action's excess over it. `later` has a value for every outcome."""
    t = model.transitions
    node, pair = expand(t.first_pair, state)
    choice, outcome = expand(t.first_outcome, pair)
    q = weight * t.mean_cost[pair] + np.bincount(choice, t.probability[outcome] * later)
    least = np.minimum.reduceat(q, np.searchsorted(node, np.arange(len(state))))
    excess, advantage = q - least[node], np.zeros((len(state), len(model.actions)))
    advantage[node, t.action[pair]] = np.where(excess > TIE * np.abs(q), excess, 0)
    return least, advantage


def _places(model: Model, walk: Iterable[Visit], advantages: Advantages, *, spend: bool) -> tuple[Loss, ...]:
    total, times, most, spent = np.zeros((4, *model.legal.shape))
    step, better = np.zeros((2, *model.legal.shape), np.int64)
    for visit in walk:
        here, advantage = visit.situations, advantages(visit)
        flow = visit.mass[:, None] * visit.probabilities
        node, action = np.nonzero(flow * advantage)
        place, loss = (here.state[node], action), flow[node, action] * advantage[node, action]
        np.add.at(total, place, loss)
        np.add.at(times, place, flow[node, action])
        np.maximum.at(most, place, loss)
        node, action = node[loss == most[place]], action[loss == most[place]]
        place = here.state[node], action
        step[place], spent[place] = visit.step, here.spent[node]
        better[place] = np.where(model.legal[place[0]], advantage[node], np.inf).argmin(axis=1)
    found = (
        Loss(
            model.states[x], model.actions[a], float(total[x, a]), float(times[x, a]),
            int(step[x, a]), float(spent[x, a]) if spend else None, model.actions[better[x, a]],
        )
        for x, a in np.argwhere(total).tolist()
    )  # fmt: skip
    return tuple(sorted(found, key=lambda place: -place.loss))
