"""The groups of a bond graph, and their kinds.

The atoms of a group lie within a few bonds of each other. For valence variables it is a connected
piece of two to six atoms. For pair variables it is any set of two to four.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np
from ase.data import chemical_symbols
from scipy.spatial.distance import squareform

from deltapes.arrays import Indices, Mask
from deltapes.molecule.bonds import isomorphism
from deltapes.terms.bonded_types import Layout, bonded_paths, by_type

#: Ordinary groups span at most this many bonds, and far ones a bond more.
NEAR = 3
#: The most atoms in a group. Four are the fewest that describe a torsion.
LARGEST = 4
#: The most atoms in a connected group.
LARGEST_PIECE = 6

Atomset = tuple[int, ...]


class Kind(NamedTuple):
    """The types of a group's atoms, and how many bonds lie between each pair of them."""

    labels: tuple[str, ...]
    hops: tuple[int, ...]

    def __str__(self) -> str:
        return f"{' '.join(self.labels)} ({' '.join(map(str, self.hops))} bonds apart)"

    @property
    def is_essential(self) -> bool:
        """Whether it is no larger than a torsion. Larger groups only couple such ones."""
        return len(self.labels) <= LARGEST

    @property
    def symmetry(self) -> Indices:
        """The orders of its atoms that leave it as it is, (elements, size)."""
        return np.array([order for order, image in self.images().items() if image == self])

    def images(self) -> dict[Atomset, "Kind"]:
        """Return the same group with its atoms in every order."""
        atoms = range(len(self.labels))
        hops = dict(zip(map(frozenset, combinations(atoms, 2)), self.hops, strict=True))
        return {
            order: Kind(
                tuple(self.labels[atom] for atom in order),
                tuple(hops[frozenset(pair)] for pair in combinations(order, 2)),
            )
            for order in permutations(atoms)
        }


@dataclass(frozen=True, eq=False)
class Topology:
    """A molecule's elements (atoms,) and its bonds (bonds, 2)."""

    numbers: Indices
    bonds: Indices

    @cached_property
    def valences(self) -> Indices:
        return np.bincount(self.bonds.ravel(), minlength=len(self.numbers))

    @cached_property
    def labels(self) -> list[str]:
        """Each atom's type, as in SMARTS: ``CX4`` is a carbon with four neighbours."""
        pairs = zip(self.numbers, self.valences, strict=True)
        return [f"{chemical_symbols[number]}X{valence}" for number, valence in pairs]

    @cached_property
    def hops(self) -> list[dict[int, int]]:
        """For each atom, how many bonds away the others are, up to the span of any group."""
        import networkx as nx

        graph: nx.Graph = nx.empty_graph(len(self.numbers))
        graph.add_edges_from(self.bonds.tolist())
        return [hops for _, hops in nx.all_pairs_shortest_path_length(graph, LARGEST_PIECE - 1)]

    @cached_property
    def near(self) -> Indices:
        """The rows ``(i, j, bonds between)`` within ``NEAR``, in both directions, by rising i."""
        rows = ((i, j, hop) for i, hops in enumerate(self.hops) for j, hop in hops.items())
        return np.array([row for row in rows if row[2] <= NEAR], dtype=np.int64)

    @cached_property
    def sites(self) -> Indices:
        """For each atom, the centre of its site: itself, or the atom that it dangles from."""
        centres = np.arange(len(self.numbers))
        for end, other in (self.bonds.T, self.bonds.T[::-1]):
            dangling = (self.valences[end] == 1) & (self.valences[other] > 1)
            centres[end[dangling]] = other[dangling]
        return centres

    @property
    def is_centre(self) -> Mask:
        """Which atoms are the centres of their sites."""
        return self.sites == np.arange(len(self.numbers))

    @cached_property
    def graph(self) -> Mask:
        """The bonds as a mask over all pairs, which is quadratic: for training molecules."""
        bonded = np.zeros((len(self.numbers),) * 2, dtype=bool)
        bonded[self.bonds[:, 0], self.bonds[:, 1]] = True
        return squareform(bonded | bonded.T)

    @cached_property
    def layout(self) -> Layout:
        """Morse bonds and angles, under names such as ``"CX4-CX4-HX1"``.

        Torsions are left to the groups. A dihedral term does not fade as its angles open, as real
        barriers do, and polynomials in distances can hardly undo it.
        """
        types = by_type([path for path in bonded_paths(self.bonds) if len(path) < 4], self.labels)
        named = {"-".join(labels): paths for labels, paths in types.items()}
        return Layout(named, morse=True, multiplicities=(), curvature=1.0)

    def matches(self, numbers: Indices, bonds: Indices) -> bool:
        """Return whether those are the same molecule, in any order of the atoms."""
        other = Topology(numbers, bonds)
        if sorted(self.labels) != sorted(other.labels):
            return False
        return isomorphism(self.numbers, self.graph, numbers, other.graph) is not None

    def indices(self, types: Sequence[str]) -> Indices:
        """Return the place of each atom's type among ``types``."""
        return np.array([types.index(label) for label in self.labels])

    def has_contacts(self, types: Sequence[str]) -> Mask:
        """Return for each two types whether such atoms lie more than ``NEAR`` bonds apart."""
        indices = self.indices(types)
        counts = np.bincount(indices, minlength=len(types))
        pairs = np.outer(counts, counts)
        np.subtract.at(pairs, tuple(indices[self.near[:, :2].T]), 1)
        return pairs > 0

    def groups(self, span: int, connected: bool = False) -> dict[Kind, Indices]:
        """Return the atoms (groups, size) of each kind, in that kind's order, small kinds first.

        No two atoms of a group are more than ``span`` bonds apart.
        """
        members = defaultdict(list)
        for atoms in self._pieces(span) if connected else self._sets(span):
            kind, order = _canonical(
                tuple(self.labels[atom] for atom in atoms),
                tuple(self.hops[i][j] for i, j in combinations(atoms, 2)),
            )
            members[kind].append([atoms[place] for place in order])
        return {kind: np.array(rows) for kind, rows in members.items()}

    def _sets(self, span: int) -> Iterator[Atomset]:
        later = [
            {j for j, hop in hops.items() if j > i and hop <= span}
            for i, hops in enumerate(self.hops)
        ]
        # Each group so far, with the later atoms that lie within the span of all its own.
        growing: list[tuple[Atomset, set[int]]] = [((i,), rest) for i, rest in enumerate(later)]
        for _ in range(LARGEST - 1):
            growing = [((*atoms, j), rest & later[j]) for atoms, rest in growing for j in rest]
            yield from (atoms for atoms, _ in growing)

    def _pieces(self, span: int) -> Iterator[Atomset]:
        near = [{j for j, hop in hops.items() if 0 < hop <= span} for hops in self.hops]
        bonded = [{j for j, hop in hops.items() if hop == 1} for hops in self.hops]
        pieces: list[Atomset] = [(atom,) for atom in range(len(near))]
        for _ in range(LARGEST_PIECE - 1):
            grown: set[Atomset] = set()
            for atoms in pieces:
                additions = set.union(*(bonded[i] for i in atoms))
                additions.intersection_update(*(near[i] for i in atoms))
                grown.update(tuple(sorted((*atoms, j))) for j in additions)
            pieces = sorted(grown)
            yield from pieces


@cache
def _canonical(labels: tuple[str, ...], hops: tuple[int, ...]) -> tuple[Kind, Atomset]:
    return min((kind, order) for order, kind in Kind(labels, hops).images().items())
