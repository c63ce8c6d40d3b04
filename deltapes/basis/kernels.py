"""Energies and forces of a fitted polynomial, by reverse-mode automatic differentiation.

A forward sweep fills the nodes, the bilinear form gives the energy and its derivatives by the
nodes (their adjoints), and a backward sweep carries those to the atoms (Griewank and Walther,
Evaluating Derivatives, 2008). The sweeps are written once: their numbers are floats for one
geometry, and lanes of eight geometries for a batch. Only the dense tiles have a loop for each use,
since what fits in the registers differs.
"""

from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import in_lanes, new_work
from deltapes.backends.jit import borrowing, inlined, kernel
from deltapes.backends.simd import (
    LANES,
    Number,
    Numbers,
    aligned_zeros,
    as_lanes,
    spread,
    total,
    zero_like,
)
from deltapes.basis.program import Form, Program
from deltapes.basis.variables import add_forces, set_values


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
def bilinear(form: Form, nodes: Numbers, adjoints: Numbers) -> Number:
    """Return the form's value for lanes of nodes, and add to the adjoints unless they are None."""
    return _dense_batch(form, nodes, adjoints) + _sparse(form, nodes, adjoints) + form.offset


@kernel
def _sparse(form: Form, nodes: Numbers, adjoints: Numbers) -> Number:
    """The same for the lone entries, with each row's node and its adjoint held in registers."""
    rows, rights, entries = form.rows, form.rights, form.entries
    energy = zero = zero_like(nodes[0])
    for row in range(len(rows)):
        left = nodes[rows[row, 0]]
        this = that = zero
        for e in range(rows[row, 1], rows[row, 2]):
            b, entry = rights[e], entries[e]
            this, that = that, this + entry * nodes[b]
            if adjoints is not None:
                adjoints[b] += entry * left
        energy += left * (this + that)
        if adjoints is not None:
            adjoints[rows[row, 0]] += this + that
    return energy


@kernel
def _dense_batch(form: Form, nodes: Numbers, adjoints: Numbers) -> Number:
    """The same for the tiles, with a panel's nodes and their adjoints held in registers."""
    panels, lefts, c = form.panels, form.lefts, form.tiles
    energy = zero = spread(0.0)
    t = np.uintp(0)
    for panel in range(len(panels)):
        b, end = panels[panel, 0], np.uintp(panels[panel, 1])
        n0, n1, n2, n3 = nodes[b], nodes[b + 1], nodes[b + 2], nodes[b + 3]
        n4, n5, n6, n7 = nodes[b + 4], nodes[b + 5], nodes[b + 6], nodes[b + 7]
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = zero
        while t < end:
            left = nodes[lefts[t]]
            c0, c1, c2, c3 = c[t, 0], c[t, 1], c[t, 2], c[t, 3]
            c4, c5, c6, c7 = c[t, 4], c[t, 5], c[t, 6], c[t, 7]
            s0, s1, s2, s3 = s0 + c0 * left, s1 + c1 * left, s2 + c2 * left, s3 + c3 * left
            s4, s5, s6, s7 = s4 + c4 * left, s5 + c5 * left, s6 + c6 * left, s7 + c7 * left
            if adjoints is not None:
                adjoints[lefts[t]] += (
                    c0 * n0 + c1 * n1 + c2 * n2 + c3 * n3 + c4 * n4 + c5 * n5 + c6 * n6 + c7 * n7
                )
            t += np.uintp(1)
        energy += s0 * n0 + s1 * n1 + s2 * n2 + s3 * n3 + s4 * n4 + s5 * n5 + s6 * n6 + s7 * n7
        if adjoints is not None:
            for k, adjoint in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                adjoints[b + k] += adjoint
    return energy


