"""`q-learning`: model-free. Each round of play updates the ensemble once, and is then thrown away.

Play goes where the ensemble's best plan and its doubts lead. `plug-in` gathers its data the same way.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dp.goals import Goal, Requirement
from dp.numerics.arrays import Floats, Ints
from refcvar.learners.risk import RiskBound
from refcvar.learners.run import Proposal, Task
from refcvar.learners.settings import OurSettings
from refcvar.learners.tabular.collect import Behaviour, collect
from refcvar.learners.tabular.costs import StepCosts
from refcvar.learners.tabular.ending import Exits
from refcvar.learners.tabular.ensemble import FEWEST_BINS, Ensemble
from refcvar.learners.tabular.flow import Evidence, Flow
from refcvar.learners.tabular.kernels import Heads
from refcvar.learners.tabular.margin import Candidate, with_margin
from refcvar.learners.tabular.plan import Plan
from refcvar.learners.tabular.policy import GridPolicy
from refcvar.learners.tabular.samples import END, Batch, Samples, States
from refcvar.learners.warm_up import scale_of
from refcvar.simulators.base import Cut
from refcvar.simulators.compiled import CompiledSimulator

# Heads price the excess at 0, at these distances in the logarithm from the best guess, and at nearly everything.
_LOG_OFFSETS = np.array([-2, -1, -0.45, -0.15, 0, 0.15, 0.45, 1, 2])
_SAFEST = 1e3
# In standard errors: how hopeful the exploring heads are about an action, and how wary the others.
_HOPES = np.array([0.15, 0.6])
_CAUTION = 0.5
_ROUNDS, _FIRST_SHARE = 20, 0.004
_PLANS = 200
# A spread of totals that is this many times what ordinary steps can explain comes from huge costs or an offset.
_EXPLAINED = 3
# A state with n visits acts at random with probability sqrt(_NOVELTY / n), and an episode _SLIPS times besides.
_NOVELTY, _SLIPS = 40, 1.0
_PLANNED, _ROAMING = 0.4, 0.15
# A shortest path's steps double while haste costs this share of the spread of G, up to the most steps or rows.
_FIRST_STEPS, _HASTE, _MOST_STEPS, _MOST_ROWS = 64, 1e-3, 2048, 20_000
# What a free step costs the ensemble, as a share of the spread of G, so that it does not idle until the last moment.
_TOLL = 1e-4
# The share of a mixture's excess that its single-precision tables may be wrong by.
_PRECISION = 1e-6
# A shortest path may outlast the ensemble's steps, so its policy is followed for this many times as long.
_OUTLASTING = 4


@dataclass(frozen=True, kw_only=True)
class TabularSettings(OurSettings):
    """`bins` is the most values of the budget that are kept."""

    bins: int = 1024
    margin: float = 4.0


class QLearner:
    def __init__(self, task: Task, settings: TabularSettings) -> None:
        self.task, self.settings, self.risk, simulator = task, settings, task.risk, task.simulator
        self.samples = Samples.none()
        self.states = States.of(simulator, settings.memory_mb)
        self.judges = len(_LOG_OFFSETS) + 2 if self.risk.active else 1
        heads, bins = self.judges + len(_HOPES), max(settings.bins, FEWEST_BINS)
        discount, memory = float(simulator.discount), settings.memory_mb * 10**6
        self.ensemble = Ensemble(self.risk, simulator.actions, heads, discount, bins, memory, simulator.endless)
        self.starts: Floats = np.zeros(1)
        self.visits: Floats = np.zeros(0)
        self.best = Plan(0, 0, 0, 0.0, 0.0, True)
        self._totals, self._centre = np.zeros((0, 2)), 0.0
        self._costs, self._price_unit, self._headroom = StepCosts(), 1.0, math.inf
        self.exits = Exits(simulator.actions) if simulator.is_shortest_path else None
        self._largest = np.zeros(2)
        if self.exits:
            task.cut = Cut(min(simulator.episode_limit, _FIRST_STEPS))

    def learn(self, steps: int) -> Iterator[None]:
        """Take exactly `steps` steps, in rounds that grow, and pause after each."""
        self._first_step, self._steps = self.task.steps, steps
        ends = np.unique(
            np.ceil(steps * (_FIRST_SHARE**0.5 + np.linspace(0, 1 - _FIRST_SHARE**0.5, _ROUNDS)) ** 2).clip(0, steps)
        )
        for round_number, end in enumerate(ends, start=1):
            behaviour = self.behaviour() if self.ensemble.rows else Behaviour.uniform()
            batch = collect(self.task, self.states, behaviour, self._first_step + int(end) - self.task.steps)
            self.note(batch)
            self.absorb(batch.samples, round_number)
            if self.exits and end < steps:
                self._lengthen(self.exits)
            yield

    def absorb(self, samples: Samples, round_number: int) -> None:
        self.update(samples, retain=1 - 1 / round_number)

    def note(self, batch: Batch) -> None:
        states = len(batch.starts) - 1
        self.starts = batch.starts + np.insert(self.starts, -1, np.zeros(states + 1 - len(self.starts)))
        seen = np.bincount(batch.samples.pair // self.states.actions, batch.samples.seen, states)
        self.visits = np.pad(self.visits, (0, states - len(self.visits))) + seen
        # Early play is uniform and sees the whole spread; later play adds what that never found.
        totals = batch.totals[: 300 if len(self._totals) else None]
        # On a shortest path, hopeful play may go round for as long as it is let, which is no measure of the spread.
        if not self.exits or self.task.cut.limit <= _FIRST_STEPS:
            self._totals = np.concatenate([self._totals, totals])
        if self.exits:
            self._largest = np.abs(np.vstack([self._largest, totals])).max(axis=0)
            self.exits.note(batch.samples, self.states.legal)

    def _lengthen(self, exits: Exits) -> None:
        """Give a shortest path more steps if half of them are too few to end well, or if new states lie that far."""
        ensemble, limit, has_way = self.ensemble, self.task.cut.limit, exits.safe.sum(axis=1) > 0
        is_hurried = (ensemble.cost_of_haste()[has_way] > _HASTE * self.scales[0]).any()
        is_lost = not has_way[self.starts[:-1] > 0].all()
        has_room = 2 * limit <= _MOST_STEPS and 2 * ensemble.rows <= _MOST_ROWS
        if ((is_hurried or is_lost) and has_room and self.steps == limit) or 2 * ensemble.first_steps.max() >= limit:
            self.task.cut = Cut(min(2 * limit, self.task.simulator.episode_limit))
            ensemble.distrust()  # Or the noise between old rows and new ones would pass for the cost of haste.

    @property
    def steps(self) -> int:
        """The horizon. Where episodes end by themselves, the longest so far, if that is known."""
        if self.exits and not isinstance(self.task.simulator, CompiledSimulator):
            return self.states.longest
        return self.task.cut.limit

    @property
    def forfeit(self) -> tuple[float, float]:
        if not self.exits:
            return 0.0, 0.0
        steps = np.column_stack([costs.values[[0, -1]] for costs in (self._costs, self.ensemble.costs)])
        return self.task.forfeit(np.vstack([self._largest, steps]))

    @property
    def episode_length(self) -> float:
        return float(self.visits.sum() / self.starts.sum())

    def update(self, samples: Samples, retain: float) -> None:
        self.samples = samples
        # Where the bound is out of reach, the safest policy's nu lies past it, but not past its CVaR.
        highest_nu = -math.inf if self.best.feasible else self.best.risk
        self.ensemble.grow(samples, np.flatnonzero(self.starts[:-1]), self.steps, len(self.visits), highest_nu)
        self._costs = self._costs.plus(samples.cost, samples.seen)
        if self.exits:
            self.ensemble.forget(avoided := self.exits.avoided)
            samples = Samples._make(column[~avoided.ravel()[samples.pair]] for column in samples)
            toll = _TOLL * self.scales[0] * ((samples.cost == 0) & (samples.next_state != END))
            samples = samples._replace(cost=samples.cost + toll)
        self.ensemble.update(samples, self._heads(), retain, self.forfeit)
        self.best = self.ensemble.plan(self.risk, self.starts, self.judges)
        if self.risk.free_level:
            self._headroom = abs(self.best.risk - self.ensemble.grid.budgets(0)[self.best.bin])
        if self.risk.active:
            wanted = self.best.lam or self._lams[self.best.safe] or self._lams[1]
            change = math.log(min(wanted, self._lams[-2]) / self._lams[self.judges // 2])
            self._centre = float(np.clip(self._centre + np.clip(0.7 * change, -1, 1), -16, 16))

    @property
    def scales(self) -> tuple[float, float]:
        """The spreads of G and J, without what huge costs and offsets add to those of uniform play."""
        cost, constraint = (
            self.episode_length * float(np.ptp(costs.ordinary())) for costs in (self._costs, self.ensemble.costs)
        )
        return (
            min(scale_of(self._totals[:, 0]), _EXPLAINED * cost or math.inf),
            min(scale_of(self._totals[:, 1]), _EXPLAINED * (constraint + self._headroom) or math.inf),
        )

    def _heads(self) -> Heads:
        cost_scale, constraint_scale = self.scales
        excess_scale, lams = self.risk.excess_scale(constraint_scale), np.zeros(1)
        if self.risk.active:
            before, self._price_unit = self._price_unit, cost_scale / excess_scale
            if not 1 / 8 < self._price_unit / before < 8:
                self._centre = 0.0
            done = (self.task.steps - self._first_step) / self._steps
            prices = np.exp(self._centre + _LOG_OFFSETS * max(1, 2.5 - 10 * done))
            lams = np.concatenate([[0], prices, [max(_SAFEST, 10 * prices[-1])]]) * self._price_unit
        self._lams, guess = lams, lams[self.judges // 2] if self.best.feasible else lams[-1]
        lams = np.append(lams, np.full(len(_HOPES), guess))
        # A huge gain may be what there is to find, so hope goes by the whole spread.
        hope = np.append(np.zeros(self.judges), -_HOPES) * np.hypot(scale_of(self._totals[:, 0]), lams * excess_scale)
        return Heads(lams, np.where(hope < 0, hope, _CAUTION * np.hypot(cost_scale, lams * excess_scale)), hope)

    def behaviour(self) -> Behaviour:
        """Some episodes follow the plan, some roam with any head from any budget, and the rest are hopeful."""
        ensemble, best, rng = self.ensemble, self.best, self.task.rng
        u = np.linspace(0, 1, _PLANS, endpoint=False)
        planned = np.where(u < _PLANNED * np.clip(best.share, 0.2, 0.8), best.risky, best.safe)
        hopeful, anyone = self.judges + np.arange(_PLANS) % len(_HOPES), rng.integers(self.judges, size=_PLANS)
        head = np.select([u < _PLANNED, u < 1 - _ROAMING], [planned, hopeful], anyone)
        roaming = (u >= 1 - _ROAMING) & self.risk.free_level
        budget = ensemble.grid.budgets(0)[np.where(roaming, rng.integers(ensemble.grid.used[0], size=_PLANS), best.bin)]
        explore = np.minimum(min(0.1, _SLIPS / self.episode_length) + np.sqrt(_NOVELTY / np.maximum(self.visits, 1)), 1)
        return Behaviour(ensemble.tables.row_of, ensemble.choices(), explore, ensemble.grid, head, budget)

    def way_out(self) -> Ints:
        """An action for each state, by which episodes end. Where it can be, it is the risk-neutral head's."""
        assert self.exits
        ensemble = self.ensemble
        row = ensemble.tables.row_of[ensemble.first_steps, np.arange(len(self.visits))]
        return self.exits.way_out(np.where(row < 0, -1, ensemble.choices()[row, 0, 0].astype(np.int64)))

    def propose(self, goal: Goal, *, final: bool = True) -> Proposal:
        """The best policy for the task's goal, or one with another bound. Unless it is `final`, a quick one will do."""
        margin = self.settings.margin if final else 0.0
        return with_margin(lambda room: self.on_grid(goal, room.sum()), int(self.risk.active), margin)

    def evidence(self) -> Evidence:
        """`q-learning` has only its last round's samples, which show the spread of outcomes well enough."""
        ensemble, samples = self.ensemble, self.samples
        tries = np.maximum(ensemble.tries, np.bincount(samples.pair, samples.seen, len(ensemble.tries)))
        steps = self.steps * (_OUTLASTING if self.exits else 1)
        return Evidence(samples._replace(cost=samples.constraint), tries, self.starts, steps, ensemble.rest)

    def on_grid(self, goal: Goal, room: float = 0.0) -> Candidate:
        """The ensemble's best mixture that leaves this much `room` within the bound."""
        ensemble, simulator, sign = self.ensemble, self.task.simulator, self.task.simulator.constraint_sign
        risk = RiskBound.of(goal, sign, simulator.constraint_bounds).tightened(room)
        plan = ensemble.plan(risk, self.starts, self.judges)
        tried = ensemble.tables.weight.sum(axis=1) > 0
        row_of = np.where((ensemble.tables.row_of >= 0) & tried[ensemble.tables.row_of], ensemble.tables.row_of, -1)
        safe, risky = (ensemble.choices()[..., head].copy() for head in (plan.safe, plan.risky))
        share = ensemble.risky_share(plan, self.starts, self.samples) if plan.share else None
        nu = float(ensemble.grid.budgets(0)[plan.bin])
        policy = GridPolicy(self.states, row_of, safe, risky, share, ensemble.grid, nu, sign)
        policy = policy.followed_by(self.way_out()) if self.exits else policy
        lam = plan.lam * risk.tail if plan.feasible else None

        def errors() -> Floats:
            assert isinstance(goal, Requirement)
            flow = Flow(simulator, self.evidence(), replace(policy, states=self.states.by_number()))
            size = abs(risk.bound - nu * risk.free_level) + self.scales[1] * risk.is_mean
            rounding = _PRECISION * size if plan.share else 0.0
            return np.array([max(flow.standard_error(goal.term("", sign), nu), rounding)])

        return Candidate(Proposal(policy, nu, lam, plan.feasible), errors)
