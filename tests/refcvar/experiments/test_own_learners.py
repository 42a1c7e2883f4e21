"""On two-arm, playing risky with probability q has mean 2 - q and CVaR 2 + 4q, for q up to 8/9."""

import copy
import json
import os
import pickle
import random
import sys
import threading

import numpy as np
import pytest
from pytest import approx

import refcvar
from refcvar import Chance, CVaR, InputError, Neutral, compare, scores
from refcvar.averaging import later_checkpoints
from refcvar.cli import main
from refcvar.experiments import user_trial
from refcvar.report.runs import RefusedRun

gymnasium = pytest.importorskip("gymnasium")
MODEL = refcvar.load("two-arm")


def risky(q):
    return np.array([[1 - q, q], [0, 0]], float)


def play(env, steps):
    for _ in range(steps):
        env.reset()
        env.step(0)


def only_run(learner, model=MODEL, goal=None, steps=100):
    (record,) = compare(model, goal, learners={"mine": learner}, steps=steps).records
    return record


def test_each_checkpoint_is_graded_as_it_was_and_at_the_steps_taken():
    def mine(env, goal, steps, seed):
        table = risky(0)
        for q, count in (0.25, 3), (0.5, 0), (0.75, 7):
            play(env, count)
            table[:] = risky(q)
            yield lambda step, state, spent: table[state]
        table[:] = risky(0)

    record = only_run(mine)
    assert [point[:3] for point in record.curve] == [approx(x) for x in [(3, 1.75, 3), (3, 1.5, 4), (10, 1.25, 5)]]
    assert (record.measured.mean.value, record.run.steps, record.policy) == (approx(1.25), 10, None)


def test_every_environment_of_a_run_is_counted():
    def mine(env, goal, steps, seed):
        for other in env, copy.deepcopy(env), refcvar.to_gym(MODEL), gymnasium.make("refcvar/TwoArm-v0"):
            play(other, 1)
        for envs in env.vector(10), gymnasium.make_vec("refcvar/TwoArm-v0", 10, "sync"):
            envs.reset()
            for _ in range(3):  # The second only resets.
                envs.step(np.zeros(10, int))
        return {"start": "safe"}

    assert only_run(mine).run.steps == 44


def test_a_learner_is_stopped_after_the_batch_that_ends_its_budget():
    def mine(env, goal, steps, seed):
        while True:
            play(env, 40)
            yield risky(env.steps_taken / 200)

    assert [point.steps for point in only_run(mine).curve] == [40, 80, 120]
    (panel,) = scores(MODEL, learners={"mine": mine}, steps=100, seeds=1).panels
    assert panel["mine"].entries[100][0].mean == approx(2 - 80 / 200)


def runaway(env, goal, steps, seed):
    envs = env.vector(1000, autoreset_mode="Disabled")
    while True:
        envs.reset()
        envs.step(np.zeros(1000, int))


def idle(env, goal, steps, seed):
    while True:
        yield risky(0)


@pytest.mark.parametrize(
    ("learner", "reason"),
    [
        (lambda env, *_: play(env, 5) or 1 / 0, "after 5 steps: ZeroDivisionError: division by zero (test_own_"),
        (lambda *_: sys.exit(3), "SystemExit: 3"),
        (lambda *_: iter(()), "no policy in 0 steps"),
        (lambda *_: iter([risky(0), np.ones(7)]), "checkpoint 2 cannot be graded"),
        (lambda *_: risky(np.nan), "checkpoint 1 cannot be graded"),
        (lambda env, *_: play(pickle.loads(pickle.dumps(env)), 1), "cannot be counted"),
        (runaway, "no policy in 100,000 steps"),
        (idle, "without a step"),
    ],
)
def test_a_failure_loses_only_its_own_run(learner, reason, monkeypatch):
    monkeypatch.setattr(user_trial, "_MOST_IDLE_CHECKPOINTS", 5)
    comparison = compare(MODEL, learners={"bad": learner, "good": lambda *_: risky(0.5)}, steps=100, jobs=1)
    assert reason in comparison.records[0].reason
    assert comparison["good"].typical.grade.gap == approx(0)
    assert reason.split()[-1] in str(comparison)


def test_a_refusal_by_one_of_ours_loses_only_its_own_run():
    records = compare(MODEL, algorithms=["pg", "plug-in"], steps=100, settings={"batch": 1000}).records
    assert [isinstance(one, RefusedRun) for one in records] == [True, False, False]


def test_processes_give_the_serial_results_and_outlive_a_crash():
    here, lock = os.getpid(), threading.Lock()

    def mine(env, goal, steps, seed):
        if seed == 1 and os.getpid() != here:
            os._exit(1)
        costs = [env.reset() and env.step(env.action_space.sample())[1] for _ in range(steps)]
        q = random.random() * np.random.random() / (1 - np.mean(costs))  # noqa: NPY002
        yield env.policy(lambda states: np.tile([1 - q, q], (len(states), 1)))

    learners = {"mine": mine, "unsendable": lambda *_: lock and {"start": "safe"}}
    serial, apart = (compare(MODEL, learners=learners, seeds=3, steps=50, jobs=jobs).records for jobs in (1, 2))
    assert "died" in apart[1].reason
    assert [one.curve for one in (apart[0], *apart[2:])] == [one.curve for one in (serial[0], *serial[2:])]
    assert serial[0].curve != serial[2].curve
    assert refcvar.evaluate(MODEL, apart[0].policy).mean == approx(apart[0].curve[-1].mean)


