"""`plug-in`: count what each action leads to, and solve that estimated model exactly."""

import dataclasses
from fractions import Fraction

import numpy as np

from dp.errors import TooLargeError
from dp.goals import Goal
from dp.model import Model
from dp.model.build import from_columns
from dp.numerics.exact import Column, Number
from dp.policy import Policy
from dp.runs import RoundedPolicy
from dp.solve import TOLERANCE, solve
from refcvar.learners.risk import RiskBound
from refcvar.learners.run import Proposal
from refcvar.learners.tabular.policy import GridPolicy, SolvedMemoryPolicy, SolvedPolicy
from refcvar.learners.tabular.q_learning import QLearner
from refcvar.learners.tabular.samples import END, Samples

_FEWEST_TRIES, _SPREADS_AN_OFFSET = 30, 10


class PlugIn(QLearner):
    """While it gathers data, the ensemble stands in for the solver: over all counts, it solves the same estimate."""

    def absorb(self, samples: Samples, round_number: int) -> None:
        self.update(self.samples.plus(samples), retain=0.0)

    def propose(self, goal: Goal, *, final: bool = True) -> Proposal:
        on_grid = super().propose(goal)
        model = self.estimate() if final else None
        if model is None:
            return on_grid
        try:
            best = solve(model, goal, tolerance=self._tolerance(), max_size=self.settings.memory_mb * 100_000)
        except TooLargeError:
            return on_grid
        if best.stopped_short and on_grid.attainable:  # The limit left the solver's lattice coarse, perhaps coarser.
            risk = RiskBound.of(goal, model.constraint_sign, self.task.simulator.constraint_bounds)
            if best.best_risk is not None or self.ensemble.plan(risk, self.starts, self.judges).mean < best.mean:
                return on_grid
        solved, states, fallback = best.policy, len(model.states) - 1, on_grid.policy
        assert isinstance(fallback, GridPolicy)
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

        None if all that the starts have been seen to do is stay put for free, which leaves nothing to solve.
        """
        simulator, samples = self.task.simulator, self.samples
        end, actions = len(self.visits), simulator.actions
        tries = np.bincount(samples.pair, samples.seen, end * actions).reshape(end, actions)
        trusted = (tries >= np.minimum(_FEWEST_TRIES, tries.max(axis=1, keepdims=True))).ravel()
        pair, after, constraint, cost, seen = (column[trusted[samples.pair]] for column in samples)
        values, index = np.unique(constraint, return_inverse=True)
        paid = Column([_as_written(value) for value in values.tolist()], index, constraint)
        outcomes = pair // actions, pair % actions, np.where(after == END, end, after)
        model = from_columns(range(end + 1), range(actions), *outcomes, seen / tries.ravel()[pair], cost, paid)
        start = {int(state): self.starts[state] / self.starts.sum() for state in np.flatnonzero(self.starts)}
        if model.ends[list(start)].all():
            return None
        horizon = None if simulator.endless else self.steps
        model = dataclasses.replace(model, constraint_sign=simulator.constraint_sign)
        return model.with_options(start=start, horizon=horizon, discount=_as_written(float(simulator.discount)))


def _as_written(value: float) -> Number:
    """1/3 for the float nearest to it, so that three of them reach a threshold of 1."""
    simple = Fraction(value).limit_denominator(10_000)
    return simple if float(simple) == value else value
