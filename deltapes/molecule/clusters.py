"""Clusters of monomers: finding the monomers in any atom order, and telling their kinds.

A ``Monomer`` is one kind of molecule, atom or ion. ``partitions`` divides any geometry among known
kinds, and ``kinds_in`` finds the kinds where none are known yet. A ``Cluster`` is a few monomers
whose atoms stand one monomer after another, as an n-body term takes them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import combinations
from typing import Self

import numpy as np
from ase.data import covalent_radii, vdw_radii
from scipy.linalg import block_diag
from scipy.spatial.distance import squareform

from deltapes.arrays import Array, Indices, Mask
from deltapes.errors import DataError
from deltapes.molecule.bonds import BONDED, isomorphism, most_bonds
from deltapes.molecule.elements import atom_name, formula
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.perception import Graph, bond_in_turn, frames_with, short_pairs
from deltapes.storable import Storable

#: Unless a known monomer holds them, these atoms stand alone: alkali and earth metals, noble gases.
LONE = 2, 3, 10, 11, 12, 18, 19, 20, 36, 37, 38, 54, 55, 56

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
        # A lone atom has no pairs and no symmetry.
        atom = Molecule(numbers, np.zeros((1, 3)), np.zeros((1, 0), bool), np.zeros((0, 1), int))
        return cls(atom, charge)

    @cached_property
    def radius(self) -> float:
        """How far its atoms lie from their centroid, Å."""
        x = self.molecule.positions
        return float(np.linalg.norm(x - x.mean(axis=0), axis=1).max())

    def __len__(self) -> int:
        return len(self.molecule.numbers)

    def __repr__(self) -> str:
        return formula(self.molecule.numbers) + (f"({self.charge:+d})" if self.charge else "")


@dataclass(frozen=True, eq=False)
class Cluster:
    """A few monomers, whose atoms stand one monomer after another.

    Attributes
    ----------
    kinds : all kinds of monomer that a model knows
    members : the place in ``kinds`` of each of this cluster's monomers, ascending
    """

    kinds: tuple[Monomer, ...]
    members: tuple[int, ...]

    @classmethod
    def of(
        cls, kinds: tuple[Monomer, ...], numbers: Indices, positions: Array
    ) -> tuple[Self, Indices]:
        """Return the one cluster that frames are of, and its atoms' order (frames, atoms)."""
        found = set()
        orders = np.empty(positions.shape[:2], dtype=np.int64)
        for partition, frames in partitions(kinds, numbers, positions).items():
            found.add(tuple(kind for kind, _ in partition))
            orders[frames] = np.concatenate([atoms for _, atoms in partition])
        if len(found) > 1:
            names = " and ".join(repr(cls(kinds, members)) for members in found)
            raise DataError(f"the frames are of different monomers, {names}: part them")
        return cls(kinds, found.pop()), orders

    @property
    def monomers(self) -> list[Monomer]:
        return [self.kinds[kind] for kind in self.members]

    @cached_property
    def numbers(self) -> Indices:
        return np.concatenate([kind.molecule.numbers for kind in self.monomers])

    @cached_property
    def owners(self) -> Indices:
        """The monomer of each atom."""
        return np.repeat(np.arange(len(self.members)), list(map(len, self.monomers)))

    @property
    def charge(self) -> int:
        return sum(kind.charge for kind in self.monomers)

    @cached_property
    def between(self) -> Mask:
        """Which pairs of atoms lie in two monomers."""
        return np.not_equal(*self.owners[atom_pairs(len(self.owners))].T)

    @cached_property
    def radii(self) -> Array:
        """The atoms' van der Waals radii, Å. An atomic cation is far smaller than its atom."""
        is_cation = np.array([len(kind) == 1 and kind.charge > 0 for kind in self.monomers])
        radii = np.nan_to_num(vdw_radii[self.numbers], nan=2.0)
        return np.where(is_cation[self.owners], covalent_radii[self.numbers], radii)

    def contacts(self, positions: Array) -> Array:
        """Return each frame's least distance between monomers, in sums of van der Waals radii."""
        sums = self.radii[atom_pairs(len(self.radii))].sum(axis=1)
        return (distances(positions) / sums)[..., self.between].min(axis=-1)

    def parts(self) -> Iterator[tuple[int, Mask, int]]:
        """Yield each set of monomers: its sign, its atoms and its charge.

        By inclusion and exclusion, the n-body energy is ``Σ (−1)ⁿ⁻ᵏ E`` over the sets of k of them.
        """
        count = len(self.members)
        for size in range(count, 0, -1):
            for chosen in combinations(range(count), size):
                charge = sum(self.monomers[place].charge for place in chosen)
                yield (-1) ** (count - size), np.isin(self.owners, chosen), charge

    def __repr__(self) -> str:
        return "·".join(map(repr, self.monomers))


def joined(monomers: Sequence[Monomer], positions: Array) -> Molecule:
    """Return monomers as one molecule. Its symmetry acts within them, and exchanges like ones."""
    numbers = np.concatenate([monomer.molecule.numbers for monomer in monomers])
    graph = block_diag(*(squareform(monomer.molecule.graphs[0]) for monomer in monomers))
    blocks = np.split(np.arange(len(numbers)), np.cumsum(list(map(len, monomers))))
    generators = []
    for place, monomer in enumerate(monomers):
        before, atoms, after = blocks[:place], blocks[place], blocks[place + 1 :]
        for generator in monomer.molecule.symmetry:
            generators.append(np.concatenate([*before, atoms[generator], *after]))
        if place and monomers[place - 1] is monomer:
            generators.append(np.concatenate([*before[:-1], atoms, before[-1], *after]))
    symmetry = np.array(generators, dtype=np.int64).reshape(-1, len(numbers))
    return Molecule(numbers, positions, squareform(graph)[None], symmetry)


