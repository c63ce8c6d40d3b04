"""The reference U of a guard: a crude invariant surface that is low only near the data.

Where the bonds stay as they are, U is Morse bonds and ``k (cos θ - cos θe)²`` angles. Where they
change, U is the lowest of some wells, each under a cluster of frames, and levels off far from all.
Both have the Coulomb repulsion of the nuclei as a core, inside the shortest training distances.
``reference_fits.py`` chooses the parameters.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import dot, flattened, in_lanes, pull, vector
from deltapes.backends.jit import borrowing, kernel
from deltapes.backends.routines import Routine, in_turn
from deltapes.backends.simd import Number, Numbers
from deltapes.core.term import Result, Uncached
from deltapes.molecule.geometry import atom_pairs
from deltapes.storable import Storable
from deltapes.terms.formulas import core_energy, morse_bond

#: How gradually one well gives way to the next: a tenth of a well's rise over its own frames.
SOFTNESS = 0.02


def _no_rows(width: int, dtype: type = float) -> Callable[[], Array]:
    return lambda: np.empty((0, width), dtype)


@dataclass(frozen=True, eq=False)
class Reference(Uncached, Storable):
    """The parameters of U. A part that is not used is empty, and only U = 0 has no cores.

    Attributes
    ----------
    bonds, morse : (bonds, 2) atoms, and (bonds, 3) the D, α and re of their Morse potentials
    angles, bends : (angles, 3) atoms with the apex in the middle, and (angles, 2) k and cos θe
    metric : (pairs, pairs), which gives the coordinates ``z = well_variable(r, rate) @ metric``
    wells : (pairs + 2, wells), the c, a and b of each ``a |z - c|² + b``
    height : the plateau H of ``H q³ / (1 + q³)``, with q the soft minimum of the wells, if positive
    cores : (pairs, 2), the strength c and the reach R of ``c (1 - r / R)³ / r``
    """

    bonds: Indices = field(default_factory=_no_rows(2, np.int64))
    morse: Array = field(default_factory=_no_rows(3))
    angles: Indices = field(default_factory=_no_rows(3, np.int64))
    bends: Array = field(default_factory=_no_rows(2))
    metric: Array = field(default_factory=_no_rows(0))
    wells: Array = field(default_factory=_no_rows(0))
    height: float = 0.0
    cores: Array = field(default_factory=_no_rows(2))
    rate: float = 0.0

    @cached_property
    def routine(self) -> Routine | None:
        """What adds U and its forces; None if U is 0."""
        if not len(self.cores):
            return None
        # Each pair of atoms has a core, which gives their number.
        pairs = atom_pairs(math.isqrt(2 * len(self.cores)) + 1).astype(np.uint32)
        bonds, angles = self.bonds.astype(np.uint32), self.angles.astype(np.uint32)
        morse, bends, cores, metric, wells = map(
            np.ascontiguousarray, (self.morse, self.bends, self.cores, self.metric, self.wells)
        )
        bonded = Routine(_add_bonded, (pairs, cores, bonds, morse, angles, bends))
        if not len(metric):
            return bonded
        shape = float(self.height), float(self.rate)
        return in_turn(bonded, Routine(_add_wells, (pairs, metric, wells, *shape)))

    def energies(self, positions: Array) -> Array:
        """Return U for frames (frames, atoms, 3)."""
        result = Result.zeros(positions.shape, forces=False)
        if self.routine:
            self.routine.run(np.ascontiguousarray(positions, np.float64), *result.arrays)
        return result.energies


@kernel
def _add_bonded(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    in_lanes(_bonded_block, box.tables, None, positions, energies, forces)


@borrowing
def _bonded_block(
    tables: tuple, x: Numbers, energies: Numbers, forces: Numbers, work: None, wants_forces: bool
) -> None:
    pairs, cores, bonds, morse, angles, bends = tables
    energy = core_energy(pairs, cores, x, forces, 1.0 if wants_forces else 0.0)
    for b in range(len(bonds)):
        arm = vector(x, bonds[b, 0], bonds[b, 1])
        r = np.sqrt(dot(arm, arm))
        stretch, slope = morse_bond(r, morse[b, 0], morse[b, 1], morse[b, 2])
        energy += stretch
        if wants_forces:
            pull(forces, bonds[b, 0], bonds[b, 1], slope / r, arm)
    for a in range(len(angles)):
        i, apex, k = angles[a, 0], angles[a, 1], angles[a, 2]
        u, v = vector(x, apex, i), vector(x, apex, k)
        inverse = 1.0 / np.sqrt(dot(u, u) * dot(v, v))
        cosine = dot(u, v) * inverse
        bend = cosine - bends[a, 1]
        energy += bends[a, 0] * bend * bend
        if wants_forces:
            slope = 2 * bends[a, 0] * bend
            for end, along, other in ((i, u, v), (k, v, u)):
                pull(forces, apex, end, slope * inverse, other)
                pull(forces, end, apex, slope * cosine / dot(along, along), along)
    energies[0] = energy


@kernel
def _add_wells(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    """The wells branch, so they take one frame at a time."""
    tables = box.tables
    x, pulls = flattened(positions), flattened(forces)
    for frame in range(len(x)):
        # Forces that are not wanted are never written, so any row stands in for them.
        row = pulls[frame] if len(forces) else x[frame]
        energies[frame] += _wells(tables, x[frame], row, len(forces) > 0)


@kernel
def well_variable(r: Number, rate: float) -> tuple[Number, Number]:
    """Return ``−3 exp(−rate·r)``, or ``ln r`` if the rate is 0, and its slope.

    In a polynomial's own Morse variables, fragments that have parted in the data stay within a
    well however far apart they move.
    """
    if rate > 0:
        value = -3.0 * np.exp(-rate * r)
        slope = -rate * value
    else:
        value, slope = np.log(r), 1.0 / r
    return value, slope


@kernel
def _wells(tables: tuple, x: Array, forces: Array, wants_forces: bool) -> float:
    """Return ``H q³ / (1 + q³)``, and add its forces if they are wanted."""
    pairs, metric, wells, height, rate = tables
    size, count = len(pairs), wells.shape[1]
    z, slopes = np.zeros(size), np.zeros(size)
    for p in range(size):
        arm = vector(x, pairs[p, 0], pairs[p, 1])
        r = math.sqrt(dot(arm, arm))
        value, slope = well_variable(r, rate)
        slopes[p] = slope / r
        for c in range(size):
            z[c] += metric[p, c] * value

    levels = np.zeros(count)
    for c in range(size):
        for w in range(count):
            levels[w] += wells[size, w] * (z[c] - wells[c, w]) ** 2
    lowest = 1e300
    for w in range(count):
        levels[w] += wells[size + 1, w]
        lowest = min(lowest, levels[w])

    q = weights = 0.0
    if lowest > 0:
        uphill = np.zeros(size)
        for w in range(count):
            # The weight of a well that lies higher is lost in rounding.
            if levels[w] - lowest < 40 * SOFTNESS:
                weight = math.exp((lowest - levels[w]) / SOFTNESS)
                weights += weight
                for c in range(size):
                    uphill[c] += weight * wells[size, w] * (z[c] - wells[c, w])
        q = max(lowest - SOFTNESS * math.log(weights), 0.0)
        if wants_forces:
            rise = 6 * height * q**2 / (1 + q**3) ** 2 / weights
            for p in range(size):
                along = 0.0
                for c in range(size):
                    along += metric[p, c] * uphill[c]
                i, j = pairs[p, 0], pairs[p, 1]
                pull(forces, i, j, rise * along * slopes[p], vector(x, i, j))
    return height * q**3 / (1 + q**3)
