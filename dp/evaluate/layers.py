"""A policy with no step, on a shortest-path problem: its mass is pushed through one amount spent at a time.

Once the policy no longer changes with what it has spent, the rest is one linear system. So the law's far tail can be
one atom at its exact mean.
"""

import contextlib
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.errors import CycleError, TooLargeError
from dp.evaluate.remaining import Remaining, least_share, never_ends
from dp.evaluate.stepping import checked, reached_states
from dp.law import Law
from dp.methods.paths.graph import END, spread
from dp.methods.paths.ledger import Ledger
from dp.methods.paths.network import Flow, Network
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.numerics.exact import Multiples, joined
from dp.numerics.graphs import owners
from dp.policy import MemoryPolicy, Policy, Situations, StatePolicy, is_stationary
from dp.relabel import tracked
from dp.terms import PenaltyTerm, TailTerm

_LAYER_WORK, _TRANSITION_WORK = 1500, 0.1  # In the transitions of a walk.


class Followed(NamedTuple):
    """How often an episode plays each of the model's pairs, and the law of the constraint total if it was asked for."""

    plays: Floats
    law: Law | None


def followed(
    model: Model, policy: Policy, tails: Sequence[TailTerm] | None, limit: int, *, briefly: bool = False
) -> Followed | None:
    """None if that takes a walk. With no `tails` there is no law, and `briefly` it need only be right for those.

    Raises:
        NeverEndsError: The policy may never end.
    """
    view, policy = tracked(policy, model)
    if policy.reads_step or isinstance(policy, MemoryPolicy) or (view is not model and tails is not None):
        return None
    kept = np.ones(len(model.pair_state), np.bool_)
    if is_stationary(policy):
        table, (states, answers) = np.zeros(model.legal.shape), reached_states(view, policy)
        table[states] = answers
        kept, policy = table[model.pair_state, model.transitions.action] > 0, StatePolicy(table)
        view = view.keeping(kept)
    layers, plays = _Layers(view, policy, Remaining(view, limit, least_share(tails or ()))), np.zeros(len(kept))
    if is_stationary(policy):
        plays[kept] = layers.rest(
            Flow(layers.whole, view.start_states, 0 * view.start_states, view.start_probabilities)
        )
        if tails is None:
            return Followed(plays, None)
    with contextlib.suppress(CycleError, _NoLayersError):
        plays[kept], law = layers.follow(tails, briefly=briefly)
        return Followed(plays, law)
    return None


class _NoLayersError(Exception):
    """The total has no unit."""


