"""Any objective under any list of constraints, against brute force and the LP."""

import dataclasses
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pytest import approx

from dp.goals import BestChance, BestCVaR, BestVaR, Chance, CVaR, Mean, Neutral, WeightedSum
from dp.model.build import from_outcomes
from dp.policy import StatePolicy
from dp.solve import solve
from proofs_check import brute_force
from proofs_check.brute_force import Measure, Problem, Row
from refcvar.testing.strategies import CONFIDENCES, COSTS, DISCOUNTS, Case, distributions, one_of_the_fractions
from tests.lagrangians import fewer

HAIR = Fraction(1, 10**14)
WHOLE = one_of_the_fractions("0 1 2 3 5 -1")


class Figure(NamedTuple):
    """A figure of `sign` times one of a case's totals, as a cost. The `parameter` is as in a `Measure`."""

    kind: str
    total: str
    sign: int
    parameter: Fraction = Fraction(0)

    def cost(self, row):
        return self.sign * {"own": row.cost, "other": row.constraint_cost, "steps": Fraction(1)}[self.total]

    @property
    def measure(self):
        return Measure(self.kind, self.cost, self.parameter)

    def of(self, episodes, problem):
        """By its definition, from a policy's episodes with their probabilities."""
        law = {}
        for history, p in episodes:
            total = problem.discounted(map(self.cost, history))
            law[total] = law.get(total, 0) + p
        if self.kind in ("cvar", "quantile"):
            # A mixture in floats may miss the quantile's confidence by a rounding.
            blur = Fraction(1, 10**9) * (self.kind == "quantile")
            return (brute_force.value_at_risk if blur else brute_force.cvar)(law, self.parameter - blur)
        if self.kind == "mean":
            return brute_force.mean(law)
        return brute_force.tail_probability(law, self.parameter) - (self.kind == "exceeds") * law.get(self.parameter, 0)

    def user_sign(self, case):
        return self.sign * (case.sign if self.total == "own" else 1)

    def side(self, case):
        return {"reaches": 1, "exceeds": -1}.get(self.kind, self.user_sign(case))

    def shown(self, case, cost):
        return (self.kind == "exceeds") + self.side(case) * cost

    def goal(self, case, bound=None):
        sign, model = self.user_sign(case), case.model
        name = {"own": model.objective_name, "other": model.constraint_name, "steps": "steps"}[self.total]
        fields = {"of": name, "more_is_better": sign < 0} | (
            {} if bound is None else {"bound": self.shown(case, bound)}
        )
        if self.kind in ("reaches", "exceeds"):
            kind = BestChance if bound is None else Chance
            return kind(threshold=sign * self.parameter, success=self.kind == "exceeds", **fields)
        if self.kind == "mean":
            return (Neutral if bound is None else Mean)(**fields)
        kind = BestVaR if self.kind == "quantile" else BestCVaR if bound is None else CVaR
        return kind(confidence=self.parameter, **fields)


OWN_MEAN = Figure("mean", "own", 1)


@dataclass(frozen=True)
class Listed:
    case: Case
    objective: tuple[tuple[Fraction, Figure], ...]
    constraints: tuple[tuple[Figure, Fraction], ...]

    @property
    def goal(self):
        parts = [(weight, figure.goal(self.case)) for weight, figure in self.objective]
        objective = parts[0][1] if len(parts) == 1 and parts[0][0] == 1 else WeightedSum(parts=parts)
        return [objective, *(figure.goal(self.case, bound) for figure, bound in self.constraints)]

    @cached_property
    def exact(self):
        """The least objective and the least own mean with it, as costs, or None."""
        objective = [(weight, figure.measure) for weight, figure in self.objective]
        constraints = [(figure.measure, bound) for figure, bound in self.constraints]
        return brute_force.optimum(self.case.problem, objective, constraints, OWN_MEAN.measure)

    def as_cost(self, shown):
        """Of the objective, whose direction is that of its first term."""
        constant = sum(weight for weight, figure in self.objective if figure.kind == "exceeds")
        return self.objective[0][1].side(self.case) * shown + float(constant)

    def keeping(self, indices):
        return dataclasses.replace(self, constraints=tuple(self.constraints[index] for index in indices))

    def moved(self, index, by):
        bounds = tuple((figure, bound + by * (i == index)) for i, (figure, bound) in enumerate(self.constraints))
        return dataclasses.replace(self, constraints=bounds)

    def solved(self, route="auto"):
        return solve(self.case.model, self.goal, route=route)


