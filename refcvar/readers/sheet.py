"""Delimited text as spreadsheets save it and people type it."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from dp.errors import InputError, TooLargeError
from dp.model.build import encode
from dp.model.labels import heading_key
from dp.numerics.arrays import Ints
from dp.numerics.exact import LARGEST, Column, Number, exact
from refcvar.readers.headings import check_headings, find_columns

MAX_BYTES = 1_000_000_000
_HEADER_WITHIN = 50
# Gives the cells of a column when they are wanted. It can be pickled.
Stored = Callable[[], Sequence[str]]
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise TooLargeError(f"{path.name} is past the size limit of {MAX_BYTES:,} bytes; build it from arrays")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text; save it as 'CSV UTF-8'") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


@dataclass(frozen=True)
class Sheet:
    """The cells of the known columns, the line that each row ends on, and every heading as it was written.

    `store` puts aside the column at any position.
    """

    name: str
    cells: Mapping[str, Sequence[str]]
    lines: Sequence[int] | Ints
    headings: Sequence[object]
    store: Callable[[int], Stored]

    def error(self, row: int, message: str) -> InputError:
        return _row_error(self.name, self.lines[row], message)

    def labels(self, *columns: str) -> tuple[tuple[str, ...], list[Ints]]:
        """The labels that these columns share, and each column's indices into them."""
        written, index = encode(list(chain.from_iterable(self.cells[column] for column in columns)))
        if (labels := tuple(map(str.strip, written))) != written:
            labels, merged = encode(labels)
            index = merged[index]
        if "" in labels:
            column, row = divmod(int((index == labels.index("")).argmax()), len(self.lines))
            raise self.error(row, f"{columns[column]} is empty; fill it in")
        return labels, np.split(index, len(columns))

    def numbers(self, *columns: str) -> list[Column]:
        """These columns as numbers. They are read together because they must agree on the decimal mark."""
        return _numbers(self.name, self.lines, [(column, self.cells[column]) for column in columns], set())

    def later_numbers(self, positions: Mapping[str, int], beside: Sequence[str]) -> dict[str, Callable[[], Column]]:
        """For each name, a function that reads its column with the decimal mark of those `beside`."""
        if not positions:
            return {}
        lines = np.asarray(self.lines)
        marks = _marks_in(self.cells[name] for name in beside)
        return {
            column: partial(_stored_numbers, self.name, lines, column, self.store(position), marks)
            for column, position in positions.items()
        }


def _row_error(source: str, line: object, message: str) -> InputError:
    return InputError(f"{source}, row {line}: {message}")


def _stored_numbers(source: str, lines: Ints, column: str, stored: Stored, marks: set[str]) -> Column:
    if len(cells := stored()) != len(lines):
        raise InputError(f"{source} does not have one number for each row in {column}; give one")
    if not _GROUPED.search(cells[0]):  # Text is found out at once, with no pass over the column.
        _typed_numbers(source, lines, column, cells[:1], marks)
    return _numbers(source, lines, [(column, cells)], marks)[0]


def _numbers(
    source: str, lines: Sequence[int] | Ints, columns: Sequence[tuple[str, Sequence[str]]], marks: set[str]
) -> list[Column]:
    """`marks` are the decimal marks that other columns have shown."""
    plain = [None if "," in marks else _plain_numbers(cells) for _, cells in columns]
    if all(plain):
        return [column for column in plain if column]
    marks = marks | _marks_in(cells for _, cells in columns)
    return [_typed_numbers(source, lines, *column, marks) for column in columns]


def _typed_numbers(
    source: str, lines: Sequence[int] | Ints, column: str, cells: Sequence[str], marks: Collection[str]
) -> Column:
    written, index = encode(cells)
    values: list[Number] = []
    for code, cell in enumerate(written):
        try:
            values.append(_typed_number(cell, column, marks))
        except InputError as error:
            raise _row_error(source, lines[int((index == code).argmax())], str(error)) from None
    return Column(values, index, np.array(values, float)[index])


