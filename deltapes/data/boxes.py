"""One molecule in a periodic box."""

import numpy as np

from deltapes.arrays import Array, Mask
from deltapes.errors import DataError


def unwrapped(positions: Array, cells: Array | None, pbc: Mask) -> Array:
    """Return molecules in one piece, though a wall of their box may have cut them.

    Each atom in turn, the nearest first, moves by whole cell vectors to its image that lies
    closest to an atom already placed.

    Parameters
    ----------
    positions : (frames, atoms, 3)
    cells : (frames, 3, 3), with the cell vectors in its rows
    pbc : (frames, 3), which of those vectors repeat
    """
    if cells is None or cells.size != 9 * len(positions):
        raise DataError("it is periodic, but has no Lattice of nine numbers")
    cells = cells.reshape(-1, 3, 3) * pbc[:, :, None]
    inverses, frames = np.linalg.pinv(cells), np.arange(len(positions))
    moved, gaps = positions.copy(), np.full(positions.shape[:2], np.inf)
    waiting, last = np.ones(gaps.shape, dtype=bool), np.zeros(len(positions), dtype=int)
    for _ in range(positions.shape[1] - 1):
        waiting[frames, last] = False
        anchor = moved[frames, last][:, None]
        images = positions - np.rint((positions - anchor) @ inverses) @ cells
        lengths = np.linalg.norm(images - anchor, axis=-1)
        closer = waiting & (lengths < gaps)
        moved[closer], gaps[closer] = images[closer], lengths[closer]
        last = np.argmin(np.where(waiting, gaps, np.inf), axis=1)
    return moved
