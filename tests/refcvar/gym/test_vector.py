import subprocess
import sys

import numpy as np
import pytest

import refcvar
from refcvar.gym.registration import IDS
from refcvar.problems import PROBLEMS

gymnasium = pytest.importorskip("gymnasium")
from gymnasium.utils.env_checker import check_env, data_equivalence  # noqa: E402
from gymnasium.vector import AutoresetMode, SyncVectorEnv  # noqa: E402

# No chance plays a part, so that two generators give the same episodes. "b" has no action "stay".
ROWS = [("a", "stay", "a", 1, 1, 0.1), ("a", "on", "b", 1, 2, 0.2), ("b", "on", "end", 1, 3, 0.4)]
CERTAIN = refcvar.from_outcomes(ROWS, horizon=3, discount=0.5)
SHOWN = {"observe_step": True, "observe_budget": True, "budget": 0.3}


def assert_alike(ours, theirs):
    for key, value in ours.items():
        if key not in theirs:
            assert not value.any()
        elif key == "final_info":
            assert_alike(value, theirs[key])
        elif key == "final_obs":
            assert repr([np.array(one).tolist() for one in value]) == repr([np.array(x).tolist() for x in theirs[key]])
        else:
            assert data_equivalence(value, theirs[key]), key
    assert theirs.keys() <= ours.keys()


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
@pytest.mark.parametrize(
    ("model", "shown"),
    [
        (CERTAIN, {}),
        (CERTAIN, SHOWN),
        (CERTAIN.with_options(horizon=1), {}),
        (refcvar.observed(CERTAIN, [[0, 1], [1, 2], [2, 3]]), SHOWN),
    ],
)
def test_it_gives_what_gymnasium_makes_of_single_environments(model, shown, mode):
    ours = refcvar.to_gym(model, **shown).vector(4, autoreset_mode=mode)
    theirs = SyncVectorEnv([lambda: refcvar.to_gym(model, **shown)] * 4, autoreset_mode=mode)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    pairs = [(ours.reset(seed=0), theirs.reset(seed=0))]
    for index, actions in enumerate(np.random.default_rng(0).integers(2, size=(40, 4))):
        pairs.append((ours.step(actions), theirs.step(actions)))
        if index == 20:
            pairs.append([one.reset(options={"reset_mask": np.arange(4) < 2}) for one in (ours, theirs)])
    for (*mine, info), (*other, expected) in pairs:  # Only now, so that an array that is used again would show.
        assert data_equivalence(mine, other, exact=True)
        if "final_obs" not in info and len(mine) == 1:
            info["action_mask"] *= info["_action_mask"][:, None]
        assert_alike(info, expected)
    assert ours.steps_taken == sum(one.steps_taken for one in theirs.envs)


@pytest.mark.parametrize("name", ["stopping", "betting", "ads", "climb", "jitter"])
def test_whole_episodes_have_the_exact_law(name):
    model = refcvar.observed(refcvar.load("stopping"), jitter=1) if name == "jitter" else refcvar.load(name)
    envs, rng = refcvar.to_gym(model).vector(20_000, autoreset_mode="Disabled"), np.random.default_rng(0)

    def agent(seen):
        if name == "jitter":
            return (seen[:, 1] < np.median(model.observations[:, 1])).astype(int)
        return np.full((len(seen), len(model.actions)), 1 / len(model.actions))

    (seen, _), totals, over, step = envs.reset(seed=0), np.zeros((2, envs.num_envs)), np.array(False), 0
    while not over.all():
        actions = agent(seen) if name == "jitter" else rng.integers(len(model.actions), size=envs.num_envs)
        seen, rewards, terminated, truncated, info = envs.step(actions)
        totals += envs.discount**step * np.array([-rewards, info["cost"]])
        over, step = terminated | truncated, step + 1
    objective, total = model.objective_sign * totals[0], model.constraint_sign * totals[1]
    level = float(total.mean())
    grade = refcvar.grade(model, refcvar.Chance(threshold=round(level, 3), bound=1), envs.policy(agent))
    tail = model.constraint_sign * (total - round(level, 3)) >= 0
    for sample, (low, high) in (objective, grade.mean_bounds), (tail, grade.risk_bounds):
        error = 4.5 * sample.std() / np.sqrt(len(sample))
        assert low - error <= sample.mean() <= high + error and error > 0


def test_a_seed_repeats_the_episodes():
    envs = gymnasium.make_vec("refcvar/Betting-v0", 50, horizon=4)
    assert envs.model.longest_episode == 4 and not isinstance(envs, SyncVectorEnv)

    def played(seed):
        envs.reset(seed=seed)
        return [envs.step(np.ones(50, int))[0].tolist() for _ in range(8)]

    assert played(1) == played(1) != played(2)
    assert played(list(range(50))) == played(list(range(50)))


def test_bad_actions_are_refused_before_any_copy_moves():
    envs = refcvar.to_gym(CERTAIN, illegal="raise").vector(2)
    with pytest.raises(gymnasium.error.ResetNeeded):
        envs.step([0, 0])
    envs.reset()
    envs.step([0, 1])
    for actions in [0], [0, 2], [-1, 1], [0.5, 1], [1, 0]:
        with pytest.raises(refcvar.InputError, match="action"):
            envs.step(actions)
    assert (envs.steps_taken, envs.step([1, 1])[0].tolist()) == (2, [1, 2])


def test_every_built_in_has_an_id_that_passes_the_checker():
    assert list(IDS.values()) == list(PROBLEMS)
    for name, problem in IDS.items():
        env = gymnasium.make(name).unwrapped
        check_env(env)
        assert env.model.fingerprint == refcvar.load(problem).fingerprint


@pytest.mark.parametrize("imports", ["import gymnasium, refcvar", "import refcvar; assert 'numpy' not in sys.modules"])
def test_the_ids_are_there_in_either_order_of_imports(imports):
    code = f"import sys; {imports}; import gymnasium; gymnasium.spec('refcvar/TwoArm-v0')"
    subprocess.run([sys.executable, "-c", code], check=True)
