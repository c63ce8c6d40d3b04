"""Compiling kernels, and running them on threads.

A kernel is a serial function that numba compiles, and keeps in a cache beside its file. The cache
misses a change to a kernel that one in another file calls: delete the ``*.nbi`` files after that.
Kernels take an array's rows by index: numba forgets that they are contiguous when it iterates.
"""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from deltapes.progress import mention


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

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        code = super().load_overload(sig, target_context)
        if code is None:
            mention("Compiling for this processor, which later runs will not have to do.")
        return code

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


class _Linked(JITCodeLibrary):
    """The code of a kernel that only others call, and that is optimised and emitted within those.

    numba would also do both on its own, and once more for each caller on the way up.
    """

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()
        self._finalized = False
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


class _Linking(Compiler):
    def __init__(self, typing: Any, target: Any, _: Any, *arguments: Any) -> None:
        super().__init__(typing, target, _Linked(target.codegen(), "linked"), *arguments)


class _Kernel(CPUDispatcher):
    """A kernel as Python calls it. Other callers get versions that are quicker to compile."""

    @cached_property
    def by_address(self) -> Any:
        """The version that routines call, which unpacks no Python objects."""
        return _cached(self._version(Compiler))

    @cached_property
    def _numba_type_(self) -> Any:  # type: ignore[override]
        self._linked = self._version(_Linking)  # The type holds it only weakly.
        return numba.types.Dispatcher(self._linked)

    def _version(self, pipeline: type) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return CPUDispatcher(self.py_func, {}, options, pipeline_class=pipeline)


def _cached(compiled: Any) -> Any:
    """Keep a kernel's code on the disk, if any folder is writable."""
    with suppress(RuntimeError):
        compiled._cache = _Cache(compiled.py_func)
    return compiled


def kernel(function: Callable[..., Any], *, counts_references: bool = True) -> Any:
    """Compile on first use, without the GIL, and cache the result.

    Sums may be reordered and fused. Full ``fastmath`` would also delete the checks for NaN.
    """
    options = {
        "nopython": True,
        "nogil": True,
        "error_model": "numpy",
        "fastmath": {"contract", "reassoc", "nsz"},
        "no_cfunc_wrapper": True,
        "_nrt": counts_references,
    }
    return _cached(_Kernel(function, {}, options))


#: A kernel that makes no array, and gets none back from another. It can then skip counting the
#: references to its arrays, which around each call of another kernel would take about 0.1 µs.
borrowing = partial(kernel, counts_references=False)


#: A function that is copied into each kernel that calls it, so that it can take another kernel.
#: A kernel that is compiled for such an argument could not be cached.
inlined: Any = partial(numba.njit, inline="always")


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
