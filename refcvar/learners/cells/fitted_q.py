"""`fitted-q`: gather episodes, cut the observations into cells, plan on those, and correct by fresh episodes."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from dp.clock import Clock
from dp.errors import TooLargeError
from dp.goals import Goal
from dp.numerics.arrays import Floats
from refcvar.learners.cells.budgets import Budgets, open_budgets
from refcvar.learners.cells.calibration import Trial, aim, first_unbeaten, misjudgement
from refcvar.learners.cells.estimate import Estimate
from refcvar.learners.cells.experience import CompiledExperience, Experience, Play, PythonExperience
from refcvar.learners.cells.partition import Partition
from refcvar.learners.cells.planning import Planner
from refcvar.learners.cells.policy import LEAK, CellPolicy
from refcvar.learners.cells.sweeps import Head, Sweeper
from refcvar.learners.fresh import play_within
from refcvar.learners.risk import RiskBound
from refcvar.learners.run import Proposal, Task
from refcvar.learners.settings import OurSettings
from refcvar.learners.tabular.plan import Plan
from refcvar.learners.warm_up import scale_of
from refcvar.simulators.base import Cut
from refcvar.simulators.compiled import CompiledSimulator

# Where the rounds of learning end, as shares of its steps. The first is uniform play.
_ROUNDS = 0.04, 0.1, 0.2, 0.4, 0.68, 1.0
_CHEAP_ROUNDS = 0.01, 0.025, 0.05, 0.1, 0.17, 0.27, 0.4, 0.57, 0.77, 1.0
# Under a bound, this share of the steps goes to trials of the plan, which end at these shares of it.
_TRIAL_SHARE, _TRIALS = 0.5, (0.15, 0.5, 1.0)
# With no bound, this share goes to playing the last few policies. Cells are a matter of luck, so they are cut anew too.
_AUDITION_SHARE, _AUDITIONED, _RECUTS = 0.12, 8, 2
_SAMPLES_A_CELL, _MOST_CELLS, _FEWEST_CELLS = 150, 1000, 200
# The most that a sweep takes, in steps times cells times bins, and in steps times moves times bins.
_CELL_WORK, _MOVE_WORK = 1.5e6, 4e8
_FEWEST_BINS, _USUAL_BINS, _MOST_BINS = 24, 48, 256
_REPLAYED_STEPS = 200_000
_FIRST_STEPS, _MOST_STEPS, _CUT_SHARE = 64, 1024, 0.05
_BYTES_A_VALUE, _NEGLIGIBLE = 24, 1e-6


class FittedQ:
    planner: Planner
    plan: Plan
    policy: CellPolicy

    def __init__(self, task: Task, settings: OurSettings) -> None:
        self.task, self.settings, self.risk, simulator = task, settings, task.risk, task.simulator
        discount, self._steps = float(simulator.discount), simulator.episode_limit
        if discount < 1:  # Later steps count for nothing.
            self._steps = min(self._steps, Clock(discount, None).steps(_NEGLIGIBLE))
        self.experience: Experience
        if isinstance(simulator, CompiledSimulator):
            by_features = simulator.features_only or not self._fits(simulator.states)
            self.experience = CompiledExperience(task, simulator, simulator.coordinates if by_features else None)
        else:
            self.experience = PythonExperience(task, settings.memory_mb * 10**6)
        if simulator.is_shortest_path:
            task.cut = Cut(min(simulator.episode_limit, _FIRST_STEPS))
        self.trials: list[Trial] = []
        self._planned = False

    def _fits(self, cells: int) -> bool:
        steps = _FIRST_STEPS if self.task.simulator.is_shortest_path else self._steps
        bins = _FEWEST_BINS if self.risk.has_budget else 1
        return steps * cells * bins * _BYTES_A_VALUE <= self.settings.memory_mb * 10**6

    def learn(self, steps: int) -> Iterator[None]:
        """Take `steps` steps at most, and pause whenever there is a new plan."""
        task, first, policies = self.task, self.task.steps, list[CellPolicy]()
        learning = math.ceil(steps * (1 - (_TRIAL_SHARE if self.risk.active else _AUDITION_SHARE)))
        rounds = _ROUNDS if self.risk.has_budget else _CHEAP_ROUNDS
        for end in np.unique(np.ceil(learning * np.array(rounds))):
            self.experience.gather(self._plays(first + int(end) - task.steps))
            self._replan()
            policies = [self.policy, *policies[: _AUDITIONED - 1]]
            if task.simulator.is_shortest_path and self.experience.unfinished > _CUT_SHARE and end < learning:
                task.cut = Cut(min(2 * task.cut.limit, _MOST_STEPS, task.simulator.episode_limit))
            yield
        if not self.risk.active:
            for _ in range(0 if self.experience.points is None else _RECUTS):
                self._replan()
                policies = [self.policy, *policies[: _AUDITIONED - 1]]
            costs = [self._totals(one, (steps - learning) // len(policies))[0] for one in policies]
            self.policy = policies[first_unbeaten(costs)]
            return
        for done, share in itertools.pairwise((0.0, *_TRIALS)):
            self._aim(aim(self.trials, self.risk.bound, self.settings.margin, done), finely=True)
            totals = self._totals(self.policy, first + learning + int(share * (steps - learning)) - task.steps)[1]
            if len(totals) > 1:
                self.trials.append(Trial.of(self.risk, self.plan.risk, totals))
            yield

    def _totals(self, policy: CellPolicy, steps: int) -> Floats:
        """G and J of fresh episodes, as two rows."""
        played, taken = play_within(self.task.simulator, policy, self.task.rng, steps)
        self.task.spend(taken)
        return np.array(played[:2]) + np.outer(self.planner.sweeper.forfeit, played.rest)

    def _plays(self, steps: int) -> list[Play]:
        """Near the plan, far from it, and where the estimate is in doubt."""
        if not self._planned:
            return [Play(None, 1.0, steps)]
        length = self.experience.moves.seen.sum() / self.experience.starts.sum()
        planned, hopeful = self.policy, self._policy(self.plan, self.planner.explorer, self.planner.explorer)
        slips = min(0.15, 3 / length)
        parts = np.diff(np.round(steps * np.array([0, 0.3, 0.65, 1]))).astype(int).tolist()
        return [Play(planned, slips, parts[0]), Play(planned, 0.5, parts[1]), Play(hopeful, slips, parts[2])]

    def _replan(self) -> None:
        task, experience, risk, simulator = self.task, self.experience, self.risk, self.task.simulator
        steps = experience.longest if simulator.is_shortest_path else self._steps
        discount, usual_bins = float(simulator.discount), _USUAL_BINS if risk.has_budget else 1
        affordable = max(int(_CELL_WORK / (steps * usual_bins)), _FEWEST_CELLS)
        most_cells = min(max(int(experience.moves.seen.sum()) // _SAMPLES_A_CELL, 16), _MOST_CELLS, affordable)
        estimate = Estimate.of(experience, most_cells, task.rng)
        cells = estimate.cell_count
        if not self._fits(cells):
            raise TooLargeError(
                f"{steps:,} steps of {cells:,} states do not fit in {self.settings.memory_mb:,} MB; "
                "raise the setting memory_mb, or give the states features"
            )
        periods = estimate.periods(int(_MOVE_WORK / (steps * max(usual_bins / 2, 4))), risk.has_budget, task.rng)
        budgets = Budgets.single(steps)
        if risk.has_budget:
            moves = np.diff(estimate.period_starts.clip(max=steps), append=steps) @ [
                len(one.outcomes.after) for one in periods
            ]
            bins = int(np.clip(min(_MOVE_WORK / moves, _CELL_WORK / (steps * cells)), _FEWEST_BINS, _MOST_BINS))
            # Where the bound is out of reach, the safest policy's nu lies past it, but not past its CVaR.
            highest_nu = max(risk.bound, self.plan.risk) if self._planned else math.inf
            paid = estimate.replayed(steps, max(_REPLAYED_STEPS // steps, 200), task.rng)
            budgets = open_budgets(risk, paid, discount, highest_nu, estimate.moves.constraint, bins)
        forfeit = task.forfeit(experience.totals) if simulator.is_shortest_path else (0.0, 0.0)
        sweeper = Sweeper(estimate, periods, risk, budgets, discount, forfeit)
        cost_scale, constraint_scale = (scale_of(totals) for totals in experience.totals.T)
        excess_scale = risk.excess_scale(constraint_scale)
        guess = self.planner.guess if self._planned and self.plan.feasible else None
        self.planner, self._planned = Planner(sweeper, cost_scale, cost_scale / excess_scale, guess), True
        self._aim(risk.bound, finely=False)

    def _aim(self, bound: float, *, finely: bool) -> None:
        """Take the plan and the policy whose risk the estimate puts at `bound`."""
        # Trials speak for one first budget, so the last of them and the result share theirs.
        settled = len(self.trials) > 1 and self.plan.feasible and self.plan.share
        first_bin = self.plan.bin if settled else None
        self.plan, safe, risky = self.planner.plan(bound, finely=finely, first_bin=first_bin)
        self.policy = self._policy(self.plan, safe, risky)
        if settled and not self.plan.feasible:
            self._aim(bound, finely=finely)

    def _policy(self, plan: Plan, safe: Head, risky: Head) -> CellPolicy:
        sweeper, simulator, legal = self.planner.sweeper, self.task.simulator, self.experience.legal
        cells, budgets, choices = sweeper.estimate.cells, sweeper.budgets, [safe.choice, risky.choice]
        leak = 0.0 if isinstance(simulator, CompiledSimulator) else LEAK
        legal = np.ones((1, simulator.actions), np.bool_) if isinstance(cells, Partition) else legal
        if simulator.is_shortest_path:
            # At its last step a plan sees no end to go to. After it, go on as in the middle, with the budget overrun.
            middle = len(budgets.bins) // 2
            choices = [np.concatenate([one, one[None, middle]]) for one in choices]
            budgets = Budgets(np.append(budgets.lowest, 0), np.append(budgets.bins, 1), budgets.unit)
        first_budget, sign = float(budgets.at(0)[plan.bin]), simulator.constraint_sign
        return CellPolicy(cells, legal, leak, choices[0], choices[1], plan.share, budgets, first_budget, sign)

    def propose(self, goal: Goal, *, final: bool = True) -> Proposal:
        """The best policy for the task's goal, or one with another bound. Unless it is `final`, the last will do."""
        bound = RiskBound.of(goal, self.task.simulator.constraint_sign).bound
        if final and self.risk.active:
            self._aim(aim(self.trials, bound, self.settings.margin), finely=True)
        plan = self.plan
        offset, error = misjudgement(self.trials, plan.risk)
        attainable = plan.feasible or plan.risk + offset - 2 * error <= bound
        lam = plan.lam * self.risk.tail if plan.feasible else None
        return Proposal(self.policy, self.policy.first_budget, lam, attainable)
