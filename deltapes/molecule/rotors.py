"""Groups of atoms that turn about a bond, for scans and for sampling conformers.

Angles are in degrees, as in ASE, unless a method says otherwise.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from scipy.spatial.transform import Rotation

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError
from deltapes.molecule.bonds import stretches
from deltapes.molecule.geometry import unit_vectors
from deltapes.molecule.molecule import Molecule

#: The levels of so many coupled torsions can be solved.
MOST_ROTORS = 2


@dataclass(frozen=True, eq=False)
class Rotor:
    """The smaller side of a bond that is in no ring.

    Attributes
    ----------
    dihedrals : (dihedrals, 4), all atoms i, j, k, l about the bond j–k, the heaviest first
    group : the atoms that move, those beyond k
    """

    dihedrals: Indices
    group: Indices

    @classmethod
    def about(cls, molecule: Molecule, first: int, second: int) -> Self:
        """Return the rotor of a bond, whatever its order."""
        graph = squareform(molecule.graphs[0])
        name = f"atoms {first} and {second}"
        if not ({first, second} <= set(range(len(graph))) and graph[first, second]):
            raise DataError(f"{name} are not bonded")
        graph[first, second] = graph[second, first] = False
        sides = connected_components(graph)[1]
        if sides[first] == sides[second]:
            raise DataError(f"{name} are in a ring, so neither side can turn")
        k, j = sorted((second, first), key=lambda atom: np.sum(sides == sides[atom]))
        outer = []
        for end, other in (j, k), (k, j):
            axis = unit_vectors(molecule.positions[end] - molecule.positions[other])
            near = np.flatnonzero(graph[end])
            arms = unit_vectors(molecule.positions[near] - molecule.positions[end])
            # An atom within about ten degrees of the axis does not define a dihedral.
            near = near[np.linalg.norm(np.cross(arms, axis), axis=1) > 0.17]
            if len(near) == 0:
                raise DataError(f"{name} have no dihedral: atom {end} has no bond off their axis")
            outer.append(near[np.argsort(-molecule.numbers[near], kind="stable")].tolist())
        group = np.setdiff1d(np.flatnonzero(sides == sides[k]), k)
        return cls(np.array(list(product(outer[0], [j], [k], outer[1]))), group)

    @property
    def dihedral(self) -> tuple[int, int, int, int]:
        """The atoms i, j, k, l, of which i and l are the heaviest next to the bond."""
        return tuple(self.dihedrals[0].tolist())

    @property
    def bond(self) -> tuple[int, int]:
        """The atoms j and k."""
        return self.dihedral[1:3]

    def angle(self, positions: Array) -> Array:
        """Return the dihedral, from 0 to 360, of positions (..., atoms, 3)."""
        return np.degrees(_dihedral(positions[..., self.dihedral, :])) % 360

    def twist(self, positions: Array, start: Array) -> Array:
        """Return how far positions (..., atoms, 3) are turned from a start, in radians.

        That is the mean change of all dihedrals about the bond. Unlike any one of them, it treats
        the atoms of a symmetric group alike.
        """
        angles, before = (_dihedral(x[..., self.dihedrals, :]) for x in (positions, start))
        changes = np.exp(1j * (angles - before))
        middle = changes.sum(axis=-1, keepdims=True)
        return np.angle(middle[..., 0]) + np.angle(changes * middle.conj()).mean(axis=-1)

    def twist_gradient(self, positions: Array) -> Array:
        """Return the gradient (..., atoms, 3) of ``twist`` (Blondel and Karplus, 1996)."""
        first, axis, last = np.moveaxis(np.diff(positions[..., self.dihedrals, :], axis=-2), -2, 0)
        squared = np.vecdot(axis, axis)[..., None]
        normals = np.cross([first, axis], [axis, last])
        behind, ahead = normals * np.sqrt(squared) / np.vecdot(normals, normals)[..., None]
        lever = (
            np.vecdot(first, axis)[..., None] * behind + np.vecdot(last, axis)[..., None] * ahead
        )
        slopes = [-behind, behind + lever / squared, -ahead - lever / squared, ahead]
        places = np.eye(positions.shape[-2])[self.dihedrals.T]
        total = np.tensordot(places, slopes, ((0, 1), (0, -2)))
        return np.moveaxis(total, 0, -2) / len(self.dihedrals)

    def turn(self, positions: Array, degrees: ArrayLike) -> Array:
        """Return positions (..., atoms, 3) with ``degrees`` (...) added to the dihedral.

        The two broadcast, so one geometry and many angles give a rigid scan.
        """
        j, k = self.bond
        axes = unit_vectors(positions[..., k, :] - positions[..., j, :])
        turns = axes * np.radians(degrees)[..., None]
        matrices = Rotation.from_rotvec(turns.reshape(-1, 3)).as_matrix().reshape(*turns.shape, 3)
        turned = np.array(np.broadcast_to(positions, turns.shape[:-1] + positions.shape[-2:]))
        pivot = turned[..., [k], :]
        turned[..., self.group, :] = pivot + (turned[..., self.group, :] - pivot) @ matrices.mT
        return turned


def find_rotors(molecule: Molecule) -> list[Rotor]:
    """Return the rotors of all single bonds that have one."""
    neighbours = squareform(molecule.graphs[0]).sum(axis=1)[molecule.bonds]
    stretch = stretches(molecule.numbers, molecule.positions)[molecule.graphs[0]]
    # A multiple bond joins unsaturated atoms closely: C=C has a stretch of 0.88, and C–C of 1.01.
    is_multiple = (stretch < 0.9) & (neighbours.max(axis=1) < 4)
    rotors = []
    for bond in molecule.bonds[~is_multiple & (neighbours.min(axis=1) > 1)]:
        with suppress(DataError):
            rotors.append(Rotor.about(molecule, *bond))
    return rotors


def turned(positions: Array, rotors: Sequence[Rotor], degrees: Array) -> Array:
    """Return positions (..., atoms, 3) with each rotor turned rigidly by degrees (..., rotors)."""
    for place, rotor in enumerate(rotors):
        positions = rotor.turn(positions, degrees[..., place])
    return positions


def _dihedral(corners: Array) -> Array:
    """Return the dihedral of four points (..., 4, 3), in radians."""
    first, axis, last = np.moveaxis(np.diff(corners, axis=-2), -2, 0)
    normal, other = np.cross([first, axis], [axis, last])
    return np.arctan2(
        np.vecdot(np.cross(normal, other), unit_vectors(axis)), np.vecdot(normal, other)
    )
