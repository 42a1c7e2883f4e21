"""Advice must work from where the user stands."""

import re
from pathlib import Path

import pytest

import refcvar
from refcvar.cli import main

SOURCE = Path(refcvar.__file__).parents[1]


def test_only_the_command_line_speaks_of_its_options():
    files = [file for package in ("dp", "refcvar") for file in (SOURCE / package).rglob("*.py")]
    speaking = [file.name for file in files if "cli" not in file.parts and re.search(r"--[a-z]", file.read_text())]
    assert not speaking


def test_a_size_limit_names_the_option_that_lifts_it(capsys):
    model = refcvar.load("betting")
    with pytest.raises(refcvar.TooLargeError, match="`max_size=`"):
        refcvar.solve(model, max_size=100)
    assert main(["solve", "betting", "--max-size", "100"]) == 2
    assert "raise --max-size" in capsys.readouterr().err
    with pytest.raises(refcvar.TooLargeError, match=r"^(?!.*max_size).*`limit=`"):
        refcvar.evaluate(model, refcvar.solve(model).policy, limit=1)


@pytest.mark.parametrize("job", [refcvar.solve, refcvar.frontier])
def test_progress_may_be_true_or_false_or_a_function(job):
    model, told = refcvar.load("two-arm"), []
    for progress in True, False, told.append:
        job(model, progress=progress)
    assert told
    with pytest.raises(refcvar.InputError, match="progress is 'yes'"):
        job(model, progress="yes")
