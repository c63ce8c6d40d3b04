"""Lowering a network's loss: Adam, and two second-order descents with early stopping.

Both descents lower ``L + decay·|w|²``, where ``decay = L / (labels · (prior² + mean w²))``. That is
the most probable fit if the labels' noise is what the fit leaves, and the weights are of size
``prior``, or as large as the fit needs them (after MacKay, 1992). The penalty smooths a fit to a
few noisy labels, and vanishes where the labels can be met.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy
from scipy.linalg import blas, lapack

from deltapes.arrays import Array
from deltapes.backends.jit import kernel
from deltapes.errors import DataError
from deltapes.fitting.neural.loss import Loss, sweep
from deltapes.memory import require_memory
from deltapes.progress import progress

#: Is told the weights and their loss before each step, and returns whether to go on.
Monitor = Callable[[Array, float], bool]

#: The share of a step at which the residuals' curvature along it is measured, as in the paper.
PROBE = 0.1
#: Adam's steps between two updates of the progress bar, at which Ctrl-C is also seen.
STEPS_PER_UPDATE = 500


class Trained(NamedTuple):
    """The weights that were kept, the step that they stem from, and the losses at each step."""

    weights: Array
    best_step: int
    losses: Array
    held_out_losses: Array | None = None


def levenberg_marquardt(loss: Loss, weights: Array, goes_on: Monitor, prior: float) -> None:
    """Take steps ``v + a/2``, with ``(JᵀJ + decay + damping)·v = −Jᵀr − decay·w``.

    The damping rises until a step gains (Levenberg, 1944; Marquardt, 1963). The geodesic
    acceleration a solves the same equations for the residuals' second derivative along v, and lets
    a step follow a curved valley (Transtrum and Sethna, arXiv:1201.5885).
    """
    advice = 'use fewer units, or optimizer="lbfgs"'
    require_memory(3 * 8 * len(weights) ** 2, "training this network", advice)
    value, half_gradient = loss.with_gradient(weights)
    damping = value
    while goes_on(weights, value):
        residuals = loss.residuals.copy()
        gram = loss.curvature(weights)
        decay = value / (np.count_nonzero(loss.scales) * (prior**2 + np.mean(weights**2)))
        objective = value + decay * weights @ weights
        damping = max(damping / 3, 1e-16 * gram.diagonal().max())
        while damping < 1e12:
            damped = gram.copy(order="F")
            np.fill_diagonal(damped, gram.diagonal() + decay + damping)
            factor, failed = lapack.dpotrf(damped, clean=0, overwrite_a=1)
            if not failed:
                velocity = -lapack.dpotrs(factor, half_gradient + decay * weights)[0]
                # Jᵀ·r″ along v, by a finite difference of the residuals at a probe.
                loss(weights + PROBE * velocity)
                _, probed = loss.shifted(loss.residuals - residuals).with_gradient(weights)
                linear = blas.dsymv(1.0, gram, velocity)
                bend = 2 / PROBE * ((probed - half_gradient) / PROBE - linear)
                acceleration = -lapack.dpotrs(factor, bend)[0]
                trial = weights + velocity + acceleration / 2
                is_tame = acceleration @ acceleration < velocity @ velocity
                if is_tame and loss(trial) + decay * trial @ trial < objective:
                    break
            damping *= 2
        else:
            return
        weights = trial
        value, half_gradient = loss.with_gradient(weights)


def lbfgs(loss: Loss, weights: Array, goes_on: Monitor, prior: float) -> None:
    """Take quasi-Newton steps on ``log L + weights / labels · log(prior² + mean w²)``.

    L-BFGS (Liu and Nocedal, 1989) estimates the curvature from the last 30 steps.
    """
    labels = np.count_nonzero(loss.scales)
    value = loss(weights)

    def objective(point: Array) -> tuple[float, Array]:
        nonlocal value
        value, half_gradient = loss.with_gradient(point)
        value += 1e-300  # An exact fit has no logarithm.
        size = prior**2 + point @ point / len(point)
        gradient = 2 * (half_gradient / value + point / (labels * size))
        return np.log(value) + len(point) / labels * np.log(size), gradient

    def after_step(point: Array) -> None:
        if not goes_on(point, value):
            raise StopIteration

    options = {"maxcor": 30, "maxiter": 2**31, "maxfun": 2**31, "ftol": 0, "gtol": 0}
    goes_on(weights, value)
    scipy.optimize.minimize(
        objective, weights, jac=True, method="L-BFGS-B", callback=after_step, options=options
    )


#: The descents, and after how many steps without a gain each is stopped.
DESCENTS = {"lm": (levenberg_marquardt, 50), "lbfgs": (lbfgs, 1000)}


def descend(
    optimizer: str, prior: float, loss: Loss, start: Array, steps: int, held_out: Loss | None = None
) -> Trained:
    """Descend until the larger of the training and the held-out loss stops falling.

    This is early stopping (Prechelt, 1998). While the training frames are missed by more, nothing
    is overfitted, whatever the others show.
    """
    descent, patience = DESCENTS[optimizer]
    history: list[tuple[float, float]] = []
    best = start
    best_step = last_gain = 0

    def goes_on(weights: Array, value: float) -> bool:
        nonlocal best, best_step, last_gain
        step = len(history)
        history.append((value, 0.0 if held_out is None else held_out(weights)))
        if max(history[step]) <= max(history[best_step]):
            best = weights
            best_step = step
        # A fall of less than a hundredth is too little to train on for.
        if max(history[step]) < 0.99 * max(history[last_gain]):
            last_gain = step
        bar.update()
        return step < min(steps, last_gain + patience)

    with progress(None, "training", total=steps + 1, unit="step") as bar:
        descent(loss, start, goes_on, prior)
    losses, held_out_losses = np.transpose(history)
    return Trained(best, best_step, losses, None if held_out is None else held_out_losses)


def adam(loss: Loss, start: Array, steps: int, learning_rate: float) -> Trained:
    """Run full-batch Adam (Kingma and Ba, 2015), and keep the weights with the lowest loss.

    The rate falls to a hundredth along a cosine (Loshchilov and Hutter, 2017).
    """
    rates = learning_rate * (0.01 + 0.99 * (1 + np.cos(np.linspace(0, np.pi, steps))) / 2)
    state = np.array([start, start, 0 * start, 0 * start])
    losses = np.empty(steps)
    lowest = np.inf
    for first in progress(
        range(0, steps, STEPS_PER_UPDATE), "training", unit_scale=STEPS_PER_UPDATE
    ):
        lowest = _adam_steps(loss, state, rates, losses, first, lowest)
    # |targets|² is the loss of the best constant.
    is_useless = lowest > np.sum(loss.targets**2) / 2 and losses.max() > 10 * losses[0]
    if is_useless or not np.isfinite(losses).all():
        raise DataError(f"the training diverged: lower learning_rate from {learning_rate:g}")
    return Trained(state[1], int(losses.argmin()), losses)


@kernel
def _adam_steps(
    loss: Loss, state: Array, rates: Array, losses: Array, first: int, lowest: float
) -> float:
    """Take the steps from ``first`` to the next update, and return the lowest loss so far."""
    w, best, mean, square = state[0], state[1], state[2], state[3]
    half_gradient = np.empty(len(w))
    for step in range(first, min(first + STEPS_PER_UPDATE, len(losses))):
        losses[step] = sweep(loss, w, half_gradient)
        if losses[step] < lowest:
            lowest = losses[step]
            for p in range(len(w)):
                best[p] = w[p]
        rate = rates[step] / (1 - 0.9 ** (step + 1))
        unbias = 1 / (1 - 0.999 ** (step + 1))
        for p in range(len(w)):
            gradient = 2 * half_gradient[p]
            mean[p] = 0.9 * mean[p] + 0.1 * gradient
            square[p] = 0.999 * square[p] + 0.001 * gradient * gradient
            w[p] -= rate * mean[p] / (math.sqrt(unbias * square[p]) + 1e-8)
    return lowest
