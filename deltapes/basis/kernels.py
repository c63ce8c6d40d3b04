"""Energies and forces of a fitted polynomial, by reverse-mode automatic differentiation.

A forward sweep fills the nodes, the bilinear form gives the energy and its derivatives by the
nodes (their adjoints), and a backward sweep carries those to the atoms (Griewank and Walther,
Evaluating Derivatives, 2008). The sweeps are written once: their numbers are floats for one
geometry, and lanes of eight geometries for a batch.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import in_lanes, new_work
from deltapes.backends.jit import borrowing, inlined, kernel
from deltapes.backends.routines import opened
from deltapes.backends.simd import (
    LANES,
    Number,
    Numbers,
    aligned,
    as_lanes,
    spread,
    zero_like,
)
from deltapes.basis.forms import Form, in_a_batch, singly
from deltapes.basis.program import Program
from deltapes.basis.variables import add_forces, set_values


class Tables(NamedTuple):
    """A polynomial, as its kernels take it.

    Attributes
    ----------
    half, symmetric : the matrix C, and ``C + Cᵀ``
    parts : boxes with the C of others in the same nodes, whose energies follow this one's
    """

    program: Program
    half: Form
    symmetric: Form
    parts: Any


@borrowing
def forward(program: Program, x: Numbers, nodes: Numbers, slopes: Numbers) -> None:
    """Fill the nodes, and the slopes that the variables keep, from coordinates x."""
    variables, steps, runs, size = program
    for n in range(size):
        nodes[n] = zero_like(x[0])
    nodes[0] += 1.0
    set_values(variables, x, nodes, slopes)
    for run in range(len(runs)):
        left = nodes[runs[run, 0]]
        for s in range(runs[run, 1], runs[run, 2]):
            nodes[steps[s, 0]] += left * nodes[steps[s, 2]]


@borrowing
def backward(
    program: Program,
    x: Numbers,
    nodes: Numbers,
    slopes: Numbers,
    adjoints: Numbers,
    forces: Numbers,
) -> None:
    """Carry the adjoints down to the variables, and add the forces."""
    variables, steps, runs, _ = program
    for back in range(len(runs)):
        run = np.uintp(len(runs) - 1 - back)
        left = nodes[runs[run, 0]]
        this = that = zero_like(adjoints[0])
        for s in range(runs[run, 1], runs[run, 2]):
            adjoint = adjoints[steps[s, 0]]
            b = steps[s, 2]
            # Two sums take turns, so that neither waits for its last addition.
            this, that = that, this + adjoint * nodes[b]
            adjoints[b] += adjoint * left
        adjoints[runs[run, 0]] += this + that
    add_forces(variables, x, slopes, adjoints, forces)


@inlined
def _evaluated(
    value_of: Callable[..., Number],
    tables: Tables,
    x: Numbers,
    energies: Numbers,
    forces: Numbers,
    work: tuple[Numbers, Numbers, Numbers],
    wants_forces: bool,
) -> None:
    program, half, symmetric, parts = tables
    nodes, adjoints, slopes = work
    forward(program, x, nodes, slopes)
    if wants_forces:
        for n in range(program.size):
            adjoints[n] = zero_like(x[0])
    own = symmetric if wants_forces else half
    for part in range(1 + len(parts)):
        form = own if part == 0 else opened(parts[part - 1], half)
        energies[part] = value_of(form, nodes, adjoints, wants_forces and part == 0)
    if wants_forces:
        backward(program, x, nodes, slopes, adjoints, forces)


@borrowing
def set_terms(products: Indices, nodes: Numbers, values: Numbers, terms: int) -> None:
    """Set the value of each term in a block: the sum of its products of two nodes."""
    for term in range(terms):
        values[term] = spread(0.0)
    for p in range(len(products)):
        values[products[p, 0]] += nodes[products[p, 1]] * nodes[products[p, 2]]


@borrowing
def polynomial_block(
    tables: Tables, x: Numbers, energies: Numbers, forces: Numbers, work: Array, wants_forces: bool
) -> None:
    """Set the energies of a block, and add its forces if they are wanted."""
    lanes = as_lanes(work[0]), as_lanes(work[1]), as_lanes(work[2])
    _evaluated(in_a_batch, tables, x, energies, forces, lanes, wants_forces)


@kernel
def add_batch(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    """Add the energies, one polynomial after another, and any forces of the first."""
    tables = box.tables
    in_lanes(polynomial_block, tables, new_work(3, tables[0].size), positions, energies, forces)


@kernel
def add_singly(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    """The same for one frame, which would leave seven lanes idle."""
    tables = box.tables
    rows = aligned(3 * tables.program.size // LANES).reshape(3, -1)
    work = rows[0], rows[1], rows[2]
    _evaluated(singly, tables, positions.ravel(), energies, forces.ravel(), work, len(forces) > 0)
