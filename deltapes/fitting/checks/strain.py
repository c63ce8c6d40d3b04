"""Rough energies of a molecule's deformations, from its elements and geometries alone."""

import numpy as np

from deltapes import units
from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.molecule.bonds import BONDED, COLLIDING, bond_lengths
from deltapes.molecule.geometry import atom_pairs, best_turn, distances

#: The Morse curve of a typical single bond: its depth (eV) and range parameter (1/Å).
DEPTH, RATE = 4.75, 2.0
#: Bends, torsions and contacts are allowed this force (eV/Å), up to this energy (eV).
SOFT_FORCE, SOFT_ENERGY = 4.0, 1.0


class Strain:
    """How far each frame is deformed from the shape of the frames of lowest energy.

    Attributes
    ----------
    ends : (pairs, 2), atomic numbers
    positions : (frames, atoms, 3), Å
    lengths : (frames, pairs), Å
    resting : (pairs,), the median lengths in the lowest tenth of the frames
    stretch : (pairs,), the resting lengths over the sums of the covalent radii
    bonded : (pairs,), which pairs are bonded at rest
    depths : (bonds,), of each bond's typical Morse curve, eV
    """

    def __init__(self, data: Dataset) -> None:
        self.ends = data.numbers[atom_pairs(len(data.numbers))]
        self.positions = data.positions
        self.lengths = distances(data.positions)
        # Among many coordinates, no single frame has them all at rest.
        count = 1 if len(data.numbers) == 2 else len(data) // 10 + 1
        lowest = np.argsort(data.energies)[:count]
        self.resting = np.median(self.lengths[lowest], axis=0)
        self.stretch = self.resting / bond_lengths(data.numbers)
        self.bonded = self.stretch < BONDED
        # As in Badger's rule, a short bond is stiffer, and a bond between large atoms softer.
        short = np.clip(self.stretch, 0.75, 1) ** -4
        large = np.minimum(1.3 / self.resting, 1) ** 1.5
        self.depths = (DEPTH * short * large)[self.bonded]

    def extensions(self, origin: Array) -> Array:
        """Return ``1 − exp(−a (r − r₀))`` of each bond, (frames, bonds), for r₀ in ``origin``."""
        return 1 - np.exp(-RATE * (self.lengths - origin)[:, self.bonded])

    def bond_energies(self, origin: Array) -> Array:
        """Return ``Σ D (1 − exp(−a (r − r₀)))²`` over the bonds, (frames,), in eV."""
        return self.extensions(origin) ** 2 @ self.depths

    def allowances(self, frame: int) -> Array:
        """Return a generous estimate of each frame's difference in energy from ``frame``, eV."""
        origin = self.lengths[frame]
        # Distances hardly change when a planar or linear molecule twists or bends.
        moved = np.maximum(np.abs(self.lengths - origin).max(axis=1), _moves(self.positions, frame))
        soft = np.minimum(SOFT_FORCE * moved, SOFT_ENERGY)
        # A Morse curve is too soft in a collision, and wherever a bond is seldom longer than in
        # the given frame, since that frame may itself lie far up the wall.
        in_well = self.bonded & (origin < np.quantile(self.lengths, 0.9, 0, method="lower"))
        onset = np.where(in_well, COLLIDING * origin, np.inf)
        wall = _repulsion(self.ends, np.minimum(self.lengths, onset))
        return self.bond_energies(origin) + soft + np.abs(wall - wall[frame])


def _moves(positions: Array, frame: int) -> Array:
    """Return how far any atom lies from its place in ``frame`` after the best alignment, Å."""
    centred = positions - positions.mean(axis=1, keepdims=True)
    turned = centred @ best_turn(centred, centred[frame])
    return np.linalg.norm(turned - centred[frame], axis=-1).max(axis=1)


def _repulsion(ends: Array, lengths: Array) -> Array:
    """Return the screened nuclear repulsion of Ziegler, Biersack and Littmark, (frames,)."""
    scaled = lengths * np.sum(ends**0.23, axis=1) / (0.8854 * units.BOHR)
    terms = ((0.1818, 3.2), (0.5099, 0.9423), (0.2802, 0.4029), (0.02817, 0.2016))
    screening = sum(share * np.exp(-decay * scaled) for share, decay in terms)
    return (screening / lengths) @ ends.prod(axis=1) * units.HARTREE * units.BOHR
