"""Hessians of a fitted polynomial, as the derivatives of its forces along eight axes at a time.

``∇²V = Σ ∇z ∂²V/∂z∂z′ ∇z′ + Σ ∂V/∂z ∇²z``. The first sum is forward mode over reverse mode
(Pearlmutter, Neural Computation 6, 147, 1994), and the variables themselves give the second.
"""

import numpy as np

from deltapes.arrays import Array
from deltapes.backends.coordinates import flattened
from deltapes.backends.jit import borrowing, kernel
from deltapes.backends.simd import LANES, aligned_zeros, as_lanes, spread
from deltapes.basis.kernels import backward, bilinear, sweep
from deltapes.basis.program import Form, Program
from deltapes.basis.variables import add_curvatures, set_tangents


@kernel
def add_hessians(program: Program, form: Form, positions: Array, hessians: Array) -> None:
    """Write the Hessians (frames, 3N, 3N) of frames (frames, atoms, 3) into zeros."""
    size = 3 * positions.shape[1]
    work = aligned_zeros(program.size), aligned_zeros(program.size), aligned_zeros(size)
    geometries = flattened(positions)
    forces = np.zeros(size)
    for frame in range(len(positions)):
        x = geometries[frame]
        hessian = hessians[frame]
        _, nodes, adjoints, slopes = sweep(program, form, x, forces)
        for first in range(0, size - 3, LANES):
            _along(program, form, x, nodes, adjoints, slopes, first, *work)
            for lane in range(min(LANES, size - 3 - first)):
                for k in range(size):
                    hessian[first + lane, k] = -work[2][k, lane]
        # A translation changes nothing, which gives the last atom's rows.
        for row in range(size - 3):
            for k in range(size):
                hessian[size - 3 + row % 3, k] -= hessian[row, k]
        add_curvatures(program.variables, x, slopes, adjoints, hessian)
        for row in range(size):
            for k in range(row):
                hessian[row, k] = hessian[k, row] = (hessian[row, k] + hessian[k, row]) / 2


@borrowing
def _along(
    program: Program,
    form: Form,
    x: Array,
    nodes: Array,
    adjoints: Array,
    slopes: Array,
    first: int,
    of_nodes: Array,
    of_adjoints: Array,
    of_forces: Array,
) -> None:
    """Differentiate the sweeps by the coordinates from ``first`` on, with each ∇z held fixed."""
    tangents, sums, axes = as_lanes(of_nodes), as_lanes(of_adjoints), as_lanes(of_forces)
    for n in range(program.size):
        tangents[n] = sums[n] = spread(0.0)
    # The room for the forces first holds the axes.
    of_forces.fill(0.0)
    for lane in range(min(LANES, len(x) - first)):
        of_forces[first + lane, lane] = 1.0
    set_tangents(program.variables, x, slopes, axes, tangents)
    of_forces.fill(0.0)
    steps = program.steps
    for s in range(len(steps)):
        t, a, b = steps[s, 0], steps[s, 1], steps[s, 2]
        left, right = tangents[a], tangents[b]
        tangents[t] += nodes[a] * right + left * nodes[b]
        sums[a] += adjoints[t] * right
        sums[b] += adjoints[t] * left
    bilinear(form, tangents, sums)
    backward(program, x, nodes, slopes, sums, as_lanes(of_forces))
