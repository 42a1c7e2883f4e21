"""Learning from real observations: our learner beside the best of the paper's, at the same budget."""

import argparse
import contextlib
import functools
import itertools
import time
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import joblib
import numpy as np

import refcvar
from benchmarks.continuous.problems import PROBLEMS
from benchmarks.continuous.rollouts import EPISODES, outcome
from benchmarks.continuous.simulator import ContinuousSimulator
from benchmarks.timing import heading, row
from dp.goals import Chance, CVaR
from dp.model import Model
from dp.policy import Policy
from refcvar.grading.figure import weakest
from refcvar.grading.measuring import measure
from refcvar.grading.scoring import Score, Yardstick
from refcvar.learners import ALGORITHMS
from refcvar.report.tables import MARKS
from refcvar.simulators.base import Simulator
from refcvar.simulators.compiled import CompiledSimulator
from refcvar.simulators.from_model import as_simulator

STEPS, JITTER = 1_000_000, 0.05
_BUILT_IN_STEPS = {"stopping": STEPS, "gridworld": STEPS, "ads": 5 * STEPS}
BUDGETS = dict.fromkeys(PROBLEMS, STEPS) | {
    name + ending: steps for name, steps in _BUILT_IN_STEPS.items() for ending in ("", "-jitter")
}
# Their thousands of features make a million episodes take half an hour, and their scores need no such precision.
_RIVAL_EPISODES = 20_000
_TIMED_STEPS, _COMPILING_STEPS = 50_000, 10_000


class Result(NamedTuple):
    score: Score
    meets_bound: bool
    seconds: float
    own_seconds: float


@functools.cache
def yardstick(name: str) -> Yardstick:
    model = refcvar.load(name.removesuffix("-jitter"))
    return Yardstick.of(refcvar.observed(model, jitter=JITTER if name.endswith("-jitter") else 0))


def goal_of(name: str) -> CVaR | Chance:
    return PROBLEMS[name].goal if name in PROBLEMS else yardstick(name).goal


def problem_of(name: str) -> Model | Simulator:
    return ContinuousSimulator(PROBLEMS[name]) if name in PROBLEMS else yardstick(name).model


@functools.cache
def seconds_a_step(name: str) -> float:
    """The simulator's, in uniform play. A compiled one runs inside the learner's loop, and counts as the learner's."""
    simulator, rng = as_simulator(problem_of(name)), np.random.default_rng(0)
    if isinstance(simulator, CompiledSimulator):
        return 0.0
    actions, left = rng.integers(simulator.actions, size=_TIMED_STEPS).tolist(), 0
    start = time.perf_counter()
    for action in actions:
        if not left:
            simulator.reset(rng)
            left = simulator.episode_limit
        # Action 0 is always legal here.
        ended = simulator.step(action if name in PROBLEMS or simulator.legal()[action] else 0).ended
        left = 0 if ended else left - 1
    return (time.perf_counter() - start) / _TIMED_STEPS


@functools.cache
def compile_kernels(name: str, algorithm: str) -> None:
    with contextlib.suppress(refcvar.InputError):  # It may refuse so few steps.
        refcvar.learn(problem_of(name), goal_of(name), algorithm=algorithm, steps=_COMPILING_STEPS)


def graded(name: str, policy: Policy, seed: int, episodes: int) -> tuple[Score, bool]:
    if name in PROBLEMS:
        played = outcome(problem := PROBLEMS[name], policy, episodes, seed)
        return played.score(problem), played.breach(problem) <= 0
    stick = yardstick(name)
    measured = measure(stick.model, policy, [stick.goal], stick.effort)
    breach = stick.goal.constraint("", stick.model.constraint_sign).excess(measured.risk(stick.goal).value)
    return stick.score_measured(measured), breach <= 0


def one_run(name: str, algorithm: str, seed: int, steps: float | None, episodes: int) -> Result:
    start = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=refcvar.BoundWarning):  # The table says so.
        run = refcvar.learn(
            problem_of(name), goal_of(name), algorithm=algorithm, steps=steps or BUDGETS[name], seed=seed
        )
    seconds = time.perf_counter() - start
    return Result(*graded(name, run.policy, seed, episodes), seconds, seconds - run.steps * seconds_a_step(name))


