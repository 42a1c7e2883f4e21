"""`plug-in`: count what each action leads to, and solve that estimated model exactly."""

import contextlib
import copy
import dataclasses
from fractions import Fraction

import numpy as np

from dp.errors import CycleError, TooLargeError
from dp.goals import Goal, Neutral
from dp.law import Law
from dp.limits import Limits
from dp.model import Model
from dp.model.build import from_columns
from dp.numerics.arrays import Floats
from dp.numerics.exact import Column, Number, exact
from dp.policy import Policy, StatePolicy, is_stationary
from dp.programme import Programme
from dp.runs import RoundedPolicy
from dp.solution import Solution
from dp.solve import TOLERANCE, solve_programme
from dp.terms import MeanTerm, QuantileTerm
from refcvar.learners.aim import CONSTRAINT_COST, COST, Aim
from refcvar.learners.risk import ROUNDING, RiskBound
from refcvar.learners.run import Proposal, Task
from refcvar.learners.tabular.collect import Behaviour
from refcvar.learners.tabular.ending import FEWEST_TRIES
from refcvar.learners.tabular.flow import Flow
from refcvar.learners.tabular.margin import Candidate, with_margin
from refcvar.learners.tabular.policy import GridPolicy, SolvedMemoryPolicy, SolvedPolicy
from refcvar.learners.tabular.q_learning import QLearner, TabularSettings
from refcvar.learners.tabular.samples import END, Batch, Samples

_SPREADS_AN_OFFSET = 10
# How often the solver is asked where to play, and its tolerance then.
_ROUNDS_A_SOLVE, _ROUGH = 3, 0.02


