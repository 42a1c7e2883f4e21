"""The files of a comparison."""

from pathlib import Path

from refcvar.files import csv_text
from refcvar.report import curves, distributions, maps
from refcvar.report.comparison_records import CURVE_COLUMNS, comparison_record, curve_records, result_records
from refcvar.report.comparison_table import comparison_table
from refcvar.report.records import json_text
from refcvar.report.rows import ComparedRuns
from refcvar.report.writing import Files


def write_report(comparison: ComparedRuns, folder: str | Path) -> list[Path]:
    """Write the numbers, and then the figures that apply to the model. Returns the files."""
    return FILES.write(comparison, folder)


def _results_csv(comparison: ComparedRuns) -> str:
    records = result_records(comparison)
    return csv_text(records, records[0])


FILES: Files[ComparedRuns] = Files(
    {
        "comparison.csv": _results_csv,
        "comparison.json": lambda comparison: json_text(comparison_record(comparison)),
        "comparison.tex": lambda comparison: comparison_table(comparison).latex(),
        "curves.csv": lambda comparison: csv_text(curve_records(comparison), CURVE_COLUMNS),
    },
    {"distributions": distributions.draw, "curves": curves.draw, "maps": maps.draw},
)
