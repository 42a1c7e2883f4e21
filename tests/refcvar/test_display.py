"""Results in a notebook: reprs, HTML, frames and plots."""

import dataclasses
import math
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from matplotlib.figure import Figure

import refcvar
from refcvar.testing.strategies import models_with_totals

MARKUP = r"<b>$\oops$"


def new_axes():
    return Figure().subplots()


def bars(ax):
    return [{round(bar.get_center()[0], 9): round(bar.get_height(), 9) for bar in each} for each in ax.containers]


@pytest.mark.parametrize(
    ("sign", "tail", "marks"), [(1, {0: 0, 2: 0.1, 10: 0.1}, [1.8, 2, 6]), (-1, {0: 0.2, 2: 0, 10: 0}, [1.8, 0, 0])]
)
def test_a_plot_colours_exactly_the_worst_share(sign, tail, marks):
    ax = refcvar.Law([0, 2, 10], [0.5, 0.4, 0.1], sign).plot(new_axes(), confidence=0.8)
    assert bars(ax) == [{0: 0.5, 2: 0.4, 10: 0.1}, tail]
    assert [line.get_xdata()[0] for line in ax.lines] == pytest.approx(marks)


def test_bins_keep_the_mass_and_the_axis_owns_up_to_the_rest():
    law = refcvar.Law([*range(1000), 10**9], [0.000999999] * 1000 + [1e-6])
    every, tail = bars(ax := law.plot(new_axes(), confidence=0.9))
    assert (sum(every.values()), sum(tail.values())) == pytest.approx((1 - 1e-6, 0.1 - 1e-6), abs=1e-7)
    assert "1e-06" in ax.get_ylabel()


def test_users_text_stays_text_and_reprs_stay_short():
    rows = [(MARKUP, "a", "end", 1, 2, {MARKUP: 1}), (MARKUP, MARKUP, "end", 1, 0, {MARKUP: 3})]
    model, goal = refcvar.from_outcomes(rows, name=MARKUP), refcvar.CVaR(confidence=0.5, bound=2, of=MARKUP)
    policy = {MARKUP: "a"}
    drawn = [refcvar.solve(model, goal), refcvar.grade(model, goal, policy), refcvar.estimate(model, goal, policy)]
    others = [model, refcvar.evaluate(model, policy), refcvar.grade(model, None, policy).losses]
    others += [refcvar.check_gradient(model, goal, lambda episodes: episodes.theta), refcvar.certify(model, goal)]
    others += [refcvar.learn(model, goal, algorithm="pg-cvar", steps=1e5), refcvar.Law(range(100), [0.01] * 100)]
    others += [refcvar.softmax_gradient(model, goal, np.zeros((50, 2, 2)), nu=1)]
    for result in drawn + others:
        assert result._repr_html_().count("<b>") == 1  # The title's own.
        assert len(repr(result)) < 500
    for result in drawn:
        result.plot(new_axes()).figure.draw_without_rendering()


@settings(max_examples=40)
@given(models_with_totals())
def test_a_model_is_read_back_from_its_frame(model):
    frame = model.to_frame()
    again = refcvar.from_frame(frame, **frame.attrs)
    assert again.totals_fingerprint(model.totals) == model.totals_fingerprint(model.totals)
    assert sorted(one[3:] for one in again.outcomes()) == sorted(one[3:] for one in model.outcomes())


def test_a_frame_keeps_thirds_exact():
    model = refcvar.from_outcomes([("a", "go", "a", 1, Fraction(1, 3))], horizon=3)
    frame = model.to_frame()
    assert refcvar.evaluate(refcvar.from_frame(frame, **frame.attrs), {"a": "go"}).law.tail_probability(1) == 1


def test_a_frame_that_cannot_hold_its_model_warns():
    model = refcvar.from_outcomes([("a", "go", "b", 1, 1, 2)])
    with pytest.warns(UserWarning, match="another model"):
        dataclasses.replace(model, constraint_sign=-1).to_frame()


def test_a_guarantee_is_not_listed_as_exact():
    model = refcvar.from_outcomes([("a", "go", "a", 0.5, 0), ("a", "go", "a", 0.5, 1)], discount=0.5)
    frame = refcvar.solve(model, refcvar.CVaR(confidence=0.5, bound=2)).to_frame().set_index("figure")
    risk = frame.loc["cvar(cost, 0.5)"]  # The total is uniform from 0 to 2.
    assert (risk["method"], risk["low"]) == ("bounded", -math.inf) and 1.5 <= risk["high"] <= 2


def test_what_cannot_be_drawn_is_refused():
    model = refcvar.load("two-arm")
    with pytest.raises(refcvar.InputError, match="has no lam"):
        refcvar.learn(model, algorithm="pg", steps=1e5).plot(new_axes())
    with pytest.raises(refcvar.InputError, match="mean and risk"):
        refcvar.estimate(model, refcvar.Neutral(), {"start": "safe"}).plot(new_axes())


def test_a_frame_without_pandas_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(ImportError, match="pip install pandas"):
        refcvar.Law([1], [1]).to_frame()


def test_pandas_and_matplotlib_wait_until_they_are_needed():
    script = "import sys, refcvar; refcvar.grade, refcvar.Run; assert not {'pandas', 'matplotlib'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
