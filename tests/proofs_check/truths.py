"""What is true of the problem that a certificate states, by brute force. None of it looks at the proof."""

from fractions import Fraction
from functools import cache
from itertools import product

from proofs_check import brute_force
from proofs_check.brute_force import Measure, Problem, Row

SIDES = {"minimise": 1, "<=": 1, "maximise": -1, ">=": -1}
CHANCES = {">=": ("reaches", 1), ">": ("exceeds", 1), "<=": ("reaches", -1), "<": ("exceeds", -1)}
OPPOSITE = {">=": "<", ">": "<=", "<=": ">", "<": ">="}
KNOCKS = 8


def claims(certificate):
    return {name: Fraction(certificate[name]) for name in ("optimum", "mean", "best_risk") if certificate.get(name)}


def true_claims(certificate):
    """None if its status is wrong."""
    model, goal = certificate["model"], certificate["goal"]
    problem = problem_of(certificate)
    column = cache(lambda total, sign: lambda row: sign * row.cost[model["totals"].index(total)])

    def as_cost(weight, kind, total, level):
        """A constant, and a weight of 0 or more on a measure."""
        sign = -1 if weight < 0 else 1
        if kind not in CHANCES:
            return 0, abs(weight), Measure(kind, column(total, sign), Fraction(level))
        name, way = CHANCES[kind if sign > 0 else OPPOSITE[kind]]
        return min(weight, 0), abs(weight), Measure(name, column(total, way), way * Fraction(level))

    def best(side, terms, constraints, ties=None):
        summands = [as_cost(SIDES[side] * Fraction(weight), *term) for weight, *term in terms]
        rows = [(as_cost(SIDES[own], *term), SIDES[own] * Fraction(bound)) for *term, own, bound in constraints]
        rows = [(measure, bound - constant) for (constant, _, measure), bound in rows]
        tie_break = ties and Measure("mean", column(ties[1], SIDES[ties[0]]))
        found = brute_force.optimum(problem, [summand[1:] for summand in summands], rows, tie_break)
        optimum = found and {"optimum": SIDES[side] * (found[0] + sum(summand[0] for summand in summands))}
        return optimum and optimum | ({"mean": SIDES[ties[0]] * found[1]} if ties else {})

    if certificate["status"] == "optimal":
        return best(*goal["objective"], goal["constraints"], goal["ties"])
    *others, (*term, side, bound) = (goal["constraints"][index] for index in certificate["conflict"])
    found = best(side, [[1, *term]], others)
    return {"best_risk": found["optimum"]} if found and SIDES[side] * (found["optimum"] - Fraction(bound)) > 0 else None


def problem_of(certificate):
    """A row's `cost` holds all its totals. An endless model becomes one choice among the policies that matter."""
    model = certificate["model"]
    rows = [Row(x, a, y, Fraction(p), tuple(map(Fraction, own)), 0) for x, a, y, p, *own in model["outcomes"]]
    start = {state: Fraction(p) for state, p in model["start"].items()}
    problem = Problem(tuple(rows), start, Fraction(model["discount"]), model["horizon"])
    if not certificate["endless"]:
        return problem
    laws = knocking(problem) if "door" in start else stationary(problem)
    return Problem(tuple(Row(0, i, 1, p, tuple(totals), 0) for i, law in enumerate(laws) for p, totals in law), {0: 1})


def stationary(problem):
    """The mean totals of each stationary, deterministic policy, by elimination. They serve for discounted means."""
    states, width = list(dict.fromkeys(row.state for row in problem.rows)), len(problem.rows[0].cost)
    for choice in product(*(problem.choices(0, state).values() for state in states)):
        lines = [
            [(x == y) - problem.discount * sum(r.probability for r in rows if r.next_state == y) for y in states]
            + [sum(r.probability * r.cost[i] for r in rows) for i in range(width)]
            for x, rows in zip(states, choice, strict=True)
        ]
        for i in range(len(states)):
            unit = [entry / lines[i][i] for entry in lines[i]]
            lines = [[a - line[i] * b for a, b in zip(line, unit, strict=True)] for line in lines]
            lines[i] = unit
        shares = [problem.start.get(state, 0) for state in states]
        yield [(1, [sum(p * line[i] for p, line in zip(shares, lines, strict=True)) for i in range(-width, 0)])]


def knocking(problem):
    """The laws of knocking so many times and then paying, and of knocking until the door opens.

    No level is past `KNOCKS` knocks, so from there on a total may stand for its mean. Waiting gains nothing.
    """
    choices = problem.choices(0, "door")
    (pay,), (opens, stays) = choices["pay"], sorted(choices["knock"], key=lambda row: row.next_state == "door")

    def totals(failures, last):
        return [failures * a + b for a, b in zip(stays.cost, last.cost, strict=True)]

    fails = stays.probability
    opened = [(fails**n * opens.probability, totals(n, opens)) for n in range(KNOCKS)]
    for count in range(KNOCKS + 1):
        yield [*opened[:count], (fails**count, totals(count, pay))]
    yield [*opened, (fails**KNOCKS, totals(KNOCKS + fails / opens.probability, opens))]
