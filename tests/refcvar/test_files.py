import csv
import io
import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from dp.errors import InputError
from refcvar.cli import main
from refcvar.files import check_writable, csv_text, write_atomically


def test_a_write_makes_the_folder_and_leaves_only_the_file(tmp_path):
    path = tmp_path / "new" / "out.csv"
    write_atomically(path, "first")
    write_atomically(path, "é")
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == "é".encode()


def test_an_interrupted_write_keeps_the_earlier_file(tmp_path, monkeypatch):
    def half_then_stop(path, content):
        path.write_text(content[:2].decode())
        raise KeyboardInterrupt

    path = tmp_path / "out.csv"
    path.write_text("earlier")
    monkeypatch.setattr(Path, "write_bytes", half_then_stop)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(path, "later")
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "earlier"


def test_checking_a_folder_makes_nothing_and_refuses_one_under_a_file(tmp_path):
    check_writable(tmp_path / "a" / "b")
    assert not list(tmp_path.iterdir())
    (tmp_path / "a").write_text("")
    with pytest.raises(InputError, match="cannot write"):
        check_writable(tmp_path / "a" / "b")


def test_text_is_no_formula_and_numbers_stay_numbers():
    record = {"a": "=1+1", "b": -1 / 3, "c": None, "d": 'x, "y"'}
    (read,) = csv.DictReader(io.StringIO(csv_text([record], record)))
    assert read == {"a": "'=1+1", "b": repr(-1 / 3), "c": "", "d": 'x, "y"'}


def test_a_write_follows_links_and_keeps_permissions(tmp_path):
    real, link, hard = tmp_path / "real", tmp_path / "link", tmp_path / "hard"
    link.symlink_to("real")
    umask = os.umask(0o027)
    try:
        write_atomically(link, "first")
    finally:
        os.umask(umask)
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    real.chmod(0o604)
    write_atomically(link, "second")
    assert (link.is_symlink(), real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (True, "second", 0o604)
    hard.hardlink_to(real)
    write_atomically(hard, "third")
    assert real.read_text() == "third"


def test_a_pipe_is_written_into(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    assert main(["solve", "two-arm", "--save", str(pipe)]) == 0
    assert os.read(reader, 1000).startswith(b"step,state") and pipe.is_fifo()
    os.close(reader)


def test_a_policy_can_be_saved_to_standard_output_wherever_that_goes(tmp_path):
    command = [sys.executable, "-m", "refcvar", "solve", "two-arm", "--save", "/dev/stdout"]
    piped = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    with (tmp_path / "out").open("w") as file:
        subprocess.run(command, stdout=file, check=True)
    assert "step,state" in piped and "optimal" in piped and (tmp_path / "out").read_text() == piped


def test_a_folder_or_a_circle_of_links_is_refused(tmp_path, capsys):
    (tmp_path / "circle").symlink_to("circle")
    for path in tmp_path, tmp_path / "circle":
        assert main(["solve", "two-arm", "--save", str(path)]) == 2
        assert "cannot write" in capsys.readouterr().err
