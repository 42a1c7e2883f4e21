"""The files of a result: its numbers, and each of its pictures as PNG and as PDF."""

import io
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import matplotlib.style
from matplotlib.figure import Figure

from dp.errors import InputError
from dp.version import __version__
from refcvar.files import write_atomically
from refcvar.report.style import STYLE

_MAKER = f"refcvar {__version__}"
# With no date, the same figure is the same file.
_METADATA: dict[str, dict[str, str | None]] = {
    ".png": {"Software": _MAKER},
    ".pdf": {"Creator": _MAKER, "CreationDate": None},
    ".svg": {"Creator": _MAKER, "Date": None},
}
# How a file says that refcvar drew it.
_SIGNATURES = {".png": b"tEXtSoftware\0refcvar ", ".pdf": b"/Creator (refcvar "}
Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Files(Generic[Subject]):
    """`texts` by file name, and `pictures` by stem. One that does not apply is None. Iterating gives every name."""

    texts: Mapping[str, Callable[[Subject], str]]
    pictures: Mapping[str, Callable[[Subject], Figure | None]]

    def __iter__(self) -> Iterator[str]:
        yield from self.texts
        yield from (stem + suffix for stem in self.pictures for suffix in _SIGNATURES)

    def write(self, subject: Subject, folder: str | Path) -> list[Path]:
        """The numbers come first, in case the disk is full."""
        files: list[Path] = []
        try:
            for name, make in self.texts.items():
                write_atomically(Path(folder, name), make(subject))
                files.append(Path(folder, name))
            for stem, draw in self.pictures.items():
                files += write_picture(draw, subject, *(Path(folder, stem + suffix) for suffix in _SIGNATURES))
        finally:
            for file in {Path(folder, name) for name in self} - set(files):
                _remove_picture(file)
        return files


def _remove_picture(file: Path) -> None:
    """An earlier figure must not stand beside new numbers. A user's own file of the same name stays."""
    if file.suffix in _SIGNATURES and file.is_file() and _SIGNATURES[file.suffix] in file.read_bytes():
        file.unlink()


def picture_format(file: str | Path) -> str:
    if (suffix := Path(file).suffix.lower()) not in _METADATA:
        raise InputError(f"cannot tell a picture's format from {str(file)!r}; end its name in {', '.join(_METADATA)}")
    return suffix


def write_picture(draw: Callable[[Subject], Figure | None], subject: Subject, *files: Path) -> list[Path]:
    """Draw once, whatever the user's settings of matplotlib, and save in the format of each file."""
    with matplotlib.style.context(["default", STYLE]):
        if (figure := draw(subject)) is None:
            return []
        for file in files:
            picture, suffix = io.BytesIO(), picture_format(file)
            figure.savefig(picture, format=suffix[1:], metadata=_METADATA[suffix])
            figure.set_layout_engine(None)  # The layout takes most of the time, and serves every format.
            write_atomically(file, picture.getvalue())
    return list(files)
