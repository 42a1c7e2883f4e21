"""The width of a bracket against its time, beside release 0.1.0, and the time of each kind of goal."""

import math
import tempfile
import time
from pathlib import Path

import numpy as np

import refcvar
from benchmarks.families import ACTIONS, CONFIDENCE, OUTCOMES
from benchmarks.release import HERE, release, run
from benchmarks.timing import heading, row

MODELS = [(50, "discount", 0.99), (1000, "discount", 0.95), (200, "discount", 0.99), (1000, "horizon", 200)]
TOLERANCES = 1e-2, 1e-3, 1e-4, 1e-5
# The first solve only compiles. Ours stop once one takes longer than the time allowed.
SCRIPT = f"""
import json, sys, time, refcvar
path, option, value, allowed, *tolerances = sys.argv[1:]
goal, found = refcvar.BestCVaR(confidence={CONFIDENCE}), []
refcvar.solve(refcvar.load(path, discount=0.5), goal, tolerance=0.1)
for tolerance in tolerances:
    model, start = refcvar.load(path, **{{option: json.loads(value)}}), time.perf_counter()
    try:
        best = refcvar.solve(model, goal, tolerance=float(tolerance))
    except refcvar.InputError:
        break
    found.append((time.perf_counter() - start, (best.upper - best.lower) / best.upper))
    if found[-1][0] > float(allowed) or best.stopped_short:
        break
print(json.dumps(found))
"""


def write_model(path: Path, states: int, seed: int = 1) -> None:
    """Outcomes go anywhere. An action trades a steady real cost for a lower one with a rare large outcome."""
    rng, (state, action, outcome) = np.random.default_rng(seed), np.indices((states, ACTIONS, OUTCOMES)).reshape(3, -1)
    daring = rng.random(states * ACTIONS).repeat(OUTCOMES)
    steady, gamble = 0.8 + 0.3 * rng.random(len(state)), np.array([0, 0.6, 10])[outcome] * rng.random(len(state))
    columns = state, action, rng.integers(states, size=len(state)), np.array([0.6, 0.3, 0.1])[outcome]
    table = np.array([*columns, (1 - daring) * steady + daring * gamble]).T
    np.savetxt(path, table, "%.7g", ",", header="state,action,next_state,probability,cost", comments="")


def _cell(seconds: float, width: float) -> str:
    return f"{width:.1e} in {seconds:.1f} s"


def _beside_the_release(files: dict[str, tuple[Path, str, float]]) -> None:
    heading("Best CVaR, relative width", "0.1.0", *(f"Tolerance {one:g}" for one in TOLERANCES), "Narrower in its time")
    with release() as before:
        for name, given in files.items():
            theirs = run(before, SCRIPT, *given, math.inf, 1e-3)
            ours = run(HERE, SCRIPT, *given, theirs[0][0] if theirs else 0, *TOLERANCES)
            in_time = [width for seconds, width in ours if theirs and seconds <= theirs[0][0]]
            cells = [_cell(*one) for one in ours] + [""] * (len(TOLERANCES) - len(ours))
            ratio = f"{theirs[0][1] / min(in_time):,.0f}x" if in_time else ""
            row(name, _cell(*theirs[0]) if theirs else "refused", *cells, ratio)


def _timed(model: "refcvar.Model", goal: object) -> tuple["refcvar.Solution", str]:
    start = time.perf_counter()
    best = refcvar.solve(model, goal)
    seconds = time.perf_counter() - start
    return best, best.status if best.lower is None else _cell(seconds, (best.upper - best.lower) / best.upper)


def _by_goal(files: dict[str, tuple[Path, str, float]]) -> None:
    """A bound lies midway between the least risk and the risk-neutral policy's. The threshold is the best CVaR's nu."""
    heading("Default tolerance", "Best CVaR", "Mean under a CVaR", "Mean under a chance", "Best chance")
    for name, (path, option, value) in files.items():
        model = refcvar.load(path, **{option: value})
        safest, first = _timed(model, refcvar.BestCVaR(confidence=CONFIDENCE))
        surest, last = _timed(model, refcvar.BestChance(threshold=(threshold := round(safest.nu, 2))))
        cells = []
        for least, kind, given, slack in (
            (safest, refcvar.CVaR, {"confidence": CONFIDENCE}, 3 * safest.risk),
            (surest, refcvar.Chance, {"threshold": threshold}, 1),
        ):
            neutral = refcvar.solve(model, kind(**given, bound=slack)).risk
            cells.append(_timed(model, kind(**given, bound=round((least.risk + neutral) / 2, 4)))[1])
        row(name, first, *cells, last)


def main(*, quick: bool = False) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files = {}
        for states, option, value in [(10, "discount", 0.5)] if quick else MODELS:
            write_model(path := Path(folder) / f"{states}.csv", states)
            files[f"{states:,} states, {option} {value}"] = path, option, value
        if not quick:
            _beside_the_release(files)
        _by_goal(files)
