"""What a potential knows of its molecule, and how that is found from a set of frames."""

import math
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from ase import Atoms

from deltapes.arrays import Array, Indices, Mask
from deltapes.molecule import bonds
from deltapes.molecule import symmetry as groups
from deltapes.molecule.elements import atom_name, formula
from deltapes.molecule.geometry import atom_pairs, pair_permutation
from deltapes.storable import Storable

#: Up to this many permutations of like atoms, the automatic symmetry takes them all. That includes
#: A₄B₂, with 48, and so most small molecules whose atoms may change places.
SMALL_GROUP = 50


@dataclass(frozen=True, eq=False)
class Molecule(Storable):
    """Elements, bonds and symmetry, in the atom order of a model.

    >>> dp.Molecule.from_atoms(molecule("H2O"))
    H2O, 2 permutations of (H1 H2)

    Attributes
    ----------
    numbers : (atoms,)
    positions : (atoms, 3), a rough geometry with the usual bonds, to start a search from
    graphs : (graphs, pairs), the bond graphs that the data show, the usual one first
    symmetry : (generators, atoms), permutations that generate the symmetry group
    parting : (pairs,), those that the data show in two parted fragments; None if there are none
    """

    numbers: Indices
    positions: Array
    graphs: Mask
    symmetry: Indices
    parting: Mask | None = None

    @classmethod
    def from_frames(cls, numbers: Indices, positions: Array) -> Self:
        """Find the bonds and the symmetry from frames (frames, atoms, 3), the best first.

        The symmetry is every permutation of like atoms where those are few. Otherwise it is
        what keeps a common bond graph, or turns one into another.
        """
        stretch = bonds.stretches(numbers, positions)
        graphs, is_common = _graphs_in(numbers, stretch)
        if math.prod(map(math.factorial, np.bincount(numbers))) <= SMALL_GROUP:
            symmetry = groups.full_group(numbers)
        else:
            symmetry = _symmetry_of(numbers, graphs[is_common])
        is_usual = ((stretch < bonds.BONDED) == graphs[0]).all(axis=1)
        return cls(numbers, positions[np.argmax(is_usual)].round(2), graphs, symmetry)

    @classmethod
    def from_atoms(cls, atoms: Atoms) -> Self:
        """Find the bonds and the symmetry of one geometry."""
        return cls.from_frames(atoms.numbers.astype(np.int64), atoms.positions[None])

    def with_symmetry(self, symmetry: groups.Symmetry) -> Self:
        """Return the molecule with another group; ``"auto"`` keeps this one."""
        if isinstance(symmetry, str) and symmetry == "auto":
            return self
        return replace(self, symmetry=groups.parse(symmetry, self.numbers))

    def reordered(self, order: Indices) -> Self:
        """Return the molecule whose atom i is this one's ``order[i]``."""
        pairs = pair_permutation(order)
        return type(self)(
            self.numbers[order],
            self.positions[order],
            self.graphs[:, pairs],
            np.argsort(order)[self.symmetry[:, order]],
            None if self.parting is None else self.parting[pairs],
        )

    @property
    def bonds(self) -> Indices:
        """The bonded pairs of the usual graph, (bonds, 2)."""
        return atom_pairs(len(self.numbers))[self.graphs[0]]

    @property
    def pair_symmetry(self) -> Indices:
        """What the generators do to the pairs, (generators, pairs)."""
        images = [pair_permutation(generator) for generator in self.symmetry]
        return np.array(images, dtype=np.int64).reshape(-1, self.graphs.shape[1])

    @property
    def pair_classes(self) -> Indices:
        """For each pair, the number of its class of equivalent pairs."""
        return groups.orbits(self.pair_symmetry)

    @property
    def keeps_its_bonds(self) -> bool:
        """Whether it is one whole molecule, with one set of bonds that its symmetry keeps."""
        graph = self.graphs[0]
        is_invariant = (graph[self.pair_symmetry] == graph).all()
        return bool(len(self.graphs) == 1 and is_invariant and bonds.is_connected(graph))

    def __repr__(self) -> str:
        classes = groups.orbits(self.symmetry)
        like = ""
        for orbit in np.flatnonzero(np.bincount(classes) > 1):
            names = (atom_name(self.numbers[i], i) for i in np.flatnonzero(classes == orbit))
            like += f" ({' '.join(names)})"
        symmetry = f"{groups.order(self.symmetry):,} permutations of{like}"
        return f"{formula(self.numbers)}, {symmetry if like else 'no symmetry'}"


def _graphs_in(numbers: Indices, stretch: Array) -> tuple[Mask, Mask]:
    """Return the bond graphs that stretches (frames, pairs) really show, and which are common.

    The first is the usual one: the commonest that is an intact molecule. A graph that only lacks
    bonds is a stretched frame, and does not count. A known graph with its atoms in another order
    counts only if some frames lie between the two, as they do in a proton transfer.
    """
    packed = np.packbits(stretch < bonds.BONDED, axis=1)
    _, first_frames, graph_of_frame, counts = np.unique(
        packed, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    graphs = stretch[first_frames] < bonds.BONDED
    # A bond that forms in fewer of the frames is an accident, not a reaction.
    is_common = counts >= max(3, 0.005 * len(stretch))
    is_clear = np.bincount(graph_of_frame, bonds.is_clear(stretch)) > 0

    def is_intact(index: int) -> bool:
        return is_clear[index] and bonds.is_molecule(numbers, graphs[index])

    def is_bridged(graph: Mask, other: Mask) -> bool:
        return bool((stretch[:, graph ^ other] < bonds.BRIDGING).all(axis=1).any())

    ranking = np.lexsort((first_frames, -counts))
    kept = [next(filter(is_intact, ranking), ranking[0])]
    for index in ranking:
        graph = graphs[index]
        if (graph <= graphs[kept]).all(axis=1).any():
            continue
        twins = [
            g for g in graphs[kept] if bonds.isomorphism(numbers, g, numbers, graph) is not None
        ]
        is_transfer = is_common[index] and any(is_bridged(graph, twin) for twin in twins)
        if is_transfer or (not twins and is_intact(index)):
            kept.append(index)
    is_common[kept[0]] = True
    return graphs[kept], is_common[kept]


def _symmetry_of(numbers: Indices, graphs: Mask) -> Indices:
    """Return the group of the permutations that keep a graph, or turn one into another."""
    within = np.vstack([groups.automorphisms(numbers, graph) for graph in graphs])
    between = (bonds.isomorphism(numbers, a, numbers, b) for a, b in combinations(graphs, 2))
    return groups.as_group([*within, *(g for g in between if g is not None)], len(numbers))
