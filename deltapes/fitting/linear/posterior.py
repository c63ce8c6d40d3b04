"""The posterior of coefficients ``c ~ N(0, s)``, given labels ``b = A c + N(0, σ²)``.

With ``W = A·√s / σ``, the primal form inverts ``1 + WᵀW`` among the terms, and the dual form
``K = 1 + W Wᵀ`` among the rows. They are the weight-space and function-space views of Rasmussen
and Williams, *Gaussian Processes for Machine Learning* (2006), chapter 2. K⁻¹ is one minus the hat
matrix. The matrices can take gigabytes, so BLAS and LAPACK work on them in place.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, block_diag, lapack

from deltapes.arrays import Array, Indices
from deltapes.fitting.linear.normal import normal_equations
from deltapes.fitting.linear.problem import BLOCK_BYTES, Block, Problem
from deltapes.memory import require_memory
from deltapes.progress import progress

#: This share of a matrix's diagonal is added to it, so that rounding cannot make it singular.
ROUNDING = 3e-14
#: Leverages that would take more flops than this are estimated from so many random draws.
EXACT_FLOPS, DRAWS = 1e11, 128
#: In such a fit, the rows of a frame whose leverages sum to less than this are left out singly.
SLIGHT = 0.2
#: Past so many flops the dual form estimates γ likewise, and sums terms in single precision for as
#: long as their trace stays within the second number. Their rounding is then well below the noise.
EXACT_DUAL_FLOPS, WEAK_TRACE = 4e9, 3e6


class Misses(NamedTuple):
    """For each row, its label less the other frames' prediction, and that prediction's variance."""

    errors: Array
    variances: Array


@dataclass(eq=False)
class Moments:
    """What the labels say of each coefficient and each row, which is all that moves θ.

    Attributes
    ----------
    variances : (terms,), s
    mean : (terms,), the fitted coefficients
    determined : (terms,), the share γ of each one's prior variance that the labels remove
    residuals : (rows,), labels less fit, in units of σ
    redundancies : (rows,), one minus each row's leverage
    """

    variances: Array
    mean: Array
    determined: Array
    residuals: Array
    redundancies: Array


class Posterior(Moments, ABC):
    """What the labels say of the coefficients together.

    Attributes
    ----------
    noise : (rows,), σ²
    rounding : what acts as more noise, where σ² is too small beside the prior for double precision
    squares : (terms,), each one's sum of squares over the rows, in units of σ
    log_determinant : that of K
    resolution : how near to 1 a γ can be told from it
    """

    squares: Array
    log_determinant: float
    resolution = 1e-12
    rounding: Array | float = 0.0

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
        exact = frames
        if problem.terms**2 * problem.size > EXACT_FLOPS:
            # The rows of a frame with little leverage hardly lean on each other.
            leverages = np.add.reduceat(1 - self.redundancies, problem.starts)
            rows = np.repeat(leverages < SLIGHT, problem.widths)
            errors[rows] /= self.redundancies[rows]
            variances[rows] /= self.redundancies[rows]
            exact = frames[leverages[frames] >= SLIGHT]
        for block in problem.blocks_of(exact):
            sizes, axes = np.linalg.eigh(self.redundancy_blocks(block))
            inverses = axes / np.clip(sizes, 1e-12, 1)[:, None] @ axes.mT
            errors[block.rows] = np.einsum("fij,fj->fi", inverses, self.residuals[block.rows])
            variances[block.rows] = np.einsum("fii->fi", inverses)
        misses = Misses(errors * np.sqrt(self.noise), np.maximum(variances - 1, 0) * self.noise)
        return misses, frames

    def variances_of(self, misses: Misses) -> tuple[Array, Array]:
        """Return the two parts of each miss's variance: what draws would show, and the noise."""
        return np.maximum(misses.variances - self.rounding, 0), self.noise + self.rounding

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
    def probes(self, count: int) -> Array:
        """Return (rows, count): random columns u for which ``(u·a)²`` averages to ``aᵀK⁻¹a``.

        Here a is any term's column, and is in the labels' units.
        """

    @abstractmethod
    def redundancy_blocks(self, block: Block) -> Array:
        """Return each frame's block (frames, width, width) on the diagonal of K⁻¹."""

    @abstractmethod
    def products(self, of_terms: Array, of_rows: Array) -> Array:
        """Return ``Fᵀ K⁻¹ F`` for the columns ``F = [W·of_terms, of_rows]``."""


