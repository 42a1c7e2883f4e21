"""The five problems, by their number of inputs. Whoever tunes a learner should not read this file."""

import numpy as np

from benchmarks.continuous.problem import Problem, Reference, Resolution
from dp.goals import Chance, CVaR


def machine() -> Problem:
    """Run a machine hard or gently, or service it. Wear `x` makes a costly breakdown likely."""
    wear, kept = np.array([0.12, 0.05, 0.12]), np.array([1.0, 1.0, 0.0])
    price, strain = np.array([0.3, 1.6, 2.0]), np.array([1.0, 0.02, 0.0])

    def pay(step, x, y, action, event, noise):
        cost = (price[action] + 10 * event) * np.exp(0.25 * noise)
        return cost, cost

    return Problem(
        actions=3, horizon=24, goal=Chance(threshold=43, bound=0.088),
        start=lambda noise: 0.3 + 0.1 * noise,
        move=lambda step, x, action, noise: kept[action] * x + wear[action] + 0.04 * noise,
        event_chance=lambda step, x, y, action: strain[action] * (0.06 + 0.4 * x**3),
        pay=pay, raw=lambda x, y, other: (200 + 500 * x + 300 * x * x,), mixing=np.eye(1),
        latent=lambda raw: ((np.sqrt(1200 * raw[0] + 10_000) - 500) / 600, 0),
        resolution=Resolution(24, 1, 0.4), reference=Reference(31.1787, 10.5301, 0.113869),
    )  # fmt: skip


def commute() -> Problem:
    """Take the motorway, the back roads or the train, given the traffic `x`, which one's choices feed, and rain `y`."""
    fare, by_traffic, by_rain = np.array([0.0, 1.5, 2.6]), np.array([2.0, 0.3, 0.0]), np.array([0.2, 1.6, 0.0])
    jam, load = np.array([1.0, 0.15, 0.0]), np.array([0.2, 0.1, 0.06])

    def pay(step, x, y, action, event, noise):
        cost = fare[action] + by_traffic[action] * x * x + by_rain[action] * y + 0.4 * noise + event * (14 + noise)
        return cost, cost

    return Problem(
        actions=3, horizon=20, goal=CVaR(confidence=0.95, bound=59),
        start=lambda noise: 0.45 + 0.15 * noise,
        move=lambda step, x, action, noise: 0.7 * x + load[action] + 0.12 * noise,
        event_chance=lambda step, x, y, action: jam[action] * (0.03 + 0.16 * x * y),
        pay=pay, raw=lambda x, y, other: (4 * x - 2, 2 * y - 1), mixing=np.eye(2),
        latent=lambda raw: ((raw[0] + 2) / 4, (raw[1] + 1) / 2),
        resolution=Resolution(10, 6, 0.8), reference=Reference(35.252, 14.5615, 12.3533),
    )  # fmt: skip


def fishing() -> Problem:
    """Fish inshore or offshore, given the stock `x` and the swell `y`. A wreck ends the season, whose prices fall."""

    def pay(step, x, y, action, event, noise):
        catch = (1 - action) * (1.5 - 0.5 * y) + action * (1 + 7 * x) * (1.3 - 0.05 * step)
        reward = (1 - event) * catch * np.exp(0.25 * noise)
        return reward, reward

    def raw(x, y, other):
        return np.exp(2 * x), y * y + y, other[0], other[1]

    mixing = np.array([[1, 0, 0.4, 0], [1, 0.5, 0.8, 0], [0, 30, 0, 5], [0, 0.1, 0, -0.03]])
    return Problem(
        actions=2, horizon=12, goal=CVaR(confidence=0.9, bound=9),
        start=lambda noise: 0.5 + 0.18 * noise,
        move=lambda step, x, action, noise: 0.8 * x + 0.14 - 0.08 * action + 0.12 * noise,
        event_chance=lambda step, x, y, action: action * (0.035 + 0.1 * y * y),
        pay=pay, raw=raw, mixing=mixing, distractors=2, event_ends=True, objective_sign=-1, constraint_sign=-1,
        latent=lambda raw: (np.log(raw[0]) / 2, np.sqrt(raw[1] + 0.25) - 0.5),
        resolution=Resolution(10, 8, 0.4), reference=Reference(33.3248, 17.391, 10.7766),
    )  # fmt: skip


def furnace() -> Problem:
    """Choose one of four fuels. The cheap ones emit more, each at its own temperatures `x`, and power peaks daily."""
    price, peak = np.array([1.0, 1.9, 2.2, 2.8]), np.array([0.0, 0.0, 0.3, 0.6])
    dirt, phase, heat = (
        np.array([1.4, 0.8, 0.7, 0.5]),
        np.array([0.0, 3.0, 1.5, 0.0]),
        np.array([0.1, 0.07, 0.08, 0.05]),
    )

    def pay(step, x, y, action, event, noise):
        emitted = dirt[action] * (1 + 0.7 * np.sin(7 * x + phase[action])) * np.exp(0.4 * noise) + 3 * event
        return price[action] + peak[action] * np.sin(0.4 * step) + 0.2 * noise, emitted

    def raw(x, y, other):
        return other[0], other[1], 900 + 400 * x + 60 * other[0], np.exp(other[2]), other[3] + other[1], other[4]

    return Problem(
        actions=4, horizon=30, goal=CVaR(confidence=0.9, bound=33),
        start=lambda noise: 0.5 + 0.2 * noise,
        move=lambda step, x, action, noise: 0.85 * x + heat[action] + 0.1 * noise,
        event_chance=lambda step, x, y, action: 0.04 * dirt[action] * x,
        pay=pay, raw=raw, mixing=np.diag([5, 0.01, 1, 1, 100, 1.0]), distractors=5,
        latent=lambda raw: ((raw[2] - 900 - 60 * raw[0]) / 400, 0),
        resolution=Resolution(16, 1, 0.3), reference=Reference(34.3125, 40.8081, 39.3275),
    )  # fmt: skip


def lending() -> Problem:
    """Lend a little, more or much, given the economy `x` and the client `y`. Losses count apart from income."""
    size = np.array([0.35, 0.6, 1.0])

    def pay(step, x, y, action, event, noise):
        income = np.sqrt(size[action]) * (1 + 2 * y) * (1.3 - 0.06 * step) + 0.3 * noise
        return income, size[action] * (0.5 + 4 * event) * (1.5 - x) * np.exp(0.35 * noise)

    def raw(x, y, other):
        return 5 * x, 3.5 * y, other[0], other[1], other[2], other[3], other[4], other[5]

    # The cosine transform is a rotation that puts some of every raw number into every input.
    rotation = 0.5 * np.cos(np.pi / 8 * np.outer(np.arange(8) + 0.5, np.arange(8) + 0.5))
    return Problem(
        actions=3, horizon=10, goal=Chance(threshold=8, bound=0.36),
        start=lambda noise: 0.5 + 0.2 * noise,
        move=lambda step, x, action, noise: 0.15 + 0.7 * x + 0.14 * noise,
        event_chance=lambda step, x, y, action: 0.02 + 0.5 * (1 - x) * (0.2 + 3.2 * (y - 0.5) ** 2),
        pay=pay, raw=raw, mixing=rotation, distractors=6, objective_sign=-1,
        latent=lambda raw: (raw[0] / 5, raw[1] / 3.5),
        resolution=Resolution(8, 8, 0.15), reference=Reference(18.739, 8.35353, 0.622315),
    )  # fmt: skip


PROBLEMS = {f"inputs-{len(one.mixing)}": one for one in (machine(), commute(), fishing(), furnace(), lending())}
