"""The monomers of a cluster: finding them in any atom order, and telling their kinds."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from ase.data import covalent_radii
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial.distance import squareform

from deltapes.arrays import Array, Indices, Mask
from deltapes.backends.jit import kernel
from deltapes.errors import DataError
from deltapes.molecule.bonds import BONDED, isomorphism, most_bonds
from deltapes.molecule.elements import atom_name, formula
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.neighbours import close_pairs, squared_distance
from deltapes.storable import Storable

#: The bonds of known monomers are sought up to each of these stretches in turn.
STRETCHES = BONDED, 1.6, 1.9
#: Unless a known monomer holds them, these atoms stand alone: alkali and earth metals, noble gases.
LONE = 2, 3, 10, 11, 12, 18, 19, 20, 36, 37, 38, 54, 55, 56
#: So many frames vote on which pieces are typical.
VOTERS = 25

#: For each monomer of a cluster, its kind and its atoms in that kind's order; sorted.
Partition = tuple[tuple[int, tuple[int, ...]], ...]


@dataclass(frozen=True, eq=False)
class Monomer(Storable):
    """One kind of monomer, with its total charge."""

    molecule: Molecule
    charge: int = 0

    @classmethod
    def from_frames(cls, numbers: Indices, positions: Array, charge: int = 0) -> Self:
        """Return the kind that some frames show, the best first. It may be an atom."""
        if len(numbers) > 1:
            return cls(Molecule.from_frames(numbers, positions), charge)
        nothing = np.zeros((1, 0), dtype=bool), np.zeros((0, 1), dtype=np.int64)
        return cls(Molecule(numbers, np.zeros((1, 3)), *nothing), charge)

    @cached_property
    def radius(self) -> float:
        """How far its atoms lie from their centroid, Å."""
        x = self.molecule.positions
        return float(np.linalg.norm(x - x.mean(axis=0), axis=1).max())

    def __len__(self) -> int:
        return len(self.molecule.numbers)

    def __repr__(self) -> str:
        return formula(self.molecule.numbers) + (f"({self.charge:+d})" if self.charge else "")


def fragments(numbers: Indices, x: Array) -> list[list[int]]:
    """Return the atoms of each bonded piece of a geometry, with no knowledge of their kinds."""
    return list(_pieces(numbers, x, BONDED, most_bonds(numbers) * ~np.isin(numbers, LONE), None)[0])


def typical(numbers: Indices, positions: Array) -> Array:
    """Return a geometry that has the commonest pieces among some frames."""
    frames = positions[:: len(positions) // VOTERS + 1]
    shapes = [tuple(sorted(map(len, fragments(numbers, x)))) for x in frames]
    return frames[shapes.index(Counter(shapes).most_common(1)[0][0])]


def kinds_in(numbers: Indices, x: Array, known: Sequence[Monomer] = ()) -> tuple[Monomer, ...]:
    """Return the known kinds, and a neutral one for each other piece of a geometry."""
    kinds = tuple(known)
    for atoms in fragments(numbers, x):
        if _find(kinds, numbers[atoms], x[atoms]) is None:
            kinds += (Monomer.from_frames(numbers[atoms], x[None, atoms]),)
    return kinds


def partitions(
    kinds: tuple[Monomer, ...], numbers: Indices, positions: Array
) -> dict[Partition, Indices]:
    """Return the frames that have each partition into monomers, or name an unknown one."""
    found: dict[Partition, Mask] = {}
    left = np.ones(len(positions), dtype=bool)
    while left.any():
        frame = int(left.argmax())
        if (own := _find(kinds, numbers, positions[frame])) is None:
            raise _unknown(kinds, numbers, positions[frame], f"frame {frame}" * (len(left) > 1))
        if own not in found:
            bonds = np.vstack([np.array(atoms)[kinds[k].molecule.bonds] for k, atoms in own])
            limits = (BONDED * covalent_radii[numbers[bonds]].sum(axis=1)) ** 2
            found[own] = _holding(positions, left, bonds, limits)
        found[own][frame] = True
        left &= ~found[own]
    return {own: np.flatnonzero(frames) for own, frames in found.items()}


def _find(kinds: tuple[Monomer, ...], numbers: Indices, x: Array) -> Partition | None:
    """Bond atoms only as the kinds do: a close contact is no bond, and a long bond is one."""
    room, allowed = np.zeros(len(covalent_radii), dtype=int), set()
    for own in (kind.molecule for kind in kinds):
        np.maximum.at(room, own.numbers, np.bincount(own.bonds.ravel(), minlength=len(own.numbers)))
        allowed |= set(map(frozenset, own.numbers[own.bonds].tolist()))
    for stretch in STRETCHES:
        pieces, bonds = _pieces(numbers, x, stretch, room[numbers], allowed)
        found = []
        for atoms in pieces:
            graph = tuple((i, j) in bonds for n, i in enumerate(atoms) for j in atoms[n + 1 :])
            if (match := _kind(kinds, tuple(numbers[atoms].tolist()), graph)) is None:
                break
            found.append((match[0], tuple(atoms[place] for place in match[1])))
        else:
            return tuple(sorted(found))
    return None


@lru_cache(maxsize=1024)
def _kind(
    kinds: tuple[Monomer, ...], numbers: tuple[int, ...], graph: tuple[bool, ...]
) -> tuple[int, list[int]] | None:
    for kind, own in enumerate(each.molecule for each in kinds):
        if Counter(numbers) == Counter(own.numbers.tolist()):
            if numbers == tuple(own.numbers) and graph == tuple(own.graphs[0]):
                return kind, list(range(len(numbers)))
            twins = isomorphism(own.numbers, own.graphs[0], np.array(numbers), np.array(graph))
            if twins is not None:
                return kind, twins.tolist()
    return None


def _pieces(
    numbers: Indices, x: Array, stretch: float, room: Indices, allowed: set[frozenset[int]] | None
) -> tuple[Iterator[list[int]], set[tuple[int, int]]]:
    """Return the pieces and their bonds. The closest pairs bond first, while both have room.

    A hydrogen that lies between two atoms waits for those that have no choice.
    """
    radii, left = covalent_radii[numbers], room.tolist()
    pairs = np.sort(close_pairs(np.ascontiguousarray(x), 2 * stretch * radii.max()))
    stretches = np.linalg.norm(np.subtract(*x[pairs.T]), axis=1) / radii[pairs].sum(axis=1)
    possible = (stretches < stretch) & (room[pairs] > 0).all(axis=1)
    if allowed is not None:
        possible &= np.array([set(each) in allowed for each in numbers[pairs].tolist()], dtype=bool)
    pairs, stretches = pairs[possible], stretches[possible]
    choices = (np.bincount(pairs.ravel(), minlength=len(x)) * (room == 1))[pairs].max(axis=1)
    pieces, bonds = DisjointSet(range(len(x))), set()
    for i, j in pairs[np.lexsort([stretches, choices > 1])].tolist():
        if left[i] and left[j]:
            pieces.merge(i, j)
            bonds.add((i, j))
            left[i], left[j] = left[i] - 1, left[j] - 1
    return map(sorted, pieces.subsets()), bonds


def _unknown(kinds: tuple[Monomer, ...], numbers: Indices, x: Array, where: str) -> DataError:
    pieces = fragments(numbers, x)
    atoms = next((a for a in pieces if _find(kinds, numbers[a], x[a]) is None), pieces[0])
    names = " ".join(atom_name(numbers[atom], atom) for atom in atoms[:12])
    return DataError(
        f"{where or 'the cluster'} holds {formula(numbers[atoms])} (atoms {names}), which is none "
        f"of the model's monomers: {', '.join(map(repr, kinds))}"
    )


@kernel
def _holding(positions: Array, among: Mask, bonds: Indices, limits: Array) -> Mask:
    """Return the frames in which the squares of all these bonds are within their limits."""
    holding = among.copy()
    for frame in np.flatnonzero(among):
        for b in range(len(bonds)):
            holding[frame] &= (
                squared_distance(positions[frame], bonds[b, 0], bonds[b, 1]) < limits[b]
            )
    return holding


def joined(monomers: Sequence[Monomer], positions: Array) -> Molecule:
    """Return monomers as one molecule. Its symmetry acts within them, and exchanges like ones."""
    sizes = np.array(list(map(len, monomers)))
    identity, starts = np.arange(sizes.sum()), sizes.cumsum() - sizes
    graph, generators = np.zeros((len(identity),) * 2, dtype=bool), []
    for place, (start, monomer) in enumerate(zip(starts, monomers, strict=True)):
        own, before = slice(start, start + len(monomer)), slice(start - len(monomer), start)
        graph[own, own] = squareform(monomer.molecule.graphs[0])
        for generator in monomer.molecule.symmetry:
            generators.append(moved := identity.copy())
            moved[own] = start + generator
        if place and monomers[place - 1] is monomer:
            generators.append(moved := identity.copy())
            moved[own], moved[before] = identity[before], identity[own]
    numbers = np.concatenate([each.molecule.numbers for each in monomers])
    symmetry = np.array(generators, dtype=np.int64).reshape(-1, len(identity))
    return Molecule(numbers, positions, squareform(graph)[None], symmetry)
