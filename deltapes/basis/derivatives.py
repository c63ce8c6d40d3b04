"""MOVED."""

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.design import _fill
from deltapes.basis.program import Program


def design_matrix(
    program: Program, products: Indices, positions: Array, directions: Array, scales: Array
) -> Array:
    frames, count, atoms, _ = directions.shape
    x = np.ascontiguousarray(positions, np.float64).reshape(frames, 3 * atoms)
    steps = np.ascontiguousarray(directions, np.float64).reshape(frames, count, 3 * atoms)
    design = np.zeros((products[-1, 0] + 1, frames, 1 + count))
    _fill(program, products, x, steps, design, 0)
    design[:, :, 0] *= scales
    return design


def term_values(program: Program, products: Indices, positions: Array) -> Array:
    none = np.empty((len(positions), 0, *positions.shape[1:]))
    return design_matrix(program, products, positions, none, np.ones(len(positions)))[:, :, 0]
