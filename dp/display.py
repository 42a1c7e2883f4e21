"""What results share in a notebook: HTML, data frames and axes. pandas and matplotlib load on first use."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

Record = Mapping[str, object]
MOST_ROWS = 20
MAIN, BAD, INK = "#0072b2", "#d55e00", "#222222"
_LEFT = ' style="text-align: left"'


def html_facts(title: str, facts: Iterable[tuple[str, object]]) -> str:
    """A titled table with a name and a value in each row."""
    rows = "".join(f"<tr><th{_LEFT}>{_cell(name)}</th><td{_LEFT}>{_cell(value)}</td></tr>" for name, value in facts)
    return _table(title, rows)


def html_table(title: str, records: Sequence[Record], most: int = MOST_ROWS, count: int | None = None) -> str:
    """A titled table of the first `most` records. Give their `count` if `records` holds only the first few."""
    shown, count = records[:most], len(records) if count is None else count
    columns = list(dict.fromkeys(name for record in shown for name in record))
    rows = ["".join(f"<th>{_cell(name)}</th>" for name in columns)]
    rows += ["".join(f"<td>{_cell(record.get(name))}</td>" for name in columns) for record in shown]
    if count > len(shown):
        rows.append(f'<td colspan="{len(columns)}"{_LEFT}>and {count - len(shown):,} more rows</td>')
    return _table(title, "".join(f"<tr>{row}</tr>" for row in rows))


def _table(title: str, rows: str) -> str:
    # The classes keep MathJax from reading a label with two dollar signs as a formula.
    caption = f"<caption{_LEFT}><b>{_cell(title)}</b></caption>" if title else ""
    return f'<table class="tex2jax_ignore mathjax_ignore">{caption}{rows}</table>'


def _cell(value: object) -> str:
    return "" if value is None else escape(f"{value:.7g}" if isinstance(value, float) else str(value))


def frame(data: Iterable[Record] | Mapping[str, object], columns: Sequence[str] | None = None) -> "DataFrame":
    """A data frame from one mapping for each row, or from one mapping of whole columns."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_frame() needs pandas: pip install pandas") from error
    return pandas.DataFrame(dict(data) if isinstance(data, Mapping) else list(data), columns=columns)


def axes(ax: "Axes | None", size: tuple[float, float] = (6.0, 3.6)) -> "Axes":
    """`ax`, or else the axes of a new pyplot figure, which a notebook or `pyplot.show()` displays."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    _, new = pyplot.subplots(figsize=size, layout="constrained")
    new.spines[["top", "right"]].set_visible(False)
    return new


def literal(text: str) -> str:
    """A user's text as matplotlib must be given it, or it reads what is between dollar signs as a formula."""
    return text.replace("$", r"\$")


def figure_record(name: str, value: float, low: float, high: float, method: str) -> Record:
    """A row of the frames that list a result's figures, which can therefore be stacked."""
    return {"figure": name, "value": value, "low": low, "high": high, "method": method}


def exact_record(name: str, value: float) -> Record:
    return figure_record(name, value, value, value, "exact")
