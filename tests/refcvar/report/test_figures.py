import numpy as np
from pytest import approx

from refcvar import Chance, CVaR, FunctionPolicy, Neutral, load
from refcvar.experiments.comparison import compare
from refcvar.problems.maps import mapped
from refcvar.report import curves, distributions, maps


def test_a_map_has_the_chance_of_reaching_and_of_buying():
    model = load("stopping", horizon=2)
    buy = {"t0 price 1": 0.25, "t1 price 2": 0.0}

    def rule(step, state, spent):
        return [(p := buy.get(str(model.states[x]), 1.0), 1 - p) for x in state]

    reach, bought = mapped(model, FunctionPolicy(rule))
    at = [model.state_index(label) for label in ("t0 price 1", "t1 price 2", "t2 price 1", "t2 price 0.25")]
    assert reach[at] == approx([1, 0.75 * 0.35, 0.75 * 0.35 * 0.65, 0])
    assert bought[at] == approx(reach[at] * [0.25, 0, 1, 0])


def test_a_map_paints_the_chance_of_buying_once_there_and_leaves_out_what_is_not_reached():
    comparison = compare(load("stopping", horizon=2), Neutral(), algorithms="pg", steps=50_000)
    model, policy = comparison.model, comparison["exact neutral"].typical.policy
    offers = np.flatnonzero(~model.ends)
    buys = [policy(model.states[x].step, np.array([x]), np.zeros(1))[0, model.action_index("buy")] for x in offers]
    reached = mapped(model, policy)[0, offers] > 0
    painted = maps.draw(comparison).axes[0].collections[0].get_array()
    assert not reached.all() and painted.filled(np.nan) == approx(np.where(reached, buys, np.nan), nan_ok=True)


def test_a_learner_with_two_goals_is_drawn_with_each_goals_own_law():
    goals = [CVaR(confidence=0.8, bound=4), Chance(threshold=10, bound=0.02)]
    comparison = compare(load("two-arm"), goals, algorithms="q-learning", steps=50_000)
    worst = [
        axes.lines[line].get_ydata()[-2]
        for axes, line in zip(distributions.draw(comparison).axes[4:], (2, 1), strict=True)
    ]
    assert worst == approx([0.05, 0.02], abs=0.01)


def test_the_figures_draw_the_exact_values():
    # The optimum plays risky half the time: it pays 0, 2 and 10 with probabilities 0.45, 0.5 and 0.05.
    comparison = compare(load("two-arm"), algorithms="pg-cvar", steps=50_000)
    tail = distributions.draw(comparison).axes[4].lines
    assert tail[0].get_xydata()[1:-1] == approx(np.array([(0, 1), (2, 0.55), (10, 0.05)]))
    assert any(list(line.get_xdata()) == [4, 4] for line in tail)
    panels = curves.draw(comparison).axes
    assert [axes.get_ylabel()[:9] for axes in panels] == ["regret", "violation", "running m", "running m"]
    assert [axes.lines[1].get_ydata()[0] for axes in panels] == approx([0, 0, 0.25, 2])
