"""The files of a frontier."""

from dp.frontier import TradeOff
from refcvar.files import csv_text
from refcvar.report import frontier_figure
from refcvar.report.frontier_records import COLUMNS, frontier_table, rows
from refcvar.report.writing import Files

FILES: Files[TradeOff] = Files(
    {
        "frontier.csv": lambda frontier: csv_text(rows(frontier), COLUMNS),
        "frontier.tex": lambda frontier: frontier_table(frontier).latex(),
    },
    {"frontier": frontier_figure.draw},
)
