"""Timing a call in a process of its own, which can be stopped."""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import NamedTuple

from benchmarks.timing import fastest

Prepare = Callable[[], Callable[[], float]]
_WORTH_REPEATING = 3.0  # Seconds.
_MAXRSS_BYTES = 1 if sys.platform == "darwin" else 1024


class Measurement(NamedTuple):
    """A call that was stopped has the cap as its `seconds`, and no `value`."""

    seconds: float
    value: float | None = None
    peak_bytes: int = 0


def measure(prepare: Prepare, cap: float | None = None) -> Measurement:
    """The time of `prepare()()`. Neither the time nor the cap counts the preparation."""
    context = multiprocessing.get_context("forkserver")  # A spawned process would inherit our peak memory.
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_run, args=(prepare, sender))
    process.start()
    sender.close()
    try:
        receiver.recv()
        if not receiver.poll(cap):
            return Measurement(cap)
        receiver.recv()
        found = receiver.recv()
        process.join()
        return found
    finally:
        process.kill()
        process.join()


def _run(prepare: Prepare, sender: Connection) -> None:
    work = prepare()
    sender.send("started")
    start = time.perf_counter()
    value = work()
    seconds = time.perf_counter() - start
    sender.send("finished once")
    if seconds < _WORTH_REPEATING:
        seconds = min(seconds, fastest(work)[0])
    sender.send(Measurement(seconds, value, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _MAXRSS_BYTES))
