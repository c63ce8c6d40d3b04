"""Full-batch Adam with a cosine decay of the learning rate."""

import math

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.errors import DataError
from deltapes.fitting.neural.gradients import Rows, collect, sweep
from deltapes.fitting.neural.loss import Loss
from deltapes.fitting.neural.training import Trained
from deltapes.progress import progress

#: Steps between two updates of the progress bar, at which Ctrl-C is also seen.
STRETCH = 500


def adam(loss: Loss, weights: Array, steps: int, learning_rate: float) -> Trained:
    """Keep the weights with the lowest loss, as the rate falls to a hundredth of its first."""
    rates = learning_rate * (0.01 + 0.99 * (1 + np.cos(np.linspace(0, np.pi, steps))) / 2)
    state = np.array([weights, weights, 0 * weights, 0 * weights])
    history, lowest = np.empty(steps), np.inf
    tables = loss.plan, loss.rows, loss.work, loss.residuals, loss.sums
    with progress(None, "training", total=steps, unit="step") as bar:
        for start in range(0, steps, STRETCH):
            stop = min(start + STRETCH, steps)
            lowest = _advance(*tables, state, rates, history, start, stop, lowest)
            bar.update(stop - start)
    # |targets|² is the loss of the best constant.
    useless = lowest > np.sum(loss.rows.targets**2) / 2 and history.max() > 10 * history[0]
    if useless or not np.isfinite(history).all():
        raise DataError(f"the training diverged: lower learning_rate from {learning_rate:g}")
    return Trained(state[1], int(history.argmin()), history)


@kernel
def _advance(
    plan: Indices,
    rows: Rows,
    work: Array,
    residuals: Array,
    sums: Array,
    state: Array,
    rates: Array,
    history: Array,
    start: int,
    stop: int,
    lowest: float,
) -> float:
    """Take some steps, and return the lowest loss so far."""
    w, best, first, second = state[0], state[1], state[2], state[3]
    half_gradient = np.empty(len(w))
    for step in range(start, stop):
        history[step] = sweep(plan, w, rows, work, residuals, sums, np.bool_(True))
        collect(sums, half_gradient)
        if history[step] < lowest:
            lowest = history[step]
            for p in range(len(w)):
                best[p] = w[p]
        rate, unbias = rates[step] / (1 - 0.9 ** (step + 1)), 1 / (1 - 0.999 ** (step + 1))
        for p in range(len(w)):
            gradient = 2 * half_gradient[p]
            first[p] = 0.9 * first[p] + 0.1 * gradient
            second[p] = 0.999 * second[p] + 0.001 * gradient * gradient
            w[p] -= rate * first[p] / (math.sqrt(unbias * second[p]) + 1e-8)
    return lowest
