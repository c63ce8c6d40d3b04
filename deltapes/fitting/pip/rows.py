"""A polynomial's fit, as a linear problem."""

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.derivatives import design_matrix
from deltapes.basis.monomials import Basis
from deltapes.basis.program import compile_basis
from deltapes.basis.variables import Variables
from deltapes.data.dataset import Dataset
from deltapes.fitting.linear.problem import Problem
from deltapes.molecule.geometry import freedoms, internal_directions
from deltapes.units import BOHR


def polynomial_problem(basis: Basis, variables: Variables, data: Dataset) -> Problem:
    """Return the rows of a fit: each frame's energy, and its slope along internal directions."""
    program, products = compile_basis(basis, variables)

    def rows(frames: Indices) -> tuple[Array, Array]:
        directions, labels = directions_and_labels(data[frames])
        ones = np.ones(len(frames))
        return design_matrix(program, products, data.positions[frames], directions, ones), labels

    return Problem(rows, widths(data), len(basis))


def widths(data: Dataset) -> Indices:
    """Return how many rows each frame has."""
    return 1 + data.has_forces * freedoms(data.positions)


def directions_and_labels(data: Dataset) -> tuple[Array, Array]:
    """Return steps of 1 bohr (frames, slopes, atoms, 3), and the labels (frames, 1 + slopes).

    The frames must have the same width.
    """
    if data.forces is None:
        return np.empty((len(data), 0, *data.shape[1:])), data.energies[:, None]
    directions = BOHR * internal_directions(data.positions)
    slopes = -np.einsum("fdak,fak->fd", directions, data.forces)
    return directions, np.column_stack([data.energies, slopes])
