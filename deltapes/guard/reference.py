"""The reference U of a guard: a crude invariant surface that is low only near the data.

Where the bonds stay as they are, U is Morse bonds and ``k (cos θ - cos θe)²`` angles. Where they
change, U is the lowest of some bowls, each under a cluster of frames, and levels off far from all.
Both have the Coulomb repulsion of the nuclei as a core, inside the shortest training distances.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.jit import kernel

#: How gradually one bowl gives way to the next.
SOFTNESS = 0.02


def _none(width: int, dtype: type = float) -> Callable[[], Any]:
    return partial(np.empty, (0, width), dtype)


@dataclass(frozen=True, eq=False)
class Reference:
    """The tables of U. A part that is not used is empty.

    Attributes
    ----------
    bonds, morse : (bonds, 2) atoms, and (bonds, 3) the D, α and re of ``D (1 - exp(-α (r - re)))²``
    angles, bends : (angles, 3) atoms with the apex in the middle, and (angles, 2) k and cos θe
    metric : (pairs, pairs), which gives the coordinates ``z = ln r @ metric``
    bowls : (pairs + 2, bowls), the c, a and b of each ``a |z - c|² + b``
    height : the plateau H of ``H q³ / (1 + q³)``, with q the soft minimum of the bowls, if positive
    cores : (pairs, 2), the strength c and the reach R of ``c (1 - r / R)³ / r``
    """

    bonds: Indices = field(default_factory=_none(2, np.int64))
    morse: Array = field(default_factory=_none(3))
    angles: Indices = field(default_factory=_none(3, np.int64))
    bends: Array = field(default_factory=_none(2))
    metric: Array = field(default_factory=_none(0))
    bowls: Array = field(default_factory=_none(0))
    height: float = 0.0
    cores: Array = field(default_factory=_none(2))

    @property
    def tables(self) -> tuple[Any, ...] | None:
        """What the kernel takes; None for U = 0, which then costs nothing to pass."""
        if len(self.bonds) + len(self.metric) + len(self.cores) == 0:
            return None
        return tuple(getattr(self, each.name) for each in fields(self))

    def energies(self, positions: Array) -> Array:
        """Return U for frames (frames, atoms, 3)."""
        return reference_energies(self.tables, np.ascontiguousarray(positions), None)


@kernel
def reference_energies(tables: Any, x: Array, forces: Any) -> Array:
    """Return U for each frame, and add the forces (atoms, 3) of all unless they are None."""
    energies = np.zeros(len(x))
    if tables is None:
        return energies
    bonds, morse, angles, bends, metric, bowls, height, cores = tables
    for frame in range(len(x)):
        energy = 0.0
        for b in range(len(bonds)):
            i, j = bonds[b, 0], bonds[b, 1]
            r = math.sqrt(_dot(x, frame, i, j, i))
            decay = math.exp(-morse[b, 1] * (r - morse[b, 2]))
            energy += morse[b, 0] * (1 - decay) ** 2
            _pull(
                forces, x, frame, i, j, i, 2 * morse[b, 0] * morse[b, 1] * decay * (1 - decay) / r
            )
        for a in range(len(angles)):
            i, j, k = angles[a, 0], angles[a, 1], angles[a, 2]
            first, second = _dot(x, frame, i, j, i), _dot(x, frame, k, j, k)
            inverse = 1 / math.sqrt(first * second)
            cosine = _dot(x, frame, i, j, k) * inverse
            energy += bends[a, 0] * (cosine - bends[a, 1]) ** 2
            if forces is not None:
                slope = 2 * bends[a, 0] * (cosine - bends[a, 1])
                for end, other, square in ((i, k, first), (k, i, second)):
                    _pull(forces, x, frame, end, j, other, slope * inverse)
                    _pull(forces, x, frame, end, j, end, -slope * cosine / square)
        if len(metric):
            energy += _bowls(metric, bowls, height, x, frame, forces)
        if len(cores):
            energy += _cores(cores, x, frame, forces)
        energies[frame] = energy
    return energies


@kernel
def _cores(cores: Array, x: Array, frame: int, forces: Any) -> float:
    energy, p = 0.0, 0
    for i in range(x.shape[1]):
        for j in range(i + 1, x.shape[1]):
            square = _dot(x, frame, i, j, i)
            if square < cores[p, 1] ** 2:
                r = math.sqrt(square)
                gap = 1 - r / cores[p, 1]
                energy += cores[p, 0] * gap**3 / r
                slope = -cores[p, 0] * gap**2 / r * (3 / cores[p, 1] + gap / r)
                _pull(forces, x, frame, i, j, i, slope / r)
            p += 1
    return energy


@kernel
def _bowls(metric: Array, bowls: Array, height: float, x: Array, frame: int, forces: Any) -> float:
    atoms, pairs, p = x.shape[1], len(metric), 0
    z, levels = np.zeros(pairs), bowls[pairs + 1].copy()
    for i in range(atoms):
        for j in range(i + 1, atoms):
            logarithm = math.log(_dot(x, frame, i, j, i)) / 2
            for c in range(pairs):
                z[c] += metric[p, c] * logarithm
            p += 1
    for c in range(pairs):
        for b in range(len(levels)):
            levels[b] += bowls[pairs, b] * (z[c] - bowls[c, b]) ** 2
    lowest, total, uphill = levels.min(), 0.0, np.zeros(pairs)
    for b in range(len(levels) if lowest > 0 else 0):
        if levels[b] - lowest < 40 * SOFTNESS:
            weight = math.exp((lowest - levels[b]) / SOFTNESS)
            total += weight
            for c in range(pairs):
                uphill[c] += weight * bowls[pairs, b] * (z[c] - bowls[c, b])
    q = lowest - SOFTNESS * math.log(total) if lowest > 0 else 0.0
    if q <= 0:
        return 0.0
    if forces is not None:
        rise, p = 6 * height * q**2 / (1 + q**3) ** 2, 0
        for i in range(atoms):
            for j in range(i + 1, atoms):
                slope = 0.0
                for c in range(pairs):
                    slope += rise * metric[p, c] * uphill[c] / total
                _pull(forces, x, frame, i, j, i, slope / _dot(x, frame, i, j, i))
                p += 1
    return height * q**3 / (1 + q**3)


@kernel
def _dot(x: Array, frame: int, i: int, j: int, k: int) -> float:
    """Return (xᵢ − xⱼ)·(xₖ − xⱼ)."""
    total = 0.0
    for c in range(3):
        total += (x[frame, i, c] - x[frame, j, c]) * (x[frame, k, c] - x[frame, j, c])
    return total


@kernel
def _pull(forces: Any, x: Array, frame: int, i: int, j: int, k: int, size: float) -> None:
    """Add the forces of a gradient ``size · (xₖ − xⱼ)`` on atom i, and its opposite on atom j."""
    if forces is not None:
        for c in range(3):
            forces[i, c] -= size * (x[frame, k, c] - x[frame, j, c])
            forces[j, c] += size * (x[frame, k, c] - x[frame, j, c])
