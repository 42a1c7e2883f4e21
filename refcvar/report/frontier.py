"""A frontier as lines of text, JSON, a CSV file and a plot."""

import dataclasses
import io
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dp.frontier import Frontier, Jump, Point
from dp.numerics.exact import as_text
from dp.programme import is_plain
from refcvar.files import csv_text, write_atomically
from refcvar.report.style import BOUND, EXACT, PALETTE, STYLE
from refcvar.version import __version__

COLUMNS = ("kind", *Point._fields, "limit")
_LISTED_JUMPS, _DUAL = 5, PALETTE[1]
_NOT_COMPUTED = "the jumps, the slack point and the dual, which need the exact frontier"


def write_frontier(frontier: Frontier, folder: str | Path) -> list[Path]:
    for name, make in FILES.items():
        write_atomically(Path(folder, name), make(frontier))
    return [Path(folder, name) for name in FILES]


def rows(frontier: Frontier) -> list[dict[str, Any]]:
    """The points and the landmarks, from the strictest bound to the loosest."""
    named = [("least", frontier.least), *(("point", point) for point in frontier.points)]
    named += [("slack", frontier.slack), ("goal", frontier.marked)]
    jumps = [_jump_row(jump) for jump in frontier.jumps or ()]
    points = [{"kind": kind, **point._asdict(), "limit": None} for kind, point in named if point]
    return sorted(jumps + points, key=lambda row: frontier.risk_sign * row["bound"])


def _jump_row(jump: Jump) -> dict[str, Any]:
    return {"kind": "jump", "status": "optimal", "lower": jump.mean, "upper": jump.mean, **jump._asdict()}


def frontier_record(frontier: Frontier) -> dict[str, Any]:
    landmarks = {"least": frontier.least, "slack": frontier.slack, "marked": frontier.marked}
    return {
        "model": frontier.model.describe(),
        "objective": frontier.programme.objective_text,
        "fixed": _fixed(frontier),
        "risk": _risk_title(frontier),
        "exact": frontier.exact,
        "stopped_short": frontier.stopped_short,
        "least_bounds": frontier.least_bounds,
        **{name: point and point._asdict() for name, point in landmarks.items()},
        "jumps": frontier.jumps and [jump._asdict() for jump in frontier.jumps],
        "points": [point._asdict() for point in frontier.points],
    }


def _is_the_papers(frontier: Frontier) -> bool:
    programme = frontier.programme
    return is_plain(frontier.goal) and programme.terms == [programme.mean, frontier.term]


def _risk_title(frontier: Frontier) -> str:
    term = frontier.term
    if not _is_the_papers(frontier):
        return str(term)
    if term.has_free_level:
        return f"CVaR at confidence {as_text(1 - term.tail)}"
    return "P" + str(dataclasses.replace(term, total="total")).removeprefix("prob")


def _objective(frontier: Frontier) -> str:
    return "mean" if _is_the_papers(frontier) else frontier.programme.objective_text


def _fixed(frontier: Frontier) -> list[str]:
    """The constraints that stay as they are."""
    fixed = list(frontier.programme.constraints)
    fixed.remove(frontier.goal.constraint(frontier.term.total, frontier.term.sign))
    return list(map(str, fixed))


def _method(frontier: Frontier) -> str:
    if frontier.exact:
        return "exact"
    return "exact points" if all(point.status == "optimal" for point in frontier.points) else "bounded"


def frontier_facts(frontier: Frontier) -> list[tuple[str, str]]:
    count = len(frontier.points)
    status = f"{_method(frontier)}, at {count} bound{'s' * (count != 1)}"
    if frontier.stopped_short:
        status += "; some brackets are wider than the tolerance, and a larger `max_size=` may narrow them"
    facts = [
        ("model", frontier.model.describe()),
        *[("objective", _objective(frontier))] * (not _is_the_papers(frontier)),
    ]
    facts += [*(("fixed", text) for text in _fixed(frontier)), ("risk", _risk_title(frontier)), ("status", status)]
    if frontier.least and frontier.slack:
        facts += [
            ("feasible from", _point_text(frontier, frontier.least)),
            ("slack from", _point_text(frontier, frontier.slack)),
        ]
        facts += [*_jump_facts(frontier.jumps or []), ("duality gap", _gap_text(frontier))]
    else:
        low, high = frontier.least_bounds
        facts.append(
            ("feasible from", f"bound {low:.7g}" if low == high else f"a bound between {low:.7g} and {high:.7g}")
        )
        facts.append(("not computed", _NOT_COMPUTED))
    return facts + ([("goal", _point_text(frontier, frontier.marked))] if frontier.marked else [])


