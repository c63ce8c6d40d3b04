"""The design matrix: each term of a basis, and its derivatives along chosen directions.

The derivatives pass through the program beside the values, which is forward-mode automatic
differentiation (Griewank and Walther, Evaluating Derivatives, 2008).
"""

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import borrowing, in_parallel, kernel
from deltapes.basis.kernels import forward
from deltapes.basis.monomials import Basis
from deltapes.basis.program import Program, compile_basis
from deltapes.basis.variables import Variables, set_tangents


def design_matrix(basis: Basis, variables: Variables, positions: Array, directions: Array) -> Array:
    """Return each term's value and slopes, as (terms, frames, 1 + directions).

    Parameters
    ----------
    positions : (frames, atoms, 3), Å
    directions : (frames, directions, atoms, 3), Å
    """
    program, products = compile_basis(basis, variables)
    frames, count, atoms, _ = directions.shape
    x = np.ascontiguousarray(positions, np.float64).reshape(frames, 3 * atoms)
    steps = np.ascontiguousarray(directions, np.float64).reshape(frames, count, 3 * atoms)
    design = np.zeros((len(basis), frames, 1 + count))

    def fill(part: slice) -> None:
        _fill(program, products, x[part], steps[part], design, part.start)

    in_parallel(fill, frames, grain=8)
    return design


def term_values(basis: Basis, variables: Variables, positions: Array) -> Array:
    """Return each term's value, as (terms, frames)."""
    no_directions = np.empty((len(positions), 0, *positions.shape[1:]))
    return design_matrix(basis, variables, positions, no_directions)[:, :, 0]


@kernel
def _fill(
    program: Program, products: Indices, x: Array, directions: Array, design: Array, first: int
) -> None:
    """Add the rows of flat geometries x to the design matrix, from the frame ``first`` on."""
    count = directions.shape[1]
    nodes, slopes = np.empty(program.size), np.empty(program.size)
    tangents = np.empty((program.size, count))
    for frame in range(len(x)):
        forward(program, x[frame], nodes, slopes)
        if count:
            _differentiate(program, x[frame], nodes, slopes, directions[frame], tangents)
        for p in range(len(products)):
            term, a, b = products[p, 0], products[p, 1], products[p, 2]
            left, right = nodes[a], nodes[b]
            row = np.uintp(first + frame)
            design[term, row, 0] += left * right
            for d in range(count):
                design[term, row, 1 + d] += left * tangents[b, d] + right * tangents[a, d]


@borrowing
def _differentiate(
    program: Program, x: Array, nodes: Array, slopes: Array, directions: Array, tangents: Array
) -> None:
    """Set the derivatives (nodes, directions) of all nodes."""
    tangents.fill(0.0)
    for d in range(len(directions)):
        set_tangents(program.variables, x, slopes, directions[d], tangents[:, d])
    steps = program.steps
    for s in range(len(steps)):
        t, a, b = steps[s, 0], steps[s, 1], steps[s, 2]
        left, right = nodes[a], nodes[b]
        for d in range(len(directions)):
            tangents[t, d] += left * tangents[b, d] + right * tangents[a, d]
