"""Following a policy that counts what it spends in rounded units, with the error of its count carried beside it.

The error is the true total less the count. Mass moves a run of counts at a time, and an outcome adds the same error to
all of it. So the error's mean and exponential moments move as the mass does, at each step, state and count.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from dp.errors import InputError
from dp.law import EPSILON, FAINT
from dp.limits import TRANSITION_SIZE, Limits
from dp.methods.remainder import still_to_spend, values_under
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.numerics.jit import inlined, kernel, strict_lean_kernel
from dp.policy import Policy
from dp.runs import RoundedPolicy

_u = np.uint64


class Plays(NamedTuple):
    """Step `k` has the entries `first[k]:first[k + 1]`. Each plays `pair` with `share`, for counts from `start` to
    before `end`. Its state is number `place` of that step. The counts of a step are `width[k]`, from `base[k]` on.
    """

    first: Ints
    state: Ints
    place: Ints
    start: Ints
    end: Ints
    pair: Ints
    share: Floats
    base: Ints
    width: Ints


class Counter(NamedTuple):
    """The model's outcomes, with `target` the number of states for an end, and the policy's `Rounding`."""

    first_outcome: Ints
    target: Ints
    probability: Floats
    amount: Floats
    scale: Floats
    dither: Floats
    low: Ints
    high: Ints


class Carried(NamedTuple):
    """What a pass carries: `E[exp(tilt * error)]`, and with `moment` also `E[error]`.

    Each amount is nudged to this `side`, 1 for an upper bound on the total and -1 for a lower. Keeping a count within
    its window would move the total to the wrong side at one edge. With `drop`, mass that comes there is taken out.
    """

    side: int
    tilt: float = 0.0
    moment: bool = False
    drop: bool = False


class Arrived(NamedTuple):
    """`ended[0]` is what was carried to each last count, and `ended[1]` the moment. `played` is by entry.

    `past` is the mass that was dropped, or else the expected units that the upper edges took off the count.
    Every error lies from `least` to `most`.
    """

    ended: Floats
    played: Floats
    past: float
    least: float
    most: float


class Counting:
    """The passes of a policy on a model whose constraint cost it counts."""

    def __init__(self, model: Model, policy: RoundedPolicy, limits: Limits) -> None:
        self.model, self.rounding, self.runs, self.limits = model, policy.rounding, policy.runs, limits
        rounding, runs, t = self.rounding, self.runs, model.transitions
        amount = model.constraint_cost.floats
        self._counter = Counter(
            t.first_outcome, model.next_state_or_end, t.probability, amount,
            rounding.scale, rounding.dither, rounding.low, rounding.high,
        )  # fmt: skip
        self._step, state = np.divmod(runs.row, runs.states)
        first, opens = np.searchsorted(self._step, np.arange(rounding.steps + 2)), np.diff(runs.row, prepend=-1) > 0
        place = opens.cumsum() - 1
        place -= place[first[self._step]]
        begins = np.flatnonzero(opens | (np.diff(runs.start, prepend=0) != 0))
        after = np.repeat(np.r_[begins[1:], len(opens)], np.diff(begins, append=len(opens)))
        end = np.where(np.r_[opens, True][after], 2**62, np.r_[runs.start, 0][after])
        base, width = _reach(self._counter, float(amount.min()), float(amount.max()))
        pair = model.pair_of[state, runs.action]
        self.plays = Plays(first, state, place, runs.start, end, pair, runs.probability, base, width)
        rows = np.r_[0, opens.cumsum()][first]
        self._room = int(max((np.diff(rows) * width.astype(float)).max(), 1))
        self.work = float(np.diff(rows) @ width.astype(float)) * len(amount) / len(t.action)
        self.size = max(TRANSITION_SIZE * self.work, 24 * self._room, 800 * float(rounding.high[-1] - rounding.low[-1]))
        limits.check(self.size, "following the policy")

    @classmethod
    def of(cls, model: Model, policy: Policy, limits: Limits) -> "Counting | None":
        """None unless the policy counts as this model discounts, and for as many steps."""
        if not isinstance(policy, RoundedPolicy):
            return None
        rounding, last = policy.rounding, policy.runs.row >= policy.rounding.steps * policy.runs.states
        if model.endless:
            lasts = np.array_equal(
                policy.runs.row[last] % len(model.states), np.flatnonzero(model.reachable & ~model.ends)
            )
            lasts &= bool(
                (model.pair_of[policy.runs.row[last] % len(model.states), policy.runs.action[last]] >= 0).all()
            )
        else:
            lasts = model.longest_episode == rounding.steps
        alike = (rounding.discount, rounding.sign) == (float(model.discount), model.constraint_sign)
        return cls(model, policy, limits) if lasts and alike else None

    def carry(self, carried: Carried) -> Arrived:
        model, rounding, plays, planes = self.model, self.rounding, self.plays, 1 + carried.moment
        rest = still_to_spend(model, rounding.steps)[carried.side > 0] / rounding.unit
        layers, ended = np.zeros((2, planes, self._room)), np.zeros((planes, rounding.high[-1] - rounding.low[-1] + 1))
        going, first = ~model.ends[model.start_states], slice(plays.first[1])
        if len(lacking := np.setdiff1d(model.start_states[going], plays.state[first])):
            raise self._no_action(lacking[0])
        start = np.bincount(model.start_states, model.start_probabilities, len(model.states))
        layers[0, 0, plays.place[first]] = start[plays.state[first]]
        at_once = np.array([[model.start_probabilities[~going].sum()], [0.0]])
        past = move(at_once, 0, 1, ended, 0, ended.shape[1], -float(rounding.low[-1]), 1.0, 0.0, carried)
        played, filled = np.zeros(len(plays.pair)), np.tile([0, 1], (2, plays.place.max() + 1, 1))
        places = np.full((len(model.states) + 1, 2), -1)
        later, least, most, lost = _push(self._counter, plays, carried, rest, layers, filled, places, ended, played)
        if lost >= 0:
            raise self._no_action(lost)
        return Arrived(ended, played, past + later, least * (1 + 1e-9), most * (1 + 1e-9))

    def _no_action(self, state: int) -> InputError:
        return InputError(
            f"the policy reaches state {str(self.model.states[state])!r} but has no action there; add one"
        )

    def mean(self, cost: Floats, played: Floats) -> float:
        """Of the pairs' `cost`, given how often each entry is `played`."""
        weight = played * float(self.model.discount) ** self._step
        total = float(weight @ cost[self.plays.pair])
        if not self.model.endless:
            return total
        values = values_under(self.model, self.afterwards, cost, self.limits)
        return total + float(self.model.discount) ** self.rounding.steps * float(self.last_states(played) @ values)

    @cached_property
    def afterwards(self) -> Ints:
        """The action of each state after the last counted step."""
        action, last = self.model.legal.argmax(axis=1), slice(*self.plays.first[-2:])
        action[self.plays.state[last]] = self.runs.action[last]
        return action

    def last_states(self, played: Floats) -> Floats:
        """The chance of each state when the counted steps are over, or the episode is."""
        model, t, pair = self.model, self.model.transitions, self.plays.pair
        last, outcomes = self._step == self.rounding.steps - 1, np.diff(t.first_outcome)
        ever, at_last = (
            np.bincount(pair[(pair >= 0) & own], played[(pair >= 0) & own], len(outcomes)) for own in (True, last)
        )
        flow = np.where(model.ends[t.next_state], ever.repeat(outcomes), at_last.repeat(outcomes)) * t.probability
        at_once = model.start_probabilities * model.ends[model.start_states]
        chances = np.bincount(np.r_[t.next_state, model.start_states], np.r_[flow, at_once], len(model.states))
        return np.asarray(chances, float)


