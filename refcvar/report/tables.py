"""One table, as plain text, HTML or LaTeX. Every cell is text, and none is read as markup."""

from collections.abc import Iterable
from typing import NamedTuple

import rich.box
import rich.table

from dp.display import html_facts, html_table
from refcvar.report import latex
from refcvar.report.runs import RefusedRun
from refcvar.report.text import Facts, facts_text, rendered

MARKS = {"exact": "", "bounded": "*", "estimated": "~"}
# Plain hyphens survive any terminal's encoding.
_RULES = rich.box.Box("    \n    \n -- \n    \n -- \n    \n    \n    \n", ascii=True)
# Wider than any table, since a narrow terminal had better wrap a line than lose a digit.
_UNCROPPED = 1000
_PAGE_CHARACTERS = 68  # What fits across LaTeX's article in small type.


class Line(NamedTuple):
    """A line that `is_detail` belongs to the one above."""

    name: str
    cells: list[str]
    is_detail: bool = False


class Table(NamedTuple):
    """`facts` stand above it and `notes` below. Rules part its `blocks`."""

    facts: Facts
    headings: list[str]
    blocks: list[list[Line]]
    notes: list[str]

    def text(self) -> str:
        grid = rich.table.Table(self.headings[0], box=_RULES, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        for heading in self.headings[1:]:
            grid.add_column(heading, justify="right")
        for block in self.blocks:
            for name, cells, is_detail in block:
                grid.add_row("  " * is_detail + name, *cells)
            grid.add_section()
        return "\n\n".join([facts_text(self.facts), rendered(grid, _UNCROPPED), *map(rendered, self.notes)])

    def html(self) -> str:
        lines = [line for block in self.blocks for line in block]
        records = [dict(zip(self.headings, [line.name, *line.cells], strict=True)) for line in lines]
        notes = html_facts("", [("", note) for note in self.notes]) if self.notes else ""
        return html_facts("", self.facts) + html_table("", records, len(records)) + notes

    def latex(self) -> str:
        blocks = [
            [[r"\quad " * is_detail + latex.text(name), *map(latex.figures, cells)] for name, cells, is_detail in block]
            for block in self.blocks
        ]
        caption = " ".join(f"{name}: {value}." for name, value in self.facts).replace("\n", "; ")
        rows = [self.headings, *([line.name, *line.cells] for block in self.blocks for line in block)]
        width = sum(max(map(len, column)) + 1 for column in zip(*rows, strict=True))
        headings, notes = (list(map(latex.text, texts)) for texts in (self.headings, self.notes))
        return latex.table(latex.text(caption), headings, blocks, notes, is_wide=width > _PAGE_CHARACTERS)


def failure_notes(failures: Iterable[RefusedRun]) -> list[str]:
    """One for each learner and cause."""
    seeds: dict[tuple[str, str], set[int]] = {}
    for trial, reason in failures:
        seeds.setdefault((trial.algorithm, reason), set()).add(trial.seed)
    return [
        f"{name} failed with seed{'s' * (len(own) > 1)} {', '.join(map(str, sorted(own)))}: {reason}"
        for (name, reason), own in seeds.items()
    ]


def short_count(count: float) -> str:
    """20,000,000 is 20M."""
    rounded = float(f"{count:.3g}")
    size, suffix = next((unit for unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if rounded >= unit[0]), (1, ""))
    return f"{rounded / size:g}{suffix}"
