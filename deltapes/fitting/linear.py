"""A polynomial's fit, as a linear problem."""

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.derivatives import design_matrix, term_values
from deltapes.basis.monomials import Basis
from deltapes.basis.program import compile_basis
from deltapes.basis.variables import Variables
from deltapes.data.dataset import Dataset
from deltapes.fitting import least_squares
from deltapes.molecule.geometry import internal_directions
from deltapes.units import BOHR


def linear_problem(
    basis: Basis,
    variables: Variables,
    data: Dataset,
    offset: float,
    energy_weights: Array,
    force_weights: Array,
) -> least_squares.Problem:
    """Return the rows of the fit: each frame's energy, and its slope along internal directions.

    The ridge's penalty grows tenfold with each degree, to 1 at the highest, and spares the
    constant.
    """
    program, products = compile_basis(basis, variables)
    energy_scales = np.sqrt(energy_weights)

    def rows(frames: Indices) -> tuple[Array, Array]:
        positions = data.positions[frames]
        targets = (energy_scales[frames] * (data.energies[frames] - offset))[:, None]
        directions = slope_directions(data[frames], force_weights[frames])
        if data.forces is not None:
            slopes = -np.einsum("fdak,fak->fd", directions, np.nan_to_num(data.forces[frames]))
            targets = np.hstack([targets, slopes])
        design = design_matrix(program, products, positions, directions, energy_scales[frames])
        return design.reshape(len(basis), -1), targets.ravel()

    def energies(frames: Indices) -> tuple[Array, Array]:
        values = term_values(program, products, data.positions[frames])
        return values, data.energies[frames] - offset

    degrees = basis.degrees
    penalties = np.where(degrees > 0, 10.0 ** (degrees - degrees.max()), 0)
    row_counts = np.where(data.has_forces & (force_weights > 0), 3 * len(data.numbers) - 4, 1)
    return least_squares.Problem(rows, row_counts, penalties, energies)


def slope_directions(data: Dataset, force_weights: Array) -> Array:
    """Return the weighted directions (frames, directions, atoms, 3) of the force rows."""
    scales = BOHR * np.sqrt(force_weights) * data.has_forces
    if not scales.any():
        return np.empty((len(data), 0, *data.shape[1:]))
    return internal_directions(data.positions) * scales[:, None, None, None]
