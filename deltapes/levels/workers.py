"""Running a level's jobs in this process, on local cores or on a dask cluster.

A job is a function of the level. Results come as ``(key, result)``, in the order in which the jobs
finish. A job that kills every worker that takes it up has the result ``None``.
"""

import copy
import os
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Collection, Generator, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from ase import Atoms
from ase.calculators.calculator import BaseCalculator
from loky.process_executor import ProcessPoolExecutor, TerminatedWorkerError

from deltapes.backends.jit import thread_count
from deltapes.data.quantities import QUANTITIES
from deltapes.errors import DataError
from deltapes.levels.journal import FULL_DISK
from deltapes.levels.level import AwaitedOutputs, Cost, Level, Outcome
from deltapes.memory import available_memory
from deltapes.progress import log
from deltapes.settings import require

Job = Callable[[Level], Any]
Results = Generator[tuple[str, Any], None, None]

#: A job is given up when so many local workers have died on it. One death may be chance.
MOST_DEATHS = 3
#: The bytes that a worker holds before it starts on a job.
IDLE_WORKER = 350e6
#: The variable that tells a local worker its share of the memory, in bytes.
_MEMORY_SETTING = "DELTAPES_WORKER_MEMORY"
#: The idle workers that ``keeping_workers`` holds, by how many of them share the machine.
_KEPT: ContextVar[dict[int, list[ProcessPoolExecutor]] | None] = ContextVar("kept", default=None)


class TooLittleMemory(DataError):
    """A job cannot fit in its worker's memory. That is no fault of its geometry."""


@dataclass(frozen=True)
class Workers:
    """Where a level's jobs run. ``count`` and ``client`` are the user's, as ``label`` has them."""

    level: Level
    cost: Cost
    count: int | None = None
    client: Any = None

    def __post_init__(self) -> None:
        if self.count is not None:
            require("workers", self.count, 1, whole=True)
            if self.client is not None:
                raise DataError("give workers or a client, not both")

    def run(self, jobs: Mapping[str, Job]) -> Results:
        """Yield the result of each job. Closing the generator ends the workers."""
        count = self.processes(len(jobs))
        if jobs and self.client is not None and self.level.is_local and self._can_be_copied():
            return on_cluster(partial(in_scratch_folder, self.level), jobs, self.client)
        if count > 1 and self._can_be_copied():
            return on_cores(partial(in_scratch_folder, self.level), jobs, count)
        return ((key, job(self.level)) for key, job in jobs.items())

    def processes(self, jobs: int, *, quietly: bool = False) -> int:
        """Return how many local processes to start: no more than the memory holds."""
        if not self.level.is_local:
            return 1
        count = min(self.count or (1 if self.cost.is_quick else thread_count()), jobs)
        room = max(int(available_memory() / (self.cost.memory + IDLE_WORKER)), 1)
        if self.cost.memory and self.client is None and room < count:
            if not quietly:
                log.warning("the memory holds only %d of %d workers", room, count)
            return room
        return count

    def _can_be_copied(self) -> bool:
        """Return whether the level can go to a worker. If the user asked for workers, it must."""
        try:
            copy.deepcopy(self.level)
        except Exception as error:
            problem = f"{self.level.name} cannot be copied to a worker ({error})"
            if self.client is not None or self.count is not None:
                raise DataError(f"{problem}: pass an unused one, or workers=1") from error
            log.warning("%s, so it runs in this process", problem)
            return False
        return True


def attempt(atoms: Atoms, wanted: Collection[str], level: Level) -> Outcome | AwaitedOutputs:
    """Return the labels of a geometry, or why it has none. This is all that a worker runs."""
    try:
        found = level.compute(atoms, wanted)
        arrays = {key: np.array(value, float) for key, value in found.items() if value is not None}
    except AwaitedOutputs as awaited:
        return awaited
    except (ImportError, TooLittleMemory):
        raise  # A problem of the machine must not be held against the point.
    except Exception as error:
        if isinstance(error, OSError) and error.errno in FULL_DISK:
            raise OSError(
                f"the disk of the calculator's scratch files is full ({error}): make room or set "
                "TMPDIR, and run again to resume"
            ) from error
        return Outcome({}, f"{type(error).__name__}: {error}")
    labels = {}
    for quantity in QUANTITIES:
        value = arrays.get(quantity.ase_key, np.zeros(0))
        if value.shape == quantity.shape(len(atoms)) and np.isfinite(value).all():
            labels[quantity.ase_key] = value
        elif quantity.ase_key in wanted and not quantity.is_extra:
            return Outcome({}, f"its {quantity.dimension.name} is not finite, or is misshapen")
    return Outcome(labels)


