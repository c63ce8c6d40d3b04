"""How kernels read coordinates and hand back forces.

Within a kernel, a geometry is a flat array of 3N numbers, and a vector is a tuple of three. The
numbers are floats for one geometry, or lanes for a *block* of eight.

A term that runs in lanes writes ``block(tables, x, energies, forces, work, wants_forces)``, which
sets a block's energy and adds its forces. ``in_lanes`` runs that over a batch, and exported code
runs it on the floats of one geometry. Positions are (frames, atoms, 3), and forces that are not
wanted are an empty array.
"""

from collections.abc import Callable

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import borrowing, inlined, kernel
from deltapes.backends.simd import (
    LANES,
    Number,
    Numbers,
    aligned,
    as_lanes,
    spread,
    zero_like,
)

Vector = tuple[Number, Number, Number]


@kernel
def flattened(vectors: Array) -> Array:
    """Return a view (frames, 3N) of positions or forces."""
    return vectors.reshape(len(vectors), 3 * vectors.shape[1])


@kernel
def vector(x: Numbers, start: int, end: int) -> Vector:
    """Return the vector from one atom to another."""
    i, j = 3 * start, 3 * end
    return x[j] - x[i], x[j + 1] - x[i + 1], x[j + 2] - x[i + 2]


@kernel
def dot(u: Vector, v: Vector) -> Number:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@kernel
def cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@kernel
def pull(forces: Numbers, start: int, end: int, size: Number, direction: Vector) -> None:
    """Add the forces of a gradient ``size · direction`` by a ``vector``, unless they are None."""
    if forces is not None:
        for k in range(3):
            forces[3 * start + k] += size * direction[k]
            forces[3 * end + k] -= size * direction[k]


@kernel
def combination(x: Numbers, weights: Array) -> Vector:
    """Return ``Σ weights[atom] · x[atom]``, such as the vector between two centroids."""
    a = b = c = zero_like(x[0])
    for atom in range(len(weights)):
        a += weights[atom] * x[3 * atom]
        b += weights[atom] * x[3 * atom + 1]
        c += weights[atom] * x[3 * atom + 2]
    return a, b, c


@kernel
def pull_combination(forces: Numbers, weights: Array, size: Number, direction: Vector) -> None:
    """Add the forces of a gradient ``size · direction`` by a ``combination``."""
    for atom in range(len(weights)):
        for k in range(3):
            forces[3 * atom + k] -= weights[atom] * (size * direction[k])


@borrowing
def gather(positions: Array, members: Indices, first: int, rows: Array) -> None:
    """Fill rows (rows, 3·size) with the coordinates of subsets, from the number ``first`` on.

    ``members`` (subsets, size) are the subsets' atoms. The subsets are numbered through one frame
    after another, and those of the last frame fill any rows that are left over.
    """
    frame, subset = divmod(first, len(members))
    for row in range(len(rows)):
        x = positions[min(frame, len(positions) - 1)]
        for place in range(members.shape[1]):
            atom = members[subset, place]
            for k in range(3):
                rows[row, np.uintp(3 * place + k)] = x[atom, k]
        frame, subset = _next(frame, subset, len(members))


@borrowing
def scatter(forces: Array, members: Indices, first: int, rows: Array, weights: Array) -> None:
    """Add such rows to the forces on their atoms, each times its subset's weight if it has one."""
    frame, subset = divmod(first, len(members))
    for row in range(min(len(rows), len(forces) * len(members) - first)):
        weight = weights[subset] if len(weights) else 1.0
        total = forces[frame]
        for place in range(members.shape[1]):
            atom = np.uintp(members[subset, place])
            for k in range(3):
                total[atom, k] += weight * rows[row, np.uintp(3 * place + k)]
        frame, subset = _next(frame, subset, len(members))


@kernel
def _next(frame: int, subset: int, subsets: int) -> tuple[int, int]:
    return (frame, subset + 1) if subset + 1 < subsets else (frame + 1, 0)


@kernel
def new_work(arrays: int, size: int) -> Array:
    """Return a block's ``work``: unset arrays of a size, to view with ``as_lanes(work[n])``."""
    return aligned(arrays * size).reshape(arrays, size, LANES)


@inlined
def subsets_in_lanes(
    block: Callable[..., None],
    tables: tuple,
    work: Array | None,
    members: Indices,
    weights: Array,
    positions: Array,
    energies: Array,
    forces: Array,
) -> None:
    """Add to the energies (frames · subsets,) of subsets of the atoms, and to any forces.

    A block may set several energies. Those of all subsets then follow each other.
    """
    size = 3 * members.shape[1]
    count = len(positions) * len(members)
    outputs = len(energies) // max(count, 1)
    x, found, pulls = aligned(size), aligned(outputs), aligned(size)
    for first in range(0, count, LANES):
        gather(positions, members, first, x.T)
        sums = as_lanes(pulls)
        for k in range(size):
            sums[k] = spread(0.0)
        block(tables, as_lanes(x), as_lanes(found), sums, work, len(forces) > 0)
        if len(forces):
            scatter(forces, members, first, pulls.T, weights)
        for output in range(outputs):
            for lane in range(min(LANES, count - first)):
                energies[output * count + first + lane] += found[output, lane]


@inlined
def in_lanes(
    block: Callable[..., None],
    tables: tuple,
    work: Array | None,
    positions: Array,
    energies: Array,
    forces: Array,
) -> None:
    """Add to the energies and any forces of whole frames."""
    whole = _all_atoms(positions.shape[1])
    subsets_in_lanes(block, tables, work, whole, energies[:0], positions, energies, forces)


@kernel
def _all_atoms(count: int) -> Indices:
    members = np.empty((1, count), np.uint32)
    for atom in range(count):
        members[0, atom] = atom
    return members
