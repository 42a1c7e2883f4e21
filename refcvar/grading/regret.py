"""Where a policy loses: each action's disadvantage at the optimum's prices, weighted by how often it is played.

By the performance-difference lemma, these add up to the policy's Lagrangian less the least Lagrangian of any policy.
"""

import contextlib
from collections.abc import Hashable, Iterable
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dp.display import frame, html_facts
from dp.errors import TooLargeError
from dp.goals import BestChance, Requirement
from dp.model import Model
from dp.passes import PricedTerm
from dp.policy import Policy, has_budget
from dp.programme import listed
from dp.solution import Solution
from dp.solve import solve
from dp.terms import QuantileTerm, TailTerm
from refcvar.grading.advantages import MOST_TRANSITIONS, Plays, exact_plays, sampled_plays
from refcvar.grading.figure import Method
from refcvar.grading.wording import term_name

if TYPE_CHECKING:
    from pandas import DataFrame

SHOWN = 5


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
    method: Method = "exact"

    def __repr__(self) -> str:
        return f"<Losses at {len(self.places):,} places: {self.facts()[0][1].removesuffix(', most of all:')}>"

    def _repr_html_(self) -> str:
        return html_facts("Losses", self.facts())

    def to_frame(self) -> "DataFrame":
        return frame((place._asdict() for place in self.places), Loss._fields)

    def facts(self) -> list[tuple[str, str]]:
        if self.total is None:
            return [("losses", f"not located: {self.basis}")]
        if not self.places:
            return [("losses", f"none in {self.basis}; any gap or breach comes from how the best actions are mixed")]
        worst = [("", str(place)) for place in self.places[:SHOWN]]
        total = f"{self.total:.7g}" if self.method == "exact" else f"{self.total:.3g} (estimated)"
        return [("losses", f"{total} in {self.basis}, most of all:"), *worst]


def losses(best: Solution, policy: Policy, gap: float | None) -> Losses:
    model, first = best.programme.model, best.programme.objective[0][1]
    try:
        if isinstance(first, QuantileTerm) and gap is not None:
            return losses(_best_chance(best, first), policy, None) if gap > 0 else Losses(f"the {first}", 0.0)
        basis, terms = _lagrangian(best)
        if best.exact or not any(one.price and isinstance(one.term, TailTerm) for one in terms):
            with contextlib.suppress(TooLargeError):
                if not (model.is_discounted_for_ever and has_budget(policy)):
                    return _summed(basis, exact_plays(model, policy, terms, by_budget=best.exact), model, "exact")
        return _summed(basis, sampled_plays(model, policy, terms), model, "estimated")
    except TooLargeError:
        return Losses(f"that takes more than {MOST_TRANSITIONS:,} transitions")


def _best_chance(best: Solution, quantile: QuantileTerm) -> Solution:
    """A quantile has no prices. A policy misses the best one because it is too seldom that good."""
    level = Fraction(best.value)
    if best.exact:
        law = best.evaluation.law
        level = law.atoms.fraction(int(np.abs(law.values - best.value).argmin()))
    chance = BestChance(threshold=level, success=True, of=quantile.total, more_is_better=quantile.sign < 0)
    requirements = [one for one in listed(best.goal) if isinstance(one, Requirement)]
    return solve(best.model, [chance, *requirements], tolerance=0 if best.exact else 0.05, max_size=best.max_size)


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


def _summed(basis: str, plays: Iterable[Plays], model: Model, method: Method) -> Losses:
    total, times, most, spent = np.zeros((4, *model.legal.shape))
    step, better = np.zeros((2, *model.legal.shape), np.int64)
    for here, advantage in plays:
        flow = here.flow
        node, action = np.nonzero(flow * advantage)
        place, loss = (here.state[node], action), flow[node, action] * advantage[node, action]
        np.add.at(total, place, loss)
        np.add.at(times, place, flow[node, action])
        np.maximum.at(most, place, loss)
        node, action = node[loss == most[place]], action[loss == most[place]]
        place = here.state[node], action
        step[place], spent[place] = here.step, here.spent[node]
        better[place] = np.where(model.legal[place[0]], advantage[node], np.inf).argmin(axis=1)
    found = (
        Loss(
            model.states[x], model.actions[a], float(total[x, a]), float(times[x, a]),
            int(step[x, a]), None if np.isnan(spent[x, a]) else float(spent[x, a]), model.actions[better[x, a]],
        )
        for x, a in np.argwhere(total).tolist()
    )  # fmt: skip
    places = tuple(sorted(found, key=lambda place: -place.loss))
    return Losses(basis, float(sum(place.loss for place in places)), places, method)
