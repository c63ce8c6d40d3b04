"""The loss of a network on some frames, as a sum of squares that optimisers can work on."""

from itertools import pairwise

import numpy as np
from scipy.linalg import blas

from deltapes.arrays import Array, Indices
from deltapes.backends.simd import LANES, aligned_zeros
from deltapes.fitting.neural import gradients
from deltapes.fitting.neural.examples import Examples
from deltapes.fitting.neural.gradients import Rows

#: The Jacobian is built and squared in parts of about this many rows.
JACOBIAN_ROWS = 512


class Loss:
    """``L = MSE(energy) + λ·MSE(slope) = |r|²``, of standardised energies and slopes.

    Attributes
    ----------
    count : the number of labels
    residuals : r at the weights of the last call
    """

    def __init__(self, plan: Indices, examples: Examples, frames: Indices, force_weight: float):
        self.plan, self.work = plan, gradients.new_work(plan)
        self.rows = _rows(examples, frames, force_weight)
        self.count = int(np.count_nonzero(self.rows.scales))
        self.residuals = aligned_zeros(len(self.rows.scales))
        self.sums = aligned_zeros(plan[:, 2] @ plan[:, 3])

    def __call__(self, weights: Array) -> float:
        return self._sweep(weights, self.rows, pull=False)

    def with_gradient(self, weights: Array) -> tuple[float, Array]:
        """Return L and Jᵀr, which is half its gradient. J is the Jacobian of the residuals."""
        return self._sweep(weights, self.rows, pull=True), self._collected()

    def pulled(self, weights: Array, change: Array) -> Array:
        """Return Jᵀ(r + change)."""
        targets = _aligned(self.rows.targets - change)
        self._sweep(weights, self.rows._replace(targets=targets), pull=True)
        return self._collected()

    def curvature(self, weights: Array) -> Array:
        """Return JᵀJ in the upper triangle of a square array."""
        starts, size = self.rows.starts, len(weights)
        gram = np.zeros((size, size), order="F")
        cuts = np.searchsorted(starts, range(0, starts[-1], JACOBIAN_ROWS // LANES))
        for begin, end in pairwise(np.unique([*cuts, len(starts) - 1])):
            # An odd number of lanes keeps the weights' rows out of each other's cache sets.
            jacobian = aligned_zeros(size * ((starts[end] - starts[begin]) | 1)).reshape(size, -1)
            gradients.fill_jacobian(self.plan, weights, self.rows, self.work, begin, end, jacobian)
            blas.dsyrk(1.0, jacobian.T, beta=1.0, c=gram, trans=1, overwrite_c=1)
        return gram

    def _sweep(self, weights: Array, rows: Rows, pull: bool) -> float:
        return gradients.sweep(self.plan, weights, rows, self.work, self.residuals, self.sums, pull)

    def _collected(self) -> Array:
        gradient = np.empty(len(self.sums))
        gradients.collect(self.sums, gradient)
        return gradient


def _rows(examples: Examples, frames: Indices, force_weight: float) -> Rows:
    """Pack frames in blocks. Those without forces come last, in blocks of one row."""
    frames = frames[np.argsort(~examples.has_slopes[frames].any(axis=1), kind="stable")]
    weights = examples.weights[frames, None]
    on_slopes = weights * examples.has_slopes[frames]
    shares = [weights / weights.sum(), force_weight * on_slopes / (on_slopes.sum() or 1)]
    scales = np.pad(np.sqrt(np.hstack(shares)), [(0, -len(frames) % LANES), (0, 0)])
    blocks = np.resize(frames, len(scales)).reshape(-1, LANES)
    scales = scales.reshape(*blocks.shape, -1).swapaxes(1, 2)
    counts = np.where(scales[:, 1:].any(axis=(1, 2)), scales.shape[1], 1)
    block, row = np.nonzero(np.arange(scales.shape[1]) < counts[:, None])
    places, scales = (blocks[block], row[:, None]), scales[block, row]
    return Rows(
        np.concatenate([[0], np.cumsum(counts)]),
        _aligned(examples.inputs[places].swapaxes(1, 2)),
        _aligned(scales),
        _aligned(scales * examples.labels[places]),
    )


def _aligned(array: Array) -> Array:
    lanes = aligned_zeros(array.size // LANES)
    lanes.reshape(array.shape)[...] = array
    return lanes