def counts_every_step(model, rows):
    """A state that only stays put for free is read as an end."""
    return not any(model.ends[model.state_index(row[0])] for row in rows)


@st.composite
def tiny_cases(draw):
    """Few enough policies to list. The last state ends the episode."""
    size, cyclic, costs = draw(st.sampled_from([2, 1, 3])), draw(st.booleans()), draw(st.sampled_from([WHOLE, COSTS]))
    rows = []
    for state in range(size):
        for action in draw(st.sampled_from(["ab", "abc"] if state == 0 else ["ab", "ca", "b"])):
            for p in draw(distributions(draw(st.sampled_from([2, 1, 2])))):
                successor = draw(st.integers(0 if cyclic and rows else state + 1, size))
                rows.append(Row(state, action, successor, p, draw(costs), draw(costs)))
    starts = sorted({0, draw(st.sampled_from([0, 0, rows[0].next_state]))})
    start = dict(zip(starts, draw(distributions(len(starts))), strict=True))
    problem = Problem(tuple(rows), start, draw(DISCOUNTS), 2 if cyclic else None)
    assume(len(brute_force.deterministic_policies(problem)) <= 100)
    case = Case(problem, draw(st.sampled_from([1, -1])), separate=True)
    assume(counts_every_step(case.model, rows))
    return case


@st.composite
def figures(draw, problem, tracked, kinds):
    kind, sign = draw(st.sampled_from(kinds.split())), draw(st.sampled_from([1, 1, -1]))
    if kind == "mean":
        return Figure(kind, draw(st.sampled_from(["own", "other", "steps"])), sign)
    figure = Figure(kind, tracked, sign)
    if kind in ("cvar", "quantile"):
        return figure._replace(parameter=draw(CONFIDENCES.filter(lambda confidence: confidence or kind == "cvar")))
    episodes = (history for policy in brute_force.deterministic_policies(problem) for history in policy)
    total = draw(st.sampled_from(sorted({problem.discounted(map(figure.cost, history)) for history in episodes})))
    return figure._replace(parameter=total + draw(one_of_the_fractions("0 0 -0.05")))


@st.composite
def lists(draw, offsets=(0, 0, 0, HAIR, -HAIR, Fraction(1, 20), Fraction(-1, 20)), least=0, quantiles=True):
    """Each bound is the figure of one policy, or of one mixture of two, moved by one of the `offsets`."""
    case = draw(tiny_cases())
    problem, tracked = case.problem, draw(st.sampled_from(["other", "own", "other", "steps"]))
    linear = figures(problem, tracked, "mean cvar reaches exceeds mean cvar")
    objectives = [st.just(((1, OWN_MEAN),)), linear.map(lambda figure: ((1, figure),))]
    objectives.append(st.lists(st.tuples(one_of_the_fractions("1 0.3 2"), linear), min_size=1, max_size=2).map(tuple))
    objectives += [figures(problem, tracked, "quantile").map(lambda figure: ((1, figure),))] * quantiles
    objective, bounded = draw(st.one_of(objectives)), draw(st.lists(linear, min_size=least, max_size=3))
    assume(len({f for f in [*bounded, *(f for _, f in objective)] if f.kind in ("cvar", "quantile")}) <= 2)
    policies, constraints = st.sampled_from(brute_force.deterministic_policies(problem)), []
    first, share = draw(policies), draw(one_of_the_fractions("1/2 1 1/3"))
    episodes = [(h, share * p) for h, p in first.items()] + [(h, (1 - share) * p) for h, p in draw(policies).items()]
    for figure in bounded:
        source = draw(st.sampled_from([episodes, episodes, draw(policies).items()]))
        bound = figure.of(source, problem) + draw(st.sampled_from(offsets))
        constraints.append((figure, min(max(bound, 0), 1) if figure.kind in ("reaches", "exceeds") else bound))
    return Listed(case, objective, tuple(constraints))


COARSE = (0, 0, Fraction(1, 20), Fraction(-1, 20))


