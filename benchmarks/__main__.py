import argparse
import importlib

BENCHMARKS = ("rollouts", "actor_critic")

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time refcvar beside its peers.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(BENCHMARKS)}; all by default")
names = parser.parse_args().names or BENCHMARKS
for unknown in set(names) - set(BENCHMARKS):
    parser.error(f"there is no benchmark {unknown!r}")
for name in names:
    importlib.import_module(f"benchmarks.{name}").main()
