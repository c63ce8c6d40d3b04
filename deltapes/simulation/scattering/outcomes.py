"""What collisions have made: their channels, and their products' states and angles."""

from typing import NamedTuple

import numpy as np
from ase import Atoms

from deltapes.arrays import Array, Indices
from deltapes.core.minima import relax
from deltapes.core.term import Term
from deltapes.molecule.geometry import unit_vectors
from deltapes.molecule.masses import isotopic_formula
from deltapes.molecule.parting import fragments_of
from deltapes.molecule.reaction import Side, parted
from deltapes.simulation.scattering.diatomics import Diatomic
from deltapes.simulation.scattering.starts import Motion, angular_momenta, kinetic
from deltapes.units import HBAR

NO_REACTION, COMPLEX = "no reaction", "complex"
#: Atoms that are closer than this (Å) at the end are in one product.
GAP = 3.5


class Products(NamedTuple):
    """Two products of some collisions, as the arrays of ``Collisions`` of the same names."""

    angles: Array
    translational_energies: Array
    internal_energies: Array
    v: Array
    j: Array


def outcomes(term: Term, reactants: Side, ends: Motion) -> tuple[np.ndarray, Products]:
    """Return each trajectory's channel, and its products. Those are NaN unless they are two."""
    count = len(ends.positions)
    fragments = fragments_of(ends.positions, GAP)
    fragments[~np.isfinite(ends.positions).all(axis=(1, 2))] = 0
    ways, kinds = np.unique(fragments, axis=0, return_inverse=True)
    kinds = kinds.ravel()
    products = Products(*np.full((2, count), np.nan), *np.full((3, count, 2), np.nan))
    for kind, parts in enumerate(ways):
        if parts.max() == 1:
            own = kinds == kind
            found = _two(term, reactants, parts, Motion(ends.positions[own], ends.velocities[own]))
            for whole, values in zip(products, found, strict=True):
                whole[own] = values
    return np.array([_channel(reactants, parts) for parts in ways])[kinds], products


def _channel(reactants: Side, parts: Indices) -> str:
    if not parts.any():
        return COMPLEX
    if np.array_equal(parts, reactants.parts):
        return NO_REACTION
    members = [parts == part for part in range(parts.max() + 1)]
    molecules = [Atoms(reactants.numbers[own], masses=reactants.masses[own]) for own in members]
    return " + ".join(map(isotopic_formula, molecules))


def _two(term: Term, reactants: Side, parts: Indices, ends: Motion) -> Products:
    """Return the products of collisions that end in the same two fragments."""
    numbers = reactants.numbers
    far = parted(ends.positions, parts)
    lowest = relax(term, numbers, far[np.argmin(term.energies(numbers, far))])
    (zero,) = term.energies(numbers, lowest[None])
    internal, v, j = np.zeros((3, len(far), 2))
    flights = []
    translation = np.zeros(len(far))
    for part in 0, 1:
        members = np.flatnonzero(parts == part)
        masses = reactants.masses[members]
        centre, flight = (masses @ vectors[:, members] / masses.sum() for vectors in ends)
        flights.append(flight)
        translation += masses.sum() * np.square(flight).sum(axis=1) / 2
        own = Motion(
            ends.positions[:, members] - centre[:, None],
            ends.velocities[:, members] - flight[:, None],
        )
        alone = np.where((parts == part)[:, None], far, lowest)
        internal[:, part] = term.energies(numbers, alone) - zero + kinetic(masses, own.velocities)
        spins = np.linalg.norm(angular_momenta(masses, own), axis=1) / HBAR
        j[:, part] = np.sqrt(0.25 + spins**2) - 0.5
        v[:, part] = np.nan
        if len(members) == 2:
            curve = Diatomic.within(term, numbers, reactants.masses, lowest, members)
            v[:, part] = curve.vibration(internal[:, part], j[:, part])
    angles = np.degrees(np.arccos(unit_vectors(flights[0] - flights[1])[:, 2].clip(-1, 1)))
    return Products(angles, translation, internal, v, j)