def played(listed, solution):
    """The returned policy's episodes, by brute force."""
    case, view = listed.case, solution.programme.model
    model, problem = case.model, case.problem
    total = {model.objective_name: "own", model.constraint_name: "other", "steps": "steps"}[view.constraint_name]
    spent = Figure("mean", total, case.sign if total == "own" else 1).cost

    def policy(history, state):
        so_far = np.array([float(problem.discounted(map(spent, history)))])
        row = solution.policy(len(history), np.array([model.state_index(state)]), so_far)[0]
        shares = {action: Fraction(p) for action, p in zip(model.actions, row.tolist(), strict=True)}
        return {action: p / sum(shares.values()) for action, p in shares.items()}

    return list(brute_force.trajectories(problem, policy))


def close(expected, tolerance=1e-9):
    return approx(float(expected), rel=tolerance, abs=tolerance)


def assert_optimal(listed, solution, tolerance):
    assert solution.status == ("optimal" if listed.exact else "infeasible")
    if listed.exact:
        for figure in solution.lower, solution.upper, solution.value:
            assert listed.as_cost(figure) == close(listed.exact[0], tolerance)


@pytest.mark.parametrize("route", ["auto", "bellman"])
@given(lists())
def test_the_optimum_of_any_list_is_that_of_brute_force(route, listed):
    assert_optimal(listed, listed.solved(route), 1e-9)


@given(lists(COARSE))
def test_the_lp_finds_the_optimum_of_brute_force(listed):
    assert_optimal(listed, listed.solved("lp"), 1e-7)


@pytest.mark.parametrize("route", ["auto", "lp"])
@given(lists(COARSE))
def test_the_policy_attains_what_is_reported_and_has_the_best_mean_that_does(route, listed):
    assume(listed.exact)
    solution, problem = listed.solved(route), listed.case.problem
    episodes = played(listed, solution)
    value = sum(weight * figure.of(episodes, problem) for weight, figure in listed.objective)
    assert listed.as_cost(solution.value) == close(value, 1e-7)
    assert float(OWN_MEAN.of(episodes, problem)) == close(listed.exact[1], 1e-6)
    for (figure, bound), risk in zip(listed.constraints, solution.risks, strict=True):
        attained = figure.of(episodes, problem)
        assert risk == close(figure.shown(listed.case, attained), 1e-7)
        assert attained <= bound + 1e-8


@pytest.mark.parametrize("route", ["auto", "lp"])
@given(lists(COARSE, least=1, quantiles=False), st.data())
def test_a_multiplier_lies_between_the_slopes_of_the_optimum(route, listed, data):
    """The optimum is convex in a bound only at fixed levels, so with a CVaR it is checked where it is straight."""
    assume(listed.exact)
    index, step = data.draw(st.integers(0, len(listed.constraints) - 1)), Fraction(1, 10**9)
    solution = listed.solved(route)
    price, (figure, bound) = solution.multipliers[index], listed.constraints[index]
    assert price >= 0
    if abs(solution.risks[index] - float(figure.shown(listed.case, bound))) > 1e-6:
        assert price == approx(0, abs=1e-7)
    tighter, looser = listed.moved(index, -step).exact, listed.moved(index, step).exact
    if not any(figure.kind == "cvar" for figure in [*dict(listed.constraints), *(f for _, f in listed.objective)]):
        assert (listed.exact[0] - looser[0]) / step <= price + 1e-6 * (1 + price)
        assert not tighter or (tighter[0] - listed.exact[0]) / step >= price - 1e-6 * (1 + price)
    elif tighter and tighter[0] + looser[0] == 2 * listed.exact[0]:
        assert price == close((listed.exact[0] - looser[0]) / step, 1e-6)


@given(lists((0, -HAIR, Fraction(-1, 20), Fraction(-1, 2)), least=2))
def test_a_conflict_is_infeasible_and_has_no_constraint_to_spare(listed):
    solution = listed.solved()
    assert bool(solution.conflict) == (listed.exact is None)
    if solution.conflict:
        *others, last = solution.conflict
        assert listed.keeping(solution.conflict).exact is None
        assert all(listed.keeping(set(solution.conflict) - {index}).exact for index in solution.conflict)
        figure = listed.constraints[last][0]
        least, _ = dataclasses.replace(listed.keeping(others), objective=((1, figure),)).exact
        assert solution.best_risk == close(figure.shown(listed.case, least))


