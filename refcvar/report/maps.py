"""A map of each policy: the problem's own, or else its choices by state and budget."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dp.model import Model
from dp.numerics.arrays import Floats
from refcvar.problems.choice_map import ChoiceMap
from refcvar.problems.maps import map_for
from refcvar.report import choices
from refcvar.report.rows import ComparedRuns
from refcvar.report.style import NOTE, PAGE, drawable, new_figure, seed_note

_SHORT_LABEL = 10


def draw(comparison: ComparedRuns) -> Figure:
    model, kind = comparison.model, map_for(comparison.model)
    mapped = [
        (row.name if row is group.exact else f"{row.name} ({group.kind})", numbers)
        for group in comparison.groups
        for row in group.rows
        if (numbers := row.typical.map) is not None
    ]
    drawn = [] if kind else [np.unique(ChoiceMap.unpacked(numbers).plays.state) for _, numbers in mapped]
    is_wordy = any(len(str(model.states[state])) > _SHORT_LABEL for states in drawn for state in states)
    # The widest grid that leaves the least of its last line unused.
    choice = (5, 4, 3) if kind else (2,) if is_wordy else (3,)
    across = min(len(mapped), min(choice, key=lambda count: -len(mapped) % count))
    lines, states = math.ceil(len(mapped) / across), max(map(len, drawn), default=0)
    figure = new_figure(PAGE, lines * (1.45 if kind else 0.8 + 0.1 * states) + (1.2 if kind and lines == 1 else 0.9))
    figure.suptitle(
        f"{drawable(model.name)}: {kind.title if kind else 'what each policy plays'}{seed_note(comparison)}"
    )
    grid = figure.add_gridspec(lines, across)
    panels = [(figure.add_subplot(grid[place]), numbers) for place, (_, numbers) in enumerate(mapped)]
    (kind.draw if kind else _draw_choices)(figure, model, panels)
    for place, (name, _) in enumerate(mapped):
        axes = panels[place][0]
        axes.set_title(drawable(name, 110 // across), size=7)
        if kind and place % across:  # A problem's own maps all have the same axes.
            axes.set(ylabel="", yticks=[])
        if kind and place + across < len(mapped):
            axes.set(xlabel="", xticks=[])
    return figure


def _draw_choices(figure: Figure, model: Model, panels: Sequence[tuple[Axes, Floats]]) -> None:
    maps = [ChoiceMap.unpacked(numbers) for _, numbers in panels]
    colours = choices.action_colours(maps)
    for (axes, _), found in zip(panels, maps, strict=True):
        choices.paint(axes, model, found, colours, "spent")
        axes.set_xlabel("\n".join([axes.get_xlabel(), *choices.coverage(found, briefly=True)]), size=6)
        axes.tick_params(labelsize=6)
    title = f"Rows are states, with all steps pooled. {choices.BARS}"
    handles, labels = choices.legend_entries(model, maps, colours)
    legend = figure.legend(
        handles,
        labels,
        loc="outside lower center",
        ncols=min(9, 110 // (8 + max(map(len, labels)))),
        title=title,
        title_fontsize=7,
    )
    legend.get_title().set(color=NOTE, multialignment="center")
