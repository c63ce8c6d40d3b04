"""The posterior of coefficients ``c ~ N(0, s)``, given labels ``b = A c + N(0, σ²)``.

With ``W = A·√s / σ``, the primal form inverts ``1 + WᵀW`` among the terms, and the dual form
``K = 1 + W Wᵀ`` among the rows. They are the weight-space and function-space views of Rasmussen
and Williams, *Gaussian Processes for Machine Learning* (2006), chapter 2. K⁻¹ is one minus the hat
matrix. The matrices can take gigabytes, so BLAS and LAPACK work on them in place.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, block_diag, lapack

from deltapes.arrays import Array, Indices
from deltapes.fitting.linear.problem import BLOCK_BYTES, Block, Problem
from deltapes.memory import require_memory
from deltapes.progress import progress

#: This share of a matrix's diagonal is added to it, so that rounding cannot make it singular.
ROUNDING = 3e-14
#: Leverages that would take more flops than this are estimated from so many random draws.
EXACT_FLOPS, DRAWS = 1e11, 128


class Misses(NamedTuple):
    """For each row, its label less the other frames' prediction, and that prediction's variance."""

    errors: Array
    variances: Array


class Posterior(ABC):
    """What the labels say of the coefficients.

    Attributes
    ----------
    variances, noise : s (terms,) and σ² (rows,)
    mean : (terms,), the fitted coefficients
    determined : (terms,), the share γ of each one's prior variance that the labels remove
    squares : (terms,), each one's sum of squares over the rows, in units of σ
    residuals : (rows,), labels less fit, in units of σ
    redundancies : (rows,), one minus each row's leverage
    log_determinant : that of K
    """

    mean: Array
    determined: Array
    squares: Array
    residuals: Array
    redundancies: Array
    log_determinant: float

    def __init__(self, problem: Problem, variances: Array, noise: Array) -> None:
        self.problem = problem
        self.variances = variances
        self.noise = noise

    @property
    def evidence(self) -> float:
        """The logarithm of the labels' marginal likelihood, less ½·log 2π for each row."""
        squares = self.residuals @ self.residuals + self.mean @ (self.mean / self.variances)
        return -(squares + self.log_determinant + np.log(self.noise).sum()) / 2

    def left_out(self) -> tuple[Misses, Indices]:
        """Return the misses of the fit's own rows, and the frames for which they are exact.

        With Q a frame's block of K⁻¹, its errors are ``Q⁻¹·residuals``, of covariance Q⁻¹
        (Rasmussen and Williams, section 5.4.2). The rest of a large fit get their plain residuals.
        """
        problem = self.problem
        # As many frames are left out as 5e11 flops allow, and at least 400.
        frames = problem.sample(max(5e11 / problem.terms**2, 400 * problem.widths.mean()))
        errors = self.residuals.copy()
        variances = np.ones(problem.size)
        for block in problem.blocks_of(frames):
            sizes, axes = np.linalg.eigh(self.redundancy_blocks(block))
            inverses = axes / np.clip(sizes, 1e-12, 1)[:, None] @ axes.mT
            errors[block.rows] = np.einsum("fij,fj->fi", inverses, self.residuals[block.rows])
            variances[block.rows] = np.einsum("fii->fi", inverses)
        misses = Misses(errors * np.sqrt(self.noise), np.maximum(variances - 1, 0) * self.noise)
        return misses, frames

    def unseen(self, problem: Problem) -> Misses:
        """Return the misses of rows that the fit has not seen."""
        draws = self.draws(64)
        misses = Misses(np.empty(problem.size), np.empty(problem.size))
        for _, rows, design, labels in problem.blocks():
            misses.errors[rows.ravel()] = labels - self.mean @ design
            misses.variances[rows.ravel()] = np.mean((draws @ design) ** 2, axis=0)
        return misses

    @abstractmethod
    def draws(self, count: int, seed: int = 0) -> Array:
        """Return (count, terms): random deviations of the coefficients from their mean."""

    @abstractmethod
    def redundancy_blocks(self, block: Block) -> Array:
        """Return each frame's block (frames, width, width) on the diagonal of K⁻¹."""

    @abstractmethod
    def products(self, of_terms: Array, of_rows: Array) -> Array:
        """Return ``Fᵀ K⁻¹ F`` for the columns ``F = [W·of_terms, of_rows]``."""


def posterior(problem: Problem, variances: Array, noise: Array) -> Posterior:
    """Return the posterior, in the cheaper of its two forms."""
    # With as many rows as terms, the dual form is quicker, but takes twice the memory.
    few = problem.size < (problem.terms if problem.terms <= 4000 else problem.terms / 2)
    require_room_for(problem.terms, problem.size, primal=not few)
    return (Dual if few else Primal)(problem, variances, noise)


