"""Choosing the frames of a pool that a polynomial has most to learn from.

The covariance of a linear fit's coefficients, ``Σ = (AᵀA + ridge)⁻¹``, depends on the geometries
and not on their labels. So what a frame would teach is known before it is labelled.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas, solve_triangular

from deltapes.arrays import Array, Indices
from deltapes.basis.monomials import MOST_DEGREE, Basis, full_basis, highest_degree
from deltapes.basis.variables import Morse, Variables
from deltapes.core.batch import Geometries, as_batch
from deltapes.data.dataset import Dataset
from deltapes.delta import DeltaModel
from deltapes.errors import DataError
from deltapes.fitting.least_squares import NormalEquations, Problem
from deltapes.fitting.linear import linear_problem
from deltapes.fitting.pip.estimator import PIP
from deltapes.memory import require_memory
from deltapes.molecule.molecule import Molecule
from deltapes.progress import progress
from deltapes.settings import require
from deltapes.terms.calculator import as_potential

#: The ridge that stands in for ``"auto"`` until a fit has chosen one.
RIDGE = 1e-6
#: A weaker ridge on any term would cost the updates of the covariance their precision.
WEAKEST = 1e-10
#: A stronger ridge would hide the terms that more labels are about to make useful.
STRONGEST = 1e-2


def choose(
    model: PIP | DeltaModel,
    pool: Geometries,
    count: int,
    *,
    labelled: Geometries | None = None,
    forces: bool = True,
) -> Indices:
    """Return the indices of the most informative frames of a pool, the best first.

    Each in turn is the one that most lowers the variance of the fitted energy, summed over the
    pool and the labelled frames. It counts those before it, so no two of a batch teach the same.

    >>> best = dp.workflows.choose(dp.PIP(3), pool=low, count=10)

    Parameters
    ----------
    model : a ``PIP``, or a ``DeltaModel`` with one as its correction; fitted or not
    labelled : the geometries that have labels already
    forces : whether the labels, old and new, include forces
    """
    require("count", count, 1, whole=True)
    pip, molecule = polynomial_of(model, pool)
    positions = as_batch(pool, molecule).positions
    if count > (size := len(positions)):
        raise DataError(f"cannot choose {count:,} frames from a pool of {size:,}")
    if labelled is not None:
        positions = np.concatenate([positions, as_batch(labelled, molecule).positions])
    problem = _problem(pip, molecule, positions, forces)
    terms = len(problem.penalties)
    require_memory(
        8 * terms * (3 * size * int(problem.row_counts.max()) + 3 * terms),
        f"choosing among {size:,} frames for {terms:,} terms",
        "take a smaller pool or a lower degree",
    )
    rows = problem.rows(np.arange(size))[0]
    # Without the labelled frames, the sum would lack the rare kinds that were chosen first.
    energies = problem.energies(np.arange(len(positions)))[0]
    known = NormalEquations(problem)
    known.add(np.arange(size, len(positions)))
    ridge = getattr(pip, "ridge_", RIDGE if isinstance(pip.ridge, str) else pip.ridge)
    ridge = min(ridge, STRONGEST)
    # A fit's ridge is relative to each term's sum of squares, which the pool foretells.
    squares = known.gram.diagonal() + np.einsum("tr,tr->t", rows, rows) * count / size
    penalties = np.maximum(ridge * problem.penalties, WEAKEST) * np.where(squares > 0, squares, 1)
    root = np.linalg.cholesky(known.gram + np.diag(penalties))
    rows, energies = (solve_triangular(root, each, lower=True).T for each in (rows, energies))
    return greedy(rows.reshape(size, -1, terms), energies, count)


def polynomial_of(model: Any, pool: Geometries) -> tuple[PIP, Molecule]:
    """Return a model's polynomial, and the molecule that it has or would have on these frames."""
    pip, molecule = model, None
    if isinstance(model, DeltaModel):
        pip = getattr(model, "correction_", model.correction)
        molecule = as_potential(model.baseline).molecule
    if not isinstance(pip, PIP):
        raise DataError(f"frames are chosen for a PIP, alone or as a correction, not for {pip!r}")
    if pip.__sklearn_is_fitted__():
        return pip, pip.molecule  # type: ignore[return-value]
    require("degree", pip.degree, 1, MOST_DEGREE, whole=True)
    if molecule is None:
        molecule = Molecule.from_frames((batch := as_batch(pool, None)).numbers, batch.positions)
    return pip, molecule.with_symmetry(pip.symmetry)


def basis_of(pip: PIP, molecule: Molecule) -> Basis:
    """Return the terms of a polynomial. Until it has selected any, a lower degree stands in."""
    if pip.__sklearn_is_fitted__():
        return pip.polynomial_.basis
    degree = highest_degree(molecule, pip.degree, pip.max_terms) if pip.max_terms else pip.degree
    return full_basis(molecule.pair_symmetry, degree)


def greedy(rows: Array, targets: Array, count: int) -> Indices:
    """Take frames by the variance ``tr[Cᵀ (1 + A Aᵀ)⁻¹ C]`` that they remove, where ``C = A Tᵀ``.

    Parameters
    ----------
    rows : A, (frames, rows, terms), for coefficients of unit covariance; it is overwritten
    targets : T, (targets, terms), for the same coefficients
    """
    frames, width, terms = rows.shape
    targets = np.asarray(np.linalg.qr(targets, mode="r"))
    flat = np.ascontiguousarray(rows.reshape(-1, terms))
    shared = flat @ targets.T
    a, c = flat.reshape(frames, width, -1), shared.reshape(frames, width, -1)
    chosen: list[int] = []
    for _ in progress(range(count), "choosing", unit="frame"):
        gains = np.einsum("fii->f", np.linalg.solve(np.eye(width) + a @ a.mT, c @ c.mT)).copy()
        gains[chosen] = -np.inf
        chosen.append(int(np.argmax(gains)))
        # The frame shrinks the covariance along its own rows; rescale to make it 1 again.
        _, sizes, axes = np.linalg.svd(a[chosen[-1]], full_matrices=False)
        kept, along, targets_along = 1 / np.hypot(1, sizes), flat @ axes.T, targets @ axes.T
        _subtract(shared, along * (1 - kept**2), targets_along.T)
        _subtract(flat, along * (1 - kept), axes)
        targets -= targets_along * (1 - kept) @ axes
    return np.array(chosen)


def _subtract(matrix: Array, left: Array, right: Array) -> None:
    """``matrix -= left @ right``, without a second matrix of that size."""
    blas.dgemm(-1.0, right.T, left.T, beta=1.0, c=matrix.T, overwrite_c=1)


def _problem(pip: PIP, molecule: Molecule, positions: Array, forces: bool) -> Problem:
    """Return the fit that these geometries would pose, with zeros for labels."""
    ones = np.ones(len(positions))
    blank = Dataset(molecule.numbers, positions, 0 * ones, 0 * positions if forces else None)
    if pip.__sklearn_is_fitted__():
        variables = pip.polynomial_.variables
    else:
        variables = Variables.from_frames(
            molecule.pair_classes, positions, ones, Morse(pip._morse_range(molecule))
        )
    basis = basis_of(pip, molecule)
    return linear_problem(basis, variables, blank, 0.0, ones, pip.force_weight * ones)
