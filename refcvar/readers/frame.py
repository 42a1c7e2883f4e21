"""A model from a data frame, under the rules of the model CSV."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dp.errors import InputError
from dp.model import Model, Start
from dp.model.labels import value_text
from dp.numerics.arrays import Ints
from dp.numerics.exact import Number
from refcvar.readers.headings import check_headings, find_columns
from refcvar.readers.model_csv import REQUIRED, ROLES, column_names, columns_in_roles, model_from_sheet
from refcvar.readers.sheet import Sheet, Stored


def from_frame(
    frame: Any,
    *,
    start: Start | None = None,
    horizon: int | None = None,
    discount: Number | None = None,
    cost: str | None = None,
    reward: str | None = None,
    constraint_cost: str | None = None,
    name: str = "frame",
) -> Model:
    """A model from a table with the columns of a model CSV, under the same rules. Labels become text.

    Args:
        frame: A data frame, or a dictionary of columns: `state`, `action`, `next_state`, `probability`, and totals such
            as `cost`, `reward` and `constraint_cost`.
        start: A state's label, or a dictionary of labels and probabilities. By default, the first state.
        horizon: The most decisions in an episode. By default there is no limit.
        discount: Step `k` counts `discount ** k` in every total, from `k = 0`. By default, 1.
        cost: The column to minimise, in place of the table's `cost` and `reward`.
        reward: The column to maximise, likewise.
        constraint_cost: The column that is the default total for risk.
        name: What reports call the model.

    Returns:
        The model.

    Raises:
        InputError: A column is missing, or a cell is missing or malformed. The message counts rows from 0.
        NoObjectiveError: The table does not say which total to optimise.

    Examples:
        >>> import refcvar
        >>> table = {"state": ["a"], "action": ["go"], "next_state": ["b"], "probability": [1], "fuel": [3]}
        >>> refcvar.solve(refcvar.from_frame(table, cost="fuel")).mean
        3.0
    """
    headings = list(frame) if isinstance(frame, dict) else getattr(frame, "column_names", None)
    headings = list(getattr(frame, "columns", ()) if headings is None else headings)
    chosen = {role: one for role, one in zip(ROLES, (reward, cost, constraint_cost), strict=True) if one is not None}
    found = find_columns(headings, names := column_names(chosen))
    if absent := [column for column in REQUIRED if column not in found]:
        check_headings(name, headings, names, absent)
        raise InputError(f"{name} has no column {', '.join(absent)}; its columns must include {', '.join(REQUIRED)}")
    read = {*REQUIRED, "idoutcome", *columns_in_roles(name, headings, chosen).values()}
    columns = {column: _array(frame[headings[position]]) for column, position in found.items() if column in read}
    if len({cells.shape for cells in columns.values()}) > 1 or columns["state"].ndim != 1:
        raise InputError(f"the columns of {name} differ in shape; give each one cell for each outcome")
    missing = {column: _missing(cells) for column, cells in columns.items()}
    rows = np.flatnonzero(~np.all(list(missing.values()), axis=0))
    if not len(rows):
        raise InputError(f"{name} has no rows; add some")
    texts = {column: _texts(cells[rows]) for column, cells in columns.items()}
    for shared in (("state", "next_state"), ("action",)):
        spellings: dict[str, str] = {}
        texts |= {column: _spelled_alike(columns[column][rows], texts[column], spellings) for column in shared}
    sheet = Sheet(name, texts, rows, headings, lambda at: _stored(frame[headings[at]], rows, len(columns["state"])))
    for column, gaps in missing.items():
        if gaps[rows].any():
            remedy = "fill it in (pandas reads a label such as NA as missing, unless keep_default_na=False)"
            raise sheet.error(int(gaps[rows].argmax()), f"{column} is NaN or missing; {remedy}")
    return model_from_sheet(sheet, chosen, start=start, horizon=horizon, discount=discount)


def _stored(column: Any, rows: Ints, length: int) -> Stored:
    """A copy, with objects as text, since the frame may change and its objects may not pickle."""
    if (cells := _array(column)).shape != (length,):
        return list
    return partial(_texts, cells[rows]) if cells.dtype != object else partial(list, _texts(cells[rows]))


def _array(column: Any) -> NDArray[Any]:
    # numpy would turn a list's NaN among text into 'nan', and its tuples into a second axis.
    return np.fromiter(column, object) if isinstance(column, list | tuple) else np.asarray(column)


def _missing(cells: NDArray[Any]) -> NDArray[np.bool_]:
    if cells.dtype != object:
        return np.asarray(cells != cells)
    absent = (not isinstance(cell, str) and str(cell) in ("None", "nan", "NaN", "<NA>", "NaT") for cell in cells)
    return np.fromiter(absent, bool, len(cells))


def _texts(cells: NDArray[Any]) -> list[str]:
    if cells.dtype.kind not in "iuf":
        return list(map(_text, cells))
    distinct, index = np.unique(cells, return_inverse=True)
    return list(np.array(list(map(_text, distinct)), object)[index])


def _spelled_alike(cells: NDArray[Any], texts: list[str], spellings: dict[str, str]) -> list[str]:
    """Objects of one value get the text of the first, since their own text may not show that they are equal."""
    if cells.dtype.kind not in "Om":
        return texts
    objects = {text: cell for text, cell in zip(texts, cells, strict=True) if not isinstance(cell, str)}
    first = {text: spellings.setdefault(value_text(cell), text) for text, cell in objects.items()}
    return [first.get(text, text) for text in texts]


def _text(cell: object) -> str:
    # One missing cell turns a column of integers into floats, but the label 1.0 still means 1.
    return str(cell).removesuffix(".0") if isinstance(cell, float | np.floating) else str(cell)
