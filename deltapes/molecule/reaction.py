"""A reaction: the molecules on each side, which atom becomes which, and the electronic state.

Both sides list the same atoms in one order, which is that of the reactants as they are written.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Self

import numpy as np
from ase import Atoms
from scipy.spatial.distance import squareform

from deltapes.arrays import Array, Indices, Mask
from deltapes.errors import DataError
from deltapes.molecule import bonds
from deltapes.molecule import symmetry as groups
from deltapes.molecule.elements import formula
from deltapes.molecule.geometry import atom_pairs, pair_permutation
from deltapes.molecule.masses import isotopic_masses
from deltapes.molecule.state import State, multiplicity_of, state_of
from deltapes.storable import Storable

#: Molecules stand this far apart (Å) where they are to have no effect on each other. An ion is
#: felt ten times as far.
FAR, FAR_FROM_ION = 50.0, 500.0
#: One step of a reaction breaks at most so many bonds, and makes at most as many.
MOST_CHANGES = 2
#: No polynomial of all distances could describe more atoms.
MOST_ATOMS = 12


@dataclass(frozen=True, eq=False)
class Side(Storable):
    """The reactants or the products.

    Attributes
    ----------
    names, states : those of each molecule
    parts : (atoms,), the molecule that each atom is in
    positions : (atoms, 3), with the molecules ``FAR`` apart
    graph : (pairs,), the bonds
    """

    names: tuple[str, ...]
    states: tuple[State, ...]
    numbers: Indices
    masses: Array
    parts: Indices
    positions: Array
    graph: Mask

    @classmethod
    def of(cls, names: Sequence[str], molecules: Sequence[Atoms]) -> Self:
        """Return the side of some molecules, with their own masses and states."""
        states = [State(state_of([m]).charge or 0, multiplicity_of(m)) for m in molecules]
        numbers = np.concatenate([m.numbers for m in molecules]).astype(np.int64)
        if len(numbers) > MOST_ATOMS:
            raise DataError(f"{' + '.join(names)} has more than {MOST_ATOMS} atoms")
        masses = np.concatenate([isotopic_masses(m, None) for m in molecules])
        parts = np.repeat(np.arange(len(molecules)), list(map(len, molecules)))
        positions = parted(np.vstack([m.positions for m in molecules]), parts)
        graph = bonds.stretches(numbers, positions) < bonds.BONDED
        if bonds.pieces(graph).max() >= len(molecules):
            raise DataError(f"in {' + '.join(names)}, each molecule must be in one piece")
        return cls(tuple(names), tuple(states), numbers, masses, parts, positions, graph).at(
            positions
        )

    @property
    def members(self) -> list[Indices]:
        """The atoms of each molecule."""
        return [np.flatnonzero(self.parts == part) for part in range(len(self.names))]

    @property
    def molecules(self) -> list[Atoms]:
        """Each molecule on its own, with its masses and its state."""
        return [
            Atoms(self.numbers[i], self.positions[i], masses=self.masses[i], info=state.info)
            for i, state in zip(self.members, self.states, strict=True)
        ]

    @property
    def charge(self) -> int:
        """The total charge."""
        return sum(state.charge or 0 for state in self.states)

    @property
    def multiplicities(self) -> range:
        """The values of 2S + 1 that the molecules' spins can add up to."""
        unpaired = [(state.multiplicity or 1) - 1 for state in self.states]
        least = max(2 * max(unpaired) - sum(unpaired), sum(unpaired) % 2)
        return range(least + 1, sum(unpaired) + 2, 2)

    @property
    def symmetry(self) -> Indices:
        """The generators of the permutations of like atoms that keep the bonds."""
        return groups.automorphisms(self.numbers, self.graph)

    @property
    def pair_share(self) -> float:
        """½ for two of the same molecule, which make half as many pairs as two kinds do; else 1."""
        colours = np.array(bonds.colours(nuclides(self), self.graph))
        return len({tuple(np.sort(colours[own])) for own in self.members}) / len(self.names)

    def at(self, positions: Array) -> Self:
        """Return the side whose molecules have another geometry each."""
        distance = FAR_FROM_ION if any(state.charge for state in self.states) else FAR
        return replace(self, positions=parted(positions, self.parts, distance))

    def reordered(self, order: Indices) -> Self:
        """Return the side whose atom i is this one's ``order[i]``."""
        return replace(
            self,
            numbers=self.numbers[order],
            masses=self.masses[order],
            parts=self.parts[order],
            positions=self.positions[order],
            graph=self.graph[pair_permutation(order)],
        )

    def __str__(self) -> str:
        return " + ".join(self.names)