def posterior(problem: Problem, variances: Array, noise: Array) -> Posterior:
    """Return the posterior, in the cheaper of its two forms."""
    # With as many rows as terms, the dual form is quicker, but takes twice the memory.
    few = problem.size < min(problem.terms, max(problem.terms / 2, 6000))
    require_room_for(problem.terms, problem.size, primal=not few)
    return (Dual if few else Primal)(problem, variances, noise)


class Dual(Posterior):
    """The form for few rows, whose design is held whole. It keeps L⁻¹, where ``K = L Lᵀ``."""

    def __init__(self, problem: Problem, variances: Array, noise: Array) -> None:
        super().__init__(problem, variances, noise)
        self._design, labels = problem.whole
        self._scales = noise**-0.5
        self.squares = np.concatenate([part**2 @ (1 / noise) for part in _parts(self._design)])
        factor, added = _factor_of_rows(self._outer_products())
        self.rounding = added * noise
        self.log_determinant = 2 * np.log(factor.diagonal()).sum()
        self.residuals = lapack.dpotrs(factor, self._scales * labels, lower=1)[0]
        self.mean = variances * (self._design @ (self._scales * self.residuals))
        self._root = lapack.dtrtri(factor, lower=1, overwrite_c=1)[0]
        self.redundancies = np.einsum("kr,kr->r", self._root, self._root)
        if self._is_large:
            self.resolution = (2 / DRAWS) ** 0.5

    @cached_property
    def determined(self) -> Array:  # type: ignore[override]
        if self._is_large:
            return self.variances * np.mean((self._design @ self.probes(DRAWS)) ** 2, axis=1)
        weighted = self._design * self._scales * np.sqrt(self.variances)[:, None]
        solved = blas.dtrmm(1.0, self._root, weighted.T, lower=1, overwrite_b=1)
        return np.einsum("rt,rt->t", solved, solved)

    def probes(self, count: int) -> Array:
        return self._scales[:, None] * (self._root.T @ _probing(len(self._root), count, 0))

    def draws(self, count: int, seed: int = 0) -> Array:
        """Draw from the prior, less what the labels would have shown of it (Matheron's rule)."""
        terms = self.problem.terms
        prior, noise = np.split(_directions(terms + self.problem.size, count, seed), [terms])
        prior *= np.sqrt(self.variances)[:, None]
        noise *= np.sqrt(1 + self.rounding / self.noise)[:, None]
        shown = self._root @ (self._scales[:, None] * (self._design.T @ prior) + noise)
        pulls = self._design @ (self._scales[:, None] * (self._root.T @ shown))
        return (prior - self.variances[:, None] * pulls).T

    def redundancy_blocks(self, block: Block) -> Array:
        columns = self._root.T[block.rows]
        return columns @ columns.mT

    def products(self, of_terms: Array, of_rows: Array) -> Array:
        pulls = self._design.T @ (np.sqrt(self.variances)[:, None] * of_terms)
        columns = self._root @ np.hstack([self._scales[:, None] * pulls, of_rows])
        return columns.T @ columns

    @property
    def _is_large(self) -> bool:
        return self.problem.size**2 * self.problem.terms > EXACT_DUAL_FLOPS

    def _outer_products(self) -> Array:
        """Return W Wᵀ. In a large fit, the many weak terms are summed in single precision."""
        traces = self.variances * self.squares
        order = np.argsort(traces)
        count = np.searchsorted(traces[order].cumsum(), WEAK_TRACE) if self._is_large else 0
        matrix = np.zeros((self.problem.size,) * 2, np.float32, order="F")
        kind: type
        for terms, kind in (order[:count], np.float32), (order[count:], np.float64):
            matrix = matrix.astype(kind, copy=False)
            syrk = blas.get_blas_funcs("syrk", dtype=kind)
            for part in _parts(np.sort(terms)):
                weighted = self._design[part].astype(kind, copy=False)
                weighted *= np.sqrt(self.variances[part, None]).astype(kind)
                weighted *= self._scales.astype(kind)
                syrk(1.0, weighted.T, beta=1.0, c=matrix, lower=1, overwrite_c=1)
        return matrix


