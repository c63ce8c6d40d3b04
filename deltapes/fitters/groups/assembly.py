"""A group surface, laid out on one molecule.

``V = field + Σ contacts + Σ clamp(site)``. A site is an atom with those that dangle from it, as
CH2, and its energy is their shares of the groups' polynomials. The clamp is the identity on the
range that such sites have in the data, with tanh tails. Polynomials on overlapping groups cancel
much of each other, so they are clamped together and not one by one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.baselines.force_field.terms import BondedTerms
from deltapes.fitters.groups.contacts import Contacts, add_contacts
from deltapes.fitters.groups.kernels import add_groups
from deltapes.fitters.groups.topology import Topology
from deltapes.guard.guarded import NO_FORCES, TAIL
from deltapes.guard.limits import tally
from deltapes.terms import Term

NO_WEIGHTS = np.empty((0, 0))


@dataclass(frozen=True, eq=False, repr=False)
class Assembly(Term):
    """The tables of one molecule.

    Attributes
    ----------
    groups : the first three arguments of ``add_groups``
    low, high : (atoms,), the ends of the identity of the clamp on the site around each atom
    """

    topology: Topology
    field: BondedTerms
    contacts: Contacts
    groups: tuple[Any, Indices, Indices]
    low: Array
    high: Array

    def site_energies(self, positions: Array, forces: Array = NO_FORCES) -> Array:
        """Return each site's bare energy at its centre, (frames, atoms), and add the forces."""
        shares: Array = np.zeros(positions.shape[:2])
        add_groups(*self.groups, positions, shares, NO_WEIGHTS, forces)
        places = np.arange(0, shares.size, shares.shape[1])[:, None] + self.topology.sites
        sums: Any = np.bincount(places.ravel(), shares.ravel(), shares.size)
        return sums.reshape(shares.shape)

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        self.field.accumulate(numbers, positions, energies, forces)
        pulls = NO_FORCES if forces is None else forces
        outside = add_contacts(self.contacts, positions, energies, pulls)
        sites = self.site_energies(positions, pulls)
        edges = np.minimum(np.maximum(sites, self.low), self.high)
        if (beyond := edges != sites).any():
            acted = beyond.any(axis=1)
            outside += int(acted.sum())
            bends = np.tanh((sites - edges) / TAIL)
            sites = edges + TAIL * bends
            if forces is not None:
                # The clamp's slope is 1 - bend², and the forces hold the 1 already.
                weights = -np.take(bends[acted] ** 2, self.topology.sites, axis=1)
                excess = np.zeros((*weights.shape, 3))
                add_groups(*self.groups, positions[acted], 0 * weights, weights, excess)
                forces[acted] += excess
        energies += sites.sum(axis=1)
        if outside:
            tally.count += outside
