"""The groups' polynomials of one molecule, and their guard.

A site is an atom with those that dangle from it, as CH2, and its energy is their equal shares of
the polynomials. Those on overlapping groups cancel much of each other, so they are clamped together
and not one by one.

A molecule has dozens of kinds of group, and a call from Python for each would take longer than
their polynomials. So one kernel loops over the kinds, in place of a sum of ``Subsets``.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import new_work, subsets_in_lanes
from deltapes.backends.jit import kernel
from deltapes.backends.routines import Box, Routine, opened
from deltapes.basis.kernels import polynomial_block
from deltapes.basis.program import unsigned
from deltapes.core.term import GUARDED, NO_FORCES, Compiled
from deltapes.terms.formulas import TAIL, clamp
from deltapes.terms.polynomial import Polynomial


@dataclass(frozen=True, eq=False, repr=False)
class Sites(Compiled):
    """``V = Σ clamp(site)``. Its kernel opens boxes, and so cannot be exported.

    Attributes
    ----------
    polynomials : that of each kind of group
    members : for each kind, the atoms (groups, size) in the order that its polynomial takes them
    centres : (atoms,), the centre of each atom's site
    windows : (atoms, 2), the ends of the clamp's identity on the site around each atom
    """

    polynomials: tuple[Polynomial, ...]
    members: tuple[Indices, ...]
    centres: Indices
    windows: Array

    def _routine(self, numbers: Indices, singly: bool) -> Routine:
        return Routine(_add_clamped, (self._kinds, self._kinds[0].tables, self.windows))

    def site_energies(self, positions: Array) -> Array:
        """Return each site's bare energy at its centre, (frames, atoms)."""
        x = np.ascontiguousarray(positions, np.float64)
        kinds = self._kinds
        addresses = np.array([kind.address for kind in kinds])
        return _site_energies(addresses, kinds[0].tables, x, np.empty(0), NO_FORCES)

    @cached_property
    def _kinds(self) -> list[Box]:
        """For each kind, its polynomial's tables, its groups' atoms, and those atoms' centres."""
        return [
            Box((polynomial.tables, unsigned(atoms), unsigned(self.centres[atoms])))
            for polynomial, atoms in zip(self.polynomials, self.members, strict=True)
        ]


@kernel
def _add_clamped(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    kinds, like, windows = box.tables
    sites = _site_energies(kinds, like, positions, np.empty(0), forces)
    for frame in range(len(positions)):
        excess = np.zeros(len(windows))  # By how much each clamp's slope exceeds 1.
        for atom in range(len(windows)):
            value, low, high = sites[frame, atom], windows[atom, 0], windows[atom, 1]
            if not low <= value <= high:
                value, slope = clamp(value, low, high, TAIL, TAIL)
                excess[atom] = slope - 1
            energies[frame] += value
        if excess.any():
            activity[frame] = GUARDED
            if len(forces):
                _site_energies(
                    kinds, like, positions[frame : frame + 1], excess, forces[frame:][:1]
                )


@kernel
def _site_energies(
    kinds: Indices, like: tuple, positions: Array, factors: Array, forces: Array
) -> Array:
    """Return the sites' energies, and add any forces, times the sites' factors if there are any."""
    sites = np.zeros(positions.shape[:2])
    for kind in kinds:
        tables, members, centres = opened(kind, like)
        work = new_work(3, tables.program.size)
        groups, size = members.shape
        energies = np.zeros(len(positions) * groups)
        weights = factors
        if len(factors):
            weights = factors[centres.ravel()].reshape(groups, size).sum(axis=1) / size
        subsets_in_lanes(
            polynomial_block, tables, work, members, weights, positions, energies, forces
        )
        for frame in range(len(positions)):
            for group in range(groups):
                share = energies[frame * groups + group] * (1 / size)
                for place in range(size):
                    sites[frame, centres[group, place]] += share
    return sites
