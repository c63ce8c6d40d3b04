"""Checks of the geometries alone: their unit, and whether they move along every direction."""

from collections.abc import Iterator

import numpy as np

from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError, warn
from deltapes.fitting.checks.common import SKIP
from deltapes.molecule.bonds import BONDED, bonded_angles, stretches
from deltapes.molecule.elements import atom_name
from deltapes.molecule.geometry import angle_cosines, atom_pairs, distances
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import angle_classes

#: The elements whose bonds to hydrogen keep near their usual lengths: B to F, and Si to S.
HYDRIDES = 5, 6, 7, 8, 9, 14, 15, 16
#: A length (Å) or an angle (radians) that varies by less than this is fixed, but for rounding.
STILL = 1e-3


def check_lengths(data: Dataset) -> None:
    """Raise if nothing is bonded, and the shortest bond to hydrogen is 1.89 times too long."""
    ends = data.numbers[atom_pairs(len(data.numbers))]
    to_hydrogen = (ends.min(axis=1) == 1) & np.isin(ends.max(axis=1), HYDRIDES)
    if len(data.numbers) < 3 or not to_hydrogen.any():
        return
    stretch = stretches(data.numbers, data.positions[:: len(data) // 200 + 1])
    if stretch.min() > BONDED and 1.65 < np.median(stretch[:, to_hydrogen].min(axis=1)) < 2.1:
        raise DataError(
            f"no atoms in {data.source} are bonded, but they would be if its positions were in "
            f"bohr: read it with length_unit='bohr'. {SKIP}"
        )


def warn_of_unsampled(data: Dataset, molecule: Molecule) -> None:
    """Warn if the frames are all linear or planar, or hold any internal coordinate fixed."""
    if motion := next(_missing_motions(data.positions, molecule), None):
        warn(
            f"the frames of {data.source} never {motion}. The fit can only guess the energy "
            "along that direction, and its frequencies there will be wrong: add frames that do."
        )


def _missing_motions(positions: Array, molecule: Molecule) -> Iterator[str]:
    """Yield what the frames never do, the plainest first.

    What symmetry makes equal needs to be sampled only once.
    """
    atoms = len(molecule.numbers)
    centred = positions - positions.mean(axis=1, keepdims=True)
    extents = np.linalg.svd(centred, compute_uv=False).max(axis=0)
    if atoms > 2 and extents[1] < STILL:
        yield "bend: all are linear"
    if atoms > 3 and extents[2] < STILL:
        yield "leave the plane"

    lengths = distances(positions)
    triples = bonded_angles(molecule.graphs[0])
    angles = np.arccos(angle_cosines(positions, triples).clip(-1, 1))
    for name, values, paths, classes in (
        ("distance", lengths, atom_pairs(atoms), molecule.pair_classes),
        ("angle", angles, triples, angle_classes(triples, molecule.symmetry)),
    ):
        moving = classes[np.ptp(values, axis=0) > STILL]
        for path in paths[~np.isin(classes, moving)]:
            yield f"change the {name} {'–'.join(map(atom_name, molecule.numbers[path], path))}"

    needed = max(3 * atoms - 6, 1)
    if len(lengths) > 2 * needed:
        moves = lengths[:: len(lengths) // 2000 + 1] - lengths.mean(axis=0)
        least = STILL / 10 * np.sqrt(len(moves) * (1 + len(molecule.symmetry)))
        # The frames' symmetric images cost many times more, and are seldom needed.
        if np.linalg.matrix_rank(moves, tol=least) < needed:
            moves = np.vstack([moves, *(moves[:, pairs] for pairs in molecule.pair_symmetry)])
            if (missing := needed - np.linalg.matrix_rank(moves, tol=least)) > 0:
                yield f"move along {missing} of the molecule's {needed} internal directions"
