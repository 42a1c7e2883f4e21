"""Names and phrases that grades, estimates and reports share."""

from dp.goals import Goals
from dp.programme import is_plain
from dp.solution import Solution, outward_text
from dp.terms import Term

STOPPED_SHORT = (
    "the bracket holds, but could not close to the tolerance; accept a wider `tolerance=`, or raise `max_size=`"
)
ASSUMPTION = "that episodes over twice as long as the longest one drawn are too rare to change a mean or a CVaR"


def term_name(goal: Goals, term: Term) -> str:
    """The paper's goals have one term of each kind at most, which needs no more than the kind's name."""
    return term.name if is_plain(goal) else str(term)


def why_unsolved(best: Solution) -> str:
    """For an infeasible or undecided goal."""
    assert best.best_risk_bounds is not None
    *others, last = conflict = [best.programme.constraints[index] for index in best.conflict]
    bounds = "the bound" if is_plain(best.goal) else " together with ".join(map(str, conflict))
    known = f"no policy meets {bounds}" if best.status == "infeasible" else f"{bounds} may or may not be within reach"
    risk = f"is {best.best_risk:.10g}" if best.exact else f"lies in {bracket_text(best.best_risk_bounds)}"
    within = f" while it meets the other{'s' * (len(others) > 1)}" * bool(others)
    return f"{known}; the best {term_name(best.goal, last.term)} that any policy has{within} {risk}"


def bracket_text(bracket: tuple[float, float]) -> str:
    low, high = (outward_text(end, side) for end, side in zip(bracket, (-1, 1), strict=True))
    return f"[{low}, {high}]"
