"""fitted-q against closed forms and the exact solver."""

import json
import pickle

import numpy as np
import pytest
from scipy.stats import norm

import refcvar
from refcvar import Chance, CVaR, InputError, Mean, Step
from refcvar.learners.cells.calibration import Trial, aim, first_unbeaten
from refcvar.learners.cells.metric import learned_metric
from refcvar.learners.cells.partition import Partition
from refcvar.learners.cells.periods import period_starts
from refcvar.learners.cells.smoothing import Regression, smooth_bases
from refcvar.learners.risk import RiskBound
from refcvar.policies import policy_json

STEPS = 30_000


class Offer(refcvar.Simulator):
    """One decision at x, uniform on (0, 1): pay 1, or gamble on paying x and 10 more with probability 0.2.

    Only the constraint cost has the 10. Gambling below x = q has the mean 1 - q + q^2 / 2 and a loss with 0.2 q.
    """

    actions, horizon, constraint_bounds = 2, 1, (0, 10)

    def __init__(self, mixing=((1.0,),), sign=1, offset=0.0):
        self.mixing, self.objective_sign, self.constraint_sign, self.offset = np.array(mixing), sign, sign, offset
        self.constraint_bounds = tuple(sorted((sign * offset, sign * (offset + 10))))

    def reset(self, rng):
        self.rng, self.hidden = rng, rng.random(len(self.mixing))
        return self.hidden @ self.mixing

    def step(self, action):
        cost, loss = (self.hidden[0], 10 * (self.rng.random() < 0.2)) if action else (1.0, 0)
        sign = self.objective_sign
        return Step(self.hidden @ self.mixing, sign * (cost + self.offset), sign * (loss + self.offset), True)

    def figures(self, policy):
        """The mean cost and the share of gambles, by quadrature."""
        hidden = np.random.default_rng(0).random((20_000, len(self.mixing)))
        hidden[:, 0] = (np.arange(len(hidden)) + 0.5) / len(hidden)
        gamble = policy(0, hidden @ self.mixing, np.zeros(len(hidden)))[:, 1]
        return 1 - np.mean(gamble * (1 - hidden[:, 0])), gamble.mean()


MIXING = np.random.default_rng(5).normal(size=(5, 5)) * [1e-3, 1, 1e3, 1, 1]
HALF = {  # Each allows gambles with probability 1/2.
    "chance": (Offer(), Chance(threshold=10, bound=0.1)),
    "cvar": (Offer(), CVaR(confidence=0.8, bound=5)),
    "mean": (Offer(), Mean(bound=1)),
    "rewards": (Offer(sign=-1), CVaR(confidence=0.8, bound=-5)),
    "an offset": (Offer(offset=1e7), CVaR(confidence=0.8, bound=1e7 + 5)),
    "mixed with idle inputs": (Offer(MIXING), Chance(threshold=10, bound=0.1)),
}


@pytest.mark.parametrize("case", HALF)
def test_it_is_the_default_on_real_observations_and_gambles_on_the_best_half(case):
    simulator, goal = HALF[case]
    run = refcvar.learn(simulator, goal, steps=STEPS)
    mean, share = simulator.figures(run.policy)
    assert (run.algorithm, run.attainable) == ("fitted-q", True) and run.steps <= STEPS
    # The share's standard error is 0.013, and the margin 2 of them. A policy blind to x would lose 0.125.
    assert 0.42 < share < 0.52 and mean < 1 - share + share**2 / 2 + 0.02


def test_the_margin_is_so_many_standard_errors():
    simulator, goal = HALF["chance"]
    none, wide = (simulator.figures(refcvar.learn(simulator, goal, steps=STEPS, margin=m).policy)[1] for m in (0, 10))
    assert none == pytest.approx(0.5, abs=0.05) and 0.25 < wide < 0.4


def test_assurance_on_real_observations_shows_a_bound_that_holds():
    simulator, goal = HALF["chance"]
    run = refcvar.learn(simulator, goal, steps=STEPS, assurance=0.999)
    # The pilots' 1,500 episodes have a standard error of 0.008, and assurance backs off by about four of those.
    assert run.assurance.shown and 0.04 < 0.2 * simulator.figures(run.policy)[1] <= run.assurance.risk_bound <= 0.1


def test_a_bound_out_of_reach_gives_the_safest_policy():
    with pytest.warns(refcvar.BoundWarning):
        run = refcvar.learn(Offer(), CVaR(confidence=0.8, bound=-1), steps=5000)
    assert run.attainable is False and Offer().figures(run.policy)[1] < 0.02


def test_a_loose_bound_costs_nothing():
    assert Offer().figures(refcvar.learn(Offer(), CVaR(confidence=0.8, bound=50), steps=5000).policy)[0] < 0.51


