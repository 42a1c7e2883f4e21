"""A map of each policy: the problem's own, or else its choices by state and budget."""

import math
import textwrap
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dp.model import Model
from dp.numerics.arrays import Floats
from refcvar.problems.choice_map import ChoiceMap
from refcvar.problems.maps import map_for
from refcvar.report import choices
from refcvar.report.rows import ComparedRuns
from refcvar.report.style import NOTE, PAGE, drawable, new_figure, panel_grid, seed_note


def draw(comparison: ComparedRuns) -> Figure:
    model, kind = comparison.model, map_for(comparison.model)
    goals = [
        [(row.name if row is group.exact else f"{row.name} ({group.kind})", row.typical.map) for row in group.rows]
        for group in comparison.groups
    ]
    mapped = [(name, numbers) for rows in goals for name, numbers in rows if numbers is not None]
    across = 4 if kind else 3
    count = math.ceil(len(mapped) / across)
    lines = [len(mapped) // count + (line < len(mapped) % count) for line in range(count)]
    rows = 0 if kind else max(len(set(ChoiceMap.unpacked(numbers).plays.state)) for _, numbers in mapped)
    figure = new_figure(PAGE, count * (1.45 if kind else 0.9 + 0.11 * rows) + 0.9)
    figure.suptitle(f"{drawable(model.name)}: {kind.title if kind else 'what each policy plays'}{seed_note(comparison)}")
    panels = list(zip(panel_grid(figure, lines), (numbers for _, numbers in mapped), strict=True))
    for (axes, _), (name, _) in zip(panels, mapped, strict=True):
        axes.set_title(drawable(name, 32))
    (kind.draw if kind else _draw_choices)(figure, model, panels)
    return figure


def _draw_choices(figure: Figure, model: Model, panels: Sequence[tuple[Axes, Floats]]) -> None:
    maps = [ChoiceMap.unpacked(numbers) for _, numbers in panels]
    colours = choices.action_colours(maps)
    for (axes, _), found in zip(panels, maps, strict=True):
        choices.paint(axes, model, found, colours, longest_label=16)
        axes.set_xlabel(textwrap.fill("; ".join(choices.coverage(found)), 30), color=NOTE, size=6)
        axes.tick_params(labelsize=6)
    title = f"Rows are states, and across is {choices.spent_name(model)}, with all steps pooled.\n{choices.BARS}"
    legend = figure.legend(
        *choices.legend_entries(model, maps, colours), loc="outside lower center", ncols=5, title=title, title_fontsize=7
    )
    legend.get_title().set(color=NOTE, multialignment="center")