@dataclass(frozen=True, eq=False)
class Reaction(Storable):
    """One elementary step, on the surface of one charge and multiplicity."""

    reactants: Side
    products: Side
    state: State

    @classmethod
    def between(cls, reactants: Side, products: Side, multiplicity: int | None = None) -> Self:
        """Return the reaction that changes the fewest bonds, and at least one."""
        if sorted(nuclides(reactants)) != sorted(nuclides(products)):
            atoms = [formula(side.numbers) for side in (reactants, products)]
            cause = "their isotopes differ" if len(set(atoms)) == 1 else " is not ".join(atoms)
            raise DataError(f"{reactants} -> {products} is not balanced: {cause}")
        if reactants.charge != products.charge:
            raise DataError(f"{reactants} -> {products} is not balanced: the charges differ")
        state = State(reactants.charge, _multiplicity(reactants, products, multiplicity))
        labels = nuclides(reactants), nuclides(products)
        gained = int(products.graph.sum() - reactants.graph.sum())
        for graph in _changed(reactants.graph, gained):
            order = bonds.isomorphism(labels[0], graph, labels[1], products.graph)
            if order is not None:
                return cls(reactants, products.reordered(order), state)
        raise DataError(
            f"{reactants} -> {products} is no single step: one step breaks or makes a bond, and "
            f"at most {MOST_CHANGES} of each"
        )

    @property
    def numbers(self) -> Indices:
        """The atomic numbers."""
        return self.reactants.numbers

    @property
    def sides(self) -> tuple[Side, Side]:
        """The reactants and the products."""
        return self.reactants, self.products

    @property
    def changes(self) -> Array:
        """For each pair, 1 if its bond breaks, −1 if it is made, and else 0."""
        return self.reactants.graph.astype(float) - self.products.graph

    @property
    def bonds(self) -> Indices:
        """The pairs (bonds, 2) that are bonded on either side."""
        return atom_pairs(len(self.numbers))[self.reactants.graph | self.products.graph]

    def atoms(self, positions: Array) -> Atoms:
        """Return a geometry as ``Atoms``, with the masses and the state."""
        return Atoms(self.numbers, positions, masses=self.reactants.masses, info=self.state.info)

    def reversed(self) -> Self:
        """Return the reaction from the products to the reactants."""
        return replace(self, reactants=self.products, products=self.reactants)

    def __str__(self) -> str:
        return f"{self.reactants} -> {self.products}"


def parted(positions: Array, parts: Indices, distance: float = FAR) -> Array:
    """Return positions (..., atoms, 3) with the centroids of their parts in a row, far apart."""
    shares = parts[:, None] == parts
    centroids = shares / shares.sum(axis=1, keepdims=True) @ positions
    return positions - centroids + np.outer(parts, [0, 0, distance])


def nuclides(side: Side) -> Indices:
    """Return for each atom a number that tells its element and its isotope."""
    return 1000 * side.numbers + np.rint(side.masses).astype(np.int64)


def graph_within(graph: Mask, members: Indices) -> Mask:
    """Return the bonds among some atoms."""
    return squareform(squareform(graph)[np.ix_(members, members)])


def _multiplicity(reactants: Side, products: Side, wanted: int | None) -> int:
    """Return the multiplicity that both sides can have: the only one, or the wanted one."""
    common = sorted(set(reactants.multiplicities) & set(products.multiplicities))
    if not common:
        before, after = (" or ".join(map(str, s.multiplicities)) for s in (reactants, products))
        raise DataError(
            f"{reactants} -> {products} changes the spin, from a multiplicity of {before} to "
            f"{after}, so no one surface describes it. A molecule's own multiplicity may follow "
            "its name, as in O(1D) or O2(1)"
        )
    options = f"{reactants} -> {products} runs with multiplicity {' or '.join(map(str, common))}"
    if wanted is None and len(common) > 1:
        raise DataError(f"{options}, each on a surface of its own: choose one with multiplicity=")
    if wanted is not None and wanted not in common:
        raise DataError(f"{options}, and not with {wanted}")
    return wanted or common[0]


def _changed(graph: Mask, gained: int) -> Iterator[Mask]:
    """Yield the other graphs that have so many more bonds, with the fewest changes first."""
    for broken in range(MOST_CHANGES + 1):
        made = broken + gained
        if not 0 <= made <= MOST_CHANGES or broken == made == 0:
            continue
        losses = combinations(np.flatnonzero(graph), broken)
        gains = combinations(np.flatnonzero(~graph), made)
        for lost, new in product(losses, gains):
            changed = graph.copy()
            changed[[*lost, *new]] ^= True
            yield changed
