"""The goals of a comparison: the risk-neutral one, and a CVaR and a chance goal that belong together."""

import dataclasses
import re
from collections.abc import Callable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from typing import Any

from dp.errors import InputError
from dp.goals import BestCVaR, Chance, CVaR, Goal, Goals, Neutral, PaperGoal, RiskGoal
from dp.model import Model
from dp.numerics.exact import as_text, exact
from dp.programme import checked_goal, is_plain, listed, paper_goal
from dp.solution import Solution
from dp.solve import TOLERANCE
from refcvar.grading.measuring import Effort, measure_optimum
from refcvar.problems import PROBLEMS
from refcvar.problems.gridworld import chance_goal

DERIVED_DIGITS = 4
# A chance bound of 0 would ask for the CVaR at confidence 1, which has no tail to average.
CONFIDENCE_FOR_NO_CHANCE = "0.99"


def own_goals(model: Model) -> list[PaperGoal]:
    """A built-in's CVaR and chance goals. A file has none, even if it bears a built-in's name."""
    if not isinstance(model.default_goal, RiskGoal):
        return []
    if sized := re.fullmatch(r"gridworld-(\d+)", model.name):
        return [model.default_goal, chance_goal(int(sized[1]))]
    return [model.default_goal, *([PROBLEMS[model.name].chance] if model.name in PROBLEMS else [])]


def paper_goals(model: Model, goal: Goals | None, feature: str) -> tuple[Model, list[PaperGoal]]:
    """Like `paper_goal`, but each risk goal of a list is a goal of its own, under the list's objective."""
    given = listed(checked_goal(model, goal))
    objective: list[Goal] = [one for one in given if isinstance(one, Neutral) and not is_plain(one)]
    apart = [[*objective, one] for one in given if not isinstance(one, Neutral)] or [objective]
    views, goals = zip(*(paper_goal(model, one, feature) for one in apart), strict=True)
    if len({(view.constraint_name, view.constraint_sign) for view in views}) > 1:
        raise InputError(f"{feature} measures every risk on one total; give its goals the same total and direction")
    return views[0], list(goals)


def as_written(model: Model, goal: Goals | None, compared: Sequence[PaperGoal]) -> dict[PaperGoal, PaperGoal]:
    """For a user's learner: each compared goal that the user gave, with its written form. Numbers become floats."""
    given = listed(checked_goal(model, goal))
    written: dict[PaperGoal, PaperGoal] = {}
    for one in [one for one in given if not isinstance(one, Neutral)] or given[:1]:
        assert isinstance(one, PaperGoal)
        numbers: dict[str, Any] = {
            name: float(exact(value)) for name, value in one.given().items() if name not in ("of", "more_is_better")
        }
        kind = CVaR if isinstance(one, BestCVaR) else type(one)
        written |= {own: dataclasses.replace(one, **numbers) for own in compared if isinstance(own, kind)}
    return written


def compared_goals(
    model: Model, given: Sequence[PaperGoal], optimum: Callable[[PaperGoal], Solution], *, complete: bool = True
) -> dict[PaperGoal, str]:
    """The neutral, CVaR and chance goals in that order, each with where it came from (empty if it was given).

    The kind that was not given is there only to `complete` them.
    """
    risky = [one for one in given if not isinstance(one, Neutral)]
    if not risky:
        return {Neutral(): ""}
    if len({isinstance(one, Chance) for one in risky}) < len(risky):
        raise InputError("a comparison takes one CVaR goal and one chance goal at most; leave the others out")
    goals: dict[PaperGoal, str] = {}
    for one in risky:
        if isinstance(one, BestCVaR):
            goals[_met_by(optimum(one), one, optimum)] = "the best CVaR, rounded outwards"
        else:
            goals[one] = ""
    if complete and len(goals) == 1:
        (first,) = goals
        assert isinstance(first, CVaR | Chance)
        own = [one for one in own_goals(model) if isinstance(one, CVaR | Chance) and type(one) is not type(first)]
        goals |= {own[0]: ""} if own else _counterpart(first, optimum)
    return {Neutral(): "", **dict(sorted(goals.items(), key=lambda item: isinstance(item[0], Chance)))}


def _counterpart(given: CVaR | Chance, optimum: Callable[[PaperGoal], Solution]) -> dict[PaperGoal, str]:
    """The other kind of goal on the same tail, which the given goal's policy just meets. So it is feasible."""
    best, kind = optimum(given), "CVaR" if isinstance(given, CVaR) else "chance"
    like: Chance | BestCVaR
    if isinstance(given, CVaR):
        like = Chance(threshold=given.bound, bound=1)
    else:
        like = BestCVaR(confidence=1 - exact(given.bound) if exact(given.bound) else CONFIDENCE_FOR_NO_CHANCE)
    origin = (
        f"derived: the exact {kind} policy just meets it"
        if best.exact
        else f"derived from rollouts of the {kind} policy"
    )
    return {_met_by(best, like, optimum): origin}


def _met_by(best: Solution, like: Chance | BestCVaR, optimum: Callable[[PaperGoal], Solution]) -> PaperGoal:
    """A goal on the same measure as `like`, whose bound is the risk of `best`, or the worst that it may be."""
    if best.exact:
        return _bounded_by(like.risk(best.evaluation.law), like, best.model)
    side = like.term("", best.model.constraint_sign).side

    def with_room(risk: float) -> PaperGoal:
        """A bound inside the solver's own bracket could not be shown to be feasible."""
        return _bounded_by(risk + side * TOLERANCE * abs(risk), like, best.model)

    goal = with_room(measure_optimum(best, [like], Effort()).risk(like).bounds[side > 0])
    attained = optimum(goal).best_risk  # An estimate can be too hopeful, but the safest policy's guarantee cannot.
    return goal if attained is None else with_room(attained)


def _bounded_by(risk: float, like: Chance | BestCVaR, model: Model) -> PaperGoal:
    if isinstance(like, Chance):
        return Chance(threshold=like.threshold, bound=_rounded(min(risk, 1), 1))
    return CVaR(confidence=like.confidence, bound=_rounded(risk, model.constraint_sign))


def _rounded(risk: float, direction: int) -> str:
    # Thirteen digits drop the float noise, so that a risk of 5.000000000000001 gives a bound of 5.
    context = Context(prec=DERIVED_DIGITS, rounding=ROUND_CEILING if direction > 0 else ROUND_FLOOR)
    return as_text(Fraction(context.create_decimal(f"{risk:.13g}")))
