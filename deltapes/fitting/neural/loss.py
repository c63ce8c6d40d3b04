"""The loss of a network, ``L = MSE(energy) + λ·MSE(slope) = |r|²``, and its derivatives.

``Loss`` is what the optimisers see. The kernels below it hold a frame in each SIMD lane, in the
layout of terms/layers.py, and tests/fitting/neural/test_loss.py has their slow twin.

An energy's gradient is backpropagation (Rumelhart, Hinton and Williams, 1986). A slope is the
change ẏ of the output along a direction, and its gradient takes two more sweeps (Pearlmutter,
1994): the inputs' tangents go up, and the adjoints of ``factor·y + ẏ`` come down. Both are linear
in the direction, so one pair of sweeps serves all of a frame's residuals.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import blas

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.simd import LANES, aligned_zeros, as_lanes, spread, tanh, total
from deltapes.fitting.neural.examples import Examples
from deltapes.terms.layers import backward, down, forward, output_unit, up

#: The Jacobian is built and squared in parts of about this many rows, which stay in the cache.
JACOBIAN_ROWS = 512


class Loss(NamedTuple):
    """The residuals ``r = scale · prediction − target`` of some frames, with room to compute them.

    The frames lie in blocks of LANES. A block's first row is for energies, and any others for
    slopes. It is a tuple so that kernels can take it whole.

    Attributes
    ----------
    plan : the network's layers
    starts : (blocks + 1,), each block's first row
    inputs : (rows · inputs, LANES), the values of the inputs, or their slopes
    scales, targets : (rows, LANES)
    residuals : (rows, LANES), r at the weights of the last call
    units : (5, units, LANES), room for their values, slopes, tangents, bends and adjoints
    sums : (weights, LANES), room for each lane's share of a gradient
    """

    plan: Indices
    starts: Indices
    inputs: Array
    scales: Array
    targets: Array
    residuals: Array
    units: Array
    sums: Array

    def __call__(self, weights: Array) -> float:
        return sweep(self, weights, np.empty(0))

    def with_gradient(self, weights: Array) -> tuple[float, Array]:
        """Return L and Jᵀr, which is half its gradient. J is the Jacobian of the residuals."""
        half_gradient = np.empty(len(weights))
        return sweep(self, weights, half_gradient), half_gradient

    def shifted(self, change: Array) -> "Loss":
        """Return the loss whose residuals are larger by a change (rows, LANES)."""
        return self._replace(targets=_aligned(self.targets - change))

    def curvature(self, weights: Array) -> Array:
        """Return JᵀJ in the upper triangle of a square array."""
        gram = np.zeros((len(weights), len(weights)), order="F")
        cuts = np.searchsorted(self.starts, range(0, self.starts[-1], JACOBIAN_ROWS // LANES))
        for begin, end in pairwise(np.unique([*cuts, len(self.starts) - 1])):
            # An odd number of rows keeps the weights out of each other's cache sets.
            rows = (self.starts[end] - self.starts[begin]) | 1
            jacobian = aligned_zeros(len(weights) * rows).reshape(len(weights), -1)
            _fill_jacobian(self, weights, begin, end, jacobian)
            blas.dsyrk(1.0, jacobian.T, beta=1.0, c=gram, trans=1, overwrite_c=1)
        return gram


def loss_on(plan: Indices, examples: Examples, force_weight: float, frames: Indices) -> Loss:
    """Return the loss on some frames. Those without forces come last, in blocks of one row."""
    frames = frames[np.argsort(~examples.has_slopes[frames].any(axis=1), kind="stable")]
    on_energies = examples.weights[frames, None]
    on_slopes = on_energies * examples.has_slopes[frames]
    shares = on_energies / on_energies.sum(), force_weight * on_slopes / (on_slopes.sum() or 1)

    # The last block is filled up with frames whose scales are zero.
    scales = np.pad(np.sqrt(np.hstack(shares)), [(0, -len(frames) % LANES), (0, 0)])
    blocks = np.resize(frames, len(scales)).reshape(-1, LANES)
    scales = scales.reshape(*blocks.shape, -1).swapaxes(1, 2)
    heights = np.where(scales[:, 1:].any(axis=(1, 2)), scales.shape[1], 1)
    block, row = np.nonzero(np.arange(scales.shape[1]) < heights[:, None])
    return Loss(
        plan,
        starts=np.concatenate([[0], np.cumsum(heights)]),
        inputs=_aligned(examples.inputs[blocks[block], row[:, None]].swapaxes(1, 2)),
        scales=_aligned(scales[block, row]),
        targets=_aligned(scales[block, row] * examples.labels[blocks[block], row[:, None]]),
        residuals=aligned_zeros(len(row)),
        units=aligned_zeros(5 * (output_unit(plan) + 1)).reshape(5, -1, LANES),
        sums=aligned_zeros(int(plan[:, 2] @ plan[:, 3])),
    )


def _aligned(array: Array) -> Array:
    lanes = aligned_zeros(array.size // LANES)
    lanes.reshape(array.shape)[...] = array
    return lanes


@kernel
def sweep(loss: Loss, w: Array, half_gradient: Array) -> float:
    """Fill the residuals r and return |r|². Unless ``half_gradient`` is empty, fill it with Jᵀr."""
    if len(loss.plan) == 2 and loss.plan[0, 2] == 2:
        value = _sweep_curve(loss, w, len(half_gradient) > 0)
    else:
        value = _sweep_layers(loss, w, len(half_gradient) > 0)
    sums = as_lanes(loss.sums)
    for p in range(len(half_gradient)):
        half_gradient[p] = total(sums[p])
        sums[p] = spread(0.0)
    return value


@kernel
def _sweep_layers(loss: Loss, w: Array, with_gradient: bool) -> float:
    """Sweep any network, and add any gradient to the sums."""
    inputs, scales, targets = as_lanes(loss.inputs), as_lanes(loss.scales), as_lanes(loss.targets)
    r, sums = as_lanes(loss.residuals), as_lanes(loss.sums)
    values, slopes, tangents, _, _ = units = _lanes(loss.units)
    width = loss.plan[0, 2] - 1
    squares = spread(0.0)
    for block in range(len(loss.starts) - 1):
        first, stop = loss.starts[block], loss.starts[block + 1]
        has_slopes = stop > first + 1
        for k in range(width):
            values[1 + k] = inputs[first * width + k]
            tangents[1 + k] = spread(0.0)
        r[first] = scales[first] * forward(loss.plan, w, values) - targets[first]
        squares += r[first] * r[first]
        if with_gradient or has_slopes:
            backward(loss.plan, w, values, slopes, has_slopes)
        for row in range(first + 1, stop):
            # Two sums take turns, so that neither waits for its last addition.
            this = that = spread(0.0)
            for k in range(width):
                this, that = that, this + slopes[1 + k] * inputs[row * width + k]
            r[row] = scales[row] * (this + that) - targets[row]
            squares += r[row] * r[row]
            factor = scales[row] * r[row]
            for k in range(width):
                tangents[1 + k] += factor * inputs[row * width + k]
        if with_gradient and has_slopes:
            _add_mixed(loss.plan, w, units, scales[first] * r[first], sums, 0, 1)
        elif with_gradient:
            _add_plain(loss.plan, units, scales[first] * r[first], sums, 0, 1)
    return total(squares)


@kernel
def _sweep_curve(loss: Loss, w: Array, with_gradient: bool) -> float:
    """The same for ``y = c + Σ v·tanh(b + u·x)``, in one fused pass.

    A diatomic's loops are too short to run apart: its training is over twice as quick this way.
    """
    inputs, scales, targets = as_lanes(loss.inputs), as_lanes(loss.scales), as_lanes(loss.targets)
    values, r, sums = as_lanes(loss.units), as_lanes(loss.residuals), as_lanes(loss.sums)
    hidden = len(w) // 3
    c = 2 * hidden  # The weights are b and u of each unit, then c, then each v.
    squares = spread(0.0)
    for block in range(len(loss.starts) - 1):
        first = loss.starts[block]
        x = inputs[first]
        y = spread(w[c])
        slope = tangent = spread(0.0)
        for i in range(hidden):
            values[i] = tanh(w[2 * i] + w[2 * i + 1] * x)
        for i in range(hidden):
            y += w[c + 1 + i] * values[i]
            slope += w[c + 1 + i] * w[2 * i + 1] * (1.0 - values[i] * values[i])
        r[first] = scales[first] * y - targets[first]
        squares += r[first] * r[first]
        for row in range(first + 1, loss.starts[block + 1]):
            r[row] = scales[row] * inputs[row] * slope - targets[row]
            squares += r[row] * r[row]
            tangent += scales[row] * inputs[row] * r[row]
        if with_gradient:
            factor = scales[first] * r[first]
            sums[c] += factor
            for i in range(hidden):
                a = values[i]
                along = w[2 * i + 1] * tangent
                flank = 1.0 - a * a
                by_sum = w[c + 1 + i] * flank
                adjoint = by_sum * (factor - 2.0 * a * along)
                sums[2 * i] += adjoint
                sums[2 * i + 1] += adjoint * x + by_sum * tangent
                sums[c + 1 + i] += factor * a + flank * along
    return total(squares)


@kernel
def _fill_jacobian(loss: Loss, w: Array, begin: int, end: int, jacobian: Array) -> None:
    """Add the rows of the blocks from ``begin`` to ``end`` to zeros (weights, rows · LANES)."""
    inputs, scales, out = as_lanes(loss.inputs), as_lanes(loss.scales), as_lanes(jacobian)
    values, slopes, tangents, _, _ = units = _lanes(loss.units)
    width = loss.plan[0, 2] - 1
    stride = jacobian.shape[1] // LANES
    for block in range(begin, end):
        first = loss.starts[block]
        for k in range(width):
            values[1 + k] = inputs[first * width + k]
        forward(loss.plan, w, values)
        backward(loss.plan, w, values, slopes, np.bool_(False))
        _add_plain(loss.plan, units, scales[first], out, first - loss.starts[begin], stride)
        for row in range(first + 1, loss.starts[block + 1]):
            for k in range(width):
                tangents[1 + k] = scales[row] * inputs[row * width + k]
            _add_mixed(loss.plan, w, units, spread(0.0), out, row - loss.starts[begin], stride)


@kernel
def _lanes(units: Array) -> tuple[Any, ...]:
    values, slopes, tangents = as_lanes(units[0]), as_lanes(units[1]), as_lanes(units[2])
    return values, slopes, tangents, as_lanes(units[3]), as_lanes(units[4])


@kernel
def _add_plain(plan: Indices, units: Any, factor: Any, out: Any, at: int, stride: int) -> None:
    """Add the derivative of ``factor·y`` by each weight p to ``out[at + p·stride]``.

    ``_add_mixed`` would give the same, but makes a fit to energies alone about 40% slower.
    """
    values, slopes, _, _, _ = units
    for layer in range(len(plan)):
        start, stop = plan[layer, 1], plan[layer, 1] + plan[layer, 2]
        for i in range(stop + 1, stop + 1 + plan[layer, 3]):
            slope = factor * slopes[i]
            for k in range(start, stop):
                out[at] += slope * values[k]
                at += stride


@kernel
def _add_mixed(
    plan: Indices, w: Array, units: Any, factor: Any, out: Any, at: int, stride: int
) -> None:
    """The same for ``factor·y + ẏ``, along the tangents of the inputs."""
    values, slopes, tangents, bends, adjoints = units
    for layer in range(len(plan) - 1):
        for i in up(plan, w, layer, tangents):
            # tanh″ = −2 tanh · tanh′
            bends[i] = -2.0 * values[i] * tangents[i] * slopes[i]
            tangents[i] *= 1.0 - values[i] * values[i]
    adjoints[output_unit(plan)] = factor
    for layer in range(len(plan) - 1, 0, -1):
        for i in down(plan, w, layer, adjoints):
            adjoints[i] = adjoints[i] * (1.0 - values[i] * values[i]) + bends[i]
    for layer in range(len(plan)):
        start, stop = plan[layer, 1], plan[layer, 1] + plan[layer, 2]
        for i in range(stop + 1, stop + 1 + plan[layer, 3]):
            adjoint = adjoints[i]
            slope = slopes[i]
            for k in range(start, stop):
                out[at] += adjoint * values[k] + slope * tangents[k]
                at += stride
