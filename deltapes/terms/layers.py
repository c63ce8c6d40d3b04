"""Sweeps through the layers ``a′ = tanh(W·[1, a])``, with a frame in each SIMD lane.

All weights lie in one flat array, matrix after matrix, each with its biases in the first column.
All units lie in one array of lanes: 1 and the inputs, 1 and the first hidden layer, and so on to
the output, which is linear and last. A *plan* has a row for each matrix: its first weight, the
first unit that it reads, and its numbers of columns and rows.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.simd import Number, Numbers, spread, tanh


def make_plan(sizes: Sequence[int]) -> Indices:
    """Return the plan of a network with these numbers of inputs, hidden units and outputs."""
    plan = []
    weight = unit = 0
    for before, after in pairwise(sizes):
        plan.append((weight, unit, 1 + before, after))
        weight += (1 + before) * after
        unit += 1 + before
    return np.array(plan, dtype=np.intp)


def matrices(plan: Indices, weights: Array) -> list[Array]:
    """Return each layer's matrix, as a view of the flat weights."""
    return [
        weights[first : first + rows * columns].reshape(rows, columns)
        for first, _, columns, rows in plan
    ]


def initial_weights(plan: Indices, random: np.random.Generator) -> Array:
    """Return zero biases, and weights uniform in ``±√(6 / (inputs + outputs))``.

    That keeps the variance alike from layer to layer (Glorot and Bengio, 2010).
    """
    weights = np.zeros(plan[:, 2] @ plan[:, 3])
    for matrix in matrices(plan, weights):
        slopes = matrix[:, 1:]
        bound = np.sqrt(6 / sum(slopes.shape))
        slopes[:] = random.uniform(-bound, bound, slopes.shape)
    return weights


@kernel
def output_unit(plan: Indices) -> int:
    """Return the place of the output among the units."""
    return plan[-1, 1] + plan[-1, 2] + 1


@kernel
def _product(
    w: Array, first: int, step: int, across: int, units: Numbers, read: range, written: range
) -> None:
    """Set unit i of ``written`` to Σ w[first + i·step + k·across] · unit k of ``read``.

    Four sums go at once, so that each unit is read once for them all. With unsigned indices,
    numba leaves out its test for negative ones.
    """
    i = written.start
    stride = np.uintp(step)
    while i + 4 <= written.stop:
        s0 = s1 = s2 = s3 = spread(0.0)
        p = np.uintp(first)
        for k in read:
            unit = units[k]
            q = p + stride + stride
            s0, s1 = s0 + w[p] * unit, s1 + w[p + stride] * unit
            s2, s3 = s2 + w[q] * unit, s3 + w[q + stride] * unit
            p += np.uintp(across)
        units[i], units[i + 1], units[i + 2], units[i + 3] = s0, s1, s2, s3
        i += 4
        first += 4 * step
    for j in range(i, written.stop):
        # Two sums take turns, so that neither waits for its last addition.
        this = that = spread(0.0)
        p = np.uintp(first)
        for k in read:
            this, that = that, this + w[p] * units[k]
            p += np.uintp(across)
        units[j] = this + that
        first += step


@kernel
def up(plan: Indices, w: Array, layer: int, units: Numbers) -> range:
    """Multiply a layer's units by its matrix; return the units that this sets."""
    first, start, columns, rows = plan[layer, 0], plan[layer, 1], plan[layer, 2], plan[layer, 3]
    above = range(start + columns + 1, start + columns + 1 + rows)
    _product(w, first, columns, 1, units, range(start, start + columns), above)
    return above


@kernel
def down(plan: Indices, w: Array, layer: int, units: Numbers) -> range:
    """The same with the transposed matrix, without its biases."""
    first, start, columns, rows = plan[layer, 0], plan[layer, 1], plan[layer, 2], plan[layer, 3]
    below = range(start + 1, start + columns)
    _product(w, first + 1, 1, columns, units, range(below.stop + 1, below.stop + 1 + rows), below)
    return below


@kernel
def forward(plan: Indices, w: Array, values: Numbers) -> Number:
    """Fill the values of the units from those of the inputs, and return the output y."""
    for layer in range(len(plan)):
        values[plan[layer, 1]] = spread(1.0)
        above = up(plan, w, layer, values)
        if layer < len(plan) - 1:
            for i in above:
                values[i] = tanh(values[i])
    return values[output_unit(plan)]


@kernel
def backward(plan: Indices, w: Array, values: Numbers, slopes: Numbers, to_inputs: bool) -> None:
    """Fill each unit's slope: ∂y/∂z by its sum z before the tanh, and ∂y/∂x for an input."""
    slopes[output_unit(plan)] = spread(1.0)
    for layer in range(len(plan) - 1, 0, -1):
        for i in down(plan, w, layer, slopes):
            slopes[i] *= 1.0 - values[i] * values[i]
    if to_inputs:
        down(plan, w, 0, slopes)
