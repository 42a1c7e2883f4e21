"""The files of a comparison."""

import io
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TypeVar

import matplotlib.style
from matplotlib.figure import Figure

from refcvar.files import csv_text, write_atomically
from refcvar.report import curves, distributions, maps
from refcvar.report.comparison import Comparison
from refcvar.report.comparison_records import comparison_record, curve_records, result_records
from refcvar.report.records import json_text
from refcvar.report.runs import CurvePoint
from refcvar.report.style import STYLE
from refcvar.version import __version__

# How a PNG says that refcvar drew it.
SIGNATURE = b"tEXtSoftware\0refcvar "
Drawn = TypeVar("Drawn")


def write_report(comparison: Comparison, folder: str | Path) -> list[Path]:
    """Write the numbers, and then the figures that apply to the model. Returns the files."""
    files: list[Path] = []
    try:
        for name, make in FILES.items():
            if content := make(comparison):
                write_atomically(Path(folder, name), content)
                files.append(Path(folder, name))
    finally:
        _remove_figures(Path(folder, name) for name in FILES if Path(folder, name) not in files)
    return files


def _remove_figures(unwritten: Iterable[Path]) -> None:
    """An earlier figure must not stand beside new numbers. A user's own file of the same name stays."""
    for file in unwritten:
        if file.suffix == ".png" and file.is_file() and SIGNATURE in file.read_bytes():
            file.unlink()


def _results_csv(comparison: Comparison) -> str:
    records = result_records(comparison)
    return csv_text(records, records[0])


def _curves_csv(comparison: Comparison) -> str:
    return csv_text(curve_records(comparison), ("policy", "seed", *CurvePoint._fields, "goal"))


def png(draw: Callable[[Drawn], Figure | None], subject: Drawn) -> bytes:
    """Empty if the figure does not apply."""
    picture = io.BytesIO()
    with matplotlib.style.context(["default", STYLE]):
        if figure := draw(subject):
            figure.savefig(picture, format="png", metadata={"Software": f"refcvar {__version__}"})
    return picture.getvalue()


FILES: dict[str, Callable[[Comparison], str | bytes]] = {
    "comparison.csv": _results_csv,
    "comparison.json": lambda comparison: json_text(comparison_record(comparison)),
    "curves.csv": _curves_csv,
    "distributions.png": partial(png, distributions.draw),
    "curves.png": partial(png, curves.draw),
    "maps.png": partial(png, maps.draw),
}
