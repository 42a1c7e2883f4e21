"""The public PRISM, JANI and DRN case studies: `python -m benchmarks.case_studies FOLDER`.

docs/case-studies.md says where the files come from.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import refcvar
from benchmarks.timing import fastest, heading, row


class Case(NamedTuple):
    """The goal is the best CVaR at `confidence`, or with none the least mean."""

    file: str
    cost: str
    target: str
    constants: str = ""
    confidence: float | None = None


LARGEST = Case("csma.3-4.prism", "time", "all_delivered")
CASES = (
    Case("haddad-monmege.pm", "steps", "Done", "N=20,p=0.7"),
    Case("two_dice.drn", "coinflips", "done"),
    Case("consensus.2.jani", "steps", "finished", "K=2"),
    Case("consensus.2.prism", "steps", "finished", "K=16"),
    Case("wlan.0.prism", "time", "s1=12 & s2=12", "COL=0"),
    LARGEST,
    Case("mud_nails.prism", "", "goal", confidence=0.7),
    Case("gridmap_10_10.prism", "", "goal", confidence=0.7),
    Case("gridworld.nm", "steps", "station", "xm=32,ym=4,jx_min=14,jx_max=18,jy_min=1,jy_max=5,jr=0.1,fr=0", 0.9),
    Case("gridmap_150_3918.prism", "", "goal", confidence=0.8),
    Case("wlan2.nm", "", "goal", "TRANS_TIME_MAX=315", 0.9),
    Case("firewire.nm", "", "goal", "delay=30,fast=0.1", 0.9),
)
_STORM = """import sys, stormpy
program = stormpy.parse_prism_program(sys.argv[1])
query = stormpy.parse_property(sys.argv[2], program)
model = stormpy.build_model(program, query)
print(stormpy.model_checking(model, query, only_initial_states=True).get_value(model.initial_states[0]))"""
_OURS = "import sys; from refcvar.cli import main; sys.exit(main())"
_ROUNDS = 3


def measure(case: Case, folder: Path) -> None:
    options = {"cost": case.cost, "target": case.target, "constants": case.constants}
    goal = refcvar.BestCVaR(confidence=case.confidence) if case.confidence else refcvar.Neutral()
    loading, model = fastest(lambda: refcvar.load(folder / case.file, **options))
    # A fresh copy each time, since a model keeps what it has worked out about itself.
    solving, answer = fastest(lambda: refcvar.solve(model.with_options(), goal).value)
    name = f"Best CVaR at {case.confidence}" if case.confidence else "Least mean"
    row(f"`{case.file}`", f"{len(model.states):,}", name, f"{answer:.9g}", f"{loading:.2f} s", f"{solving:.2f} s")


def against_storm(case: Case, folder: Path) -> None:
    """Each tool in a fresh process, taking turns, from its start to the figure that it prints."""
    path, query = str(folder / case.file), f'R{{"{case.cost}"}}min=? [F "{case.target}"]'
    ours = [_OURS, "solve", path, "--cost", case.cost, "--target", case.target, "--json"]
    rounds = [(_timed([_STORM, path, query]), _timed(ours)) for _ in range(_ROUNDS)]
    (storm_time, storm_output), (our_time, our_output) = map(min, zip(*rounds, strict=True))
    heading(f"`{case.file}`", "Answer", "File to answer", "Ratio")
    row("Storm", f"{float(storm_output.split()[-1]):.9g}", f"{storm_time:.1f} s", "1")
    row("refcvar", f"{json.loads(our_output)['mean']:.9g}", f"{our_time:.1f} s", f"{our_time / storm_time:.2f}")


def _timed(program: list[str]) -> tuple[float, str]:
    start = time.perf_counter()
    output = subprocess.run([sys.executable, "-c", *program], stdout=subprocess.PIPE, text=True, check=True).stdout
    return time.perf_counter() - start, output


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.case_studies", description=__doc__)
    parser.add_argument("folder", type=Path, help="where the public files are")
    parser.add_argument("--only", choices=("table", "storm"), help="just the table, or just the comparison with Storm")
    arguments = parser.parse_args()
    if missing := [case.file for case in CASES if not (arguments.folder / case.file).is_file()]:
        parser.error(f"{arguments.folder} lacks {', '.join(missing)}")
    if arguments.only != "storm":
        heading("Model", "States", "Goal", "Answer", "Load", "Solve")
        for case in CASES:
            measure(case, arguments.folder)
    if arguments.only != "table":
        against_storm(LARGEST, arguments.folder)


if __name__ == "__main__":
    main()
