"""Processes for the user's learners, which hold the interpreter's lock and share its global random generators."""

import contextlib
import importlib
import pickle
import sys
from typing import Any

from joblib.externals.loky import BrokenProcessPool, ProcessPoolExecutor
from joblib.externals.loky.backend.reduction import dumps

from dp.errors import InputError
from refcvar.experiments.user_trial import carry_out_theirs, with_policy
from refcvar.learners.run import Progress
from refcvar.report.runs import RunRecord, Trial


class Workers:
    """Each process has a pool to itself, so one that dies takes no other run with it.

    A run stays in this process unless runs go `apart`, and so does a learner that cannot be sent to another.
    """

    def __init__(self, apart: bool = False) -> None:
        self.apart, self._idle, self._all = apart, list[Any](), list[Any]()

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, ()  # A backend that sends this elsewhere has processes of its own.

    def carry_out(self, trial: Trial, progress: Progress) -> RunRecord:
        sent = _packed(trial) if self.apart else None
        record, policy = (sent and self._in_a_process(sent)) or _packed_run(trial, progress)
        return with_policy(RunRecord(trial, *record), _unpacked(policy))

    def _in_a_process(self, sent: bytes) -> tuple[Any, bytes | None] | None:
        try:
            pool = self._idle.pop()
        except IndexError:
            self._all.append(pool := ProcessPoolExecutor(1))
        try:
            outcome = pool.submit(_serve, sent, "torch" in sys.modules).result()
        except BrokenProcessPool:
            raise InputError("its process died, as one does in a crash or out of memory") from None
        self._idle.append(pool)
        if isinstance(outcome, InputError):
            raise outcome
        return outcome

    def close(self) -> None:
        for pool in self._all:
            pool.shutdown(kill_workers=True)


def _serve(sent: bytes, has_torch: bool) -> tuple[Any, bytes | None] | InputError | None:
    if has_torch:  # It is seeded only if it is there, and a run must start alike in every process.
        importlib.import_module("torch")
    try:
        with contextlib.redirect_stdout(sys.stderr):  # The caller's output may be JSON.
            return _packed_run(trial, None) if (trial := _unpacked(sent)) else None
    except InputError as failure:
        return failure


def _packed_run(trial: Trial, progress: Progress | None) -> tuple[Any, bytes | None]:
    record = carry_out_theirs(trial, progress)
    return (record.run, record.measured, record.curve), _packed(record.policy)


def _packed(value: object) -> bytes | None:
    """By cloudpickle, which takes closures and the functions of a script or a notebook."""
    try:
        return bytes(dumps(value))
    except Exception:
        return None


def _unpacked(packed: bytes | None) -> Any:
    try:
        return packed and pickle.loads(packed)
    except Exception:
        return None
