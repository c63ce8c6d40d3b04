"""The reference U of a guard: a crude invariant surface that is low only near the data.

Where the bonds stay as they are, U is Morse bonds and ``k (cos θ - cos θe)²`` angles. Where they
change, U is the lowest of some wells, each under a cluster of frames, and levels off far from all.
Both have the Coulomb repulsion of the nuclei as a core, inside the shortest training distances.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.simd import LANES, aligned_zeros, as_lanes, negative_part, spread, total
from deltapes.storable import Storable
from deltapes.terms.formulas import core, dot, morse_bond, pull

#: How gradually one well gives way to the next.
SOFTNESS = 0.02


def _none(width: int, dtype: type = float) -> Callable[[], Any]:
    return partial(np.empty, (0, width), dtype)


@dataclass(frozen=True, eq=False)
class Reference(Storable):
    """The tables of U. A part that is not used is empty.

    Attributes
    ----------
    bonds, morse : (bonds, 2) atoms, and (bonds, 3) the D, α and re of their Morse potentials
    angles, bends : (angles, 3) atoms with the apex in the middle, and (angles, 2) k and cos θe
    metric : (pairs, pairs), which gives the coordinates ``z = well_variable(r, rate) @ metric``
    wells : (pairs + 2, wells), the c, a and b of each ``a |z - c|² + b``
    height : the plateau H of ``H q³ / (1 + q³)``, with q the soft minimum of the wells, if positive
    cores : (pairs, 2), the strength c and the reach R of ``c (1 - r / R)³ / r``
    """

    bonds: Indices = field(default_factory=_none(2, np.int64))
    morse: Array = field(default_factory=_none(3))
    angles: Indices = field(default_factory=_none(3, np.int64))
    bends: Array = field(default_factory=_none(2))
    metric: Array = field(default_factory=_none(0))
    wells: Array = field(default_factory=_none(0))
    height: float = 0.0
    cores: Array = field(default_factory=_none(2))
    rate: float = 0.0

    @property
    def tables(self) -> tuple[Any, ...] | None:
        """What the kernel takes; None for U = 0, which then costs nothing to pass."""
        if len(self.bonds) + len(self.metric) + len(self.cores) == 0:
            return None
        return tuple(getattr(self, each.name) for each in fields(self))

    def energies(self, positions: Array) -> Array:
        """Return U for frames (frames, atoms, 3)."""
        x, energies = np.ascontiguousarray(positions), np.zeros(len(positions))
        fill_references(self.tables, x, energies)
        return energies


@kernel
def fill_references(tables: Any, x: Array, energies: Array) -> None:
    """Set U for all frames. Bonds and angles go eight frames at a time, unless a core acts."""
    if tables is None:
        return
    bonds, morse, angles, bends, metric, _, _, cores, _ = tables
    done = 0 if len(metric) else len(x) - len(x) % LANES
    if done:
        flat, block, sums = x.reshape(len(x), -1), aligned_zeros(3 * x.shape[1]), aligned_zeros(1)
        for start in range(0, done, LANES):
            for lane in range(LANES):
                for k in range(len(block)):
                    block[k, lane] = flat[start + lane, k]
            if _in_lanes(bonds, morse, angles, bends, cores, block, sums):
                for lane in range(LANES):
                    energies[start + lane] = sums[0, lane]
            else:
                reference_energies(tables, x, range(start, start + LANES), energies, None, 0.0)
    reference_energies(tables, x, range(done, len(x)), energies, None, 0.0)


@kernel
def _in_lanes(
    bonds: Indices, morse: Array, angles: Indices, bends: Array, cores: Array, x: Array, sums: Array
) -> bool:
    """Set the energy of the bonds and the angles, and return whether no core adds to it."""
    lanes, energy, inside, p = as_lanes(x), spread(0.0), spread(0.0), 0
    for b in range(len(bonds)):
        r = math.sqrt(_dot(lanes, bonds[b, 0], bonds[b, 1], bonds[b, 0]))
        energy += morse_bond(r, morse[b, 0], morse[b, 1], morse[b, 2])[0]
    for a in range(len(angles)):
        i, j, k = angles[a, 0], angles[a, 1], angles[a, 2]
        cosine = _dot(lanes, i, j, k) / math.sqrt(_dot(lanes, i, j, i) * _dot(lanes, k, j, k))
        energy += bends[a, 0] * (cosine - bends[a, 1]) * (cosine - bends[a, 1])
    for i in range(len(x) // 3 if len(cores) else 0):
        for j in range(i + 1, len(x) // 3):
            inside += negative_part(_dot(lanes, i, j, i) - cores[p, 1] ** 2)
            p += 1
    as_lanes(sums)[0] = energy
    return total(inside) == 0


@kernel
def _dot(x: Any, i: int, j: int, k: int) -> Any:
    """``dot``, on flat lanes."""
    product = spread(0.0)
    for c in range(3):
        product += (x[3 * i + c] - x[3 * j + c]) * (x[3 * k + c] - x[3 * j + c])
    return product


@kernel
def well_variable(r: Any, rate: float) -> Any:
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
def reference_energies(
    tables: Any, x: Array, frames: range, energies: Array, forces: Any, share: float
) -> None:
    """Set U for some frames and, unless the forces are None, add a share of its own to them."""
    if tables is None:
        return
    bonds, morse, angles, bends, metric, wells, height, cores, rate = tables
    for frame in frames:
        energy = 0.0
        for b in range(len(bonds)):
            first, last = bonds[b, 0], bonds[b, 1]
            r = math.sqrt(dot(x, frame, first, last, first))
            own, slope = morse_bond(r, morse[b, 0], morse[b, 1], morse[b, 2])
            energy += own
            pull(forces, x, frame, first, last, first, share * slope / r)
        for a in range(len(angles)):
            i, j, k = angles[a, 0], angles[a, 1], angles[a, 2]
            one, two = dot(x, frame, i, j, i), dot(x, frame, k, j, k)
            inverse = 1 / math.sqrt(one * two)
            cosine = dot(x, frame, i, j, k) * inverse
            energy += bends[a, 0] * (cosine - bends[a, 1]) ** 2
            if forces is not None:
                slope = 2 * share * bends[a, 0] * (cosine - bends[a, 1])
                for end, other, square in ((i, k, one), (k, i, two)):
                    pull(forces, x, frame, end, j, other, slope * inverse)
                    pull(forces, x, frame, end, j, end, -slope * cosine / square)
        if len(metric):
            energy += height * _wells(metric, wells, rate, x, frame, forces, share * height)
        if len(cores):
            energy += _cores(cores, x, frame, forces, share)
        energies[frame] = energy


@kernel
def _cores(cores: Array, x: Array, frame: int, forces: Any, share: float) -> float:
    energy, p = 0.0, 0
    for i in range(x.shape[1]):
        for j in range(i + 1, x.shape[1]):
            square = dot(x, frame, i, j, i)
            if square < cores[p, 1] ** 2:
                own, slope = core(math.sqrt(square), cores[p, 0], cores[p, 1])
                energy += own
                pull(forces, x, frame, i, j, i, share * slope / math.sqrt(square))
            p += 1
    return energy


@kernel
def _wells(
    metric: Array, wells: Array, rate: float, x: Array, frame: int, forces: Any, share: float
) -> float:
    """Return ``q³ / (1 + q³)``."""
    atoms, pairs, count, p = x.shape[1], len(metric), wells.shape[1], 0
    z, slopes, uphill, levels = np.zeros(pairs), np.zeros(pairs), np.zeros(pairs), np.zeros(count)
    for i in range(atoms):
        for j in range(i + 1, atoms):
            r = math.sqrt(dot(x, frame, i, j, i))
            value, slope = well_variable(r, rate)
            slopes[p] = slope / r
            for c in range(pairs):
                z[c] += metric[p, c] * value
            p += 1
    for c in range(pairs):
        for w in range(count):
            levels[w] += wells[pairs, w] * (z[c] - wells[c, w]) ** 2
    lowest, weights, q = 1e300, 0.0, 0.0
    for w in range(count):
        levels[w] += wells[pairs + 1, w]
        lowest = min(lowest, levels[w])
    if lowest > 0:
        for w in range(count):
            if levels[w] - lowest < 40 * SOFTNESS:
                weight = math.exp((lowest - levels[w]) / SOFTNESS)
                weights += weight
                for c in range(pairs):
                    uphill[c] += weight * wells[pairs, w] * (z[c] - wells[c, w])
        q = max(lowest - SOFTNESS * math.log(weights), 0.0)
        if forces is not None:
            rise, p = 6 * share * q**2 / (1 + q**3) ** 2 / weights, 0
            for i in range(atoms):
                for j in range(i + 1, atoms):
                    for c in range(pairs):
                        pull(forces, x, frame, i, j, i, rise * metric[p, c] * uphill[c] * slopes[p])
                    p += 1
    return q**3 / (1 + q**3)
