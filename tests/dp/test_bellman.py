"""Sweeps, and turning a mixture of two into one Markov policy."""

import numpy as np
import pytest
from pytest import approx

from dp.evaluate import evaluate
from dp.goals import BestCVaR, Chance, Mean
from dp.model.build import from_outcomes
from tests.dp.methods import lattice_method, nus_of, unrolled_method

# Both starts can lead to "middle". The safe line goes there only from "a", and neither line takes the detour.
ROWS = [
    ("a", "go", "hall a", 0.4, 0, 0), ("a", "go", "end", 0.6, 0, 0), ("hall a", "go", "middle", 1, 0, 0),
    ("b", "go", "hall b", 1, 0, 0), ("b", "safe", "end", 1, 2, 0), ("hall b", "go", "middle", 1, 0, 0),
    ("b", "detour", "hall c", 1, 50, 0), ("hall c", "go", "aside", 1, 0, 0),
    ("middle", "risky", "end", 1, 0, 1), ("middle", "safe", "end", 1, 3, 0),
    ("aside", "risky", "end", 1, 0, 1), ("aside", "safe", "end", 1, 3, 0),
]  # fmt: skip
MODEL = from_outcomes(ROWS, start={"a": 0.25, "b": 0.75})


def mixed(method, safe_lam, risky_lam, share):
    return method.policy(0, [((1.0, safe_lam), 1 - share), ((1.0, risky_lam), share)])


@pytest.mark.parametrize("method_on", [lattice_method, unrolled_method])
@pytest.mark.parametrize("share", [0, 0.2, 0.5, 1])
def test_each_line_counts_as_often_as_it_arrives_and_elsewhere_the_first_one_plays(method_on, share):
    policy = mixed(method_on(MODEL, Chance(threshold=1, bound=1)), 10.0, 0.0, share)
    states = np.array([MODEL.state_index("middle"), MODEL.state_index("aside")])
    played = policy(2, states, np.zeros(2))
    assert played.sum(axis=1) == approx(1)
    risky = played[:, list(MODEL.actions).index("risky")]
    assert risky == approx([0.85 * share / (0.85 * share + 0.1 * (1 - share)), 0])


@pytest.mark.parametrize("threshold", [-2, 0, 1])
def test_a_mixture_has_the_average_of_the_laws_of_its_lines(threshold):
    rows = [("s", stake, "s", p, won * stake) for stake in range(3) for p, won in ((0.6, -1), (0.4, 1))]
    model = from_outcomes(rows, horizon=4)
    for method_on in lattice_method, unrolled_method:
        method = method_on(model, Chance(threshold=threshold, bound=1))
        safe, both, risky = (evaluate(model, mixed(method, 9.0, 1.0, share)) for share in (0, 0.25, 1))
        assert safe.mean != risky.mean
        assert both.mean == approx(0.75 * safe.mean + 0.25 * risky.mean)
        for total in range(-8, 9):
            low, high = (line.law.tail_probability(total) for line in (safe, risky))
            assert both.law.tail_probability(total) == approx(0.75 * low + 0.25 * high)


@pytest.mark.parametrize("threads", [1, 3])
def test_the_lattice_follows_each_mean_as_the_unrolled_model_does(threads, monkeypatch):
    """The windows are wider than a block of budgets, and the best action changes within one."""
    monkeypatch.setattr("dp.methods.lattice.passes._THREADED_WORK", 0)
    monkeypatch.setattr("dp.methods.lattice.passes.thread_count", lambda: threads)
    rng = np.random.default_rng(threads)
    rows = [
        (state, action, int(rng.integers(3)), 0.5, rng.random(), int(rng.integers(30)), {"fuel": rng.random()})
        for state, action, _ in np.ndindex(3, 4, 2)
    ]
    model, goal = from_outcomes(rows, horizon=3), [BestCVaR(confidence=0.5), Mean(of="fuel", bound=1)]
    lattice, unrolled, weights = lattice_method(model, goal), unrolled_method(model, goal), (1.0, 0.7, 0.1)
    figures = dict(zip(nus_of(lattice), lattice.sweep(0, weights).figures.T, strict=True))
    for candidate, nu in enumerate(nus_of(unrolled)):
        assert figures[nu] == approx(unrolled.sweep(candidate, weights).figures[:, 0])
