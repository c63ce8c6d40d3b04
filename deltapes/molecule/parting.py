"""How a set of frames comes apart into fragments."""

from dataclasses import replace

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.molecule import bonds
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.molecule import Molecule

#: Fragments have parted when no two of their atoms are closer than this, Å.
PARTED = 5.0


def fragments_of(positions: Array, gap: float = PARTED) -> Indices:
    """Return (frames, atoms): the number of each atom's fragment, from 0 for the first atom's."""
    links = distances(positions) < gap
    packed = np.packbits(links, axis=1)
    _, firsts, kinds = np.unique(packed, axis=0, return_index=True, return_inverse=True)
    labels = np.array([bonds.pieces(links[frame]) for frame in firsts], dtype=np.int64)
    return labels.reshape(-1, positions.shape[1])[kinds.ravel()]


def widest_gaps(positions: Array) -> Array:
    """Return for each frame the longest distance that any chain between two atoms must bridge."""
    lengths = np.linalg.norm(positions[:, :, None] - positions[:, None], axis=3)
    for atom in range(positions.shape[1]):
        lengths = np.minimum(lengths, np.maximum(lengths[:, :, [atom]], lengths[:, [atom]]))
    return lengths.max(axis=(1, 2))


def with_parting(molecule: Molecule, positions: Array) -> Molecule:
    """Return the molecule, which also knows the pairs that some frames have in two fragments."""
    if len(molecule.numbers) < 3:
        return molecule
    if bonds.is_connected(molecule.graphs[0]):
        lengths = np.linalg.norm(
            np.subtract(*positions[:, molecule.bonds.T].swapaxes(0, 1)), axis=2
        )
        positions = positions[(lengths >= PARTED).any(axis=1)]
    first, second = fragments_of(positions).T[atom_pairs(len(molecule.numbers)).T]
    parts = (first != second).any(axis=1)
    if molecule.parting is not None:
        parts |= molecule.parting
    classes = molecule.pair_classes
    return replace(molecule, parting=np.isin(classes, classes[parts])) if parts.any() else molecule
