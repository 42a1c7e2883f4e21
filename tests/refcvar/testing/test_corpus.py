"""Each problem is solved by brute force as it stands, and again with its mistake."""

from fractions import Fraction as F

import pytest

import refcvar
from proofs_check import brute_force as brute
from refcvar.testing import CORPUS


class Twin:
    """A problem of the corpus in costs and fractions. Every method returns an optimum in the user's sign."""

    def __init__(self, name):
        model, self.goal = CORPUS[name].model, CORPUS[name].goal
        self.sign = model.objective_sign
        rows = (brute.Row(*row[:4], self.sign * row[4], model.constraint_sign * row[5]) for row in model.outcomes())
        self.problem = brute.Problem(tuple(rows), model.start, model.discount, model.horizon)
        numbers = {key: F(str(value)) for key, value in self.goal.given().items()}
        self.confidence, self.threshold = numbers.get("confidence"), numbers.get("threshold")
        self.bound = model.constraint_sign * numbers["bound"] if "bound" in numbers else None

    def changed(self, rows=None, row=None, **numbers):
        self.problem = self.problem._replace(rows=tuple(map(row or (lambda r: r), rows or self.problem.rows)))
        self.problem = self.problem._replace(**{k: v for k, v in numbers.items() if k in brute.Problem._fields})
        vars(self).update(numbers)
        return self.solved()

    def frontiers(self):
        if self.threshold is not None:
            return [brute.chance_frontier(self.problem, self.threshold)]
        return brute.cvar_frontiers(self.problem, self.confidence)

    def solved(self, frontiers=None):
        if isinstance(self.goal, refcvar.Neutral):
            return self.sign * brute.neutral_optimum(self.problem)
        if self.bound is None:
            return brute.least_risk(self.frontiers())
        best = brute.constrained_optimum(frontiers or self.frontiers(), self.bound)
        return None if best is None else self.sign * best

    def at(self, *nus):
        tail = 1 - self.confidence
        return self.solved([brute.frontier(self.problem, lambda j, nu=nu: nu + max(j - nu, 0) / tail) for nu in nus])

    def penalised(self, penalty):
        return self.solved([brute.frontier(self.problem, penalty)])

    def mixtures(self, parts=280):
        """The laws of the policies that play the last action with one probability everywhere."""
        for q in (F(k, parts) for k in range(parts + 1)):

            def policy(history, state, q=q):
                actions = list(self.problem.choices(len(history), state))
                return dict(zip(actions, [1 - q, q] if len(actions) > 1 else [1], strict=True))

            yield brute.laws(self.problem, policy)

    def searched(self, risk=brute.cvar, parts=280):
        laws = self.mixtures(parts)
        means = (brute.mean(g) for g, j in laws if self.bound is None or risk(j, self.confidence) <= self.bound)
        return self.sign * min(means)

    def dual(self):
        corners = [corner for frontier in self.frontiers() for corner in frontier]
        return max(min(mean + F(k, 60) * (risk - self.bound) for risk, mean in corners) for k in range(600))


def mean_of_tail(strictly):
    def risk(law, confidence):
        var = brute.value_at_risk(law, confidence)
        tail = {j: p for j, p in law.items() if j > var or (j == var and not strictly)} or {var: 1}
        return brute.mean(tail) / sum(tail.values())

    return risk


def both(row, value):
    return row._replace(cost=value, constraint_cost=value)


def merged(t):
    def mean(row):
        return sum(r.probability * r.cost for r in t.problem.rows if r[:3] == row[:3])

    return t.changed(row=lambda r: both(r, mean(r)))


def spending(value):
    return lambda t: t.changed(row=lambda r: r._replace(constraint_cost=value(r)))


def each_start(t):
    return sum(p * t.changed(start={state: F(1)}) for state, p in dict(t.problem.start).items())


