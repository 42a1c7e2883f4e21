import csv
import json
import statistics
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from refcvar import Chance, learn, load, scores
from refcvar.cli import main
from refcvar.experiments import parallel, trial
from refcvar.learners import ALGORITHMS
from refcvar.report import score_figure

STEPS, CHANCE = 30_000, Chance(threshold=10, bound=0.02)
SMALL = {"algorithms": ["pg", "q-learning"], "steps": STEPS, "seeds": 2}


@pytest.fixture(scope="module")
def board():
    return scores("two-arm", CHANCE, steps=[STEPS, 100], seeds=3)


def test_each_goal_has_its_learners_and_the_baselines(board):
    for panel in board.panels:
        own = [name for name, one in ALGORITHMS.items() if isinstance(panel.yardstick.goal, one.goals)]
        assert [line.name for line in panel.lines if not line.baseline] == [one for one in own if one != "fitted-q"]
        assert [line.name for line in panel.lines if line.baseline] == ["pg", "ac"]


@pytest.mark.parametrize("name", ["pg", "pg-cc", "plug-in"])
def test_a_cell_is_the_spread_of_separate_runs(board, name):
    runs = [learn(load("two-arm"), CHANCE, algorithm=name, steps=STEPS, seed=seed) for seed in range(3)]
    expected = [abs(run.policy(0, np.array([0]), np.zeros(1))[0, 1] - 0.2) for run in runs]
    spread = board.panels[1][name].spread(STEPS)
    assert spread[:3] == approx((statistics.median(expected), min(expected), max(expected)))


def test_a_budget_too_small_is_missing(board):
    line = board.panels[0]["pg-cvar"]
    assert line.spread(100) is None and "raise `steps=`" in line.entries[100][0].missing
    assert ["pg-cvar", "-"] in [text.split()[:2] for text in str(board).splitlines()]
    (drawn,) = (one for one in score_figure.draw(board).axes[0].lines if one.get_label() == "pg-cvar")
    assert list(drawn.get_ydata()) == approx([np.nan, line.spread(STEPS).median], nan_ok=True)


def test_it_resumes_runs_a_baseline_once_and_computes_no_curve(tmp_path, monkeypatch):
    monkeypatch.delattr(trial, "_curve")
    calls = []
    first = scores("two-arm", store=tmp_path, progress=lambda *call: calls.append(call), **SMALL)
    assert sorted(file.name.split("-seed")[0] for file in tmp_path.iterdir()) == ["pg"] * 2 + ["q-learning"] * 4
    assert calls == sorted(calls) and calls[-1] == (6 * STEPS, 6 * STEPS)
    monkeypatch.delattr(parallel, "carry_out")
    assert str(scores("two-arm", store=tmp_path, **SMALL)) == str(first)


def test_a_goal_without_a_trade_off_is_left_out_and_named():
    found = scores("two-arm", Chance(threshold=11, bound=0.1), algorithms="pg", steps=STEPS, seeds=1)
    assert len(found.panels) == 1 and "no trade-off" in found.left_out[0]


def test_the_command_scores_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rows = "state,action,next_state,probability,reward\ns,a,e,1,-2\ns,b,e,0.9,0\ns,b,e,0.1,-10\n"
    Path("=$_^$.csv").write_text(rows)
    command = "scores =$_^$.csv --cvar -4 --confidence 0.8 --algorithms pg,plug-in --steps 100,3e4 --seeds 1 --json"
    assert main(command.split()) == 0
    panels = json.loads(capsys.readouterr().out)["panels"]
    assert [panels[0][name] for name in ("optimum", "mean_span", "risk_span")] == approx([-1.5, 1, 3])
    written = list(csv.DictReader(Path("results/scores/scores.csv").read_text().splitlines()))
    medians = [cell["median"] for panel in panels for cell in panel["scores"]]
    assert [float(row["score"]) if row["score"] else None for row in written] == medians
    assert written[0]["model"].startswith("'=")
    assert Path("results/scores/scores.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ("two-arm stopping-capped", "no trade-off"),
        ("two-arm --neutral", "needs a bound"),
        ("two-arm --steps 1e5,,2e5", "steps"),
        ("two-arm --seeds 0", "seeds"),
        ("two-arm --algorithms sarsa", "sarsa"),
        ("two-arm --chance 0.1 --threshold 11 --algorithms pg-cc", "--algorithms"),
    ],
)
def test_bad_input_is_refused_before_any_run(words, named, tmp_path, capsys):
    assert main(["scores", *words.split(), "--out", str(tmp_path)]) == 2
    assert named in capsys.readouterr().err and not list(tmp_path.iterdir())
