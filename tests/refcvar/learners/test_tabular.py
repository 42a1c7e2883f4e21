"""q-learning and plug-in, scored by the exact solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from refcvar.learners.risk import RiskBound
from refcvar.learners.tabular.ensemble import Ensemble
from refcvar.learners.tabular.grid import common_unit
from refcvar.learners.tabular.kernels import Heads
from refcvar.learners.tabular.samples import END, Samples
from refcvar.simulators.from_model import simulator_of
from tests.dp.test_lattice import binding_goals, random_model

LEARNERS = pytest.mark.parametrize("algorithm", ["q-learning", "plug-in"])
ARMS = [("s", "safe", "end", 1, 2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)]


def assert_near_the_optimum(model, goal, policy, within):
    neutral = refcvar.solve(model, refcvar.Neutral())
    chance = isinstance(goal, refcvar.Chance)
    safest = refcvar.solve(
        model,
        refcvar.Chance(threshold=goal.threshold, bound=0) if chance else refcvar.BestCVaR(confidence=goal.confidence),
    )
    learned = refcvar.evaluate(model, policy)
    assert (learned.mean - refcvar.solve(model, goal).mean) / (safest.mean - neutral.mean) <= within
    assert (goal.risk(learned.law) - goal.bound) / (goal.risk(neutral.evaluation.law) - safest.risk) <= within


def exact_samples(model):
    """Counts in the model's own proportions."""
    t = model.transitions
    pair = np.repeat(model.pair_state * len(model.actions) + t.action, np.diff(t.first_outcome))
    after = np.where(model.ends[t.next_state], END, t.next_state)
    return Samples(pair, after, model.constraint_cost.floats, t.cost, 1000 * t.probability).merged()


def swept_ensemble(model, goal, lams, rounds):
    risk, samples = RiskBound.of(goal, 1), exact_samples(model)
    ensemble, zeros = Ensemble(risk, len(model.actions), len(lams), 1.0, 1024, 10**8), np.zeros(len(lams))
    ensemble.grow(samples, model.start_states, model.horizon, len(model.states))
    for prices in [np.roll(lams, 1)] * (rounds - 1) + [lams]:
        ensemble.update(samples, Heads(np.array(prices), zeros, zeros), retain=0.9)
    return ensemble, risk


@given(st.integers(0, 2**32), st.sampled_from([(0, 6), (-4, 5), (-6, 1)]), st.sampled_from([1, 3]))
def test_on_exact_counts_the_ensemble_finds_the_exact_optimum(seed, costs, rounds):
    """After several rounds too: momentum carries the change of multipliers through in one sweep."""
    model = random_model(seed, states=5, horizon=5, low=costs[0], high=costs[1])
    for goal in binding_goals(model, 0.5)[:2]:
        best = refcvar.solve(model, goal)
        if best.status == "optimal" and 1e-3 < best.lam < 1e3:
            lam = best.lam / RiskBound.of(goal, 1).tail
            ensemble, risk = swept_ensemble(model, goal, [lam * 0.999, lam * 1.001], rounds)
            level = best.nu if isinstance(goal, refcvar.CVaR) else float(goal.threshold)
            rows, cell = (
                ensemble.tables.row_of[0, model.start_states],
                np.abs(ensemble.grid.budgets(0) - level).argmin(),
            )
            mean, excess = np.tensordot(model.start_probabilities, ensemble.tables.values[rows], 1).reshape(2, -1, 2)[
                :, cell
            ]
            mean += model.start_probabilities @ ensemble.tables.neutral_values[rows]
            allowance = (risk.bound - (best.nu or 0)) * risk.tail
            assert (mean + lam * (excess - allowance)).min() == approx(best.mean, abs=2e-3 * (1 + lam))


@LEARNERS
@pytest.mark.parametrize(
    ("name", "goal"),
    [
        ("two-arm", None),
        ("stopping", None),
        ("stopping", refcvar.Chance(threshold=1.5, bound=0.02)),
        ("gridworld", None),
    ],
)
def test_the_built_ins_are_learned(algorithm, name, goal):
    model = refcvar.load(name)
    run = refcvar.learn(model, goal, algorithm=algorithm, steps=5e6, margin=0)
    assert run.attainable
    assert run.history[-1].steps == 4_800_000 < run.steps <= 5_000_000
    assert_near_the_optimum(model, run.goal, run.policy, 0.03)


@LEARNERS
@pytest.mark.parametrize("unit", [1e-3, 1e3, -1])
def test_units_and_rewards_need_no_tuning(algorithm, unit):
    rows = [(*row[:4], row[4] * unit) for row in ARMS]
    model = refcvar.from_outcomes(rows, objective="reward" if unit < 0 else "cost")
    for goal in refcvar.CVaR(confidence=0.8, bound=4 * unit), refcvar.Chance(threshold=10 * unit, bound=0.05):
        assert_near_the_optimum(model, goal, refcvar.learn(model, goal, algorithm=algorithm, steps=1e6).policy, 0.02)