class PlugIn(QLearner):
    """While it gathers data, the ensemble stands in for the solver: over all counts, it solves the same estimate.

    The ensemble has one multiplier. For an `aim`, it only explores, and planned play follows the solver itself.
    """

    def __init__(self, task: Task, settings: TabularSettings) -> None:
        super().__init__(task, settings)
        self.further: dict[str, Samples] = {}
        self._guide: Proposal | None = None

    def note(self, batch: Batch) -> None:
        super().note(batch)
        self.further = {name: new.beside(self.further.get(name, Samples.none())) for name, new in batch.further.items()}

    def absorb(self, samples: Samples, round_number: int) -> None:
        self.update(self.samples.plus(samples), retain=0.0)
        if self.task.aim and round_number % _ROUNDS_A_SOLVE == 1 and (model := self.estimate()):
            with contextlib.suppress(CycleError):  # More samples may show that the cycle has a cost.
                self._guide = self._proposal(self._solved(model, self.task.aim, _ROUGH))

    def behaviour(self) -> Behaviour:
        behaviour, row_of = super().behaviour(), self.ensemble.tables.row_of
        if self._guide is None:
            return behaviour
        # Counts depend only on how often each action is played, so the guide's budget can be averaged out.
        flow, plays = self._flow(self._guide), np.zeros((self.ensemble.rows, self.states.actions))
        for step, rows in enumerate(row_of[: len(flow.layers)]):
            plays[rows[rows >= 0]] = flow.plays(step)[rows >= 0]
        return behaviour.following(plays, len(behaviour.head) // 2, self.task.rng)

    def propose(self, goal: Goal, *, final: bool = True) -> Proposal:
        if not final:
            return self._guide or super().propose(goal, final=False)
        model = self.estimate()
        if self.task.aim:
            return self._for_aim(model, self.task.aim) if model else self._without_estimate(self.task.aim)
        if model is None:
            return super().propose(goal)
        aim = Aim.of(Programme.of(model, goal), MeanTerm(COST, 1), CONSTRAINT_COST)

        def plan(room: Floats) -> Candidate:
            on_grid = self.on_grid(goal, room.sum())
            try:
                best = self._solved(model, aim.within(room), self._tolerance())
            except (TooLargeError, CycleError):
                return on_grid
            # The limit left the solver's lattice coarse, perhaps coarser than the grid.
            if best.stopped_short and on_grid.proposal.attainable:
                risk = RiskBound.of(goal, model.constraint_sign, self.task.simulator.constraint_bounds)
                grid_mean = self.ensemble.plan(risk.tightened(room.sum()), self.starts, self.judges).mean
                if best.best_risk is not None or grid_mean < best.mean:
                    return on_grid
            return self._candidate(best, on_grid.proposal)

        return with_margin(plan, len(aim.constraints), self.settings.margin)

    def _for_aim(self, model: Model, aim: Aim) -> Proposal:
        answers: list[Solution] = []

        def plan(room: Floats) -> Candidate:
            answers.append(self._solved(model, aim.within(room), self._tolerance()))
            return self._candidate(answers[-1])

        proposal = with_margin(plan, len(aim.constraints), self.settings.margin)
        (_, term), *_ = aim.objective
        if not (isinstance(term, QuantileTerm) and aim.tie_break and proposal.attainable and self.settings.margin):
            return proposal
        # Breaking ties spends all the chance that a quantile allows, so that chance needs a margin like any other.
        quantile = max(term.as_cost(best.figure(term)) for best in answers if not best.conflict)
        kept = term.at_most(exact(quantile + ROUNDING * abs(quantile)))
        safer = self._for_aim(model, Aim(((Fraction(1), aim.tie_break),), (*aim.constraints, kept), None, aim.further))
        return safer._replace(nu=proposal.nu, lam=proposal.lam) if safer.attainable else proposal

    def _without_estimate(self, aim: Aim) -> Proposal:
        """Either every total is 0, or no policy is known to end."""
        nothing = Law([0], [1.0])
        is_met = all(constraint.allows(nothing) and not self.exits for constraint in aim.constraints)
        return self.on_grid(Neutral()).proposal._replace(nu=None, lam=None, attainable=is_met)

    def _solved(self, model: Model, aim: Aim, tolerance: float) -> Solution:
        programme = Programme.on(model, aim.objective, aim.constraints, 1)
        programme = dataclasses.replace(programme, tie_break=aim.tie_break)
        try:
            return solve_programme(model, (), programme, tolerance, Limits(self.settings.memory_mb * 100_000))
        except TooLargeError as error:
            raise TooLargeError(
                f"plug-in cannot solve its estimate in {self.settings.memory_mb:,} MB; raise the setting memory_mb"
            ) from error
        except CycleError as error:
            raise CycleError(f"in plug-in's estimate, whose states are numbered, {error}") from error

    def _candidate(self, best: Solution, on_grid: Proposal | None = None) -> Candidate:
        proposal = self._proposal(best, on_grid)

        def errors() -> Floats:
            terms = [term for term, _ in best.programme.constraints]
            flows = {total: self._flow(proposal, total) for total in {term.total for term in terms}}
            return np.array([flows[term.total].standard_error(term) for term in terms])

        return Candidate(proposal, errors)

    def _flow(self, proposal: Proposal, total: str = CONSTRAINT_COST) -> Flow:
        policy, evidence = copy.copy(proposal.policy), self.evidence()
        assert isinstance(policy, SolvedPolicy)
        policy.fallback = dataclasses.replace(policy.fallback, states=self.states.by_number())
        return Flow(self.task.simulator, evidence._replace(samples=self.further.get(total, evidence.samples)), policy)

    def _proposal(self, best: Solution, on_grid: Proposal | None = None) -> Proposal:
        """The policy `on_grid` is played where the solver's has no answer."""
        model, on_grid = best.model, on_grid or self.on_grid(self.task.goal).proposal
        solved, states, fallback = best.policy, len(model.states) - 1, on_grid.policy
        assert isinstance(fallback, GridPolicy)
        if model.is_shortest_path:
            fallback = GridPolicy.stationary(self.states, self.way_out())
        if self.exits and is_stationary(solved):  # It must have no answer where the estimate has no actions.
            solved = StatePolicy(solved(0, np.arange(states + 1), np.zeros(states + 1)) * model.legal)
        policy: Policy
        if isinstance(solved, RoundedPolicy):
            policy = SolvedMemoryPolicy(solved, states, fallback)
        else:
            policy = SolvedPolicy(solved, states, fallback)
        nu = None if best.nu is None else model.constraint_sign * best.nu
        return Proposal(policy, nu, best.lam, attainable=best.best_risk is None)

    def _tolerance(self) -> float:
        """The solver's tolerance is relative to the totals. With an offset, that would be more than their spread."""
        cost_scale, constraint_scale = self.scales
        size = abs(self.best.mean) / cost_scale
        if self.task.risk.free_level and not self.best.feasible:
            size = max(size, abs(self.best.risk) / constraint_scale)
        return TOLERANCE / max(1, size / _SPREADS_AN_OFFSET)

    def estimate(self) -> Model | None:
        """An action that was seldom tried is left out, since the solver would seize on its luck.

        None if all that the starts have been seen to do is stay put for free, which leaves nothing to solve, or if
        no policy is known to end a shortest path.
        """
        simulator, samples = self.task.simulator, self.samples
        end, actions = len(self.visits), simulator.actions
        tries = np.bincount(samples.pair, samples.seen, end * actions).reshape(end, actions)
        trusted = (tries >= np.minimum(FEWEST_TRIES, tries.max(axis=1, keepdims=True))).ravel()
        if self.exits:
            if not self.exits.safe[self.starts[:-1] > 0].any(axis=1).all():
                return None
            # The way out stays, however seldom it was tried. What lies beyond a doubtful state is the fallback's.
            action, doubtful = self.way_out(), self.exits.doubtful
            trusted[np.flatnonzero(action >= 0) * actions + action[action >= 0]] = True
            trusted &= (self.exits.safe & ~doubtful[:, None]).ravel()
            samples = samples._replace(cost=samples.cost + self.forfeit[0] * np.append(doubtful, 0)[samples.next_state])
            if not trusted.any():
                return None
        pair, after, constraint, cost, seen = (column[trusted[samples.pair]] for column in samples)
        values, index = np.unique(constraint, return_inverse=True)
        paid = Column([_as_written(value) for value in values.tolist()], index, constraint)
        outcomes = pair // actions, pair % actions, np.where(after == END, end, after)
        rows = range(end + 1), range(actions), *outcomes, seen / tries.ravel()[pair]
        means = {name: one.mean_costs(end * actions)[pair] for name, one in self.further.items()}
        totals = {name: Column.of(amounts, name) for name, amounts in (means | {COST: cost}).items()}
        # A state that stays put for free is taken for an end, so the model is first made with all that a step pays.
        anything = np.abs([cost, *means.values()]).sum(axis=0)
        model = from_columns(*rows, anything, paid, names=("anything", CONSTRAINT_COST), totals=totals)
        start = {int(state): self.starts[state] / self.starts.sum() for state in np.flatnonzero(self.starts)}
        if model.ends[list(start)].all():
            return None
        model = dataclasses.replace(model, constraint_sign=simulator.constraint_sign).viewed((COST, 1))
        if self.exits and (model.safety[1][list(start)] < 0).any():
            return None
        discount = _as_written(float(simulator.discount))
        return model.with_options(start=start, horizon=simulator.horizon, discount=discount)


def _as_written(value: float) -> Number:
    """1/3 for the float nearest to it, so that three of them reach a threshold of 1."""
    simple = Fraction(value).limit_denominator(10_000)
    return simple if float(simple) == value else value
