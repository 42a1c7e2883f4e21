"""V and Q of a policy, in costs and discounted to their own step. With `J` the total that `spent` ends at,

    Q(k, x, s, a) = cost(x, a) + gamma E[V(k + 1, x', s + gamma^k D)]
    V(k, x, s)    = sum over a of mu(a | k, x, s) Q(k, x, s, a),  or penalty(s) / gamma^k once the episode is over

A figure is NaN where it does not exist: the policy can come to have no action, or may never end though it must.
"""

import numpy as np

from dp.errors import InputError
from dp.evaluate.stationary import StateChain
from dp.model import Model
from dp.numerics.arrays import Bools, Floats, Ints, distinct, expand
from dp.numerics.exact import Multiples
from dp.numerics.graphs import owners
from dp.passes import PricedTerm, one_step, pair_costs, penalties
from dp.policy import Policy, Situations, is_stationary
from dp.terms import PenaltyTerm
from dp.values.future import Layer, Roots, future, has_no_future, starting_in, taken
from dp.values.known import Block, Known

# The columns of a row of figures. Q is NaN for an action that is illegal or was not tried.
V, TRIED_ALL, Q = 0, 1, slice(2, None)


class Means:
    """`spent` is the model's constraint total. `discount` weighs what is to come, if that is not the model's."""

    def __init__(
        self, model: Model, policy: Policy, terms: list[PricedTerm], limit: int, discount: float | None = None
    ) -> None:
        self.model, self.policy, self.terms, self.limit = model, policy, terms, limit
        self.discount = float(model.discount) if discount is None else discount
        self.has_penalty = any(one.price and isinstance(one.term, PenaltyTerm) for one in terms)
        self.reads_spent = policy.reads_spent or self.has_penalty
        self._costs, self._columns = pair_costs(model, terms), 2 + len(model.actions)
        self._known, self.passes = Known(self._columns), 0
        self._of_state, self._is_solved = np.where(model.ends, 0.0, np.nan), model.ends.copy()

    @property
    def reads_step(self) -> bool:
        discounts_spent = self.reads_spent and self.model.discount < 1
        return self.policy.reads_step or self.model.horizon is not None or discounts_spent

    def at(self, batches: Roots, *, every_action: bool) -> dict[int, Floats]:
        """A row of figures for each situation. Q is known for the actions that are played, or for `every_action`."""
        self._known.make_room()
        model = starting_in(self.model, np.concatenate([here.state for here in batches.values()]))
        figures, missing, roots = {}, {}, {}
        for step, here in batches.items():
            known, own = self._look_up(step, here)
            known &= own[:, TRIED_ALL] >= every_action
            if (over := model.ends[here.state] | (step == model.horizon)).any():
                own[over] = np.nan
                own[over, V] = self._at_the_end(step, here.levels)[here.level[over]]
                own[over & has_no_future(model, step)[here.state], V] = np.nan
            figures[step], missing[step] = own, ~known & ~over
            if missing[step].any():
                roots[step] = taken(here, missing[step])
        for step, found in (self._solved(model, roots, every_action) if roots else {}).items():
            figures[step][missing[step]] = found
        return figures

    def _look_up(self, step: int, here: Situations) -> tuple[Bools, Floats]:
        return self._known.look_up(step * self.reads_step, here)

    def _at_the_end(self, step: int, totals: Multiples) -> Floats:
        costs = penalties(totals, self.terms)
        return np.divide(costs, self.discount**step, out=costs, where=costs != 0)

    def _solved(self, model: Model, roots: Roots, every_action: bool) -> dict[int, Floats]:
        is_cut = model.endless or model.is_shortest_path
        if is_cut and is_stationary(self.policy) and not self.has_penalty:
            return {step: self._by_state(model, here.state, every_action) for step, here in roots.items()}
        if model.is_discounted_for_ever and self.reads_spent:
            raise InputError(
                "on an endless discounted model, values that depend on spent are not exact; give it a `horizon=`"
            )
        layers = future(
            model, self.policy, roots, spend=self.reads_spent, every_action=every_action, limit=self.limit,
            is_settled=lambda step, here: self._look_up(step, here)[0],
        )  # fmt: skip
        self.passes += 1
        found, later = {}, np.zeros(len(layers[-1].arrivals.going))
        while layers:
            figures = self._backed_up(model, layer := layers.pop(), later)
            figures[layer.roots, TRIED_ALL] = every_action
            later, kept = (
                figures[layer.carried, V],
                np.unique(layer.roots) if is_cut else np.flatnonzero(~layer.settled),
            )
            if len(layer.roots):
                found[layer.step] = figures[layer.roots]
            # Where the layers were cut, only the roots are far enough from the cut to be kept.
            if len(figures := figures[kept]):
                self._known.add(layer.step * self.reads_step, Block(_compact(taken(layer.here, kept)), figures))
        return found

    def _backed_up(self, model: Model, layer: Layer, later: Floats) -> Floats:
        t, step, size = model.transitions, layer.step, len(layer.here)
        choice, outcome = expand(t.first_outcome, layer.pair)
        after = np.r_[later, self._at_the_end(step + 1, layer.arrivals.totals)][layer.arrivals.place]
        if (lost := has_no_future(model, step + 1)).any():
            after[lost[t.next_state[outcome]]] = np.nan
        q = self._costs[layer.pair] + self.discount * np.bincount(choice, t.probability[outcome] * after)
        figures, played = np.full((size, self._columns), np.nan), layer.share > 0
        figures[:, TRIED_ALL] = 0
        figures[:, Q][layer.source, t.action[layer.pair]] = q
        source = layer.source[played]
        figures[source, V] = np.bincount(source, layer.share[played] * q[played], size)[source]
        if layer.settled.any():
            figures[layer.settled] = self._look_up(step, layer.here)[1][layer.settled]
        return figures

    def _by_state(self, model: Model, state: Ints, every_action: bool) -> Floats:
        """One linear system, over the states that can be reached from these."""
        t = model.transitions
        after = t.next_state[expand(model.state_first_outcome, state)[1]]
        lost, needed = has_no_future(model, 0), np.r_[state, after] if every_action else state
        if len(starts := needed[~self._is_solved[needed] & ~lost[needed]]):
            chain = StateChain(model, self.policy, starts)
            reached: Bools = np.bincount(chain.moves.source, minlength=len(lost)) > 0
            sure = ~chain.can_reach(~chain.can_reach(model.true_ends)) if model.is_shortest_path else reached
            values = chain.total(self._costs[owners(t.first_outcome)[chain.moves.outcome]], model.discount, sure)
            self._of_state[reached], self._is_solved[reached] = np.where(sure, values, np.nan)[reached], True
        values = np.where(lost, np.nan, self._of_state)
        q = np.where(model.legal[state], one_step(model, state, self._costs, 1, self.discount * values[after]), np.nan)
        return np.column_stack([values[state], np.full(len(state), every_action), q])


def _compact(situations: Situations) -> Situations:
    used, level = distinct(situations.level, len(situations.levels))
    return Situations(situations.state, level, situations.levels.take(used))
