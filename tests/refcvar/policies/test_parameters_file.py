"""Format 4: a learner's policy comes back with the same answers, on a model or without one."""

import base64
import hashlib
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import refcvar
from refcvar import CVaR, InputError, learn, load_policy, save_policy
from refcvar.cli import main
from refcvar.learners.tabular.policy import SolvedMemoryPolicy
from refcvar.policies.forms import as_policy

STORED = Path(__file__).parents[2] / "stored"
MACHINE, GOAL = refcvar.load(STORED / "machine.csv", discount=0.5), CVaR(confidence=0.8, bound=3.85)


class Drift(refcvar.Simulator):
    """It shows its place through `shown`."""

    actions, horizon = 2, 3

    def __init__(self, shown):
        self.shown = shown

    def reset(self, rng):
        self.rng, self.place = rng, 0
        return self.shown(0, rng)

    def step(self, action):
        self.place += action
        cost = 1.0 if action else 5.0 * (self.rng.random() < 0.1)
        return refcvar.Step(self.shown(self.place, self.rng), cost, cost, False)


def real(place, rng):
    return np.array([place + rng.random(), rng.random()])


def waves(step, observation):
    return np.cos(np.outer(np.reshape(observation, (len(step), -1)).sum(axis=1) + step, [0, 1, 2]))


def assert_alike(first, second, states):
    assert (first.reads_step, first.reads_spent, type(first)) == (second.reads_step, second.reads_spent, type(second))
    kept = np.arange(-20, 200) / 4 if not isinstance(first, refcvar.MemoryPolicy) else np.arange(-20.0, 2000)
    for step in 0, 1, 2, 50:
        for state in states:
            batch = np.array([state] * len(kept))
            np.testing.assert_array_equal(second.recall(step, batch, kept), first.recall(step, batch, kept))
        if isinstance(first, refcvar.MemoryPolicy):
            np.testing.assert_array_equal(second.remember(step, kept, kept / 77), first.remember(step, kept, kept / 77))


@pytest.mark.parametrize("algorithm", ["ac-cvar", "ac-cvar-spsa", "q-learning", "plug-in"])
def test_a_policy_learned_on_an_endless_model_comes_back(algorithm, tmp_path):
    policy, path = learn(MACHINE, GOAL, algorithm=algorithm, steps=5e4).policy, tmp_path / "policy.csv"
    save_policy(MACHINE, policy, path)
    assert json.loads(path.read_text())["format"] == 4
    assert_alike(policy, load_policy(MACHINE, path), [0, 1])


def test_a_rounded_optimum_with_a_fallback_comes_back(tmp_path):
    fallback = learn(MACHINE, GOAL, algorithm="q-learning", steps=2e4).policy
    policy = SolvedMemoryPolicy(load_policy(MACHINE, STORED / "rounded_policy.csv"), 1, fallback)
    save_policy(MACHINE, policy, tmp_path / "policy")
    assert_alike(policy, load_policy(MACHINE, tmp_path / "policy"), [0, 1])


@pytest.mark.parametrize(
    ("algorithm", "features"),
    [*(("ac-cvar", kind) for kind in ("table", "radial", "fourier", "matrix")), ("plug-in", None)],
)
def test_every_kind_of_features_comes_back(algorithm, features, tmp_path):
    model, path = refcvar.load("stopping"), tmp_path / "policy"
    state = np.arange(len(model.states))
    features = np.column_stack([np.ones(len(state)), np.sin(state)]) if features == "matrix" else features
    run = learn(model, algorithm=algorithm, steps=1e5, **({} if features is None else {"features": features}))
    save_policy(model, run.policy, path, whole=True)
    assert_alike(run.policy, load_policy(model, path), state[::7])


@pytest.mark.parametrize(
    ("algorithm", "shown"),
    [
        ("pg-cvar", real),
        ("ac-cvar", real),
        ("plug-in", lambda place, _: place),
        ("plug-in", lambda place, _: f"=at {place}"),
        ("q-learning", lambda place, _: (place, 0.5)),
    ],
)
def test_a_policy_learned_without_a_model_comes_back(algorithm, shown, tmp_path):
    simulator, path, rng = Drift(shown), tmp_path / "policy.csv", np.random.default_rng(0)
    policy = learn(simulator, GOAL, algorithm=algorithm, steps=5000).policy
    save_policy(simulator, policy, path)
    assert_alike(policy, load_policy(simulator, path), [shown(place, rng) for place in range(5)])
    first, second = (refcvar.estimate(simulator, GOAL, one, episodes=50).mean for one in (policy, path))
    assert first == second
    with pytest.raises(InputError, match="made for unnumbered states and 2 actions, and here there are 2 states"):
        load_policy(MACHINE, path)


