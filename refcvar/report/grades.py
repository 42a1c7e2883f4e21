"""Grades, estimates and runs, as records for JSON and as lines of text. A figure that does not apply is None."""

import math

from dp.goals import Goals
from dp.model import Model
from dp.programme import Programme, describe
from dp.solution import Solution, outward_text
from dp.version import __version__
from refcvar.grading.assessment import Assessment
from refcvar.grading.estimation import Estimate
from refcvar.grading.figure import Figure
from refcvar.grading.grade import Grade
from refcvar.grading.regret import SHOWN
from refcvar.grading.sampling import outline
from refcvar.gym.simulator import GymSimulator
from refcvar.learners.run import Assurance, RiskEstimate, Run
from refcvar.report.records import Record, ending_record, finite_ends, record_of

Facts = list[tuple[str, str]]
_BESIDE_THE_FIGURES = "method", "optimum_method", "std", "var", "value_at_risk", "best_risk", "stopped_short"


def _figure(name: str, figure: Figure | None) -> Record:
    bounds = figure and finite_ends(figure.bounds)
    return {name: figure and figure.value, f"{name}_method": figure and figure.method, f"{name}_bounds": bounds}


def _figures(found: Assessment, optimum: Figure | None = None, gap: Figure | None = None) -> Record:
    figures = {"mean": found.measured.mean, "risk": found.risk_figure, "objective": found.objective}
    figures |= {"optimum": optimum, "gap": gap, "end_probability": found.measured.end_probability}
    record = {key: value for name, figure in figures.items() for key, value in _figure(name, figure).items()}
    each = [
        {"constraint": str(one.constraint), "met": one.met} | _figure("risk", one.figure) for one in found.constraints
    ]
    record |= ending_record(found.measured)
    return record | {"feasible": found.feasible, "risks": [one["risk"] for one in each], "constraints": each}


def _grade_figures(grade: Grade) -> Record:
    others = record_of(grade, *_BESIDE_THE_FIGURES)
    return _figures(grade, grade.optimum_figure, grade.gap_figure) | others


def _reading(model: Model | GymSimulator, goal: Goals) -> dict[str, str]:
    return {"model": model.describe(), "goal": describe(outline(model), goal)}


def _problem_record(model: Model | GymSimulator, goal: Goals) -> Record:
    return _reading(model, goal) | {"fingerprint": model.fingerprint, "version": __version__}


def grade_record(best: Solution, grade: Grade) -> Record:
    labels, losses = ("state", "action", "better"), grade.losses
    places = [one._asdict() | {name: str(getattr(one, name)) for name in labels} for one in losses.places[:SHOWN]]
    figures = _grade_figures(grade) | {"losses": losses._asdict() | {"places": places}}
    return figures | _problem_record(best.model, best.goal)


def grade_facts(best: Solution, grade: Grade) -> Facts:
    return [*_reading(best.model, best.goal).items(), *grade.report()]


def run_record(best: Solution, run: Run, grade: Grade) -> Record:
    return _grade_figures(grade) | _learner_record(run) | _problem_record(best.model, best.goal)


def estimate_record(model: Model | GymSimulator, estimate: Estimate) -> Record:
    """The figures of a grade, where there is no optimum."""
    others = dict.fromkeys(_BESIDE_THE_FIGURES) | {"method": "estimated", "stopped_short": False}
    return _figures(estimate) | others | _problem_record(model, estimate.goal)


def estimate_facts(model: Model | GymSimulator, estimate: Estimate, unsolved: str) -> Facts:
    return [*_reading(model, estimate.goal).items(), *estimate.facts(), ("optimum", f"unknown: {unsolved}")]


def estimated_run_record(model: Model | GymSimulator, run: Run, estimate: Estimate) -> Record:
    """The keys of `run_record`, for a model that is too large to solve."""
    return estimate_record(model, estimate) | _learner_record(run)


def _learner_record(run: Run) -> Record:
    names = "algorithm", "steps", "seed", "nu", "lam", "settings", "attainable"
    own = {"assurance": run.assurance and run.assurance._asdict(), "estimates": list(map(_seeming, run.estimates))}
    return record_of(run, *names, "verdict") | own


def _seeming(estimate: RiskEstimate) -> Record:
    """JSON has no infinity, so an open end is None."""
    figures = {name: getattr(estimate, name) for name in ("value", "low", "high")}
    finite = {name: None if x is None or math.isinf(x) else x for name, x in figures.items()}
    return estimate._asdict() | finite | {"method": "estimated"}


def run_facts(best: Solution, run: Run, grade: Grade) -> Facts:
    source = "exact" if best.exact else "approximately"
    multipliers = [
        (name, f"{learned:.7g} learned" + ("" if exact is None else f", {exact + 0.0:.7g} {source}"))
        for name, learned, exact in (("nu", run.nu, best.nu), ("lam", run.lam, best.lam))
        if learned is not None
    ]
    return [*_learner_facts(best.model, best.goal, run), *grade.facts(), *multipliers]


def estimated_run_facts(model: Model | GymSimulator, run: Run, estimate: Estimate, unsolved: str) -> Facts:
    """For a model that is too large to solve."""
    return [*_learner_facts(model, estimate.goal, run), *estimate.facts(), ("optimum", f"unknown: {unsolved}")]


def _learner_facts(model: Model | GymSimulator, goal: Goals, run: Run) -> Facts:
    """What was run, and what the learner itself can say from its samples."""
    ignored = "" if run.goal == goal else "; it is risk-neutral, and ignores the constraint"
    facts = [
        *_reading(model, goal).items(),
        ("learner", f"{run.algorithm}, seed {run.seed}, {run.steps:,} steps{ignored}"),
    ]
    if run.attainable is False:
        facts.append(
            ("attainable", "no: the samples say that the bound is out of reach; this is the safest policy found")
        )
    facts += [("own estimate", str(one)) for one in run.estimates]
    return facts + ([("assurance", _assurance_text(model, goal, run.assurance))] if run.assurance else [])


def _assurance_text(model: Model | GymSimulator, goal: Goals, assurance: Assurance) -> str:
    verdict = "shown" if assurance.shown else f"not shown: {assurance.reason}"
    if assurance.risk_bound is None:
        return verdict
    term = Programme.of(outline(model), goal).risk
    assert term
    limit = outward_text(assurance.risk_bound, term.side)
    basis = f"at level {assurance.level}, from {assurance.episodes:,} fresh episodes"
    return f"{verdict}. The {term.name} is {limit} or better, {basis}"