def fragments(numbers: Indices, x: Array) -> list[list[int]]:
    """Return the atoms of each bonded piece of a geometry, with no knowledge of their kinds."""
    room = np.where(np.isin(numbers, LONE), 0, most_bonds(numbers))
    return _pieces(short_pairs(numbers, x, BONDED)[0], room)[0]


def typical(numbers: Indices, positions: Array) -> Array:
    """Return a geometry that has the commonest pieces among some frames."""
    # Up to 25 frames vote, which outvotes a few collisions.
    frames = positions[:: len(positions) // 25 + 1]
    sizes = [sorted(map(len, fragments(numbers, x))) for x in frames]
    return frames[sizes.index(max(sizes, key=sizes.count))]


def kinds_in(numbers: Indices, x: Array, known: Sequence[Monomer] = ()) -> tuple[Monomer, ...]:
    """Return the known kinds, and a neutral one for each other piece of a geometry."""
    kinds = tuple(known)
    for atoms in fragments(numbers, x):
        if _partition(kinds, numbers[atoms], x[atoms]) is None:
            kinds += (Monomer.from_frames(numbers[atoms], x[None, atoms]),)
    return kinds


def partitions(
    kinds: tuple[Monomer, ...], numbers: Indices, positions: Array
) -> dict[Partition, Indices]:
    """Return the frames that have each partition into monomers, or name an unknown monomer."""
    frames: dict[Partition, Mask] = {}
    left = np.ones(len(positions), dtype=bool)
    while left.any():
        frame = int(left.argmax())
        partition = _partition(kinds, numbers, positions[frame])
        if partition is None:
            where = f"frame {frame}" if len(positions) > 1 else "the cluster"
            raise _unknown_monomer(kinds, numbers, positions[frame], where)
        if partition not in frames:
            bonds = np.vstack([np.array(atoms)[kinds[k].molecule.bonds] for k, atoms in partition])
            radii = BONDED * covalent_radii[numbers]
            frames[partition] = frames_with(positions, left, bonds, radii, False)
        frames[partition][frame] = True
        left &= ~frames[partition]
    return {partition: np.flatnonzero(chosen) for partition, chosen in frames.items()}


def _partition(kinds: tuple[Monomer, ...], numbers: Indices, x: Array) -> Partition | None:
    """Return a geometry's monomers, or None if one of its pieces is of none of the kinds.

    Atoms bond only as they do in the kinds: a close contact is no bond, and a long bond is one.
    """
    room, may_bond = _bonding_rules(kinds)
    # A hot monomer's bonds may be long, so they are sought up to each of these stretches in turn.
    for longest in (BONDED, 1.6, 1.9):
        pairs, _ = short_pairs(numbers, x, longest)
        pieces, bonds = _pieces(pairs[may_bond[*numbers[pairs].T]], room[numbers])
        partition = []
        for atoms in pieces:
            graph = tuple(pair in bonds for pair in combinations(atoms, 2))
            found = _kind_and_order(kinds, tuple(numbers[atoms].tolist()), graph)
            if found is None:
                break
            partition.append((found[0], tuple(atoms[place] for place in found[1])))
        else:
            return tuple(sorted(partition))
    return None


def _bonding_rules(kinds: tuple[Monomer, ...]) -> tuple[Indices, Mask]:
    """Return by atomic number the most bonds of an atom in the kinds, and which two are bonded."""
    room = np.zeros(len(covalent_radii), dtype=int)
    may_bond = np.zeros((len(room), len(room)), dtype=bool)
    for kind in kinds:
        numbers, bonds = kind.molecule.numbers, kind.molecule.bonds
        np.maximum.at(room, numbers, np.bincount(bonds.ravel(), minlength=len(kind)))
        may_bond[numbers[bonds], numbers[bonds[:, ::-1]]] = True
    return room, may_bond


def _pieces(pairs: Indices, room: Indices) -> tuple[list[list[int]], Graph]:
    """Bond some of the pairs, which come shortest first, and return the pieces and the bonds.

    A hydrogen that lies between two atoms waits for those that have no choice.
    """
    pairs = pairs[(room[pairs] > 0).all(axis=1)]
    has_choice = (room == 1) & (np.bincount(pairs.ravel(), minlength=len(room)) > 1)
    turns = np.argsort(has_choice[pairs].any(axis=1), kind="stable")
    bonds, pieces = bond_in_turn(pairs[turns], room, may_close_rings=len(pairs))
    return list(map(sorted, pieces.subsets())), bonds


@lru_cache(maxsize=1024)
def _kind_and_order(
    kinds: tuple[Monomer, ...], numbers: tuple[int, ...], graph: tuple[bool, ...]
) -> tuple[int, list[int]] | None:
    """Return which kind a piece is, and the order of its atoms in that kind; None if it is none."""
    for place, kind in enumerate(monomer.molecule for monomer in kinds):
        order = isomorphism(kind.numbers, kind.graphs[0], np.array(numbers), np.array(graph, bool))
        if order is not None:
            return place, order.tolist()
    return None


def _unknown_monomer(
    kinds: tuple[Monomer, ...], numbers: Indices, x: Array, where: str
) -> DataError:
    pieces = fragments(numbers, x)
    unknown = (atoms for atoms in pieces if _partition(kinds, numbers[atoms], x[atoms]) is None)
    atoms = next(unknown, pieces[0])
    names = " ".join(atom_name(numbers[atom], atom) for atom in atoms[:12])
    return DataError(
        f"{where} holds {formula(numbers[atoms])} (atoms {names}), which is none of the model's "
        f"monomers: {', '.join(map(repr, kinds))}"
    )
