"""What the benchmarks share: the limit L, a timer, and a table of results.

L is the time of 59,008 flops, four for each of the 14,752 terms of ethanol at degree 4, at the
rate of DGEMM on one thread. Times in L carry over between machines far better than seconds do.
"""

import os
import time
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from deltapes.report import table


def best_time(work, repeats=7):
    """Return the shortest of several runs in seconds, after one to warm up."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def best_times(*jobs, rounds=40):
    """Return the seconds an item of jobs (work, items). They take turns, so load hits all alike."""
    times = [[best_time(work, 1) / items for work, items in jobs] for _ in range(rounds)]
    return np.min(times, axis=0)


def dgemm():
    """Return the job whose time an item is L, on one thread."""
    matrix = np.random.default_rng(0).normal(size=(1200, 1200))
    return lambda: matrix @ matrix, 2 * len(matrix) ** 3 / 59_008


def limit():
    """Return L in seconds."""
    with threadpool_limits(1):
        return best_times(dgemm(), rounds=8)[0]


@contextmanager
def threads(count):
    """Run deltapes and the BLAS on this many threads."""
    with patch.dict(os.environ, DELTAPES_NUM_THREADS=str(count)), threadpool_limits(count):
        yield


def show(title, rows):
    """Print rows of (what, measured, target)."""
    print(f"\n{table([title, 'measured', 'target'], rows)}", flush=True)
