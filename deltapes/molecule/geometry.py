"""Distances between atoms, and the directions in which a molecule can deform."""

from functools import cache

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError
from deltapes.molecule.elements import atom_name

#: Atoms closer than this (Å) are in one place.
COINCIDENT = 1e-6


@cache
def atom_pairs(atoms: int) -> Indices:
    """Return every pair i < j, as (pairs, 2). All per-pair arrays are in this order."""
    return np.ascontiguousarray(np.transpose(np.triu_indices(atoms, 1)))


def distances(positions: Array) -> Array:
    """Return the distances (..., pairs) of positions (..., atoms, 3)."""
    rows = (
        positions[..., atom + 1 :, :] - positions[..., atom : atom + 1, :]
        for atom in range(positions.shape[-2])
    )
    return np.sqrt(np.concatenate([np.einsum("...k,...k", row, row) for row in rows], axis=-1))


def pair_permutation(permutation: Indices) -> Indices:
    """Return the pair that each pair becomes when atom i becomes ``permutation[i]``."""
    first, second = atom_pairs(len(permutation)).T
    index = np.zeros((len(permutation),) * 2, dtype=np.int64)
    index[first, second] = index[second, first] = np.arange(len(first))
    return index[permutation[first], permutation[second]]


def internal_directions(positions: Array) -> Array:
    """Return orthonormal displacements that neither move nor turn each frame.

    The shape is (frames, directions, atoms, 3), with 3N − 6 directions. If any frame is linear
    there are 3N − 5, and the first is zero for the frames that are not.
    """
    frames, atoms, _ = positions.shape
    centred = positions - positions.mean(axis=1, keepdims=True)
    axes = np.eye(3)[:, None]
    turns = np.cross(axes, centred[:, None])
    rigid = np.concatenate([np.broadcast_to(axes, turns.shape), turns], axis=1)
    _, sizes, vectors = np.linalg.svd(rigid.reshape(frames, 6, 3 * atoms))
    bent = sizes[:, 5] > 1e-6
    vectors[bent, 5] = 0
    return np.ascontiguousarray(vectors[:, 6 if bent.all() else 5 :]).reshape(frames, -1, atoms, 3)


def check_positions(numbers: Indices, positions: Array) -> None:
    """Raise, naming the frame, on a coordinate that is not finite or two atoms in one place."""
    finite = np.isfinite(positions).all(axis=(1, 2))
    if not finite.all():
        raise DataError(f"frame {np.argmin(finite)}: a coordinate is not a finite number")
    for frame, pair in np.argwhere(distances(positions) < COINCIDENT)[:1]:
        first, second = (atom_name(numbers[i], i) for i in atom_pairs(len(numbers))[pair])
        raise DataError(f"frame {frame}: atoms {first} and {second} are in the same place")


def pair_hessian(positions: Array, pairs: Indices, slopes: Array, curvatures: Array) -> Array:
    """Return the Hessian (3N, 3N) of Σ v(r) over pairs, from each pair's v′ and v″."""
    incidence = np.eye(len(positions))[pairs[:, 0]] - np.eye(len(positions))[pairs[:, 1]]
    vectors = incidence @ positions
    lengths = np.linalg.norm(vectors, axis=1)
    along = (incidence[:, :, None] * (vectors / lengths[:, None])[:, None]).reshape(len(pairs), -1)
    across = np.kron(incidence.T * (slopes / lengths) @ incidence, np.eye(3))
    return along.T * (curvatures - slopes / lengths) @ along + across