def determined(parts: Sequence[tuple[Problem, Array]], noise: Array) -> list[Array]:
    """Return γ alone, for terms that come in parts with their variances, and are never all held."""

    def weighted(problem: Problem, variances: Array) -> Array:
        design, _ = replace(problem).whole  # A copy, so that the part keeps no rows.
        design *= np.sqrt(variances)[:, None]
        design *= noise**-0.5
        return design.T

    matrix = np.zeros((len(noise),) * 2, order="F")
    for part in progress(parts, "ranking terms"):
        blas.dsyrk(1.0, weighted(*part), beta=1.0, c=matrix, lower=1, overwrite_c=1)
    factor, _ = _factor_of_rows(matrix)
    solved = (blas.dtrsm(1.0, factor, weighted(*part), lower=1, overwrite_b=1) for part in parts)
    return [np.einsum("rt,rt->t", each, each) for each in solved]


def _parts(of_terms: np.ndarray) -> list[np.ndarray]:
    """Split an array along its terms, into parts whose copies are small enough to be reused."""
    return [of_terms[start : start + 512] for start in range(0, len(of_terms), 512)]


def _factor_of_rows(matrix: Array) -> tuple[Array, Array]:
    """Turn W Wᵀ into the Cholesky factor of K. Also return what keeps that from being singular."""
    added = ROUNDING * len(matrix) ** 0.5 * matrix.diagonal()
    np.fill_diagonal(matrix, matrix.diagonal() + 1 + added)
    return lapack.dpotrf(matrix, lower=1, overwrite_a=1)[0], added


class Primal(Posterior):
    """The form for many rows, which stream into the normal equations.

    ``ridges`` (terms,) add to each term's precision that share of its own sum of squares. Where
    neither they nor the prior settle a coefficient, it is zero.
    """

    def __init__(
        self, problem: Problem, variances: Array, noise: Array, ridges: Array | float = ROUNDING
    ) -> None:
        super().__init__(problem, variances, noise)
        matrix, moments = normal_equations(problem, noise)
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

    def probes(self, count: int) -> Array:
        """Return the residuals of fits to labels that are drawn from the prior and the noise."""
        size = self.problem.size
        noise, prior = np.split(_directions(size + len(self.mean), count, 0), [size])
        noise /= np.sqrt(self.noise)[:, None]
        moments = sum(each.design @ noise[each.rows.ravel()] for each in self.problem.blocks())
        moments -= prior / np.sqrt(self.variances)[:, None]
        solutions = np.array([self.solve(column) for column in moments.T])
        for _, rows, design, _ in self.problem.blocks():
            noise[rows.ravel()] -= (solutions @ design / self.noise[rows.ravel()]).T
        return noise

    def solve(self, moments: Array) -> Array:
        """Return the coefficients' covariance times a vector, such as ``Aᵀb / σ²``."""
        half = blas.dtrmv(self._root, (self._scale * moments)[self._order], lower=1)
        return self._scale * blas.dtrmv(self._root, half, lower=1, trans=1)[np.argsort(self._order)]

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


#: Every step of learning a prior probes its rows alike.
_probing = lru_cache(1)(_directions)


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
