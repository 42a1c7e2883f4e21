import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import refcvar
from dp.errors import InputError
from dp.goals import Chance, CVaR
from dp.lp import OccupationLP
from dp.operators import AugmentedMDP
from dp.unroll import unroll
from refcvar.testing.strategies import policies
from tests.dp.methods import unrolled_method
from tests.lagrangians import GOALS, RNGS, fewer, lagrangian, points

RISKS = [CVaR, Chance]


def augmented(point):
    return AugmentedMDP(point.model, point.goal, **point.multipliers)


def allowance(point):
    """The most that `E[(J - nu)+] / (1 - alpha)`, or `P(J >= t)`, may be."""
    if isinstance(point.goal, CVaR):
        return float(point.model.constraint_sign * point.goal.bound - point.level)
    return float(getattr(point.goal, "bound", 0))


def penalty(lp, point):
    return lp.penalty(point.goal.term("cost", point.model.constraint_sign), point.level)


@fewer(2)
@given(point=points(CVaR) | points(Chance), data=st.data(), rng=RNGS)
def test_both_operators_are_monotone_and_contract(point, data, rng):
    mdp = augmented(point)
    mu = mdp.table(data.draw(policies(point.model)))
    u, v = rng.normal(0, 10, (2, len(mdp.nodes)))
    goes_on = np.array([node.state is not None for node in mdp.nodes])
    assert (mdp.optimal_operator(u) <= mdp.policy_operator(mu, u) + 1e-9).all()
    for operator, fixed in (
        (mdp.optimal_operator, mdp.optimal_values()),
        (lambda values: mdp.policy_operator(mu, values), mdp.critic(mu)),
    ):
        assert (operator(np.minimum(u, v)) <= operator(u) + 1e-9).all()
        assert np.abs(operator(u) - operator(v)).max() <= mdp.gamma * np.abs(u - v).max() + 1e-9
        assert operator(u + 1) - operator(u) == approx(float(point.model.discount) * goes_on, abs=1e-9)
        # Without a discount it is the end of the episode that contracts.
        values = u
        for _ in range(point.model.longest_episode + 1):
            values = operator(values)
        assert values == approx(fixed, abs=1e-9)
        assert operator(fixed) == approx(fixed, abs=1e-9)


@pytest.mark.parametrize("kind", GOALS)
@fewer(3)
@given(data=st.data())
def test_the_critic_and_the_occupation_measure_both_give_the_lagrangian(kind, data):
    point = data.draw(points(kind))
    mdp, policy = augmented(point), data.draw(policies(point.model))
    mu = mdp.table(policy)
    expected = point.model.objective_sign * lagrangian(point, policy) + point.lam * allowance(point)
    assert mdp.start @ mdp.critic(mu) == approx(expected, abs=1e-9)
    assert np.vdot(mdp.occupation(mu), mdp.cost) == approx(expected, abs=1e-9)


@fewer(2)
@given(point=points(CVaR), data=st.data())
def test_flow_is_conserved_in_the_papers_mdp_and_in_the_lp(point, data):
    model, mdp, graph = point.model, augmented(point), unroll(point.model)
    flow = mdp.occupation(mdp.table(data.draw(policies(model))))
    assert (flow >= 0).all() and not flow[~mdp.legal].any()
    assert flow.sum(axis=1) == approx(mdp.start + mdp.gamma * mdp.inflow(flow), abs=1e-12)
    assert sum(flow[n].sum() / mdp.gamma**k for n, (k, state, _) in enumerate(mdp.nodes) if state is None) == approx(1)

    rows = [
        mdp.index[k, state, model.constraint_sign * (point.nu - layer.levels.fraction(level)) / model.discount**k]
        for k, layer in enumerate(graph.layers)
        for state, level in zip(layer.state.tolist(), layer.level, strict=True)
    ]
    lp, (node, pair) = OccupationLP(graph), graph.choices
    undiscounted = flow[rows][node, model.transitions.action[pair]] / graph.weight[node]
    assert lp.conservation @ undiscounted == approx(lp.start, abs=1e-12)


@pytest.mark.parametrize("kind", RISKS)
@fewer(3)
@given(data=st.data())
def test_the_optimal_fixed_point_is_that_of_the_lp_and_of_the_sweep(kind, data):
    point = data.draw(points(kind))
    graph = unroll(point.model)
    candidate = data.draw(st.integers(0, len(graph.totals) - 1)) if kind is CVaR else 0
    point = point._replace(level=graph.totals.fraction(candidate)) if kind is CVaR else point
    mdp, lp = augmented(point), OccupationLP(graph)
    value, price = mdp.start @ mdp.optimal_values(), point.lam * penalty(lp, point)
    assert lp.minimise(lp.cost + price @ lp.ending).value + price @ lp.ends_at_once == approx(value, abs=1e-7)

    lam = point.lam / float(1 - point.goal.confidence) if kind is CVaR else point.lam
    mean, excess = unrolled_method(point.model, point.goal.as_objective()).sweep(candidate, (1.0, lam)).figures[:, 0]
    assert mean + lam * excess == approx(value, abs=1e-9)


@pytest.mark.parametrize("kind", RISKS)
@fewer(3)
@given(data=st.data(), share=st.sampled_from([0.3, 0.8, 1.5]))
def test_there_is_no_duality_gap_at_a_fixed_nu(kind, data, share):
    point = data.draw(points(kind))
    lp = OccupationLP(unroll(point.model))
    risk = penalty(lp, point)
    row, at_once = risk @ lp.ending, risk @ lp.ends_at_once
    least, free = lp.minimise(row).value + at_once, row @ lp.minimise(lp.cost).occupation + at_once
    room = least + share * max(free - least, 0.01)
    primal = lp.minimise(lp.cost, [(row, room - at_once)])
    (price,) = primal.prices

    def dual(lam):
        mdp = augmented(point._replace(lam=lam))
        return mdp.start @ mdp.optimal_values() - lam * room

    assert dual(price) == approx(primal.value, abs=1e-7 * (1 + price))
    assert dual(point.lam) <= primal.value + 1e-7


def test_what_cannot_be_written_out_is_refused():
    with pytest.raises(InputError, match="with nu"):
        AugmentedMDP(refcvar.load("two-arm"), CVaR(confidence=0.8, bound=4))
    with pytest.raises(InputError, match="endless"):
        AugmentedMDP(refcvar.from_outcomes([("s", "a", "s", 1, 1)], discount=0.5), refcvar.Neutral())
