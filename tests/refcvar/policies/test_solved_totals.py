"""The policies of goals on named totals keep their figures on the user's model, and in a file."""

import pytest
from pytest import approx

import refcvar
from dp.goals import Mean

ROWS = [
    ("s", "fast", "s", 0.75, 1, {"delay": 0, "fuel": 3}),
    ("s", "fast", "s", 0.25, 2, {"delay": 4, "fuel": 3}),
    ("s", "slow", "s", 1, 3, {"delay": 1, "fuel": 1}),
]


@pytest.mark.parametrize("route", ["lattice", "bellman", "rounded"])
@pytest.mark.parametrize(("more_is_better", "bound"), [(False, 7), (True, 3)])
def test_a_policy_for_another_total_keeps_its_figures(tmp_path, route, more_is_better, bound):
    model, path = refcvar.from_outcomes(ROWS, horizon=4), tmp_path / "policy.csv"
    goal = refcvar.CVaR(confidence=0.75, bound=bound, of="delay", more_is_better=more_is_better)
    best = refcvar.solve(model, goal, route=route)
    refcvar.save_policy(model, best.policy, path)
    for policy in (best.policy, path):
        found = refcvar.evaluate(model, policy)
        assert found.mean == approx(best.mean)
        assert found.law_of("delay").values.tolist() == best.evaluation.law.values.tolist()
        assert found.law_of("delay").probabilities == approx(best.evaluation.law.probabilities)


def test_the_stationary_policy_of_an_endless_model_is_saved(tmp_path):
    """Fuel of 2 a step is half of each action."""
    model, path = refcvar.from_outcomes(ROWS, discount=0.99), tmp_path / "policy.csv"
    refcvar.save_policy(model, refcvar.solve(model, Mean(bound=200, of="fuel")).policy, path)
    assert path.read_text().startswith("state,action,probability,format\n")
    assert refcvar.load_policy(model, path)(0, [0], [0.0]).tolist() == [approx([0.5, 0.5])]
