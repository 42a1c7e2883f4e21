"""Compiling hot loops, and running them on threads."""

import contextlib
import functools
import inspect
import os
import zlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")
_SIMD = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile with strict IEEE arithmetic, release the GIL, and cache on disk."""
    return _compile(function)


def inlined(function: Function) -> Function:
    """A lean kernel that is pasted into its callers. A private one gets no code of its own, which saves compiling."""
    if function.__name__.startswith("_"):
        return cast(
            Function, register_jitable(error_model="numpy", fastmath=_SIMD, forceinline=True, _nrt=False)(function)
        )
    return _compile(function, fastmath=_SIMD, forceinline=True, _nrt=False)


def vector_kernel(function: Function) -> Function:
    """A kernel whose sums may be reordered and fused, so that they run on SIMD units."""
    return _compile(function, fastmath=_SIMD)


def lean_kernel(function: Function) -> Function:
    """A vector kernel that allocates nothing, and so needs no reference counts, which threads would fight over."""
    return _compile(function, fastmath=_SIMD, _nrt=False)


def strict_lean_kernel(function: Function) -> Function:
    """A lean kernel whose own arithmetic rounds as numpy's does."""
    return _compile(function, _nrt=False)


def _compile(function: Function, **options: Any) -> Function:
    # numba's cache misses edits to kernels in other files, so their source goes into the cached name.
    compiled = (value for value in function.__globals__.values() if type(value).__module__.startswith("numba.core."))
    imported = {inspect.getfile(value.__wrapped__) for value in compiled if hasattr(value, "__wrapped__")}
    imported.discard(inspect.getfile(function))
    if imported:
        function.__qualname__ += f"_{sum(map(_checksum, imported)):x}"
    dispatcher: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # No cache folder is writable.
        dispatcher._cache = _MendingCache(function)  # What `cache=True` does with numba's own class.
    return cast(Function, dispatcher)


class _MendingCache(FunctionCache):
    """A damaged or unwritable cache costs a compilation, and nothing more."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling garbage can raise anything.
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):
            super().save_overload(sig, data)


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
