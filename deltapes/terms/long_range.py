"""What parted fragments still feel of each other: charges, induction and dispersion."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.backends.coordinates import (
    combination,
    dot,
    flattened,
    pull,
    pull_combination,
    vector,
)
from deltapes.backends.jit import borrowing, kernel
from deltapes.backends.routines import Routine
from deltapes.core.term import Compiled
from deltapes.molecule.geometry import atom_pairs
from deltapes.terms.bodies import site_interaction
from deltapes.terms.formulas import smooth_step

#: The long range sets in as two fragments' closest atoms go from one distance to the other, Å.
ONSET = 2.5, 5.0
#: It ends if a fragment breaks up in its turn, over this distance (Å) beyond the fragment's size.
BREAKING = 2.0


@dataclass(frozen=True, eq=False, repr=False)
class LongRange(Compiled):
    """``V = Σ s · Σ (k₁ / r − k₄ / r⁴ − k₆ / r⁶)``, over the ways to part and their pairs of sites.

    The sites are a fragment's atoms and its centroid. The switch s is 1 where the atoms have parted
    in that way and no other.

    Attributes
    ----------
    sides : (ways, atoms), which atoms are in the second fragment
    sizes : (ways,), the longest distance within either fragment, Å
    arms : (sites, atoms), the weights that give each pair's vector
    strengths : (3, sites), k₁, k₄ and k₆ in eV and Å
    starts : (ways + 1,), where each way's pairs of sites begin
    """

    sides: Mask
    sizes: Array
    arms: Array
    strengths: Array
    starts: Indices

    bounded = True

    def _routine(self, numbers: Indices, singly: bool) -> Routine:
        pairs = atom_pairs(self.sides.shape[1])
        is_across = np.not_equal(*self.sides.T[pairs.T]).T[..., None]
        breaking = np.add.outer(self.sizes, [BREAKING, 0])[:, None]
        # Each pair's factor of the switch rises from 0 to 1 between these squared distances.
        windows = np.ascontiguousarray(np.where(is_across, ONSET, breaking) ** 2)
        strengths = np.ascontiguousarray(self.strengths)
        return Routine(_add, (pairs, windows, self.arms, strengths, self.starts))

    def __repr__(self) -> str:
        return "<long range>"


@kernel
def _add(box: Any, positions: Array, energies: Array, forces: Array, activity: Indices) -> None:
    pairs, windows, arms, strengths, starts = box.tables
    x = flattened(positions)
    pulls = flattened(forces)
    for frame in range(len(x)):
        for way in range(len(windows)):
            switch = _switch(pairs, windows[way], x[frame])
            if switch > 0.0:
                energy = 0.0
                for site in range(starts[way], starts[way + 1]):
                    arm = combination(x[frame], arms[site])
                    part, slope = site_interaction(strengths, site, dot(arm, arm))
                    energy += part
                    if len(forces):
                        pull_combination(pulls[frame], arms[site], switch * slope, arm)
                energies[frame] += switch * energy
                if len(forces):
                    _pull_switch(pairs, windows[way], x[frame], pulls[frame], switch * energy)


@borrowing
def _switch(pairs: Indices, windows: Array, x: Array) -> float:
    switch = 1.0
    for p in range(len(pairs)):
        if switch > 0.0:
            arm = vector(x, pairs[p, 0], pairs[p, 1])
            factor, _ = smooth_step(dot(arm, arm), windows[p, 0], windows[p, 1])
            switch *= factor
    return switch


@borrowing
def _pull_switch(pairs: Indices, windows: Array, x: Array, forces: Array, energy: float) -> None:
    """Add the forces of the switch, given the switched energy."""
    for p in range(len(pairs)):
        arm = vector(x, pairs[p, 0], pairs[p, 1])
        factor, slope = smooth_step(dot(arm, arm), windows[p, 0], windows[p, 1])
        pull(forces, pairs[p, 0], pairs[p, 1], 2.0 * energy * slope / factor, arm)