class Dual(Posterior):
    """The form for few rows. It holds ``L⁻¹ W``, where ``K = L Lᵀ``."""

    def __init__(self, problem: Problem, variances: Array, noise: Array) -> None:
        super().__init__(problem, variances, noise)
        design, labels = _whole(problem, noise)
        self.squares = np.einsum("tr,tr->t", design, design)
        design *= np.sqrt(variances)[:, None]
        factor = _factor_of_rows(blas.dsyrk(1.0, design.T, lower=1))
        self.log_determinant = 2 * np.log(factor.diagonal()).sum()
        self._solved = blas.dtrsm(1.0, factor, design.T, lower=1, overwrite_b=1)
        labels = blas.dtrsv(factor, labels, lower=1)
        self.mean = np.sqrt(variances) * (labels @ self._solved)
        self.residuals = blas.dtrsv(factor, labels, lower=1, trans=1)
        self.determined = np.einsum("rt,rt->t", self._solved, self._solved)
        self._root = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
        self.redundancies = np.einsum("kr,kr->r", self._root, self._root)

    def draws(self, count: int, seed: int = 0) -> Array:
        """Draw from the prior, less what the labels would have shown of it (Matheron's rule)."""
        terms = self.problem.terms
        prior, noise = np.split(_directions(terms + self.problem.size, count, seed), [terms])
        left = prior - self._solved.T @ (self._solved @ prior + self._root @ noise)
        return left.T * np.sqrt(self.variances)

    def redundancy_blocks(self, block: Block) -> Array:
        columns = self._root.T[block.rows]
        return columns @ columns.mT

    def products(self, of_terms: Array, of_rows: Array) -> Array:
        columns = np.hstack([self._solved @ of_terms, self._root @ of_rows])
        return columns.T @ columns


def determined(parts: Sequence[tuple[Problem, Array]], noise: Array) -> list[Array]:
    """Return γ alone, for terms that come in parts with their variances, and are never all held."""

    def weighted(problem: Problem, variances: Array) -> Array:
        design, _ = _whole(replace(problem), noise)  # A copy, so that the part keeps no rows.
        design *= np.sqrt(variances)[:, None]
        return design.T

    matrix = np.zeros((len(noise),) * 2, order="F")
    for part in progress(parts, "ranking terms"):
        blas.dsyrk(1.0, weighted(*part), beta=1.0, c=matrix, lower=1, overwrite_c=1)
    factor = _factor_of_rows(matrix)
    solved = (blas.dtrsm(1.0, factor, weighted(*part), lower=1, overwrite_b=1) for part in parts)
    return [np.einsum("rt,rt->t", each, each) for each in solved]


def _whole(problem: Problem, noise: Array) -> tuple[Array, Array]:
    """Return the design (terms, rows) and the labels, in units of σ."""
    design = np.empty((problem.terms, problem.size))
    labels = np.empty(problem.size)
    for block in problem.blocks():
        rows = block.rows.ravel()
        # A slice is copied several times as fast as a list of columns.
        place = slice(rows[0], rows[-1] + 1) if np.ptp(rows) < len(rows) else rows
        design[:, place] = block.design
        labels[rows] = block.labels
    design *= noise**-0.5
    return design, labels * noise**-0.5


def _factor_of_rows(matrix: Array) -> Array:
    """Turn W Wᵀ into the Cholesky factor of K."""
    np.fill_diagonal(matrix, 1 + (1 + ROUNDING * len(matrix) ** 0.5) * matrix.diagonal())
    return lapack.dpotrf(matrix, lower=1, overwrite_a=1)[0]


