"""Turning a mixture of two sweeps into one Markov policy."""

from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

from dp.bellman import BellmanRoute
from dp.build import from_outcomes
from dp.lattice import Lattice
from dp.lattice_route import LatticeRoute
from dp.limits import Limits
from dp.search import Line, Mixture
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
