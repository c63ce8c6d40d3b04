"""A few monomers whose atoms stand one monomer after another, as an n-body term takes them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from ase.data import covalent_radii, vdw_radii

from deltapes.arrays import Array, Indices, Mask
from deltapes.errors import DataError
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.monomers import Monomer, partitions


@dataclass(frozen=True, eq=False)
class Cluster:
    """The kinds of monomer, and the kind of each of the cluster's own, ascending."""

    kinds: tuple[Monomer, ...]
    members: tuple[int, ...]

    @classmethod
    def of(
        cls, kinds: tuple[Monomer, ...], numbers: Indices, positions: Array
    ) -> tuple[Self, Indices]:
        """Return the one cluster that frames are of, and its atoms' order (frames, atoms)."""
        found, orders = set(), np.empty(positions.shape[:2], dtype=np.int64)
        for partition, frames in partitions(kinds, numbers, positions).items():
            found.add(tuple(kind for kind, _ in partition))
            orders[frames] = np.concatenate([atoms for _, atoms in partition])
        if len(found) > 1:
            names = " and ".join(repr(cls(kinds, each)) for each in found)
            raise DataError(f"the frames are of different monomers, {names}: part them")
        return cls(kinds, found.pop()), orders

    @property
    def monomers(self) -> list[Monomer]:
        return [self.kinds[kind] for kind in self.members]

    @cached_property
    def numbers(self) -> Indices:
        return np.concatenate([each.molecule.numbers for each in self.monomers])

    @cached_property
    def owners(self) -> Indices:
        """The monomer of each atom."""
        return np.repeat(np.arange(len(self.members)), list(map(len, self.monomers)))

    @property
    def charge(self) -> int:
        return sum(each.charge for each in self.monomers)

    @cached_property
    def between(self) -> Mask:
        """Which pairs of atoms lie in two monomers."""
        return np.not_equal(*self.owners[atom_pairs(len(self.owners))].T)

    @cached_property
    def radii(self) -> Array:
        """The atoms' van der Waals radii, Å. An atomic cation is far smaller than its atom."""
        is_cation = np.array([len(each) == 1 and each.charge > 0 for each in self.monomers])
        radii = np.nan_to_num(vdw_radii[self.numbers], nan=2.0)
        return np.where(is_cation[self.owners], covalent_radii[self.numbers], radii)

    def contacts(self, positions: Array) -> Array:
        """Return each frame's least distance between monomers, in sums of van der Waals radii."""
        sums = self.radii[atom_pairs(len(self.radii))].sum(axis=1)
        return (distances(positions) / sums)[..., self.between].min(axis=-1)

    def parts(self) -> Iterator[tuple[int, Mask, int]]:
        """Yield each set of monomers: its sign in the n-body energy, its atoms and its charge."""
        count = len(self.members)
        for size in range(count, 0, -1):
            for chosen in combinations(range(count), size):
                charge = sum(self.monomers[each].charge for each in chosen)
                yield (-1) ** (count - size), np.isin(self.owners, chosen), charge

    def __repr__(self) -> str:
        return "·".join(map(repr, self.monomers))
