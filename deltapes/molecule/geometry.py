"""Distances between atoms, and the directions in which a molecule can deform."""

from functools import cache

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError
from deltapes.molecule.elements import atom_name

#: Atoms closer than this (Å) are in one place.
COINCIDENT = 1e-6
#: A frame is linear if a rotation about its axis moves the atoms by less than this (Å).
STRAIGHT = 1e-6
#: A stationary point is linear if its width is less than this fraction of its length.
LINEAR = 0.01
#: A unit vector that no usual plane of symmetry is normal to.
_SKEW = np.sqrt([2.0, 3.0, 5.0]) / np.sqrt(10)


@cache
def atom_pairs(atoms: int) -> Indices:
    """Return every pair i < j, as (pairs, 2). All per-pair arrays are in this order."""
    return np.ascontiguousarray(np.transpose(np.triu_indices(atoms, 1)))


def distances(positions: Array) -> Array:
    """Return the distances (..., pairs) of positions (..., atoms, 3)."""
    first, second = atom_pairs(positions.shape[-2]).T
    frames = positions.reshape(-1, *positions.shape[-2:])
    squares = np.empty((len(frames), len(first)))
    # A few frames at a time stay in the cache.
    for start in range(0, len(frames), step := 2**13 // (len(first) + 1) + 1):
        x = np.ascontiguousarray(frames[start : start + step].T)
        squares[start : start + step] = np.square(x[:, first] - x[:, second]).sum(axis=0).T
    return np.sqrt(squares, out=squares).reshape(*positions.shape[:-2], len(first))


def pair_permutation(permutation: Indices) -> Indices:
    """Return the pair that each pair becomes when atom i becomes ``permutation[i]``."""
    first, second = atom_pairs(len(permutation)).T
    index = np.zeros((len(permutation),) * 2, dtype=np.int64)
    index[first, second] = index[second, first] = np.arange(len(first))
    return index[permutation[first], permutation[second]]


def rigid_motions(positions: Array) -> Array:
    """Return the translations and rotations (..., 6, atoms, 3) of positions (..., atoms, 3)."""
    axes = np.eye(3)[:, None]
    turns = np.cross(axes, (positions - positions.mean(axis=-2, keepdims=True))[..., None, :, :])
    return np.concatenate([np.broadcast_to(axes, turns.shape), turns], axis=-3)


def best_turn(positions: Array, target: Array, *, proper: bool = False) -> Array:
    """Return the orthogonal R (..., 3, 3) for which centred ``positions @ R`` are nearest a target.

    R may mirror them, unless it is to be ``proper``.
    """
    left, _, right = np.linalg.svd(positions.mT @ target)
    if proper:
        left[..., 2] *= np.linalg.det(left @ right)[..., None]
    return left @ right


def freedoms(positions: Array) -> Indices:
    """Return the number of internal directions of each frame: 3N − 6, or 3N − 5 if it is linear."""
    motions = rigid_motions(positions).reshape(-1, 6, 3 * positions.shape[1])
    return motions.shape[2] - 5 - (np.linalg.svd(motions, compute_uv=False)[:, 5] > STRAIGHT)


def internal_directions(positions: Array) -> Array:
    """Return orthonormal displacements that neither move nor turn each frame.

    The shape is (frames, directions, atoms, 3), with 3N − 6 directions. If any frame is linear
    there are 3N − 5, and the first is zero for the frames that are not.
    """
    frames, atoms, _ = positions.shape
    _, sizes, vectors = np.linalg.svd(rigid_motions(positions).reshape(frames, 6, 3 * atoms))
    bent = sizes[:, 5] > STRAIGHT
    vectors[bent, 5] = 0
    return np.ascontiguousarray(vectors[:, 6 if bent.all() else 5 :]).reshape(frames, -1, atoms, 3)


def internal_modes(hessian: Array, positions: Array, masses: Array) -> tuple[Array, Array]:
    """Solve ``H·mode = curvature · m·mode`` without the translations and rotations.

    Returns the 3N − 6 or 3N − 5 curvatures, ascending, and modes (modes, atoms, 3) with
    ``Σ m·|mode|² = 1``.
    """
    roots = np.repeat(np.sqrt(masses), 3)
    length, width = np.linalg.svd(positions - positions.mean(axis=0), compute_uv=False)[:2]
    rigid = rigid_motions(positions).reshape(6, -1) * roots
    internal = np.linalg.svd(rigid)[2][5 if width < LINEAR * length else 6 :] / roots
    curvatures, vectors = np.linalg.eigh(internal @ hessian @ internal.T)
    return curvatures, (vectors.T @ internal).reshape(len(curvatures), -1, 3)


def check_positions(numbers: Indices, positions: Array, first: int = 0) -> None:
    """Raise on a coordinate that is not finite, or on two atoms in one place.

    ``numbers`` is (atoms,) or (frames, atoms), and the message counts frames from ``first``.
    """
    finite = np.isfinite(positions).all(axis=(1, 2))
    if not finite.all():
        raise DataError(f"frame {first + np.argmin(finite)}: a coordinate is not a finite number")
    frame, *pair = _first_coincidence(np.ascontiguousarray(positions, np.float64))
    if frame >= 0:
        own = np.broadcast_to(numbers, positions.shape[:2])[frame]
        names = " and ".join(atom_name(own[atom], atom) for atom in pair)
        raise DataError(f"frame {first + frame}: atoms {names} are in the same place")


def _first_coincidence(positions: Array) -> tuple[int, int, int]:
    """Return the frame and the two atoms that first share a place, or −1 for each.

    Such atoms are neighbours along any line, so sorting along one finds them in linear memory.
    """
    along = positions @ _SKEW
    order = np.argsort(along, axis=1)
    along = np.take_along_axis(along, order, axis=1)
    found = []
    for step in range(1, positions.shape[1]):
        frames, places = np.nonzero(along[:, step:] - along[:, :-step] < COINCIDENT)
        if not len(frames):
            break
        pairs = np.sort([order[frames, places], order[frames, places + step]], axis=0)
        gaps = np.linalg.norm(positions[frames, pairs[0]] - positions[frames, pairs[1]], axis=1)
        found += np.vstack([frames, pairs]).T[gaps < COINCIDENT][:1].tolist()
    return tuple(min(found, default=(-1, -1, -1)))  # type: ignore[return-value]


def pair_hessian(positions: Array, pairs: Indices, slopes: Array, curvatures: Array) -> Array:
    """Return the Hessian (3N, 3N) of Σ v(r) over pairs, from each pair's v′ and v″."""
    incidence = np.eye(len(positions))[pairs[:, 0]] - np.eye(len(positions))[pairs[:, 1]]
    vectors = incidence @ positions
    lengths = np.linalg.norm(vectors, axis=1)
    along = (incidence[:, :, None] * (vectors / lengths[:, None])[:, None]).reshape(len(pairs), -1)
    across = np.kron(incidence.T * (slopes / lengths) @ incidence, np.eye(3))
    return along.T * (curvatures - slopes / lengths) @ along + across
