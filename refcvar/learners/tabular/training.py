"""The course of a run, which both of our learners share."""

from collections.abc import Iterator
from typing import Protocol

from dp.goals import Goal
from refcvar.learners.run import Proposal, Task
from refcvar.learners.tabular.assurance import assured, learning_steps
from refcvar.learners.tabular.explorer import TabularSettings

_ROUNDS_A_CHECKPOINT = 3


class Learner(Protocol):
    def learn(self, steps: int) -> Iterator[None]:
        """Take exactly `steps` steps, pausing after each round."""

    def propose(self, goal: Goal, *, final: bool = True) -> Proposal:
        """The best policy for the task's goal, or one with another bound. Unless it is `final`, a quick one will do."""


def run(task: Task, settings: TabularSettings, learner: Learner) -> TabularSettings:
    level = settings.assurance
    steps = task.left if level is None else learning_steps(task)
    for round_number, _ in enumerate(learner.learn(steps)):
        if task.left and round_number % _ROUNDS_A_CHECKPOINT == 0:
            task.record(*learner.propose(task.goal, final=False)[:3])
    proposal = learner.propose(task.goal)
    task.attainable = proposal.attainable
    if level is not None:
        proposal, task.assurance = assured(task, level, proposal, learner.propose)
    task.record(*proposal[:3])
    return settings
