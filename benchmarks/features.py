"""Each feature, from Python and from the shell, on a random model of the usual size and of ten times that."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import refcvar
from benchmarks.timing import fastest, heading, row

HORIZON = 10


def write_model(path: Path, states: int) -> None:
    """Four actions with three outcomes each, and whole costs from 0 to 9."""
    rng, lines = np.random.default_rng(states), ["state,action,next_state,probability,cost"]
    for state, action in np.ndindex(states, 4):
        for percent in 1 + rng.multinomial(97, rng.dirichlet(np.ones(3))):
            lines.append(f"s{state},a{action},s{rng.integers(states)},{percent / 100},{rng.integers(10)}")
    path.write_text("\n".join(lines))


def uniform(env: Any, goal: object, steps: int, seed: int) -> Iterator[Any]:
    """A learner that learns nothing, so that only the environment and the grading are timed."""
    envs, rng = env.vector(1000), np.random.default_rng(seed)
    envs.reset()
    for tenth in range(1, 11):
        while env.steps_taken < tenth * steps / 10:
            envs.step(rng.integers(4, size=1000))
        yield np.full((len(env.model.states), 4), 0.25)


def shell(*arguments: object) -> float:
    """The best of two runs in a new process, or one if it is long."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < 4:
        start = time.perf_counter()
        done = subprocess.run([sys.executable, "-m", "refcvar", *map(str, arguments)], capture_output=True, check=False)
        assert done.returncode in (0, 1), done.stderr
        times.append(time.perf_counter() - start)
    return min(times)


def timings(folder: Path, states: int) -> dict[str, tuple[float, float | None]]:
    path, saved, proof = folder / "model.csv", folder / "policy.csv", folder / "proof.json"
    write_model(path, states)
    model = refcvar.load(path, horizon=HORIZON)
    ends = refcvar.solve(model, refcvar.BestCVaR(confidence=0.9)).risk, refcvar.solve(model).evaluation.law.cvar(0.9)
    goal = refcvar.CVaR(confidence=0.9, bound=round(sum(ends) / 2, 3))
    policy = refcvar.solve(model, goal).policy
    refcvar.save_policy(model, policy, saved)
    problem = path, "--horizon", HORIZON, "--cvar", goal.bound, "--confidence", 0.9
    features = {
        "load": (lambda: refcvar.load(path, horizon=HORIZON), None),
        "solve": (lambda: refcvar.solve(model, goal).mean, ("solve", *problem)),
        "evaluate": (lambda: refcvar.evaluate(model, policy), None),
        "grade a saved policy": (lambda: refcvar.grade(model, goal, saved), ("grade", *problem, "--policy", saved)),
        "learn, 2e7 steps": (lambda: refcvar.learn(model, goal), ("learn", *problem)),
        "frontier (with its plot in the shell)": (
            lambda: refcvar.frontier(model, goal), ("frontier", *problem, "--out", folder / "frontier"),
        ),
        "fitted-q, 2e7 steps": (
            lambda: refcvar.learn(model, goal, algorithm="fitted-q"), ("learn", *problem, "--algorithm", "fitted-q"),
        ),
        "compare your learner, 10 checkpoints": (
            lambda: refcvar.compare(model, goal, learners={"uniform": uniform}),
            ("compare", *problem, "--learner", "benchmarks.features:uniform", "--out", folder / "compared"),
        ),
        "check a critic": (lambda: refcvar.check_critic(model, policy, v=lambda step, state, spent: spent).error, None),
        "plot a policy": (
            lambda: refcvar.plot_policy(model, policy).figure.savefig(folder / "policy.png"),
            ("solve", *problem, "--plot", folder / "policy.png"),
        ),
        "certify": (lambda: refcvar.certify(model, goal, proof), ("solve", *problem, "--certificate", proof)),
        "verify": (lambda: refcvar.verify(proof), ("verify", proof)),
    }  # fmt: skip
    return {name: (fastest(call, 0.2)[0], command and shell(*command)) for name, (call, command) in features.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        usual, large = (timings(folder, states) for states in (100, 1000))
        heading("Seconds", "100 states, Python", "Shell", "1,000 states, Python", "Shell")
        for feature in usual:
            row(feature, *("" if time is None else f"{time:.2g}" for time in (*usual[feature], *large[feature])))
        write_model(folder / "million.csv", 83_334)
        long_stopping = "solve", "stopping", "--horizon", 100
        stopping = refcvar.load("stopping")
        heading("Job", "Seconds")
        row("`refcvar --help`", f"{shell('--help'):.2g}")
        row("`refcvar solve two-arm`", f"{shell('solve', 'two-arm'):.2g}")
        row("`refcvar solve stopping --horizon 100`", f"{shell(*long_stopping):.2g}")
        row("Solve `stopping` in Python", f"{fastest(lambda: refcvar.solve(stopping).mean)[0]:.2g}")
        row("Load a million rows", f"{fastest(lambda: refcvar.load(folder / 'million.csv', horizon=5))[0]:.2g}")
