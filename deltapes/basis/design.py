"""Derivatives in forward mode: the design matrix of a basis, and a polynomial's Hessians.

A derivative along a direction, or *tangent*, passes through the program beside each value (Griewank
and Walther, Evaluating Derivatives, 2008). The tangents of the terms are a fit's rows, and those of
the forces are the Hessian's (Pearlmutter, Neural Computation 6, 147, 1994).
"""

from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import flattened, in_lanes, new_work
from deltapes.backends.jit import borrowing, in_parallel, kernel
from deltapes.backends.routines import Routine
from deltapes.backends.simd import LANES, Numbers, as_lanes, spread
from deltapes.basis.forms import in_a_batch
from deltapes.basis.kernels import Tables, backward, forward, polynomial_block, set_terms
from deltapes.basis.monomials import Basis
from deltapes.basis.program import Program, compile_basis
from deltapes.basis.variables import Variables, add_curvatures, set_tangents

#: The forces and the activity, for a routine that has neither.
_NO_MORE = np.empty((0, 0, 3)), np.empty(0, np.int8)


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
    in_parallel(
        lambda part: _fill(program, products, x[part], steps[part], design, part.start), frames, 8
    )
    return design


def term_values(basis: Basis, variables: Variables, positions: Array) -> Array:
    """Return each term's value, as (terms, frames)."""
    program, products = compile_basis(basis, variables)
    x = np.ascontiguousarray(positions, np.float64)
    values = np.zeros((len(basis), len(x)))
    Routine(_add_values, (program, products, len(basis))).run(x, values.ravel(), *_NO_MORE)
    return values


@kernel
def _add_values(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    """The terms' values are the energies of as many polynomials."""
    tables = box.tables
    in_lanes(_values_block, tables, new_work(2, tables[0].size), positions, energies, forces)


@borrowing
def _values_block(
    tables: tuple, x: Numbers, values: Numbers, forces: Numbers, work: Array, wants_forces: bool
) -> None:
    program, products, terms = tables
    nodes = as_lanes(work[0])
    forward(program, x, nodes, as_lanes(work[1]))
    set_terms(products, nodes, values, terms)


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


@kernel
def add_hessians(tables: Tables, positions: Array, hessians: Array) -> None:
    """Write the Hessians (frames, 3N, 3N) of frames (frames, atoms, 3) into zeros.

    ``∇²V = Σ ∇z ∂²V/∂z∂z′ ∇z′ + Σ ∂V/∂z ∇²z``. The first sum goes along eight axes at a time, with
    the same geometry in all lanes, and the variables themselves give the second.
    """
    size = 3 * positions.shape[1]
    work = new_work(5, tables.program.size)
    vectors = new_work(2, size)
    x, pulls = as_lanes(vectors[0]), as_lanes(vectors[1])
    for frame in range(len(positions)):
        geometry = flattened(positions)[frame]
        hessian = hessians[frame]
        for k in range(size):
            x[k] = pulls[k] = spread(geometry[k])
        polynomial_block(tables, x, as_lanes(work[3]), pulls, work, np.True_)
        for first in range(0, size - 3, LANES):
            _along(tables, x, work, first, vectors[1])
            for lane in range(min(LANES, size - 3 - first)):
                for k in range(size):
                    hessian[first + lane, k] = -vectors[1, k, lane]
        # A translation changes nothing, which gives the last atom's rows.
        for row in range(size - 3):
            for k in range(size):
                hessian[size - 3 + row % 3, k] -= hessian[row, k]
        add_curvatures(tables.program.variables, geometry, work[2, :, 0], work[1, :, 0], hessian)
        for row in range(size):
            for k in range(row):
                hessian[row, k] = hessian[k, row] = (hessian[row, k] + hessian[k, row]) / 2


@borrowing
def _along(tables: Tables, x: Numbers, work: Array, first: int, of_forces: Array) -> None:
    """Differentiate the forces by the coordinates from ``first`` on, with each ∇z held fixed.

    The work holds the nodes, their adjoints and their slopes, and has room for two more arrays.
    """
    program = tables.program
    nodes, adjoints, slopes = as_lanes(work[0]), as_lanes(work[1]), as_lanes(work[2])
    tangents, sums, axes = as_lanes(work[3]), as_lanes(work[4]), as_lanes(of_forces)
    for n in range(program.size):
        tangents[n] = sums[n] = spread(0.0)
    # The room for the forces first holds the axes.
    for k in range(len(of_forces)):
        for lane in range(LANES):
            of_forces[k, lane] = k == first + lane
    set_tangents(program.variables, x, slopes, axes, tangents)
    for k in range(len(of_forces)):
        axes[k] = spread(0.0)
    steps = program.steps
    for s in range(len(steps)):
        t, a, b = steps[s, 0], steps[s, 1], steps[s, 2]
        left, right = tangents[a], tangents[b]
        tangents[t] += nodes[a] * right + left * nodes[b]
        sums[a] += adjoints[t] * right
        sums[b] += adjoints[t] * left
    in_a_batch(tables.symmetric, tangents, sums, np.True_)
    backward(program, x, nodes, slopes, sums, axes)
