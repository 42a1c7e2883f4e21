"""One run of the user's own learner: its steps are counted, and each checkpoint is graded as it is yielded."""

import contextlib
import os
import random
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from dp.errors import InputError
from dp.model import Model
from dp.policy import Policy
from dp.version import __version__
from refcvar.experiments.trial import curve_point
from refcvar.experiments.user_code import cause
from refcvar.grading.measuring import Measurement, measure
from refcvar.gym.exporting import to_gym
from refcvar.gym.meter import RUNNING, Meter
from refcvar.learners.run import Progress
from refcvar.policies.forms import as_policy
from refcvar.problems.maps import mapped
from refcvar.report.runs import CurvePoint, RunRecord, RunSummary, Trial
from refcvar.simulators.agents import Agent

# A learner may finish the batch in which its budget runs out. A score stands under its budget, so it has less room.
_OVERRUN, _OVERRUN_STEPS, _SCORED_OVERRUN = 2, 100_000, 1.1
_MOST_IDLE_CHECKPOINTS = 10_000
_STEPS_A_REPORT = 1000
# The global random generators serve one run at a time.
_ALONE = threading.RLock()


class _Stop(BaseException):
    """Ends a run from inside `env.step`. A learner's `except Exception` does not catch it."""


class _Budget(Meter):
    """It stops the learner at `limit`. All of a run's environments share it, and so do their copies."""

    def __init__(self, trial: Trial, progress: Progress | None) -> None:
        super().__init__()
        self.limit = int(_SCORED_OVERRUN * trial.steps) if trial.brief else _OVERRUN * trial.steps + _OVERRUN_STEPS
        self.interruption: Exception | None = None
        self._budget, self._progress, self._reported = trial.steps, progress, 0
        self._seeds, self._process = np.random.SeedSequence(trial.seed), os.getpid()

    def take(self, steps: int) -> None:
        if os.getpid() != self._process:
            _Elsewhere().take(steps)
        if self.steps + steps > self.limit or self.interruption:
            raise _Stop
        self.steps += steps
        if self.steps >= self._reported + _STEPS_A_REPORT:
            self.report()

    def report(self) -> None:
        self._reported = self.steps
        try:
            if self._progress:
                self._progress(self.steps, self._budget)
        except Exception as error:  # It is the caller's, and no failure of the learner.
            self.interruption = error
            raise _Stop from None

    def seed(self, env: Any) -> None:
        env.np_random = np.random.default_rng(self._seeds.spawn(1)[0])
        env.action_space.seed(int(env.np_random.integers(2**32)))

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Budget":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _Elsewhere, ()


class _Elsewhere(Meter):
    def take(self, steps: int) -> NoReturn:
        raise InputError("steps in another process, or of a pickled environment, cannot be counted; use env.vector(n)")


def carry_out_theirs(trial: Trial, progress: Progress | None = None) -> RunRecord:
    """Raises `InputError` with the cause if the learner fails. The record's `policy` is still the learner's own."""
    budget, curve = _Budget(trial, progress), list[CurvePoint]()
    last: tuple[Policy | Agent, Measurement] | None = None
    with _ALONE, _seeded(trial.seed), _counting(budget):
        checkpoints, stage = _checkpoints(trial, to_gym(trial.model)), ""
        try:
            with contextlib.suppress(_Stop), contextlib.closing(checkpoints):
                for given in checkpoints:
                    stage = f"checkpoint {len(curve) + 1} cannot be graded, "
                    last = _measured(trial, given)
                    curve.append(curve_point(budget.steps, trial.goal, last[1]))
                    stage = ""
                    _after_checkpoint(trial, budget, curve)
        except (Exception, SystemExit) as error:
            raise InputError(f"{stage}after {budget.steps:,} steps: {cause(error)}{_place(error)}") from None
    if budget.interruption:
        raise budget.interruption
    if last is None:
        raise InputError(f"it gave no policy in {budget.steps:,} steps, on a budget of {trial.steps:,}; yield one")
    summary = RunSummary(trial.algorithm, trial.seed, budget.steps, None, None, {"steps": trial.steps}, __version__)
    if trial.brief:
        return RunRecord(trial, summary, last[1])
    return RunRecord(trial, summary, last[1], tuple(curve), None, last[0] if isinstance(last[0], Policy) else None)


