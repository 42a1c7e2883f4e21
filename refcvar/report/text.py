"""Answers as lines of names and values."""

import io
import shutil

import numpy as np
from rich.console import Console, RenderableType
from rich.table import Table

from dp.evaluate import mean_and_std
from dp.programme import describe, is_plain
from dp.solution import Solution, ending_text, outward_text
from dp.terms import CVaRTerm, MeanTerm, QuantileTerm, Term
from refcvar.grading.wording import bracket_text

Facts = list[tuple[str, str]]
NARROWEST = 60


def rendered(content: RenderableType, width: int | None = None) -> str:
    """Plain text, by default as wide as the terminal. Nothing in it is read as markup."""
    text, width = io.StringIO(), width or max(NARROWEST, shutil.get_terminal_size().columns)
    console = Console(file=text, width=width, markup=False, emoji=False, color_system=None, force_jupyter=False)
    console.print(content)
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def facts_text(facts: Facts) -> str:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for fact in facts:
        grid.add_row(*fact)
    return rendered(grid)


def solution_facts(best: Solution) -> Facts:
    figures = _paper_facts(best) if is_plain(best.goal) else _term_facts(best)
    shortfall = [("stopped short", "the bracket holds, but could not close to the tolerance")] * best.stopped_short
    shortfall += [("next step", best.next_step or "")] * bool(best.next_step)
    heading = [("model", best.model.describe()), ("goal", describe(best.model, best.goal)), ("status", _status(best))]
    return [*heading, *figures, *_bounds(best), *_ending(best), *_first_move(best), *shortfall]


def _name(best: Solution, term: Term) -> str:
    """The paper's goals have one term of each kind."""
    return term.name if is_plain(best.goal) else str(term)


def _status(best: Solution) -> str:
    if best.best_risk_bounds is None:
        kind = "exact " if best.exact else ""
        return f"{best.status}, by the {kind}{best.route} route" + ("" if best.exact else "; the optimum is not exact")
    *others, last = (best.programme.constraints[index] for index in best.conflict)
    bound = (
        "the bound"
        if len(best.programme.constraints) == 1
        else " and ".join(map(str, [*others, last])) + " together" * bool(others)
    )
    known = f"no policy meets {bound}" if best.status == "infeasible" else f"{bound} may or may not be within reach"
    risk = f"is {best.best_risk:.10g}" if best.exact else f"lies in {bracket_text(best.best_risk_bounds)}"
    name = _name(best, last.term)
    nearest = f"within the others, the best {name} {risk}" if others else f"the best {name} that any policy has {risk}"
    safest = "the safest policy's" if best.exact else "those of the safest policy found"
    return f"{best.status}: {known}; {nearest}. The figures below are {safest}."


def _attained(best: Solution, term: Term) -> str:
    figure = best.figure(term) + 0.0
    if best.exact:
        return f"{figure:.10g}"
    if isinstance(term, MeanTerm):
        return f"{figure:.10g} (exact for the returned policy)"
    return f"{outward_text(float(f'{figure:.13g}'), term.side)} or better (guaranteed)"


def _dual(best: Solution, value: float) -> str:
    return f"{value + 0.0:.10g}" if best.exact else f"{value + 0.0:.7g} (approximate)"


def _paper_facts(best: Solution) -> Facts:
    facts, risk = [("mean", _attained(best, best.programme.mean))], best.programme.risk
    if best.exact:
        facts.append(("std", f"{best.evaluation.std if risk else mean_and_std(best.model, best.policy)[1]:.10g}"))
        if isinstance(risk, CVaRTerm):
            quantile = QuantileTerm(risk.total, risk.sign, risk.confidence)
            facts.append((quantile.name, _attained(best, quantile)))
    facts += [(risk.name, _attained(best, risk))] if risk else []
    return facts + [(name, _dual(best, x)) for name, x in (("nu", best.nu), ("lam", best.lam)) if x is not None]


def _term_facts(best: Solution) -> Facts:
    programme = best.programme

    def level(term: Term) -> str:
        known = term.has_free_level and term in best.levels
        return f", nu {_dual(best, float(term.shown(best.levels[term])))}" if known else ""

    objective = [term for _, term in programme.objective]
    facts = [(str(term), _attained(best, term) + level(term)) for term in dict.fromkeys([*objective, programme.mean])]
    if [weight for weight, _ in programme.objective] != [1]:
        facts.insert(0, ("objective", f"{best.value:.10g}" + " or better" * (not best.exact)))
    for index, constraint in enumerate(programme.constraints):
        text = f"{constraint}: attains {_attained(best, constraint.term)}"
        text += f", multiplier {_dual(best, best.multipliers[index])}" if best.multipliers else ""
        facts.append((f"constraint {index + 1}", text + level(constraint.term)))
    return facts


def _bounds(best: Solution) -> Facts:
    if best.lower is None or best.upper is None:
        return []
    name = f"best {best.programme.terms[0].name}" if is_plain(best.goal) else "optimum"
    if best.exact:
        return [("bounds", f"{best.lower:.10g} <= {name} <= {best.upper:.10g}")]
    return [("bounds", f"the {name} lies in {bracket_text((best.lower, best.upper))} (guaranteed)")]


def _ending(best: Solution) -> Facts:
    if best.end_probability is None or best.model.always_ends:
        return []
    return [("P(end)", ending_text(best.model, f"{best.end_probability:.10g}"))]


def _first_move(best: Solution) -> Facts:
    if len(best.model.start) > 1:
        return []
    probabilities = best.policy(0, best.model.start_states, np.zeros(1))[0]
    moves = [
        repr(str(action)) + ("" if probability == 1 else f" with probability {probability:.6g}")
        for action, probability in zip(best.model.actions, probabilities, strict=True)
        if probability > 0
    ]
    return [("first move", ", ".join(moves))]
