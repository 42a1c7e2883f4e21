import numpy as np
import pytest
from pytest import approx

from refcvar import Chance, CVaR, Law
from refcvar.learners.risk import RiskBound, lam_gradient, level_at, penalties

VALUES, SHARES = np.array([-2.0, 0.0, 3.0, 10.0]), np.array([0.1, 0.5, 0.3, 0.1])


@pytest.mark.parametrize(
    ("goal", "sign", "figure"),
    [
        (CVaR(confidence=0.8, bound=4), 1, 6.5),
        (CVaR(confidence=0.8, bound=4), -1, -1),
        (Chance(threshold=3, bound=0.25), 1, 0.4),
        (Chance(threshold=3, bound=0.25), -1, 0.9),
    ],
)
def test_the_compiled_penalty_gives_the_terms_figure(goal, sign, figure):
    risk, costs = RiskBound.of(goal, sign), sign * VALUES
    levels = [level_at(risk, nu) for nu in costs]
    excesses = {level: SHARES @ penalties(risk, costs, level) / risk.tail for level in levels}
    least = min(risk.free_level * level + excess for level, excess in excesses.items())
    assert risk.side * least == approx(figure) == goal.risk(Law(VALUES, SHARES, sign))
    breach = min(lam_gradient(risk, level, excess) for level, excess in excesses.items())
    assert risk.side * breach == approx(figure - goal.bound)
