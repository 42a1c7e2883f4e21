"""Each command the first time after installing, when its kernels compile, and the second time."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.timing import heading, row

DELIVERIES = Path(__file__).parents[1] / "examples" / "deliveries.csv"
COMMANDS = {
    "Solve, unrolled": "solve stopping",
    "Solve, on a lattice": "solve gridworld",
    "Solve a file's mean": "solve {file} --horizon 5",
    "Solve, to a bracket": "solve ads --horizon 60",
    "Solve a shortest path": "solve climb",
    "Learn and grade": "learn stopping",
}


def seconds(command: str, cache: str) -> float:
    arguments = [word.format(file=DELIVERIES) for word in command.split()]
    start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
    subprocess.run([sys.executable, "-m", "refcvar", *arguments], capture_output=True, check=True, env=environment)
    return time.perf_counter() - start


def main() -> None:
    heading("Job", "Command", "First, seconds", "Second")
    for job, command in COMMANDS.items():
        with tempfile.TemporaryDirectory() as cache:
            times = [f"{seconds(command, cache):.1f}" for _ in range(2)]
        row(job, f"`{command.format(file=DELIVERIES.name)}`", *times)
