"""A map of each policy, for the problems that have one."""

from matplotlib.figure import Figure

from refcvar.problems.maps import map_for
from refcvar.report.rows import ComparedRuns
from refcvar.report.style import goal_title, new_figure, seed_note


def draw(comparison: ComparedRuns) -> Figure | None:
    groups, kind = comparison.groups, map_for(comparison.model)
    if kind is None:
        return None
    depth = max(len(group.rows) for group in groups)
    figure = new_figure(4.2 * len(groups) + 1, 3.3 * depth + 0.4)
    axes, panels = figure.subplots(depth, len(groups), sharex=True, sharey=True, squeeze=False), []
    for group, column in zip(groups, axes.T, strict=True):
        for row, panel in zip(group.rows, column, strict=False):
            panel.set_title(f"{goal_title(group)}\n{row.name}" if row is group.exact else row.name)
            if row.typical.map is not None:  # A user's agent has none.
                panels.append((panel, row.typical.map))
        for panel in column[len(group.rows) :]:
            panel.remove()
    kind.draw(figure, comparison.model, panels)
    return figure
