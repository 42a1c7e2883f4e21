"""A user's goal, in the forms that learners take."""

from typing import NamedTuple

from dp.errors import InputError
from dp.goals import Goals, Neutral, OneBound
from dp.model import Model
from dp.programme import Programme, checked_goal, listed, plain_goal
from dp.terms import MeanTerm
from refcvar.grading.sampling import outline
from refcvar.learners.aim import Aim
from refcvar.simulators.base import Simulator
from refcvar.simulators.features_only import as_seen
from refcvar.simulators.from_model import as_simulator, simulator_of


class Pursuit(NamedTuple):
    """A model is viewed so that the `problem`'s two costs are those of the `goal`.

    `plain` is the same goal on those two, if it is the best mean under one bound at most.
    """

    problem: Model | Simulator
    goal: Goals
    programme: Programme
    plain: OneBound | None
    aim: Aim

    @classmethod
    def of(cls, problem: Model | Simulator, goal: Goals | None) -> "Pursuit":
        named = outline(problem, goal)
        goal = checked_goal(named, goal)
        programme, (view, plain) = Programme.of(named, goal), plain_goal(named, goal)
        if isinstance(problem, Model):
            problem = view
        elif view is not named:  # A simulator's signs cannot be turned.
            view, plain = named, None
        elif isinstance(plain, OneBound):
            goal = plain
        aim = Aim.of(programme, MeanTerm(view.objective_name, view.objective_sign), view.constraint_name)
        return cls(problem, goal, programme, plain if isinstance(plain, OneBound) else None, aim)

    def simulator(self) -> Simulator:
        if isinstance(self.problem, Model):
            return as_seen(self.problem, simulator_of(self.problem, further=self.aim.further))
        return as_simulator(self.problem)

    def one_bound(self, taker: str, remedy: str = "") -> OneBound:
        if self.plain is None:
            kinds = "the best mean under one CVaR, chance or mean bound at most"
            raise InputError(f"{taker} takes {kinds}, not: {self.programme}{remedy}")
        return self.plain

    def without_bound(self) -> "Pursuit":
        """For a `plain` goal. The view stays, so that the policy is labelled alike."""
        goal = next((one for one in listed(self.goal) if isinstance(one, Neutral)), Neutral())
        return self._replace(goal=goal, plain=Neutral(), aim=self.aim._replace(constraints=()))