@kernel
def _reach(counter: Counter, least: float, most: float) -> tuple[Ints, Ints]:
    base, width = np.zeros(len(counter.low) + 1, np.int64), np.ones(len(counter.low) + 1, np.int64)
    for step in range(len(counter.low)):
        low = base[step] + np.floor(least * counter.scale[step] + counter.dither[step])
        high = base[step] + width[step] - 1 + np.floor(most * counter.scale[step] + counter.dither[step])
        base[step + 1] = min(max(low, counter.low[step]), counter.high[step])
        width[step + 1] = min(max(high, counter.low[step]), counter.high[step]) - base[step + 1] + 1
    return base, width


@strict_lean_kernel
def _push(
    counter: Counter, plays: Plays, carried: Carried, rest: float,
    layers: Floats, filled: Ints, places: Ints, ended: Floats, played: Floats,
) -> tuple[float, float, float, int]:  # fmt: skip
    """Returns `past`, the least and the most error, and a state in which the policy has no action, or -1.

    A row is 0 outside of `filled[step % 2, place]`. `places[state]` is the last step that listed it, and its place.
    """
    steps, an_end = len(counter.low), len(places) - 1
    past = least = most = 0.0
    for step in range(steps):
        now, later, base, width = layers[step % 2], layers[1 - step % 2], plays.base[step], plays.width[step]
        now_filled, later_filled, lowest, highest, rows = filled[step % 2], filled[1 - step % 2], 0.0, 0.0, 0
        for entry in range(plays.first[step + 1], plays.first[step + 2]):
            state, place = plays.state[entry], plays.place[entry]
            places[state, 0], places[state, 1] = step + 1, place
            later_filled[place, 0], later_filled[place, 1] = plays.width[step + 1], 0
        for entry in range(plays.first[step], plays.first[step + 1]):
            place, pair = plays.place[entry], plays.pair[entry]
            begin, rows = max(plays.start[entry] - base, now_filled[place, 0]), place + 1
            source, count = place * width + begin, max(min(plays.end[entry] - base, now_filled[place, 1]) - begin, 0)
            if carried.drop or carried.tilt:
                _keep_from_underflow(now[0], source, count)
            played[entry] = plays.share[entry] * _sum(now[0], source, count)
            if not played[entry]:
                continue
            if pair < 0:
                return past, least, most, plays.state[entry]
            for outcome in range(counter.first_outcome[pair], counter.first_outcome[pair + 1]):
                spent, target = counter.amount[outcome] * counter.scale[step], counter.target[outcome]
                added = np.floor(spent + counter.dither[step])
                spent += carried.side * 2 * EPSILON * (step + 8) * abs(spent)
                if target != an_end and step == steps - 1:
                    added, spent = added + np.rint(rest), spent + rest
                error, arrival = spent - added, base + begin + added
                lowest, highest = min(lowest, error), max(highest, error)
                weight = plays.share[entry] * counter.probability[outcome]
                if carried.drop or carried.tilt:
                    weight = max(weight * np.exp(carried.tilt * error), FAINT)
                if target == an_end or step == steps - 1:
                    into, first, room, arrival = ended, 0, ended.shape[1], arrival - counter.low[-1]
                elif places[target, 0] != step + 1:
                    return past, least, most, target
                else:
                    into, room, arrival = later, plays.width[step + 1], arrival - plays.base[step + 1]
                    first, extent = places[target, 1] * room, later_filled[places[target, 1]]
                    extent[0] = min(extent[0], int(min(max(arrival, 0), room - 1)))
                    extent[1] = max(extent[1], int(min(max(arrival + count, 1), room)))
                past += move(now, source, count, into, first, room, arrival, weight, error, carried)
        least, most = least + lowest, most + highest
        for place in range(rows):
            for plane in range(len(now)):
                for cell in range(_u(place * width + now_filled[place, 0]), _u(place * width + now_filled[place, 1])):
                    now[plane, cell] = 0
    return past, least, most, -1


