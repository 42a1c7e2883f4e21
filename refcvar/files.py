"""Writing results: a file appears whole or not at all, and text in a CSV stays text."""

import contextlib
import csv
import errno
import io
import os
import stat
import sys
import tempfile
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dp.errors import InputError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Make the folder if need be. An earlier file stays as it was until the new one is complete.

    A link is followed, and a file keeps its permissions. What cannot be replaced without loss is written into.
    """
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    try:
        earlier = _earlier(path)
        if earlier and (descriptor := _own_output(earlier)):
            sys.stdout.flush()
            # Opening it afresh would write over what was printed, where the output goes to a file.
            with os.fdopen(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif earlier and (is_stream(path) or earlier.st_nlink > 1 or not os.access(_target(path).parent, os.W_OK)):
            path.write_bytes(data)
        else:
            _replace(_target(path), data, earlier)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise _unwritable(path, error) from None


def _replace(path: Path, data: bytes, earlier: os.stat_result | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.touch(0o600 if earlier else 0o666)  # A private file is not to be read through its draft.
        draft.write_bytes(data)
        if earlier and os.name == "posix":
            for owner in ((-1, earlier.st_gid), (earlier.st_uid, -1)):
                with contextlib.suppress(OSError):  # Only root can give a file away.
                    os.chown(draft, *owner)
            draft.chmod(stat.S_IMODE(earlier.st_mode))
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _target(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _earlier(path: Path) -> os.stat_result | None:
    """What is at `path` or at the end of its links, if anything. It must be open to writing."""
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(found.st_mode):
        raise OSError(errno.EISDIR, "it is a folder")
    if not (_own_output(found) or os.access(path, os.W_OK)):
        raise OSError(errno.EACCES, "it is read-only")
    return found


def _own_output(found: os.stat_result) -> int | None:
    """The descriptor of standard output or error, if this is where it goes."""
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):  # It may be closed.
            if os.path.samestat(found, os.fstat(descriptor)):
                return descriptor
    return None


def is_stream(path: Path) -> bool:
    """Whether this is a pipe, a device, or the name of an open descriptor."""
    return path.exists() and (not path.is_file() or _target(path.parent) == _target(Path("/dev/fd")))


def check_file_writable(path: Path) -> None:
    """Refuse now, and without opening it, a file that could not be written at the end of a long job."""
    try:
        earlier = _earlier(path)
    except OSError as error:
        raise _unwritable(path, error) from None
    if not earlier:
        check_writable(_target(path).parent)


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