def in_scratch_folder(level: Level, job: Job) -> Any:
    """Run a job on a copy of the level in a folder of its own, so that points share no files."""
    parts: dict[int, object] = {}
    level = copy.deepcopy(level, parts)
    with tempfile.TemporaryDirectory(prefix="deltapes-", ignore_cleanup_errors=True) as scratch:
        # A sum of calculators has others inside it.
        for name, part in parts.items():
            if isinstance(part, BaseCalculator) and hasattr(part, "directory"):
                part.directory = Path(scratch, str(name))
                Path(part.directory).mkdir()
        return job(level)


def on_cores(work: Callable[[Job], Any], jobs: Mapping[str, Job], count: int) -> Results:
    """Run the jobs in so many processes, which share the cores and the memory evenly.

    loky's processes do not import the main script again, and can run what a notebook defines.
    Each has a pool to itself, so that a death names its job and spares the others.
    """
    threads = str(max(thread_count() // count, 1))
    settings = {f"{library}_NUM_THREADS": threads for library in ("OMP", "OPENBLAS", "MKL")}
    settings[_MEMORY_SETTING] = str(available_memory() // count)
    # The timeout ends the workers of a run that was killed.
    new_pool = partial(ProcessPoolExecutor, 1, timeout=10, env=settings)
    waiting = deque(jobs)
    deaths = Counter[str]()
    kept = _KEPT.get()
    idle = (kept or {}).pop(count, None) or [new_pool() for _ in range(count)]
    running: dict[Future, tuple[ProcessPoolExecutor, str]] = {}
    try:
        while waiting or running:
            while waiting and idle:
                try:
                    future = idle[-1].submit(work, jobs[waiting[0]])
                    running[future] = idle.pop(), waiting.popleft()
                except TerminatedWorkerError:
                    idle[-1] = new_pool()
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                pool, key = running.pop(future)
                has_died = isinstance(future.exception(), TerminatedWorkerError)
                idle.append(new_pool() if has_died else pool)
                deaths[key] += has_died
                if has_died and deaths[key] < MOST_DEATHS:
                    waiting.appendleft(key)
                else:
                    yield key, None if has_died else future.result()
    finally:
        if kept is not None and len(idle) == count:
            kept[count] = idle
        else:
            for pool in [*idle, *(pool for pool, _ in running.values())]:
                pool.shutdown(kill_workers=bool(running))


@contextmanager
def keeping_workers() -> Iterator[None]:
    """Let batches of jobs use the same local workers, which take seconds to start."""
    kept: dict[int, list[ProcessPoolExecutor]] = {}
    token = _KEPT.set(kept)
    try:
        yield
    finally:
        _KEPT.reset(token)
        for pool in chain.from_iterable(kept.values()):
            pool.shutdown()


def on_cluster(work: Callable[[Job], Any], jobs: Mapping[str, Job], client: Any) -> Results:
    """Run the jobs on a ``distributed.Client``, whose scheduler moves those of a lost worker."""
    from distributed import KilledWorker, as_completed

    keys = dict(zip(client.map(work, list(jobs.values()), pure=False), jobs, strict=True))
    try:
        for future in as_completed(keys, loop=client.loop):
            try:
                result = future.result()
            except KilledWorker:
                result = None
            yield keys.pop(future), result
            # Or the scheduler would compute it again when the worker that holds it is lost.
            future.release()
    finally:
        client.cancel(list(keys))


def held_memory() -> int:
    """Return the bytes that this process holds."""
    return psutil.Process().memory_info().rss


def worker_memory() -> int:
    """Return the bytes that the job in this process may fill, those that it holds included."""
    limits = [available_memory() + held_memory()]
    if _MEMORY_SETTING in os.environ:
        limits.append(int(os.environ[_MEMORY_SETTING]))
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # This process is no dask worker.
            limits.append(distributed.get_worker().memory_manager.memory_limit or limits[0])
    return min(limits)


def room_for_job() -> float:
    """Return the bytes that a job in this process may take. It reuses what earlier jobs left."""
    share = worker_memory() - min(held_memory(), IDLE_WORKER)
    return max(min(share, available_memory()), 0)
