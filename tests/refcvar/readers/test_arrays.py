"""Arrays in each layout, against the outcomes written out and against QuantEcon."""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from scipy import sparse

from refcvar import InputError, from_arrays, from_outcomes, solve

RANDOM = np.random.default_rng(0)
P = RANDOM.dirichlet(np.ones(3), (3, 3))  # As many actions as states, so a wrong axis still fits.
PAID = RANDOM.integers(1, 9, (3, 3, 3))
Q, R = P.transpose(1, 0, 2), PAID[0]
STATE, ACTION = np.divmod(np.arange(9), 3)
PAIRS = {"layout": "quantecon", "state_indices": STATE, "action_indices": ACTION}
TOOLBOX, ECON = {"layout": "pymdptoolbox"}, {"layout": "quantecon"}


def matrices(array):
    return [sparse.csr_matrix(part) for part in array]


@pytest.mark.parametrize(
    ("transitions", "values", "options", "paid"),
    [
        (P, R, TOOLBOX, R.T[:, :, None]),
        (P.tolist(), R[0].tolist(), TOOLBOX, R[0][None, :, None]),
        (P, PAID, TOOLBOX, PAID),
        (matrices(P), matrices(PAID), TOOLBOX, PAID),
        (np.array(matrices(P), object), sparse.coo_matrix(R), TOOLBOX, R.T[:, :, None]),
        (Q, R, ECON, R.T[:, :, None]),
        (Q, PAID.transpose(1, 0, 2), ECON, PAID),
        (sparse.csc_matrix(Q.reshape(9, 3)), R.ravel(), PAIRS, R.T[:, :, None]),
        (Q.reshape(9, 3), sparse.csr_array(PAID.transpose(1, 0, 2).reshape(9, 3)), PAIRS, PAID),
    ],
)
def test_each_layout_gives_the_outcomes(transitions, values, options, paid):
    paid = np.broadcast_to(paid, P.shape)
    rows = [(x, a, y, P[a, x, y], paid[a, x, y], paid[a, x, y]) for x, a, y in product(range(3), repeat=3)]
    model = from_arrays(transitions, values, constraint_cost=values, horizon=2, **options)
    assert list(model.outcomes()) == list(from_outcomes(rows, objective="reward", horizon=2).outcomes())
    assert (model.objective_sign, model.constraint_sign) == (-1, 1)


@pytest.mark.parametrize("as_pairs", [False, True])
def test_values_agree_with_quantecon(as_pairs):
    markov = pytest.importorskip("quantecon.markov")
    ddp = markov.DiscreteDP(np.where(np.eye(3), -np.inf, R), Q, 0.9)
    ddp = ddp.to_sa_pair_form() if as_pairs else ddp
    finite, endless = markov.backward_induction(ddp, 4)[0][0], ddp.solve("policy_iteration").v
    for start in range(3):
        assert solve(from_arrays(ddp, start=start, horizon=4)).mean == pytest.approx(finite[start], rel=1e-12)
        assert solve(from_arrays(ddp, start=start)).mean == pytest.approx(endless[start], rel=1e-6)


@pytest.mark.parametrize("form", [np.asarray, matrices])
def test_float32_means_the_decimal_that_it_prints_as(form):
    transitions, values = np.float32([[[0.1, 0.9], [0, 1]]]), np.float32([[[0.7, 0.7], [0, 0]]])
    first = next(from_arrays(form(transitions), form(values), horizon=1, **TOOLBOX).outcomes())
    assert (first.probability, first.objective) == (Fraction(1, 10), Fraction(7, 10))


def test_sparse_arrays_too_large_to_be_dense_load():
    chain = [sparse.eye_array(200_000, format="csr")]
    assert solve(from_arrays(chain, chain, horizon=3, **TOOLBOX)).mean == 3


@pytest.mark.parametrize(
    ("transitions", "values", "options", "message"),
    [
        (P, R, {}, "shapes cannot tell"),
        (P[:2], R, ECON, r"shape \(2, 3, 3\); the quantecon layout needs"),
        (P[:2], R[:2], TOOLBOX, r"shape \(2, 3\); these transitions need \(3, 2\)"),
        (P * (np.arange(3) > 0)[:, None], R, TOOLBOX, "state '0', action '0': the probability column sums to 0"),
        (P * np.nan, R, TOOLBOX, "a probability is nan"),
        (P, R - np.inf, TOOLBOX, "a reward is -inf"),
        (Q, R - np.inf, ECON, "no feasible action"),
        (Q.reshape(9, 3), R.ravel(), PAIRS | {"state_indices": STATE + 1}, "state_indices must be 9 integers"),
        ([[1], [1, 2]], R, TOOLBOX, "not an array of numbers"),
        (P, R, TOOLBOX | {"states": "ab"}, "2 labels"),
    ],
)
def test_a_mistake_is_named(transitions, values, options, message):
    with pytest.raises(InputError, match=message):
        from_arrays(transitions, values, horizon=2, **options)


@pytest.mark.parametrize("actions", [2, 3])
def test_a_tuple_of_vectors_has_one_for_each_action(actions):
    paid = R[:, :actions]
    model = from_arrays(tuple(P[:actions]), tuple(paid.T), constraint_cost=tuple(2 * paid.T), horizon=1, **TOOLBOX)
    assert all((o.objective, o.constraint / 2) == (paid[o.state, o.action],) * 2 for o in model.outcomes())


def test_a_list_of_vectors_that_fits_both_ways_is_refused():
    with pytest.raises(InputError, match="one for each state or one for each action"):
        from_arrays(P, list(R), horizon=1, **TOOLBOX)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_constraint_costs_keep_their_pairs_when_quantecon_sorts_them(form):
    markov = pytest.importorskip("quantecon.markov")
    order = np.array([4, 0, 7, 2, 8, 1, 3, 6, 5])
    ddp = markov.DiscreteDP(R.ravel()[order], form(Q.reshape(9, 3)[order]), 0.9, STATE[order], ACTION[order])
    with pytest.raises(InputError, match="sorts its pairs"):
        from_arrays(ddp, constraint_cost=order)
    with pytest.raises(InputError, match="not the DiscreteDP's pairs"):
        from_arrays(ddp, constraint_cost=order, state_indices=STATE, action_indices=ACTION + 1)
    model = from_arrays(ddp, constraint_cost=order, state_indices=STATE[order], action_indices=ACTION[order])
    for o in model.outcomes():
        assert (o.objective, o.constraint) == (R[o.state, o.action], 3 * o.state + o.action)
        assert float(o.probability) == pytest.approx(Q[o.state, o.action, o.next_state])


@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_an_entry_stored_in_parts_counts_once(form):
    stored = form(sparse.csr_matrix(([0.25, 0.5, 0.25, 1], [0, 1, 0, 1], [0, 3, 4]), shape=(2, 2)))
    model = from_arrays([stored], [1, 0], horizon=2, **TOOLBOX)
    assert [outcome.probability for outcome in model.outcomes()] == [0.5, 0.5]
    assert stored.nnz == 4
