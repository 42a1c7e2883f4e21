"""Turning a mixture of two sweeps into one Markov policy."""

from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

from dp.evaluate import evaluate
from dp.limits import Limits
from dp.methods.lattice.layout import Lattice
from dp.methods.lattice.method import LatticeRoute
from dp.methods.unrolled import BellmanRoute
from dp.model.build import from_outcomes
from dp.search.levels import Line, Mixture
from dp.unroll import unroll

# Both starts can lead to "middle". The safe line goes there only from "a", and neither line takes the detour.
ROWS = [
    ("a", "go", "hall a", 0.4, 0, 0), ("a", "go", "end", 0.6, 0, 0), ("hall a", "go", "middle", 1, 0, 0),
    ("b", "go", "hall b", 1, 0, 0), ("b", "safe", "end", 1, 2, 0), ("hall b", "go", "middle", 1, 0, 0),
    ("b", "detour", "hall c", 1, 50, 0), ("hall c", "go", "aside", 1, 0, 0),
    ("middle", "risky", "end", 1, 0, 1), ("middle", "safe", "end", 1, 3, 0),
    ("aside", "risky", "end", 1, 0, 1), ("aside", "safe", "end", 1, 3, 0),
]  # fmt: skip
MODEL = from_outcomes(ROWS, start={"a": 0.25, "b": 0.75})


@pytest.mark.parametrize("on_lattice", [False, True])
@pytest.mark.parametrize("share", [0, 0.2, 0.5, 1])
def test_each_line_counts_as_often_as_it_arrives_and_elsewhere_the_safe_one_plays(on_lattice, share):
    route = (
        LatticeRoute(Lattice.exact(MODEL, Limits()), Fraction(1), chance=True)
        if on_lattice
        else BellmanRoute(unroll(MODEL), Fraction(1), chance=True)
    )
    policy = route.policy(Mixture(0, Line(10, 1.8, 0), Line(0, 0, 0.85), share, 1.8 / 0.85))
    states = np.array([MODEL.state_index("middle"), MODEL.state_index("aside")])
    played = policy(2, states, np.zeros(2))
    assert played.sum(axis=1) == approx(1)
    risky = played[:, list(MODEL.actions).index("risky")]
    assert risky == approx([0.85 * share / (0.85 * share + 0.1 * (1 - share)), 0])


@pytest.mark.parametrize("threshold", [-2, 0, 1])
def test_a_mixture_has_the_average_of_the_laws_of_its_lines(threshold):
    rows = [("s", stake, "s", p, won * stake) for stake in range(3) for p, won in ((0.6, -1), (0.4, 1))]
    model = from_outcomes(rows, horizon=4)
    level = Fraction(threshold)
    for route in (
        LatticeRoute(Lattice.exact(model, Limits()), level, chance=True),
        BellmanRoute(unroll(model), level, chance=True),
    ):
        mixtures = (Mixture(0, Line(9, 0, 0), Line(1, 0, 0), share, 0) for share in (0, 0.25, 1))
        safe, mixed, risky = (evaluate(model, route.policy(mixture)) for mixture in mixtures)
        assert safe.mean != risky.mean
        assert mixed.mean == approx(0.75 * safe.mean + 0.25 * risky.mean)
        for total in range(-8, 9):
            low, high = (line.law.tail_probability(total) for line in (safe, risky))
            assert mixed.law.tail_probability(total) == approx(0.75 * low + 0.25 * high)