def timed_run(name: str, algorithm: str, seed: int, steps: float | None, episodes: int) -> Result:
    compile_kernels(name, algorithm)
    return one_run(name, algorithm, seed, steps, episodes)


def rival_run(name: str, algorithm: str, seed: int, steps: float | None, episodes: int) -> Result | None:
    """None if it is refused, as a policy gradient is when the budget cannot fill one batch."""
    try:
        return one_run(name, algorithm, seed, steps, min(episodes, _RIVAL_EPISODES))
    except refcvar.InputError:
        return None


def median_score(results: Sequence[Result]) -> float:
    return float(np.median([one.score for one in results]))


def score_text(results: Sequence[Result]) -> str:
    return f"{median_score(results):.4f}{MARKS[weakest(one.score.method for one in results)]}"


def parsed(arguments: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks observations", description=__doc__)
    paper = [name for name, algorithm in ALGORITHMS.items() if algorithm.from_paper]
    parser.add_argument("--problems", nargs="+", choices=BUDGETS, default=list(BUDGETS))
    parser.add_argument("--learner", default="fitted-q", help="default: %(default)s")
    parser.add_argument("--seeds", type=int, default=10, help="of the learner (default: 10)")
    parser.add_argument("--rivals", nargs="*", choices=paper, default=paper, help="default: all that take the goal")
    parser.add_argument("--rival-seeds", type=int, default=3, help="default: 3")
    parser.add_argument("--steps", type=float, help="default: 1e6, and 5e6 on ads")
    parser.add_argument("--episodes", type=float, default=EPISODES, help="behind an estimated score (default: 1e6)")
    parser.add_argument("--jobs", type=int, default=2, help="runs at once (default: 2)")
    options = parser.parse_args(arguments)
    if options.seeds and options.learner not in ALGORITHMS:
        parser.error(f"there is no learner {options.learner!r}; choose from {', '.join(ALGORITHMS)}")
    return options


def main(arguments: Sequence[str] = ()) -> None:
    options = parsed(arguments)
    print("A score with ~ is an estimate from rollouts, as is whether its run meets the bound. Seconds are medians.")
    heading("Problem", "Steps", f"`{options.learner}`", "Meets the bound", "Seconds", "Its own", "The paper's best")
    with joblib.Parallel(options.jobs) as parallel:
        for name in options.problems:
            rivals = [one for one in options.rivals if isinstance(goal_of(name), ALGORITHMS[one].goals)]
            sizes, count = (options.steps, int(options.episodes)), options.rival_seeds
            runs = [joblib.delayed(timed_run)(name, options.learner, seed, *sizes) for seed in range(options.seeds)]
            runs += [joblib.delayed(rival_run)(name, one, seed, *sizes) for one in rivals for seed in range(count)]
            results = iter(parallel(runs))
            own = list(itertools.islice(results, options.seeds))
            theirs = {rival: list(itertools.islice(results, count)) for rival in rivals if count}
            row(name, f"{options.steps or BUDGETS[name]:,.0f}", *own_cells(own), best_cell(theirs))


def own_cells(results: Sequence[Result]) -> list[str]:
    if not results:
        return [""] * 4
    seconds = np.median([(one.seconds, one.own_seconds) for one in results], axis=0)
    meeting = f"{sum(one.meets_bound for one in results)} of {len(results)}"
    return [score_text(results), meeting, *(f"{one:.1f}" for one in seconds)]


def best_cell(results: dict[str, list[Result | None]]) -> str:
    finished = {rival: list(filter(None, runs)) for rival, runs in results.items() if all(runs)}
    best = min(finished, key=lambda rival: median_score(finished[rival]), default=None)
    refused = [f"`{rival}` refused" for rival in results if rival not in finished]
    return "; ".join([f"{score_text(finished[best])} `{best}`", *refused] if best else refused)
