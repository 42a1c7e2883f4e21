"""The figures of a policy's terms from rollouts. On a model, they allow for what the rollouts never drew."""

import dataclasses
import functools
import math

import numpy as np

from dp.clock import Clock
from dp.errors import InputError, TooLargeError
from dp.evaluate import checked
from dp.goals import CompoundGoal, Goals
from dp.law import TIE
from dp.model import Model
from dp.model.build import from_outcomes
from dp.model.cycles import states_text
from dp.numerics.arrays import Bracket, Floats
from dp.programme import checked_goal, listed
from dp.terms import PenaltyTerm, QuantileTerm, Term
from refcvar.grading.extremes import Extremes, least_rest
from refcvar.grading.figure import CONDITIONAL, FINITE_SAMPLE, Figure
from refcvar.grading.intervals import probability_interval, quantile_interval, tail_mean_interval
from refcvar.policies.forms import PolicyLike, as_policy
from refcvar.simulators.agents import Agent, play_agent
from refcvar.simulators.base import Simulator
from refcvar.simulators.compiled import CompiledSimulator
from refcvar.simulators.from_model import as_simulator, simulator_of
from refcvar.simulators.playing import MOST_EPISODES, Played, play_compiled, play_simulator

# The share of an interval's chance of missing that goes to the totals beyond each end of the sample.
_UNSEEN_SHARE = 0.1
# Costs of both signs cancel, and leave rounding of their own size: 0.7 + 0.1 - 0.8 must reach 0.
_CANCELLATION = 1e-14
# A conditional interval allows for episodes up to this many times as long as the longest that was drawn.
_LONGER = 2


def outline(problem: Model | Simulator, goal: Goals | None = None) -> Model:
    """What a goal is read against. For a simulator, that is a one-row model with its two totals and their signs."""
    if isinstance(problem, Model):
        return problem
    objective = "cost" if problem.objective_sign > 0 else "reward"
    model = from_outcomes([("start", "act", "end", 1, 0, 0)], objective=objective)
    for one in listed(checked_goal(model, goal)):
        for part in [part for _, part in one.summands()] if isinstance(one, CompoundGoal) else [one]:
            if part.of is not None:
                raise InputError(f"a simulator has no named totals, so none is {part.of!r}; give a model, or no `of=`")
    return dataclasses.replace(model, constraint_sign=problem.constraint_sign)


