"""Second-order optimisers. Each yields its weights and their loss, step after step.

Both lower ``L + decay·|w|²``, where ``decay = L / (labels · (prior² + mean w²))``. That is the most
probable fit if the labels' noise is what the fit leaves, and the weights are of size ``prior``, or
as large as the fit needs them. The penalty smooths a fit to a few noisy labels, and vanishes where
the labels can be met.
"""

from collections import deque
from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, lapack

from deltapes.arrays import Array
from deltapes.fitters.neural.loss import Loss
from deltapes.memory import require_memory

Steps = Iterator[tuple[Array, float]]

#: The share of a step at which the residuals' curvature along it is measured.
PROBE = 0.1
#: The number of past steps from which L-BFGS estimates the curvature.
MEMORY = 30


def levenberg_marquardt(loss: Loss, weights: Array, prior: float) -> Steps:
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
        yield weights, value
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


def lbfgs(loss: Loss, weights: Array, prior: float) -> Steps:
    """Take quasi-Newton steps on ``log L + weights / labels · log(prior² + mean w²)``."""

    def evaluate(point: Array) -> tuple[float, float, Array]:
        value, half = loss.with_gradient(point)
        value, size = value + 1e-300, prior**2 + point @ point / len(point)
        objective = np.log(value) + len(point) / loss.count * np.log(size)
        return value, objective, 2 * (half / value + point / (loss.count * size))

    past: deque[tuple[Array, Array]] = deque(maxlen=MEMORY)
    value, objective, gradient = evaluate(weights)
    while True:
        yield weights, value
        step = -_divided_by_curvature(gradient, past)
        for _ in range(40):
            value, lower, slope = evaluate(weights + step)
            if lower < objective + 1e-4 * step @ gradient:
                break
            step /= 2
        else:
            return
        if step @ (change := slope - gradient) > 0:
            past.append((step, change))
        weights, objective, gradient = weights + step, lower, slope


def _divided_by_curvature(gradient: Array, past: deque[tuple[Array, Array]]) -> Array:
    """Apply the inverse Hessian that past steps and changes of gradient imply, in two loops."""
    if not past:
        return 0.1 * gradient / (np.linalg.norm(gradient) or 1)
    result, shares = gradient.copy(), []
    for step, change in reversed(past):
        shares.append(step @ result / (step @ change))
        result -= shares[-1] * change
    step, change = past[-1]
    result *= step @ change / (change @ change)
    for step, change in past:
        result += (shares.pop() - change @ result / (step @ change)) * step
    return result
