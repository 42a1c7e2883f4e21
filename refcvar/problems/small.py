"""Two small problems with a trade-off between mean and tail."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from dp.errors import TooLargeError
from dp.goals import CVaR
from dp.model import Model
from dp.model.build import from_outcomes
from dp.numerics.exact import whole

MAX_ROUNDS = 300


def two_arm() -> Model:
    """Playing risky with probability `q` has mean `2 - q` and, at confidence 0.8, CVaR `min(2 + 4q, 10 - 5q)`."""
    rows = [("start", "safe", "end", 1, 2), ("start", "risky", "end", 0.9, 0), ("start", "risky", "end", 0.1, 10)]
    return dataclasses.replace(from_outcomes(rows, name="two-arm"), default_goal=CVaR(confidence=0.8, bound=4))


def betting(*, horizon: int = 10) -> Model:
    """The betting game of Rigter, Duckworth, Lacerda and Hawes (2022), with `horizon` rounds.

    Start with 5. A stake of up to 5 is won (0.70), won tenfold (0.05) or lost (0.25). Money is capped at 100, and the
    only cost is 100 less the final money. A state is `(round, money)`, and those are its observations.
    """
    rounds, cap = whole(horizon, "horizon"), 100
    if rounds > MAX_ROUNDS:
        raise TooLargeError(f"horizon is {rounds}; the betting game allows {MAX_ROUNDS} at most")

    def rows() -> Iterator[tuple[Any, ...]]:
        purses = {5}
        for played in range(rounds):
            held, purses = sorted(purses), set()
            for money in held:
                for stake in range(min(5, money) + 1):
                    for gain, probability in ((1, 0.7), (10, 0.05), (-1, 0.25)) if stake else ((0, 1),):
                        after = min(cap, money + gain * stake)
                        purses.add(after)
                        cost = cap - after if played + 1 == rounds else 0
                        yield (played, money), stake, (played + 1, after), probability, cost

    model = from_outcomes(rows(), name="betting")
    observations = np.array(model.states, float)
    return dataclasses.replace(model, default_goal=CVaR(confidence=0.8, bound=95), observations=observations)