@LEARNERS
def test_the_risk_neutral_optimum_is_learned(algorithm):
    model = refcvar.load("gridworld")
    run = refcvar.learn(model, refcvar.Neutral(), algorithm=algorithm, steps=2e6)
    assert refcvar.evaluate(model, run.policy).mean == approx(refcvar.solve(model, refcvar.Neutral()).mean, rel=0.002)


@LEARNERS
def test_a_bound_out_of_reach_gives_the_safest_policy(algorithm):
    model, goal = refcvar.load("two-arm"), refcvar.CVaR(confidence=0.8, bound=1)
    run = refcvar.learn(model, goal, algorithm=algorithm, steps=1e5)
    assert run.attainable is False
    assert goal.risk(refcvar.evaluate(model, run.policy).law) == 2


@LEARNERS
def test_an_endless_model_is_learned(algorithm):
    model = refcvar.from_outcomes([(*row[:2], "s", *row[3:]) for row in ARMS], discount=0.25)
    goal = refcvar.CVaR(confidence=0.8, bound=4.5)
    run = refcvar.learn(model, goal, algorithm=algorithm, steps=2e6)
    assert_near_the_optimum(model.with_options(horizon=8), goal, run.policy, 0.03)


class Hidden(refcvar.Simulator):
    """Only reset, step and the legal actions. Observations are words, and each step is counted."""

    def __init__(self, model, noise=0.0, horizon=None):
        inner = simulator_of(model)
        self._reset, self._step, self.legal = inner.reset, inner.step, inner.legal
        self.actions, self.horizon, self.noise, self.steps = inner.actions, horizon, noise, 0

    def reset(self, rng):
        self.rng = rng
        return f"state {self._reset(rng)}"

    def step(self, action):
        self.steps += 1
        state, cost, constraint, ended, cut_off = self._step(action)
        return refcvar.Step(f"state {state}", cost, constraint + self.noise * self.rng.normal(), ended or cut_off)


def on_the_model(policy):
    return refcvar.FunctionPolicy(lambda step, state, spent: policy(step, [f"state {x}" for x in state], spent))


@LEARNERS
@pytest.mark.parametrize(("noise", "horizon"), [(0, None), (0, 2), (0.01, 2)])
def test_a_simulator_that_exposes_no_model_is_learned(algorithm, noise, horizon):
    """The optimum must read what it has spent. With noise, the constraint cost takes a new value at every step."""
    rows = [("first", "go", "s", 0.5, 0), ("first", "go", "s", 0.5, 6), *ARMS]
    model, goal = refcvar.from_outcomes(rows), refcvar.CVaR(confidence=0.7, bound=8.5)
    simulator = Hidden(model, noise, horizon)
    run = refcvar.learn(simulator, goal, algorithm=algorithm, steps=60_001, margin=0)
    assert simulator.steps == run.steps <= 60_001
    assert_near_the_optimum(model, goal, on_the_model(run.policy), 0.2)


@LEARNERS
def test_the_memory_limit_coarsens_the_grid_and_then_refuses(algorithm):
    model = refcvar.load("stopping")
    run = refcvar.learn(model, algorithm=algorithm, steps=1e6, memory_mb=8)
    assert 24 <= run.history[-2].policy.safe.shape[1] < 100
    with pytest.raises(refcvar.TooLargeError, match="memory_mb"):
        refcvar.learn(model, algorithm=algorithm, steps=1e6, memory_mb=1)


@LEARNERS
@pytest.mark.parametrize("steps", [1, 7, 100])
def test_a_few_steps_still_give_a_whole_policy(algorithm, steps):
    model = refcvar.load("betting")
    run = refcvar.learn(model, algorithm=algorithm, steps=steps)
    assert run.steps == steps
    assert refcvar.evaluate(model, run.policy).law.probabilities.sum() == approx(1)


@pytest.mark.parametrize(
    ("costs", "unit"), [([0, 0.2, -0.3], 0.1), ([1 / 3, 0.5], 1 / 6), ([0.1 * 3, 0.7], 0.1), ([1, 2**0.5], None)]
)
def test_a_common_unit_is_found_through_rounding(costs, unit):
    assert common_unit(np.array(costs), 1024) == approx(unit)


@LEARNERS
def test_a_model_in_which_nothing_was_seen_to_happen_is_learned(algorithm):
    model = refcvar.from_outcomes([("ok", "run", "ok", 1 - 1e-12, 0), ("ok", "run", "broken", 1e-12, 100)], horizon=5)
    run = refcvar.learn(model, refcvar.Chance(threshold=100, bound=0.01), algorithm=algorithm, steps=1e4)
    assert run.attainable
    assert refcvar.evaluate(model, run.policy).mean == approx(5e-10)