@pytest.mark.parametrize("steps", [1, 2, 7, 60])
@pytest.mark.parametrize("goal", [None, CVaR(confidence=0.5, bound=9), Chance(threshold=2, bound=0.9)])
def test_a_tiny_budget_gives_a_policy(steps, goal):
    run = refcvar.learn(Seasons(False), goal, algorithm="fitted-q", steps=steps)
    assert run.steps <= steps and run.policy(3, np.array([[0.5, 3]]), np.zeros(1)).sum() == pytest.approx(1)


class Seasons(refcvar.Simulator):
    """Action 1 costs x in the first two steps and -x in the last two, and action 0 nothing. x is standard normal."""

    actions, horizon = 2, 4

    def __init__(self, shows_the_step):
        self.stationary = self.shows_the_step = shows_the_step

    def reset(self, rng):
        self.rng, self.steps, self.x = rng, 0, rng.normal()
        return [self.x, 0]

    def step(self, action):
        cost = action * self.x * (1 if self.steps < 2 else -1)
        self.steps, self.x = self.steps + 1, self.rng.normal()
        return Step([self.x, self.steps * self.shows_the_step], cost, cost, self.steps == 4)


@pytest.mark.parametrize("shows_the_step", [False, True])
def test_steps_that_differ_are_told_apart(shows_the_step):
    policy, x = refcvar.learn(Seasons(shows_the_step), steps=10_000).policy, norm.ppf(np.linspace(0.005, 0.995, 100))
    for step, side in enumerate([1, 1, -1, -1]):
        acts = policy(step, np.column_stack([x, np.full(100, step * shows_the_step)]), np.zeros(100))[:, 1]
        assert np.mean(acts * side * x) < -0.95 * norm.pdf(0)


class Corridor(refcvar.Simulator):
    """A shortest path from 0 to 1. The long stride is legal only in the first half, and standing still is cheapest."""

    actions, stationary = 3, True

    def reset(self, rng):
        self.rng, self.x = rng, 0.0
        return [self.x]

    def legal(self):
        return [True, True, self.x < 0.5]

    def step(self, action):
        assert self.legal()[action]
        self.x += (0, 0.05, 0.125)[action] * self.rng.uniform(0.9, 1.1)
        return Step([self.x], (0.1, 1, 1)[action], 0, self.x >= 1)


def test_a_shortest_path_ends_by_legal_actions_in_nearly_the_fewest_steps():
    found = refcvar.estimate(Corridor(), None, refcvar.learn(Corridor(), steps=20_000).policy, episodes=100)
    assert found.cut_at is None and 13 < found.mean.value < 15.5  # 4.5 long strides and 9.3 short ones.


@pytest.mark.parametrize("name", ["gridworld", "stopping:horizon=6"])
def test_a_model_seen_through_features_scores_well(name):
    model = refcvar.observed(refcvar.load(name))
    run = refcvar.learn(model, steps=1e6)
    assert run.algorithm == "fitted-q" and refcvar.score(model, None, run.policy) < 0.1


def test_an_endless_model_is_learned():
    rows = [("s", "safe", "s", 1, 1), ("s", "risky", "s", 0.9, 0), ("s", "risky", "s", 0.1, 5)]
    model, goal = refcvar.from_outcomes(rows, discount=0.7), CVaR(confidence=0.8, bound=4)
    assert refcvar.score(model, goal, refcvar.learn(model, goal, algorithm="fitted-q", steps=1e6).policy) < 0.1


def ring(states):
    """Each state is like any other: two steps of a safe 1, or of a gamble whose mean is 0.5."""
    rows = [
        (state, action, (state + 1) % states, probability, cost)
        for state in range(states)
        for action, probability, cost in (("safe", 1, 1), ("risky", 0.9, 0), ("risky", 0.1, 5))
    ]
    return refcvar.from_outcomes(rows, start=dict.fromkeys(range(states), 1 / states), horizon=2)


def test_it_takes_over_where_the_tables_do_not_fit():
    model, goal = ring(500), CVaR(confidence=0.8, bound=4)
    with pytest.raises(refcvar.TooLargeError):
        refcvar.learn(model, goal, algorithm="plug-in", steps=2e6, memory_mb=10)
    run = refcvar.learn(model, goal, steps=2e6, memory_mb=10)
    assert run.algorithm == "fitted-q" and run.steps <= 2e6 and refcvar.score(model, goal, run.policy) < 0.05
    with pytest.raises(refcvar.TooLargeError, match="memory_mb"):
        refcvar.learn(ring(2000), goal, steps=2e6, memory_mb=1)


