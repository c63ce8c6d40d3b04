"""Energies and forces of a fitted polynomial.

A forward sweep fills the nodes, the bilinear form gives the energy and its derivatives by the
nodes (their adjoints), and a backward sweep carries those to the atoms. The sweeps are written
once: their numbers are floats for one geometry, and lanes of eight geometries for a batch.
"""

import math
from typing import Any

import numpy as np

from deltapes.arrays import Array
from deltapes.backends.jit import kernel
from deltapes.backends.simd import LANES, aligned_zeros, as_lanes, load, spread, total
from deltapes.basis.program import Form, Program


@kernel
def variable(r: Any, rate: float, scale: float, shift: float) -> Any:
    """Return a variable z at the distance r, and (dz/dr) / r."""
    if rate < 0:
        y = scale * math.exp(rate * r)
        slope = rate * y / r
    else:
        y, slope = scale * r, scale / r
    return y + shift, slope


@kernel
def forward(program: Program, x: Any, nodes: Any, slopes: Any, zero: Any) -> None:
    """Fill the nodes from coordinates x, and each variable's slope (dz/dr) / r."""
    _distances(program, x, slopes)
    morse = program.morse
    for v in range(len(program.pairs)):
        nodes[1 + v], slopes[v] = variable(slopes[v], morse[v, 0], morse[v, 1], morse[v, 2])
    _multiply(program, nodes, zero)


@kernel
def _distances(program: Program, x: Any, distances: Any) -> None:
    for v in range(len(program.pairs)):
        i, j = 3 * program.pairs[v, 0], 3 * program.pairs[v, 1]
        dx, dy, dz = x[i] - x[j], x[i + 1] - x[j + 1], x[i + 2] - x[j + 2]
        distances[v] = math.sqrt(dx * dx + dy * dy + dz * dz)


@kernel
def _multiply(program: Program, nodes: Any, zero: Any) -> None:
    pairs, _, steps, runs, size = program
    nodes[0] = zero + 1.0
    for n in range(1 + len(pairs), size):
        nodes[n] = zero
    for run in range(len(runs)):
        left = nodes[runs[run, 0]]
        for s in range(runs[run, 1], runs[run, 2]):
            nodes[steps[s, 0]] += left * nodes[steps[s, 2]]


@kernel
def backward(
    program: Program, x: Any, nodes: Any, slopes: Any, adjoints: Any, forces: Any, zero: Any
) -> None:
    """Carry the adjoints down to the variables, and add the forces."""
    pairs, _, steps, runs, _ = program
    for back in range(len(runs)):
        run = np.uintp(len(runs) - 1 - back)
        left, this, that = nodes[runs[run, 0]], zero, zero
        for s in range(runs[run, 1], runs[run, 2]):
            adjoint, b = adjoints[steps[s, 0]], steps[s, 2]
            # Two sums take turns, so that neither waits for its last addition.
            this, that = that, this + adjoint * nodes[b]
            adjoints[b] += adjoint * left
        adjoints[runs[run, 0]] += this + that
    for v in range(len(pairs)):
        i, j = 3 * pairs[v, 0], 3 * pairs[v, 1]
        slope = adjoints[1 + v] * slopes[v]
        for k in range(3):
            push = slope * (x[i + k] - x[j + k])
            forces[i + k] -= push
            forces[j + k] += push


@kernel
def bilinear(form: Form, nodes: Any, adjoints: Any) -> Any:
    """Return the form's value for lanes of nodes, and add to the adjoints unless they are None."""
    return _dense_batch(form, nodes, adjoints) + _sparse(form, nodes, adjoints, spread(0.0))


