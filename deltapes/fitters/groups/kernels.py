"""The polynomials of all groups in one call, with eight groups of a kind in the SIMD lanes."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.fitters.pip.kernels import energy_block, force_block
from deltapes.fitters.pip.polynomial import Polynomial
from deltapes.fitters.pip.program import Form, Program, bilinear_form, compile_basis
from deltapes.jit import kernel
from deltapes.simd import LANES, aligned_zeros


def pack(polynomials: Iterable[Polynomial]) -> tuple[Any, ...]:
    """Return where each polynomial's tables start, its number of nodes, and the joined tables."""
    rows, sizes = [], []
    for each in polynomials:
        program, products = compile_basis(each.basis, each.variables)
        rows.append((*program[:3], *bilinear_form(products, each.coefficients, 0.0)[:5]))
        sizes.append(program.size)
    lengths = np.array([list(map(len, row)) for row in rows])
    starts = np.vstack([0 * lengths[0], lengths.cumsum(axis=0)])
    return starts, np.array(sizes), *map(np.concatenate, zip(*rows, strict=True))


@kernel
def _unpack(packed: Any, kind: int) -> tuple[Program, Form]:
    starts, sizes, pairs, morse, steps, panels, lefts, tiles, places, entries = packed
    a, b = starts[kind], starts[kind + 1]
    program = Program(pairs[a[0] : b[0]], morse[a[1] : b[1]], steps[a[2] : b[2]], sizes[kind])
    dense = panels[a[3] : b[3]], lefts[a[4] : b[4]], tiles[a[5] : b[5]]
    return program, Form(*dense, places[a[6] : b[6]], entries[a[7] : b[7]], 0.0)


@kernel
def add_groups(
    packed: Any,
    runs: Indices,
    members: Indices,
    x: Array,
    shares: Array,
    weights: Array,
    forces: Array,
) -> None:
    """Add each group's energy to its atoms' ``shares`` (frames, atoms), in equal parts.

    Parameters
    ----------
    runs : the rows (kind, size, start, stop): where each kind's groups lie in the flat ``members``
    weights, forces : the forces, unless they are empty, gain those of ``Σ weights·shares``.
        Empty weights are all 1
    """
    most = packed[1].max()
    nodes, adjoints, slopes = aligned_zeros(most), aligned_zeros(most), aligned_zeros(most)
    block, pulls, sums = aligned_zeros(12), aligned_zeros(12), aligned_zeros(1)
    for run in range(len(runs)):
        size, first, stop = runs[run, 1], runs[run, 2], runs[run, 3]
        program, form = _unpack(packed, runs[run, 0])
        own_adjoints, part = adjoints[: program.size], 1 / size
        for frame in range(len(x)):
            for start in range(first, stop, LANES * size):
                for lane in range(LANES):
                    group = min(start + lane * size, stop - size)
                    for place in range(size):
                        atom = members[group + place]
                        for c in range(3):
                            block[3 * place + c, lane] = x[frame, atom, c]
                if len(forces):
                    force_block(program, form, block, nodes, slopes, sums, own_adjoints, pulls)
                else:
                    energy_block(program, form, block, nodes, slopes, sums)
                for lane in range(min(LANES, (stop - start) // size)):
                    group, weight = start + lane * size, 0.0 if len(weights) else 1.0
                    for place in range(size if len(weights) else 0):
                        weight += part * weights[frame, members[group + place]]
                    for place in range(size):
                        atom = members[group + place]
                        shares[frame, atom] += part * sums[0, lane]
                        for c in range(3 if len(forces) else 0):
                            forces[frame, atom, c] += weight * pulls[3 * place + c, lane]


@kernel
def add_columns(own: Array, columns: Indices, design: Array) -> None:
    """Add (terms, frames, columns of all groups) to those ``columns`` of (terms, frames, all)."""
    for term in range(len(own)):
        for frame in range(own.shape[1]):
            for k in range(len(columns)):
                design[term, frame, columns[k]] += own[term, frame, k]
