"""Running trials side by side through joblib."""

import threading
from collections.abc import Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, effective_n_jobs
from joblib.parallel import get_active_backend

from dp.errors import InputError
from refcvar.experiments.store import Store
from refcvar.experiments.trial import carry_out
from refcvar.experiments.workers import Workers
from refcvar.learners import ALGORITHMS
from refcvar.learners.run import Progress
from refcvar.report.runs import RefusedRun, RunRecord, Trial

# Roughly how many steps of a batch take as long as one step that is followed by its own update.
_UPDATE_COST = 8
_PYTHON_COST = 1000  # The same for a step of the user's learner.


class Tally:
    """The progress of all runs, and the signal that stops them, since a thread cannot be interrupted from outside."""

    def __init__(self, budgets: Sequence[int] = (), progress: Progress | None = None) -> None:
        self.budgets, self.progress, self.stopped = budgets, progress, False
        self._done, self._lock = [0] * len(budgets), threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Tally, ()  # A worker elsewhere gets a silent copy, so its runs count when they end.

    def count(self, index: int, steps: int) -> None:
        if self.stopped:
            raise CancelledError
        if self.progress:
            with self._lock:
                self._done[index] = min(steps, self.budgets[index])
                self.progress(sum(self._done), sum(self.budgets))


def run_trials(
    trials: Sequence[Trial], folder: str | Path | None, jobs: int | None, progress: Progress | None, *, insist: bool
) -> tuple[RunRecord | RefusedRun, ...]:
    """A record for each trial, found in the `folder` or made and kept there.

    With `insist`, it is an error if our learners refuse every trial.
    """
    store = None if folder is None else Store(folder)
    done: dict[Trial, RunRecord | RefusedRun] = {one: found for one in trials if store and (found := store.find(one))}
    # The longest start first, so that no core is left alone with one of them.
    queue = sorted((trial for trial in trials if trial not in done), key=_work, reverse=True)
    tally = Tally([trial.steps for trial in queue], progress)
    refusals: dict[Trial, InputError] = {}
    with closing(_as_they_end(queue, tally, jobs)) as ended:
        try:
            for index, outcome in ended:
                trial = queue[index]
                if isinstance(outcome, RunRecord):
                    done[trial] = record = outcome._replace(trial=trial)  # Another process sends back a copy.
                    if store:
                        store.keep(record)
                else:
                    done[trial], refusals[trial] = RefusedRun(trial, str(outcome)), outcome
                tally.count(index, trial.steps)
        finally:
            tally.stopped = True
    if insist and trials and all(trial in refusals and not trial.learner for trial in trials):
        raise refusals[trials[0]]
    return tuple(done[trial] for trial in trials)


def _as_they_end(queue: Sequence[Trial], tally: Tally, jobs: int | None) -> Generator[Any, None, None]:
    if not queue:
        return
    workers = jobs or get_active_backend()[1] or -1
    apart = effective_n_jobs(workers) > 1 and sum(bool(trial.learner) for trial in queue) > 1
    with closing(Workers(apart)) as theirs:
        yield from _called([delayed(_numbered)(one, index, tally, theirs) for index, one in enumerate(queue)], workers)


def _called(calls: Sequence[Any], workers: int) -> Generator[Any, None, None]:
    if get_active_backend()[0].supports_return_generator:
        yield from Parallel(workers, prefer="threads", batch_size=1, return_as="generator_unordered")(calls)
        return
    # Such a backend answers only when all its calls are done, so it gets a few at a time.
    size = effective_n_jobs(workers)
    with Parallel(workers, batch_size=1) as parallel:
        for first in range(0, len(calls), size):
            yield from parallel(calls[first : first + size])


def _numbered(trial: Trial, index: int, tally: Tally, theirs: Workers) -> tuple[int, RunRecord | InputError]:
    run = theirs.carry_out if trial.learner else carry_out
    try:
        return index, run(trial, lambda steps, _: tally.count(index, steps))
    except InputError as refusal:
        return index, refusal


def _work(trial: Trial) -> int:
    if trial.learner:
        return trial.steps * _PYTHON_COST
    return trial.steps * (_UPDATE_COST if hasattr(ALGORITHMS[trial.algorithm].settings, "critic_step") else 1)
