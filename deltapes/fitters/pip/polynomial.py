"""A fitted polynomial, ``V = offset + Σ c·p(z)``, and its linear fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.data.dataset import Dataset
from deltapes.fitters import least_squares
from deltapes.fitters.pip import kernels
from deltapes.fitters.pip.basis import Basis
from deltapes.fitters.pip.derivatives import design_matrix, hessian_parts, term_values
from deltapes.fitters.pip.program import Form, Program, bilinear_form, compile_basis
from deltapes.fitters.pip.variables import Variables
from deltapes.jit import bind
from deltapes.molecule.geometry import internal_directions, pair_hessian
from deltapes.terms import Term
from deltapes.units import BOHR


@dataclass(frozen=True, eq=False)
class Polynomial(Term):
    """A basis and its coefficients. The offset stands apart, as it may dwarf all the rest."""

    basis: Basis
    variables: Variables
    coefficients: Array
    offset: float

    @cached_property
    def _tables(self) -> tuple[Program, Form, Indices]:
        program, products = compile_basis(self.basis, self.variables)
        return program, bilinear_form(products, self.coefficients, self.offset), products

    @cached_property
    def _add_singly(self) -> Callable[[Array, Array, Array], None]:
        frames = np.empty((0, 0, 3))
        return bind(kernels.add_singly, self._tables[:2], (frames, np.empty(0), frames))

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        if len(positions) > 1:
            kernels.add_batch(*self._tables[:2], positions, energies, forces)
        else:
            self._add_singly(positions, energies, 0 * positions if forces is None else forces)

    def compute_hessian(self, numbers: Indices, positions: Array) -> Array:
        positions, variables = np.array(positions, order="C"), self.variables
        jacobian, weighted, adjoints = hessian_parts(*self._tables, self.coefficients, positions)
        lengths = np.linalg.norm(np.subtract(*positions[variables.pairs.T]), axis=1)
        rate = -1 / variables.morse_range
        slopes = adjoints * rate * np.exp(rate * lengths) / variables.deviation
        half = jacobian.T @ weighted
        return half + half.T + pair_hessian(positions, variables.pairs, slopes, rate * slopes)

    def term_values(self, positions: Array) -> Array:
        """Return the value of each term on each frame, (terms, frames)."""
        program, _, products = self._tables
        return term_values(program, products, positions)

    def __repr__(self) -> str:
        return f"<polynomial of {len(self.basis):,} terms>"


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
