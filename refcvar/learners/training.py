"""The course of a run, which both of our learners share."""

from collections.abc import Callable

from dp.errors import TooLargeError
from dp.goals import Goal
from refcvar.learners.assurance import assured, learning_steps
from refcvar.learners.run import Proposal, Task
from refcvar.learners.tabular.q_learning import QLearner, TabularSettings

_ROUNDS_A_CHECKPOINT = 3
# Past this share of its steps, a run that outgrows its memory returns what it has.
_WORTH_KEEPING = 0.25


def train(kind: type[QLearner], task: Task, settings: TabularSettings) -> TabularSettings:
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
