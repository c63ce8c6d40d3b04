"""Hessians of a fitted polynomial, as the derivatives of its forces along eight axes at a time."""

import numpy as np

from deltapes.arrays import Array
from deltapes.backends.jit import kernel
from deltapes.backends.simd import LANES, aligned_zeros, as_lanes, spread
from deltapes.basis.kernels import backward, bilinear, sweep
from deltapes.basis.program import Form, Program
from deltapes.molecule.neighbours import squared_distance


@kernel
def add_hessians(program: Program, form: Form, x: Array, hessians: Array) -> None:
    """Write the Hessians (frames, 3N, 3N) of frames (frames, atoms, 3) into zeros."""
    size = 3 * x.shape[1]
    work = aligned_zeros(program.size), aligned_zeros(program.size), aligned_zeros(size)
    for frame in range(len(x)):
        flat, hessian = x[frame].ravel(), hessians[frame]
        _, nodes, adjoints, slopes = sweep(program, form, flat, np.zeros(size))
        for first in range(0, size - 3, LANES):
            _along(program, form, flat, nodes, adjoints, slopes, first, *work)
            for lane in range(min(LANES, size - 3 - first)):
                for k in range(size):
                    hessian[first + lane, k] = -work[2][k, lane]
        # A translation changes nothing, which gives the last atom's rows.
        for row in range(size - 3):
            for k in range(size):
                hessian[size - 3 + row % 3, k] -= hessian[row, k]
        _add_curvatures(program, x[frame], adjoints, slopes, hessian)
        for row in range(size):
            for k in range(row):
                hessian[row, k] = hessian[k, row] = (hessian[row, k] + hessian[k, row]) / 2


@kernel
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
    """Differentiate the sweeps by the coordinates from ``first`` on, with the slopes held fixed."""
    pairs, _, steps, _, _ = program
    tangents, sums, zero = as_lanes(of_nodes), as_lanes(of_adjoints), spread(0.0)
    for n in range(len(of_nodes)):
        tangents[n] = sums[n] = zero
    for k in range(len(of_forces)):
        as_lanes(of_forces)[k] = zero
    for v in range(len(pairs)):
        for k in range(3):
            i, j = 3 * np.intp(pairs[v, 0]) + k, 3 * np.intp(pairs[v, 1]) + k
            for own, other in ((i, j), (j, i)):
                if first <= own < first + LANES:
                    of_nodes[1 + v, own - first] = slopes[v] * (x[own] - x[other])
    for s in range(len(steps)):
        t, a, b = steps[s, 0], steps[s, 1], steps[s, 2]
        left, right = tangents[a], tangents[b]
        tangents[t] += nodes[a] * right + left * nodes[b]
        sums[a] += adjoints[t] * right
        sums[b] += adjoints[t] * left
    bilinear(form, tangents, sums)
    backward(program, x, nodes, slopes, sums, as_lanes(of_forces), zero)


@kernel
def _add_curvatures(
    program: Program, x: Array, adjoints: Array, slopes: Array, hessian: Array
) -> None:
    """Add each variable's own Hessian ``z″ uuᵀ + z′ (1 − uuᵀ) / r``, in which z″ = k z′."""
    for v in range(len(program.pairs)):
        i, j = np.intp(program.pairs[v, 0]), np.intp(program.pairs[v, 1])
        square, across = squared_distance(x, i, j), adjoints[1 + v] * slopes[v]
        along = across * (program.morse[v, 0] * np.sqrt(square) - 1) / square
        for a in range(3):
            for b in range(3):
                entry = along * (x[i, a] - x[j, a]) * (x[i, b] - x[j, b]) + across * (a == b)
                for own, other in ((i, j), (j, i)):
                    hessian[3 * own + a, 3 * own + b] += entry
                    hessian[3 * own + a, 3 * other + b] -= entry