@inlined
def move(
    now: Floats, source: int, count: int, later: Floats, first: int, room: int, arrival: float,
    weight: float, error: float, carried: Carried,
) -> float:  # fmt: skip
    """Adds `count` cells to a row of `room` from its cell `arrival` on. What falls outside goes to the nearer edge."""
    below, within = int(min(max(-arrival, 0), count)), int(min(max(room - arrival, 0), count))
    inside, target = _u(source + below), _u(first + int(min(max(arrival, 0), room)))
    for cell in range(_u(within - below)):
        later[0, target + cell] += weight * now[0, inside + cell]
    if carried.moment:
        for cell in range(_u(within - below)):
            later[1, target + cell] += weight * (now[1, inside + cell] + error * now[0, inside + cell])
    past = 0.0
    for side, begin, end, edge in ((-1, 0, below, 0), (1, within, count, room - 1)):
        if begin == end:
            continue
        mass, beyond = weight * _sum(now[0], source + begin, end - begin), 0.0
        if carried.drop and side == carried.side:
            past += mass
            continue
        later[0, first + edge] += mass
        if carried.moment:
            for cell in range(_u(begin), _u(end)):
                beyond += weight * now[0, _u(source) + cell] * (arrival - edge + cell)
            moment = weight * _sum(now[1], source + begin, end - begin) + error * mass
            later[1, first + edge] += moment + (beyond if carried.side < 0 else 0.0)
            past += max(beyond, 0.0)
    return past


@inlined
def _sum(cells: Floats, first: int, count: int) -> float:
    total = 0.0
    for cell in range(_u(first), _u(first + count)):
        total += cells[cell]
    return total


@inlined
def _keep_from_underflow(cells: Floats, first: int, count: int) -> None:
    """So that a chance of 0 means that it cannot happen."""
    for cell in range(_u(first), _u(first + count)):
        cells[cell] = FAINT if 0 < cells[cell] < FAINT else cells[cell]