MISTAKES = {
    "ties-at-var": lambda t: t.searched(mean_of_tail(strictly=False)),
    "strictly-past-var": lambda t: t.searched(mean_of_tail(strictly=True)),
    "var-for-cvar": lambda t: t.searched(brute.value_at_risk),
    "wrong-tail": lambda t: t.searched(lambda law, c: -brute.cvar({-j: p for j, p in law.items()}, c)),
    "confidence-flipped": lambda t: t.changed(confidence=1 - t.confidence),
    "unscaled-excess": lambda t: t.changed(confidence=F(0)),
    "worst-case-for-cvar": lambda t: min(max(j) for _, j in t.mixtures(1)),
    "must-randomise": lambda t: t.searched(parts=1),
    "duality-gap": Twin.dual,
    "local-nu": lambda t: t.at(2),
    "negative-nu": lambda t: t.at(0, 6),
    "remember-budget": Twin.searched,
    "read-the-clock": Twin.searched,
    "horizon-off-by-one": lambda t: min(t.changed(horizon=2), t.changed(horizon=4), key=lambda x: abs(x - 3)),
    "forgotten-discount": lambda t: t.changed(discount=F(1)),
    "undiscounted-constraint": spending(lambda r: r.constraint_cost * (2 if r.state else 1)),
    "discount-from-one": lambda t: t.changed(row=lambda r: brute.Row(*r[:4], r[4] / 2, r[5] / 2)),
    "discounted-probability": lambda t: t.penalised(lambda j: t.problem.discount**2 * (j >= t.threshold)),
    "infeasible": lambda t: t.changed(bound=max(t.bound, brute.least_risk(t.frontiers()))),
    "barely-feasible": lambda t: t.changed(bound=t.bound - F(1, 10**30)),
    "slack-bound": lambda t: min(
        brute.mean(g) for g, j in t.mixtures() if brute.tail_probability(j, t.threshold) == t.bound
    ),
    "threshold-tie": lambda t: t.penalised(lambda j: F(j > t.threshold)),
    "decimal-tie": lambda t: t.changed(row=lambda r: r._replace(constraint_cost=F(float(r[5]))), threshold=F(0.8)),
    "merged-outcomes": merged,
    "rare-catastrophe": lambda t: t.changed(
        [r._replace(probability=F(1)) for r in t.problem.rows if r.probability > 1e-5]
    ),
    "reward-signs": lambda t: t.changed(bound=-t.bound),
    "risk-of-objective": spending(lambda r: r.cost),
    "per-step-risk": lambda t: t.changed(
        row=lambda r: r._replace(constraint_cost=F(r.constraint_cost >= 3)), threshold=F(1)
    ),
    "random-start": each_start,
}


# For each of the other problems, the goals that a solver with its mistake would solve. It answers with the best.
MISREAD = {
    "expected-cost": [refcvar.Chance(threshold=1.5, bound=0)],
    "three-policies": [  # Two routes: no detour, or no toll. Without the road, the bounds cannot be met.
        [refcvar.Mean(bound=toll), refcvar.Mean(bound=steps, of="steps")] for toll, steps in ((1, 1), (0, 1.5))
    ],
    "conflict": CORPUS["conflict"].goal,
    "best-chance": [[refcvar.BestChance(threshold=3), refcvar.Mean(bound=3)]],
    "best-var": [[refcvar.BestVaR(confidence=0.8), refcvar.CVaR(confidence=0.8, bound=3)]],
    "mean-cvar": [refcvar.MeanCVaR(weight=0.8, confidence=0.8)],
    "best-cvar-within-mean": [refcvar.BestCVaR(confidence=0.8)],
}


@pytest.mark.parametrize("name", MISREAD)
def test_the_other_optima_are_solved_and_their_mistakes_show(name):
    problem = CORPUS[name]
    right = None if problem.optimum is None else pytest.approx(float(problem.optimum))
    assert refcvar.solve(problem.model).lower == right
    wrong = min(refcvar.solve(problem.model, goal).lower for goal in MISREAD[name])
    assert problem.optimum is None or abs(wrong - problem.optimum) > 0.1


def test_the_names_are_pinned():
    assert list(CORPUS) == [*MISTAKES, *MISREAD]


@pytest.mark.parametrize("name", CORPUS)
def test_the_optimum_is_certified(name):
    certified = refcvar.certify(CORPUS[name].model)["optimum"]
    assert CORPUS[name].optimum == (certified and F(certified))


@pytest.mark.parametrize("name", MISTAKES)
def test_the_optimum_is_found_by_brute_force(name):
    assert CORPUS[name].optimum == Twin(name).solved()


@pytest.mark.parametrize("name", MISTAKES)
def test_the_mistake_gives_another_answer(name):
    wrong, right = MISTAKES[name](Twin(name)), CORPUS[name].optimum
    assert wrong != right
    assert None in (wrong, right) or abs(wrong - right) > 0.1


@pytest.mark.parametrize("name", ["ties-at-var", "strictly-past-var", "var-for-cvar", "wrong-tail", "must-randomise"])
def test_the_search_is_right_without_a_mistake(name):
    assert abs(Twin(name).searched() - CORPUS[name].optimum) < 0.01
