"""A frontier as records, as lines of text and as a table."""

import dataclasses
import math
from typing import Any

from dp.frontier import Jump, Point, TradeOff
from dp.numerics.exact import as_text
from dp.programme import is_plain
from dp.solution import outward_text
from refcvar.report.tables import MARKS, Line, Table

COLUMNS = ("kind", *Point._fields, "limit")
_BOUNDED = "A figure with * is attained by a policy, and the optimum is guaranteed to lie from lower to upper."
_LISTED_JUMPS, _TABLED = 5, 8
NOT_COMPUTED = "the jumps, the slack point and the dual, which need the exact frontier"


def rows(frontier: TradeOff) -> list[dict[str, Any]]:
    """The points and the landmarks, from the strictest bound to the loosest."""
    named = [("least", frontier.least), *(("point", point) for point in frontier.points)]
    named += [("slack", frontier.slack), ("goal", frontier.marked)]
    jumps = [_jump_row(jump) for jump in frontier.jumps or ()]
    points = [{"kind": kind, **point._asdict(), "limit": None} for kind, point in named if point]
    return sorted(jumps + points, key=lambda row: frontier.risk_sign * row["bound"])


def _jump_row(jump: Jump) -> dict[str, Any]:
    return {"kind": "jump", "status": "optimal", "lower": jump.mean, "upper": jump.mean, **jump._asdict()}


def frontier_record(frontier: TradeOff) -> dict[str, Any]:
    landmarks = {"least": frontier.least, "slack": frontier.slack, "marked": frontier.marked}
    return {
        "model": frontier.model.describe(),
        "objective": frontier.programme.objective_text,
        "fixed": _fixed(frontier),
        "risk": risk_title(frontier),
        "exact": frontier.exact,
        "stopped_short": frontier.stopped_short,
        "least_bounds": frontier.least_bounds,
        **{name: point and point._asdict() for name, point in landmarks.items()},
        "jumps": frontier.jumps and [jump._asdict() for jump in frontier.jumps],
        "points": [point._asdict() for point in frontier.points],
    }


def is_the_papers(frontier: TradeOff) -> bool:
    programme = frontier.programme
    return is_plain(frontier.goal) and programme.terms == [programme.mean, frontier.term]


def risk_title(frontier: TradeOff) -> str:
    term = frontier.term
    if not is_the_papers(frontier):
        return str(term)
    if term.has_free_level:
        return f"CVaR at confidence {as_text(1 - term.tail)}"
    return "P" + str(dataclasses.replace(term, total="total")).removeprefix("prob")


def objective_name(frontier: TradeOff) -> str:
    return "mean" if is_the_papers(frontier) else frontier.programme.objective_text


def _fixed(frontier: TradeOff) -> list[str]:
    """The constraints that stay as they are."""
    fixed = list(frontier.programme.constraints)
    fixed.remove(frontier.goal.constraint(frontier.term.total, frontier.term.sign))
    return list(map(str, fixed))


def method_name(frontier: TradeOff) -> str:
    if frontier.exact:
        return "exact"
    return "exact points" if all(point.status == "optimal" for point in frontier.points) else "bounded"


def frontier_facts(frontier: TradeOff) -> list[tuple[str, str]]:
    count = len(frontier.points)
    status = f"{method_name(frontier)}, at {count} bound{'s' * (count != 1)}"
    if frontier.stopped_short:
        status += "; some brackets are wider than the tolerance, and a larger `max_size=` may narrow them"
    facts = [
        ("model", frontier.model.describe()),
        *[("objective", objective_name(frontier))] * (not is_the_papers(frontier)),
    ]
    facts += [*(("fixed", text) for text in _fixed(frontier)), ("risk", risk_title(frontier)), ("status", status)]
    if frontier.least and frontier.slack:
        facts += [
            ("feasible from", point_text(frontier, frontier.least)),
            ("slack from", point_text(frontier, frontier.slack)),
        ]
        facts += [*_jump_facts(frontier.jumps or []), ("duality gap", _gap_text(frontier))]
    else:
        low, high = frontier.least_bounds
        facts.append(
            ("feasible from", f"bound {low:.7g}" if low == high else f"a bound between {low:.7g} and {high:.7g}")
        )
        facts.append(("not computed", NOT_COMPUTED))
    return facts + ([("goal", point_text(frontier, frontier.marked))] if frontier.marked else [])


def point_text(frontier: TradeOff, point: Point) -> str:
    name = objective_name(frontier)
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


def _gap_text(frontier: TradeOff) -> str:
    feasible = [row for row in rows(frontier) if row["mean"] is not None]
    gap, bound = max((abs(row["mean"] - row["dual"]), row["bound"]) for row in feasible)
    return f"largest among these bounds: {gap:.4g}, at {bound:.7g}" if gap else "none at these bounds"


def frontier_table(frontier: TradeOff) -> Table:
    """Short enough for a page: the landmarks, the largest jumps, and evenly spaced points between."""
    every = rows(frontier)
    jumps = sorted((row for row in every if row["kind"] == "jump"), key=lambda row: -abs(row["limit"] - row["mean"]))
    landmarks = [row for row in every if row["kind"] not in ("point", "jump")] + jumps[:_LISTED_JUMPS]
    taken = {row["bound"] for row in landmarks}
    points = [row for row in every if row["kind"] == "point" and row["bound"] not in taken]
    kept = {id(row) for row in landmarks + points[:: max(1, math.ceil(len(points) / _TABLED))]}
    shown = [row for row in every if id(row) in kept]
    bounded = any(row["status"] == "bounded" for row in shown)
    columns = ["bound", "mean", *["lower", "upper"] * bounded, *["dual"] * frontier.exact, *["limit"] * bool(jumps)]
    lines = [Line(row["kind"], [_cell(row, column) for column in columns]) for row in shown]
    notes = [_BOUNDED if bounded else "Figures are exact, and rounded for print."]
    notes += ["The bound can be met from least on, and costs nothing from slack on."] * frontier.exact
    notes += ["At a jump, the optimum tends to the limit from the stricter side."] * bool(jumps)
    notes += [f"These are {len(shown)} of {len(every):,} rows."] * (len(shown) < len(every))
    facts = [fact for fact in frontier_facts(frontier) if fact[0] in ("model", "objective", "fixed", "risk", "status")]
    headings = ["kind", *("optimum" if column == "mean" else column for column in columns)]
    return Table(facts, headings, [lines], [" ".join(notes)])


def _cell(row: dict[str, Any], column: str) -> str:
    if (figure := row[column]) is None:
        return row["status"] if column == "mean" else "-"
    if row["status"] == "bounded" and column in ("lower", "upper"):
        return outward_text(figure, -1 if column == "lower" else 1)
    return MARKS["bounded"] * (column == "mean" and row["status"] == "bounded") + f"{figure:.7g}"
