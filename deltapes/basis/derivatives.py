"""Derivatives of every node along chosen directions: the design matrix."""

import math

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import in_parallel, kernel
from deltapes.basis.kernels import variable
from deltapes.basis.program import Program
from deltapes.molecule.neighbours import squared_distance


def design_matrix(
    program: Program, products: Indices, positions: Array, directions: Array, scales: Array
) -> Array:
    """Return each term's value and slopes, as (terms, frames, 1 + directions).

    Parameters
    ----------
    directions : (frames, directions, atoms, 3)
    scales : (frames,), a factor on the values alone
    """
    out = np.zeros((products[-1, 0] + 1, len(positions), 1 + directions.shape[1]))

    def work(part: slice) -> None:
        start, stop, _ = part.indices(len(positions))
        _fill_design(program, products, positions, directions, scales, out, start, stop)

    in_parallel(work, len(positions), grain=8)
    return out


def term_values(program: Program, products: Indices, positions: Array) -> Array:
    """Return each term's value, as (terms, frames)."""
    none = np.empty((len(positions), 0, *positions.shape[1:]))
    return design_matrix(program, products, positions, none, np.ones(len(positions)))[:, :, 0]


@kernel
def _fill_design(
    program: Program,
    products: Indices,
    positions: Array,
    directions: Array,
    scales: Array,
    out: Array,
    start: int,
    stop: int,
) -> None:
    for frame in range(start, stop):
        duals = _duals(program, positions[frame], directions[frame])
        for p in range(len(products)):
            term, a, b = products[p, 0], products[p, 1], products[p, 2]
            left, right = duals[a, 0], duals[b, 0]
            out[term, frame, 0] += scales[frame] * left * right
            for d in range(1, duals.shape[1]):
                out[term, frame, d] += left * duals[b, d] + right * duals[a, d]


@kernel
def _duals(program: Program, x: Array, directions: Array) -> Array:
    """Return (nodes, 1 + directions): each node's value, and its slope along each direction."""
    pairs, morse, steps, _, size = program
    duals = np.zeros((size, 1 + len(directions)))
    duals[0, 0] = 1.0
    for v in range(len(pairs)):
        i, j = pairs[v, 0], pairs[v, 1]
        r = math.sqrt(squared_distance(x, i, j))
        duals[1 + v, 0], slope = variable(r, morse[v, 0], morse[v, 1], morse[v, 2])
        for k in range(3):
            along = slope * (x[i, k] - x[j, k])
            for d in range(len(directions)):
                duals[1 + v, 1 + d] += along * (directions[d, i, k] - directions[d, j, k])
    for s in range(len(steps)):
        t, a, b = steps[s, 0], steps[s, 1], steps[s, 2]
        left, right = duals[a, 0], duals[b, 0]
        duals[t, 0] += left * right
        for d in range(1, duals.shape[1]):
            duals[t, d] += left * duals[b, d] + right * duals[a, d]
    return duals
