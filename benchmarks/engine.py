"""The exact engine beside QuantEcon, Storm and HiGHS, and beside itself on a harder goal and a larger model."""

import importlib
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np

import refcvar
from benchmarks.families import FAMILIES, SHAPES, Case, fresh
from benchmarks.isolated import Measurement, measure
from benchmarks.timing import fastest, heading, row
from dp.goals import Chance, CVaR
from dp.limits import Limits
from dp.methods.lattice.layout import Lattice
from dp.methods.lattice.method import LatticeMethod
from dp.model import Model
from dp.programme import Programme
from dp.solution import Solution

FULL_SIZES, QUICK_SIZES = (1e4, 1e6, 1e8), (4e3, 1e4, 1e5)
QUICK_CAP = 5.0


class Peer(NamedTuple):
    """Its fastest variant counts. `cap` is in seconds, and `agreement` is the relative error allowed in its value."""

    name: str
    module: str
    cap: float
    agreement: float
    variants: tuple[tuple[str, ...], ...] = ((),)


QUANTECON = Peer("QuantEcon", "quantecon", cap=20, agreement=1e-9)
STORM = Peer("Storm", "storm", cap=30, agreement=1e-6)
HIGHS = Peer("HiGHS", "highs", cap=15, agreement=1e-6, variants=(("highs-ds",), ("highs-ipm",)))


@cache
def case_of(family: str, size: float) -> Case:
    return SHAPES[family](size)


def solve_afresh(model: Model, goal: Chance | CVaR) -> Solution:
    solution = refcvar.solve(fresh(model), goal)
    assert solution.status == "optimal" and solution.lam > 0, "the answer must be exact, and its constraint must bind"
    return solution


def with_policy(solution: Solution) -> Solution:
    """A policy on a lattice is worked out when it is first asked."""
    solution.policy(0, solution.model.start_states[:1], np.zeros(1))
    return solution


@cache
def our_times(model: Model, goal: Chance | CVaR) -> tuple[float, float, float]:
    """The seconds to the optimal policy, those with its exact evaluation too, and its mean."""
    solving, solution = fastest(lambda: with_policy(solve_afresh(model, goal)), 0.5)
    evaluating, mean = fastest(lambda: solve_afresh(model, goal).evaluation.mean, 0.5)
    assert math.isclose(mean, solution.upper, rel_tol=1e-9), (mean, solution.upper)
    return solving, evaluating, mean


def kept(case: Case) -> tuple[int, float]:
    """The triples that the lattice keeps for the chance goal, and the transitions of one sweep over them."""
    lattice = Lattice.of(case.model, Limits())
    rows = LatticeMethod(Programme.of(case.model, case.chance), lattice).rows
    return int(rows.cell[-1]), lattice.transitions(rows)


def duration(seconds: float) -> str:
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def ratio(times: float) -> str:
    return f"{times:,.0f}x" if times >= 10 else f"{times:.2g}x"


def shape_of(case: Case) -> str:
    return f"{case.model.horizon} x {len(case.model.states):,} x {case.threshold}"


def describe(family: str, size: float) -> None:
    case = case_of(family, size)
    row(family, shape_of(case), f"{case.triples:,}", f"{kept(case)[0]:,}", case.chance.bound)


def prepare_peer(module: str, *arguments: object) -> Callable[[], float]:
    return importlib.import_module(f"benchmarks.peers.{module}").prepare(*arguments)


def time_peer(peer: Peer, case: Case, optimum: float) -> tuple[Measurement, tuple[str, ...]]:
    best, best_variant = Measurement(peer.cap), ()
    for variant in peer.variants:
        found = measure(partial(prepare_peer, peer.module, case.model, case.chance, *variant), peer.cap)
        if found.value is not None:
            assert math.isclose(found.value, optimum, rel_tol=peer.agreement), (peer.name, found.value, optimum)
            if found.seconds < best.seconds:
                best, best_variant = found, variant
    return best, best_variant


def against(peer: Peer, family: str, size: float) -> None:
    case = case_of(family, size)
    *ours, optimum = our_times(case.model, case.chance)
    theirs, variant = time_peer(peer, case, optimum)
    over = "over " if theirs.value is None else ""
    error = "not compared" if over else f"{abs(theirs.value / optimum - 1):.0e}"
    times = over + duration(theirs.seconds), *map(duration, ours)
    ratios = (over + ratio(theirs.seconds / seconds) for seconds in ours)
    row(", ".join([peer.name, *variant]), family, f"{case.triples:.1e}", *times, *ratios, error)


