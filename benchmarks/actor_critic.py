"""The cost of one actor-critic step, beside a plain Python loop (table) and a NumPy loop (dense features)."""

import bisect
import itertools
import math
import random

import numpy as np

import refcvar
from benchmarks.timing import fastest, heading, row
from dp.model import Model

CRITIC_STEP, THETA_STEP, THETA_MAX = 0.03, 3e-4, 20.0


def outcome_lists(model: Model) -> list[list[tuple[list[float], list[tuple[int, float]]]]]:
    """For each state and action: cumulative probabilities, and (next state, cost)."""
    t = model.transitions
    spans = [slice(*ends) for ends in itertools.pairwise(t.first_outcome)]
    outcomes = list(zip(t.next_state.tolist(), t.cost.tolist(), strict=True))
    pairs = [(t.probability[span].cumsum()[:-1].tolist(), outcomes[span]) for span in spans]
    return [pairs[first:last] for first, last in itertools.pairwise(t.first_pair)]


def python_table(model: Model, steps: int) -> None:
    """Risk-neutral Algorithm 2 on lists, which are faster than arrays at this size."""
    moves, gamma, horizon = outcome_lists(model), float(model.discount), model.longest_episode
    start, stride = int(model.start_states[0]), len(moves) * model.clocked
    theta = [[0.0] * len(pairs) for _ in range(horizon if stride else 1) for pairs in moves]
    v, state, k, weight = [0.0] * len(theta), start, 0, 1.0
    for _ in range(steps):
        here = k * stride + state
        top = max(theta[here])
        odds = [math.exp(logit - top) for logit in theta[here]]
        total = sum(odds)
        action = bisect.bisect(list(itertools.accumulate(odds[:-1])), random.random() * total)
        cumulative, outcomes = moves[state][action]
        state, cost = outcomes[bisect.bisect(cumulative, random.random())]
        ended = not moves[state] or k + 1 == horizon
        td = cost + (0.0 if ended else gamma * v[(k + 1) * stride + state]) - v[here]
        v[here] += CRITIC_STEP * td
        for b, odd in enumerate(odds):
            moved = theta[here][b] - THETA_STEP * weight * td * ((b == action) - odd / total)
            theta[here][b] = max(-THETA_MAX, min(THETA_MAX, moved))
        state, k, weight = (start, 0, 1.0) if ended else (state, k + 1, weight * gamma)


def numpy_dense(model: Model, size: int, steps: int) -> None:
    """The same with dense features, which are cached for each state as ours are."""
    moves, gamma, horizon = outcome_lists(model), float(model.discount), model.longest_episode
    start, stride = int(model.start_states[0]), len(moves) * model.clocked
    features = np.random.default_rng(0).random((len(moves) * (horizon + 1 if stride else 1), size)) / size**0.5
    theta, v, state, k, weight = np.zeros((len(model.actions), size)), np.zeros(size), start, 0, 1.0
    for _ in range(steps):
        phi, legal = features[k * stride + state], theta[: len(moves[state])]
        logits = legal @ phi
        mu = np.exp(logits - logits.max())
        mu /= mu.sum()
        action = int(mu.cumsum()[:-1].searchsorted(random.random()))
        cumulative, outcomes = moves[state][action]
        state, cost = outcomes[bisect.bisect(cumulative, random.random())]
        ended = not moves[state] or k + 1 == horizon
        td = cost + (0.0 if ended else gamma * v @ features[(k + 1) * stride + state]) - v @ phi
        v += CRITIC_STEP * td * phi
        mu[action] -= 1
        legal += (THETA_STEP * weight * td * mu)[:, None] * phi
        legal.clip(-THETA_MAX, THETA_MAX, out=legal)
        state, k, weight = (start, 0, 1.0) if ended else (state, k + 1, weight * gamma)


def compare_on(name: str, features: str, size: int | None, steps: int) -> None:
    model, peer_steps = refcvar.load(name), 50_000
    ours = fastest(lambda: refcvar.learn(model, algorithm="ac", features=features, steps=steps))[0] / steps
    theirs = fastest(lambda: numpy_dense(model, size, peer_steps) if size else python_table(model, peer_steps))[0]
    theirs /= peer_steps
    row(
        name,
        features,
        f"{ours * 1e9:,.0f}",
        "NumPy" if size else "Python",
        f"{theirs * 1e9:,.0f}",
        f"{theirs / ours:.0f}x",
    )


def main() -> None:
    heading("`ac` on", "Features", "refcvar, ns/step", "Peer", "Peer, ns/step", "Ratio")
    for name in ("stopping", "gridworld"):
        compare_on(name, "table", None, 20_000_000)
    compare_on("stopping", "radial:1024", 1024, 2_000_000)
    compare_on("ads", "fourier:4096", 4096, 1_000_000)