class _Layers:
    def __init__(self, model: Model, policy: Policy, remaining: Remaining) -> None:
        self.model, self.policy, self.remaining = model, policy, remaining
        states = model.successors_first[0]
        self.states = states[~model.true_ends[states]]
        self.whole = Network(model.transitions, self.states)
        self.ledger: Ledger | None = None

    def follow(self, tails: Sequence[TailTerm] | None, *, briefly: bool) -> Followed:
        model, remaining, starts = self.model, self.remaining, self.model.start_states
        try:
            ledger = self.ledger = Ledger.of(model, np.ones(len(model.states), np.bool_))
        except TooLargeError:
            raise _NoLayersError from None
        network = Network(model.transitions, self.states, ledger.spending)
        flow, ended = Flow(network, starts, ledger.least[starts], model.start_probabilities), dict[int, float]()
        settles, past, negligible = self._stops(ledger, tails, briefly=briefly)
        plays, is_closed, may_end, recount = np.zeros(len(model.pair_state)), False, self._may_end(network), 0
        while flow.waiting:
            level = min(flow.waiting)
            if level >= settles and not is_closed:
                self.rest(flow)
                is_closed = True
            if (recount := recount - 1) < 0:  # Where many levels wait, summing them takes longer than a push.
                left, recount = sum(float(mass @ may_end) for mass in flow.waiting.values()), len(flow.waiting) // 16
            if (left <= negligible and (is_closed or settles == math.inf)) and (level > past or left < 1e-300):
                break
            work = _LAYER_WORK + _TRANSITION_WORK * (
                len(network.graph.target) + min(len(flow.waiting), 16) * len(network)
            )
            remaining.go_on(left, work, may_stall=settles == math.inf)
            play, given = self._play(network, flow.waiting[level], level)
            visits, ended[level], lost = flow.push(level, play)
            plays[network.pair] += self._plays(network, visits, play, given, level)
            remaining.note(ended[level], lost, network.state[visits == np.inf])
        rest = self.rest(flow) if is_closed else np.zeros(len(plays))
        if not is_closed:
            trapped = flow.pooled(network) * ~may_end
            remaining.note(0, float(trapped.sum()), network.state[trapped > 0])
        remaining.check()
        return Followed(plays + rest, None if tails is None else self._law(ledger, ended, flow, rest))

    def _may_end(self, network: Network) -> np.ndarray:
        return np.r_[True, self.model.may_end[network.state[1:]]]

    def _stops(self, ledger: Ledger, tails: Sequence[TailTerm] | None, *, briefly: bool) -> tuple[float, float, float]:
        """The level from which the policy is settled, that of the last threshold, and the mass that may be left."""
        sign, within = self.model.constraint_sign, self.policy.changes_within
        settles = -math.inf if is_stationary(self.policy) else math.inf
        if within and settles > 0:
            settles = max(ledger.in_units(sign * Fraction(end)) for end in within) + 1
        chances = [term for term in tails or () if isinstance(term, PenaltyTerm) and not term.has_free_level]
        past = max((ledger.in_units(sign * term.sign * term.fixed_level) for term in chances), default=-math.inf)
        negligible = self.remaining.negligible
        if settles < math.inf and (briefly or tails is None):
            shares = [getattr(term, "confidence", 0.5) for term in tails or () if term not in chances]
            negligible = max(min((float(min(share, 1 - share)) / 2 for share in shares), default=2), negligible)
        return settles, past, negligible

    def _situations(self, state: np.ndarray, level: int) -> Situations:
        if self.ledger is None:
            return Situations(state, 0 * state, Multiples(np.zeros(1, np.int64), 1))
        way = self.model.constraint_sign * self.ledger.way
        counts, place = np.unique(way * (level - self.ledger.least[state]), return_inverse=True)
        return Situations(state, place, Multiples(counts, 1).times(self.ledger.unit))

    def _play(self, network: Network, mass: Floats, level: int) -> tuple[Floats, Floats]:
        """The probability of each pair, and the policy's answer at each node that the mass may come to.

        Only the answers where it does come must be sound, which `_plays` checks.
        """
        model, reached = self.model, mass > 0
        spread(network.graph, reached)
        reached[END] = False
        node = np.flatnonzero(reached & ~model.ends[network.state])
        given = np.zeros((len(network), len(model.actions)))
        if len(node):
            here = self._situations(network.state[node], level)
            if np.shape(answer := self.policy.at(0, here)) != (len(node), len(model.actions)):
                checked(model, 0, here.state, here.spent, answer)
            given[node] = answer
        play = given[owners(network.graph.first_pair), model.transitions.action[network.pair]]
        return np.where((play > 0) & (play < 2), play, 0.0), given

    def _plays(self, network: Network, visits: Floats, play: Floats, given: Floats, level: int) -> Floats:
        node = np.flatnonzero((visits > 0) & ~self.model.ends[network.state])
        here = self._situations(network.state[node], level)
        checked(self.model, 0, here.state, here.spent, given[node])
        return np.where(visits < np.inf, visits, 0)[owners(network.graph.first_pair)] * play

    def rest(self, flow: Flow) -> Floats:
        """How often each pair is still played, by a policy that is settled."""
        whole, plays, level = self.whole, np.zeros(len(self.model.pair_state)), min(flow.waiting, default=0)
        play, given = self._play(whole, mass := flow.pooled(whole), level)
        visits, arrived, lost = whole.push(mass, play)
        plays[whole.pair] = self._plays(whole, visits, play, given, level)
        if lost:
            self.remaining.note(float(arrived[END]), lost, whole.state[visits == np.inf])
            raise never_ends(self.remaining, 0.0)
        return plays

    def _law(self, ledger: Ledger, ended: dict[int, float], flow: Flow, rest: Floats) -> Law:
        """The episodes that are left are one atom, at their mean."""
        t, sign = self.model.transitions, self.model.constraint_sign
        counts, masses = [Multiples(np.array(list(ended), np.int64), 1)], list(ended.values())
        if left := sum(float(mass.sum()) for mass in flow.waiting.values()):
            level = min(flow.waiting)
            above = sum((own - level) * float(mass.sum()) for own, mass in flow.waiting.items())
            above += float(rest @ np.add.reduceat(t.probability * ledger.spending, t.first_outcome[:-1]))
            counts.append(Multiples.of([level + Fraction(above / left)]))
            masses.append(left)
        return Law(joined(counts).times(sign * ledger.way * ledger.unit), masses, sign)
