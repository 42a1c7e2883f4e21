"""What learning makes survives pickle, any joblib backend carries it, and `progress` takes True and False."""

import contextlib
import pickle

import joblib
import numpy as np
import pytest

import refcvar
from refcvar.grading.scoring import NoScoreError
from refcvar.learners.setup import DivergedError

SMALL = {"algorithms": ["plug-in", "pg"], "seeds": 2, "steps": 30_000}


def copied(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize(
    ("algorithm", "features"),
    [
        *(("ac-cvar", features) for features in ("table", "radial", "fourier", "matrix")),
        ("pg-cvar", None),
        ("plug-in", None),
        ("q-learning", None),
    ],
)
def test_a_run_plays_the_same_after_pickling(algorithm, features):
    model = refcvar.load("stopping")
    state = np.arange(len(model.states))
    features = np.column_stack([np.ones(len(state)), np.sin(state)]) if features == "matrix" else features
    run = refcvar.learn(model, algorithm=algorithm, steps=1e5, **({} if features is None else {"features": features}))
    copy = copied(run)
    assert (copy.settings, copy.goal, copy.nu, copy.lam) == (run.settings, run.goal, run.nu, run.lam)
    for before, after in zip(run.history, copy.history, strict=True):
        situation = 1, state, np.full(len(state), 0.1)
        np.testing.assert_array_equal(after.policy(*situation), before.policy(*situation))


def test_a_policy_with_memory_plays_the_same_after_pickling():
    rows = [("s", "safe", "s", 1, 2), ("s", "risky", "s", 0.9, 0), ("s", "risky", "s", 0.1, 10)]
    model, goal = refcvar.from_outcomes(rows, discount=0.25), refcvar.CVaR(confidence=0.8, bound=4.5)
    policy = refcvar.learn(model, goal, steps=1e5).policy
    first, second = (refcvar.estimate(model, goal, one, episodes=500) for one in (policy, copied(policy)))
    assert first.mean.value == second.mean.value


def test_scores_and_errors_survive_pickling():
    yardstick = refcvar.Yardstick.of(refcvar.load("two-arm"))
    policy = refcvar.learn(yardstick.model, steps=1e4).policy
    assert copied(yardstick).score(policy) == yardstick.score(policy)
    assert repr(copied(refcvar.grading.scoring.Score(0.5, "bounded"))) == "0.5 (from bounded figures)"
    for error in (DivergedError("why"), NoScoreError("why")):
        assert repr(copied(error)) == repr(error)


@pytest.mark.parametrize("backend", ["multiprocessing", "loky", "threading", "sequential"])
@pytest.mark.parametrize("study", [refcvar.compare, refcvar.scores])
def test_every_backend_gives_the_same_table(backend, study):
    model, told = refcvar.load("two-arm"), []
    with joblib.parallel_config(backend=backend, n_jobs=2):
        found = study(model, progress=lambda *done: told.append(done), **SMALL)
    assert str(copied(found)) == str(study(model, jobs=1, **SMALL))
    assert told[-1][0] == told[-1][1]


@pytest.mark.parametrize("work", [refcvar.learn, refcvar.compare, refcvar.scores])
def test_progress_is_a_bar_or_nothing_or_a_function(work, monkeypatch):
    model, told = refcvar.load("two-arm"), []
    options = {"steps": 30_000} if work is refcvar.learn else SMALL
    bar = contextlib.nullcontext(lambda *done: told.append(done))
    monkeypatch.setattr("refcvar.progress_bar.progress_bar", lambda activity: bar)
    work(model, progress=False, **options)
    assert not told
    work(model, progress=True, **options)
    assert told[-1][0] == told[-1][1]
    with pytest.raises(refcvar.InputError, match="progress is a str"):
        work(model, progress="yes", **options)
