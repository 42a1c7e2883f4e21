"""A goal on a model, as terms in costs. Signs flip here and when figures are shown, and nowhere between."""

import dataclasses
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

from dp.errors import InputError
from dp.goals import CompoundGoal, Goal, Goals, Neutral, OneBound, PaperGoal, Requirement, SimpleGoal
from dp.model import Model
from dp.numerics.exact import as_text, exact
from dp.terms import Constraint, MeanTerm, Real, TailTerm, Term

Objective = tuple[tuple[Fraction, Term], ...]


@dataclass(frozen=True, eq=False)
class Programme:
    """Minimise the weighted sum `objective` within the `constraints`, and then the `tie_break`.

    `model` is a view of the user's. Its constraint cost is the total that the tail terms share, which is a policy's
    `spent`. Its cost is the total of the objective's mean, if there is just one. `side` is 1 if the user minimises.
    """

    model: Model
    objective: Objective
    constraints: tuple[Constraint, ...] = ()
    tie_break: MeanTerm | None = None
    side: int = 1

    @classmethod
    def of(cls, model: Model, goal: Goals | None) -> "Programme":
        """With no goal, the model's default one is used."""
        goals = listed(checked_goal(model, goal))
        constraints = tuple(one.constraint(*_total(model, one)) for one in goals if isinstance(one, Requirement))
        objectives = [one for one in goals if not isinstance(one, Requirement)] or [Neutral()]
        if len(objectives) > 1:
            raise InputError(f"a goal has one objective, but {objectives[0]!r} and {objectives[1]!r} are two; keep one")
        summands = [(exact(weight), part.term(*_total(model, part))) for weight, part in _summands(objectives[0])]
        objective = tuple(
            (abs(weight), dataclasses.replace(term, sign=-term.sign) if weight < 0 else term)
            for weight, term in summands
            if weight
        )
        if not objective:
            raise InputError("every weight of the objective is 0; give one that is not")
        return cls.on(model, objective, constraints, summands[0][1].side)

    @classmethod
    def on(cls, model: Model, objective: Objective, constraints: tuple[Constraint, ...], side: int) -> "Programme":
        terms = [term for _, term in objective] + [constraint.term for constraint in constraints]
        tails = [term for term in terms if isinstance(term, TailTerm)]
        if other := next((term for term in tails if term.total != tails[0].total), None):
            raise InputError(f"{tails[0]} and {other} are on different totals; a policy tracks one, so keep to it")
        own, means = MeanTerm(model.objective_name, model.objective_sign), _means(objective)
        mean = means[0] if len(means) == 1 else own
        view = model.viewed((mean.total, mean.sign), (tails[0].total, tails[0].sign) if tails else None)
        for term in terms:
            view.costs(term.total, term.sign)  # Refuses a total that cannot be used.
        settled = len(objective) == 1 and bool(means) and mean.total == own.total
        return cls(view, objective, constraints, None if settled else own, side)

    @cached_property
    def terms(self) -> list[Term]:
        """Those of the objective, and then those of the constraints."""
        return [term for _, term in self.objective] + [constraint.term for constraint in self.constraints]

    @property
    def tails(self) -> list[TailTerm]:
        return [term for term in self.terms if isinstance(term, TailTerm)]

    @property
    def mean(self) -> MeanTerm:
        """The term that an answer or a grade calls `mean`."""
        return MeanTerm(self.model.objective_name, self.model.objective_sign)

    @property
    def risk(self) -> Term | None:
        """The term that they call `risk`: the first tail term, or else the first constraint's."""
        return next(iter([*self.tails, *(constraint.term for constraint in self.constraints)]), None)

    def shown(self, cost: Real) -> Real:
        """The objective in the user's units."""
        constant = sum(weight * term.side * term.shown(Fraction(0)) for weight, term in self.objective)
        return self.side * (cost + type(cost)(constant)) + 0

    def value(self, figures: dict[Term, float]) -> float:
        """The objective from its terms, all in the user's units."""
        return self.side * sum(float(weight) * term.side * figures[term] for weight, term in self.objective) + 0.0

    @property
    def objective_text(self) -> str:
        text = ""
        for weight, term in self.objective:
            text += f" {'+' if term.side == self.side else '-'} {f'{as_text(weight)} * ' * (weight != 1)}{term}"
        return text.removeprefix(" + ").strip()

    def __str__(self) -> str:
        requirements = " and ".join(map(str, self.constraints))
        return f"{'minimise' if self.side > 0 else 'maximise'} {self.objective_text}" + (
            f" with {requirements}" if requirements else ""
        )


