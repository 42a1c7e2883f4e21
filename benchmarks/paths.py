"""The best chance of arriving within a budget, beside Storm's `Pmax=? [F{"cost"}<t "goal"]`."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np

import refcvar
from benchmarks.peers.storm import prepare_reaching
from benchmarks.timing import fastest, heading, row
from dp.model import Model
from dp.model.build import from_columns

ACTIONS, OUTCOMES, BUDGET = 4, 3, 300
Family = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray, np.ndarray]]


def _anywhere(rng: np.random.Generator, states: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The next states and probabilities of each `[state, action, outcome]`, and each action's cost."""
    after, arriving = rng.integers(states, size=(states, ACTIONS, OUTCOMES)), rng.uniform(0, 0.02, (states, ACTIONS, 1))
    after[..., 0], others = states, rng.dirichlet(np.ones(OUTCOMES - 1), (states, ACTIONS))
    return after, np.concatenate([arriving, (1 - arriving) * others], axis=2), rng.integers(1, 6, (states, ACTIONS))


def _corridor(rng: np.random.Generator, states: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Moves go mostly forwards."""
    moves = rng.integers(-states // 100, states // 50, (states, ACTIONS, OUTCOMES))
    costs = rng.integers(1, 8, (states, ACTIONS))
    after = (np.arange(states)[:, None, None] + moves).clip(0, states)
    return after, rng.dirichlet(np.ones(OUTCOMES), (states, ACTIONS)), costs


def _grid(rng: np.random.Generator, states: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From corner to corner, slipping to either side."""
    side, turns = math.isqrt(states), (np.arange(ACTIONS)[:, None] + [0, 1, -1]) % 4
    y, x = (part[:, None, None] for part in np.divmod(np.arange(states), side))
    after = (y + np.array([1, 0, -1, 0])[turns]).clip(0, side - 1) * side
    after += (x + np.array([0, 1, 0, -1])[turns]).clip(0, side - 1)
    after[-1] = states
    return after, np.broadcast_to([0.8, 0.1, 0.1], after.shape), rng.choice([1, 1, 1, 3], (states, ACTIONS))


FAMILIES: dict[str, Family] = {"moves go anywhere": _anywhere, "corridor": _corridor, "slippery grid": _grid}


def random_model(family: Family, states: int, seed: int = 0) -> Model:
    after, probability, cost = family(np.random.default_rng(seed), states)
    state, action, _ = (index.ravel() for index in np.indices(after.shape))
    numbers = probability.ravel(), cost.repeat(OUTCOMES).astype(float)
    return from_columns(range(states + 1), range(ACTIONS), state, action, after.ravel(), *numbers).with_options()


def main(quick: bool = False) -> None:
    heading("Model", "States", "Best chance", "refcvar", "Storm", "Ratio", "Difference")
    for name, family in FAMILIES.items():
        model, goal = random_model(family, 400 if quick else 10_000), refcvar.BestChance(threshold=BUDGET)
        # A copy has worked nothing out yet.
        ours, risk = fastest(lambda model=model, goal=goal: refcvar.solve(dataclasses.replace(model), goal).risk)
        theirs, chance = fastest(prepare_reaching(model, BUDGET))
        figures = f"{ours:.3f} s", f"{theirs:.3f} s", f"{theirs / ours:.1f}x", f"{abs(1 - risk - chance):.0e}"
        row(name, f"{len(model.states) - 1:,}", f"{1 - risk:.6f}", *figures)
