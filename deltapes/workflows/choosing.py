"""Choosing the frames of a pool that a polynomial has most to learn from.

Given its prior and its noise, the posterior covariance of a fit's coefficients depends on the
geometries and not on their labels. So what a frame would teach is known before it is labelled.
"""

from typing import Any

import numpy as np
from scipy.linalg import blas

from deltapes.arrays import Array, Indices
from deltapes.basis.derivatives import design_matrix, term_values
from deltapes.basis.program import compile_basis
from deltapes.core.batch import Geometries, as_batch
from deltapes.data.dataset import Dataset
from deltapes.delta import DeltaModel
from deltapes.errors import DataError
from deltapes.fitting.linear.noise import SLOPES, Noise
from deltapes.fitting.linear.posterior import AmongTerms
from deltapes.fitting.pip.estimator import PIP
from deltapes.fitting.pip.planning import first_terms, full_sums
from deltapes.fitting.pip.prior import Prior
from deltapes.fitting.pip.rows import polynomial_problem
from deltapes.fitting.pip.training import Training
from deltapes.memory import require_memory
from deltapes.molecule.geometry import internal_directions
from deltapes.molecule.molecule import Molecule
from deltapes.progress import progress
from deltapes.settings import require
from deltapes.terms.calculator import as_potential
from deltapes.units import BOHR

#: A plain fit leans on no prior, so the usual one counts for little: its noise is scaled by this.
PLAIN = 1e-3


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
    prior = pip.prior_ or _usual_prior(pip, molecule, positions)
    terms, width = len(prior.sums), 3 * len(molecule.numbers) if forces else 1
    require_memory(
        8 * terms * (3 * size * width + 3 * terms),
        f"choosing among {size:,} frames for {terms:,} terms",
        "take a smaller pool or a lower degree",
    )
    noise = np.array([prior.noise.energy, prior.noise.slope or SLOPES * prior.noise.energy])
    noise *= PLAIN if pip._is_plain else 1
    blank = _blank(molecule, positions, forces)[size:]
    known = polynomial_problem(prior.sums, prior.variables, blank)
    fit = AmongTerms(known, prior.variances, noise[1 * known.is_slope] ** 2)

    tables = compile_basis(prior.sums, prior.variables)
    directions = internal_directions(positions[:size])[:, : width * forces] * (BOHR / noise[1])
    rows = design_matrix(*tables, positions[:size], directions, np.full(size, 1 / noise[0]))
    rows = fit.whitened(rows.reshape(terms, -1)).T.reshape(size, -1, terms)
    # Without the labelled frames, the sum would lack the rare kinds that were chosen first.
    return greedy(rows, fit.whitened(term_values(*tables, positions)).T, count)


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
    pip._check_settings()
    if molecule is None:
        molecule = Molecule.from_frames((batch := as_batch(pool, None)).numbers, batch.positions)
    return pip, molecule.with_symmetry(pip.symmetry)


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


def _usual_prior(pip: PIP, molecule: Molecule, positions: Array) -> Prior:
    """Return the prior that stands in until a fit has learned one."""
    ones = np.ones(len(positions))
    noise = Noise.of(ones, ones, 0 * ones, pip.force_weight)
    training = Training(molecule, _blank(molecule, positions, True), 0.0, noise)
    sums = first_terms(training, pip.degree, full_sums(training, pip.degree, pip.max_terms))
    return Prior.of(training, sums, pip._morse_range(molecule), None)


def _blank(molecule: Molecule, positions: Array, forces: bool) -> Dataset:
    """Return frames with zeros for labels."""
    energies = np.zeros(len(positions))
    return Dataset(molecule.numbers, positions, energies, 0 * positions if forces else None)
