import argparse
import importlib
import sys

BENCHMARKS = (
    "rollouts", "vector", "actor_critic", "tabular", "features", "engine", "goals", "brackets", "paths", "certificates",
)  # fmt: skip

if sys.argv[1:2] == ["observations"]:  # It has options of its own, and is too long to be among the default ones.
    importlib.import_module("benchmarks.observations").main(sys.argv[2:])
    sys.exit()

parser = argparse.ArgumentParser(
    prog="python -m benchmarks",
    description="Time refcvar beside its peers.",
    epilog="`python -m benchmarks observations` scores learners on real observations, and has its own --help.",
)
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default")
parser.add_argument("--quick", action="store_true", help="run the solvers' benchmarks at small sizes, as a check")
arguments = parser.parse_args()
names = arguments.names or BENCHMARKS
for unknown in set(names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {unknown!r}")
for name in names:
    options = {"quick": arguments.quick} if name in ("engine", "goals", "brackets", "paths", "certificates") else {}
    importlib.import_module(f"benchmarks.{name}").main(**options)
