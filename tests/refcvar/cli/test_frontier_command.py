import csv
import json
from pathlib import Path

import pytest
from pytest import approx

from refcvar.cli import main

HEADER = "state,action,next_state,probability,reward\n"
REWARDS = HEADER + "s,safe,end,1,-2\ns,risky,end,0.9,0\ns,risky,end,0.1,-10\n"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    Path("$a_$.csv").write_text(REWARDS)
    return lambda command: (main(["frontier", *command.split()]), *capsys.readouterr())


def test_the_files_hold_the_jump_and_the_goal(run):
    status, out, _ = run("$a_$.csv --cvar -4 --confidence 0.8 --points 4 --out here")
    assert status == 0
    assert "at bound -5: from -1.25 to -1" in out
    assert "bound -4: mean -1.5, dual -1.333333" in out
    rows = list(csv.DictReader(Path("here/frontier.csv").read_text().splitlines()))
    assert [row["kind"] for row in rows] == ["least", "point", "point", "point", "goal", "jump", "point", "slack"]
    assert [float(row["mean"]) for row in rows] == approx([-2, -2, -1.75, -1.5, -1.5, -1, -1, -1])
    assert Path("here/frontier.png").read_bytes().startswith(b"\x89PNG")


def test_a_threshold_alone_picks_the_chance_frontier(run):
    got = json.loads(run("two-arm --threshold 10 --points 3 --json")[1])
    assert (got["marked"], got["jumps"], got["exact"]) == (None, [], True)
    assert [(p["bound"], p["mean"]) for p in got["points"]] == [approx(p) for p in ((0, 2), (0.05, 1.5), (0.1, 1))]
    assert all(Path(name).is_file() for name in got["files"])


def test_an_endless_model_says_what_is_not_computed(run):
    Path("endless.csv").write_text(REWARDS + "end,stay,end,1,-1\n")
    status, out, _ = run("endless.csv --discount 0.5 --threshold -9 --points 2")
    assert status == 0
    assert "bounded, at 2 bounds" in out
    assert "not computed" in out


@pytest.mark.parametrize(
    "command", ["$a_$.csv", "two-arm --confidence 0.8 --threshold 3", "frontier.csv --threshold 1 --out ."]
)
def test_bad_input_is_one_line_and_writes_nothing(run, command):
    Path("frontier.csv").write_text(REWARDS)
    status, out, err = run(command)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert (Path("frontier.csv").read_text(), Path("results").exists()) == (REWARDS, False)
