"""How often q-learning and plug-in meet their bounds, and their scores, on the built-ins and on random models."""

import itertools
import warnings
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

import refcvar
from benchmarks.timing import heading, row
from dp.model import Model
from refcvar.grading.measuring import measure
from refcvar.grading.scoring import NoScoreError, Yardstick
from refcvar.problems import PROBLEMS

BUILT_INS = "two-arm", "stopping", "betting", "gridworld", "climb", "ads"
STEPS, RANDOM_MODELS, FIRST_MODEL = 2e7, 20, 7000
# With the default margin, and with none.
SEEDS = {"plug-in": (10, 5), "q-learning": (5, 3)}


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


def measured(yardstick: Yardstick, algorithm: str, seeds: int, **settings: float) -> tuple[int, float]:
    """How many runs meet the bound, and their median score."""
    model, goal, met, scores = yardstick.model, yardstick.goal, 0, []
    for seed in range(seeds):
        run = refcvar.learn(model, goal, algorithm=algorithm, steps=STEPS, seed=seed, **settings)
        figures = measure(model, run.policy, [goal], yardstick.effort)
        met += figures.risk(goal).meets(goal.constraint("", model.constraint_sign)) is True
        scores.append(yardstick.score_measured(figures))
    return met, float(np.median(scores))


def summary(yardsticks: list[Yardstick], algorithm: str, seeds: int, **settings: float) -> tuple[str, str]:
    met, medians = zip(*(measured(one, algorithm, seeds, **settings) for one in yardsticks), strict=True)
    fewest = f", fewest {min(met)} of {seeds}" * (len(met) > 1)
    return f"{sum(met)} of {seeds * len(met)}{fewest}", f"{max(medians):.4f}"


def main() -> None:
    warnings.simplefilter("ignore", refcvar.BoundWarning)
    cases = {}
    for name in BUILT_INS:
        model = refcvar.load(name)
        cases |= {name: [Yardstick.of(model)], f"{name}, chance": [Yardstick.of(model, PROBLEMS[name].chance)]}
    cases[f"{RANDOM_MODELS} random models"] = list(itertools.islice(random_yardsticks(), RANDOM_MODELS))
    heading("Problem", "Learner", "Runs that meet the bound", "Median score", "Runs, `margin=0`", "Score, `margin=0`")
    for (name, yardsticks), (algorithm, (seeds, aiming)) in itertools.product(cases.items(), SEEDS.items()):
        row(
            name,
            f"`{algorithm}`",
            *summary(yardsticks, algorithm, seeds),
            *summary(yardsticks, algorithm, aiming, margin=0),
        )
