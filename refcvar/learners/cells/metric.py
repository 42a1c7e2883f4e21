"""Which directions of the observation matter: a linear map, learned as in a recursive feature machine.

Regress what follows each action on random Fourier features, stretch the inputs by the root of the average outer product
of the fit's gradients, and repeat (Radhakrishnan et al. 2024). Inputs that change nothing shrink away.
"""

import numpy as np

from dp.numerics.arrays import Floats, Ints

_FREQUENCIES, _ROUNDS, _GRADIENT_POINTS, _FEWEST_SAMPLES = 96, 4, 1500, 50
_RIDGES = np.logspace(-5, 3, 17)
# No direction shrinks below this share of the longest, so that points that differ can still be told apart.
_FLOOR, _NULL = 0.003, 1e-11


def learned_metric(inputs: Floats, action: Ints, targets: Floats, rng: np.random.Generator) -> Floats:
    """The matrix that maps `inputs`, which have mean 0 and variance 1 or 0, with the longest direction first."""
    sketch = np.linalg.qr(rng.normal(size=(inputs.shape[1], _FREQUENCIES)))[0]
    variances, axes = np.linalg.eigh(np.cov(inputs @ sketch, rowvar=False, bias=True).reshape(sketch.shape[1], -1))
    kept = variances > _NULL * variances[-1]
    if not kept.any():
        return np.zeros((1, inputs.shape[1]))
    # The work is in whitened inputs, or a direction in which they never move could grow without limit.
    whitening, metric = (sketch @ axes[:, kept] / np.sqrt(variances[kept])).T, np.diag(np.sqrt(variances[kept]))
    inputs, spread = inputs @ whitening.T, targets.std(axis=0)
    varied = spread > 1e-9 * np.abs(targets).max(axis=0)
    targets = targets[:, varied] / spread[varied]
    groups = [own for one in np.unique(action) if len(own := np.flatnonzero(action == one)) >= _FEWEST_SAMPLES]
    frequencies = rng.normal(size=(_FREQUENCIES, len(metric))) * rng.choice([0.5, 1, 2, 4], (_FREQUENCIES, 1))
    for _ in range(_ROUNDS if len(metric) > 1 and targets.size and groups else 0):
        waves = frequencies @ metric / np.linalg.norm(metric)
        outer = waves.T @ sum(_gradient_products(inputs[own] @ waves.T, targets[own]) for own in groups) @ waves
        strength, axes = np.linalg.eigh(outer)
        if strength[-1] <= 0:
            break
        metric = (axes * np.sqrt(np.maximum(strength, _FLOOR**2 * strength[-1])))[:, ::-1].T
    return metric @ whitening


def normalised(metric: Floats, inputs: Floats) -> Floats:
    return metric / (np.sqrt(np.square(inputs @ metric.T).sum(axis=1).mean()) or 1.0)


def _gradient_products(phases: Floats, targets: Floats) -> Floats:
    """The mean outer product of the fits' gradients in the phases. Cross-validation chooses each target's ridge."""
    angles = phases.astype(np.float32)
    cos, sin = np.cos(angles), np.sin(angles)
    features, targets = np.hstack([cos, sin]), targets - targets.mean(axis=0)
    features -= features.mean(axis=0)
    strength, axes = np.linalg.eigh((features.T @ features).astype(float))
    along, count = axes.T @ (features.T @ targets.astype(np.float32)), len(targets)
    inverse = 1 / (strength.clip(0) + count * _RIDGES[:, None])
    kept = strength.clip(0) * inverse
    residual = np.square(targets).sum(axis=0) - (inverse * (2 - kept)) @ along**2
    best = (residual.clip(0) / (count - kept.sum(axis=1, keepdims=True)) ** 2).argmin(axis=0)
    of_cos, of_sin = np.split(axes @ (inverse[best].T * along), 2)
    some = slice(_GRADIENT_POINTS)
    slopes = (cos[some] * up - sin[some] * down for down, up in zip(of_cos.T, of_sin.T, strict=True))
    return np.sum([slope.T @ slope / len(slope) for slope in slopes], axis=0)
