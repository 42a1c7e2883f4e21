"""A fault that is not in the input gives an answer or one line that says whose it is."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import refcvar
from refcvar.cli import main, problems

HOME = {"PYTHONPATH": str(Path(refcvar.__file__).parents[1])}


def python(folder, *words, **environment):
    return subprocess.run(
        [sys.executable, *words], cwd=folder, env=os.environ | HOME | environment, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (ArithmeticError("two\nlines"), 3),
        (AssertionError(), 3),
        (ValueError("shapes"), 3),
        (OSError("a library did not load"), 3),
        (PermissionError(13, "Permission denied", "mine.csv"), 2),
        (refcvar.InputError("no such state"), 2),
    ],
)
def test_only_bad_input_is_reported_as_bad_input(error, status, monkeypatch, capsys):
    def run(options):
        raise error

    monkeypatch.setattr(problems, "run", run)
    assert main(["problems"]) == status
    (line,) = capsys.readouterr().err.splitlines()
    assert ("please report" in line) == (status == 3)


def test_an_environments_own_error_is_not_called_ours(monkeypatch, capsys):
    gymnasium = pytest.importorskip("gymnasium")

    class Broken(gymnasium.Env):
        observation_space = action_space = gymnasium.spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return 0, {}

        def step(self, action):
            raise ZeroDivisionError("mine")

    monkeypatch.setitem(gymnasium.registry, "Broken-v0", gymnasium.envs.registration.EnvSpec("Broken-v0", Broken))
    assert main(["learn", "gym:Broken-v0", "--horizon", "2", "--steps", "1000"]) == 2
    assert "environment raised ZeroDivisionError: mine" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["dp.py", "dp/__init__.py", "proofs_check.py"])
def test_a_users_module_that_hides_ours_is_named(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("raise SystemExit('it was run')")
    last = python(tmp_path, "-c", "import refcvar").stderr.splitlines()[-1]
    assert str(tmp_path / name) in last and "rename" in last


def test_a_damaged_cache_is_mended(tmp_path):
    (tmp_path / "loop.py").write_text(
        "from dp.numerics.jit import kernel\n\n@kernel\ndef double(x):\n    return 2 * x\n"
    )

    def answer_and_hits():
        script = "from loop import double; print(double(21), len(double.stats.cache_hits))"
        return python(tmp_path, "-c", script, NUMBA_CACHE_DIR=str(tmp_path / "cache")).stdout.split()

    assert answer_and_hits() == ["42", "0"]
    for suffix, damage in ("nbi", lambda data: b"garbage"), ("nbc", lambda data: data[: len(data) // 2]):
        (file,) = tmp_path.rglob(f"*.{suffix}")
        file.write_bytes(damage(file.read_bytes()))
        assert answer_and_hits() == ["42", "0"]
    assert answer_and_hits() == ["42", "1"]