@given(lists(least=1), st.data())
def test_dropping_a_constraint_never_worsens_the_optimum(listed, data):
    solution, count = listed.solved(), len(listed.constraints)
    assume(solution.status == "optimal")
    dropped = data.draw(st.integers(0, count - 1))
    freer = listed.keeping([index for index in range(count) if index != dropped]).solved()
    assert freer.status == "optimal"
    assert listed.as_cost(freer.value) <= listed.as_cost(solution.value) + 1e-9 * (1 + abs(solution.value))


def test_a_level_that_fractions_rule_out_is_not_tried_again():
    """In floats the risky arm, whose CVaR is 5, meets this bound. Its share must be 3/4, with CVaR 2 + 4q."""
    arms = [("s", "safe", "end", 1, 2), ("s", "risky", "end", 0.9, 0), ("s", "risky", "end", 0.1, 10)]
    assert solve(from_outcomes(arms), CVaR(confidence=0.8, bound=5 - HAIR)).value == approx(1.25)


def stationary_means(rows, policy, model, discount):
    """Of the cost, the constraint cost and the steps, by one linear system."""
    moves, costs = np.zeros((len(model.states),) * 2), np.zeros((len(model.states), 3))
    for state, action, successor, p, cost, other in rows:
        here = model.state_index(state)
        share = float(p) * policy(0, np.array([here]), np.zeros(1))[0, model.action_index(action)]
        moves[here, model.state_index(successor)] += share
        costs[here] += share * np.array([cost, other, 1], float)
    return np.linalg.solve(np.eye(len(moves)) - discount * moves, costs)[model.state_index(0)]


@fewer(3)
@given(st.data(), st.integers(1, 5), st.sampled_from([0.5, 0.8, 0.95]), st.sampled_from([0, 0, 0.05, -0.05]))
def test_means_on_an_endless_model_agree_with_the_lp(data, size, discount, offset):
    draw = data.draw
    rows = [(0, "stay", 0, 1, 1, draw(COSTS))]
    for state, action in np.ndindex(size, 2):
        rows += [
            (state, action, draw(st.integers(0, size)), p, draw(COSTS), draw(COSTS)) for p in draw(distributions(2))
        ]
    model = from_outcomes(rows, discount=discount)
    assume(counts_every_step(model, rows))
    uniform = StatePolicy(model.legal / model.legal.sum(axis=1, keepdims=True).clip(min=1))
    _, *bounds = stationary_means(rows, uniform, model, discount)
    signs = [draw(st.sampled_from([1, -1])) for _ in bounds]
    # With no offset the bounds are a little loose, so that the uniform policy meets them beyond doubt.
    bounds = [bound + sign * (offset or 1e-4) for bound, sign in zip(bounds, signs, strict=True)]
    names = model.constraint_name, "steps"
    goal = [Mean(of=of, bound=b, more_is_better=sign < 0) for of, b, sign in zip(names, bounds, signs, strict=True)]
    solution, check = solve(model, goal), solve(model, goal, route="lp")
    assert solution.exact and solution.status == check.status
    assert offset < 0 or solution.status == "optimal"
    if solution.status == "optimal":
        assert not (solution.policy.reads_step or solution.policy.reads_spent)
        for found in solution, check:
            mean, *risks = stationary_means(rows, found.policy, model, discount)
            assert [found.lower, found.upper, found.mean, mean] == [close(check.upper, 1e-7)] * 4
            assert list(found.risks) == approx(risks, 1e-7, 1e-7)
            assert all(sign * (risk - bound) <= 1e-7 for sign, risk, bound in zip(signs, risks, bounds, strict=True))


@pytest.mark.parametrize("discount", [0.99, 0.999, 0.9999])
@pytest.mark.parametrize("prize", [0.25, 0.5])
def test_policy_iteration_settles_where_the_multiplier_ties_two_actions(discount, prize):
    """Two discounted steps in all are `1 / discount` of staying, and the rest of leaving."""
    model = from_outcomes([("s", "stay", "s", 1, 1), ("s", "leave", "end", 1, prize)], discount=discount)
    best = solve(model, [Neutral(more_is_better=True), Mean(of="steps", bound=2)])
    assert best.value == approx(1 / discount + (2 - 1 / discount) * prize)