def test_a_learner_gets_only_the_goals_that_were_given_and_is_never_stored(tmp_path):
    seen, cvar, chance = [], CVaR(confidence=0.8, bound=4), Chance(threshold=10, bound=0.01)
    mine = {"mine": lambda env, goal, steps, seed: seen.append(goal) or risky(0)}
    for goal in CVaR(confidence="4/5", bound="4"), cvar, [cvar, chance], Neutral():
        compare(MODEL, goal, learners=mine, jobs=1, store=tmp_path)
    assert seen == [cvar, cvar, cvar, chance, Neutral()] and not list(tmp_path.iterdir())
    records = compare(MODEL, cvar, learners=mine, algorithms="plug-in", steps=500).records
    assert [one.trial.algorithm for one in records] == ["mine", "plug-in", "plug-in"]


def test_named_totals_reach_the_learner(tmp_path):
    rows = [
        "state,action,next_state,probability,reward,delay",
        "a,slow,z,1,1,4",
        "a,fast,z,1/2,3,0",
        "a,fast,z,1/2,3,10",
    ]
    (tmp_path / "m.csv").write_text("\n".join(rows))
    goal = CVaR(confidence=0.5, bound=7, of="delay")

    def mine(env, given, steps, seed):
        env.reset()
        _, reward, _, _, info = env.step(0)
        assert (given, reward, info["cost"], info["delay"]) == (goal, 1, 4, 4)
        return {"a": "fast"}

    assert only_run(mine, refcvar.load(tmp_path / "m.csv"), goal).curve[0][:3] == approx((1, 3, 10))


@pytest.mark.parametrize(
    ("learners", "message"),
    [
        ({"pg": runaway}, "own rows"),
        ([runaway], "give a dict"),
        ({"mine": play}, "function of"),
        ({"mine": "json:nothing"}, "has no function"),
        ({"mine": "nowhere.py:f"}, "no such file"),
    ],
)
def test_an_unusable_learner_is_refused_at_once(learners, message, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    with pytest.raises(InputError, match=message):
        compare(MODEL, learners=learners)


def test_the_shell_finds_a_learner_by_module_and_by_file(tmp_path, monkeypatch, capsys):
    (tmp_path / "shell_learner.py").write_text("def f(*_):\n    print('hello')\n    yield {'start': 'safe'}\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    options = "--algorithms shell_learner:f --learner b=shell_learner.py:f --steps 9 --seeds 1 --jobs 1 --json"
    assert main(["scores", "two-arm", *options.split()]) == 0
    (panel,) = json.loads(capsys.readouterr().out)["panels"]
    assert {one["learner"]: one["median"] for one in panel["scores"]} == approx({"shell_learner:f": 0.5, "b": 0.5})


def test_the_papers_learners_have_early_checkpoints_that_do_not_weigh_on_the_average():
    run = refcvar.learn(MODEL, algorithm="pg", steps=20_000_000, batch=1000)
    steps = np.array([one.steps for one in run.history[1:]])
    assert steps[2] < 500_000 and (steps[1:] <= 1.5 * steps[:-1] + 1000).all() and np.diff(steps).max() <= 501_000
    assert [one.steps // 500_000 for one in later_checkpoints(run, 0)[:-1]] == list(range(40))


@pytest.mark.parametrize(("start", "cheap", "dear"), [(0, 1, 0), (1, 0, 1), ("start", "cheap", "dear")])
def test_a_dict_of_the_environments_numbers_is_not_read_as_other_labels(start, cheap, dear):
    model = refcvar.from_outcomes([(start, cheap, 9, 1, 0), (start, dear, 9, 1, 5)])
    for numbers in {0: 0}, {np.int64(0): {0: 1.0}}:
        comparison = compare(model, Neutral(), learners={"mine": lambda *_, numbers=numbers: numbers})
        assert "yield an array" in " ".join(str(comparison).split())
    assert only_run(lambda *_: {str(start): str(cheap)}, model, Neutral()).measured.mean.value == 0


@pytest.mark.parametrize(("start", "cheap", "dear"), [(0, 0, 1), (7, 1, 0)])
def test_a_dict_of_integer_labels_with_one_meaning_is_graded(start, cheap, dear):
    model = refcvar.from_outcomes([(start, cheap, 9, 1, 0), (start, dear, 9, 1, 5)])
    assert only_run(lambda *_: {start: dear}, model, Neutral()).measured.mean.value == 5


def test_a_learner_that_ignores_the_mask_is_pointed_to_the_environments_policy():
    model = refcvar.from_outcomes([("a", "walk", "b", 1, 1), ("b", "run", "end", 1, 2)])
    comparison = compare(model, Neutral(), learners={"mine": lambda *_: np.zeros(3, int)})
    assert "yield env.policy(function)" in " ".join(str(comparison).split())
    assert only_run(lambda env, *_: env.policy(lambda states: 0 * states), model, Neutral()).measured.mean.value == 3


@pytest.mark.parametrize("row", [[0.5, 0.5], np.array([0.5, 0.5])])
def test_a_dict_of_rows_is_refused_by_name(row):
    with pytest.raises(InputError, match="for state 'start'; give an action's label"):
        refcvar.grade(MODEL, None, {"start": row})
    comparison = compare(MODEL, learners={"mine": lambda *_: {"start": row}})
    assert "give an action's label" in " ".join(str(comparison).split())
