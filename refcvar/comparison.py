"""Learned beside exact: each learner is graded against the optimum of the goal that it pursues."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dp.errors import InputError
from dp.evaluate import Walk
from dp.exact import Number, whole
from dp.goals import Chance, CVaR, Goal, Neutral
from dp.model import Model
from dp.policy import Policy
from dp.solution import Solution
from dp.solve import solve
from refcvar.grading import Grade, graded, measure
from refcvar.learners import ALGORITHMS
from refcvar.learners.run import Progress, Run
from refcvar.learning import learn, planned_steps
from refcvar.lineup import line_up

KINDS: dict[type, str] = {Neutral: "neutral", CVaR: "CVaR", Chance: "chance"}
# The transitions that one run's learning curve may push mass along. A count, unlike a time, gives the same curve twice.
CURVE_TRANSITIONS = 20_000_000
FEWEST_CURVE_POINTS = 4


class Point(NamedTuple):
    """A checkpoint of a run, with the exact mean and risk of its policy."""

    steps: int
    mean: float
    risk: float | None
    nu: float | None
    lam: float | None


@dataclass(frozen=True, eq=False)
class Result:
    """One graded policy. An exact optimum has no `run` and no `curve`."""

    policy: Policy
    grade: Grade
    run: Run | None = None
    curve: tuple[Point, ...] = ()


@dataclass(frozen=True, eq=False)
class Row:
    """An exact optimum with its one result, or a learner with a result for each seed."""

    name: str
    results: tuple[Result, ...]

    @property
    def typical(self) -> Result:
        """The seed with the median mean."""
        return sorted(self.results, key=lambda result: result.grade.mean)[(len(self.results) - 1) // 2]


@dataclass(frozen=True, eq=False)
class Group:
    """One goal, with its optimum and its learners. `origin` says how the goal was derived, if it was."""

    optimum: Solution
    origin: str
    exact: Row
    learners: tuple[Row, ...]

    @property
    def goal(self) -> Goal:
        return self.optimum.goal

    @property
    def kind(self) -> str:
        return KINDS[type(self.goal)]

    @property
    def rows(self) -> tuple[Row, ...]:
        return self.exact, *self.learners


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Printing it gives the table. `comparison["pg-cvar"]` is a row."""

    model: Model
    groups: tuple[Group, ...]
    seeds: int

    def __getitem__(self, name: str) -> Row:
        return {row.name: row for group in self.groups for row in group.rows}[name]

    def figures(self, result: Result) -> dict[str, float | None]:
        """A result under every risk measure of the comparison, whichever goal its policy pursued."""
        grade = result.grade
        figures: dict[str, float | None] = {"mean": grade.mean, "std": grade.std}
        for goal in (group.goal for group in self.groups):
            if isinstance(goal, CVaR) and grade.law:
                figures |= {"var": grade.law.var(goal.confidence), "cvar": goal.risk(grade.law)}
            elif isinstance(goal, Chance) and grade.law:
                figures["tail_probability"] = goal.risk(grade.law)
        return figures | {"gap": grade.gap, "steps": result.run.steps if result.run else None}

    def __repr__(self) -> str:
        from refcvar.report.table import comparison_text  # The report imports this module.

        return comparison_text(self)


def compare(
    model: Model,
    goal: Goal | Sequence[Goal] | None = None,
    *,
    algorithms: str | Sequence[str] | None = None,
    seeds: Number = 1,
    steps: Number | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Solve the risk-neutral, CVaR and chance goals, and run each learner on its own with seeds `0 .. seeds - 1`.

    `goal` is a CVaR goal, a chance goal or a list of both. The one that is missing is a built-in's own, or is derived
    from the other. `steps` is the budget of each run, and `progress(done, total)` counts steps over all runs.
    """
    count, budget = whole(seeds, "seeds"), None if steps is None else whole(steps, "steps")
    names = list(ALGORITHMS if algorithms is None else [algorithms] if isinstance(algorithms, str) else algorithms)
    planned = {name: planned_steps(model, name) for name in names}
    optimum = functools.cache(functools.partial(solve, model))
    goals = line_up(model, goal, optimum)
    pursued = _assign(names, list(goals), insist=algorithms is not None)
    with_law = len(goals) > 1
    # A model that is too large is refused here, before any learning.
    exact = {one: _exact_row(optimum(one), with_law) for one in goals}
    shares = {name: budget or planned[name] for name in pursued}
    tally = _Tally(count * sum(shares.values()), progress)

    def result(name: str, seed: int) -> Result:
        run = learn(model, pursued[name], algorithm=name, steps=budget, seed=seed, progress=tally.next(shares[name]))
        return _graded_run(run, optimum(pursued[name]), with_law)

    rows = [Row(name, tuple(result(name, seed) for seed in range(count))) for name in pursued]
    groups = (
        Group(optimum(one), origin, exact[one], tuple(row for row in rows if pursued[row.name] == one))
        for one, origin in goals.items()
    )
    return Comparison(model, tuple(groups), count)


def _assign(names: list[str], goals: list[Goal], *, insist: bool) -> dict[str, Goal]:
    """The first goal that each learner can pursue."""
    pursued = {}
    for name in names:
        fitting = [goal for goal in goals if isinstance(goal, ALGORITHMS[name].goals)]
        if fitting:
            pursued[name] = fitting[0]
        elif insist:
            raise InputError(
                f"{name} needs a risk constraint; give --cvar and --confidence, or --chance and --threshold"
            )
    return pursued


class _Tally:
    """Turns the progress of runs, one after another, into the progress of the whole."""

    def __init__(self, total: int, progress: Progress | None) -> None:
        self.total, self.progress, self.begun = total, progress, 0

    def next(self, share: int) -> Progress | None:
        before, progress = self.begun, self.progress
        self.begun += share
        if progress is None:
            return None
        return lambda done, total: progress(before + share * min(done, total) // total, self.total)


def _exact_row(best: Solution, with_law: bool) -> Row:
    grade = graded(best, *measure(best.model, best.policy, with_law=with_law))
    name = f"{'safest' if best.status == 'infeasible' else 'exact'} {KINDS[type(best.goal)]}"
    return Row(name, (Result(best.policy, grade),))


def _graded_run(run: Run, best: Solution, with_law: bool) -> Result:
    grade = graded(best, *measure(best.model, run.policy, with_law=with_law))
    return Result(run.policy, grade, run, _curve(run, best))


def _curve(run: Run, best: Solution) -> tuple[Point, ...]:
    """Evenly spaced checkpoints, from the first to the last: fewer where each is costly to evaluate."""
    model, risky = best.model, not isinstance(best.goal, Neutral)
    outcomes = np.diff(model.state_first_outcome)
    visits = Walk(model, run.policy, spend=risky or run.policy.reads_spent)
    work = sum(int(outcomes[visit.situations.state].sum()) for visit in visits)
    count = min(len(run.history), max(FEWEST_CURVE_POINTS, CURVE_TRANSITIONS // work))
    points = []
    for index in np.linspace(0, len(run.history) - 1, count).round().astype(int):
        checkpoint = run.history[index]
        grade = graded(best, *measure(model, checkpoint.policy, with_law=risky))
        points.append(Point(checkpoint.steps, grade.mean, grade.risk, checkpoint.nu, checkpoint.lam))
    return tuple(points)