@kernel
def _sparse(form: Form, nodes: Any, adjoints: Any, zero: Any) -> Any:
    """The same for the lone entries, with each row's node and its adjoint held in registers."""
    rows, rights, entries, energy = form.rows, form.rights, form.entries, zero
    for row in range(len(rows)):
        left, this, that = nodes[rows[row, 0]], zero, zero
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
def _dense_batch(form: Form, nodes: Any, adjoints: Any) -> Any:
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
    panels, lefts, tiles = form.panels, form.lefts, form.tiles
    energy = zero = spread(0.0)
    t = np.uintp(0)
    for panel in range(len(panels)):
        b, end = panels[panel, 0], np.uintp(panels[panel, 1])
        right = load(nodes, b)
        this, that = zero, zero
        while t < end:
            tile = load(tiles, LANES * np.intp(t))
            this, that = that, this + tile * nodes[lefts[t]]
            adjoints[lefts[t]] += total(tile * right)
            t += np.uintp(1)
        as_lanes(adjoints)[b // LANES] += this + that
        energy += (this + that) * right
    return total(energy)


@kernel
def _dense_plain(form: Form, nodes: Array, adjoints: Array) -> float:
    """The tiles in exported code. They are four wide, and so fit any processor's registers."""
    panels, lefts, c = form.panels, form.lefts, form.tiles
    energy, start = 0.0, 0
    for panel in range(len(panels)):
        b = panels[panel, 0]
        n0, n1, n2, n3 = nodes[b], nodes[b + 1], nodes[b + 2], nodes[b + 3]
        s0 = s1 = s2 = s3 = 0.0
        for t in range(start, panels[panel, 1]):
            a, c0, c1, c2, c3 = lefts[t], c[t, 0], c[t, 1], c[t, 2], c[t, 3]
            left = nodes[a]
            s0, s1, s2, s3 = s0 + c0 * left, s1 + c1 * left, s2 + c2 * left, s3 + c3 * left
            adjoints[a] += (c0 * n0 + c1 * n1) + (c2 * n2 + c3 * n3)
        energy += s0 * n0 + s1 * n1 + s2 * n2 + s3 * n3
        for k, adjoint in enumerate((s0, s1, s2, s3)):
            adjoints[b + k] += adjoint
        start = panels[panel, 1]
    return energy


@kernel
def sweep(program: Program, form: Form, x: Array, forces: Array) -> tuple[Any, ...]:
    """Add one geometry's flat forces; return its energy, nodes, adjoints and slopes."""
    blocks, size = -(-len(program.pairs) // LANES), program.size
    work, width = aligned_zeros(2 * (size // LANES + blocks)).reshape(-1), LANES * blocks
    slopes, values = work[:width], work[width : 2 * width]
    nodes, adjoints = work[2 * width : 2 * width + size], work[2 * width + size :]
    # The exponentials of eight variables go at once. They share one transform.
    _distances(program, x, slopes)
    for k in range(blocks):
        lanes = variable(as_lanes(slopes)[k], program.morse[0, 0], 1.0, 0.0)
        as_lanes(values)[k], as_lanes(slopes)[k] = lanes
    for v in range(len(program.pairs)):
        nodes[1 + v] = program.morse[v, 1] * values[v] + program.morse[v, 2]
        slopes[v] *= program.morse[v, 1]
    _multiply(program, nodes, 0.0)
    energy = _dense_single(form, nodes, adjoints) + _sparse(form, nodes, adjoints, 0.0)
    backward(program, x, nodes, slopes, adjoints, forces, 0.0)
    return energy + form.offset, nodes, adjoints, slopes


def plain_sweep(program: Program, form: Form, x: Array, energies: Array, forces: Array) -> None:
    """``sweep`` without lanes, which exported code does not have."""
    nodes, adjoints = np.zeros(program.size), np.zeros(program.size)
    forward(program, x, nodes, slopes := np.zeros(len(program.pairs)), 0.0)
    energy = _dense_plain(form, nodes, adjoints) + _sparse(form, nodes, adjoints, 0.0)
    energies[0] = energy + form.offset
    backward(program, x, nodes, slopes, adjoints, forces, 0.0)


@kernel
def add_singly(box: Any, x: Array, energies: Array, forces: Array) -> None:
    """Add the energies and forces of frames (frames, atoms, 3), one at a time."""
    for frame in range(len(x)):
        energies[frame] += sweep(*box.tables, x[frame].ravel(), forces[frame].ravel())[0]


@kernel
def add_batch(program: Program, form: Form, x: Array, energies: Array, forces: Any) -> None:
    """Add the energies, and the forces unless they are None, eight frames at a time."""
    coordinates = 3 * x.shape[1]
    flat = x.reshape(-1, coordinates)
    block, block_forces = aligned_zeros(coordinates), aligned_zeros(coordinates)
    nodes, adjoints = aligned_zeros(program.size), aligned_zeros(program.size)
    slopes, sums = aligned_zeros(len(program.pairs)), aligned_zeros(1)
    for start in range(0, len(x), LANES):
        count = min(LANES, len(x) - start)
        for lane in range(LANES):
            for k in range(coordinates):
                block[k, lane] = flat[start + min(lane, count - 1), k]
        if forces is None:
            energy_block(program, form, block, nodes, slopes, sums)
        else:
            force_block(program, form, block, nodes, slopes, sums, adjoints, block_forces)
            flat_forces = forces.reshape(-1, coordinates)
            for lane in range(count):
                for k in range(coordinates):
                    flat_forces[start + lane, k] += block_forces[k, lane]
        for lane in range(count):
            energies[start + lane] += sums[0, lane] + form.offset


@kernel
def energy_block(
    program: Program, form: Form, x: Array, nodes: Array, slopes: Array, energies: Array
) -> None:
    values, zero = as_lanes(nodes), spread(0.0)
    forward(program, as_lanes(x), values, as_lanes(slopes), zero)
    as_lanes(energies)[0] = bilinear(form, values, None)


@kernel
def force_block(
    program: Program,
    form: Form,
    x: Array,
    nodes: Array,
    slopes: Array,
    energies: Array,
    adjoints: Array,
    forces: Array,
) -> None:
    values, sums, zero = as_lanes(nodes), as_lanes(adjoints), spread(0.0)
    for n in range(len(adjoints)):
        sums[n] = zero
    for k in range(len(forces)):
        as_lanes(forces)[k] = zero
    forward(program, as_lanes(x), values, as_lanes(slopes), zero)
    as_lanes(energies)[0] = bilinear(form, values, sums)
    backward(program, as_lanes(x), values, as_lanes(slopes), sums, as_lanes(forces), zero)
