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
from deltapes.backends.coordinates import flattened, pull, vector
from deltapes.backends.jit import kernel
from deltapes.backends.routines import Routine
from deltapes.core.term import GUARDED, OUTSIDE, Compiled
from deltapes.molecule.neighbours import close_pairs, squared_distance
from deltapes.terms.coulomb import COULOMB
from deltapes.terms.formulas import clamp, core
from deltapes.terms.groups.topology import NEAR

#: Contacts end at this distance (Å), so that the cost is linear in the atoms.
CUTOFF = 5.0
#: The number of coefficients in v.
POWERS = 3
#: How far (Å) past the shortest distance v goes on changing, so that it levels off smoothly.
LEVELLING = 0.2
#: A wall reaches half its height at this depth (Å), which steps of dynamics can still follow.
WALL_WIDTH = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Contacts(Compiled):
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

    def _routine(self, numbers: Indices, singly: bool) -> Routine:
        """Its tables add the row of ``near`` at which each atom starts, and the bonds."""
        first, second, hops = self.near.T
        starts = np.searchsorted(first, np.arange(len(self.types) + 1))
        bonds = self.near[(hops == 1) & (first < second)]
        guard = self.shortest, self.longest, self.guarded, float(self.wall * self.guarded)
        atoms = numbers.copy(), self.types, self.near, starts
        return Routine(_add, (*atoms, bonds, self.coefficients, *guard))


@kernel
def _add(box: Any, positions: Array, energies: Array, forces: Array, activity: Indices) -> None:
    """Add the walls of overlong bonds, and then all that belongs to pairs within the cutoff."""
    numbers, types, near, starts, bonds, coefficients, shortest, longest, guarded, wall = box.tables
    flat, pulls = flattened(positions), flattened(forces)
    # Atom j lies hops[j] bonds from atom hops_from[j]. The close pairs come grouped by their first
    # atom, so these are filled once for each, and no table of all pairs is needed.
    hops, hops_from = np.zeros(len(numbers), np.int64), np.full(len(numbers), -1)
    for frame in range(len(positions)):
        x = positions[frame]
        for bond in range(len(bonds)):
            i, j = bonds[bond, 0], bonds[bond, 1]
            limit = longest[types[i], types[j]]
            if squared_distance(x, i, j) > limit**2:
                activity[frame] = max(activity[frame], GUARDED if wall > 0 else OUTSIDE)
                r = math.sqrt(squared_distance(x, i, j))
                energy, slope = _wall(r - limit, wall)
                energies[frame] += energy
                if len(forces):
                    pull(pulls[frame], i, j, slope / r, vector(flat[frame], i, j))

        pairs = close_pairs(x, CUTOFF)
        for p in range(len(pairs)):
            i, j = pairs[p, 0], pairs[p, 1]
            if p == 0 or pairs[p - 1, 0] != i:
                for n in range(starts[i], starts[i + 1]):
                    hops[near[n, 1]] = near[n, 2]
                    hops_from[near[n, 1]] = i
            hop = hops[j] if hops_from[j] == i else NEAR + 1
            a, b = types[i], types[j]
            limit = shortest[hop - 1, a, b]
            square = squared_distance(x, i, j)
            if hop <= NEAR and square >= limit**2:
                continue
            r = math.sqrt(square)
            levelled, rate = r, 1.0
            energy, slope = 0.0, 0.0
            if r < limit:
                activity[frame] = max(activity[frame], GUARDED if guarded else OUTSIDE)
                if guarded:
                    levelled, rate = clamp(r, limit, np.inf, LEVELLING, LEVELLING)
                    energy, slope = _repulsion(r, numbers[i], numbers[j], limit, wall)
            if hop > NEAR and levelled < CUTOFF:
                contact, contact_slope = _contact(
                    levelled, coefficients[a, b, 0], coefficients[a, b, 1], coefficients[a, b, 2]
                )
                energy += contact
                slope += rate * contact_slope
            energies[frame] += energy
            if len(forces):
                pull(pulls[frame], i, j, slope / r, vector(flat[frame], i, j))


@kernel
def _contact(r: float, c3: float, c6: float, c12: float) -> tuple[float, float]:
    """Return v and its slope."""
    u = 1 - r * (1 / CUTOFF)
    u2, u5, u11 = u**2, u**5, u**11
    by_u = 3 * c3 * u2 + 6 * c6 * u5 + 12 * c12 * u11
    return u * (c3 * u2 + c6 * u5 + c12 * u11), by_u * (-1 / CUTOFF)


@kernel
def _repulsion(r: float, first: int, second: int, limit: float, wall: float) -> tuple[float, float]:
    """Return the core and the wall between atoms of two elements, and their slope."""
    # However far apart the data keep two atoms, their core ends 1 Å past a bond's length.
    reach = min(limit, covalent_radii[first] + covalent_radii[second] + 1.0)
    core_energy, core_slope = core(r, COULOMB * first * second, reach)
    wall_energy, wall_slope = _wall(reach - r, wall)
    return core_energy + wall_energy, core_slope - wall_slope


@kernel
def _wall(depth: float, height: float) -> tuple[float, float]:
    """Return ``H·t³ / (1 + t³)``, with t the depth into a wall over its width, and its slope."""
    t = max(depth, 0.0) / WALL_WIDTH
    return height * t**3 / (1 + t**3), 3 * height * (t / (1 + t**3)) ** 2 / WALL_WIDTH
