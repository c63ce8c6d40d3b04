"""The range of the training data, by types of atom, so that it holds for any molecule."""

from typing import NamedTuple, Self

import numpy as np

from deltapes.arrays import Array
from deltapes.fitters.groups.assembly import Assembly
from deltapes.fitters.groups.topology import NEAR
from deltapes.guard.building import window
from deltapes.guard.limits import Limits
from deltapes.molecule.geometry import atom_pairs
from deltapes.molecule.molecule import Molecule

#: The room below and above the sites' energies, as a share of their range on that side of the
#: median. Room above can hold no hole.
BELOW, ABOVE = 0.3, 1.0


class Ranges(NamedTuple):
    """What the data cover, with a margin.

    Attributes
    ----------
    shortest : (NEAR + 1, types, types), the distances of atoms 1, 2, 3 and more bonds apart
    longest : (types, types), the lengths of bonds
    windows : (types, 2), the lowest and highest energy of a site, by the type of its centre
    """

    shortest: Array
    longest: Array
    windows: Array

    @classmethod
    def empty(cls, types: int) -> Self:
        shortest = np.full((NEAR + 1, types, types), 1e3)
        return cls(shortest, np.zeros((types, types)), np.tile([np.inf, -np.inf], (types, 1)))


def widened(ranges: tuple[Array, Array, Array], parts: list[tuple[Assembly, Array]]) -> Ranges:
    """Return ranges that also cover the frames of some molecules."""
    shortest, longest, windows = map(np.copy, ranges)
    for assembly, positions in parts:
        topology, types = assembly.topology, assembly.contacts.types
        atoms = np.arange(len(types))
        no_symmetry = np.empty((0, len(atoms)), dtype=np.int64)
        molecule = Molecule(topology.numbers, positions[0], topology.graph[None], no_symmetry)
        limits = Limits.from_frames(molecule, positions)
        table = np.full((len(atoms), len(atoms)), NEAR + 1)
        table[topology.near[:, 0], topology.near[:, 1]] = topology.near[:, 2]
        for first, second in (atom_pairs(len(atoms)).T, atom_pairs(len(atoms)).T[::-1]):
            hops, ends = table[first, second], (types[first], types[second])
            np.minimum.at(shortest, (hops - 1, *ends), limits.shortest)
            np.maximum.at(longest, ends, limits.longest * (hops == 1))
        sites, centres = assembly.site_energies(positions), topology.sites == atoms
        for each in np.unique(types[centres]):
            own = sites[:, centres & (types == each)].ravel()
            low, high = window(own, BELOW)[0], window(own, ABOVE)[1]
            windows[each] = min(windows[each, 0], low), max(windows[each, 1], high)
    return Ranges(shortest, longest, windows)
