"""The files of a scoreboard."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from refcvar.files import csv_text, write_atomically
from refcvar.report import score_figure
from refcvar.report.folder import png
from refcvar.report.scoreboard import Scoreboard, entry_records


def write_scores(board: Scoreboard, folder: str | Path) -> list[Path]:
    for name, make in FILES.items():
        write_atomically(Path(folder, name), make(board))
    return [Path(folder, name) for name in FILES]


def _csv(board: Scoreboard) -> str:
    records = entry_records(board)
    return csv_text(records, records[0])


FILES: dict[str, Callable[[Scoreboard], str | bytes]] = {
    "scores.csv": _csv,
    "scores.png": partial(png, score_figure.draw),
}
