"""The lowest eigenvectors of a matrix that is known only by its products."""

from collections.abc import Callable

import numpy as np

from deltapes.arrays import Array
from deltapes.progress import progress

#: A matrix up to this size is diagonalised whole.
SMALL = 600
MOST_STEPS = 100


def lowest(
    product: Callable[[Array], Array], diagonal: Array, count: int, tolerance: float
) -> tuple[Array, Array, Array]:
    """Return eigenvalues, vectors (size, count) and their residuals' norms, by block Davidson."""
    size, kept = len(diagonal), count + count // 4 + 4
    basis = np.zeros((size, size if size <= max(SMALL, 4 * kept) else kept))
    basis[np.argsort(diagonal)[: basis.shape[1]], np.arange(basis.shape[1])] = 1
    images = product(basis)
    small = basis.T @ images
    for _ in progress(range(MOST_STEPS), "levels", unit="step"):
        values, turn = np.linalg.eigh(small)
        vectors = basis @ turn[:, :count]
        residuals = images @ turn[:, :count] - vectors * values[:count]
        if not (open_ := (norms := np.linalg.norm(residuals, axis=0)) > tolerance).any():
            break
        if basis.shape[1] > max(4 * kept, 40):
            basis, images = basis @ turn[:, :kept], images @ turn[:, :kept]
            small = np.diag(values[:kept])
        gaps = np.maximum(diagonal[:, None] - values[:count][open_], norms[open_] + 100)
        new = residuals[:, open_] / gaps
        for _ in range(2):
            new = _orthonormal(new - basis @ (basis.T @ new))
        basis, images = np.hstack([basis, new]), np.hstack([images, own := product(new)])
        border = basis.T @ own
        small = np.block([[small, border[: len(small)]], [border.T]])
    return values[:count], vectors, norms


def _orthonormal(vectors: Array) -> Array:
    vectors = vectors / np.linalg.norm(vectors, axis=0)
    squares, turn = np.linalg.eigh(vectors.T @ vectors)
    return vectors @ (turn[:, squares > 1e-10] / np.sqrt(squares[squares > 1e-10]))
