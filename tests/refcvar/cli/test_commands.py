import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from dp.version import __version__
from refcvar.cli import main
from refcvar.learners import ALGORITHMS
from refcvar.problems import PROBLEMS

REWARDS = "state,action,next_state,probability,reward\ns,[b]safe,end,1,-2\ns,risky,end,0.9,0\ns,risky,end,0.1,-10\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    Path("rewards.csv").write_text(REWARDS)
    return lambda command: (main(command.split()), *capsys.readouterr())


@pytest.mark.parametrize(("bound", "mean"), [("-4", -1.5), ("-3.6", -1.6), ("-1e3", -1), ("-10/3", -5 / 3)])
@pytest.mark.parametrize("route", ["auto", "lp"])
def test_solve_reads_negative_bounds(run, bound, mean, route):
    status, out, err = run(f"solve rewards.csv --cvar {bound} --confidence 0.8 --route {route} --json")
    got = json.loads(out)
    assert (status, err, got["status"]) == (0, "", "optimal")
    assert [got["mean"], got["lower"], got["upper"]] == approx([mean] * 3)


def test_solve_says_how_it_read_the_problem(run):
    out = " ".join(run("solve rewards.csv --cvar -4 --confidence 0.8")[1].split())
    for words in "maximise reward", "CVaR >= -4 at confidence 0.8", "mean -1.5", "'[b]safe' with probability 0.5":
        assert words in out


@pytest.mark.parametrize("command", ["solve", "learn --steps 5e4", "compare --steps 5e4"])
def test_an_infeasible_problem_says_so_with_the_best_risk(run, command):
    status, out, _ = run(f"{command} two-arm --cvar 1.9 --confidence 0.8")
    assert status == 1
    assert "the best CVaR that any policy has is 2" in " ".join(out.split())


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("", "command"),
        ("solve", "MODEL"),
        ("solve nowhere.csv", "nowhere.csv"),
        ("solve two-arm --bogus", "--bogus"),
        ("solve two-arm --cvar 4", "--confidence"),
        ("solve two-arm --confidence 0.9", "--cvar"),
        ("solve two-arm --chance 0.1", "--threshold"),
        ("solve two-arm --threshold 3", "--chance"),
        ("solve two-arm --cvar nan --confidence 0.8", "nan"),
        ("solve two-arm --neutral --best-cvar --confidence 0.8", "--neutral"),
        ("solve two-arm --route fast", "fast"),
        ("learn two-arm --steps 1.5", "--steps"),
        ("learn two-arm --seed -1", "--seed"),
        ("learn two-arm --algorithm sarsa", "sarsa"),
        ("compare two-arm --algorithms pg,sarsa", "sarsa"),
        ("learn two-arm --set batch", "NAME=VALUE"),
        ("learn two-arm --set seed=3", "'seed'"),
        ("compare two-arm --set batch=-1", "batch"),
        ("compare two-arm --set ac.batch=10", "'batch' for ac"),
        ("compare two-arm --algorithms pg --set ac.knots=3", "does not run"),
        ("compare two-arm --jobs 0", "jobs"),
        ("compare two-arm --paper", "--paper"),
        ("compare rewards.csv --paper", "--paper"),
        ("compare two-arm --seeds 0", "seeds"),
        ("compare two-arm --neutral --chance 0.1 --threshold 3", "--neutral"),
        ("compare two-arm --out rewards.csv/out", "cannot write"),
    ],
)
def test_bad_input_gets_one_line(run, command, named):
    status, out, err = run(command)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("refcvar: error: ") and named in err
    assert not Path("results").exists()


@pytest.mark.parametrize(("algorithm", "optimum"), [("pg", 1), ("pg-cvar", 1.5), ("pg-cc", 1.5)])
def test_learn_takes_the_built_in_goal_that_fits_the_learner(run, algorithm, optimum):
    status, out, _ = run(f"learn two-arm --algorithm {algorithm} --steps 5e4 --json")
    got = json.loads(out)
    assert (status, got["optimum"], got["gap"]) == (0, approx(optimum), approx(got["mean"] - optimum))
    assert 0 < got["steps"] <= 50_000


