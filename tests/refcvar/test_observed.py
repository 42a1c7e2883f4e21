import json
import pickle

import numpy as np
import pytest

import refcvar
from dp.policy import FunctionPolicy, MemoryPolicy
from refcvar.cli import main
from refcvar.experiments.choices import learner_names
from refcvar.experiments.store import _model_key
from refcvar.policies.observed import ObservedPolicy, on_states
from refcvar.report.score_records import scoreboard_record
from refcvar.simulators.compiled import CompiledSimulator
from refcvar.simulators.from_model import as_simulator

ROWS = [
    ("low", "a", "low", 0.3, 1, 0),
    ("low", "a", "high", 0.7, 0, 2),
    ("low", "b", "low", 1, 2, 1),
    ("low", "c", "end", 0.2, 5, 3),
    ("low", "c", "high", 0.8, 0, 0),
    ("high", "a", "low", 1, 3, 0),
    ("high", "b", "high", 0.6, 0, 4),
    ("high", "b", "end", 0.4, 1, 1),
]
HEIGHT = {"low": 1, "high": 5}.__getitem__


def small(jitter=0.0, rows=ROWS, **options):
    model = refcvar.from_outcomes(rows, **{"start": "low", "horizon": 4, "discount": 0.9} | options)
    return refcvar.observed(model, HEIGHT, jitter)


def by_height(step, seen, spent):
    """It puts weight on c where that is illegal, and by an amount that differs between copies."""
    above = seen[:, 0] > 3
    weights = np.column_stack([0.1 + 3 * above, 0.3 + (np.abs(spent) > 1.5), 0.2 + 8 * ~above])
    return weights / weights.sum(axis=1, keepdims=True)


class Counting(MemoryPolicy):
    first_memory = 2.0

    def __call__(self, step, seen, memory):
        return by_height(step, seen, memory)

    def remember(self, step, memory, constraint):
        return memory - (constraint > 0)


@pytest.fixture(scope="module")
def learned():
    model, goal = small(1), refcvar.CVaR(confidence=0.8, bound=5)
    theta = np.random.default_rng(0).normal(0, 0.3, (16, 3, 4))
    return model, goal, refcvar.learn(model, goal, algorithm="ac-cvar", steps=300, features="fourier:64", theta=theta)


def test_the_view_keeps_the_fingerprint_the_goal_and_the_optimum():
    model = refcvar.load("gridworld")
    seen = refcvar.observed(model, jitter=0.1)
    assert (seen.fingerprint, seen.default_goal) == (model.fingerprint, model.default_goal)
    assert refcvar.solve(seen, refcvar.Neutral()).mean == refcvar.solve(model, refcvar.Neutral()).mean
    assert seen.with_options(horizon=9).describe().endswith("seen through 2 features with jitter 0.1")


def test_jitter_is_in_standard_deviations_of_each_feature():
    model = refcvar.observed(refcvar.load("gridworld"), lambda cell: (cell[0], 100 * cell[1], 7), jitter=0.5)
    cells = np.array([(row, 100 * column, 7) for row in range(6) for column in range(6) if (row, column) != (0, 5)])
    noise = (model.points - model.observations[:, None]).reshape(-1, 3)
    assert noise.std(axis=0) == pytest.approx(0.5 * cells.std(axis=0), rel=0.05)


def test_states_that_share_features_are_counted_in_the_description():
    assert "2 states share their features" in refcvar.observed(small(), lambda state: 0).describe()
    assert "share" not in small().describe()


def test_a_learner_gets_coordinates_without_jitter_and_vectors_with_it():
    model = small()
    plain, jittered = as_simulator(model), as_simulator(small(0.1))
    assert isinstance(plain, CompiledSimulator) and plain.features_only
    assert plain.coordinates[model.state_index("high")].tolist() == [5]
    assert (jittered.states, jittered.features_only, jittered.constraint_bounds) == (None, True, (0, 4))
    assert jittered.reset(np.random.default_rng(0)) == pytest.approx([1], abs=1)
    assert not as_simulator(refcvar.load("gridworld")).features_only


def test_a_start_that_is_an_end_costs_nothing():
    simulator = as_simulator(small(0.1, start={"low": 0.25, "end": 0.75}, horizon=1))
    found = refcvar.estimate(simulator, None, lambda step, seen, spent: [(0, 1, 0)], episodes=1000)
    assert found.mean.value == pytest.approx(0.25 * 2, abs=0.1)


def test_each_copy_is_confined_to_the_legal_actions_before_the_mean():
    model = small(1)
    high = model.state_index("high")
    above = (model.points[high, :, 0] > 3).mean()
    assert 0.6 < above < 1
    plays_a = above * 3.1 / 3.4 + (1 - above) * 0.1 / 0.4
    policy = on_states(model, FunctionPolicy(by_height))
    assert policy(0, np.array([high]), np.zeros(1))[0] == pytest.approx([plays_a, 1 - plays_a, 0])


@pytest.mark.parametrize(
    ("policy", "model"),
    [(FunctionPolicy(by_height), small(1, [row[:5] for row in ROWS], objective="reward")), (Counting(), small(1))],
)
def test_the_exact_grade_agrees_with_rollouts_of_the_jittered_simulator(policy, model):
    goal = refcvar.CVaR(confidence=0.7, bound=3)
    exact = refcvar.evaluate(model, on_states(model, policy))
    found = refcvar.estimate(as_simulator(model), goal, policy, episodes=3000)
    assert found.mean.low < exact.mean < found.mean.high
    assert found.risk.low < exact.law.cvar(0.7) < found.risk.high


