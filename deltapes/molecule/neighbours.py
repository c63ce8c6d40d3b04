"""Compiled searches for the pairs of atoms that are close.

Kernels in other files call these, and numba's cache does not see that: after a change here, delete
the ``*.nbi`` and ``*.nbc`` files.
"""

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel

#: A cell's key is its three coordinates as digits to this base.
_BASE = 1_000_003
_AROUND = np.array([-1, 0, 1])
#: The keys of a cell's neighbours less its own: itself, and one of each opposite two.
_STEPS = np.add.outer(np.add.outer(_AROUND * _BASE**2, _AROUND * _BASE), _AROUND).ravel()[13:]


@kernel
def squared_distance(x: Array, i: int, j: int) -> float:
    """Return the square of the distance between atoms i and j of a geometry x (atoms, 3)."""
    return (x[i, 0] - x[j, 0]) ** 2 + (x[i, 1] - x[j, 1]) ** 2 + (x[i, 2] - x[j, 2]) ** 2


@kernel
def close_pairs(x: Array, reach: float) -> Indices:
    """Return each pair (pairs, 2) within ``reach`` once, sorted by its first atom.

    These are linked cells (Hockney and Eastwood, 1981), which take a time linear in the atoms.
    The cells lie in a hash table, so empty space costs nothing: ``heads`` has the last atom of
    each slot, and ``chain`` the atom before each atom in its slot.
    """
    atoms = len(x)
    mask = 1
    while mask < 4 * atoms:
        mask = 2 * mask + 1
    keys = np.zeros(atoms, np.int64)
    chain = np.empty(atoms, np.int64)
    heads = np.full(mask + 1, -1)
    for i in range(atoms):
        for axis in range(3):
            keys[i] = keys[i] * _BASE + np.int64(np.floor(x[i, axis] / reach))
        chain[i] = heads[keys[i] & mask]
        heads[keys[i] & mask] = i
    # If the pairs overflow this guess, they are counted and then sought again.
    room = 32 * atoms
    while True:
        pairs = np.empty((room, 2), np.int64)
        count = 0
        for i in range(atoms):
            for step in _STEPS:
                key = keys[i] + step
                j = heads[key & mask] if step else chain[i]
                while j >= 0:
                    if keys[j] == key and squared_distance(x, i, j) < reach**2:
                        if count < room:
                            pairs[count, 0], pairs[count, 1] = i, j
                        count += 1
                    j = chain[j]
        if count <= room:
            return pairs[:count]
        room = count


@kernel
def first_outside(positions: Array, squares: Array) -> int:
    """Return the first frame with NaN or a square distance beyond its (pairs, 2) limits, or −1.

    This is also exported as C and Fortran, whose tracer allows no ``return`` within a loop.
    """
    frame = 0
    inside = True
    while inside and frame < len(positions):
        x = positions[frame]
        pair = 0
        for i in range(len(x)):
            for j in range(i + 1, len(x)):
                square = squared_distance(x, i, j)
                inside &= (square >= squares[pair, 0]) & (square <= squares[pair, 1])
                pair += 1
        frame += 1
    return -1 if inside else frame - 1
