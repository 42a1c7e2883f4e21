"""Work out each problem's reference figures on two grids, and play the finer one's optimum on the true dynamics."""

import argparse

import numpy as np

from benchmarks.continuous.grid import Grid
from benchmarks.continuous.problems import PROBLEMS
from benchmarks.continuous.rollouts import outcome
from benchmarks.timing import heading, row

parser = argparse.ArgumentParser(prog="python -m benchmarks.continuous", description=__doc__)
parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
parser.add_argument("--fineness", nargs=2, type=float, default=(2, 3), help="of the two grids (default: 2 3)")
arguments = parser.parse_args()

heading("Problem", "Optimum, mean span, risk span", "Less the coarser grid's, in spans", "Played: shortfall, breach")
for name in arguments.problems:
    problem = PROBLEMS[name]
    coarse_grid, grid = (Grid(problem, fineness) for fineness in arguments.fineness)
    (coarse, _), (fine, policy) = coarse_grid.solved(), grid.solved()
    change = np.subtract(fine, coarse) / [fine.mean_span, fine.mean_span, fine.risk_span]
    played = outcome(problem, grid.on_observations(policy))
    shortfall = problem.objective_sign * (played.mean - fine.optimum) / fine.mean_span
    figures = ", ".join(f"{one:.6g}" for one in fine), ", ".join(f"{one:.4f}" for one in change)
    row(name, *figures, f"~{shortfall:.4f}, ~{played.breach(problem) / fine.risk_span:.4f}")
