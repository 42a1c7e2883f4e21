"""A continuous problem, whose inputs determine a latent state of one or two numbers."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dp.goals import Chance, CVaR
from dp.numerics.arrays import Floats

# Every function of a problem must take numbers under numba, and arrays under numpy, so that it is written once.
Formula = Callable[..., Any]


class Reference(NamedTuple):
    """What scores are measured by, as in docs/scores.md. `python -m benchmarks.continuous` works it out again."""

    optimum: float
    mean_span: float
    risk_span: float


class Resolution(NamedTuple):
    """The coarsest grid: its steps in `x`, its values of `y`, and its unit of constraint cost."""

    x_steps: int
    y_values: int
    unit: float


class Problem(NamedTuple):
    """`x` in [0, 1] persists, and `y` is uniform on [0, 1] and fresh at each step. Each `noise` is a standard normal.

    The `distractors` are standard normals that drift, and matter to nothing. The observation is `mixing @ raw`, from
    which `x` and `y` can be recovered exactly. So no policy on observations is better or worse off than one on those.
    """

    actions: int
    horizon: int
    goal: CVaR | Chance
    start: Formula  # (noise) -> x
    move: Formula  # (step, x, action, noise) -> x, which is then clipped
    event_chance: Formula  # (step, x, y, action) -> probability
    pay: Formula  # (step, x, y, action, event, noise) -> objective, constraint
    raw: Formula  # (x, y, distractors) -> a tuple of numbers
    latent: Formula  # (raw) -> x, y, for arrays only
    mixing: Floats
    resolution: Resolution
    reference: Reference
    distractors: int = 0
    event_ends: bool = False
    objective_sign: int = 1
    constraint_sign: int = 1
