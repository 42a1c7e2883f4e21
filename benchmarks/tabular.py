"""The scores of q-learning and plug-in over ten seeds, on the built-ins and on random models."""

import itertools
import time
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

import refcvar
from benchmarks.timing import heading, row
from dp.model import Model
from refcvar.grading.scoring import NoScoreError, Yardstick
from refcvar.problems import PROBLEMS

SEEDS, RANDOM_MODELS, FIRST_MODEL = range(10), 20, 3000


def random_model(seed: int) -> Model:
    """3 to 14 states with cycles, 2 to 4 actions, 1 to 4 outcomes, whole or decimal costs, a horizon of 3 to 6."""
    rng, rows = np.random.default_rng(seed), []
    states, parts, lowest = rng.integers(3, 15), int(rng.choice([1, 1, 10])), rng.choice([0, 0, -2])
    for state in range(states):
        for action in range(rng.integers(2, 5)):
            weights = rng.integers(1, 20, rng.integers(1, 5)).tolist()
            for weight in weights:
                costs = (
                    Fraction(int(rng.integers(low * parts, high * parts)), parts)
                    for low, high in ((0, 10), (lowest, 6))
                )
                rows.append((state, action, int(rng.integers(states + 1)), Fraction(weight, sum(weights)), *costs))
    return refcvar.from_outcomes(rows, horizon=int(rng.integers(3, 7)), discount=float(rng.choice([1, 1, 0.9])))


def random_yardsticks() -> Iterator[Yardstick]:
    """CVaR and chance goals in turn, midway between the safest and the neutral policy. A threshold is an atom."""
    for seed in itertools.count(FIRST_MODEL):
        model = random_model(seed)
        law = refcvar.solve(model).evaluation.law
        if seed % 2:
            least = refcvar.solve(model, refcvar.BestCVaR(confidence=0.9)).risk
            goal = refcvar.CVaR(confidence=0.9, bound=(least + law.cvar(0.9)) / 2)
        else:
            threshold = law.atoms.fraction(int(np.searchsorted(law.values, law.var(0.75))))
            least = refcvar.solve(model, refcvar.Chance(threshold=threshold, bound=0)).risk
            goal = refcvar.Chance(threshold=threshold, bound=(least + law.tail_probability(threshold)) / 2)
        try:
            yield Yardstick.of(model, goal)
        except NoScoreError:
            continue


def measured(yardstick: Yardstick, algorithm: str, steps: float) -> tuple[float, float, float]:
    """The median score, the second worst, and the median time."""
    scores, times = [], []
    for seed in SEEDS:
        start = time.perf_counter()
        run = refcvar.learn(yardstick.model, yardstick.goal, algorithm=algorithm, steps=steps, seed=seed)
        times.append(time.perf_counter() - start)
        scores.append(yardstick.score(run.policy))
    return float(np.median(scores)), sorted(scores)[-2], float(np.median(times))


def main() -> None:
    cases = {name: [Yardstick.of(refcvar.load(name))] for name in ("two-arm", "stopping", "betting", "gridworld")}
    cases["stopping, chance"] = [Yardstick.of(refcvar.load("stopping"), PROBLEMS["stopping"].chance)]
    cases[f"worst of {RANDOM_MODELS} random models"] = list(itertools.islice(random_yardsticks(), RANDOM_MODELS))
    heading("Problem", "Learner", "Median at 5e6", "Median at 2e7", "9th of 10 at 2e7", "Seconds at 2e7")
    for (name, yardsticks), algorithm in itertools.product(cases.items(), ("plug-in", "q-learning")):
        small, large = (np.max([measured(one, algorithm, steps) for one in yardsticks], axis=0) for steps in (5e6, 2e7))
        row(name, f"`{algorithm}`", f"{small[0]:.4f}", f"{large[0]:.4f}", f"{large[1]:.4f}", f"{large[2]:.1f}")
