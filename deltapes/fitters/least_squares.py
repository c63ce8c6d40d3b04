"""Ridge regression on a design matrix that is streamed, and never held whole.

Minimises ``|A c - b|² + ridge · Σ penalty[i] · |A[:, i]|² · c[i]²`` by the normal equations.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import psutil
from scipy.linalg import blas, lapack

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError
from deltapes.progress import progress

BLOCK_BYTES = 256 * 2**20
RIDGES = 10.0 ** np.arange(-15, 2)
FOLDS = 10
#: No more folds are held out once this many frames have been.
ENOUGH = 500
#: With more terms than this, one fold is held out, and the search walks downhill.
MANY_TERMS = 2500


@dataclass(frozen=True)
class Problem:
    """A linear fit to frames.

    Attributes
    ----------
    rows : gives the weighted rows of some frames: A transposed (terms, rows), and b
    row_counts : (frames,), how many rows each frame has, at most
    penalties : (terms,)
    """

    rows: Callable[[Indices], tuple[Array, Array]]
    row_counts: Indices
    penalties: Array

    def blocks(self, frames: Indices) -> Iterator[tuple[int, Array, Array]]:
        """Yield the number of frames and the rows of blocks that each fit in a fixed memory."""
        for count in np.unique(self.row_counts[frames]):
            alike = frames[self.row_counts[frames] == count]
            size = np.clip(BLOCK_BYTES // (8 * len(self.penalties) * count), 1, 2048)
            for block in np.split(alike, range(size, len(alike), size)):
                yield len(block), *self.rows(block)

    def losses(self, frames: Indices, candidates: list[Array]) -> Array:
        """Return the sum of squares that each set of coefficients leaves on some frames."""
        coefficients = np.array(candidates)
        squares = (((coefficients @ a - b) ** 2).sum(axis=1) for _, a, b in self.blocks(frames))
        return sum(squares, np.zeros(len(candidates)))


class NormalEquations:
    """AᵀA in the lower triangle of one square array; the upper is room to factorise it in."""

    def __init__(self, problem: Problem) -> None:
        terms = len(problem.penalties)
        require_memory(terms)
        self.problem = problem
        self.gram = np.zeros((terms, terms), order="F")
        self.moments = np.zeros(terms)

    def add(self, frames: Indices, sign: float = 1.0) -> None:
        """Add the rows of some frames, or with ``sign=-1`` take them out again."""
        with progress(None, "fitting", total=len(frames), unit="frame") as bar:
            for count, a, b in self.problem.blocks(frames):
                blas.dsyrk(sign, a.T, beta=1.0, c=self.gram, trans=1, lower=1, overwrite_c=1)
                self.moments += sign * blas.dgemv(1.0, a.T, b, trans=1)
                bar.update(count)

    def solve(self, ridge: float) -> Array:
        """Return the coefficients, by Cholesky or, if that fails, by its rank-revealing form."""
        diagonal = self.gram.diagonal().copy()
        scale = np.divide(1, np.sqrt(abs(diagonal)), out=0 * diagonal, where=diagonal > 0)
        shifted, right = 1 + ridge * self.problem.penalties, scale * self.moments
        try:
            self._mirror(scale, shifted)
            if ridge > 0 and lapack.dpotrf(self.gram, clean=0, overwrite_a=1)[1] == 0:
                return scale * lapack.dpotrs(self.gram, right)[0]
            self._mirror(scale, shifted)
            _, pivots, rank, _ = lapack.dpstrf(self.gram, tol=1e-14, overwrite_a=1)
            # An identity in place of the dependent columns leaves their coefficients at zero.
            for column in range(rank, len(scale)):
                self.gram[:column, column], self.gram[column, column] = 0, 1
            kept = np.where(np.arange(len(scale)) < rank, right[pivots - 1], 0)
            return scale * lapack.dpotrs(self.gram, kept)[0][np.argsort(pivots)]
        finally:
            np.fill_diagonal(self.gram, diagonal)

    def _mirror(self, scale: Array, diagonal: Array) -> None:
        """Copy the lower triangle, scaled to a unit diagonal, into the upper."""
        for start in range(0, len(scale), 128):
            band, end = slice(start, start + 128), min(start + 128, len(scale))
            scaled = self.gram[band, :end].T * scale[:end, None] * scale[band]
            above = np.arange(end)[:, None] < np.arange(start, end)
            np.copyto(self.gram[:end, band], scaled, where=above)
        np.fill_diagonal(self.gram, diagonal)


def solve(problem: Problem, ridge: float | str) -> tuple[Array, float]:
    """Return the coefficients and the ridge; ``"auto"`` chooses it on held-out frames."""
    equations = NormalEquations(problem)
    if isinstance(ridge, str):
        ridge = _choose_ridge(equations)
    else:
        equations.add(np.arange(len(problem.row_counts)))
    return equations.solve(ridge), ridge


def require_memory(terms: int) -> None:
    """Refuse a fit whose normal equations do not fit in the free memory."""
    needed, free = (
        8 * terms**2 + 2 * BLOCK_BYTES * (terms > 1000),
        psutil.virtual_memory().available,
    )
    if needed > free:
        raise DataError(
            f"a fit of {terms:,} terms or more needs {needed / 1e9:,.1f} GB of memory, and "
            f"{free / 1e9:.1f} GB is free: lower the degree"
        )


def _choose_ridge(equations: NormalEquations) -> float:
    """Return the ridge that predicts held-out frames best, and leave all frames added."""
    problem = equations.problem
    shuffled = np.random.default_rng(0).permutation(len(problem.row_counts))
    folds = np.array_split(shuffled, min(FOLDS, len(shuffled)))
    equations.add(shuffled[len(folds[0]) :])

    def losses(fold: Indices, ridges: Array) -> Array:
        return problem.losses(fold, [equations.solve(ridge) for ridge in ridges])

    if len(problem.penalties) > MANY_TERMS:
        best = _descend(lambda step: losses(folds[0], RIDGES[[step]])[0], len(RIDGES))
        equations.add(folds[0])
        return float(RIDGES[best])
    ridges, totals = RIDGES, np.zeros(len(RIDGES))
    for number, fold in enumerate(progress(folds[: -(-ENOUGH // len(folds[0]))], "ridge")):
        if number > 0:
            equations.add(fold, sign=-1.0)
        # By the geometric mean, one frame at the edge of the data cannot outvote the rest.
        totals += np.log(losses(fold, ridges) + 1e-300)
        equations.add(fold)
        if number == 1 and len(problem.penalties) > MANY_TERMS // 5:
            near = np.abs(np.arange(len(ridges)) - np.nanargmin(totals)) <= 2
            ridges, totals = ridges[near], totals[near]
    return float(ridges[np.nanargmin(totals)])


def _descend(loss: Callable[[int], float], steps: int) -> int:
    """Return the step at which a walk downhill from the middle stops gaining."""
    best = steps // 2
    with progress(None, "ridge") as bar:
        lowest = loss(best)
        for direction in (-1, 1):
            start = best
            while 0 <= best + direction < steps:
                value = loss(best + direction)
                bar.update()
                if not value < 0.999 * lowest:
                    break
                best, lowest = best + direction, value
            if best != start:
                break
    return best
