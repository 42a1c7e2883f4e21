import subprocess
import sys

import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env
from hypothesis import example, given, settings

import refcvar
from refcvar.problems import PROBLEMS
from refcvar.testing.strategies import models

RAGGED = [("a", "x", "b", 1, 1, 5), ("a", "y", "b", 1, 2, 0), ("b", "y", "end", 1, 7, 3)]
LOOP = [("a", "x", "a", 1, 1)]
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("observed", [False, True])
def test_built_ins_pass_check_env(name, observed):
    check_env(refcvar.to_gym(refcvar.load(name), observe_step=observed, observe_budget=observed))


@settings(max_examples=25)
@given(models())
@example(refcvar.from_outcomes([("s", "go", "s", 1, 1)], horizon=1))
def test_random_models_pass_check_env(model):
    check_env(refcvar.to_gym(model))
    check_env(refcvar.to_gym(model, observe_step=True, observe_budget=True))


@pytest.mark.parametrize(("objective", "reward"), [("cost", -1), ("reward", 1)])
def test_signs_and_masks(objective, reward):
    env = refcvar.to_gym(refcvar.from_outcomes(RAGGED, objective=objective))
    assert env.reset(seed=0)[1]["action_mask"].tolist() == [1, 1]
    *step, info = env.step(0)
    assert (step, info["cost"], info["replaced"]) == ([1, reward, False, False], 5, False)
    assert info["action_mask"].tolist() == env.action_masks().tolist() == [0, 1]


def test_an_illegal_action_is_paid_for_in_play_and_in_grading():
    model = refcvar.from_outcomes(RAGGED)
    env = refcvar.to_gym(model)
    env.reset(seed=0), env.step(0)
    *step, info = env.step(0)
    assert (step, info["cost"], info["replaced"]) == ([2, -7, True, False], 3, True)
    assert refcvar.evaluate(model, env.policy(np.zeros_like)).mean == 8
    by_mask = env.policy(lambda _, masks: masks / masks.sum(axis=1, keepdims=True), masked=True)
    assert refcvar.evaluate(model, by_mask).mean == 8.5
    with pytest.raises(ResetNeeded):
        env.step(1)


def test_an_illegal_action_can_raise():
    env = refcvar.to_gym(refcvar.from_outcomes(RAGGED), illegal="raise")
    env.reset(seed=0), env.step(0)
    with pytest.raises(refcvar.InputError, match="no action 0"):
        env.step(0)


@pytest.mark.parametrize("observe_step", [False, True])
def test_the_horizon_truncates_and_also_terminates_where_the_step_is_seen(observe_step):
    env = refcvar.to_gym(refcvar.from_outcomes(LOOP, horizon=2), observe_step=observe_step)
    env.reset(seed=0)
    assert [env.step(0)[2:4] for _ in range(2)] == [(False, False), (observe_step, True)]


def test_a_start_that_is_an_end_gives_one_empty_step():
    env = refcvar.to_gym(refcvar.from_outcomes(RAGGED, start={"a": 0.01, "end": 0.99}))
    assert env.reset(seed=0)[0] == 2
    assert env.step(1)[:3] == (2, 0, True)


def test_a_spent_budget_shows_as_zero():
    model = refcvar.from_outcomes([(0, 0, 1, 1, 0.1), (1, 0, 2, 1, 0.2)])
    env = refcvar.to_gym(model, observe_budget=True, budget=0.3)
    env.reset(seed=0)
    assert [env.step(0)[0]["budget"][0] for _ in range(2)] == [0.2, 0]


def test_an_agent_that_reads_step_and_budget_grades_as_it_plays():
    rows = [(0, "bet", 0, 0.5, 3), (0, "bet", 0, 0.5, -1), (0, "rest", 0, 1, 0.25)]
    model = refcvar.from_outcomes(rows, objective="reward", horizon=4, discount=0.5)
    env = refcvar.to_gym(model, observe_step=True, observe_budget=True, budget=1)

    def agent(seen):
        return ((seen["budget"][..., 0] <= 0) ^ (seen["step"] == 2)).astype(int)

    def total(seed):
        seen, rewards = env.reset(seed=seed)[0], []
        for _ in range(4):
            seen, reward, *_ = env.step(agent(seen))
            rewards.append(reward)
        return np.polyval(rewards[::-1], env.discount)

    totals = [total(seed) for seed in range(1500)]
    assert totals[:20] == [total(seed) for seed in range(20)]
    exact = refcvar.evaluate(model, env.policy(agent))
    assert np.mean(totals) == pytest.approx(exact.mean, abs=4 * exact.std / len(totals) ** 0.5)
    assert np.std(totals) == pytest.approx(exact.std, rel=0.05)


@pytest.mark.parametrize("answer", [[[2.0, 1.0]], [[1.5, -0.5]], [5], [[1.0]]])
def test_an_answer_that_is_no_distribution_is_refused(answer):
    model = refcvar.from_outcomes(RAGGED)
    with pytest.raises(refcvar.InputError, match="sum to 1"):
        refcvar.evaluate(model, refcvar.to_gym(model).policy(lambda _: answer))


def test_without_gymnasium_the_error_says_how_to_install_it():
    code = "import sys; sys.modules['gymnasium'] = None; import refcvar as r; r.learn; r.to_gym(r.load('two-arm'))"
    assert (
        "pip install 'refcvar[gym]'"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


def test_info_has_each_total_in_the_users_numbers():
    amounts = [{"fuel": fuel, "cost": 7, "replaced": 8, "note": "text"} for fuel in (1, 2)]
    rows = [("s", "go", "s", 0.5, -more["fuel"], more) for more in amounts]
    env = refcvar.to_gym(refcvar.from_outcomes(rows, objective="reward", horizon=40))
    env.reset(seed=0)
    steps = [env.step(0) for _ in range(40)]
    assert {info["fuel"] for *_, info in steps} == {1, 2}
    for _, reward, _, _, info in steps:
        own = {"cost": -reward, "action_mask": [1], "replaced": False}
        assert info == own | {"reward": reward, "fuel": -reward, "steps": 1, "total:cost": 7, "total:replaced": 8}
