"""Train two critics of the CVaR Lagrangian from episodes. One has a planted bug, and `check_critic` names it."""

import random
from collections import defaultdict

import numpy as np

import refcvar

ROWS = [
    ("good", "run", "good", 0.7, 0),
    ("good", "run", "worn", 0.3, 1),
    ("worn", "run", "worn", 0.7, 1),
    ("worn", "run", "good", 0.3, 6),
    ("worn", "repair", "good", 1, 3),
]
HORIZON, DISCOUNT, CONFIDENCE, NU, LAM = 4, 0.9, 0.8, 3, 0.5
MODEL = refcvar.from_outcomes(ROWS, horizon=HORIZON, discount=DISCOUNT, name="machine")
GOAL = refcvar.CVaR(confidence=CONFIDENCE, bound=6)
POLICY = {"good": {"run": 1}, "worn": {"run": 0.5, "repair": 0.5}}


def episode(rng):
    """The situations `(step, state, spent)` with the cost of each, and the discounted total."""
    state, spent, steps = "good", 0.0, []
    for step in range(HORIZON):
        rows = [row for row in ROWS if row[0] == state]
        chances = [POLICY[state][action] * probability for _, action, _, probability, _ in rows]
        ((_, _, after, _, cost),) = rng.choices(rows, chances)
        steps.append(((step, MODEL.state_index(state), round(spent, 9)), cost))
        state, spent = after, spent + DISCOUNT**step * cost
    return steps, spent


def train(episodes, *, bug):
    """Every-visit Monte Carlo, in a table."""
    returns = defaultdict(list)
    for steps, total in episodes:
        penalty = LAM * max(total - NU, 0) / (1 - CONFIDENCE)
        to_come = 0.0 if bug else penalty / DISCOUNT**HORIZON  # The bug: an episode's end is worth nothing.
        for situation, cost in reversed(steps):
            to_come = cost + DISCOUNT * to_come
            returns[situation].append(to_come)
    table = {situation: np.mean(seen) for situation, seen in returns.items()}
    return lambda step, state, spent: [
        table.get((step, x, round(s, 9)), 0.0) for x, s in zip(state, spent, strict=True)
    ]


def main(count=30_000, seed=0):
    rng = random.Random(seed)
    episodes = [episode(rng) for _ in range(count)]
    checks = {}
    for name, bug in (("the right critic", False), ("the critic with a bug", True)):
        critic = train(episodes, bug=bug)
        checks[name] = refcvar.check_critic(MODEL, POLICY, GOAL, v=critic, nu=NU, lam=LAM)
        print(f"{name}\n{checks[name]}\n")
    return checks


if __name__ == "__main__":
    main()
