"""Compiling kernels, and running them on threads.

A kernel is a serial function that numba compiles, and keeps in a cache beside its file. The cache
misses a change to a kernel that one in another file calls: delete the ``*.nbi`` files after that.
Kernels take an array's rows by index: numba forgets that they are contiguous when it iterates.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.experimental import structref

from deltapes.arrays import Array, Indices


class _CacheFiles(IndexDataCacheFile):
    """numba's files, in which compiled code says what it was compiled from.

    numba writes its index first. If a full disk or a kill then keeps it from writing the code, the
    index points to whatever had that name before: the code of an older source, or of other types.
    """

    def save(self, key: Any, data: Any) -> None:
        super().save(key, (self._origin(key), data))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling a stale or cut file can raise anything.
            origin, data = super().load(key)
            if origin == self._origin(key):
                return data
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}

    def _origin(self, key: Any) -> tuple[Any, ...]:
        return self._version, self._source_stamp, key


class _Cache(FunctionCache):
    """numba's cache, which on a full disk does without saving."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CacheFiles(self.cache_path, self._impl.filename_base, stamp)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any], *, counts_references: bool = True) -> Any:
    """Compile on first use, without the GIL, and cache the result if any folder is writable.

    Sums may be reordered and fused. Full ``fastmath`` would also delete the checks for NaN.
    """
    compiled: Any = numba.njit(  # type: ignore[call-overload]
        function,
        nogil=True,
        error_model="numpy",
        fastmath={"contract", "reassoc", "nsz"},
        no_cfunc_wrapper=True,  # Nothing calls a kernel from C, and this compiles less.
        _nrt=counts_references,
    )
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return compiled


#: A kernel that makes no array, and gets none back from another. It can then skip counting the
#: references to its arrays, which around each call of another kernel would take about 0.1 µs.
borrowing = partial(kernel, counts_references=False)


#: A function that is copied into each kernel that calls it, so that it can take another kernel.
#: A kernel that is compiled for such an argument could not be cached.
inlined: Any = partial(numba.njit, inline="always")


@structref.register
class _BoxType(numba.types.StructRef):
    """Holds ``tables``, and enters a kernel as one pointer."""


class _Box(structref.StructRefProxy):
    """What Python holds of a box."""


structref.define_proxy(_Box, _BoxType, ["tables"])


@kernel
def _boxed(tables: Any) -> Any:
    return _Box(tables)


def bind(compiled: Any, tables: tuple[Any, ...]) -> Callable[[Array, Array, Array, Indices], None]:
    """Give its tables to a term's kernel ``(box, positions, energies, forces, activity)``.

    numba's dispatch and its unpacking of each array would take as long as a small molecule's
    surface. Nothing checks the types any more, so the arrays must be contiguous, as ``Term.run``
    makes them.
    """
    box = _boxed(tables)
    vectors = numba.float64[:, :, ::1]
    signature = numba.typeof(box), vectors, numba.float64[::1], vectors, numba.int8[::1]
    return partial(compiled.compile(signature), box)


def thread_count() -> int:
    """Return ``DELTAPES_NUM_THREADS``, else ``OMP_NUM_THREADS``, else the number of cores."""
    for name in ("DELTAPES_NUM_THREADS", "OMP_NUM_THREADS"):
        value = os.environ.get(name, "")
        if value.isdecimal():
            return max(int(value), 1)
    return numba.config.NUMBA_DEFAULT_NUM_THREADS  # type: ignore[attr-defined]


def in_parallel(work: Callable[[slice], Any], frames: int, grain: int) -> None:
    """Call ``work`` on slices of ``grain`` frames or more that cover all of them.

    numba's own threads do not survive a fork, and abort when called from Python's threads.
    """
    threads = thread_count() if frames >= 2 * grain else 1
    # Small parts keep their spare arrays in the cache, and even out the threads.
    size = grain * min(max(frames // (2 * threads * grain), 1), 8)
    parts = [slice(start, start + size) for start in range(0, frames, size)]
    list((map if threads == 1 else _pool(os.getpid(), threads).map)(work, parts))


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Return a pool of this process's own: a forked child inherits no running threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix=f"deltapes-{process}")
