"""The residuals of a network, and their derivatives by its weights.

A force residual is the change ẏ of the output along a direction. Its gradient takes two more
sweeps than an energy's: the inputs' tangents go up, and the adjoints of ``factor·y + ẏ`` come
down. Both are linear in the direction, so one pair of sweeps serves all of a frame's residuals.
"""

from typing import Any, NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.simd import LANES, aligned_zeros, as_lanes, spread, tanh, total
from deltapes.terms.layers import backward, down, forward, output_unit, up


class Rows(NamedTuple):
    """Blocks of LANES frames. A block's first row is for energies, and any others for slopes.

    A residual is ``scale · prediction − target``.

    Attributes
    ----------
    starts : (blocks + 1,), each block's first row
    inputs : (rows · inputs, LANES), the values of the inputs, or their slopes
    scales, targets : (rows, LANES)
    """

    starts: Indices
    inputs: Array
    scales: Array
    targets: Array


@kernel
def new_work(plan: Indices) -> Array:
    """Return room for the units' values, slopes, tangents, bends and adjoints."""
    return aligned_zeros(5 * (output_unit(plan) + 1)).reshape(5, -1, LANES)


@kernel
def sweep(
    plan: Indices, w: Array, rows: Rows, work: Array, residuals: Array, sums: Array, pull: bool
) -> float:
    """Fill the residuals r and return |r|². With ``pull``, add Jᵀr to ``sums``, lane by lane."""
    if len(plan) == 2 and plan[0, 2] == 2:
        return _sweep_curve(w, rows, work, residuals, sums, pull)
    inputs, scales, targets = as_lanes(rows.inputs), as_lanes(rows.scales), as_lanes(rows.targets)
    units = _units(work)
    values, slopes, tangents, _, _ = units
    width, loss, out = plan[0, 2] - 1, spread(0.0), as_lanes(residuals)
    for block in range(len(rows.starts) - 1):
        first, stop = rows.starts[block], rows.starts[block + 1]
        for k in range(width):
            values[1 + k], tangents[1 + k] = inputs[first * width + k], spread(0.0)
        out[first] = scales[first] * forward(plan, w, values) - targets[first]
        loss += out[first] * out[first]
        if pull or stop > first + 1:
            backward(plan, w, values, slopes, stop > first + 1)
        for row in range(first + 1, stop):
            this = that = spread(0.0)
            for k in range(width):
                this, that = that, this + slopes[1 + k] * inputs[row * width + k]
            out[row] = scales[row] * (this + that) - targets[row]
            loss += out[row] * out[row]
            factor = scales[row] * out[row]
            for k in range(width):
                tangents[1 + k] += factor * inputs[row * width + k]
        if pull and stop > first + 1:
            _add_mixed(plan, w, units, scales[first] * out[first], as_lanes(sums), 0, 1)
        elif pull:
            _add_plain(plan, units, scales[first] * out[first], as_lanes(sums), 0, 1)
    return total(loss)


@kernel
def _sweep_curve(
    w: Array, rows: Rows, work: Array, residuals: Array, sums: Array, pull: bool
) -> float:
    """The same for ``y = c + Σ v·tanh(b + u·x)``, whose loops are too short to run apart."""
    inputs, scales, targets = as_lanes(rows.inputs), as_lanes(rows.scales), as_lanes(rows.targets)
    values, out, gradient = as_lanes(work), as_lanes(residuals), as_lanes(sums)
    hidden, loss = len(w) // 3, spread(0.0)
    for block in range(len(rows.starts) - 1):
        first, c = rows.starts[block], 2 * hidden
        x, y, slope, tangent = inputs[first], spread(w[c]), spread(0.0), spread(0.0)
        for i in range(hidden):
            values[i] = tanh(w[2 * i] + w[2 * i + 1] * x)
        for i in range(hidden):
            y += w[c + 1 + i] * values[i]
            slope += w[c + 1 + i] * w[2 * i + 1] * (1.0 - values[i] * values[i])
        out[first] = scales[first] * y - targets[first]
        loss += out[first] * out[first]
        for row in range(first + 1, rows.starts[block + 1]):
            out[row] = scales[row] * inputs[row] * slope - targets[row]
            loss += out[row] * out[row]
            tangent += scales[row] * inputs[row] * out[row]
        if pull:
            factor = scales[first] * out[first]
            gradient[c] += factor
            for i in range(hidden):
                a, along = values[i], w[2 * i + 1] * tangent
                flank = 1.0 - a * a
                by_sum = w[c + 1 + i] * flank
                adjoint = by_sum * (factor - 2.0 * a * along)
                gradient[2 * i] += adjoint
                gradient[2 * i + 1] += adjoint * x + by_sum * tangent
                gradient[c + 1 + i] += factor * a + flank * along
    return total(loss)


@kernel
def collect(sums: Array, gradient: Array) -> None:
    """Total each weight's lanes, and clear them for the next sweep."""
    lanes = as_lanes(sums)
    for p in range(len(gradient)):
        gradient[p], lanes[p] = total(lanes[p]), spread(0.0)


@kernel
def fill_jacobian(
    plan: Indices, w: Array, rows: Rows, work: Array, begin: int, end: int, jacobian: Array
) -> None:
    """Add the rows of the blocks from ``begin`` to ``end`` to zeros (weights, rows · LANES)."""
    inputs, scales, out = as_lanes(rows.inputs), as_lanes(rows.scales), as_lanes(jacobian)
    units = _units(work)
    values, slopes, tangents, _, _ = units
    width, stride = plan[0, 2] - 1, jacobian.shape[1] // LANES
    for block in range(begin, end):
        first, base = rows.starts[block], rows.starts[begin]
        for k in range(width):
            values[1 + k] = inputs[first * width + k]
        forward(plan, w, values)
        backward(plan, w, values, slopes, np.bool_(False))
        _add_plain(plan, units, scales[first], out, first - base, stride)
        for row in range(first + 1, rows.starts[block + 1]):
            for k in range(width):
                tangents[1 + k] = scales[row] * inputs[row * width + k]
            _add_mixed(plan, w, units, spread(0.0), out, row - base, stride)


@kernel
def _units(work: Array) -> Any:
    first, second, third = as_lanes(work[0]), as_lanes(work[1]), as_lanes(work[2])
    return first, second, third, as_lanes(work[3]), as_lanes(work[4])


@kernel
def _add_plain(plan: Indices, units: Any, factor: Any, out: Any, at: int, stride: int) -> None:
    """Add the derivative of ``factor·y`` by each weight p to ``out[at + p·stride]``."""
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
            adjoint, slope = adjoints[i], slopes[i]
            for k in range(start, stop):
                out[at] += adjoint * values[k] + slope * tangents[k]
                at += stride
