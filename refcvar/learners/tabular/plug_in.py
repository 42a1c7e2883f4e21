"""`plug-in`: count what each action leads to, and solve that estimated model exactly."""

import dataclasses
from fractions import Fraction

import numpy as np

from dp.errors import CycleError, TooLargeError
from dp.goals import Goal
from dp.model import Model
from dp.model.build import from_columns
from dp.numerics.exact import Column, Number
from dp.policy import Policy, StatePolicy, is_stationary
from dp.runs import RoundedPolicy
from dp.solve import TOLERANCE, solve
from refcvar.learners.risk import RiskBound
from refcvar.learners.run import Proposal
from refcvar.learners.tabular.ending import FEWEST_TRIES
from refcvar.learners.tabular.policy import GridPolicy, SolvedMemoryPolicy, SolvedPolicy
from refcvar.learners.tabular.q_learning import QLearner
from refcvar.learners.tabular.samples import END, Samples

_SPREADS_AN_OFFSET = 10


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
        except (TooLargeError, CycleError):
            return on_grid
        if best.stopped_short and on_grid.attainable:  # The limit left the solver's lattice coarse, perhaps coarser.
            risk = RiskBound.of(goal, model.constraint_sign, self.task.simulator.constraint_bounds)
            if best.best_risk is not None or self.ensemble.plan(risk, self.starts, self.judges).mean < best.mean:
                return on_grid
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
        model = from_columns(range(end + 1), range(actions), *outcomes, seen / tries.ravel()[pair], cost, paid)
        start = {int(state): self.starts[state] / self.starts.sum() for state in np.flatnonzero(self.starts)}
        if model.ends[list(start)].all():
            return None
        model = dataclasses.replace(model, constraint_sign=simulator.constraint_sign)
        if self.exits and (model.safety[1][list(start)] < 0).any():
            return None
        discount = _as_written(float(simulator.discount))
        return model.with_options(start=start, horizon=simulator.horizon, discount=discount)


def _as_written(value: float) -> Number:
    """1/3 for the float nearest to it, so that three of them reach a threshold of 1."""
    simple = Fraction(value).limit_denominator(10_000)
    return simple if float(simple) == value else value
