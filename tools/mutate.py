"""Mutation testing on a copy of a commit: python -m tools.mutate RESULTS [FILE ...]. See docs/mutation.md."""

import argparse
import gc
import hashlib
import importlib
import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import hypothesis
import numba
import pytest

from tools import plain_lanes
from tools.mutants import Mutant, mutants_of, replacement
from tools.targets import ALWAYS_COMPILED, NAMED, NEED_COMPILER, TARGETS

PRELOADED = ["scipy.optimize", "scipy.stats", "scipy.sparse.csgraph", "hypothesis.strategies", "numpy.random"]
MEMORY_LIMIT = 4 << 30


class Recorder:
    """A pytest plugin that runs the likeliest killers first, and notes each test's CPU time and the one that fails."""

    def __init__(self, rank: Callable[[str], Any]) -> None:
        self.rank, self.killer, self.seconds = rank, "import", dict[str, float]()

    def pytest_sessionstart(self) -> None:
        hypothesis.settings.load_profile("mutants")

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items.sort(key=lambda item: self.rank(item.nodeid))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Any:
        self.killer, start = item.nodeid, time.process_time()
        result = yield
        self.seconds[item.nodeid] = time.process_time() - start
        return result


def run_tests(path: str, rank: Callable[[str], Any], cpu_seconds: int) -> tuple[str | None, dict[str, float]]:
    """In a fork, which has yet to import the project. Returns what killed it, if anything, and each test's time."""
    if (child := os.fork()) == 0:
        try:
            _test_in_child(path, Recorder(rank), cpu_seconds)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if status == -signal.SIGKILL:  # The kernel sends this at the hard limit.
        return "time limit", {}
    if status in (-signal.SIGSEGV, -signal.SIGABRT, -signal.SIGBUS):  # Compiled kernels do not check their indices.
        return "crash", {}
    if status:
        sys.exit(f"the tests of {path} ended with status {status}:\n{Path('pytest.log').read_text()}")
    killer, seconds = json.loads(Path("outcome.json").read_text())
    return killer, seconds


def _test_in_child(path: str, recorder: Recorder, cpu_seconds: int) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))
    with Path("pytest.log").open("w") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    if path not in NEED_COMPILER:
        _run_kernels_as_python()
    options = "-x --assert=plain --tb=native -p no:cacheprovider -p no:warnings "
    failed = pytest.main(shlex.split(options + TARGETS[path]), [recorder])
    loaded = sys.modules.get(path.removesuffix(".py").replace("/", "."))
    assert failed or (loaded and Path(str(loaded.__file__)).samefile(path)), "the tests did not import the copy"
    Path("outcome.json").write_text(json.dumps([recorder.killer if failed else None, recorder.seconds]))
    sys.stdout.flush()
    os._exit(0)


def _run_kernels_as_python() -> None:
    """So that no mutant waits for the compiler."""
    importlib.import_module("dp.methods.grid.kernels")  # It needs the real lanes.
    njit = numba.njit
    numba.njit = lambda **options: lambda f: njit(**options)(f) if f.__module__.startswith(ALWAYS_COMPILED) else f
    sys.modules["dp.numerics.lanes"] = plain_lanes


def prepare_to_fork(examples: int) -> None:
    """Pay for the libraries once."""
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    sys.dont_write_bytecode = False
    for name in PRELOADED:
        importlib.import_module(name)
    hypothesis.settings.register_profile(
        "mutants", max_examples=examples, phases=["explicit", "generate"], report_multiple_bugs=False,
        derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck),
    )  # fmt: skip
    numba.njit(lambda: 0)()
    gc.freeze()


def chosen(path: str, sample: int | None, seed: int) -> tuple[list[Mutant], int]:
    """The named mutants and a sample of the others, and how many there are. A hash keeps a sample through edits."""
    source = Path(path).read_bytes()
    named = [replacement(path, source, *change) for file, *change in NAMED if file == path]
    every = sorted(mutants_of(path, source), key=lambda m: hashlib.sha256(f"{seed} {m.name}".encode()).digest())
    return named + sorted(every[:sample]), len(named) + len(every)


def try_mutants(path: str, mutants: list[Mutant], record: Callable[[Mutant, str | None], None]) -> None:
    failure, seconds = run_tests(path, str, 600)
    if failure:
        sys.exit(f"the tests of {path} fail without a mutant:\n{Path('pytest.log').read_text()}")
    source, kills, last = Path(path).read_bytes(), Counter[str | None](), None

    def rank(test: str) -> float:
        return (seconds.get(test, 0) + 0.003) / (0.2 + kills[test] + 10 * (test == last))

    for mutant in mutants:
        _write(path, mutant.applied_to(source))
        killer, _ = run_tests(path, rank, int(2 * sum(seconds.values())) + 5)
        kills[killer] += 1
        last = killer or last
        record(mutant, killer)
    _write(path, source)


def _write(path: str, source: bytes) -> None:
    """Bytecode is stamped to the second, which cannot tell one mutant from the next."""
    Path(path).write_bytes(source)
    Path(importlib.util.cache_from_source(path)).unlink(missing_ok=True)


def mutate(path: str, results: Path, options: argparse.Namespace) -> None:
    """Try the mutants that `results` does not yet show as killed, and print the count."""
    rows = map(json.loads, results.read_text().splitlines())
    killers = {name: killer for file, _, name, killer in rows if file == path}

    def record(mutant: Mutant, killer: str | None) -> None:
        killers[mutant.name] = killer
        with results.open("a") as file:
            print(json.dumps([*mutant[:3], killer]), file=file)
        if killer is None:
            print(f"  survived {path}:{mutant.line} {mutant.name}", flush=True)

    mutants, total = chosen(path, options.sample, options.seed)
    try_mutants(path, [mutant for mutant in mutants if not killers.get(mutant.name)], record)
    print(
        f"{path}: killed {sum(bool(killers[m.name]) for m in mutants)} of {len(mutants)} tried, of {total}", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="a log to add to; mutants that it shows as killed are skipped")
    parser.add_argument("files", nargs="*", default=list(TARGETS), help="source files (default: every target)")
    parser.add_argument("--sample", type=int, help="mutants for each file (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--examples", type=int, default=100, help="for each property; 10 or more")
    parser.add_argument("--revision", default="HEAD")
    options = parser.parse_intermixed_args()
    results = options.results.resolve()
    results.touch()
    archive = subprocess.run(["git", "archive", options.revision], check=True, stdout=subprocess.PIPE).stdout
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        os.chdir(folder)
        sys.path[0] = folder
        prepare_to_fork(options.examples)
        for path in options.files:
            mutate(path, results, options)


if __name__ == "__main__":
    main()
