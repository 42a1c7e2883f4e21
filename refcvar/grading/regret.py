"""Where a policy loses: each action's disadvantage at the optimum's prices, weighted by how often it is played.

By the performance-difference lemma, these add up to the policy's Lagrangian less the least Lagrangian of any policy.
"""

from collections.abc import Callable, Hashable, Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.errors import TooLargeError
from dp.evaluate import Visit, Walk, cut_short
from dp.goals import BestChance, Requirement
from dp.law import TIE
from dp.limits import Limits
from dp.methods.neutral import backup, neutral_optimum
from dp.model import Model
from dp.numerics.arrays import Floats, Ints, expand
from dp.passes import PricedTerm, least, one_step, pair_costs, q_values
from dp.policy import Policy, Table
from dp.programme import listed
from dp.solution import Solution
from dp.solve import solve
from dp.terms import QuantileTerm, TailTerm
from dp.unroll import check_size, unroll
from refcvar.grading.wording import term_name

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


def losses(best: Solution, policy: Policy, gap: float | None) -> Losses:
    if not best.exact:
        return Losses("the optimum is only bounded, so its multipliers are not exact")
    model, first = best.programme.model, best.programme.objective[0][1]
    try:
        if isinstance(first, QuantileTerm) and gap is not None:
            return losses(_best_chance(best, first), policy, None) if gap > 0 else Losses(f"the {first}", 0.0)
        basis, terms = _lagrangian(best)
        tails = any(isinstance(one.term, TailTerm) for one in terms)
        spend = tails or policy.reads_spent
        if spend and model.endless:
            return Losses("a policy that reads spent has no finite table on an endless model")
        advantages = _by_budget(model, terms) if tails else _by_state(model, pair_costs(model, terms))
        places = _places(
            model, iter(Walk(cut_short(model), policy, spend=spend, limit=MOST_TRANSITIONS)), advantages, spend=spend
        )
    except TooLargeError:
        return Losses(f"that takes more than {MOST_TRANSITIONS:,} transitions")
    return Losses(basis, float(sum(place.loss for place in places)), places)


def _best_chance(best: Solution, quantile: QuantileTerm) -> Solution:
    """A quantile has no prices. A policy misses the best one because it is too seldom that good."""
    law = best.evaluation.law
    level = law.atoms.fraction(int(np.abs(law.values - best.value).argmin()))
    chance = BestChance(threshold=level, success=True, of=quantile.total, more_is_better=quantile.sign < 0)
    requirements = [one for one in listed(best.goal) if isinstance(one, Requirement)]
    return solve(best.model, [chance, *requirements], tolerance=0, max_size=best.max_size)


def _lagrangian(best: Solution) -> tuple[str, list[PricedTerm]]:
    """A name and the terms. With no multipliers, the term that the solution's policy keeps least stands alone."""
    programme, prices = best.programme, best.multipliers if best.programme.constraints else ()
    if prices is None:
        last = programme.constraints[best.conflict[-1] if best.conflict else -1].term
        weighted, name = [(1.0, last)], term_name(best.goal, last)
    else:
        weighted = [(float(weight), term) for weight, term in programme.objective]
        name = programme.objective_text if weighted[1:] or weighted[0][0] != 1 else term_name(best.goal, weighted[0][1])
        weighted += [(price, constraint.term) for price, constraint in zip(prices, programme.constraints, strict=True)]
    terms = [PricedTerm(price, term, best.levels.get(term, Fraction(0))) for price, term in weighted]
    nus = [one.term.shown(float(one.level)) for one in terms if one.term.has_free_level]
    numbers = (("nu", nus), ("lam", prices))
    point = " and ".join(f"{symbol} = {', '.join(f'{x:.7g}' for x in each)}" for symbol, each in numbers if each)
    return ("the Lagrangian" if prices else f"the {name}") + f" at {point}" * bool(point), terms


def _by_budget(model: Model, terms: list[PricedTerm]) -> Advantages:
    graph = unroll(model, MOST_TRANSITIONS)
    rows = np.split(_excess(model, graph.state, q_values(graph, terms)[0]), graph.first_node[1:-1])
    tables = list(map(Table, graph.layers, rows))
    return lambda visit: tables[visit.step].exactly(visit.situations)


def _by_state(model: Model, costs: Floats) -> Advantages:
    """Means need no budget, so nothing is unrolled."""
    t, gamma, steps = model.transitions._replace(mean_cost=costs), model.clock.discount, model.clock.steps()
    if model.clocked or model.endless:
        check_size(steps * len(t.cost), 10 * MOST_TRANSITIONS, steps)
    if model.clocked:
        values, unused = np.zeros((steps + 1, len(model.states))), np.zeros(len(model.states), np.int32)
        for step in reversed(range(steps)):
            backup(t, model.successors_first[0], gamma, values[step + 1], values[step], unused)
    else:
        values = neutral_optimum(model, Limits(), costs).values[None]

    def advantages(visit: Visit) -> Floats:
        state, node = np.unique(visit.situations.state, return_inverse=True)
        arrival = t.next_state[expand(model.state_first_outcome, state)[1]]
        later = gamma * values[min(visit.step + 1, len(values) - 1), arrival]
        return gamma**visit.step * _excess(model, state, one_step(model, state, costs, 1.0, later))[node]

    return advantages


def _excess(model: Model, state: Ints, q: Floats) -> Floats:
    """How much worse each legal action is than the best, beyond rounding."""
    excess = q - least(model, state, q)[:, None]
    return np.where(model.legal[state] & (excess > TIE * np.abs(q)), excess, 0)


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