def _plain_numbers(cells: Sequence[str]) -> Column | None:
    """The fast path, for a column of ordinary finite decimals."""
    sample = cells[:: len(cells) // 5000 + 1]
    repeats = len(set(sample)) < 0.99 * len(sample)  # Looking for repeats costs more than parsing where there are few.
    written, index = encode(cells) if repeats else (cells, np.arange(len(cells)))
    try:
        floats = np.fromiter(map(float, written), float, len(written))
    except ValueError:
        return None
    return Column(written, index, floats[index]) if (np.abs(floats) <= LARGEST).all() else None


def _marks_in(columns: Iterable[Sequence[str]]) -> set[str]:
    shown = ((mark, cells) for cells in columns for mark in ".," if mark in "".join(cells))
    return {mark for mark, cells in shown if any(mark in _decimal_marks(cell) for cell in cells if mark in cell)}


def _decimal_marks(cell: str) -> list[str]:
    """The mark that this cell shows to be the decimal one. '1,234' shows nothing, and '1.234,5' shows the comma."""
    text = cell.strip().rstrip("% ")
    last = re.findall(r"[.,]", text)[-1:]
    return [] if _GROUPED.fullmatch(text) or (last and text.count(last[0]) > 1) else last


def _typed_number(cell: str, column: str, marks: Collection[str]) -> Number:
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    if not text:
        raise InputError(f"{column} is empty; write a number, 0 included")
    digits = text.removesuffix("%").strip()
    if _GROUPED.fullmatch(digits) and ("," in digits) != ("," in marks and "." not in marks):
        raise InputError(
            f"{column} is {cell!r}, which may be a decimal or thousands; use one decimal mark, no grouping"
        )
    if _decimal_marks(digits) == [","] or _GROUPED.fullmatch(digits):
        digits = digits.replace(",", ".")
    try:
        return exact(digits) * (Fraction(1, 100) if text.endswith("%") else 1)
    except InputError:
        raise InputError(f"{column} is {cell!r}; write a finite number such as 1250.5, 1/3 or 25%") from None


def read_sheet(path: Path, names: Mapping[str, str], required: Sequence[str]) -> Sheet:
    return parse_sheet(path.name, read_text(path), names, required)


def parse_sheet(source: str, text: str, names: Mapping[str, str], required: Sequence[str]) -> Sheet:
    """Read the columns in `names`. The header is the first row that has the `required` ones, under any delimiter."""
    try:
        delimiter, header_row, headings = _find_header(source, text, names, required)
        # Without `strict`, an unclosed quote in a column of notes would swallow the rows after it.
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
        found = find_columns(headings, names)
        width, cells, lines = len(headings), [], []
        first_spare = max(found.values()) + 1
        for row in islice(reader, header_row + 1, None):
            if len(row) != width or not row[0].strip():
                if not "".join(row).strip():
                    continue
                # A stray delimiter can push a blank note off the end, and half of a number into its place.
                if len(row) > width and "".join(row[first_spare:]).strip():
                    raise InputError(
                        f"{source}, row {reader.line_num}: {len(row)} cells under {width} headings; "
                        f"put quotes around any cell that contains {delimiter!r}"
                    )
                row = (row + [""] * width)[:width]
            # One flat list spares the garbage collector a million small ones.
            cells += row
            lines.append(reader.line_num)
    except csv.Error as error:
        raise InputError(
            f"{source} is not valid CSV ({error}); look for an unclosed quote, or text after a closing one"
        ) from None
    if not lines:
        raise InputError(f"{source} has a header but no rows; add some")
    known = {name: cells[position::width] for name, position in found.items()}
    # One string takes a tenth of the memory of its cells.
    return Sheet(source, known, lines, headings, lambda at: partial(str.split, "\0".join(cells[at::width]), "\0"))


def has_header(text: str, names: Mapping[str, str], required: Sequence[str]) -> bool:
    try:
        _find_header("", text, names, required)
    except (InputError, csv.Error):
        return False
    return True


def _find_header(name: str, text: str, names: Mapping[str, str], required: Sequence[str]) -> tuple[str, int, list[str]]:
    fewest_missing, nearest = list(required), []
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text[:100_000]), delimiter=delimiter, skipinitialspace=True)
        for number, row in enumerate(islice(rows, _HEADER_WITHIN)):
            present = {names.get(heading_key(cell)) for cell in row}
            missing = [column for column in required if column not in present]
            if not missing:
                return delimiter, number, row
            if len(missing) < len(fewest_missing):
                fewest_missing, nearest = missing, row
    check_headings(name, nearest, names, fewest_missing)
    raise InputError(f"{name} has no column {', '.join(fewest_missing)}; its header needs {', '.join(required)}")
