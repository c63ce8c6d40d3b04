"""The energy of atoms that are close in space, and the guard on every pair's distance.

Two atoms more than three bonds apart have ``v(r) = c₁u³ + c₂u⁶ + c₃u¹²``, with
``u = 1 - r / CUTOFF``. Inside the shortest distance of the data, the guard levels v off, and adds
the repulsion of the nuclei to any pair as a core, ``Z·Z·(1 - r / R)³ / r``.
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


@dataclass(frozen=True, eq=False, repr=False)
class Contacts(Term):
    """``V = Σ v(r)`` for one molecule.

    Attributes
    ----------
    types, near : (atoms,), and as in ``Topology``
    coefficients : (types, types, POWERS)
    shortest, longest : as in ``GroupSurface``
    """

    types: Indices
    near: Indices
    coefficients: Array
    shortest: Array
    longest: Array
    guarded: bool

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        tables = numbers, self.types, self.near, self.coefficients, self.shortest, self.longest
        forces = NO_FORCES if result.forces is None else result.forces
        _add(tables, self.guarded, positions, result.energies, forces, result.activity)


@kernel
def _add(
    tables: Any, guarded: bool, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    numbers, types, near, coefficients, shortest, longest = tables
    starts = np.searchsorted(near[:, 0], np.arange(len(numbers) + 1))
    hops, hops_from = np.zeros(len(numbers), np.int64), np.full(len(numbers), -1)
    bonds = near[(near[:, 2] == 1) & (near[:, 0] < near[:, 1])]
    for frame in range(len(positions)):
        x, energy, outside = positions[frame], 0.0, 0
        for b in range(len(bonds)):
            i, j = bonds[b, 0], bonds[b, 1]
            outside += squared_distance(x, i, j) > longest[types[i], types[j]] ** 2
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
                own, slope = core(r, COULOMB * numbers[i] * numbers[j], min(limit, bond + CORE_GAP))
                energy += own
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
