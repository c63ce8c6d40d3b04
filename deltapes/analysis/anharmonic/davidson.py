"""The lowest eigenvalues of a symmetric matrix, from its products or from all of it."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from deltapes.arrays import Array
from deltapes.progress import progress

#: A smaller element of the Hamiltonian (cm⁻¹) is the rounding of one that symmetry forbids.
UNCOUPLED = 1e-4


def davidson(
    product: Callable[[Array], Array],
    diagonal: Array,
    count: int,
    tolerance: float,
    guess: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Return a matrix's lowest eigenvalues, their vectors (size, count) and their residuals' norms.

    This is the block form of Davidson, J. Comput. Phys. 17, 87 (1975). A subspace grows by the
    residuals, divided by their distance from the diagonal, and is cut back when it gets large. If
    it has not converged in a hundred steps, the residuals say so. A guess gives the vectors' first
    rows.
    """
    size = len(diagonal)
    kept = _kept(count)
    space: Array = np.zeros((size, kept))
    space[np.argsort(diagonal)[:kept], np.arange(kept)] = 1
    if guess is not None:
        space = _orthonormal(np.hstack([space, np.pad(guess, [(0, size - len(guess)), (0, 0)])]))
    images = product(space)
    projected = space.T @ images
    for _ in progress(range(100), "levels", unit="step"):
        values, ritz = np.linalg.eigh(projected)
        vectors = space @ ritz[:, :count]
        residuals = images @ ritz[:, :count] - vectors * values[:count]
        norms = np.linalg.norm(residuals, axis=0)
        pending = np.flatnonzero(norms > tolerance)
        if len(pending) == 0:
            break
        if space.shape[1] > max(4 * kept, 40):
            space = space @ ritz[:, :kept]
            images = images @ ritz[:, :kept]
            projected = np.diag(values[:kept])
        # The bound (cm⁻¹) keeps the states near or below a level from swamping its correction.
        gaps = np.maximum(diagonal[:, None] - values[pending], norms[pending] + 100)
        new = residuals[:, pending] / gaps
        for _ in range(2):  # The second pass removes the rounding of the first.
            new = _orthonormal(new - space @ (space.T @ new))
        space = np.hstack([space, new])
        images = np.hstack([images, product(new)])
        border = space.T @ images[:, len(projected) :]
        projected = np.block([[projected, border[: len(projected)]], [border.T]])
    return values[:count], vectors, norms


def suits_davidson(size: int, count: int) -> bool:
    """Return whether so few levels of so large a matrix are found sooner than all of them."""
    return size > max(600, 4 * _kept(count))


def _kept(count: int) -> int:
    return count + count // 4 + 4


def diagonalised(matrix: Array, count: int) -> tuple[Array, Array]:
    """Return the lowest levels of a whole matrix, from the blocks into which symmetry parts it."""
    _, blocks = connected_components(sparse.csr_array(abs(matrix) > UNCOUPLED), directed=False)
    members = [np.flatnonzero(blocks == block) for block in range(blocks.max() + 1)]
    solutions = [
        np.linalg.eigh(matrix[np.ix_(states, states)]) for states in progress(members, "levels")
    ]
    values = np.concatenate([own.eigenvalues for own in solutions])
    ranks = np.split(np.argsort(np.argsort(values)), np.cumsum([*map(len, members)])[:-1])
    vectors = np.zeros((len(matrix), count))
    for states, own, places in zip(members, solutions, ranks, strict=True):
        vectors[np.ix_(states, places[places < count])] = own.eigenvectors[:, places < count]
    return np.sort(values)[:count], vectors


def _orthonormal(vectors: Array) -> Array:
    """Return an orthonormal basis of some columns, less those that depend on the others."""
    vectors = vectors / np.linalg.norm(vectors, axis=0)
    squares, turn = np.linalg.eigh(vectors.T @ vectors)
    return vectors @ (turn[:, squares > 1e-10] / np.sqrt(squares[squares > 1e-10]))
