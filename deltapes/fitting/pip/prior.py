"""What a fit has learned of its terms and its noise, and so what a new frame would teach it.

Given those, the posterior covariance of the coefficients depends on the geometries and not on their
labels. So a frame's worth is known before it is labelled.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deltapes.arrays import Array
from deltapes.basis.design import design_matrix, term_values
from deltapes.basis.monomials import Basis, some_of
from deltapes.basis.variables import Variables
from deltapes.data.dataset import Dataset
from deltapes.fitting.linear.fit import Labels
from deltapes.fitting.linear.noise import SLOPES, NoiseLevels
from deltapes.fitting.linear.polynomials import Polynomials, polynomial_design
from deltapes.fitting.linear.posterior import Primal
from deltapes.fitting.linear.traits import log_mean_squares
from deltapes.memory import require_memory
from deltapes.molecule.geometry import internal_directions
from deltapes.molecule.molecule import Molecule
from deltapes.storable import Storable
from deltapes.units import BOHR


@dataclass(frozen=True, eq=False)
class Prior(Storable):
    """Orbit sums with the variances of their coefficients, and the noise of the labels."""

    sums: Basis
    variables: Variables
    variances: Array
    noise: NoiseLevels

    @classmethod
    def of(
        cls, polynomials: Polynomials, sums: Basis, morse_range: float, theta: Array | None = None
    ) -> Self:
        """Return the prior of this θ or, without one, the usual prior."""
        bayes = polynomials.bayes(sums, morse_range)
        theta = bayes.usual if theta is None else theta
        variances = bayes.prior(bayes.split(theta)[0])
        importance = np.log(variances) + log_mean_squares(sums.leaders, sums.sizes)
        # The constant and the most important terms are kept, so that choosing frames stays quick.
        kept = np.union1d(0, np.argsort(-importance)[:1500])
        noise = bayes.noise_levels(theta)
        return cls(some_of(sums, kept), polynomials.variables(morse_range), variances[kept], noise)

    def information(
        self, molecule: Molecule, positions: Array, size: int, forces: bool, *, plain: bool
    ) -> tuple[Array, Array]:
        """Return a model's ``_information``. The first ``size`` frames are the pool."""
        terms = len(self.sums)
        width = positions[0].size if forces else 1
        require_memory(
            8 * terms * (3 * size * width + 3 * terms),
            f"choosing among {size:,} frames for {terms:,} terms",
            "take a smaller pool or a lower degree",
        )
        # A plain fit leans on no prior, so the usual one must count for little.
        scale = 1e-3 if plain else 1.0
        energy_noise = scale * self.noise.energy
        slope_noise = scale * (self.noise.slope or SLOPES * self.noise.energy)

        labels = blank(molecule, positions, None if forces else 0)
        problem = labels.problem(polynomial_design(self.sums, self.variables), terms)
        known = problem[np.arange(size, len(positions))]
        fit = Primal(
            known, self.variances, np.where(known.is_slope, slope_noise, energy_noise) ** 2
        )

        directions = BOHR / slope_noise * internal_directions(positions[:size])
        if not forces:
            directions = directions[:, :0]
        rows = design_matrix(self.sums, self.variables, positions[:size], directions)
        rows[:, :, 0] /= energy_noise
        rows = fit.whitened(rows.reshape(terms, -1)).T.reshape(size, -1, terms)
        # Labelled frames stay among the targets, so that their regions keep their weight.
        return rows, fit.whitened(term_values(self.sums, self.variables, positions)).T


def blank(molecule: Molecule, positions: Array, force_weight: float | None) -> Labels:
    """Return stand-ins of unit spread, for frames that have no labels yet."""
    ones = np.ones(len(positions))
    forces = None if force_weight == 0 else np.zeros(positions.shape)
    data = Dataset(molecule.numbers, positions, ones, forces)
    return Labels.of([data], ones, np.zeros(len(positions)), force_weight)
