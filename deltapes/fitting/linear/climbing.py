"""Learning a prior of thousands of traits, which are too many for Newton's steps.

The method is L-BFGS (Liu and Nocedal, Math. Program. 45, 503, 1989). It starts from the curvature
that the log probability would have if no two terms or rows competed, and so needs few posteriors.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from deltapes.arrays import Array
from deltapes.fitting.linear.evidence import Bayes
from deltapes.fitting.linear.posterior import Moments, Posterior
from deltapes.progress import progress

#: A step changes the log variances that matter by at most this, rms.
LONGEST_STEP = 1.5


class Climbed(NamedTuple):
    """A θ, its log probability and the gradient of that, and the posterior that gave them."""

    theta: Array
    value: float
    gradient: Array
    fit: Posterior


def climb(bayes: Bayes, theta: Array | None, steps: int) -> Climbed:
    """Return the likeliest θ that so many steps find."""
    traits = _traits(bayes)

    def visit(theta: Array) -> Climbed:
        fit = bayes.posterior(theta)
        theta, gain, gradient = bayes.rescaled(fit, theta)
        return Climbed(theta, fit.evidence + gain, gradient, fit)

    best = visit(bayes.usual if theta is None else theta)
    history: list[tuple[Array, Array]] = []
    length = 1.0
    for _ in progress(range(steps), "learning the prior", unit="step"):
        weights = np.append(best.fit.determined / 4, best.fit.redundancies / 2).clip(0)
        step = _direction(traits, weights, history, best.gradient)
        # A gain within chance, or of a twentieth of a percent in the errors, is not worth it.
        if length * best.gradient @ step / 2 < 0.2 + 5e-4 * bayes.problem.size:
            break
        trial = visit(best.theta + length * _bounded(traits, weights, step))
        moved = trial.theta - best.theta
        turned = best.gradient - trial.gradient
        if moved @ turned > 0:
            history.append((moved, turned))
        length = 1.0 if trial.value > best.value else length / 2
        best = max(best, trial, key=lambda point: point.value)
    return best


def stepped(bayes: Bayes, moments: Moments, theta: Array) -> Array:
    """Return θ after one step that no evidence can check, and so is a careful one.

    A variance that stood alone would move by about the logarithm of MacKay's factor, and never far.
    """
    traits = _traits(bayes)
    moved, _, gradient = bayes.rescaled(moments, theta)
    shown = np.append(moments.mean**2 / moments.variances, moments.residuals**2)
    shown *= np.exp(traits @ (theta - moved))
    weights = (shown + np.append(moments.determined, moments.redundancies)) / 4
    return moved + _bounded(traits, weights, _direction(traits, weights, [], gradient))


def _traits(bayes: Bayes) -> sparse.csr_array:
    """Return those of the terms and the rows together."""
    return sparse.block_diag([bayes.prior.traits, bayes.rows.traits], format="csr")


def _bounded(traits: sparse.csr_array, weights: Array, step: Array) -> Array:
    change = np.sqrt(np.average((traits @ step) ** 2, weights=weights))
    return step * LONGEST_STEP / max(change, LONGEST_STEP)


def _direction(
    traits: sparse.csr_array, weights: Array, history: list[tuple[Array, Array]], gradient: Array
) -> Array:
    """Return the step, from the earlier ones and what they did to the gradient."""
    step = gradient.copy()
    shares = []
    for moved, turned in reversed(history):
        shares.append(moved @ step / (moved @ turned))
        step -= shares[-1] * turned
    shape = len(step), len(step)
    curvature = LinearOperator(shape, lambda v: v + (weights * (traits @ v)) @ traits, dtype=float)
    diagonal = 1 + weights @ traits.power(2)
    step, _ = cg(curvature, step, rtol=1e-2, maxiter=40, M=sparse.diags_array(1 / diagonal))
    for moved, turned in history:
        step += (shares.pop() - turned @ step / (moved @ turned)) * moved
    return step