def test_a_learned_policy_is_the_mean_of_its_answers_to_single_copies(learned):
    model, _, run = learned
    low, spent = model.state_index("low"), np.array([3.1, 0.0, 3.1, 1.0])
    one_by_one = [np.mean([run.policy.on_features(2, [x], [s])[0] for x in model.points[low]], axis=0) for s in spent]
    assert np.ptp(one_by_one, axis=0).max() > 0.01
    assert run.policy(2, np.full(4, low), spent) == pytest.approx(np.array(one_by_one))


def test_a_learned_policy_survives_a_pickle_and_a_file_and_sees_the_features_in_hand(learned, tmp_path):
    model, _, run = learned
    refcvar.save_policy(model, run.policy, path := tmp_path / "policy.json")
    mean, plain = refcvar.evaluate(model, run.policy).mean, refcvar.from_outcomes(ROWS, horizon=4, discount=0.9)
    assert isinstance(refcvar.load_policy(model, path), ObservedPolicy)
    for problem, policy in ((model, path), (plain, path), (model, pickle.loads(pickle.dumps(run.policy)))):
        assert refcvar.evaluate(problem, policy).mean == pytest.approx(mean, rel=1e-12)

    def on_clean(step, state, spent):
        weights = run.policy.on_features(step, model.observations[state], spent) * model.legal[state]
        return weights / weights.sum(axis=1, keepdims=True)

    clean = refcvar.evaluate(plain, on_clean).mean
    assert clean != pytest.approx(mean)
    reordered = small(rows=ROWS[5:] + ROWS[:5])
    assert refcvar.evaluate(reordered, path).mean == pytest.approx(clean)
    with pytest.raises(refcvar.InputError, match="learned on 1 features, and the model shows 2"):
        refcvar.evaluate(refcvar.observed(plain, lambda state: (1, 2)), path)


def test_gymnasium_shows_the_copies_and_grades_an_agent_on_all_of_them():
    pytest.importorskip("gymnasium")
    model = small(1, horizon=1)
    env, copies = refcvar.to_gym(model), model.points[model.state_index("low"), :, 0]
    shown = {env.reset(seed=seed)[0].item() for seed in range(20)}
    assert len(shown) > 10 and shown <= set(copies)
    policy = env.policy(lambda seen: (seen[:, 0] > 1).astype(int))
    share = (copies > 1).mean()
    assert refcvar.evaluate(model, policy).mean == pytest.approx(2 * share + 0.3 * (1 - share))


def test_the_store_tells_the_views_apart():
    model = refcvar.load("gridworld")
    views = [model, *(refcvar.observed(model, jitter=jitter) for jitter in (0, 0.05, 0.1))]
    views.append(refcvar.observed(model, sum))
    assert len({json.dumps(_model_key(view)) for view in views}) == 5


@pytest.mark.parametrize("jitter", [0, 0.1])
def test_what_reads_the_state_is_refused_by_name(jitter):
    model = small(jitter)
    for name in ("plug-in", "q-learning"):
        assert name not in learner_names(model, None)
        with pytest.raises(refcvar.InputError, match=f"{name} keeps a table of states"):
            refcvar.learn(model, algorithm=name)
    for features in ("table", np.eye(3)):
        with pytest.raises(refcvar.InputError, match="features read the state's number"):
            refcvar.learn(model, algorithm="ac", features=features)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "have no features"),
        ({"features": [[1], [2]]}, "a row for each of the 3 states"),
        ({"features": [1, np.nan, 2]}, "a feature of 'high' is NaN"),
        ({"features": lambda state: [1] * len(state)}, "'high' has 4 features"),
        ({"features": lambda state: state}, "the features of 'low' are not an array of numbers"),
        ({"features": HEIGHT, "jitter": -1}, "jitter is -1"),
    ],
)
def test_bad_input_names_its_cause(given, cause):
    with pytest.raises(refcvar.InputError, match=cause):
        refcvar.observed(refcvar.from_outcomes(ROWS, horizon=2), **given)


def test_the_shell_grades_a_saved_policy_as_learn_did(tmp_path, capsys):
    model, path = ["stopping", "--horizon", "3", "--neutral", "--json"], str(tmp_path / "policy")
    main(["learn", *model, "--jitter", "0.5", "--algorithm", "ac", "--steps", "500", "--save", path])
    run = json.loads(capsys.readouterr().out)
    main(["grade", *model, "--jitter", "0.5", "--policy", path])
    assert json.loads(capsys.readouterr().out)["mean"] == run["mean"]
    assert run["method"] == "exact" and "jitter 0.5" in run["model"]
    main(["solve", *model, "--save", path])
    assert main(["grade", *model, "--jitter", "0.5", "--policy", path]) == 2
    assert "the policy reads the state" in capsys.readouterr().err


def test_scores_name_the_view_and_leave_out_the_tabular_learners():
    model = refcvar.load("two-arm")
    board = refcvar.scores(refcvar.observed(model, len, jitter=0.1), seeds=1, steps=300, jobs=1)
    assert {line.name for line in board.panels[0].lines} == {
        "pg",
        "ac",
        "pg-cvar",
        "ac-cvar-spsa",
        "ac-cvar",
        "fitted-q",
    }
    assert "two-arm (jitter 0.1)" in json.dumps(scoreboard_record(board))
