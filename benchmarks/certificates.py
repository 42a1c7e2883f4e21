"""Writing a certificate and checking it, beside release 0.1.0."""

import tempfile
from pathlib import Path

import refcvar
from benchmarks.features import write_model
from benchmarks.release import HERE, release, run
from benchmarks.timing import heading, row

_SCRIPT = """
import json, os, sys, time, refcvar
source, horizon, bound, path = sys.argv[1:]
for warm_up in "two-arm", "stopping", "gridworld:size=4":
    refcvar.certify(refcvar.load(warm_up))
model = refcvar.load(source, horizon=int(horizon)) if horizon else refcvar.load(source)
goal = refcvar.CVaR(confidence=0.9, bound=bound) if bound else None
start = time.perf_counter()
refcvar.certify(model, goal, path)
written = time.perf_counter()
optimum = refcvar.verify(path)["optimum"]
print(json.dumps([written - start, time.perf_counter() - written, os.path.getsize(path), optimum]))
"""


def _random(folder: Path, states: int, horizon: int) -> tuple[Path, int, float]:
    """Its bound lies midway between the least CVaR and that of the risk-neutral policy."""
    write_model(path := folder / f"{states}.csv", states)
    model = refcvar.load(path, horizon=horizon)
    ends = refcvar.solve(model, refcvar.BestCVaR(confidence=0.9)).risk, refcvar.solve(model).evaluation.law.cvar(0.9)
    return path, horizon, round(sum(ends) / 2, 3)


def main(quick: bool = False) -> None:
    heading("Model", "0.1.0: write", "Check", "Now: write", "Check", "Ratio", "File")
    with tempfile.TemporaryDirectory() as name, release() as old:
        folder, states = Path(name), 20 if quick else 200
        problems = {"`betting`": ("betting", "", ""), f"{states} states, 20 steps": _random(folder, states, 20)}
        for title, problem in (problems if quick else {"`ads`": ("ads", "", "")} | problems).items():
            before, now = (run(source, _SCRIPT, *problem, folder / "proof.json") for source in (old, HERE))
            assert before[3] == now[3], "the two releases prove the same optimum"
            times = (f"{seconds:.2f} s" for seconds in (*before[:2], *now[:2]))
            row(title, *times, f"{sum(before[:2]) / sum(now[:2]):.1f}x", f"{now[2] / 1000:,.0f} kB")
        path, horizon, bound = _random(folder, 20 if quick else 400, 30)
        now = run(HERE, _SCRIPT, path, horizon, bound, folder / "proof.json")
        triples = len(refcvar.load(path, horizon=horizon).states) * horizon * bound
        row(f"{triples:.2g} triples", "", "", f"{now[0]:.2f} s", f"{now[1]:.2f} s", "", f"{now[2] / 1000:,.0f} kB")