def test_a_seed_repeats_and_the_policy_is_saved_whole(tmp_path):
    simulator, goal = Seasons(False), CVaR(confidence=0.8, bound=-0.3)
    run = refcvar.learn(simulator, goal, steps=4000, seed=3)
    again = refcvar.learn(simulator, goal, algorithm=run.algorithm, seed=3, **run.settings)
    refcvar.save_policy(simulator, run.policy, path := tmp_path / "policy.json")
    x, spent = np.random.default_rng(0).normal(size=(2, 500))
    asked = 2, np.column_stack([x, 0 * x]), spent
    for twin in again.policy, refcvar.load_policy(simulator, path), pickle.loads(pickle.dumps(run)).policy:
        assert np.array_equal(twin(*asked), run.policy(*asked))
    with pytest.raises(InputError, match="has 1 numbers, and the policy was learned on 2"):
        run.policy(0, x, spent)

    record = json.loads(path.read_text())
    children = run.policy.cells.children.copy()
    children[0] = 0  # A circle, in which a walk down the tree would never end.
    record["policy"]["cells"]["children"] = policy_json._written(children)
    del record["sha256"]
    path.write_text(json.dumps(record | {"sha256": policy_json._checksum(record)}))
    with pytest.raises(InputError, match="damaged"):
        refcvar.load_policy(simulator, path)


@pytest.mark.parametrize(("observation", "message"), [([np.nan], "NaN"), ([0.5, 0.5], "differ in size")])
def test_a_bad_observation_is_named(observation, message):
    class Broken(Offer):
        def reset(self, rng):
            return observation if (super().reset(rng) < 0.1).any() else self.hidden

    with pytest.raises(InputError, match=message):
        refcvar.learn(Broken(), algorithm="fitted-q", steps=20_000)


def test_the_metric_finds_the_one_direction_that_matters():
    rng = np.random.default_rng(0)
    inputs, direction = rng.normal(size=(8000, 6)), np.array([1, -1, 1, 0, 0, 1]) / 2
    target = np.abs(inputs @ direction) + 0.3 * rng.normal(size=8000)  # It has no linear part.
    _, lengths, axes = np.linalg.svd(learned_metric(inputs, np.zeros(8000, int), target[:, None], rng))
    assert abs(axes[0] @ direction) > 0.99 and lengths[1] < 0.1 * lengths[0]


def test_distinct_points_get_a_cell_each_if_there_is_room():
    points = np.random.default_rng(0).normal(size=(50, 3))
    partition, places = Partition.of(np.tile(points, (4, 1)), np.zeros(3), np.eye(3), 200)
    assert len(places) == 50 and places[partition.cells(points)] == pytest.approx(points)


@pytest.mark.parametrize("is_smooth", [True, False])
def test_smoothing_helps_a_smooth_function_and_spares_a_rough_one(is_smooth):
    rng = np.random.default_rng(0)
    places, counts = rng.normal(size=(400, 2)) / 2**0.5, np.full(400, 25.0)
    truth = np.sin(places.sum(axis=1)) if is_smooth else 3 * rng.normal(size=400)
    averages = (truth + rng.normal(size=400) / 5)[:, None].astype(np.float32)
    Regression(smooth_bases(places), counts).smoother(averages, np.ones(1)).apply(averages)
    assert np.std(averages[:, 0] - truth) < (0.07 if is_smooth else 0.22)  # Unsmoothed, it is 0.2.


@pytest.mark.parametrize(("shift", "starts"), [(0, [0]), (0.3, [0, 7])])
def test_a_period_begins_where_the_surprises_change(shift, starts):
    rng, step = np.random.default_rng(0), np.arange(40_000) % 10
    surprises = rng.normal(size=(40_000, 1)) + shift * (step >= 7)[:, None]
    assert period_starts(step, rng.integers(2, size=40_000), surprises, rng.normal(size=(40_000, 1))).tolist() == starts


def test_a_trial_has_the_cvar_of_a_normal_total_and_its_standard_error():
    risk, z = RiskBound.of(CVaR(confidence=0.9, bound=0), 1), norm.ppf(0.9)
    trial = Trial.of(risk, 0.0, norm.ppf((np.arange(100_000) + 0.5) / 100_000))
    excess, square = norm.pdf(z) - 0.1 * z, (1 + z * z) * 0.1 - z * norm.pdf(z)
    assert trial.showed == pytest.approx(norm.pdf(z) / 0.1, abs=1e-3)
    assert trial.error == pytest.approx(np.sqrt((square - excess**2) / 100_000) / 0.1, rel=0.02)


def test_the_aim_allows_for_the_misjudgement_and_the_margin():
    assert aim([Trial(8.9, 9.9, 0.05)] * 4, 10, margin=4) == pytest.approx(10 - 1 - 4 * 0.05 / 2)


def test_an_earlier_policy_is_taken_only_if_it_is_clearly_better():
    noise = np.tile([-1.0, 1.0], 50)
    assert first_unbeaten([noise, noise - 0.1]) == 0 and first_unbeaten([noise, noise - 0.1, noise - 1]) == 2


def test_a_mask_that_was_never_met_still_leaves_an_action():
    policy = refcvar.learn(Offer(), steps=2000).policy
    assert (policy(0, np.linspace(0, 1, 50)[:, None], np.zeros(50)) > 0).all()
