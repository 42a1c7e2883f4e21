"""`q-learning`: model-free. Each batch of transitions updates the ensemble once, and is then thrown away."""

from collections.abc import Iterator

from dp.goals import Goal
from refcvar.learners.run import Proposal, Task
from refcvar.learners.tabular.explorer import Explorer, TabularSettings
from refcvar.learners.tabular.training import run


def train(task: Task, settings: TabularSettings) -> TabularSettings:
    return run(task, settings, QLearner(task, settings))


class QLearner:
    def __init__(self, task: Task, settings: TabularSettings) -> None:
        self.explorer = Explorer(task, settings)

    def learn(self, steps: int) -> Iterator[None]:
        for round_number, batch in enumerate(self.explorer.batches(steps), start=1):
            self.samples = batch.samples
            self.explorer.learn(batch.samples, retain=1 - 1 / round_number)
            yield

    def propose(self, goal: Goal, *, final: bool = True) -> Proposal:
        return self.explorer.proposal(goal, self.samples)
