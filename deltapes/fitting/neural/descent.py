"""Second-order optimisers.

Both lower ``L + decay·|w|²``, where ``decay = L / (labels · (prior² + mean w²))``. That is the most
probable fit if the labels' noise is what the fit leaves, and the weights are of size ``prior``, or
as large as the fit needs them. The penalty smooths a fit to a few noisy labels, and vanishes where
the labels can be met.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize

from deltapes.arrays import Array
from deltapes.fitting.neural.loss import Loss
from deltapes.memory import require_memory

#: Is told the weights and their loss before each step, and returns whether to go on.
Monitor = Callable[[Array, float], bool]

#: The share of a step at which the residuals' curvature along it is measured.
PROBE = 0.1
#: The number of past steps from which L-BFGS estimates the curvature.
MEMORY = 30


def levenberg_marquardt(loss: Loss, weights: Array, goes_on: Monitor, prior: float) -> None:
    """Take steps ``v + a/2``, with ``(JᵀJ + decay + damping)·v = −Jᵀr − decay·w``.

    The geodesic acceleration a solves the same equations for the residuals' second derivative
    along v, and lets a step follow a curved valley (Transtrum and Sethna, arXiv:1201.5885).
    """
    require_memory(
        3 * 8 * len(weights) ** 2, "training this network", 'use fewer units, or optimizer="lbfgs"'
    )
    damping = loss(weights)
    while True:
        value, gradient = loss.with_gradient(weights)
        if not goes_on(weights, value):
            return
        residuals, gram = loss.residuals.copy(), loss.curvature(weights)
        decay = value / (loss.count * (prior**2 + np.mean(weights**2)))
        objective = value + decay * weights @ weights
        damping = max(damping / 3, 1e-16 * gram.diagonal().max())
        while True:
            if not damping < 1e12:
                return
            shifted = gram.copy(order="F")
            np.fill_diagonal(shifted, gram.diagonal() + decay + damping)
            factor, failed = lapack.dpotrf(shifted, clean=0, overwrite_a=1)
            if not failed:
                velocity = -lapack.dpotrs(factor, gradient + decay * weights)[0]
                loss(weights + PROBE * velocity)
                change = loss.pulled(weights, loss.residuals - residuals) - gradient
                bend = 2 / PROBE * (change / PROBE - blas.dsymv(1.0, gram, velocity))
                acceleration = -lapack.dpotrs(factor, bend)[0]
                trial = weights + velocity + acceleration / 2
                tame = acceleration @ acceleration < velocity @ velocity
                if tame and loss(trial) + decay * trial @ trial < objective:
                    break
            damping *= 2
        weights = trial


def lbfgs(loss: Loss, weights: Array, goes_on: Monitor, prior: float) -> None:
    """Take quasi-Newton steps on ``log L + weights / labels · log(prior² + mean w²)``."""
    value = loss(weights)

    def objective(point: Array) -> tuple[float, Array]:
        nonlocal value
        value, half = loss.with_gradient(point)
        value, size = value + 1e-300, prior**2 + point @ point / len(point)
        gradient = 2 * (half / value + point / (loss.count * size))
        return np.log(value) + len(point) / loss.count * np.log(size), gradient

    def after_step(point: Array) -> None:
        if not goes_on(point, value):
            raise StopIteration

    options = {"maxcor": MEMORY, "maxiter": 2**31, "maxfun": 2**31, "ftol": 0, "gtol": 0}
    if goes_on(weights, value):
        minimize(
            objective, weights, jac=True, method="L-BFGS-B", callback=after_step, options=options
        )
