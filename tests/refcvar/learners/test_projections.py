import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from scipy.optimize import lsq_linear

import refcvar
from refcvar.learners import ALGORITHMS, actor_critic_training
from refcvar.learners.policy_gradient import Gradient, update
from refcvar.learners.projections import Bounds, clip
from refcvar.learners.setup import Rates
from tests.lagrangians import fewer, points
from tests.replay import InPython, whole_cases

NUMBERS = st.integers(-40, 40).map(lambda quarters: quarters / 4)
SIZES = st.integers(1, 24).map(lambda quarters: quarters / 4)
VECTORS = st.lists(NUMBERS, min_size=5, max_size=5).map(np.array)
BOUNDS = st.builds(lambda box, low, width, top: Bounds(box, low, low + width, top), SIZES, NUMBERS, SIZES, SIZES)
PAPER = [name for name, algorithm in ALGORITHMS.items() if algorithm.from_paper]


def step(x, gradient, bounds):
    """Algorithm 1's update of `x = (nu, *theta, lam)`."""
    theta = x[1:-1].reshape(1, 1, -1).copy()
    estimate = Gradient(gradient[0], gradient[1:-1].reshape(theta.shape), gradient[-1])
    nu, lam = update(x[0], theta, x[-1], estimate, Rates(lam=0.25, theta=0.5, nu=2.0), bounds)
    return np.array([nu, *theta.ravel(), lam])


def project(x, bounds):
    return step(x, np.zeros(5), bounds)


@given(x=VECTORS, y=VECTORS, bounds=BOUNDS)
def test_a_projection_is_the_nearest_point_of_its_set(x, y, bounds):
    low, high = [bounds.nu_min, *[-bounds.theta_max] * 3, 0], [bounds.nu_max, *[bounds.theta_max] * 3, bounds.lam_max]
    projected = project(x, bounds)
    assert (low <= projected).all() and (projected <= high).all()
    assert np.array_equal(project(projected, bounds), projected)
    assert np.linalg.norm(projected - project(y, bounds)) <= np.linalg.norm(x - y)
    assert projected == approx(lsq_linear(np.eye(5), x, (low, high), method="bvls").x, abs=1e-9)


@given(x=VECTORS, gradient=VECTORS, bounds=BOUNDS)
def test_an_update_descends_in_nu_and_theta_ascends_in_lam_and_then_projects(x, gradient, bounds):
    assert np.array_equal(step(x, gradient, bounds), project(x + [-2, -0.5, -0.5, -0.5, 0.25] * gradient, bounds))


def test_a_projection_does_not_hide_nan():
    assert math.isnan(clip(math.nan, 0.0, 1.0))


@pytest.mark.parametrize("algorithm", PAPER)
@fewer(10)
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_every_iterate_of_a_run_with_huge_steps_stays_in_its_set(algorithm, data, seed):
    point = data.draw(points(ALGORITHMS[algorithm].goals[0], whole_cases()))
    seen, real = [], actor_critic_training.update_after_step

    def watched(agent, *rest):
        for _ in range(2):  # Before a step, this sees what the end of the last episode left.
            seen.append((agent.theta.copy(), point.model.constraint_sign * agent.multipliers[0], agent.multipliers[1]))
            if len(seen) % 2:
                real(agent, *rest)

    batch = {"batch": 1} if algorithm.startswith("pg") else {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(actor_critic_training, "update_after_step", watched)
        # With no more steps than checkpoints, Algorithm 1 records every update.
        run = refcvar.learn(
            InPython(point.model), point.goal, algorithm=algorithm, steps=40, seed=seed, theta_step=50, nu_step=50,
            lam_step=50, theta_max=0.3, nu_range=(-0.5, 1), lam_max=2, theta=9, nu=9, lam=9,
            patience=41, **batch,  # More patience than steps, so that lam_max never doubles.
        )  # fmt: skip
    seen += [(policy.theta, nu or 0, lam or 0) for _, nu, lam, policy in run.history]
    assert len(seen) > 10
    for theta, nu, lam in seen:
        assert np.abs(theta).max() <= 0.3 and -0.5 <= nu <= 1 and 0 <= lam <= 2
