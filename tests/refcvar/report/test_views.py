"""Frames, LaTeX, HTML, plots and files, against the closed forms of two-arm.

Playing risky with probability p has the mean 2 - p, and a CVaR of 2 + 4p up to p = 8/9.
"""

import csv
import functools
import json
import shutil
import subprocess

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

import refcvar
from refcvar.grading.figure import Figure as Reading
from refcvar.report import curves, latex
from refcvar.report.seeds import Curve, over_seeds

NAME = "[a]_$1$ & <b>λ\\x 学"
SHARES = 0.7, 0.5001, 0.25


def stepping(env, goal, steps, seed):
    """Seed 0 has checkpoints at 10, 20 and 30 steps, and seed 1 at 15 and 30."""
    if seed == 2:
        raise ValueError("50% of #1")
    for share in SHARES[: 3 - seed]:
        for _ in range(10 + 5 * seed):
            env.reset()
            env.step(0)
        yield {"start": {"safe": 1 - share, "risky": share}}


def broken(env, goal, steps, seed):
    raise RuntimeError("no luck")


@functools.cache
def compared():
    pytest.importorskip("gymnasium")
    return refcvar.compare(refcvar.load("two-arm"), learners={NAME: stepping, "broken": broken}, seeds=3, jobs=1)


def test_the_frame_has_each_runs_violation_or_its_failure():
    pytest.importorskip("pandas")
    frame = compared().to_frame()
    assert list(frame.columns[:6]) == ["policy", "mean", "risk", "gap", "violation", "steps"]
    own = frame[frame.policy == NAME]
    assert own.violation.tolist() == approx([0, 0.0004, np.nan], nan_ok=True)
    assert own.gap.tolist() == approx([0.25, -0.0001, np.nan], nan_ok=True)
    assert "50% of #1" in own.failure.iloc[2] and frame.failure.count() == 4
    assert frame.violation[frame.policy == "exact neutral"].isna().all()
    assert compared().curves_frame().violation.tolist() == approx([0.8, 0.0004, 0, 0.8, 0.0004])


def test_every_table_shows_violations_and_failures_and_keeps_names_as_text():
    comparison = compared()
    text, html, tex = " ".join(str(comparison).split()), comparison._repr_html_(), comparison.to_latex()
    assert all(part in table for table in (text, html, tex) for part in ("0.0004", "failed with seeds 0, 1, 2"))
    assert "1 of 2, 1 failed" in text and NAME in text and "<b>λ" not in html and "&lt;b&gt;λ" in html
    assert r"{[}a{]}\_\$1\$ \& $<$b$>$$\lambda$\textbackslash{}x \textbackslash{}u5b66 &" in tex
    assert len(repr(comparison)) < 200
    with pytest.raises(KeyError, match="no luck"):
        comparison["broken"]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles(tmp_path):
    every = latex.text("".join(map(chr, range(0x500)))) + latex.figures("*-1.5e-05 [~2, inf]")
    body = compared().to_latex() + refcvar.frontier(compared().model).to_latex() + every
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}", encoding="utf-8"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "-draftmode", "paper.tex"], cwd=tmp_path, capture_output=True, timeout=60
    )
    assert done.returncode == 0, done.stdout[-600:]


def test_latex_sets_marks_signs_and_powers():
    assert latex.figures("*-1.5e-05") == r"${}^{*}{-}1.5{\cdot}10^{-5}$"
    assert latex.figures("~0.2 [0, inf]") == r"${\sim}0.2$ {[}$0$, $\infty${]}"


@pytest.mark.parametrize("sign", [1, -1])
def test_the_violation_of_a_bracket_is_a_bracket_for_costs_and_rewards(sign):
    bound = refcvar.CVaR(confidence=0.5, bound=4 * sign).constraint("", sign)
    assert Reading(4.5, 3, 4.5, "bounded").times(sign).past(bound)[:4] == (0.5, 0, 0.5, "bounded")
    assert Reading.exactly(sign * (4 + 1e-14)).past(bound).value == 0


def test_the_curves_are_medians_of_the_latest_checkpoints_with_their_signs():
    axes = Figure().subplots()
    assert compared().plot(axes) is axes and axes.get_yscale() == "symlog" and axes.get_xscale() == "log"
    expected = [(15, -0.2), (20, (-0.2 - 0.0001) / 2), (30, (0.25 - 0.0001) / 2)]
    assert axes.lines[0].get_xydata() == approx(np.array(expected))
    assert axes.get_ylim()[0] < -0.2
    assert [one.get_ylabel() for one in curves.draw(compared()).axes] == ["regret", "violation"]


@pytest.mark.parametrize("asked", [{"quantity": "lam"}, {"quantity": "loss"}, {"goal": "VaR"}, {"goal": "neutral"}])
def test_a_curve_that_is_not_there_is_refused(asked):
    with pytest.raises(refcvar.InputError):
        compared().plot(Figure().subplots(), **asked)


def test_a_running_mean_weighs_checkpoints_by_their_steps():
    curve = Curve(np.array([0.0, 10, 40]), np.array([9.0, 1, 5]))
    assert curve.running_mean().values == approx([9, 1, 4])
    late = Curve(np.array([10.1, 40.1]), np.array([3.0, 4]))
    assert np.array(over_seeds([curve, late])) == approx(np.array([[10.1, 40.1], [2, 4.5], [1, 4], [3, 5]]))


def test_saving_writes_every_format_with_truetype_fonts(tmp_path):
    names = {file.name for file in compared().save(tmp_path)}
    assert {"comparison.tex", "curves.pdf", "curves.png", "maps.pdf", "distributions.pdf"} <= names
    pdf = (tmp_path / "curves.pdf").read_bytes()
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf
    results = json.loads((tmp_path / "comparison.json").read_text())["results"]
    rows = list(csv.DictReader((tmp_path / "comparison.csv").read_text(encoding="utf-8").splitlines()))
    assert [row["failure"] or None for row in rows] == [result["failure"] for result in results]
    assert max(result["violation"] or 0 for result in results) == approx(0.0004)


def test_a_scoreboard_takes_any_name_and_records_violations():
    pytest.importorskip("pandas")
    board = refcvar.scores(compared().model, learners={NAME: stepping}, steps=100, seeds=2, jobs=1)
    assert board.to_frame().violation.tolist() == approx([0, 0.0004])
    assert board.plot(Figure().subplots()).lines[0].get_ydata() == approx([(0.25 + 0.0004 / 3) / 2])
    assert "&lt;b&gt;" in board._repr_html_() and r"\&" in board.to_latex() and len(repr(board)) < 200


def test_a_frontier_is_short_and_draws_its_closed_form():
    found = refcvar.frontier(refcvar.load("two-arm"))
    bound, mean = found.plot(Figure().subplots()).lines[0].get_xydata().T
    assert mean[bound < 5] == approx(2 - (bound[bound < 5] - 2) / 4)
    assert sorted(set(mean[bound == 5].round(9))) == [1, 1.25]  # Always risky has a CVaR of 5, so the optimum jumps.
    assert len(repr(found)) < 120 and len(str(found)) < 800 and found._repr_html_().count("<tr>") < 25
