"""The files of a scoreboard."""

from pathlib import Path

from refcvar.files import csv_text
from refcvar.report import score_figure
from refcvar.report.score_panels import ScoredRuns
from refcvar.report.score_records import entry_records
from refcvar.report.score_table import scores_latex
from refcvar.report.writing import Files


def write_scores(board: ScoredRuns, folder: str | Path) -> list[Path]:
    return FILES.write(board, folder)


def _csv(board: ScoredRuns) -> str:
    records = entry_records(board)
    return csv_text(records, records[0])


FILES: Files[ScoredRuns] = Files({"scores.csv": _csv, "scores.tex": scores_latex}, {"scores": score_figure.draw})
