"""The linear programme over occupation measures: slow, short, and the check on every other route.

Its variable `y[node, action] >= 0` is the probability of reaching a node of the augmented MDP and playing the action.

    minimise    the objective's terms, weighted
    subject to  flow out of each node - flow into it = its start probability
                term <= bound, for each constraint

A mean is linear in `y`, and so is the law of J. So at a fixed `nu`, `nu + E[(J - nu)+] / (1 - alpha)` is linear too.
Some possible value of J is an optimal `nu`, so the optimum is the least of these LPs, and a second LP breaks ties.
HiGHS works to about 1e-9, so this route misses rarer events, and costs that are as small beside the others.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from dp.limits import Limits
from dp.model import Model
from dp.numerics.arrays import Floats, expand
from dp.policy import Policy, StatePolicy
from dp.programme import Programme
from dp.search.answer import Answer, Unmet
from dp.search.optimum import Optimiser
from dp.terms import PenaltyTerm, Term
from dp.unroll import Unrolled, policy_from_flow, unroll

HIGHS_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
_INFEASIBLE, _TIED = 2, 1e-9
Limit = tuple[Floats, float]  # `row @ y <= room`.


class Vertex(NamedTuple):
    """A solved LP, with the price of each limit."""

    value: float
    occupation: Floats
    prices: tuple[float, ...]


class Linear(NamedTuple):
    """`constant + row @ y`. The constant is a fraction, so that a large `nu` rounds nothing off the rest."""

    constant: Fraction
    row: Floats

    def at(self, occupation: Floats) -> Fraction:
        return self.constant + Fraction(float(self.row @ occupation))

    def within(self, bound: Fraction) -> Limit:
        return self.row, float(bound - self.constant)


class FlowLP(ABC):
    """The occupation measures are the `y >= 0` with `conservation @ y == start`. All figures are costs."""

    conservation: sparse.csr_array
    start: Floats

    @abstractmethod
    def forms(self, term: Term) -> dict[Fraction, Linear]:
        """The term at each of its levels. It is the least of these."""

    @abstractmethod
    def policy(self, occupation: Floats) -> Policy:
        """Each node plays its actions in proportion to their occupation."""

    def minimise(self, objective: Floats, limits: Sequence[Limit] = ()) -> Vertex | None:
        """The least `objective @ y` within the limits. None if that is infeasible."""
        unit, units = _unit(objective), np.array([_unit(row) for row, _ in limits])
        rows = np.reshape([row for row, _ in limits], (len(limits), len(objective))) / units[:, None]
        rooms = np.array([room for _, room in limits]) / units
        result = linprog(objective / unit, rows, rooms, self.conservation, self.start, options=HIGHS_OPTIONS)
        if result.success:
            prices = -result.ineqlin.marginals * unit / units + 0.0
            return Vertex(result.fun * unit, result.x.clip(min=0), tuple(prices.tolist()))
        if result.status == _INFEASIBLE:
            return None
        if limits:  # HiGHS does not always prove that an infeasible LP is so.
            least = self.minimise(limits[-1][0], limits[:-1])
            if least is None or least.value > limits[-1][1]:
                return None
        raise ArithmeticError(f"HiGHS gave up ({result.message}); use the default route")


class OccupationLP(FlowLP):
    """On the augmented MDP. The law of J is `ending @ y + ends_at_once`, over `graph.totals`."""

    def __init__(self, graph: Unrolled) -> None:
        self.graph = graph
        t = graph.model.transitions
        node, pair = graph.choices
        nodes, columns, rows = len(graph.state), len(pair), len(graph.state) + len(graph.totals)
        column, outcome = expand(t.first_outcome, pair)
        into = sparse.csr_array((t.probability[outcome], (graph.target, column)), shape=(rows, columns))
        out_of = sparse.csr_array((np.ones(columns), (node, np.arange(columns))), shape=(nodes, columns))
        start = np.bincount(graph.start, graph.model.start_probabilities, rows).astype(float)
        self.conservation, self.start = out_of - into[:nodes], start[:nodes]
        self.ending, self.ends_at_once = into[nodes:], start[nodes:]
        self.cost = graph.weight[node] * t.mean_cost[pair]

    def penalty(self, term: PenaltyTerm, level: Fraction) -> Floats:
        """`(J - nu)+ / (1 - alpha)` or `1{J >= t}`, for each total."""
        totals = self.graph.totals.times(term.sign * self.graph.model.constraint_sign)
        return term.penalty(totals.minus(level)).floats / float(term.tail)

    def forms(self, term: Term) -> dict[Fraction, Linear]:
        graph, (node, pair) = self.graph, self.graph.choices
        if not isinstance(term, PenaltyTerm):
            row = graph.weight[node] * graph.model.mean_costs(term.total, term.sign)[pair]
            return {Fraction(0): Linear(Fraction(0), row)}
        totals = graph.totals.times(term.sign * graph.model.constraint_sign)
        forms = {}
        for level in sorted(totals.fractions()) if term.has_free_level else [term.fixed_level]:
            penalty = self.penalty(term, level)
            at_once = Fraction(float(penalty @ self.ends_at_once))
            forms[level] = Linear(term.offset(level) + at_once, penalty @ self.ending)
        return forms

    def policy(self, occupation: Floats) -> Policy:
        graph, t = self.graph, self.graph.model.transitions
        node, pair = graph.choices
        flow = np.zeros((len(graph.state), len(graph.model.actions)))
        flow[node, t.action[pair]] = occupation
        return policy_from_flow(graph, flow, t.first_pair[graph.state])


class StateLP(FlowLP):
    """For means alone. A node is a state, with its step if the horizon matters, and `y` is discounted."""

    def __init__(self, model: Model, limits: Limits) -> None:
        t, self.model = model.transitions, model
        self.steps = model.clock.steps() if model.clocked else 1
        limits.check(10 * self.steps * len(t.probability), "the LP")
        states, pairs = len(model.states), np.arange(len(t.action))
        pair, outcome = expand(t.first_outcome, pairs)
        going = model.reachable & ~model.ends  # Flow could circle for nothing where no policy goes.
        self.pairs = pairs[going[model.pair_state]]
        into = sparse.csr_array((t.probability[outcome], (t.next_state[outcome], pair)), shape=(states, len(pairs)))
        out_of = sparse.csr_array((np.ones(len(pairs)), (model.pair_state, pairs)), shape=into.shape)
        now, before = np.eye(1), np.eye(1)
        if model.clocked:
            now, before = sparse.eye_array(self.steps), sparse.eye_array(self.steps, k=-1)
        into, out_of = (matrix[going][:, self.pairs] for matrix in (into, out_of))
        self.conservation = sparse.kron(now, out_of, "csr") - float(model.discount) * sparse.kron(before, into, "csr")
        start = np.bincount(model.start_states, model.start_probabilities, states)[going]
        self.start = np.pad(start, (0, len(start) * (self.steps - 1)))

    def forms(self, term: Term) -> dict[Fraction, Linear]:
        row = np.tile(self.model.mean_costs(term.total, term.sign)[self.pairs], self.steps)
        return {Fraction(0): Linear(Fraction(0), row)}

    def policy(self, occupation: Floats) -> Policy:
        model, flow = self.model, np.zeros((self.steps, *self.model.legal.shape))
        flow[:, model.pair_state[self.pairs], model.transitions.action[self.pairs]] = occupation.reshape(self.steps, -1)
        step, state = np.nonzero(~flow.any(axis=2))
        flow[step, state, model.legal.argmax(axis=1)[state]] = 1
        return StatePolicy(flow / flow.sum(axis=2, keepdims=True))


class LevelLP(NamedTuple):
    """The programme at one choice of levels, solved."""

    levels: dict[Term, Fraction]
    objective: Linear
    limits: list[Limit]
    vertex: Vertex

    @property
    def value(self) -> Fraction:
        return self.objective.constant + Fraction(self.vertex.value)

    @property
    def rounding(self) -> float:
        return _TIED * max(abs(self.vertex.value), _unit(self.objective.row) * self.objective.row.any())


class LPOptimiser(Optimiser):
    """Quantiles and conflicts come down to other programmes, so only those are solved anew."""

    def _exact(self, programme: Programme) -> Answer | Unmet:
        model, limits = programme.model, self.limits
        lp = OccupationLP(unroll(model, limits.unrolled_transitions)) if programme.tails else StateLP(model, limits)
        forms = {term: lp.forms(term) for term in (programme.mean, *programme.terms)}
        if not (solved := list(_at_each_level(lp, programme, forms))):
            return "infeasible"
        best = least = min(solved, key=lambda one: one.value)
        occupation = best.vertex.occupation
        if programme.tie_break:
            (second,) = lp.forms(programme.tie_break).values()
            tied = [one for one in solved if one.value - least.value <= one.rounding]
            vertex, best = min(((_tie_broken(lp, one, second.row), one) for one in tied), key=lambda x: x[0].value)
            occupation = vertex.occupation
        figures = {term: float(forms[term][level].at(occupation)) for term, level in best.levels.items()}
        levels: dict[Term, Fraction] = {term: best.levels[term] for term in programme.tails}
        return Answer("lp", lp.policy(occupation), (float(least.value),) * 2, figures, levels, best.vertex.prices)


def _at_each_level(lp: FlowLP, programme: Programme, forms: dict[Term, dict[Fraction, Linear]]) -> Iterator[LevelLP]:
    for chosen in product(*forms.values()):
        levels = dict(zip(forms, chosen, strict=True))
        if any(term.has_free_level and levels[term] > bound for term, bound in programme.constraints):
            continue  # A penalty is never negative.
        constant, row = Fraction(0), np.zeros(lp.conservation.shape[1])
        for weight, term in programme.objective:
            form = forms[term][levels[term]]
            constant, row = constant + weight * form.constant, row + float(weight) * form.row
        limits = [forms[term][levels[term]].within(bound) for term, bound in programme.constraints]
        if vertex := lp.minimise(row, limits):
            yield LevelLP(levels, Linear(constant, row), limits, vertex)


def _tie_broken(lp: FlowLP, first: LevelLP, second: Floats) -> Vertex:
    for slack in 0, first.rounding:  # HiGHS may not find its own optimum feasible.
        if vertex := lp.minimise(second, [*first.limits, (first.objective.row, first.vertex.value + slack)]):
            return vertex
    raise ArithmeticError("HiGHS found no policy with the optimum that it had computed; use the default route")


def _unit(coefficients: Floats) -> float:
    """A typical size to divide by, since the tolerances of HiGHS are absolute."""
    sizes = np.abs(coefficients[coefficients != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0
