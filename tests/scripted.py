"""A simulator that replays fixed episodes, and the Boltzmann policy written straight from its definition."""

import itertools

import numpy as np

import refcvar

GAMMA = 0.9
FEATURES = np.array([[1.0, 0.5], [-0.5, 2.0], [0.25, -1.0]])
CVAR = refcvar.CVaR(confidence=0.75, bound=3.0)
CHANCE = refcvar.Chance(threshold=4.0, bound=0.1)
RAW_UNITS = {"raw_steps": True, "boost": 1, "lam_max": 100}


class Scripted(refcvar.Simulator):
    """Episodes are lists of (state, cost, constraint cost). `played` gets (state, action, cost, constraint cost)."""

    actions, states, discount = 2, 3, GAMMA

    def __init__(self, episodes):
        self.horizon = max(map(len, episodes))
        self.script, self.played = itertools.cycle(episodes), []

    def reset(self, rng):
        self.left = list(next(self.script))
        self.now = []
        return self.left[0][0]

    def step(self, action):
        state, cost, constraint_cost = self.left.pop(0)
        self.now.append((state, action, cost, constraint_cost))
        if not self.left:
            self.played.append(self.now)
        return refcvar.Step(self.left[0][0] if self.left else 0, cost, constraint_cost, ended=not self.left)


def boltzmann(theta, phi):
    weights = np.exp(theta @ phi)
    return weights / weights.sum()


def score(theta, phi, action):
    """grad log mu(action), with a row for each action's weights."""
    return np.outer(np.eye(len(theta))[action] - boltzmann(theta, phi), phi)
