"""A policy's law, drawn with what its goal asks of it."""

from typing import TYPE_CHECKING

from dp.display import INK, literal
from dp.law import Law
from dp.programme import Programme
from dp.terms import ChanceTerm, CVaRTerm, QuantileTerm

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_law(law: Law, programme: Programme, ax: "Axes | None") -> "Axes":
    """The first CVaR or quantile has its tail marked. Its bound and each chance's threshold are lines."""
    first = next((term for term in programme.tails if isinstance(term, CVaRTerm | QuantileTerm)), None)
    facing = Law(law.atoms, law.probabilities, first.sign) if first else law
    ax = facing.plot(ax, first.confidence if first else None)
    lines = [("bound", float(term.shown(bound))) for term, bound in programme.constraints if term == first]
    lines += [("threshold", float(one.sign * one.threshold)) for one in programme.tails if isinstance(one, ChanceTerm)]
    for name, at in lines:
        ax.axvline(at, color=INK, linewidth=1, zorder=1.5, label=f"{name} {at:.4g}")
    ax.set_xlabel(literal(f"total {programme.model.constraint_name}"))
    ax.legend(frameon=False)
    return ax
