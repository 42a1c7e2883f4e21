"""The course of a run, which our own learners share."""

from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from dp.errors import TooLargeError
from dp.goals import Goal
from refcvar.learners.assurance import assured, learning_steps
from refcvar.learners.run import Proposal, Task
from refcvar.learners.settings import OurSettings

_ROUNDS_A_CHECKPOINT = 3
# Past this share of its steps, a run that outgrows its memory returns what it has.
_WORTH_KEEPING = 0.25


Chosen = TypeVar("Chosen", bound=OurSettings)


class Learner(Protocol):
    def learn(self, steps: int) -> Iterator[None]:
        """Take `steps` steps at most, in rounds, and pause after each."""

    def propose(self, goal: Goal, *, final: bool = True) -> Proposal:
        """The best policy for the task's goal, or one with another bound. Unless it is `final`, a quick one will do."""


def train(kind: Callable[[Task, Chosen], Learner], task: Task, settings: Chosen) -> Chosen:
    learner, level = kind(task, settings), settings.assurance
    steps = task.left if level is None else learning_steps(task)
    latest: Proposal | None = None
    propose: Callable[[Goal], Proposal] | None = learner.propose
    try:
        for round_number, _ in enumerate(learner.learn(steps)):
            if task.left and round_number % _ROUNDS_A_CHECKPOINT == 0:
                latest = learner.propose(task.goal, final=False)
                task.record(*latest[:3])
    except TooLargeError:
        if latest is None or task.steps < _WORTH_KEEPING * steps:
            raise
        proposal, propose = latest, None
    else:
        proposal = learner.propose(task.goal)
    task.attainable = proposal.attainable
    if level is not None:
        proposal, task.assurance = assured(task, level, proposal, propose)
    task.record(*proposal[:3])
    return settings