def test_compare_writes_what_it_prints_within_80_columns_and_its_table_within_90(run):
    status, out, _ = run("compare stopping --horizon 4 --steps 1e5")
    heading, table, *notes = out.split("\n\n")
    assert status == 0 and max(map(len, "\n".join([heading, *notes]).splitlines())) <= 80
    assert max(map(len, table.splitlines())) <= 90
    rows = list(csv.DictReader(Path("results/stopping/comparison.csv").read_text().splitlines()))
    assert {row["policy"] for row in rows} == {"exact neutral", "exact CVaR", "exact chance", *ALGORITHMS} - {
        "fitted-q"
    }
    for row in rows:
        assert f"{row['policy']} {float(row['mean']):.4f}" in " ".join(out.split())
    for name in "distributions", "curves", "maps":
        assert Path(f"results/stopping/{name}.png").read_bytes().startswith(b"\x89PNG")


def test_compare_takes_both_goals_and_keeps_a_file_name_as_text(run):
    Path("=$_^$.csv").write_text(REWARDS)
    goals = "--cvar -4 --confidence 0.8 --chance 0.02 --threshold -10"
    got = json.loads(run(f"compare =$_^$.csv {goals} --steps 5e4 --algorithms pg-cc --out out --json")[1])
    assert {kind: best["mean"] for kind, best in got["optima"].items()} == approx(
        {"neutral": -1, "CVaR": -1.5, "chance": -1.8}
    )
    assert sorted(map(Path, got["files"])) == sorted(Path("out").glob("*.*"))
    assert Path("out/comparison.csv").read_text().splitlines()[1].startswith("'=")


def test_settings_reach_the_learners_that_have_them_and_are_recorded(run):
    assert (
        json.loads(run("learn two-arm --algorithm pg-cvar --steps 5e4 --set batch=77 --json")[1])["settings"]["batch"]
        == 77
    )
    run("compare two-arm --algorithms pg,pg-cc,ac --steps 5e4 --set pg.batch=50 --set batch=70 --set ac.steps=4e4")
    rows = list(csv.DictReader(Path("results/two-arm/comparison.csv").read_text().splitlines()))
    used = {row["policy"]: json.loads(row["settings"]) for row in rows if row["seed"] == "0"}
    assert {name: (one.get("batch"), one["steps"]) for name, one in used.items()} == {
        "pg": (50, 50_000), "pg-cc": (70, 50_000), "ac": (None, 40_000),
    }  # fmt: skip
    assert {row["version"] for row in rows} == {__version__}


def test_paper_uses_its_sizes_over_five_seeds(run):
    got = json.loads(run("compare stopping --horizon 2 --paper --algorithms pg --steps 2e6 --json")[1])
    runs = [(r["seed"], r["settings"]["batch"], r["settings"]["theta_max"]) for r in got["results"] if r["settings"]]
    assert runs == [(seed, 500_000, 20) for seed in range(5)]


def test_an_earlier_figure_goes_but_a_users_file_stays(run):
    run("compare two-arm --algorithms pg --steps 5e4 --out out")
    assert Path("out/distributions.png").exists()
    Path("out/maps.png").write_text("mine")
    run("compare two-arm --neutral --algorithms pg --steps 5e4 --out out")
    assert {file.name for file in Path("out").glob("*.png")} == {"curves.png", "maps.png"}


def test_compare_never_replaces_its_model(run):
    Path("curves.csv").write_text(REWARDS)
    assert run("compare curves.csv --out .")[0] == 2
    assert Path("curves.csv").read_text() == REWARDS


def test_problems_lists_the_built_ins_and_the_learners(run):
    assert {*PROBLEMS, *ALGORITHMS} <= set(run("problems")[1].split())
    assert list(json.loads(run("problems --json")[1])["problems"]) == list(PROBLEMS)


def test_ctrl_c_gives_one_line(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("refcvar.experiments.learning.learn", interrupt)
    assert run("learn two-arm") == (130, "", "refcvar: interrupted\n")


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "refcvar", "solve", "two-arm"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "refcvar", "compare", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "--seeds" in done.stdout and "argparse" in done.stderr
    assert not {"numpy", "numba", "matplotlib", "rich"} & set(done.stderr.split())