def with_policy(record: RunRecord, policy: Policy | None) -> RunRecord:
    """The record with a copy of its last policy, unless the learner changed that after it was graded."""
    trial = record.trial
    with contextlib.suppress(Exception):  # The copy runs the user's code, and the figures stand without it.
        if policy and measure(trial.model, policy, trial.goals, trial.effort).to_json() == record.measured.to_json():
            return record._replace(policy=policy, map=mapped(trial.model, policy))
    return record._replace(policy=None)


def _checkpoints(trial: Trial, env: object) -> Generator[Any, None, None]:
    assert trial.learner
    function, goal = trial.learner
    result = function(env, goal, trial.steps, trial.seed)
    if isinstance(result, Iterator):
        generator: Any = result
        result = yield from generator
    if result is not None:
        yield result


def _measured(trial: Trial, given: Any) -> tuple[Policy | Agent, Measurement]:
    if isinstance(given, Mapping) and _may_be_positions(trial.model, given):
        raise InputError(
            "a dict goes by the model's labels, and the environment numbers its states or actions otherwise; "
            "yield an array for the environment's numbers, or write the labels as text"
        )
    given = given.copy() if isinstance(given, np.ndarray) else given
    policy = given if isinstance(given, Agent) else as_policy(trial.model, given)
    try:
        return policy, measure(trial.model, policy, trial.goals, trial.effort)
    except InputError as error:
        if isinstance(given, Policy | Agent):
            raise
        raise InputError(f"{error}. If it takes observations or ignores the mask, yield env.policy(function)") from None


def _may_be_positions(model: Model, choices: Mapping[Any, Any]) -> bool:
    """Whether a dict could hold the environment's numbers, and they would mean something else as labels."""
    actions = [one for choice in choices.values() for one in (choice if isinstance(choice, Mapping) else [choice])]
    sides = (choices, len(model.states), model.state_index), (actions, len(model.actions), model.action_index)
    if not all(isinstance(one, int | np.integer) and 0 <= one < count for given, count, _ in sides for one in given):
        return False
    return not all(_is_own_label(one, index) for given, _, index in sides for one in given)


def _is_own_label(number: int, index: Callable[[int], int]) -> bool:
    try:
        return index(number) == number
    except InputError:
        return False


def _after_checkpoint(trial: Trial, budget: _Budget, curve: list[CurvePoint]) -> None:
    if budget.steps >= trial.steps:
        budget.limit = budget.steps
    if len(curve) > _MOST_IDLE_CHECKPOINTS and curve[-1 - _MOST_IDLE_CHECKPOINTS].steps == budget.steps:
        raise InputError(f"it yielded {_MOST_IDLE_CHECKPOINTS:,} times without a step of the environment")
    budget.report()


def _place(error: BaseException) -> str:
    """The last line of the user's own code, or else of a library's, that the error passed."""
    frames = [
        (Path(frame.f_code.co_filename), frame.f_code.co_name, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("refcvar", "dp", "contextlib")
    ]
    frames = [one for one in frames if "site-packages" not in one[0].parts] or frames
    if not frames:
        return ""
    file, function, line = frames[-1]  # Code that was sent to a process may have lost its file's name.
    return f" ({file.name}:{line})" if file.suffix == ".py" else f" (in {function}, line {line})"


@contextlib.contextmanager
def _counting(meter: Meter) -> Iterator[None]:
    token = RUNNING.set(meter)
    try:
        yield
    finally:
        RUNNING.reset(token)


@contextlib.contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for a while. PyTorch gets one thread, since its sums depend on how many it has."""
    with contextlib.ExitStack() as restore:
        restore.callback(random.setstate, random.getstate())
        restore.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            restore.callback(torch.set_rng_state, torch.get_rng_state())
            restore.callback(torch.set_num_threads, torch.get_num_threads())
            torch.manual_seed(seed)
            torch.set_num_threads(1)
        yield