def checked_goal(model: Model, goal: Goals | None) -> Goal | tuple[Goal, ...]:
    """The model's default goal if there is none. A list of one is that one, and a longer list becomes a tuple."""
    if not isinstance(model, Model):
        raise InputError(f"the model is a {type(model).__name__}; make one with refcvar.load")
    if goal is None:
        return model.default_goal
    goals = tuple(goal) if isinstance(goal, list | tuple) else (goal,)
    if wrong := [one for one in goals if not isinstance(one, Goal)]:
        raise InputError(f"the goal is {wrong[0]!r}; give a refcvar.CVaR, Chance, Mean or Neutral, or a list of such")
    valid = tuple(one for one in goals if isinstance(one, Goal)) or (Neutral(),)
    return valid[0] if len(valid) == 1 else valid


def listed(goal: Goals) -> list[Goal]:
    return [goal] if isinstance(goal, Goal) else list(goal)


def is_plain(goal: Goals) -> bool:
    """Whether it is one of the paper's goals, on the model's own totals."""
    return isinstance(goal, PaperGoal) and not goal.given().keys() & {"of", "more_is_better", "success"}


def describe(model: Model, goal: Goals) -> str:
    if isinstance(goal, PaperGoal) and is_plain(goal):
        return goal.describe(model.constraint_sign)
    return str(Programme.of(model, goal))


def plain_goal(model: Model, goal: Goals | None) -> tuple[Model, PaperGoal | OneBound | None]:
    """A view of the model whose constraint cost is the total of the goal's `risk`.

    With it comes one goal that names no total and means the same there, or None if there is no such goal.
    """
    programme, goals = Programme.of(model, goal), listed(checked_goal(model, goal))
    view = programme.model.viewed(constraint=(risk.total, risk.sign) if (risk := programme.risk) else None)
    chosen = [one for one in goals if not isinstance(one, Neutral)] or goals
    plain = dataclasses.replace(chosen[0], of=None, more_is_better=None)
    if len(chosen) == 1 and isinstance(plain, PaperGoal | OneBound) and "success" not in plain.given():
        return view, plain
    return view, None


def paper_goal(model: Model, goal: Goals | None, feature: str) -> tuple[Model, PaperGoal]:
    """The same for a `feature` that takes only the paper's goals."""
    view, plain = plain_goal(model, goal)
    if not isinstance(plain, PaperGoal):
        asked = Programme.of(model, goal)
        raise InputError(f"{feature} takes the best mean under one CVaR or chance bound at most, not: {asked}")
    return view, plain


def _summands(goal: Goal) -> list[tuple[Fraction, SimpleGoal]]:
    if isinstance(goal, CompoundGoal):
        return [(exact(weight), part) for weight, part in goal.summands()]
    assert isinstance(goal, SimpleGoal)
    return [(Fraction(1), goal)]


def _means(objective: Objective) -> list[MeanTerm]:
    return [term for _, term in objective if isinstance(term, MeanTerm)]


def _total(model: Model, goal: Goal) -> tuple[str, int]:
    """The name of the total that a goal is about, and 1 if more of it is worse."""
    if goal.of is not None:
        name = model.total_name(goal.of)
        sign = model.total_sign(name)
    elif goal.about_the_objective:
        name, sign = model.objective_name, model.objective_sign
    else:
        name, sign = model.constraint_name, model.constraint_sign
    return name, sign if goal.more_is_better is None else -1 if goal.more_is_better else 1
