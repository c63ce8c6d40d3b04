"""The energy of atoms that are close in space, and the guard on every pair's distance.

Two atoms more than three bonds apart have ``v(r) = c₁u³ + c₂u⁶ + c₃u¹²``, with
``u = 1 - r / CUTOFF``. Inside the shortest distance of the data, the guard levels v off, and adds
the repulsion of the nuclei to any pair as a core, ``Z·Z·(1 - r / R)³ / r``. A wall rises there
too, and past the longest length that the data give a bond.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase.data import covalent_radii

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.core.term import GUARDED, NO_FORCES, OUTSIDE, Result, Term
from deltapes.molecule.neighbours import close_pairs, squared_distance
from deltapes.terms.coulomb import COULOMB
from deltapes.terms.formulas import clamp, core, pull
from deltapes.terms.groups.topology import NEAR

CUTOFF = 5.0
POWERS = 3
#: How far (Å) past the shortest distance v goes on changing.
LEVELLING = 0.2
#: However far apart the data keep two atoms, their core ends this far (Å) past a bond's length.
CORE_GAP = 1.0
WALL_WIDTH = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Contacts(Term):
    """``V = Σ v(r)`` for one molecule.

    Attributes
    ----------
    types, near : (atoms,), and as in ``Topology``
    coefficients : (types, types, POWERS)
    shortest, longest, wall : as in ``GroupSurface``
    """

    types: Indices
    near: Indices
    coefficients: Array
    shortest: Array
    longest: Array
    guarded: bool
    wall: float = 0.0

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        tables = numbers, self.types, self.near, self.coefficients, self.shortest, self.longest
        forces = NO_FORCES if result.forces is None else result.forces
        guard = self.guarded, float(self.wall * self.guarded)
        _add(tables, guard, positions, result.energies, forces, result.activity)


@kernel
def _wall(depth: float, height: float) -> tuple[float, float]:
    """Return ``H·t³ / (1 + t³)``, with t the depth into a wall over its width, and its slope."""
    t = max(depth, 0.0) / WALL_WIDTH
    return height * t**3 / (1 + t**3), 3 * height * (t / (1 + t**3)) ** 2 / WALL_WIDTH


@kernel
def _add(
    tables: Any, guard: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    numbers, types, near, coefficients, shortest, longest = tables
    guarded, wall = guard
    starts = np.searchsorted(near[:, 0], np.arange(len(numbers) + 1))
    hops, hops_from = np.zeros(len(numbers), np.int64), np.full(len(numbers), -1)
    bonds = near[(near[:, 2] == 1) & (near[:, 0] < near[:, 1])]
    for frame in range(len(positions)):
        x, energy, outside = positions[frame], 0.0, 0
        for b in range(len(bonds)):
            i, j = bonds[b, 0], bonds[b, 1]
            square, limit = squared_distance(x, i, j), longest[types[i], types[j]]
            outside += square > limit**2
            if wall > 0 and square > limit**2:
                r, activity[frame] = math.sqrt(square), GUARDED
                own, slope = _wall(r - limit, wall)
                energy += own
                if len(forces):
                    pull(forces, positions, frame, i, j, i, slope / r)
        pairs = close_pairs(x, CUTOFF)
        for p in range(len(pairs)):
            i, j = pairs[p, 0], pairs[p, 1]
            if p == 0 or pairs[p - 1, 0] != i:
                for n in range(starts[i], starts[i + 1]):
                    hops[near[n, 1]], hops_from[near[n, 1]] = near[n, 2], i
            hop, a, b = hops[j] if hops_from[j] == i else NEAR + 1, types[i], types[j]
            square, limit = squared_distance(x, i, j), shortest[hop - 1, a, b]
            if hop <= NEAR and square >= limit**2:
                continue
            r = levelled = math.sqrt(square)
            slope, rate = 0.0, 1.0
            outside += r < limit
            if guarded and r < limit:
                levelled, rate = clamp(r, limit, np.inf, LEVELLING, LEVELLING)
                activity[frame] = GUARDED
                bond = covalent_radii[numbers[i]] + covalent_radii[numbers[j]]
                reach = min(limit, bond + CORE_GAP)
                own, slope = core(r, COULOMB * numbers[i] * numbers[j], reach)
                more, steeper = _wall(reach - r, wall)
                energy, slope = energy + own + more, slope - steeper
            if hop > NEAR and levelled < CUTOFF:
                u = 1 - levelled / CUTOFF
                power, below = 3.0, u * u
                for k in range(POWERS):
                    energy += coefficients[a, b, k] * below * u
                    slope -= coefficients[a, b, k] * below * power * rate / CUTOFF
                    power, below = 2 * power, below * below * u
            if len(forces):
                pull(forces, positions, frame, i, j, i, slope / r)
        energies[frame] += energy
        activity[frame] = max(activity[frame], OUTSIDE if outside else 0)
