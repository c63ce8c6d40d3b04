"""The angles between a molecule's bonds."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import squareform

from deltapes.arrays import Array, Indices, Mask
from deltapes.molecule.symmetry import orbits


def bonded_angles(graph: Mask) -> Indices:
    """Return the atoms (angles, 3) of each angle of a bond graph (pairs,), the apex second."""
    angles = [
        (i, apex, k)
        for apex, row in enumerate(squareform(graph))
        for i, k in combinations(np.flatnonzero(row), 2)
    ]
    return np.array(angles, dtype=np.int64).reshape(-1, 3)


def angle_classes(angles: Indices, symmetry: Indices) -> Indices:
    """Number the classes of angles that a group's generators turn into one another."""
    places = {tuple(angle): place for place, angle in enumerate(angles.tolist())}
    images = [
        [places.get((min(i, k), apex, max(i, k)), own) for own, (i, apex, k) in enumerate(moved)]
        for moved in symmetry[:, angles].tolist()
    ]
    return orbits(np.array(images, dtype=np.int64).reshape(len(symmetry), len(angles)))


def angle_cosines(positions: Array, angles: Indices) -> Array:
    """Return the cosines (frames, angles)."""
    arms = positions[:, angles[:, ::2]] - positions[:, angles[:, 1:2]]
    return (arms / np.linalg.norm(arms, axis=-1, keepdims=True)).prod(axis=2).sum(axis=-1)
