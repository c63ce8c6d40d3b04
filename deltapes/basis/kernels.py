"""Energies and forces of a fitted polynomial, by reverse-mode automatic differentiation.

A forward sweep fills the nodes, the bilinear form gives the energy and its derivatives by the
nodes (their adjoints), and a backward sweep carries those to the atoms (Griewank and Walther,
Evaluating Derivatives, 2008). The sweeps are written once: their numbers are floats for one
geometry, and lanes of eight geometries for a batch.
"""

from typing import Any, NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import flattened, in_lanes, new_work
from deltapes.backends.jit import borrowing, kernel
from deltapes.backends.routines import opened
from deltapes.backends.simd import (
    LANES,
    Number,
    Numbers,
    aligned,
    as_lanes,
    spread,
    total,
    zero_like,
)
from deltapes.basis.forms import Form, row_products, tile_products
from deltapes.basis.program import Program
from deltapes.basis.variables import add_forces, set_values


class Tables(NamedTuple):
    """A polynomial, as its kernels take it.

    Attributes
    ----------
    half, whole : the matrix C, and ``C + Cᵀ``
    parts : boxes with the C of others in the same nodes, whose energies follow this one's
    """

    program: Program
    half: Form
    whole: Form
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


@borrowing
def bilinear(form: Form, nodes: Numbers, sums: Numbers, keeps: bool) -> Number:
    """Return ``nodes·matrix·nodes`` in lanes; if it ``keeps``, add ``matrix·nodes`` to sums."""
    of_tiles = tile_products(form.tiles, nodes, sums, keeps)
    return of_tiles + row_products(form.lone, form.lone.entries, nodes, nodes, sums, keeps)


@borrowing
def _bilinear_singly(form: Form, nodes: Array, sums: Array, keeps: bool) -> float:
    """The same for one geometry, with a tile's entries in the lanes."""
    tiles = as_lanes(form.tiles.entries)
    of_tiles = row_products(form.tiles, tiles, nodes, as_lanes(nodes), as_lanes(sums), keeps)
    return total(of_tiles) + row_products(form.lone, form.lone.entries, nodes, nodes, sums, keeps)


@borrowing
def polynomial_block(
    tables: Tables, x: Numbers, energies: Numbers, forces: Numbers, work: Array, wants_forces: bool
) -> None:
    """Set the energies of a block, and add its forces if they are wanted."""
    program, half, whole, parts = tables
    nodes, adjoints, slopes = as_lanes(work[0]), as_lanes(work[1]), as_lanes(work[2])
    forward(program, x, nodes, slopes)
    for part in range(len(parts)):
        form = opened(parts[part], half)
        energies[1 + part] = bilinear(form, nodes, adjoints, np.False_) + form.offset
    if wants_forces:
        for n in range(program.size):
            adjoints[n] = spread(0.0)
        energies[0] = 0.5 * bilinear(whole, nodes, adjoints, np.True_) + whole.offset
        backward(program, x, nodes, slopes, adjoints, forces)
    else:
        energies[0] = bilinear(half, nodes, adjoints, np.False_) + half.offset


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
    program, half, whole, parts = box.tables
    work = aligned(3 * program.size // LANES).reshape(3, program.size)
    nodes, adjoints, slopes = work[0], work[1], work[2]
    x = flattened(positions)[0]
    forward(program, x, nodes, slopes)
    for part in range(len(parts)):
        form = opened(parts[part], half)
        energies[1 + part] += _bilinear_singly(form, nodes, adjoints, np.False_) + form.offset
    if len(forces):
        for n in range(program.size):
            adjoints[n] = 0.0
        energies[0] += 0.5 * _bilinear_singly(whole, nodes, adjoints, np.True_) + whole.offset
        backward(program, x, nodes, slopes, adjoints, flattened(forces)[0])
    else:
        energies[0] += _bilinear_singly(half, nodes, adjoints, np.False_) + half.offset