def against_quantecon(peer: Peer, family: str, size: float) -> None:
    """Both sides stop at the optimal mean, since the peer gives no more."""
    case = case_of(family, size)
    model, (to_policy, _, optimum) = case.model, our_times(case.model, case.chance)
    to_mean, mean = fastest(lambda: solve_afresh(model, case.chance).mean)
    assert math.isclose(mean, optimum, rel_tol=1e-9), (mean, optimum)
    theirs = time_peer(peer, case, mean)[0]
    over, pairs = "over " * (theirs.value is None), len(model.transitions.action)
    moves = f"{len(model.actions)} x {len(model.transitions.next_state) / pairs:.2g}"
    ours = (cell for own in (to_mean, to_policy) for cell in (duration(own), over + ratio(theirs.seconds / own)))
    row(family, shape_of(case), moves, over + duration(theirs.seconds), *ours)


def quantecon(quick: bool = False) -> None:
    ours = "To `.mean`", "Ratio", "With the policy", "Ratio"
    heading("Family", "Steps x states x budgets", "Actions x outcomes", "QuantEcon", *ours)
    peer, size = (QUANTECON._replace(cap=QUICK_CAP), QUICK_SIZES[1]) if quick else (QUANTECON, FULL_SIZES[1])
    for family in FAMILIES if quick else SHAPES:
        against_quantecon(peer, family, size)


def cvar_against_chance(family: str, size: float) -> None:
    case = case_of(family, size)
    chance, cvar = our_times(case.model, case.chance), our_times(case.model, case.cvar)
    row(family, f"{case.triples:.1e}", *map(duration, (chance[0], *cvar[:2])), ratio(cvar[0] / chance[0]))


def prepare_ours(model: Model, goal: Chance) -> Callable[[], float]:
    with_policy(solve_afresh(model, goal))  # Loads the kernels.
    return lambda: with_policy(solve_afresh(model, goal)).upper


def scaling(family: str, sizes: tuple[float, ...]) -> None:
    """The whole solve's time, over the kept transitions. Larger models may need more sweeps, and that counts."""
    paces = []
    for case in (case_of(family, size) for size in sizes):
        found, transitions = measure(partial(prepare_ours, case.model, case.chance)), kept(case)[1]
        paces.append(found.seconds / transitions)
        figures = duration(found.seconds), f"{paces[-1] * 1e9:.3g} ns", ratio(paces[-1] / paces[0])
        row(family, f"{case.triples:.1e}", f"{transitions:.1e}", *figures, f"{found.peak_bytes / 1e6:,.0f} MB")


def cold(family: str, size: float) -> None:
    case = case_of(family, size)
    command = [sys.executable, "-m", "benchmarks.first_call", family, str(size), str(case.chance.bound)]
    with tempfile.TemporaryDirectory() as folder:
        times = [
            float(subprocess.check_output(command, env=os.environ | {"NUMBA_CACHE_DIR": folder})) for _ in range(2)
        ]
    row(family, f"{case.triples:.1e}", *map(duration, times))


def main(quick: bool = False) -> None:
    quantecon(quick)
    small, medium, large = sizes = QUICK_SIZES if quick else FULL_SIZES
    heading("Family", "Steps x states x budgets", "Triples", "Triples kept", "Chance bound")
    for family, size in product(FAMILIES, sizes):
        describe(family, size)
    ours = "refcvar", "With evaluation", "Ratio", "Ratio with evaluation"
    heading("Peer, model building not timed", "Family", "Triples", "Peer", *ours, "Relative difference")
    # Storm runs on the small size too, so that its values are compared even if it is stopped on the medium one.
    contests = (STORM, small), (STORM, medium), (HIGHS, small)
    for (peer, size), family in product(contests, FAMILIES):
        against(peer._replace(cap=QUICK_CAP) if quick else peer, family, size)
    heading("Family", "Triples", "Chance", "CVaR over all nu", "CVaR with evaluation", "CVaR / chance")
    for family in FAMILIES:
        cvar_against_chance(family, medium)
    heading("Family", "Triples", "Transitions kept", "Solve", "Per transition", "Against the smaller", "Peak memory")
    for family in FAMILIES:
        scaling(family, (medium, large))
    heading("New process: import, build and solve", "Triples", "Empty numba cache", "Filled numba cache")
    cold("gridworld", medium)
