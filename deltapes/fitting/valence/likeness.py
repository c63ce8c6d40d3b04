"""Which monomials in valence variables are chemically alike, in one molecule or in several.

Two are alike if their factors have the same kinds and powers, overlap in the same way, and lie on
atoms of the same types. A monomial's key is a hash of that description, which is built as in the
test of Weisfeiler and Leman (1968): the atoms are coloured by their factors, and the factors by
their atoms.
"""

from functools import cached_property
from itertools import product

import numpy as np

from deltapes.arrays import Indices
from deltapes.basis.valence import INNER, Kind, Valence


class Likeness:
    """Describes a molecule's valence variables, and monomials in them, by its bond graph alone."""

    def __init__(self, valence: Valence) -> None:
        self.valence = valence

    @cached_property
    def sorts(self) -> Indices:
        """Each variable's kind, with how many bonds apart a far pair is, up to six."""
        kinds = self.valence.kinds
        first, second = self.valence.atoms[:, :2].T
        is_far = np.isin(kinds, [Kind.FAR, Kind.CONTACT])
        return 8 * kinds + is_far * np.minimum(self.valence.hops[first, second], 6)

    @cached_property
    def elements(self) -> Indices:
        """A key for each variable's sort and the elements of its inner and outer atoms."""
        atoms = self.valence.atoms
        of_atoms = hashed(2 * self.valence.molecule.numbers[atoms] + INNER[self.valence.kinds])
        return hashed(of_atoms.sum(axis=1, where=atoms >= 0) + hashed(self.sorts))

    @cached_property
    def layouts(self) -> Indices:
        """A key for how each two variables lie to each other along the bonds."""
        kinds = self.valence.kinds
        atoms = self.valence.atoms
        roles = hashed(INNER[kinds] + 2 * kinds[:, None])
        keys = np.zeros((len(kinds),) * 2, np.uint64)
        for a, b in product(range(atoms.shape[1]), repeat=2):
            hops = np.minimum(self.valence.hops[atoms[:, a, None], atoms[:, b]], 4)
            links = hashed(roles[:, a, None] + roles[:, b] + hops.astype(np.uint64))
            keys += links * np.outer(atoms[:, a] >= 0, atoms[:, b] >= 0)
        return keys

    @cached_property
    def types(self) -> Indices:
        """The atoms' types, (2, atoms): by element, bonds and ring, and as hydrogen or not."""
        numbers = self.valence.molecule.numbers
        bonds = (self.valence.hops == 1).sum(axis=1)
        in_ring = self.valence.ring_bonds.any(axis=1)
        return np.array([32 * numbers + 2 * bonds + in_ring, numbers == 1])

    @cached_property
    def own(self) -> Indices:
        """A key for each variable, which none of another molecule has."""
        molecule = self.valence.molecule
        graph = np.append(molecule.numbers, molecule.graphs[0])
        name = hashed(hashed(graph) + np.arange(len(graph), dtype=np.uint64)).sum()
        return hashed(hashed(np.arange(len(self.valence.kinds))) + name)

    def keys(self, leaders: Indices, typings: Indices) -> Indices:
        """Return keys (typings, terms) that alike monomials share, given (typings, atoms)."""
        return np.array([self._keys(leaders, types) for types in typings])

    def _keys(self, leaders: Indices, types: Indices) -> Indices:
        factors, powers = factors_of(leaders)
        has = powers > 0
        kinds = self.valence.kinds[factors]
        atoms = self.valence.atoms[factors]
        present = (atoms >= 0) & has[..., None]
        roles = hashed(INNER[kinds] + 2 * (16 * self.sorts[factors] + powers)[..., None]) * present
        places = np.arange(len(leaders))[:, None, None], atoms
        colours = np.zeros((len(leaders), len(types)), np.uint64)
        np.add.at(colours, places, roles)
        colours = hashed(colours + hashed(types))
        of_factors = hashed(hashed(colours[places] + roles).sum(axis=2, where=present))
        layouts = self.layouts[factors[:, :, None], factors[:, None]]
        couples = hashed(of_factors[:, :, None] + of_factors[:, None] + layouts)
        keys = couples.sum(axis=(1, 2), where=has[:, :, None] & has[:, None])
        # The sign of a pyramid depends on how its atoms are numbered, so such a term stands alone.
        is_signed = ((kinds == Kind.PYRAMID) & (powers % 2 == 1)).any(axis=1)
        return np.where(is_signed, self.own[leaders].sum(axis=1, where=leaders >= 0), keys)


def factors_of(leaders: Indices) -> tuple[Indices, Indices]:
    """Return each monomial's distinct variables and their powers. Short rows end in powers of 0."""
    used = leaders >= 0
    slots = (used & (np.diff(leaders, axis=1, prepend=-1) != 0)).cumsum(axis=1) - 1
    places = np.nonzero(used)[0], slots[used]
    factors, powers = np.zeros((2, len(leaders), max(slots.max(), 0) + 1), dtype=np.int64)
    factors[places] = leaders[used]
    np.add.at(powers, places, 1)
    return factors, powers


def hashed(labels: Indices) -> Indices:
    """Return a hash of each label, so that a sum of hashes names a set. This is SplitMix64."""
    bits = labels.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return bits ^ bits >> np.uint64(31)