def _point_text(frontier: Frontier, point: Point) -> str:
    name = _objective(frontier)
    if point.mean is None:
        return f"bound {point.bound:.7g}: {point.status}"
    if point.status == "bounded":
        return f"bound {point.bound:.7g}: {point.lower:.7g} <= best {name} <= {point.upper:.7g}"
    dual = "" if point.dual in (None, point.mean) else f", dual {point.dual:.7g}"
    return f"bound {point.bound:.7g}: {name} {point.mean:.7g}{dual}"


def _jump_facts(jumps: list[Jump]) -> list[tuple[str, str]]:
    largest = sorted(jumps, key=lambda jump: -abs(jump.limit - jump.mean))[:_LISTED_JUMPS]
    count = f"{len(jumps)}; the largest follow" if len(jumps) > len(largest) else str(len(jumps) or "none")
    listed = [jump for jump in jumps if jump in largest]
    return [("jumps", count), *(("", "at bound {:.7g}: from {:.7g} to {:.7g}".format(*jump)) for jump in listed)]


def _gap_text(frontier: Frontier) -> str:
    feasible = [row for row in rows(frontier) if row["mean"] is not None]
    gap, bound = max((abs(row["mean"] - row["dual"]), row["bound"]) for row in feasible)
    return f"largest among these bounds: {gap:.4g}, at {bound:.7g}" if gap else "none at these bounds"


def draw(frontier: Frontier) -> Figure:
    figure = Figure(figsize=(8, 5), layout="constrained")
    name = frontier.model.name.encode("latin-1", "backslashreplace").decode("latin-1")  # The font lacks many scripts.
    figure.suptitle(
        f"{name}: the best {_objective(frontier)} against the bound ({_method(frontier)})", fontweight="bold"
    )
    axes, feasible = figure.subplots(), [row for row in rows(frontier) if row["mean"] is not None]
    if frontier.least and frontier.slack:
        _draw_exact(axes, feasible)
        for point, style, text in ((frontier.least, "sC0", "feasible"), (frontier.slack, "DC2", "slack")):
            size = 10 if point is frontier.least else 6  # Both show where the frontier is a single point.
            axes.plot(
                *_columns([point._asdict()], "bound", "mean"),
                style,
                markersize=size,
                label=f"{text} from {point.bound:.6g}",
            )
    else:
        _draw_brackets(axes, frontier, feasible)
    if marked := frontier.marked:
        axes.axvline(marked.bound, color=BOUND, alpha=0.35, linewidth=3, zorder=1, label=_point_text(frontier, marked))
    total = f" total {'cost' if frontier.model.objective_sign > 0 else 'reward'}" * _is_the_papers(frontier)
    axes.set(xlabel=f"bound on {_risk_title(frontier)}", ylabel=_objective(frontier) + total)
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _draw_exact(axes: Axes, feasible: list[dict[str, Any]]) -> None:
    path, jumps = [], [row for row in feasible if row["kind"] == "jump"]
    for row in feasible:
        if row["kind"] == "jump":  # The line runs up to the limit, and breaks there.
            path += [(row["bound"], row["limit"]), (math.nan, math.nan)]
        path.append((row["bound"], row["mean"]))
    axes.plot(*zip(*path, strict=True), color=EXACT, linewidth=1.6, label="optimum")
    axes.plot(*_columns(feasible, "bound", "dual"), "--", color=_DUAL, linewidth=1.4, label="Lagrangian dual")
    if jumps:
        bound, limit, mean = _columns(jumps, "bound", "limit", "mean")
        axes.vlines(bound, limit, mean, color=EXACT, linestyle=":", linewidth=1)
        axes.plot(bound, limit, "o", color=EXACT, markerfacecolor="white", markersize=4)
        axes.plot(bound, mean, "o", color=EXACT, markersize=4, label="jump: the filled end is attained")


def _draw_brackets(axes: Axes, frontier: Frontier, feasible: list[dict[str, Any]]) -> None:
    """The points are not joined: the optimum may jump between them."""
    bound, lower, upper = _columns(feasible, "bound", "lower", "upper")
    axes.vlines(bound, lower, upper, color=EXACT, linewidth=1.6)
    axes.plot(bound * 2, lower + upper, "_", color=EXACT, markersize=10, label="brackets on the optimum")
    axes.axvspan(*frontier.least_bounds, color="C0", alpha=0.5, label="least feasible bound")
    axes.set_title(f"Not computed: {_NOT_COMPUTED}")
    axes.use_sticky_edges = False


def _columns(records: list[dict[str, Any]], *names: str) -> list[list[float]]:
    return [[record[name] for record in records] for name in names]


def _png(frontier: Frontier) -> bytes:
    picture = io.BytesIO()
    with matplotlib.style.context(["default", STYLE]):
        draw(frontier).savefig(picture, format="png", metadata={"Software": f"refcvar {__version__}"})
    return picture.getvalue()


FILES: dict[str, Callable[[Frontier], str | bytes]] = {
    "frontier.csv": lambda frontier: csv_text(rows(frontier), COLUMNS),
    "frontier.png": _png,
}