def test_a_function_of_features_is_given_again(tmp_path):
    simulator, path = Drift(real), tmp_path / "policy.json"
    policy = learn(simulator, GOAL, algorithm="pg-cvar", steps=5000, features=waves).policy
    save_policy(simulator, policy, path)
    assert_alike(policy, load_policy(simulator, path, features=waves), [[0.5, 0.25], [7, 1]])
    for features, words in [
        (None, "give the same function again"),
        (lambda step, seen: waves(step, seen)[:, :2], "differ"),
        (lambda step, seen: waves(step, seen)[:, ::-1], "differ"),
        (lambda seen: seen, "raised TypeError"),
    ]:
        with pytest.raises(InputError, match=words):
            load_policy(simulator, path, features=features)


def test_code_is_not_saved(tmp_path):
    with pytest.raises(InputError, match="is code"):
        save_policy(Drift(real), lambda step, state, spent: [[1, 0]], tmp_path / "policy")
    assert not list(tmp_path.iterdir())


def test_the_stored_file_opens_on_any_order_of_labels():
    """Its logits for a worn machine are (0, log 3) at a budget of 0 and (0, 0) at 4, and its first budget is 4."""
    rows = (STORED / "machine.csv").read_text().splitlines()[:0:-1]
    turned = refcvar.from_outcomes([row.split(",") for row in rows], start="good", discount=0.5)
    for model in MACHINE, turned:
        policy = as_policy(model, STORED / "learned_policy.json")
        worn = np.full(3, model.state_index("worn"))
        repair = policy(1, worn, np.array([0.0, 3, 4]))[:, model.action_index("repair")]
        assert repair == approx([1 / 2, 3**0.5 / (1 + 3**0.5), 3 / 4])
    with pytest.raises(InputError, match="has no state 'start'"):
        load_policy(refcvar.from_outcomes([("start", "go", "end", 1, 0)]), STORED / "learned_policy.json")


def test_a_cut_or_changed_file_is_refused(tmp_path):
    text, path = (STORED / "learned_policy.json").read_text().rstrip(), tmp_path / "policy.json"
    for damaged in [*(text[:end] for end in range(1, len(text), 9)), text.replace("4.0", "5.0"), '{"a":' * 100_000]:
        path.write_text(damaged)
        with pytest.raises(InputError, match="cut short, damaged or edited"):
            load_policy(MACHINE, path)
    path.write_text(json.dumps(json.loads(text), indent=4, sort_keys=True))
    assert load_policy(MACHINE, path).first_budget == 4
    with pytest.raises(InputError, match="JSON, but no policy"):
        load_policy(MACHINE, STORED / "cvar.json")


def zeros(*shape):
    data = base64.b64encode(zlib.compress(bytes(96))).decode()
    return {"part": "array", "type": "<f8", "shape": shape, "order": "C", "data": data}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"part": "os.system"}, "damaged"),
        ({"theta": zeros(3, 2, 2)}, "damaged"),
        ({"theta": zeros(2, 2, 3)}, "damaged"),
        ({"theta": zeros(2, 2, 2)}, "damaged"),
        ({"theta": zeros(12) | {"type": "|O"}}, "damaged"),
        ({"theta": zeros(10**6, 10**6)}, "past the limit"),
        ({"basis": 3}, "damaged"),
    ],
)
def test_parts_that_do_not_fit_are_refused_whatever_the_checksum(change, words, tmp_path):
    record = json.loads((STORED / "learned_policy.json").read_text())
    record["policy"] |= change
    del record["sha256"]
    record["sha256"] = hashlib.sha256(json.dumps(record, sort_keys=True).encode()).hexdigest()
    (tmp_path / "p").write_text(json.dumps(record))
    with pytest.raises(InputError, match=words):
        load_policy(MACHINE, tmp_path / "p")


@pytest.mark.parametrize(
    ("problem", "making"),
    [
        (
            "machine.csv --discount 0.5 --cvar 3.85 --confidence 0.8",
            "learn --steps 2e4 --algorithm ac-cvar",
        ),
        ("machine.csv --discount 0.5 --cvar 3.85 --confidence 0.8", "solve"),
        ("gym:CartPole-v1 --horizon 5", "learn --steps 2000"),
    ],
)
def test_the_commands_grade_what_they_save(problem, making, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(STORED)
    monkeypatch.setattr("refcvar.cli.options._ESTIMATE_STEPS", 0)
    (command, *options), path = making.split(), str(tmp_path / "policy.csv")
    assert main([command, *problem.split(), *options, "--json", "--save", path]) == 0
    made = json.loads(capsys.readouterr().out)
    assert main(["grade", *problem.split(), "--json", "--policy", path]) in (0, 1)
    assert json.loads(capsys.readouterr().out)["mean"] == approx(made["mean"], rel=1e-9)
