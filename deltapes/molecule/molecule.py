"""What a potential knows of its molecule."""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np
from ase import Atoms

from deltapes.arrays import Array, Indices, Mask
from deltapes.molecule import symmetry as groups
from deltapes.molecule.bonds import BONDED, isomorphism, stretches
from deltapes.molecule.elements import atom_name, formula
from deltapes.molecule.geometry import atom_pairs, pair_permutation
from deltapes.molecule.survey import survey
from deltapes.storable import Storable

#: Up to this many permutations of like atoms, the automatic symmetry takes them all.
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
    """

    numbers: Indices
    positions: Array
    graphs: Mask
    symmetry: Indices

    @classmethod
    def from_frames(cls, numbers: Indices, positions: Array) -> Self:
        """Find the bonds and the symmetry from frames (frames, atoms, 3), the best first.

        The symmetry is every permutation of like atoms where those are few. Otherwise it is
        what keeps a common bond graph, or turns one into another.
        """
        stretch = stretches(numbers, positions)
        graphs, common = survey(numbers, stretch)
        group = groups.full_group(numbers)
        if np.unique_counts(numbers).counts.max() > 4 or groups.order(group) > SMALL_GROUP:
            found = [g for graph in graphs[common] for g in groups.automorphisms(numbers, graph)]
            for graph, other in combinations(graphs[common], 2):
                if (exchange := isomorphism(numbers, graph, numbers, other)) is not None:
                    found.append(exchange)
            group = groups.as_group(found, len(numbers))
        usual = ((stretch < BONDED) == graphs[0]).all(axis=1)
        return cls(numbers, positions[np.argmax(usual)].round(2), graphs, group)

    @classmethod
    def from_atoms(cls, atoms: Atoms) -> Self:
        """Find the bonds and the symmetry of one geometry."""
        return cls.from_frames(atoms.numbers.astype(np.int64), atoms.positions[None])

    def with_symmetry(self, symmetry: groups.Symmetry) -> Self:
        """Return the molecule with another group; ``"auto"`` keeps this one."""
        if isinstance(symmetry, str) and symmetry == "auto":
            return self
        return replace(self, symmetry=groups.parse(symmetry, self.numbers))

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

    def __repr__(self) -> str:
        classes = groups.orbits(self.symmetry)
        like = [
            " ".join(atom_name(self.numbers[i], i) for i in np.flatnonzero(classes == each))
            for each in np.flatnonzero(np.bincount(classes) > 1)
        ]
        if not like:
            return f"{formula(self.numbers)}, no symmetry"
        count = groups.order(self.symmetry)
        return f"{formula(self.numbers)}, {count:,} permutations of ({') ('.join(like)})"
