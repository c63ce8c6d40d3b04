"""The guard of the groups' polynomials.

A site is an atom with those that dangle from it, as CH2, and its energy is their shares of the
polynomials. Those on overlapping groups cancel much of each other, so they are clamped together
and not one by one.
"""

from dataclasses import dataclass

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.core.term import GUARDED, Result, Term
from deltapes.terms.formulas import TAIL, clamp
from deltapes.terms.subsets import Subsets


@dataclass(frozen=True, eq=False, repr=False)
class Sites(Term):
    """``V = Σ clamp(site)``.

    Attributes
    ----------
    centres : (atoms,), the centre of each atom's site
    windows : (atoms, 2), the ends of the clamp's identity on the site around each atom
    """

    groups: Subsets
    centres: Indices
    windows: Array

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        sites = self.site_energies(positions, result.forces)
        excess = _clamp_all(sites, self.windows)
        result.energies += sites.sum(axis=1)
        if (acted := excess.any(axis=1)).any():
            result.activity[acted] = GUARDED
            if result.forces is not None:
                forces = result.forces[acted]
                self.groups.shares(positions[acted], forces, excess[acted].take(self.centres, 1))
                result.forces[acted] = forces

    def site_energies(self, positions: Array, forces: Array | None = None) -> Array:
        """Return each site's bare energy at its centre, (frames, atoms), and add any forces."""
        shares = self.groups.shares(positions, forces)
        places = np.arange(0, shares.size, shares.shape[1])[:, None] + self.centres
        return np.bincount(places.ravel(), shares.ravel(), shares.size).reshape(shares.shape) * 1.0


@kernel
def _clamp_all(sites: Array, windows: Array) -> Array:
    """Clamp the sites in place, and return by how much each one's slope then exceeds 1."""
    excess = np.zeros(sites.shape)
    for frame, atom in np.ndindex(sites.shape):
        value, low, high = sites[frame, atom], windows[atom, 0], windows[atom, 1]
        if not low <= value <= high:
            sites[frame, atom], slope = clamp(value, low, high, TAIL, TAIL)
            excess[frame, atom] = slope - 1
    return excess
