"""The normal equations ``AᵀA c = Aᵀb`` of a weighted problem, summed over blocks of its rows.

Forces along a frame's internal directions give the same sums as those along its atoms' axes. In a
large molecule most terms leave any one atom alone, so that atom's rows need only the others. That
cuts the work by the square of their share.
"""

import numpy as np
from scipy.linalg import blas

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.fitting.linear.problem import Block, Problem
from deltapes.progress import progress


def normal_equations(problem: Problem, noise: Array) -> tuple[Array, Array]:
    """Return the matrix's lower triangle, in Fortran's order, and the right side."""
    matrix = np.zeros((problem.terms, problem.terms), order="F")
    moments = np.zeros(problem.terms)
    touching = problem.terms_on_atoms
    summed = problem if touching is None else problem.by_atom
    assert summed is not None
    with progress(None, "fitting", total=len(problem.widths), unit="frame") as bar:
        for block in summed.blocks():
            # All slopes of a frame have one noise.
            kinds = np.minimum(np.arange(block.rows.shape[1]), 1)
            rows = block.rows if touching is None else problem.starts[block.frames, None] + kinds
            scales = noise[rows] ** -0.5
            moments += block.design @ (block.labels * scales.ravel() ** 2)
            if touching is None:
                _add_products(matrix, block.design * scales.ravel())
            else:
                _add_by_atom(matrix, block, scales, touching)
            bar.update(len(block.frames))
            del block
    return matrix, moments


def _add_products(matrix: Array, design: Array) -> None:
    blas.dsyrk(1.0, design.T, beta=1.0, c=matrix, trans=1, lower=1, overwrite_c=1)


def _add_by_atom(matrix: Array, block: Block, scales: Array, touching: list[Indices]) -> None:
    design = block.design.reshape(len(matrix), *scales.shape)
    _add_products(matrix, design[:, :, 0] * scales[:, 0])
    for atom, terms in enumerate(touching if scales.shape[1] > 1 else []):
        axes = slice(1 + 3 * atom, 4 + 3 * atom)
        rows = (design[terms, :, axes] * scales[:, axes]).reshape(len(terms), -1)
        _add_among(matrix.T, terms, rows)


def _add_among(upper: Array, terms: Indices, rows: Array) -> None:
    """Add the products of some terms' rows, in strips that stay in the cache."""
    for start in range(0, len(terms), 128):
        _add_strip(upper, terms[start:], rows[start : start + 128] @ rows[start:].T)


@kernel
def _add_strip(upper: Array, terms: Indices, strip: Array) -> None:
    for i in range(len(strip)):
        row = upper[terms[i]]
        for j in range(i, len(terms)):
            row[terms[j]] += strip[i, j]
