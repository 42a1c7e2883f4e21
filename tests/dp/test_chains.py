"""Totals and visits of Markov chains, against dense linear algebra."""

from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

from dp.methods.paths.network import Network
from dp.model import Transitions


def _network(target, p, discount=1):
    """Each state has three outcomes, and one past the last state ends."""
    size = len(target) // 3
    first = np.r_[np.arange(size + 1), size]
    return Network(Transitions(first, None, None, 3 * first[:-1], target, p, None), np.arange(size), None, discount)


@pytest.mark.parametrize("size", [10, 100, 1000])
@pytest.mark.parametrize("reach", [3, 1000], ids=["sparse factors", "mixing well"])
def test_a_chain_agrees_with_a_dense_solve(size, reach):
    rng, source = np.random.default_rng(reach), np.arange(size).repeat(3)
    target, p = (source + rng.integers(-reach, reach + 1, 3 * size)) % size, rng.dirichlet(np.ones(3), size).ravel()
    system, start = np.eye(size), np.eye(size)[0]
    costs = np.array([rng.normal(size=size), rng.random(size), np.eye(size)[1], np.zeros(size)])
    np.subtract.at(system, (source, target), 0.99 * p)
    network = _network(target, p, Fraction(99, 100))
    assert network.least(costs)[0][:, network.node[:-1]] == approx(np.linalg.solve(system, costs.T).T, abs=1e-11)
    visits = network.push(np.r_[0, start[network.state[1:]]], np.ones(size))[0]
    assert visits[network.node[:-1]] == approx(np.linalg.solve(system.T, start), abs=1e-12)


def test_a_large_tangled_chain_that_seldom_ends_keeps_its_digits():
    size, rng = 20_000, np.random.default_rng(0)
    target = np.column_stack([rng.permutation(size), rng.permutation(size), np.full(size, size)]).ravel()
    network, costs = _network(target, np.tile([0.5, 0.5, 1e-30], size)), rng.random(size)
    # Its long-run law is uniform.
    assert network.least(costs[None])[0][0, 1:] == approx(np.full(size, 1e30 * costs.mean()), rel=1e-12)
