"""The three forms of a continuous benchmark problem must be one problem."""

import numpy as np
import pytest

import refcvar
from benchmarks.continuous.grid import Grid
from benchmarks.continuous.problems import PROBLEMS
from benchmarks.continuous.rollouts import outcome
from benchmarks.continuous.simulator import ContinuousSimulator


@pytest.mark.parametrize("name", ["inputs-1", "inputs-4"])
def test_the_grid_s_optimum_scores_zero_on_the_true_dynamics(name):
    problem = PROBLEMS[name]
    grid = Grid(problem, 1)
    policy = grid.on_observations(grid.solved()[1])
    assert abs(outcome(problem, policy, 50_000).score(problem)) < 0.03


def test_single_steps_agree_with_episodes_side_by_side():
    problem = PROBLEMS["inputs-4"]

    def policy(step, seen, spent):
        return np.eye(2)[((seen[:, 1] > 3) ^ (spent > 15)).astype(int)]

    found = refcvar.estimate(ContinuousSimulator(problem), problem.goal, policy, episodes=1500)
    mean, risk = outcome(problem, policy, 20_000)
    assert found.mean.low < mean < found.mean.high
    assert found.risk.low < risk < found.risk.high
