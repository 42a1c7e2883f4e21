"""The Rockafellar-Uryasev linear programme over occupation measures: slow, short, and the check on the Bellman route.

Its variable `y[node, action] >= 0` is the probability of reaching a node of the augmented MDP and playing the action.

    minimise    sum of y * gamma^step * E[C]
    subject to  flow out of each node - flow into it = its start probability
                nu + E[(J - nu)+] / (1 - alpha) <= beta,   or   P(J >= t) <= delta

The law of J is linear in `y`, so this is an LP for each `nu`, and some possible value of J is an optimal `nu`.
HiGHS works to about 1e-9, so this route misses rarer events, and costs that are as small beside the others.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from dp.numerics.arrays import Floats, expand
from dp.errors import InputError
from dp.programme import Programme
from dp.search.answer import Answer, Unmet
from dp.search.optimum import Optimiser
from dp.policy import Policy
from dp.unroll import Unrolled, policy_from_flow

HIGHS_OPTIONS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
_INFEASIBLE = 2


@dataclass(frozen=True)
class Optimum:
    """A solved LP. `lam` is the price of its side constraint."""

    value: float
    occupation: Floats
    lam: float
    nu: Fraction | None = None


class OccupationLP:
    """All figures are costs. The law of J is `ending @ y + ends_at_once`, over `graph.totals`."""

    def __init__(self, graph: Unrolled) -> None:
        self.graph = graph
        t = graph.model.transitions
        node, pair = graph.choices
        nodes, columns, rows = len(graph.state), len(pair), len(graph.state) + len(graph.totals)
        column, outcome = expand(t.first_outcome, pair)
        into = sparse.csr_array((t.probability[outcome], (graph.target, column)), shape=(rows, columns))
        out_of = sparse.csr_array((np.ones(columns), (node, np.arange(columns))), shape=(nodes, columns))
        start = np.bincount(graph.start, graph.model.start_probabilities, rows)
        self.conservation, self.start = out_of - into[:nodes], start[:nodes]
        self.ending, self.ends_at_once = into[nodes:], start[nodes:]
        self.cost = graph.weight[node] * t.mean_cost[pair]

    def minimise(self, objective: Floats, penalty: Floats | None = None, allowance: float = 0.0) -> Optimum | None:
        """The least `objective @ y`, with `E[penalty(J)] <= allowance` if there is a penalty. None if infeasible."""
        side, unit, side_unit = {}, _unit(objective), 1.0
        if penalty is not None:
            side_unit = _unit(penalty)
            room = allowance - penalty @ self.ends_at_once
            side = {"A_ub": (penalty @ self.ending)[None] / side_unit, "b_ub": [room / side_unit]}
        result = linprog(objective / unit, A_eq=self.conservation, b_eq=self.start, options=HIGHS_OPTIONS, **side)
        if result.status == _INFEASIBLE:
            return None
        if not result.success:
            if penalty is not None and self.least_expectation(penalty) > allowance:
                return None  # HiGHS does not always prove that an infeasible LP is so.
            raise ArithmeticError(f"HiGHS gave up ({result.message}); use the default route")
        lam = -result.ineqlin.marginals[0] * unit / side_unit if side else 0.0
        return Optimum(result.fun * unit, result.x.clip(min=0), lam)

    def least_expectation(self, penalty: Floats) -> float:
        least = self.minimise(penalty @ self.ending)
        assert least is not None
        return float(least.value + penalty @ self.ends_at_once)

    def excess(self, nu: Fraction) -> Floats:
        """`(J - nu)+` for each total."""
        return np.maximum(self.graph.totals.minus(nu).floats, 0)

    def reaches(self, threshold: Fraction) -> Floats:
        """`1{J >= threshold}` for each total."""
        return (self.graph.totals.minus(threshold).numerators >= 0).astype(float)

    def cvar_at(self, nu: Fraction, tail: float, beta: Fraction) -> Optimum | None:
        """The least mean with `nu + E[(J - nu)+] / tail <= beta`."""
        best = self.minimise(self.cost, self.excess(nu) / tail, float(beta - nu))
        return best and Optimum(best.value, best.occupation, best.lam, nu)

    def cvar(self, tail: float, beta: Fraction) -> Optimum | None:
        """The least mean with `CVaR <= beta`: the best of one LP for each `nu`."""
        nus = [nu for nu in self.graph.totals.fractions() if nu <= beta]
        optima = [self.cvar_at(nu, tail, beta) for nu in nus]
        return min(filter(None, optima), key=lambda optimum: optimum.value, default=None)

    def least_cvar(self, tail: float) -> Fraction:
        """As a fraction, so that a large `nu` rounds nothing off the excess."""
        nus = self.graph.totals.fractions()
        return min(nu + Fraction(max(0.0, self.least_expectation(self.excess(nu))) / tail) for nu in nus)

    def policy(self, occupation: Floats) -> Policy:
        """Each node plays its actions in proportion to their occupation."""
        graph, t = self.graph, self.graph.model.transitions
        node, pair = graph.choices
        flow = np.zeros((len(graph.state), len(graph.model.actions)))
        flow[node, t.action[pair]] = occupation
        return policy_from_flow(graph, flow, t.first_pair[graph.state])


def _unit(coefficients: Floats) -> float:
    """A typical size to divide by, since the tolerances of HiGHS are absolute."""
    sizes = np.abs(coefficients[coefficients != 0])
    return float(np.median(sizes)) if len(sizes) else 1.0


class LPOptimiser(Optimiser):
    def _exact(self, programme: Programme) -> Answer | Unmet:
        raise InputError("the LP is being rewritten; leave out `route=`")
