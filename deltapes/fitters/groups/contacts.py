"""The energy of atoms that are close in space, and the guard on every pair's distance.

Two atoms more than three bonds apart have ``v(r) = c₁u³ + c₂u⁶ + c₃u¹²``, with
``u = 1 - r / CUTOFF``. Inside the shortest distance of the data, the guard levels v off, and adds
the repulsion of the nuclei to any pair as a core, ``Z·Z·(1 - r / R)³ / r``.
"""

import math
from typing import NamedTuple

import numpy as np
from ase.data import covalent_radii

from deltapes.arrays import Array, Indices
from deltapes.baselines.coulomb import COULOMB
from deltapes.fitters.groups.neighbours import close_pairs, squared_distance
from deltapes.fitters.groups.topology import NEAR
from deltapes.jit import kernel

CUTOFF = 5.0
POWERS = 3
#: How far (Å) past the shortest distance v goes on changing.
LEVELLING = 0.2
#: However far apart the data keep two atoms, their core ends this far (Å) past a bond's length.
CORE_GAP = 1.0


class Contacts(NamedTuple):
    """One molecule's tables.

    Attributes
    ----------
    numbers, types : (atoms,)
    near : as in ``Topology``
    coefficients : (types, types, POWERS)
    shortest : (NEAR + 1, types, types), for atoms 1, 2, 3 and more bonds apart
    longest : (types, types), for bonds
    """

    numbers: Indices
    types: Indices
    near: Indices
    coefficients: Array
    shortest: Array
    longest: Array
    guarded: bool


@kernel
def add_contacts(tables: Contacts, positions: Array, energies: Array, forces: Array) -> int:
    """Add the energies, and the forces unless they are empty. Count the pairs outside the data."""
    numbers, types, near, coefficients, shortest, longest, guarded = tables
    starts = np.searchsorted(near[:, 0], np.arange(len(numbers) + 1))
    hops, hops_from = np.zeros(len(numbers), np.int64), np.full(len(numbers), -1)
    bonds, outside = near[(near[:, 2] == 1) & (near[:, 0] < near[:, 1])], 0
    for frame in range(len(positions)):
        x, energy = positions[frame], 0.0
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
                bend = math.tanh((r - limit) / LEVELLING)
                levelled, rate = limit + LEVELLING * bend, 1 - bend**2
                bond = covalent_radii[numbers[i]] + covalent_radii[numbers[j]]
                reach = min(limit, bond + CORE_GAP)
                gap, strength = max(1 - r / reach, 0.0), COULOMB * numbers[i] * numbers[j] / r
                energy += strength * gap**3
                slope -= strength * gap**2 * (3 / reach + gap / r)
            if hop > NEAR and levelled < CUTOFF:
                u = 1 - levelled / CUTOFF
                power, below = 3.0, u * u
                for k in range(POWERS):
                    energy += coefficients[a, b, k] * below * u
                    slope -= coefficients[a, b, k] * below * power * rate / CUTOFF
                    power, below = 2 * power, below * below * u
            for c in range(3 if len(forces) else 0):
                push = slope / r * (x[i, c] - x[j, c])
                forces[frame, i, c] -= push
                forces[frame, j, c] += push
        energies[frame] += energy
    return outside
