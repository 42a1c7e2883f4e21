"""Runs beside the optima of their goals, as a row for each policy."""

from dataclasses import dataclass, replace
from functools import cached_property

from dp.goals import Chance, CVaR, Neutral, PaperGoal
from dp.model import Model
from dp.numerics.arrays import Floats
from dp.policy import Policy
from dp.solution import Solution
from refcvar.grading.figure import Figure
from refcvar.grading.grade import Grade, gap_between, graded
from refcvar.report.runs import CurvePoint, RefusedRun, RunRecord, RunSummary

KINDS: dict[type, str] = {Neutral: "neutral", CVaR: "CVaR", Chance: "chance"}


@dataclass(frozen=True, eq=False)
class Result:
    """One graded policy. An optimum has no `run` and no `curve`, and a run read from a store has no `policy`."""

    policy: Policy | None
    grade: Grade
    map: Floats | None
    run: RunSummary | None = None
    curve: tuple[CurvePoint, ...] = ()

    @property
    def violation(self) -> Figure | None:
        """How far the risk is past its bound: 0 if it meets it, and None if there is no bound."""
        return next((one.figure.past(one.constraint) for one in self.grade.constraints), None)


@dataclass(frozen=True, eq=False)
class ComparisonRow:
    """An optimum with its one result, or a learner with a result for each seed."""

    name: str
    results: tuple[Result, ...]

    @property
    def typical(self) -> Result:
        """The seed with the median mean."""
        return sorted(self.results, key=lambda result: result.grade.mean)[(len(self.results) - 1) // 2]


@dataclass(frozen=True, eq=False)
class Group:
    """One goal, with its optimum and its learners. `origin` says how the goal was derived, if it was.

    `failures` are the runs that have no result. A learner with no other run is not among the `learners`.
    """

    goal: PaperGoal
    optimum: Solution
    origin: str
    optimal: Result
    learners: tuple[ComparisonRow, ...] = ()
    failures: tuple[RefusedRun, ...] = ()

    @cached_property
    def exact(self) -> ComparisonRow:
        """The row of the optimum, whose name says if it is only bounded."""
        grade = self.optimal.grade
        return ComparisonRow(f"{'safest' if grade.unsolved else grade.optimum_method} {self.kind}", (self.optimal,))

    @property
    def kind(self) -> str:
        return KINDS[type(self.goal)]

    @property
    def rows(self) -> tuple[ComparisonRow, ...]:
        return self.exact, *self.learners

    def gap_at(self, point: CurvePoint) -> Figure | None:
        """A checkpoint's regret, if there is an optimum. It has a value and a method, but no true range."""
        mean, optimum = Figure.exactly(point.mean)._replace(method=point.method), self.optimal.grade.optimum_figure
        return optimum and gap_between(self.optimum.programme.side, mean, optimum)

    def violation_at(self, point: CurvePoint) -> float | None:
        if point.risk is None or isinstance(self.goal, Neutral):
            return None
        return Figure.exactly(point.risk).past(self.optimum.programme.constraints[0]).value


@dataclass(frozen=True, eq=False, repr=False)
class ComparedRuns:
    """The figures of a comparison, which its tables, records and plots all read."""

    model: Model
    optima: tuple[Group, ...]
    records: tuple[RunRecord | RefusedRun, ...]
    seeds: int
    paper: bool = False

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        """Each of the `optima`, with the runs that pursued its goal."""
        return tuple(_with_runs(group, self.records) for group in self.optima)

    def __getitem__(self, key: str | tuple[str, str]) -> ComparisonRow:
        for group in self.groups:
            for row in group.rows:
                if key in (row.name, (row.name, group.kind)):
                    return row
        for group in self.groups:
            for trial, reason in group.failures:
                if key in (trial.algorithm, (trial.algorithm, group.kind)):
                    raise KeyError(f"every run of {trial.algorithm} failed: {reason}")
        raise KeyError(key)

    def readings(self, result: Result) -> dict[str, Figure]:
        """A result under every risk measure of the comparison, whichever goal its policy pursued."""
        measured = result.grade.measured
        goals = [group.goal for group in self.groups]
        return {"mean": measured.mean} | {
            "cvar" if isinstance(goal, CVaR) else "tail_probability": measured.risk(goal)
            for goal in goals
            if isinstance(goal, CVaR | Chance)
        }

    def figures(self, result: Result) -> dict[str, float | None]:
        """The columns of the table."""
        grade = result.grade
        figures: dict[str, float | None] = {"mean": grade.mean, "std": grade.std}
        for goal in (group.goal for group in self.groups):
            if isinstance(goal, CVaR):
                figures["var"] = grade.law.value_at_risk(goal.confidence) if grade.law else None
        figures |= {name: reading.value for name, reading in self.readings(result).items()}
        violation, steps = result.violation and result.violation.value, result.run.steps if result.run else None
        return figures | {"gap": grade.gap, "violation": violation, "steps": steps}


def _with_runs(group: Group, records: tuple[RunRecord | RefusedRun, ...]) -> Group:
    own = [one for one in records if one.trial.goal == group.goal]
    results: dict[str, list[Result]] = {}
    for one in (one for one in own if isinstance(one, RunRecord)):
        result = Result(one.policy, graded(group.optimum, one.measured), one.map, one.run, one.curve)
        results.setdefault(one.trial.algorithm, []).append(result)
    learners = tuple(ComparisonRow(name, tuple(found)) for name, found in results.items())
    return replace(group, learners=learners, failures=tuple(one for one in own if isinstance(one, RefusedRun)))
