"""A guarded sum of polynomials in the same terms, as one polynomial wherever no guard acts.

The rungs of a ladder borrow their baseline's terms. They so share the variables, the nodes and one
pass for the forces. Each correction's energy is still needed on its own, to tell whether a guard
acts. The frames on which one does go through the terms one by one.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.routines import Routine, added, call, in_turn


def shares_of(spans: Sequence[range], count: int) -> Array:
    """Return (spans, count): each span's sum of terms, from the sum of all and the later terms."""
    holds = np.array([np.isin(np.arange(count), span) for span in spans], dtype=float)
    holds[:, 1:] -= holds[:, :1]
    return holds


def one_by_one(parts: Sequence[Routine], guards: Sequence[tuple[Routine, range]]) -> Routine:
    """Return the routine of some terms and their guards, the inner ones first, as they stand."""
    sums = dict(enumerate(parts))
    for guard, span in guards:
        within = [sums.pop(place) for place in span if place in sums]
        sums[span.start] = in_turn(reduce(added, within), guard)
    return sums[0]


@kernel
def is_beyond(residual: float, u: float, low: float, high: float, start: float) -> bool:
    """Return whether a guard acts, given its reference U and ``T − zero − U``."""
    return (residual < low) | (residual > high) | (u > start)


@kernel
def merged(box: Any, positions: Array, energies: Array, forces: Array, activity: Indices) -> None:
    """Each guard has a reference or 0, a row of shares, and its zero, low, high and start."""
    together, apart, references, shares, windows = box.tables
    frames = len(positions)
    parts = np.zeros(shares.shape[1] * frames)
    call(together, positions, parts, forces, activity)
    acts = np.zeros(frames)
    for guard in range(len(windows)):
        zero, low, high, start = windows[guard]
        u = np.zeros(frames)
        if references[guard]:
            call(references[guard], positions, u, forces[:0], activity)
        for frame in range(frames):
            residual = -zero - u[frame]
            for part in range(shares.shape[1]):
                residual += shares[guard, part] * parts[part * frames + frame]
            if is_beyond(residual, u[frame], low, high, start):
                acts[frame] = 1.0
    acting = np.empty(frames, np.intp)
    count = 0
    for frame in range(frames):
        energies[frame] = parts[frame]
        acting[count] = frame
        count += int(acts[frame])
    if count:
        _again(apart, acting[:count], positions, energies, forces, activity)


@kernel
def _again(
    routine: int,
    frames: Indices,
    positions: Array,
    energies: Array,
    forces: Array,
    activity: Indices,
) -> None:
    """Replace the results of some frames by those of another routine."""
    x = np.empty((len(frames), positions.shape[1], 3))
    for place, frame in enumerate(frames):
        for k in range(x[0].size):
            x[place].flat[k] = positions[frame].flat[k]
    found = np.zeros(len(frames))
    pulls = np.zeros(x.shape) if len(forces) else forces
    marks = np.zeros(len(frames), np.int8)
    call(routine, x, found, pulls, marks)
    for place, frame in enumerate(frames):
        energies[frame] = found[place]
        activity[frame] = max(activity[frame], marks[place])
        for k in range(x[0].size if len(forces) else 0):
            forces[frame].flat[k] = pulls[place].flat[k]
