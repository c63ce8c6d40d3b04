"""A Hessian as rows of a linear fit.

Its rows are the second derivatives along each two internal directions. A term's are central
differences of its slopes, so every kind of feature has them. They count as slopes, once they are
multiplied by the length of a typical vibration.
"""

from functools import cache

import numpy as np
from scipy import sparse

from deltapes.arrays import Array
from deltapes.data.dataset import Dataset

#: That length, and the step of the differences, in bohr.
LENGTH, STEP = 0.2, 1e-3


def count(slopes: int | Array) -> int | Array:
    """Return how many rows a Hessian adds to a frame that has so many slopes."""
    return slopes * (slopes + 1) // 2


def labels(hessians: Array, directions: Array) -> Array:
    """Return the rows (frames, count) of Hessians along (frames, slopes, atoms, 3)."""
    axes = directions.reshape(*directions.shape[:2], -1)
    first, second = np.triu_indices(axes.shape[1])
    inner = axes @ (hessians + hessians.mT) @ axes.mT / 2
    return _scales(axes.shape[1]) * inner[:, first, second]


def stepped(positions: Array, directions: Array) -> tuple[Array, Array]:
    """Return each frame, then its steps ahead and behind, with the frame's own directions."""
    moves = STEP * np.concatenate([0 * directions[:, :1], directions, -directions], axis=1)
    steps = (positions[:, None] + moves).reshape(-1, *positions.shape[1:])
    return steps, directions.repeat(moves.shape[1], axis=0)


@cache
def stencil(slopes: int) -> sparse.csr_array:
    """Return the matrix that takes the rows of a frame's steps, in turn, to the frame's own."""
    width = 1 + slopes
    first, second = np.triu_indices(slopes)
    ahead = (1 + first) * width + 1 + second
    rows = width + np.arange(len(first))
    factors = _scales(slopes) / (2 * STEP)
    entries = np.concatenate([np.ones(width), factors, -factors])
    places = np.r_[:width, rows, rows], np.r_[:width, ahead, ahead + slopes * width]
    return sparse.csr_array((entries, places), (width + len(first), (1 + 2 * slopes) * width))


def with_implied_forces(data: Dataset) -> Dataset:
    """Give forces to the frames that have a Hessian without them.

    A turn of a molecule turns its gradient g alike, so ``H·(ω × x) = ω × g`` for any axis ω.
    """
    lacking = data.has("hessians") & ~data.has_forces
    if data.hessians is None or not lacking.any():
        return data
    forces = np.full(data.shape, np.nan) if data.forces is None else data.forces.copy()
    axes = np.eye(3)[:, None]
    turns = np.cross(
        axes, data.positions[lacking, None] - data.positions[lacking].mean(1)[:, None, None]
    )
    turned = np.einsum("fij,fwj->fwi", data.hessians[lacking], turns.reshape(len(turns), 3, -1))
    # Over three axes at right angles, Σ ω × (ω × g) = −2g.
    forces[lacking] = np.cross(axes, turned.reshape(turns.shape)).sum(axis=1) / 2
    return data.replace(forces=forces)


def _scales(slopes: int) -> Array:
    """A mixed derivative stands for two, so that the sum of squares is the same in any axes."""
    first, second = np.triu_indices(slopes)
    return LENGTH * np.where(first == second, 1, 2**0.5)
