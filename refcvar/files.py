"""Writing results: a file appears whole or not at all, and text in a CSV stays text."""

import csv
import io
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dp.errors import InputError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Make the folder if need be. An earlier file stays as it was until the new one is complete."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(path, error) from None


def check_writable(folder: Path) -> None:
    """Refuse now, and without making anything, a folder that could not be written at the end of a long job."""
    try:
        nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
        tempfile.TemporaryDirectory(dir=nearest).cleanup()
    except OSError as error:
        raise _unwritable(folder, error) from None


def _unwritable(path: Path, error: OSError) -> InputError:
    return InputError(f"cannot write to {str(path)!r} ({error.strerror}); choose another place")


def text_cell(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers pass unchanged."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def csv_text(records: Iterable[Mapping[str, Any]], columns: Iterable[str]) -> str:
    """A header and a line for each record. Floats keep every digit, and None is an empty cell."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows({column: text_cell(value) for column, value in record.items()} for record in records)
    return text.getvalue()