class Primal(Posterior):
    """The form for many rows, which stream into the normal equations.

    ``ridges`` (terms,) add to each term's precision that share of its own sum of squares. Where
    neither they nor the prior settle a coefficient, it is zero.
    """

    def __init__(
        self, problem: Problem, variances: Array, noise: Array, ridges: Array | float = ROUNDING
    ) -> None:
        super().__init__(problem, variances, noise)
        matrix = np.zeros((problem.terms, problem.terms), order="F")
        moments = np.zeros(problem.terms)
        with progress(None, "fitting", total=len(problem.widths), unit="frame") as bar:
            for block in problem.blocks():
                scales = noise[block.rows.ravel()] ** -0.5
                design = block.design * scales
                blas.dsyrk(1.0, design.T, beta=1.0, c=matrix, trans=1, lower=1, overwrite_c=1)
                moments += design @ (block.labels * scales)
                bar.update(len(block.frames))
                del block, design
        self.squares = matrix.diagonal().copy()
        diagonal = (1 + ridges) * self.squares + 1 / variances
        self._scale = np.divide(1, np.sqrt(diagonal), out=0 * diagonal, where=diagonal > 0)
        matrix *= self._scale
        matrix *= self._scale[:, None]
        np.fill_diagonal(matrix, diagonal > 0)
        # Cholesky's factor with pivots, in which the terms past the rank are set to zero.
        _, pivots, rank, _ = lapack.dpstrf(matrix, tol=1e-14, lower=1, overwrite_a=1)
        self._order = pivots - 1
        self._scale[self._order[rank:]] = 0
        matrix[rank:] = 0
        matrix[range(rank, len(matrix)), range(rank, len(matrix))] = 1
        self.log_determinant = 2 * np.log(matrix.diagonal()).sum()
        self.log_determinant += np.log(np.maximum(diagonal, 1e-300) * variances).sum()
        solution = lapack.dpotrs(matrix, (self._scale * moments)[self._order], lower=1)[0]
        self.mean = self._scale * solution[np.argsort(self._order)]
        self._root = lapack.dtrtri(matrix, lower=1, overwrite_c=1)[0]
        squares = np.einsum("kt,kt->t", self._root, self._root)[np.argsort(self._order)]
        self.determined = np.clip(1 - squares * self._scale**2 / variances, 0, 1)

    @cached_property
    def _per_row(self) -> Array:
        """The residuals and the redundancies, which take one more pass over the rows."""
        misses, variances = np.empty((2, self.problem.size))
        is_large = self.problem.terms**2 * self.problem.size > EXACT_FLOPS
        draws = self.draws(DRAWS) if is_large else None
        for _, rows, design, labels in self.problem.blocks():
            parts = self.whitened(design) if draws is None else draws @ design / DRAWS**0.5
            misses[rows.ravel()] = labels - self.mean @ design
            variances[rows.ravel()] = np.einsum("kr,kr->r", parts, parts)
        return np.array([misses / np.sqrt(self.noise), 1 - variances / self.noise])

    @property
    def residuals(self) -> Array:  # type: ignore[override]
        return self._per_row[0]

    @property
    def redundancies(self) -> Array:  # type: ignore[override]
        return self._per_row[1]

    def draws(self, count: int, seed: int = 0) -> Array:
        directions = _directions(len(self.mean), count, seed)
        turned = blas.dtrmm(1.0, self._root, directions, lower=1, trans_a=1)
        return turned[np.argsort(self._order)].T * self._scale

    def redundancy_blocks(self, block: Block) -> Array:
        columns = self.whitened(block.design).T.reshape(*block.rows.shape, -1)
        scales = self.noise[block.rows] ** -0.5
        hats = columns @ columns.mT * scales[:, None] * scales[:, :, None]
        return np.eye(block.rows.shape[1]) - hats

    def products(self, of_terms: Array, of_rows: Array) -> Array:
        scaled = of_rows / np.sqrt(self.noise)[:, None]
        pulled = sum(each.design @ scaled[each.rows.ravel()] for each in self.problem.blocks())
        columns = self.whitened(np.hstack([of_terms / np.sqrt(self.variances)[:, None], -pulled]))
        return block_diag(of_terms.T @ of_terms, of_rows.T @ of_rows) - columns.T @ columns

    def whitened(self, columns: Array) -> Array:
        """Return R·columns, where RᵀR is the coefficients' covariance."""
        moved = columns[self._order]
        moved *= self._scale[self._order, None]
        return blas.dtrmm(1.0, self._root, moved.T, side=1, lower=1, trans_a=1, overwrite_b=1).T


def _directions(size: int, count: int, seed: int) -> Array:
    """Return random columns of unit covariance. With as many as their size, that is exact."""
    normal = np.random.default_rng(seed).normal(size=(max(size, count), min(size, count)))
    columns = np.linalg.qr(normal).Q * len(normal) ** 0.5
    return columns if size >= count else columns.T


def require_room_for(terms: int, rows: int, *, primal: bool = False) -> None:
    """Refuse a fit whose matrix, and three blocks of its rows, do not fit in the memory."""
    require_memory(
        8 * terms * (terms if primal else min(terms, 2 * rows))
        + 3 * min(8 * terms * rows, BLOCK_BYTES)
        # The compiler and the BLAS library abort the process if they cannot have this much.
        + 200 * 2**20,
        f"a fit of {terms:,} terms",
        "lower the degree, or set max_terms=",
    )
