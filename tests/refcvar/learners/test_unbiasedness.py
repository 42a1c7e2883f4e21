"""The mean of each estimator over every trajectory, through the learners' own code, against exact gradients."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from dp.goals import Chance, CVaR
from dp.gradients import lagrangian_gradient
from dp.operators import AugmentedMDP
from refcvar.learners import ALGORITHMS
from refcvar.learners.actor_critic import PythonDriver
from refcvar.learners.policy_gradient import PythonBatch
from refcvar.learners.setup import Rates
from tests.lagrangians import RNGS, Point, fewer, lagrangian, points
from tests.replay import REACH, Boltzmann, InPython, Replay, agent_for, hats, set_up, trajectories, whole_cases

ACTOR_CRITICS = ["ac", "ac-cvar", "ac-cvar-spsa", "ac-var"]
FINE, DELTA = 128 * REACH + 1, Fraction(1, 4)
RATES = Rates(lam=2.0**-10, theta=0.5, nu=0.25, critic=2.0, delta=float(DELTA))


def points_for(algorithm):
    # A multiplier above 0 keeps its projection from cutting a step short.
    drawn = points(ALGORITHMS[algorithm].goals[0], whole_cases())
    return drawn if algorithm in ("pg", "ac") else drawn.map(lambda point: point._replace(lam=point.lam or 1.5))


class Learner:
    """A learner at a point, with a table or with two dense features that all steps share."""

    def __init__(self, algorithm, point, rng, dense=False, **settings):
        self.point, self.model = point, point.model
        simulator = InPython(self.model)
        steps, states = simulator.episode_limit, simulator.states
        matrix = rng.uniform(-1, 1, (states, 2))
        self.features = np.array([matrix] * steps) if dense else np.eye(steps * states).reshape(steps, states, -1)
        self.run = set_up(algorithm, simulator, point, rng, features=matrix if dense else "table", **settings)
        self.actor = Boltzmann(self.model, self.run.theta.copy(), self.features * self.run.basis.gain, self.run.nu)

    def expectation(self, estimate, before_each_draw=lambda: None):
        self.run.task.simulator = self.run.task.rng = replay = Replay(self.model, before_each_draw)
        mean = 0.0
        for probability, replay.path in trajectories(self.model, self.actor.policy):
            mean += probability * estimate()
            assert not replay.left
        return mean

    def exact(self, score=None, model=None):
        """The gradients in (nu, theta, lam), as costs. An atom at `nu` counts as past it, which is the lesser slope."""
        model, point, sign = model or self.model, self.point, self.model.objective_sign
        result = lagrangian_gradient(
            model, point.goal, self.actor.policy, score or self.actor.score, **point.multipliers
        )
        return min(sign * model.constraint_sign * end for end in result.nu), sign * result.theta, sign * result.lam

    def at(self, level):
        """The point and the policy when episodes start from another budget."""
        return self.point._replace(level=level), self.actor._replace(first_budget=float(level)).policy

    def cost(self, level, model=None):
        point, policy = self.at(level)
        return self.model.objective_sign * lagrangian(point._replace(model=model or self.model), policy)


class ActorCritic(Learner):
    def __init__(self, algorithm, point, rng, shaped, knots=FINE, dense=False):
        super().__init__(algorithm, point, rng, dense, knots=knots, policy_knots=4, budget_range=(-REACH, REACH))
        self.agent = agent_for(algorithm, self.run)._replace(shaped=shaped)
        self.v = self.agent.v.reshape(knots, -1)

    def augmented(self, level):
        point, policy = self.at(level)
        mdp = AugmentedMDP(self.model, point.goal, **point.multipliers)
        return mdp, mdp.table(policy)

    def due(self, node):
        """The part of a value that is not learned: the penalty if the episode ended here."""
        goal, lam = self.point.goal, self.point.lam
        if node.state is not None and not self.agent.shaped:
            return 0.0
        if isinstance(goal, CVaR):
            return lam * float(max(-node.budget, 0) / (1 - goal.confidence))
        return lam * (node.budget <= 0) / float(self.model.discount) ** node.step

    def set_exact_critic(self, level, last_step=np.inf):
        mdp, mu = self.augmented(level)
        for node, value in zip(mdp.nodes, mdp.critic(mu), strict=True):
            if node.state is not None and node.step <= last_step:
                knot = int((node.budget + REACH) * (FINE - 1) / (2 * REACH))
                self.v[knot : knot + 2, self.features[node.step, node.state].argmax()] = value - self.due(node)

    def mean_steps(self, rates=RATES):
        """The mean changes of (nu, theta, lam, v) in an episode. The iterates are put back after every step."""
        iterates = [self.agent.multipliers, self.agent.theta] + [self.agent.v] * (rates.critic > 0)
        first, driver = [iterate.copy() for iterate in iterates], PythonDriver(self.run)
        moved = np.zeros(sum(map(len, iterates)))

        def put_back():
            moved[:] += np.concatenate([now - then for now, then in zip(iterates, first, strict=True)])
            for now, then in zip(iterates, first, strict=True):
                now[:] = then

        def episode():
            moved[:] = 0
            driver(self.agent, rates, 0, 1)
            put_back()
            return moved

        (nu, lam), theta, v = np.split(self.expectation(episode, put_back), [2, 2 + self.agent.theta.size])
        return nu, theta.reshape(self.run.theta.shape), lam, v

    def estimates(self):
        nu, theta, lam, _ = self.mean_steps(RATES._replace(critic=0.0))
        return -nu / RATES.nu, -theta / RATES.theta, lam / RATES.lam


def flat(gradient):
    return np.concatenate([np.ravel(part) for part in gradient])


@pytest.mark.parametrize("algorithm", ["pg", "pg-cvar", "pg-cc"])
@fewer(3)
@given(data=st.data(), rng=RNGS, dense=st.booleans())
def test_the_policy_gradients_are_unbiased(algorithm, data, rng, dense):
    learner = Learner(algorithm, data.draw(points_for(algorithm)), rng, dense)
    estimate = PythonBatch(learner.run)
    assert learner.expectation(lambda: flat(estimate(1))) == approx(flat(learner.exact()), abs=1e-9)


@pytest.mark.parametrize("algorithm", ACTOR_CRITICS)
@fewer(3)
@given(data=st.data(), rng=RNGS, shaped=st.booleans())
def test_the_actor_critics_are_unbiased_with_the_exact_critic(algorithm, data, rng, shaped):
    learner = ActorCritic(algorithm, data.draw(points_for(algorithm)), rng, shaped)
    learner.set_exact_critic(learner.point.level)
    compared = slice(algorithm == "ac-cvar-spsa", None)  # SPSA's nu has its own test.
    assert flat(learner.estimates())[compared] == approx(flat(learner.exact())[compared], abs=1e-9)


@fewer(3)
@given(point=points_for("ac-cvar-spsa"), rng=RNGS, shaped=st.booleans())
def test_spsa_follows_a_difference_quotient_that_moves_the_policy_with_nu(point, rng, shaped):
    """`nu` moves at every step, so each start state counts in proportion to the length of its episodes."""
    learner, model, expected = ActorCritic("ac-cvar-spsa", point, rng, shaped), point.model, 0.0
    for side in (-1, 1):
        learner.set_exact_critic(point.level + side * DELTA, last_step=0)
    for state, share in model.start.items():
        from_here = model.with_options(start=model.states[state])
        length = sum(p * len(path) for p, path in trajectories(from_here, learner.actor.policy))
        below, above = (learner.cost(point.level + side * DELTA, from_here) for side in (-1, 1))
        expected += share * length * (above - below) / (2 * DELTA)
    assert learner.estimates()[0] == approx(expected, abs=1e-9)


@fewer(3)
@given(point=points_for("ac-cvar"), rng=RNGS)
def test_the_semi_trajectory_estimator_omits_just_the_policys_dependence_on_nu(point, rng):
    learner, h = ActorCritic("ac-cvar", point, rng, shaped=False, knots=2), Fraction(1, 10**5)
    here, near, far = (learner.cost(point.level - steps * h) for steps in range(3))
    from_the_left = (3 * here - 4 * near + far) / (2 * h)
    omitted = learner.exact(learner.actor.score_in_first_budget)[1]
    assert learner.estimates()[0] + omitted == approx(from_the_left, abs=1e-6)


@pytest.mark.parametrize("algorithm", ACTOR_CRITICS)
@fewer(6)
@given(data=st.data(), rng=RNGS, shaped=st.booleans())
def test_the_exact_critic_is_a_fixed_point_of_td(algorithm, data, rng, shaped):
    learner = ActorCritic(algorithm, data.draw(points_for(algorithm)), rng, shaped)
    learner.set_exact_critic(learner.point.level)
    assert np.abs(learner.mean_steps()[3]).max() < 1e-9


@pytest.mark.parametrize("algorithm", ACTOR_CRITICS)
@fewer(5)
@given(data=st.data(), rng=RNGS, shaped=st.booleans())
def test_any_critic_moves_by_the_projected_bellman_residual(algorithm, data, rng, shaped):
    """So TD rests where `Phi' D (B[V] - V) = 0`. `D` holds the visits of whole episodes, with no discount."""
    learner = ActorCritic(algorithm, data.draw(points_for(algorithm)), rng, shaped, knots=5, dense=True)
    learner.v[:] = rng.normal(size=learner.v.shape)
    mdp, mu = learner.augmented(learner.point.level)
    phi = np.zeros((len(mdp.nodes), learner.v.size))
    for row, (step, state, budget) in enumerate(mdp.nodes):
        if state is not None:
            phi[row] = np.outer(hats(np.array([float(budget)]), 5)[0], learner.features[step, state]).ravel()
    values = phi @ learner.v.ravel() + [learner.due(node) for node in mdp.nodes]
    visits = mdp.occupation(mu).sum(axis=1) / [mdp.gamma**node.step for node in mdp.nodes]
    expected = phi.T @ (visits * (mdp.policy_operator(mu, values) - values))
    assert learner.mean_steps()[3] / RATES.critic == approx(expected, abs=1e-9)


ENDLESS = [("s", "safe", "s", 1, 2), ("s", "risky", "s", 0.75, -1), ("s", "risky", "s", 0.25, 10)]


@pytest.mark.parametrize("algorithm", ["pg-cvar", "pg-cc"])
def test_on_an_endless_model_the_gradient_is_that_of_the_episodes_as_cut_off(algorithm):
    model = refcvar.from_outcomes(ENDLESS, discount=0.04)  # 0.04^3 is below the cut-off tolerance.
    goal = CVaR(confidence=0.75, bound=3) if algorithm == "pg-cvar" else Chance(threshold=2.09, bound=0.1)
    learner = Learner(algorithm, Point(model, goal, Fraction("2.09"), 0.7), np.random.default_rng(0))
    learner.run.task.simulator = learner.run.task.rng = replay = Replay(model)
    cut_off, estimate, mean = model.with_options(horizon=3), PythonBatch(learner.run), 0.0
    for probability, replay.path in trajectories(cut_off, learner.actor.policy):
        mean += probability * flat(estimate(1))
    assert mean == approx(flat(learner.exact(model=cut_off)), abs=1e-9)


@pytest.mark.parametrize("level", [Fraction(-1, 2), Fraction(0), Fraction(5)])
@pytest.mark.parametrize("algorithm", ["ac-cvar", "ac-var"])
def test_the_shaped_penalty_of_an_endless_episode_adds_up_to_the_whole_less_its_start(algorithm, level):
    model, chance = refcvar.from_outcomes(ENDLESS, discount=0.5), algorithm == "ac-var"
    goal = Chance(threshold=level, bound=0.1) if chance else CVaR(confidence=0.75, bound=3)
    run = set_up(algorithm, InPython(model), Point(model, goal, level, 0.7), np.random.default_rng(0))
    agent, driver = agent_for(algorithm, run), PythonDriver(run)

    def penalty(total):
        return 0.7 * ((total >= level) if chance else max(total - level, 0) / 0.25)

    for episode in range(20):
        driver(agent, Rates(0.0, 0.0, 0.0), episode, 1)
        weights, costs = 0.5 ** np.arange(14), driver.path.cost[:14]
        assert weights @ driver.path.td[:14] == approx(weights @ costs + penalty(weights @ costs) - penalty(0))


def test_decimal_costs_that_cancel_reach_a_threshold_of_zero():
    model = refcvar.from_outcomes([(0, "go", 1, 1, 0.7), (1, "go", 2, 1, 0.1), (2, "go", 3, 1, -0.8)])
    for threshold, reached in ((0, 1), (1e-9, 0)):
        point = Point(model, Chance(threshold=threshold, bound=0), Fraction(0), 0.0)
        assert PythonBatch(Learner("pg-cc", point, np.random.default_rng(0)).run)(1).lam == reached
