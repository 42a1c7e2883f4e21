"""Goals with several constraints: means beside HiGHS on the occupation LP, and a CVaR with means beside it alone."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

import refcvar
from benchmarks.engine import duration, ratio
from benchmarks.families import ACTIONS, OUTCOMES, fresh, random_sparse
from benchmarks.isolated import measure
from benchmarks.timing import fastest, heading, row
from dp.goals import Goal, Mean
from dp.model import Model
from dp.model.build import from_columns
from dp.numerics.exact import Column
from dp.solution import Solution

NAMES, HIGHS_CAP = ("fuel", "wear"), 20.0


def with_totals(model: Model, seed: int) -> Model:
    """Two more totals, of 0 to 9 an outcome."""
    t, rng = model.transitions, np.random.default_rng(seed)
    counts = np.diff(t.first_outcome)
    ends = model.pair_state.repeat(counts), t.action.repeat(counts), t.next_state
    totals = {name: Column.of(rng.integers(10, size=len(t.cost)).tolist(), name) for name in NAMES}
    numbers = model.written_probability, model.cost, model.constraint_cost
    built = from_columns(model.states, model.actions, *ends, *numbers, totals=totals)
    return built.with_options(horizon=model.horizon, discount=model.discount)


def endless(states: int, reach: int, seed: int = 0) -> Model:
    """At discount 0.99. On a ring of states, an outcome goes at most `reach` places either way."""
    rng = np.random.default_rng(seed)
    state, action, _ = (axis.ravel() for axis in np.indices((states, ACTIONS, OUTCOMES)))
    percent = 1 + rng.multinomial(100 - OUTCOMES, rng.dirichlet(np.ones(OUTCOMES), states * ACTIONS)).ravel()
    next_state = (state + rng.integers(-reach, reach + 1, size=len(state))) % states
    numbers = (percent / 100).tolist(), rng.integers(10, size=len(state)).tolist()
    model = from_columns(range(states), range(ACTIONS), state, action, next_state, *numbers)
    return with_totals(model.with_options(discount="0.99"), seed + 1)


def binding_means(model: Model, others: list[Goal], share: float) -> list[Mean]:
    """Each bound is this share of the way from the mean without it to the least mean."""
    free = refcvar.solve(model, [*others, *(Mean(of=name, bound=10**6) for name in NAMES)]).risks[-len(NAMES) :]
    least = [refcvar.solve(model, refcvar.Neutral(of=name)).mean for name in NAMES]
    bounds = (float(f"{high + share * (low - high):.6g}") for low, high in zip(least, free, strict=True))
    return [Mean(of=name, bound=bound) for name, bound in zip(NAMES, bounds, strict=True)]


def solve_afresh(model: Model, goals: list[Goal]) -> Solution:
    solution = refcvar.solve(fresh(model), goals)
    assert solution.status == "optimal", "the answer must be exact"
    return solution


def prepare_highs(model: Model, means: list[Mean], method: str) -> Callable[[], float]:
    t, shape = model.transitions, (len(model.states), len(model.pair_state))
    pair = np.arange(shape[1])
    into = sparse.csr_array((t.probability, (t.next_state, pair.repeat(np.diff(t.first_outcome)))), shape=shape)
    programme = {
        "c": t.mean_cost,
        "A_eq": sparse.csr_array((np.ones(shape[1]), (model.pair_state, pair))) - float(model.discount) * into,
        "b_eq": np.bincount(model.start_states, model.start_probabilities, shape[0]),
        "A_ub": sparse.csr_array([model.mean_costs(mean.of, 1) for mean in means]),
        "b_ub": [mean.bound for mean in means],
    }
    return lambda: linprog(**programme, method=method).fun


def means_against_highs(family: str, states: int, reach: int, cap: float) -> None:
    model = endless(states, reach)
    means = binding_means(model, [], 0.4)
    ours, best = fastest(lambda: solve_afresh(model, means))
    assert all(best.multipliers), "both constraints must bind"
    runs = {method: measure(partial(prepare_highs, model, means, method), cap) for method in ("highs-ds", "highs-ipm")}
    method, theirs = min(runs.items(), key=lambda run: math.inf if run[1].value is None else run[1].seconds)
    over = "over " if theirs.value is None else ""
    assert over or math.isclose(theirs.value, best.value, rel_tol=1e-6), (theirs.value, best.value)
    peer = f"over {duration(cap)}" if over else f"{duration(theirs.seconds)} ({method})"
    error = "not compared" if over else f"{abs(theirs.value / best.value - 1):.0e}"
    row(family, f"{states:,}", peer, duration(ours), over + ratio((cap if over else theirs.seconds) / ours), error)


def cvar_with_means(size: float, seed: int) -> None:
    case = random_sparse(size, seed)
    model, cvar = with_totals(case.model, seed + 1), case.cvar
    goals = [cvar, *binding_means(model, [cvar], 0.25)]
    (alone, _), (together, best) = (fastest(partial(solve_afresh, model, chosen)) for chosen in ([cvar], goals))
    assert all(best.multipliers), "all three constraints must bind"
    row(seed, f"{case.triples:.1e}", duration(alone), duration(together), ratio(together / alone))


def main(quick: bool = False) -> None:
    states, triples, cap = (300, 1e4, 5.0) if quick else (10_000, 1e6, HIGHS_CAP)
    heading("Two mean constraints, moves go", "States", "HiGHS", "refcvar", "Ratio", "Relative difference")
    means_against_highs("anywhere", states // 10, states, cap)
    means_against_highs("anywhere", states, states, cap)
    means_against_highs("up to 10 places", states, 10, cap)
    heading("Seed", "Triples", "CVaR", "CVaR and two means", "Ratio")
    for seed in range(3):
        cvar_with_means(triples, seed)
