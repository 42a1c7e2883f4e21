"""Compiling hot loops, and running them on threads."""

import functools
import inspect
import os
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")
_SIMD = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile with strict IEEE arithmetic, release the GIL, and cache on disk."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """A lean kernel that is pasted into its callers."""
    return _compile(function, fastmath=_SIMD, forceinline=True, _nrt=False)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered and fused, so that they run on SIMD units."""
    return _compile(function, fastmath=_SIMD)


def lean_kernel(function: Function) -> Function:
    """A vector kernel that allocates nothing, and so needs no reference counts, which threads would fight over."""
    return _compile(function, fastmath=_SIMD, _nrt=False)


def _compile(function: Function, **options: Any) -> Function:
    # numba's cache misses edits to kernels in other files, so their source goes into the cached name.
    compiled = (value for value in function.__globals__.values() if type(value).__module__.startswith("numba.core."))
    imported = {inspect.getfile(value.__wrapped__) for value in compiled if hasattr(value, "__wrapped__")}
    imported.discard(inspect.getfile(function))
    if imported:
        function.__qualname__ += f"_{sum(map(_checksum, imported)):x}"
    jit = functools.partial(numba.njit, nogil=True, error_model="numpy", **options)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:  # No cache folder is writable.
        return cast(Function, jit()(function))


@functools.cache
def _checksum(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())


def thread_count() -> int:
    """The threads that kernels may use: every core, or `NUMBA_NUM_THREADS`."""
    return int(numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]


def in_threads(work: Callable[..., Result], jobs: Sequence[tuple[Any, ...]]) -> list[Result]:
    """`[work(*job) for job in jobs]`, in parallel. Unlike `prange`, this is safe under forks and other threads."""
    if len(jobs) == 1 or thread_count() == 1:
        return [work(*job) for job in jobs]
    return list(_pool(os.getpid()).map(lambda job: work(*job), jobs))


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count())