class Rollouts:
    """One set of episodes gives the objective and the constraint total. Another total plays the same seed again.

    On a shortest path, an episode that is `trapped` never ends, and so is infinitely bad. One that is `cut` may be.
    Episodes that were `played` already are taken as they are.
    """

    def __init__(
        self,
        problem: Model | Simulator,
        policy: PolicyLike | Agent,
        episodes: int,
        seed: int = 0,
        played: Played | None = None,
    ) -> None:
        if episodes > MOST_EPISODES:
            limit = f"the limit of {MOST_EPISODES:,}"
            raise TooLargeError(f"{episodes:,} episodes are past {limit}; ask for fewer `episodes=`")
        self.model = problem if isinstance(problem, Model) else None
        self.simulator = simulator_of(self.model, stop_in_traps=True) if self.model else as_simulator(problem)
        self.policy = policy if isinstance(policy, Agent) else as_policy(problem, policy)
        self.episodes, self.seed, roles = episodes, seed, outline(problem)
        self.played, self._tracked = played or self._play(self.simulator), roles.constraint_name
        self._totals = {
            roles.constraint_name: roles.constraint_sign * self.played.constraint,
            roles.objective_name: roles.objective_sign * self.played.cost,
        }
        self.cut = (self.played.rest > 0) & self.simulator.is_shortest_path
        self.trapped, end = np.zeros(episodes, np.bool_), self.played.end.astype(np.int64)
        if self.model and self.model.is_shortest_path:
            self.trapped = (end >= 0) & ~self.model.true_ends[end]

    @property
    def unending(self) -> str | None:
        """Why the policy may never end a shortest path, if the episodes give a reason."""
        if self.model and self.trapped.any():
            traps = states_text(self.model, np.unique(self.played.end[self.trapped]).astype(int).tolist())
            count, fate = self.trapped.sum(), f"came to {traps}, from where no end can be reached"
        elif self.cut.any():
            lengths = self.played.length[self.cut]
            steps = " to ".join(f"{steps:,.0f}" for steps in np.unique([lengths.min(), lengths.max()]))
            count, fate = self.cut.sum(), f"had not ended when cut, after {steps} steps"
        else:
            return None
        return f"the policy may never end: {count:,} of {self.episodes:,} episodes {fate}"

    def figure(self, term: Term, level: float) -> Figure:
        """In the user's units, with an interval at this confidence `level`."""
        if self.model and term.total not in self._totals:
            view = self.model.viewed((term.total, 1))
            self._totals[term.total] = self._play(simulator_of(view, stop_in_traps=True)).cost
        totals = term.sign * self._totals[term.total]
        if isinstance(term, PenaltyTerm) and not term.slope:
            return self._chance(term, totals, level)
        if isinstance(term, QuantileTerm):
            limits = self._limits(term, totals)
            ends = (quantile_interval(one, float(term.confidence), level, limits) for one in self._ended(term, totals))
            return _spanning(*ends).times(term.sign)
        if self.trapped.any():
            return Figure.exactly(term.sign * math.inf)
        if self.cut.any():
            return self._open_tail_mean(term, totals, level).times(term.sign)
        if self.model and self.model.is_shortest_path:
            return self._path_tail_mean(self.model, term, totals, level).times(term.sign)
        if self.model:
            return self._tail_mean(self.model, term, totals, level).times(term.sign)
        return tail_mean_interval(totals, float(term.tail), level, self._limits(term, totals)).times(term.sign)

    def end_probability(self, level: float) -> Figure | None:
        model, end = self.model, self.played.end
        if self.cut.any() or self.trapped.any():
            least, most = (int((~lost).sum()) for lost in (self.cut | self.trapped, self.trapped))
            return _spanning(*(probability_interval(count, len(end), level) for count in (least, least, most)))
        if not (model and model.true_ends.any()):
            return None
        found = probability_interval(int(model.true_ends[end[end >= 0].astype(np.int64)].sum()), len(end), level)
        if model.endless:  # An episode that was cut may yet end.
            return found._replace(high=1.0)
        return found._replace(low=1.0) if model.always_ends else found

    def _play(self, simulator: Simulator) -> Played:
        # A stream apart from `learn`'s, so that one seed does not grade a policy on the episodes that trained it.
        rng = np.random.default_rng(self.seed).spawn(1)[0]
        if isinstance(self.policy, Agent):
            return play_agent(simulator, self.policy, self.episodes, rng)
        if self.model and isinstance(simulator, CompiledSimulator):
            return play_compiled(simulator, self.policy, self.episodes, rng, vet=functools.partial(checked, self.model))
        return play_simulator(simulator, self.policy, self.episodes, rng)

    def _ended(self, term: Term, totals: Floats) -> list[Floats]:
        """The totals as played, and with the least and the most that an endless model could add after the cut."""
        if self.simulator.is_shortest_path:
            worst = np.where(self.cut | self.trapped, math.inf, totals)
            return [worst, np.where(self.cut, totals + self._least_rest(term), worst), worst]
        if not (self.model and self.model.endless):
            return [totals] * 3
        below, above = self._extremes(self.model, term, math.inf)
        return [totals + self.played.rest * rest for rest in (0, -below.sure.from_any_state, above.sure.from_any_state)]

    def _least_rest(self, term: Term) -> float:
        """The least that a shortest path can still pay."""
        if self.model:
            return least_rest(self.model, self.model.costs(term.total, term.sign).floats)
        bounds = self.simulator.constraint_bounds
        return 0.0 if bounds and term.total == self._tracked and min(term.sign * x for x in bounds) >= 0 else -math.inf

    @staticmethod
    def _extremes(model: Model, term: Term, usual_size: float) -> list[Extremes]:
        costs = model.costs(term.total, term.sign).floats
        return [Extremes(model, side * costs, usual_size) for side in (-1, 1)]

    def _limits(self, term: Term, totals: Floats) -> Bracket:
        """The least and the greatest total that there can be."""
        simulator = self.simulator
        if self.model and self.model.is_shortest_path:
            return self._least_rest(term), math.inf
        if self.model:
            below, above = self._extremes(self.model, term, math.inf)
            return -below.sure.total, above.sure.total
        if simulator.constraint_bounds is None or term.total != self._tracked:
            return -math.inf, math.inf
        weight = Clock(simulator.discount, simulator.episode_limit).remainder()
        ends = [term.sign * end * steps for end in simulator.constraint_bounds for steps in (1, weight)]
        low, high, slack = min(ends), max(ends), 1e-9 * max(map(abs, ends))
        if totals.min() < low - slack or totals.max() > high + slack:
            raise InputError("an episode's total lies outside what the simulator's constraint_bounds allow; widen them")
        if simulator.is_shortest_path:  # An episode that was not drawn may be of any length.
            low, high = low if low >= 0 else -math.inf, high if high <= 0 and not self.cut.any() else math.inf
            low = min(low, self._least_rest(term)) if self.cut.any() else low
        return min(low, totals.min()), max(high, totals.max())

    def _chance(self, term: PenaltyTerm, totals: Floats, level: float) -> Figure:
        """Simulators add in floats, so a total that is very near the threshold is on it."""
        threshold, (low, high) = float(term.fixed_level), self.simulator.constraint_bounds or (0, 0)
        near = TIE * abs(threshold) + _CANCELLATION * max(0.0, min(-low, high))
        pasts = (one - threshold for one in self._ended(term, totals))
        hits = (int(term.float_penalty(past * (np.abs(past) > near)).sum()) for past in pasts)
        bad = _spanning(*map(functools.cache(lambda count: probability_interval(count, len(totals), level)), hits))
        return bad.times(term.side).plus(Figure.exactly(term.shown(0.0)))

    def _tail_mean(self, model: Model, term: Term, totals: Floats, level: float) -> Figure:
        widened, below, above = self._widened(model, term, totals, level)
        return widened.within(-below.mean, above.mean if term.tail == 1 else above.sure.total)

    def _path_tail_mean(self, model: Model, term: Term, totals: Floats, level: float) -> Figure:
        """Nothing bounds an episode's length, so the model is asked only about episodes much like those drawn."""
        steps = _LONGER * max(int(self.played.length.max()), 1) if model.endless else model.longest_episode
        found = self._widened(model.with_options(horizon=steps), term, totals, level)[0]
        found = found._replace(kind=CONDITIONAL) if model.endless else found
        # Rollouts cannot show that a policy always avoids a trap.
        return found._replace(high=math.inf) if (model.reachable & ~model.may_end).any() else found

    def _open_tail_mean(self, term: Term, totals: Floats, level: float) -> Figure:
        """Some episodes were cut, so only the better end is known."""
        least, tail = self._least_rest(term), float(term.tail)
        if math.isinf(least):
            return Figure(math.inf, least, math.inf, "estimated", kind=FINITE_SAMPLE)
        totals, miss = self._ended(term, totals)[1], 1 - level
        seen = tail_mean_interval(totals, tail, 1 - (1 - _UNSEEN_SHARE) * miss, (totals.min(), math.inf))
        lost = min(_unseen_mass(miss, len(totals)) / tail, 1) * float(totals.min() - least)
        return seen._replace(value=math.inf, low=seen.low - lost, high=math.inf)

    def _widened(self, model: Model, term: Term, totals: Floats, level: float) -> tuple[Figure, Extremes, Extremes]:
        """The samples speak for totals within their own range, and the model bounds what lies beyond it."""
        least, most, miss, tail = float(totals.min()), float(totals.max()), 1 - level, float(term.tail)
        seen = tail_mean_interval(totals, tail, 1 - (1 - 2 * _UNSEEN_SHARE) * miss, (least, most))
        unseen = _unseen_mass(miss, len(totals))
        cut_weight = self.simulator.discount**self.simulator.episode_limit if model.endless else 0.0
        below, above = self._extremes(model, term, max(-least, most))
        lost = below.allowance(-least, unseen, cut_weight, tail)
        if tail + unseen <= 1:  # Totals below the sample lie outside the tail.
            lost = min(lost, cut_weight * below.sure.from_any_state)
        widened = seen._replace(low=seen.low - lost, high=seen.high + above.allowance(most, unseen, cut_weight, tail))
        return widened, below, above


def _unseen_mass(miss: float, episodes: int) -> float:
    """With more mass than this beyond an end of the sample, some episode would have been drawn there."""
    return float(1 - (_UNSEEN_SHARE * miss) ** (1 / episodes))


def _spanning(played: Figure, least: Figure, most: Figure) -> Figure:
    return played._replace(low=least.low, high=most.high)