@kernel
def _dense_single(form: Form, nodes: Array, adjoints: Array) -> float:
    """The tiles for one geometry, with a tile's terms in the lanes."""
    panels, lefts, tiles = form.panels, form.lefts, as_lanes(form.tiles)
    energy = zero = spread(0.0)
    t = np.uintp(0)
    for panel in range(len(panels)):
        b, end = panels[panel, 0], np.uintp(panels[panel, 1])
        right = as_lanes(nodes)[b // LANES]
        this = that = zero
        while t < end:
            tile = tiles[t]
            this, that = that, this + tile * nodes[lefts[t]]
            adjoints[lefts[t]] += total(tile * right)
            t += np.uintp(1)
        as_lanes(adjoints)[b // LANES] += this + that
        energy += (this + that) * right
    return total(energy)


@kernel
def _dense_plain(form: Form, nodes: Array, adjoints: Array) -> float:
    """The tiles in exported code. They are four wide, and so fit any processor's registers.

    The loop for batches would give the same, but exported code is then up to 15% slower.
    """
    panels, lefts, c = form.panels, form.lefts, form.tiles
    energy = 0.0
    start = 0
    for panel in range(len(panels)):
        b = panels[panel, 0]
        n0, n1, n2, n3 = nodes[b], nodes[b + 1], nodes[b + 2], nodes[b + 3]
        s0 = s1 = s2 = s3 = 0.0
        for t in range(start, panels[panel, 1]):
            c0, c1, c2, c3 = c[t, 0], c[t, 1], c[t, 2], c[t, 3]
            a = lefts[t]
            left = nodes[a]
            s0, s1, s2, s3 = s0 + c0 * left, s1 + c1 * left, s2 + c2 * left, s3 + c3 * left
            adjoints[a] += (c0 * n0 + c1 * n1) + (c2 * n2 + c3 * n3)
        energy += s0 * n0 + s1 * n1 + s2 * n2 + s3 * n3
        for k, adjoint in enumerate((s0, s1, s2, s3)):
            adjoints[b + k] += adjoint
        start = panels[panel, 1]
    return energy


@kernel
def sweep(
    program: Program, form: Form, x: Array, forces: Array
) -> tuple[float, Array, Array, Array]:
    """Add one geometry's flat forces; return its energy, nodes, adjoints and slopes."""
    work = aligned_zeros(3 * program.size // LANES).reshape(3, program.size)
    nodes, adjoints, slopes = work[0], work[1], work[2]
    forward(program, x, nodes, slopes)
    energy = _dense_single(form, nodes, adjoints) + _sparse(form, nodes, adjoints)
    backward(program, x, nodes, slopes, adjoints, forces)
    return energy + form.offset, nodes, adjoints, slopes


def plain_sweep(program: Program, form: Form, x: Array, forces: Array) -> float:
    """``sweep`` without lanes, which exported code does not have."""
    nodes, adjoints, slopes = np.zeros(program.size), np.zeros(program.size), np.zeros(program.size)
    forward(program, x, nodes, slopes)
    energy = _dense_plain(form, nodes, adjoints) + _sparse(form, nodes, adjoints)
    backward(program, x, nodes, slopes, adjoints, forces)
    return energy + form.offset


@kernel
def add_singly(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    """Add the energies and forces of frames one at a time. The box holds a program and its form."""
    for frame in range(len(positions)):
        energies[frame] += sweep(*box.tables, positions[frame].ravel(), forces[frame].ravel())[0]


@kernel
def add_batch(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    """The same for eight frames at a time, where the forces may also be empty."""
    tables = box.tables
    in_lanes(polynomial_block, tables, new_work(3, tables[0].size), positions, energies, forces)


@borrowing
def polynomial_block(
    tables: tuple[Program, Form], x: Numbers, forces: Numbers, work: Array, wants_forces: bool
) -> Number:
    """Return the energies of a block, and add its forces if they are wanted."""
    program, form = tables
    nodes, adjoints, slopes = as_lanes(work[0]), as_lanes(work[1]), as_lanes(work[2])
    forward(program, x, nodes, slopes)
    if not wants_forces:
        return bilinear(form, nodes, None)
    for n in range(program.size):
        adjoints[n] = spread(0.0)
    energy = bilinear(form, nodes, adjoints)
    backward(program, x, nodes, slopes, adjoints, forces)
    return energy
