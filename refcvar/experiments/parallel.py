"""Running trials side by side through joblib."""

import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import CancelledError
from contextlib import closing
from typing import Any

from dp.errors import InputError
from dp.model import Model
from refcvar.experiments.store import Store
from refcvar.experiments.trial import Finished, Trial, carry_out
from refcvar.learners import ALGORITHMS
from refcvar.learners.run import Progress

# Roughly how many steps of a batch take as long as one step that is followed by its own update.
_UPDATE_COST = 8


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


def finish(
    model: Model,
    trials: Sequence[Trial],
    store: Store | None,
    jobs: int | None,
    progress: Progress | None,
    refused: Callable[[Trial, InputError], None] | None = None,
) -> dict[Trial, Finished]:
    """Find each trial in `store`, or make and keep it. A learner's refusal is raised, unless `refused` takes it."""
    done = {trial: found for trial in trials if store and (found := store.find(trial))}

    def keep(trial: Trial, outcome: Finished | InputError) -> None:
        if isinstance(outcome, Finished):
            done[trial] = outcome
            if store:
                store.keep(trial, outcome)
        elif refused:
            refused(trial, outcome)
        else:
            raise outcome

    if missing := [trial for trial in trials if trial not in done]:
        _run_all(model, missing, keep, jobs, progress)
    return done


def _run_all(
    model: Model,
    trials: Sequence[Trial],
    keep: Callable[[Trial, Finished | InputError], None],
    jobs: int | None,
    progress: Progress | None,
) -> None:
    """Hand each trial to `keep` as it ends. The longest start first, so that no core is left alone with one of them."""
    from joblib import delayed

    queue = sorted(trials, key=_work, reverse=True)
    tally = Tally([trial.steps for trial in queue], progress)
    calls = [delayed(_numbered)(model, trial, i, tally) for i, trial in enumerate(queue)]
    with closing(_as_they_end(calls, jobs)) as ended:
        try:
            for index, finished in ended:
                keep(queue[index], finished)
                tally.count(index, queue[index].steps)
        finally:
            tally.stopped = True


def _as_they_end(calls: Sequence[Any], jobs: int | None) -> Generator[Any, None, None]:
    from joblib import Parallel, effective_n_jobs
    from joblib.parallel import get_active_backend

    backend, configured = get_active_backend()
    workers = jobs or configured or -1
    if backend.supports_return_generator:
        yield from Parallel(workers, prefer="threads", batch_size=1, return_as="generator_unordered")(calls)
        return
    # Such a backend answers only when all its calls are done, so it gets a few at a time.
    size = effective_n_jobs(workers)
    with Parallel(workers, batch_size=1) as parallel:
        for first in range(0, len(calls), size):
            yield from parallel(calls[first : first + size])


def _numbered(model: Model, trial: Trial, index: int, tally: Tally) -> tuple[int, Finished | InputError]:
    try:
        return index, carry_out(model, trial, lambda steps, _: tally.count(index, steps))
    except InputError as refusal:
        return index, refusal


def _work(trial: Trial) -> int:
    return trial.steps * (_UPDATE_COST if hasattr(ALGORITHMS[trial.algorithm].settings, "critic_step") else 1)
