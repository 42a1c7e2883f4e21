"""Which directions of the observation matter: a linear map, learned as in a recursive feature machine.

Regress what follows each action on random Fourier features, stretch the inputs along the fits' gradients, and repeat
(Radhakrishnan et al. 2024). Each outer product takes its two gradients from different samples and features, so noise
cancels and the inputs that change nothing shrink away.
"""

import numpy as np

from dp.numerics.arrays import Floats, Ints

_FREQUENCIES, _GRADIENT_POINTS, _FEWEST_SAMPLES = 80, 1500, 100
# The most samples that each round uses.
_ROUNDS = 30_000, 60_000, 150_000, 500_000
_RIDGES = np.logspace(-5, 3, 17)
# The shortest that a direction gets beside the longest: in a fit, which must still be able to turn the metric, and
# in the result, which must still tell different points apart.
_FITTING_FLOOR, _FLOOR = 0.15, 0.003
# A direction's length is this power of its strength. Less than a half, since a weak one may yet decide the action.
_POWER = 0.3
# Only noise makes a strength negative, so a few times the least is taken off each, and this share of the greatest.
_NOISE, _NEGLIGIBLE = 3, 0.0015
_NULL = 1e-11


def learned_metric(inputs: Floats, action: Ints, targets: Floats, rng: np.random.Generator) -> Floats:
    """The matrix that maps `inputs`, which have mean 0 and variance 1 or 0, with the longest direction first.

    The samples must come in random order.
    """
    sketch = np.linalg.qr(rng.normal(size=(inputs.shape[1], _FREQUENCIES)))[0]
    variances, axes = np.linalg.eigh(sketch.T @ (inputs.T @ inputs) @ sketch / len(inputs))
    kept = variances > _NULL * variances[-1]
    if not kept.any():
        return np.zeros((1, inputs.shape[1]))
    # The work is in whitened inputs, or a direction in which they never move could grow without limit.
    whitening, metric = (sketch @ axes[:, kept] / np.sqrt(variances[kept])).T, np.diag(np.sqrt(variances[kept]))
    inputs, spread, fitting = (inputs @ whitening.T).astype(np.float32), targets.std(axis=0), metric
    varied = spread > 1e-9 * np.abs(targets).max(axis=0)
    targets = ((targets - targets.mean(axis=0))[:, varied] / spread[varied]).astype(np.float32)
    for most in _ROUNDS if len(metric) > 1 and targets.size else ():
        outer = np.zeros_like(metric)
        for own in (np.flatnonzero(action[:most] == one) for one in np.unique(action)):
            if len(own) >= _FEWEST_SAMPLES:
                one_half, other_half = (
                    _gradients(inputs[half], targets[half], _waves(fitting, rng), inputs[own[:_GRADIENT_POINTS]])
                    for half in (own[::2], own[1::2])
                )
                outer += (
                    np.tensordot(one_half, other_half, ((0, 1), (0, 1)))
                    / min(len(own), _GRADIENT_POINTS)
                    * len(own) ** 0.5
                )
        strength, axes = np.linalg.eigh(outer + outer.T)
        if strength[-1] <= -_NOISE * strength[0] or strength[-1] <= 0:
            continue
        strength, axes = strength[::-1, None] / strength[-1], axes.T[::-1]
        fitting = np.maximum(strength.clip(0) ** 0.5, _FITTING_FLOOR / len(metric) ** 0.5) * axes
        strength += _NOISE * min(strength.min(), 0) - _NEGLIGIBLE
        metric = np.maximum(strength.clip(0) ** _POWER, _FLOOR) * axes
    return metric @ whitening


def normalised(metric: Floats, inputs: Floats) -> Floats:
    return metric / (np.sqrt(np.square(inputs @ metric.T).sum(axis=1).mean()) or 1.0)


def _waves(metric: Floats, rng: np.random.Generator) -> np.ndarray:
    frequencies = rng.normal(size=(_FREQUENCIES, len(metric))) * rng.choice([0.5, 1, 2, 4], (_FREQUENCIES, 1))
    return (frequencies @ metric / np.linalg.norm(metric)).astype(np.float32)


def _gradients(inputs: np.ndarray, targets: np.ndarray, waves: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Of each target's fit, as `[target, point, input]`. Generalised cross-validation chooses each one's ridge."""
    features = _features(inputs, waves)
    mean, targets, count = features.mean(axis=0), targets - targets.mean(axis=0), len(targets)
    features -= mean
    strength, axes = np.linalg.eigh((features.T @ features).astype(float))
    along, strength = axes.T @ (features.T @ targets), strength.clip(0)
    inverse = 1 / (strength + count * _RIDGES[:, None])
    residual = np.square(targets).sum(axis=0, dtype=float) - (inverse * (2 - strength * inverse)) @ along**2
    best = (residual.clip(0) / (count - 1 - (strength * inverse).sum(axis=1, keepdims=True)) ** 2).argmin(axis=0)
    of_cos, of_sin = np.split(axes @ (inverse[best].T * along), 2)
    cos, sin = np.hsplit(_features(at, waves), 2)
    return np.array([(cos * up - sin * down) @ waves for down, up in zip(of_cos.T, of_sin.T, strict=True)])


def _features(inputs: np.ndarray, waves: np.ndarray) -> np.ndarray:
    return np.cos(inputs @ np.vstack([waves, waves]).T - np.repeat(np.array([0, np.pi / 2], np.float32), len(waves)))
