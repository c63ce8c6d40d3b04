"""Choosing the frames of a pool that a polynomial has most to learn from.

Given its prior and its noise, the posterior covariance of a fit's coefficients depends on the
geometries and not on their labels. So what a frame would teach is known before it is labelled.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy.linalg import blas

from deltapes.arrays import Array, Indices
from deltapes.core.batch import Geometries
from deltapes.errors import DataError
from deltapes.fitting.model import Model
from deltapes.progress import progress
from deltapes.settings import require


def choose(
    model: Model,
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
    if not isinstance(model, Model):
        raise DataError(f"frames are chosen for a PIP, alone or as a correction, not for {model!r}")
    rows, targets = model._information(pool, labelled, forces)
    if count > len(rows):
        raise DataError(f"cannot choose {count:,} frames from a pool of {len(rows):,}")
    return greedy(rows, targets, count)


def greedy(rows: Array, targets: Array, count: int) -> Indices:
    """Return the first so many frames of ``lessons``."""
    # Fewer targets have the same total variance.
    best = islice(lessons(rows, np.asarray(np.linalg.qr(targets, mode="r"))), count)
    return np.array([frame for frame, _ in progress(best, "choosing", total=count, unit="frame")])


def lessons(rows: Array, targets: Array) -> Iterator[tuple[int, Array]]:
    """Take frames by the variance ``tr[Cᵀ (1 + A Aᵀ)⁻¹ C]`` that they remove, where ``C = A Tᵀ``.

    This is greedy variance reduction (Cohn, Ghahramani and Jordan, 1996). The targets may be any
    quantities that are linear in the coefficients. Each frame comes with the variances that it
    leaves them.

    Parameters
    ----------
    rows : A, (frames, rows, terms), for coefficients of unit covariance; it is overwritten
    targets : T, (targets, terms), for the same coefficients
    """
    frames, width, terms = rows.shape
    targets = np.array(targets)
    design = np.ascontiguousarray(rows.reshape(-1, terms))
    covariances = design @ targets.T
    # These views are A and C frame by frame, and follow the updates below.
    a = design.reshape(frames, width, -1)
    c = covariances.reshape(frames, width, -1)
    chosen: list[int] = []
    for _ in range(frames):
        gains = np.linalg.solve(np.eye(width) + a @ a.mT, c @ c.mT).trace(axis1=1, axis2=2)
        gains[chosen] = -np.inf
        chosen.append(int(np.argmax(gains)))
        # The frame shrinks the covariance along its own rows; rescale to make it 1 again.
        _, singular_values, axes = np.linalg.svd(a[chosen[-1]], full_matrices=False)
        shrinkage = 1 / np.hypot(1, singular_values)
        design_along = design @ axes.T
        targets_along = targets @ axes.T
        _subtract(covariances, design_along * (1 - shrinkage**2), targets_along.T)
        _subtract(design, design_along * (1 - shrinkage), axes)
        targets -= targets_along * (1 - shrinkage) @ axes
        yield chosen[-1], np.square(targets).sum(axis=1)


def _subtract(matrix: Array, left: Array, right: Array) -> None:
    """``matrix -= left @ right``, without a second matrix of that size."""
    blas.dgemm(-1.0, right.T, left.T, beta=1.0, c=matrix.T, overwrite_c=1)
