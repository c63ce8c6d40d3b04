"""The warning that the frames never move along some direction, where a fit can only guess."""

import numpy as np

from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.errors import warn
from deltapes.molecule.angles import angle_classes, angle_cosines, bonded_angles
from deltapes.molecule.elements import atom_name
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.molecule import Molecule

#: A length (Å) or an angle (radians) that varies by less than this is held fixed.
STILL = 1e-3
#: So many frames, evenly spaced, show whether the atoms move independently.
MOST_FRAMES = 2000


def warn_of_unsampled(data: Dataset, molecule: Molecule) -> None:
    """Warn if the frames are all linear or planar, or hold a distance or an angle fixed."""
    if finding := _flat(data.positions) or _fixed(data.positions, molecule):
        warn(
            f"the frames of {data.source} never {finding}. The fit can only guess the energy "
            "along that direction, and its frequencies there will be wrong: add frames that do."
        )


def _flat(positions: Array) -> str | None:
    centred = positions - positions.mean(axis=1, keepdims=True)
    extents = np.linalg.svd(centred, compute_uv=False).max(axis=0)
    if positions.shape[1] > 2 and extents[1] < STILL:
        return "bend: all are linear"
    if positions.shape[1] > 3 and extents[2] < STILL:
        return "leave the plane"
    return None


def _fixed(positions: Array, molecule: Molecule) -> str | None:
    def names(atoms: Array) -> str:
        return "–".join(atom_name(molecule.numbers[atom], atom) for atom in atoms)

    lengths, classes = distances(positions), molecule.pair_classes
    # What symmetry makes equal needs to be sampled only once.
    ranges = np.bincount(classes, np.ptp(lengths, axis=0) > STILL)
    if not ranges.all():
        pair = atom_pairs(positions.shape[1])[np.argmin(ranges[classes])]
        return f"change the distance {names(pair)}"
    triples = bonded_angles(molecule.graphs[0])
    kinds = angle_classes(triples, molecule.symmetry)
    angles = np.arccos(angle_cosines(positions, triples).clip(-1, 1))
    ranges = np.bincount(kinds, np.ptp(angles, axis=0) > STILL)
    if not ranges.all():
        return f"change the angle {names(triples[np.argmin(ranges[kinds])])}"
    needed = max(3 * positions.shape[1] - 6, 1)
    if len(lengths) <= 2 * needed:
        return None
    moves = lengths[:: len(lengths) // MOST_FRAMES + 1] - lengths.mean(axis=0)
    moves = np.vstack([moves, *(moves[:, each] for each in molecule.pair_symmetry)])
    if (found := np.linalg.matrix_rank(moves, tol=STILL / 10 * len(moves) ** 0.5)) < needed:
        return f"move along {needed - found} of the molecule's {needed} internal directions"
    return None
