import csv
import io
from pathlib import Path

import pytest

from dp.errors import InputError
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
