"""Writing the same problem another way changes neither its optimum nor its gradients."""

import dataclasses
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from dp.goals import BestCVaR, Chance, CVaR
from dp.gradients import softmax_gradient
from dp.solve import solve
from refcvar.testing.strategies import cases
from tests.lagrangians import RNGS, fewer, points
from tests.strategies import questions


@dataclasses.dataclass
class Rewritten:
    """`unit` multiplies every cost, and `name` maps the old labels to the new."""

    case: object
    unit: Fraction = Fraction(1)
    name: object = str


def with_problem(case, **changes):
    return dataclasses.replace(case, problem=case.problem._replace(**changes))


def relabelled(case, rng):
    def name(label):
        return f"{1000 - ord(str(label))} é"

    rows = [row._make([*map(name, row[:3]), *row[3:]]) for row in case.problem.rows]
    return Rewritten(
        with_problem(case, rows=rows, start={name(x): p for x, p in case.problem.start.items()}), name=name
    )


def shuffled(case, rng):
    rows = case.problem.rows
    return Rewritten(with_problem(case, rows=[rows[index] for index in rng.permutation(len(rows))]))


def split(case, rng):
    rows = list(case.problem.rows)
    row = rows.pop(rng.integers(len(rows)))
    parts = [row._replace(probability=row.probability * share / 7) for share in (2, 5)]
    return Rewritten(with_problem(case, rows=[parts[0], *rows, parts[1]]))


def scaled(case, rng):
    unit = Fraction(rng.choice(["1e-6", "3/7", "1e6"]))
    rows = [row._replace(cost=unit * row.cost, constraint_cost=unit * row.constraint_cost) for row in case.problem.rows]
    return Rewritten(with_problem(case, rows=rows), unit)


def negated(case, rng):
    return Rewritten(dataclasses.replace(case, sign=-case.sign))


REWRITINGS = [relabelled, shuffled, split, scaled, negated]


def factors(case, new):
    """What the objective and the constraint total are multiplied by."""
    return new.unit * case.sign * new.case.sign, new.unit * case.constraint_sign * new.case.constraint_sign


def moved(goal, factor):
    if isinstance(goal, BestCVaR):
        return goal
    level = "threshold" if isinstance(goal, Chance) else "bound"
    return dataclasses.replace(goal, **{level: factor * getattr(goal, level)})


@pytest.mark.parametrize("rewrite", REWRITINGS)
@fewer(3)
@given(question=questions(cases()), rng=RNGS)
def test_the_optimum_is_the_same(rewrite, question, rng):
    case, goal, new = question.case, question.goal, rewrite(question.case, rng)
    on_mean, on_total = factors(case, new)
    before, after = solve(case.model, goal), solve(new.case.model, moved(goal, on_total))
    assert after.status == before.status
    assert after.mean / on_mean == approx(before.mean, abs=1e-8)
    if before.status == "infeasible":
        assert after.best_risk / (1 if isinstance(goal, Chance) else on_total) == approx(before.best_risk, abs=1e-9)


@pytest.mark.parametrize("rewrite", REWRITINGS)
@fewer(4)
@given(case=cases(), data=st.data(), kind=st.sampled_from([CVaR, Chance]), rng=RNGS)
def test_the_gradients_are_the_same(rewrite, case, data, kind, rng):
    point, new = data.draw(points(kind, st.just(case))), rewrite(case, rng)
    model, other, (on_mean, on_total) = case.model, new.case.model, map(float, factors(case, new))
    states = [other.state_index(new.name(state)) for state in model.states]
    cells = np.ix_(states, [other.action_index(new.name(action)) for action in model.actions])
    logits = rng.uniform(-1, 1, model.legal.shape)
    # A probability has no unit, so its price takes that of the costs.
    on_lam, exactly = float(new.unit) if kind is Chance else 1.0, factors(case, new)[1]
    before = softmax_gradient(model, point.goal, logits[cells], **point.multipliers)
    after = softmax_gradient(other, moved(point.goal, exactly), logits, nu=exactly * point.nu, lam=on_lam * point.lam)
    assert (after.value / on_mean, after.lam * on_lam / on_mean) == approx((before.value, before.lam), abs=1e-9)
    assert after.theta[cells] / on_mean == approx(before.theta, abs=1e-9)
    assert sorted(end * on_total / on_mean for end in after.nu) == approx(list(before.nu), abs=1e-9)
