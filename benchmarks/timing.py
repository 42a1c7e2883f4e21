"""Measuring and printing."""

import time
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")


def fastest(work: Callable[[], Result], seconds: float = 1.0) -> tuple[float, Result]:
    """The best time of as many runs as fit in `seconds`, and the result. A first run under 10 s is only a warm-up."""
    start = time.perf_counter()
    result = work()
    times = [time.perf_counter() - start]
    if times[0] < 10:
        times.clear()
    while sum(times) < seconds:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def heading(*columns: str) -> None:
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
