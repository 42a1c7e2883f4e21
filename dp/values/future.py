"""Everything that can follow a batch of situations under a policy, written out once for the whole batch."""

import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from dp.evaluate.remaining import Remaining
from dp.evaluate.stepping import Decisions, checked
from dp.model import Model
from dp.numerics.arrays import Bools, Floats, Ints, distinct, expand, offsets
from dp.numerics.exact import Multiples, joined
from dp.policy import Policy, Situations
from dp.unroll import Arrivals, advance, check_size

Roots = Mapping[int, Situations]  # By step. No episode is over in any of them.
_STEP_WORK = 3000  # What a step takes apart from its transitions, counted in those.
ZERO = Multiples(np.zeros(1, np.int64), 1)
_NOTHING = np.zeros(0, np.int64)
_NOWHERE = Situations(_NOTHING, _NOTHING, Multiples(_NOTHING, 1))


class Layer(NamedTuple):
    """One step. The situations that came from the last step are `here[carried]`, and its roots are `here[roots]`.

    Entry `source[i]` takes the model's `pair[i]`, to which the policy gives `share[i]`. Their outcomes, in order, lead
    to the `arrivals`. An entry with no pair is `settled` already, or else nothing can be said of it.
    """

    step: int
    here: Situations
    carried: Ints
    roots: Ints
    settled: Bools
    source: Ints
    pair: Ints
    share: Floats
    arrivals: Arrivals


def taken(situations: Situations, rows: Ints | Bools) -> Situations:
    return Situations(situations.state[rows], situations.level[rows], situations.levels)


def unspent(situations: Situations) -> Situations:
    return Situations(situations.state, np.zeros_like(situations.state), ZERO)


def gathered(parts: Sequence[Situations]) -> tuple[Situations, list[Ints]]:
    """The distinct situations, sorted by state and then by level, and where those of each part are among them."""
    levels, rank = joined([part.levels for part in parts]).distinct()
    first = offsets(np.array([len(part.levels) for part in parts]))
    keys = np.concatenate([part.state * len(levels) + rank[first[i] + part.level] for i, part in enumerate(parts)])
    keys, place = distinct(keys, int(keys.max(initial=0)) + 1)
    state, level = np.divmod(keys, max(len(levels), 1))
    kept, level = distinct(level, len(levels))
    return Situations(state, level, levels.take(kept)), np.split(place, np.cumsum([len(part) for part in parts[:-1]]))


def starting_in(model: Model, state: Ints) -> Model:
    """A state that the start never leads to may lie on a cycle of its own, which makes the model endless."""
    if model.horizon is not None or model.reachable[state].all():
        return model
    states = np.unique(state).tolist()
    return dataclasses.replace(model, start=dict.fromkeys(states, Fraction(1, len(states))))


def has_no_future(model: Model, step: int) -> Bools:
    """The states from which an episode never ends though it must, or which a function's model has not explored."""
    if model.is_shortest_path:
        return ~model.may_end
    unexplored = np.zeros(len(model.states), np.bool_)
    unexplored[list(model.unexplored)] = step != model.horizon
    return unexplored


def answers(model: Model, policy: Policy, step: int, here: Situations) -> Floats:
    """The policy's probabilities, or zeros where it has none. A table that lacks a `spent` takes its nearest."""
    given = np.array(policy.at(step, here), float)
    if given.shape != (len(here), len(model.actions)) or (has_answer := given.any(axis=1)).all():
        return checked(model, step, here.state, here.spent, given)
    given[~has_answer] = policy(step, here.state[~has_answer], here.spent[~has_answer])
    rows = given.any(axis=1)
    given[rows] = checked(model, step, here.state[rows], here.spent[rows], given[rows])
    return given


def future(
    model: Model, policy: Policy, roots: Roots, *, spend: bool, every_action: bool, limit: int,
    is_settled: Callable[[int, Situations], Bools] | None = None,
) -> list[Layer]:  # fmt: skip
    """Follow the policy from the roots, which with `every_action` also try the actions that it does not play.

    Where episodes have no last step, the layers stop once the rest is below rounding for every root and action.
    """
    layers, going, size = list[Layer](), _NOWHERE, 0
    ending = _Ending(model, roots, limit)
    for step in itertools.count(min(roots)):
        if not len(going) and step not in roots:
            if step > max(roots):
                break
            continue
        if step in roots:
            here, (carried, own) = gathered([going, roots[step]])
        else:
            here, carried, own = going, np.arange(len(going)), _NOTHING
        if ending.is_reached(step, here):
            break
        settled = is_settled(step, here) if is_settled else np.zeros(len(here), np.bool_)
        settled[own] = False
        shares = np.zeros((len(here), len(model.actions)))
        if (asked := ~settled & ~has_no_future(model, step)[here.state]).any():
            shares[asked] = answers(model, policy, step, taken(here, asked))
        tried = (shares > 0).astype(float)
        if every_action:
            tried[own] = 1
        decisions = Decisions.of(model, here.state, tried)
        size += (moves := decisions.size(model))
        check_size(max(size, 4 * moves), limit, step)
        source, outcome, _ = decisions.moves(model)
        nowhere = Arrivals(_NOWHERE, _NOWHERE.levels, _NOTHING)
        arrivals = advance(model, step, here, source, outcome, spend=spend) if moves else nowhere
        share = shares[decisions.source, model.transitions.action[decisions.pair]]
        layers.append(Layer(step, here, carried, own, settled, decisions.source, decisions.pair, share, arrivals))
        ending.follow(layers[-1])
        going = arrivals.going
    return layers


class _Ending:
    """When an endless model has been followed far enough. On a shortest path, each root's actions start equal mass."""

    def __init__(self, model: Model, roots: Roots, limit: int) -> None:
        self.model, self.last_root = model, max(roots)
        self.last = self.last_root + model.clock.steps() if model.is_discounted_for_ever else None
        self.each = 1 / (len(model.actions) * sum(map(len, roots.values())))
        self.remaining = Remaining(model, limit, self.each) if model.is_shortest_path else None
        self.mass: np.ndarray = np.zeros(0)

    def follow(self, layer: Layer) -> None:
        if self.remaining:
            mass, started = np.zeros((2, len(layer.here)))
            mass[layer.carried], started[layer.roots] = self.mass, self.each
            t, flow = self.model.transitions, mass[layer.source] * layer.share + started[layer.source]
            choice, outcome = expand(t.first_outcome, layer.pair)
            going = len(layer.arrivals.going)
            self.mass = np.bincount(layer.arrivals.place, flow[choice] * t.probability[outcome], going)[:going] + 0.0

    def is_reached(self, step: int, here: Situations) -> bool:
        if not self.remaining or step <= self.last_root:
            return self.last is not None and step > self.last
        if (left := float(self.mass.sum())) > self.remaining.negligible:
            self.remaining.go_on(left, _STEP_WORK + len(here))
        return left <= self.remaining.negligible
