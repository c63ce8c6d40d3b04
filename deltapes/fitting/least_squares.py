"""Ridge regression on a design matrix that is streamed, and never held whole.

Minimises ``|A c - b|² + ridge · Σ penalty[i] · |A[:, i]|² · c[i]²`` by the normal equations.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from deltapes.arrays import Array, Indices
from deltapes.memory import require_memory
from deltapes.progress import progress

BLOCK_BYTES = 256 * 2**20
#: What the compiler and the BLAS library take. Both abort the process if they cannot have it.
LIBRARY_BYTES = 200 * 2**20


@dataclass(frozen=True)
class Problem:
    """A linear fit to frames.

    Attributes
    ----------
    rows : gives the weighted rows of some frames: A transposed (terms, rows), and b
    row_counts : (frames,), how many rows each frame has, at most
    penalties : (terms,)
    energies : gives the same for the frames' energies alone, without their weights
    """

    rows: Callable[[Indices], tuple[Array, Array]]
    row_counts: Indices
    penalties: Array
    energies: Callable[[Indices], tuple[Array, Array]]

    def blocks(self, frames: Indices) -> Iterator[tuple[Indices, Array, Array]]:
        """Yield the frames and the rows of blocks that each fit in a fixed memory."""
        for count in np.unique(self.row_counts[frames]):
            alike = frames[self.row_counts[frames] == count]
            size = np.clip(BLOCK_BYTES // (8 * len(self.penalties) * count), 1, 2048)
            for block in np.split(alike, range(size, len(alike), size)):
                yield block, *self.rows(block)

    def losses(self, frames: Indices, candidates: list[Array]) -> Array:
        """Return the sum of squares that each set of coefficients leaves on some frames."""
        coefficients = np.array(candidates)
        squares = (((coefficients @ a - b) ** 2).sum(axis=1) for _, a, b in self.blocks(frames))
        return sum(squares, np.zeros(len(candidates)))


class NormalEquations:
    """AᵀA in the lower triangle of one square array; the upper is room to factorise it in."""

    def __init__(self, problem: Problem) -> None:
        terms = len(problem.penalties)
        require_room_for(terms, int(problem.row_counts.sum()))
        self.problem = problem
        self.gram = np.zeros((terms, terms), order="F")
        self.moments = np.zeros(terms)

    def add(self, frames: Indices, sign: float = 1.0) -> None:
        """Add the rows of some frames, or with ``sign=-1`` take them out again."""
        with progress(None, "fitting", total=len(frames), unit="frame") as bar:
            for block, a, b in self.problem.blocks(frames):
                blas.dsyrk(sign, a.T, beta=1.0, c=self.gram, trans=1, lower=1, overwrite_c=1)
                self.moments += sign * blas.dgemv(1.0, a.T, b, trans=1)
                bar.update(len(block))

    def solve(self, ridge: float, draws: int = 0) -> Array:
        """Return (1 + draws, terms): the coefficients, then random draws of their covariance."""
        with self._factor(ridge) as (scale, order, rank):
            right = lapack.dtrtrs(self.gram, (scale * self.moments)[order], trans=1)[0]
            noise = np.random.default_rng(0).normal(size=(len(scale), draws))
            rights = np.column_stack([right, noise])
            rights[rank:] = 0
            return scale * lapack.dtrtrs(self.gram, rights)[0][np.argsort(order)].T

    def inverse(self, ridge: float, rights: Array) -> tuple[Array, Array]:
        """Return the inverse of the ridged matrix times some columns, and its diagonal."""
        with self._factor(ridge) as (scale, order, rank):
            scaled, diagonal = (scale[:, None] * rights)[order], np.zeros(len(scale))
            scaled[rank:] = 0
            solutions = lapack.dpotrs(self.gram, scaled)[0]
            lapack.dtrtri(self.gram, overwrite_c=1)
            for column in range(len(scale)):
                diagonal[: column + 1] += self.gram[: column + 1, column] ** 2
            back = np.argsort(order)
            return scale[:, None] * solutions[back], scale**2 * diagonal[back]

    @contextmanager
    def _factor(self, ridge: float) -> Iterator[tuple[Array, Indices, int]]:
        """Hold the factor of the scaled matrix in the upper triangle, and the diagonal aside."""
        diagonal = self.gram.diagonal().copy()
        scale = np.divide(1, np.sqrt(abs(diagonal)), out=0 * diagonal, where=diagonal > 0)
        try:
            yield scale, *self._factorise(scale, ridge)
        finally:
            np.fill_diagonal(self.gram, diagonal)

    def _factorise(self, scale: Array, ridge: float) -> tuple[Indices, int]:
        """Factorise by Cholesky or, failing that, by its rank-revealing form.

        Return the order of the columns, and how many of them are independent.
        """
        diagonal = (scale > 0) + ridge * self.problem.penalties
        self._mirror(scale, np.where(scale > 0, diagonal, 1))
        if ridge > 0 and lapack.dpotrf(self.gram, clean=0, overwrite_a=1)[1] == 0:
            return np.arange(len(scale)), len(scale)
        self._mirror(scale, diagonal)
        _, pivots, rank, _ = lapack.dpstrf(self.gram, tol=1e-14, overwrite_a=1)
        for column in range(rank, len(scale)):
            self.gram[:column, column], self.gram[column, column] = 0, 1
        return pivots - 1, rank

    def _mirror(self, scale: Array, diagonal: Array) -> None:
        """Copy the lower triangle, scaled to a unit diagonal, into the upper."""
        for start in range(0, len(scale), 128):
            band, end = slice(start, start + 128), min(start + 128, len(scale))
            scaled = self.gram[band, :end].T * scale[:end, None] * scale[band]
            above = np.arange(end)[:, None] < np.arange(start, end)
            np.copyto(self.gram[:end, band], scaled, where=above)
        np.fill_diagonal(self.gram, diagonal)


def require_room_for(terms: int, rows: int = 0) -> None:
    """Refuse a fit whose normal equations, and two blocks of its rows, do not fit in the memory."""
    require_memory(
        8 * terms**2 + 2 * min(8 * terms * rows, BLOCK_BYTES) + LIBRARY_BYTES,
        f"a fit of {terms:,} terms or more",
        "lower the degree, or set max_terms=",
    )
