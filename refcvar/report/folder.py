"""The files of a comparison."""

import io
from collections.abc import Iterator
from pathlib import Path

import matplotlib.style

from refcvar.comparison import Comparison, Point
from refcvar.files import csv_text, write_atomically
from refcvar.report import curves, distributions, maps
from refcvar.report.records import comparison_record, curve_records, json_text, result_records
from refcvar.report.style import STYLE

FIGURES = {"distributions.png": distributions.draw, "curves.png": curves.draw, "maps.png": maps.draw}


def write_report(comparison: Comparison, folder: str | Path) -> list[Path]:
    """Write the numbers, and then the figures that apply to the model. Returns the files."""
    files = []
    for name, content in _contents(comparison):
        files.append(Path(folder, name))
        write_atomically(files[-1], content)
    return files


def _contents(comparison: Comparison) -> Iterator[tuple[str, str | bytes]]:
    results = result_records(comparison)
    yield "comparison.csv", csv_text(results, results[0])
    yield "comparison.json", json_text(comparison_record(comparison))
    yield "curves.csv", csv_text(curve_records(comparison), ("policy", "seed", *Point._fields))
    for name, draw in FIGURES.items():
        picture = io.BytesIO()
        with matplotlib.style.context(["default", STYLE]):
            if figure := draw(comparison):
                figure.savefig(picture, format="png")
        if figure:
            yield name, picture.getvalue()
