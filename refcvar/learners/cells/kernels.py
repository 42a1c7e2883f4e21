"""One step of the backward sweep over cells.

Values are `[2, cell, bins * heads]`: the mean cost to go and the excess, for every budget and every head, in single
precision. So a move updates them all, as a shifted multiply-add.
"""

import math
from typing import NamedTuple

import numpy as np

from dp.numerics.arrays import Bools, Floats
from dp.numerics.jit import inlined, lean_kernel
from refcvar.learners.cells.estimate import Outcomes
from refcvar.learners.risk import RiskBound, penalty
from refcvar.learners.tabular.samples import END

_u, _f = np.uint64, np.float32
_TIE = 1e-6


class Stage(NamedTuple):
    """A step's discount `weight`, its `lowest` budget and its `bins`, and the lowest of the next step's `values`.

    Those are kept less `base` in the mean. At the `last` step every move ends, and one that would not pays `forfeit`.
    """

    weight: float
    lowest: float
    bins: int
    unit: float
    next_lowest: float
    base: float
    last: bool
    forfeit: tuple[float, float]


@inlined
def _add_next(
    out: np.ndarray, row: int, values: np.ndarray, after: int, p: float, shift: float, heads: int, slope: float
) -> None:
    """Add `p` times the values `shift` bins up, shared between two. Below the bins the excess grows by `slope` each."""
    width, kept = out.shape[2], values.shape[2] // heads
    room = kept - width // heads - 1
    short, shift = max(-shift, 0.0), min(max(shift, 0.0), room)
    whole = math.floor(shift + _TIE)
    upper = _f(p * (shift - whole) if shift - whole > _TIE else 0.0)
    lower, first, second = _f(p) - upper, _u(whole * heads), _u((whole + 1) * heads)
    for part in range(2):
        target, source, missing = out[part, row], values[part, after], _f(part * p * slope * short)
        for index in range(_u(width)):
            target[index] += lower * source[first + index] + upper * source[second + index] + missing


@lean_kernel
def back_up(
    outcomes: Outcomes, values: np.ndarray, risk: RiskBound, stage: Stage, out: np.ndarray, rows: tuple[int, int]
) -> None:
    """`out[:, row]` becomes each row's average of its costs and the next values, which must be `padded`."""
    heads = out.shape[2] // stage.bins
    for row in range(rows[0], rows[1]):
        mean = stage.weight * outcomes.cost[row]
        for index in range(out.shape[2]):
            out[0, row, index] = out[1, row, index] = 0
        for outcome in range(outcomes.first[row], outcomes.first[row + 1]):
            p, after, paid = (
                outcomes.probability[outcome],
                outcomes.after[outcome],
                stage.weight * outcomes.constraint[outcome],
            )
            if after == END or stage.last:
                mean += p * (stage.forfeit[0] * (after != END) - stage.base)
                paid += stage.forfeit[1] * (after != END)
                for budget in range(stage.bins if risk.active else 0):
                    excess = _f(p * penalty(risk, paid - stage.lowest - budget * stage.unit, 0.0))
                    if excess == 0:
                        break
                    for head in range(heads):
                        out[1, row, _u(budget * heads + head)] += excess
            else:
                shift = (stage.lowest - paid * (risk.active and not risk.is_mean) - stage.next_lowest) / stage.unit
                _add_next(out, row, values, after, p, shift, heads, risk.slope * stage.unit)
                if risk.is_mean:
                    for head in range(heads):
                        out[1, row, head] += _f(p * paid)
        for index in range(out.shape[2]):
            out[0, row, index] += _f(mean)


@lean_kernel
def choose(
    q: np.ndarray,
    allowed: Bools,
    doubt: np.ndarray,
    heads: np.ndarray,
    values: np.ndarray,
    choice: np.ndarray,
    score: np.ndarray,
) -> None:
    """Each head's best allowed action from `q[2, action, cell]`, whose errors are `doubt[2, action, cell]`.

    `heads` has three rows: the price of excess, and how many errors count against an action in the choice and in its
    value.
    """
    for cell in range(q.shape[2]):
        tried = False
        for action in range(q.shape[1]):
            if not allowed[action, cell]:
                continue
            mean_error, excess_error = doubt[0, action, cell], doubt[1, action, cell]
            for index in range(len(score)):
                lam, mean, excess = heads[0, index], q[0, action, cell, index], q[1, action, cell, index]
                error = mean_error + lam * excess_error
                own = mean + lam * excess + heads[1, index] * error
                better = (own < score[index]) | (not tried)
                score[index], choice[cell, index] = (
                    own if better else score[index],
                    action if better else choice[cell, index],
                )
                values[0, cell, index] = mean + heads[2, index] * error if better else values[0, cell, index]
                values[1, cell, index] = excess if better else values[1, cell, index]
            tried = True


@lean_kernel
def mix(q: np.ndarray, safe: np.ndarray, risky: np.ndarray, shares: Floats, values: np.ndarray) -> None:
    """The values of playing `risky[cell, bin]` with each of the `shares`, and else `safe[cell, bin]`."""
    for cell in range(q.shape[2]):
        for index in range(q.shape[3]):
            budget, share = index // len(shares), shares[index % len(shares)]
            one, other = safe[cell, budget], risky[cell, budget]
            for part in range(2):
                values[part, cell, index] = (1 - share) * q[part, one, cell, index] + share * q[
                    part, other, cell, index
                ]
