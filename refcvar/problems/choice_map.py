"""What a policy of any model plays where it goes, by the state and by what it has spent."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.evaluate import Walk
from dp.evaluate.particles import Sample, samples
from dp.model import Model
from dp.numerics.arrays import Floats, Ints
from dp.policy import Policy
from dp.relabel import tracked

Across = Literal["spent", "step"]
MOST_STEPS, RARELY = 1000, 1e-4
_PARTICLES = 2000
_NEARLY_SURE = 0.99  # Without this allowance, a softmax would count as random everywhere.
# A picture is not worth a long wait. A count of transitions, unlike a time, gives the same picture twice.
_EXACT_WORK = 1_000_000
_DISCOUNTED_WEIGHT = 20  # Discounted totals share no small unit, so each of their transitions counts as several.


class Plays(NamedTuple):
    """Entry `i` plays `action[i]` in `state[i]` at `place[i]`, `visits[i]` times an episode.

    Of those, `by_chance[i]` come of a random choice.
    """

    state: Ints
    place: Floats
    action: Ints
    visits: Floats
    by_chance: Floats

    def take(self, kept: np.ndarray) -> "Plays":
        return Plays._make(column[kept] for column in self)


class ChoiceMap(NamedTuple):
    """The `plays` in the most visited of the `reached` states, pooled in columns of one `width`.

    They are the `share` of all decisions. One that `is_cut` has episodes that go on past `MOST_STEPS`.
    """

    plays: Plays
    width: float
    reached: int
    share: float
    is_exact: bool
    is_cut: bool

    def packed(self) -> Floats:
        """As one array, which is how a run stores its map."""
        return np.vstack([np.array(self[1:], float), np.column_stack(self.plays)])

    @classmethod
    def unpacked(cls, numbers: Floats) -> "ChoiceMap":
        (width, reached, share, is_exact, is_cut), (state, place, action, *visits) = numbers[0], numbers[1:].T
        plays = Plays(state.astype(int), place, action.astype(int), *visits)
        return cls(plays, width, int(reached), share, bool(is_exact), bool(is_cut))


def choice_map(
    model: Model, policy: Policy, states: int, columns: int, step: int | None = None, by: Across = "spent"
) -> ChoiceMap:
    """Of one `step`, or of all. Where episodes are discounted for ever, so are the visits of all steps."""
    view, policy = tracked(policy, model)
    steps = min(MOST_STEPS + 1 if step is None else step + 1, model.horizon or np.inf)
    found = None
    with contextlib.suppress(TooLargeError):
        found = _gathered(model, _exactly(view, policy, int(steps), by == "spent" or policy.reads_spent), step, by)
    plays, is_cut = found or _gathered(model, samples(view, policy, int(steps), _PARTICLES), step, by)
    visits = np.bincount(plays.state, plays.visits)
    reached, total = np.count_nonzero(visits), visits.sum()
    plays = plays.take(np.isin(plays.state, np.argsort(-visits, kind="stable")[:states]))
    plays, width = _in_columns(plays, columns)
    return ChoiceMap(plays, width, int(reached), float(plays.visits.sum() / total), found is not None, is_cut)


def _exactly(model: Model, policy: Policy, steps: int, spend: bool) -> Iterator[Sample]:
    outcomes, work = np.diff(model.state_first_outcome), 0
    weight = _DISCOUNTED_WEIGHT if spend and model.discount != 1 else 1
    walk = Walk(model if model.horizon else model.with_options(horizon=steps), policy, spend=spend)
    for step, here, mass, probabilities in itertools.islice(walk, steps):
        yield Sample(step, here.state, here.spent, mass[:, None] * probabilities)
        work += weight * int(outcomes[here.state].sum())
        if work > _EXACT_WORK and step + 1 < steps:
            raise TooLargeError("the policy reaches too many situations to list for a picture")


def _gathered(model: Model, steps: Iterator[Sample], chosen: int | None, by: Across) -> tuple[Plays, bool]:
    """And whether they were cut short."""
    parts, is_cut = [], False
    for step, state, spent, flow in steps:
        if chosen is None:
            flow = flow * float(model.discount) ** step if model.is_discounted_for_ever else flow
            if flow.sum() < RARELY / 100 or (is_cut := step == MOST_STEPS):
                break
        if chosen in (None, step) and flow.any():
            row, action = np.nonzero(flow)
            visits, place = flow[row, action], spent[row] if by == "spent" else np.full(len(row), float(step))
            is_random = flow.max(axis=1) <= _NEARLY_SURE * flow.sum(axis=1)
            parts.append(Plays(state[row], place, action, visits, visits * is_random[row]))
    if not parts:
        raise InputError(f"the policy makes no decision at step {chosen or 0}; steps are counted from 0")
    return Plays._make(map(np.concatenate, zip(*parts, strict=True))), is_cut


def _in_columns(plays: Plays, most: int) -> tuple[Plays, float]:
    """A column for each place if those are few and evenly spaced. The faintest ends do not stretch the axis."""
    plays = plays.take(np.argsort(plays.place, kind="stable"))
    shares = np.cumsum(plays.visits) / plays.visits.sum()
    first, last = plays.place[np.searchsorted(shares, [RARELY, 1 - RARELY])]
    plays = plays.take((first <= plays.place) & (plays.place <= last))
    gaps = np.diff(plays.place)
    # Sums of floats that should be equal differ in their last digits.
    gaps = gaps[gaps > 1e-12 * max(abs(first), abs(last))]
    unit, span = (gaps.min(), last - first) if len(gaps) else (1.0, 0.0)
    units = (plays.place - first) / unit
    if span / unit < 1e6 and np.allclose(units, units.round(), rtol=0, atol=1e-3):
        each = round(span / unit) // most + 1  # Every column holds as many places.
        width, column, first = each * unit, units.round() // each, first + (each - 1) * unit / 2
    else:
        width = span / (most - 1)
        column = ((plays.place - first) / width).round()
    shape = plays.state.max() + 1, int(column.max()) + 1, plays.action.max() + 1
    cells, cell = np.unique(
        np.ravel_multi_index((plays.state, column.astype(int), plays.action), shape), return_inverse=True
    )
    state, column, action = np.unravel_index(cells, shape)
    visits, by_chance = (np.bincount(cell, weights).astype(float) for weights in (plays.visits, plays.by_chance))
    return Plays(state, first + width * column, action, visits, by_chance), float(width)
