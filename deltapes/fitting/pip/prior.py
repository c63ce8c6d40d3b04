"""What a fit has learned of its terms and its noise, which another fit may borrow.

Given those, the posterior covariance of the coefficients depends on the geometries and not on their
labels. So a frame's worth is also known before it is labelled.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import logsumexp

from deltapes.arrays import Array
from deltapes.basis.design import design_matrix, term_values
from deltapes.basis.monomials import Basis, some_of
from deltapes.basis.variables import Variables
from deltapes.core.functional import Functional
from deltapes.data.dataset import Dataset
from deltapes.fitting.linear.fit import (
    LEARNING_ROWS,
    Features,
    Labels,
    Solution,
    first_theta,
    fit_linear,
    penalties,
)
from deltapes.fitting.linear.noise import SLOPES, NoiseLevels, Variances
from deltapes.fitting.linear.polynomials import Polynomials, polynomial_design
from deltapes.fitting.linear.posterior import Primal
from deltapes.fitting.linear.sharing import Sharing
from deltapes.fitting.linear.traits import log_mean_squares
from deltapes.memory import require_memory
from deltapes.molecule.geometry import internal_directions
from deltapes.molecule.molecule import Molecule
from deltapes.storable import Storable
from deltapes.units import BOHR

#: A prior keeps so many of a fit's terms, and chooses frames with so many, which is quick.
KEPT_TERMS, CHOOSING_TERMS = 8000, 1500
#: How far the log variances of a borrowed prior are expected to stray, for each power of a term.
STRAY = 0.3


@dataclass(frozen=True, eq=False, repr=False)
class Prior(Storable):
    """Orbit sums with the variances of their coefficients, and the noise of the labels.

    Attributes
    ----------
    variances : those of the terms, and then those of any means that they share
    molecule : the one whose atoms the variables take. Files before format 5 do not hold it
    noise_share : the noise to expect of new labels, over their spread, where more is known of it
        than their number tells
    """

    sums: Basis
    variables: Variables
    variances: Array
    noise: NoiseLevels
    sharing: Sharing | None = None
    molecule: Molecule | None = None
    noise_share: float | None = None

    @classmethod
    def of(
        cls, polynomials: Polynomials, sums: Basis, morse_range: float, theta: Array | None = None
    ) -> Self:
        """Return the prior of this θ or, without one, the usual prior."""
        features = polynomials.features(sums, morse_range)
        bayes = polynomials.labels.bayes(features)
        theta = bayes.usual if theta is None else theta
        whole = cls(
            sums,
            polynomials.variables(morse_range),
            bayes.prior(bayes.split(theta)[0]),
            bayes.noise_levels(theta),
            features.sharing,
            polynomials.molecule,
        )
        return whole.strongest(KEPT_TERMS)

    def strongest(self, count: int) -> Self:
        """Return the prior of the constant and the most important terms, so many in all."""
        kept = np.union1d(0, 1 + np.argsort(-self._importance[1:])[: count - 1])
        columns = kept
        sharing = None
        if self.sharing is not None:
            sharing, sets = self.sharing.among(kept)
            columns = np.append(kept, len(self.sums) + sets)
        sums = some_of(self.sums, kept)
        return replace(self, sums=sums, variances=self.variances[columns], sharing=sharing)

    def suits(self, molecule: Molecule) -> bool:
        """Return whether it is of a molecule with the same atoms, bonds and symmetry."""
        parts = "numbers", "graphs", "symmetry"
        own = self.molecule
        return own is not None and all(
            np.array_equal(vars(own)[p], vars(molecule)[p]) for p in parts
        )

    def fit(self, labels: Labels) -> tuple[Solution, Self]:
        """Fit its terms to other labels; return the solution, and the prior as they leave it."""
        features = self._features()
        if self.noise_share is not None:
            labels = replace(labels, noise=replace(labels.noise, share=self.noise_share))
        theta, _ = first_theta(features, labels, LEARNING_ROWS)
        solution = fit_linear(features, labels, theta)
        assert solution.theta is not None and solution.noise is not None
        bayes = labels.bayes(features)
        variances = bayes.prior(bayes.split(solution.theta)[0])
        return solution, replace(self, variances=variances, noise=solution.noise)

    def _features(self) -> Features:
        """Return the terms with their variances, of which a fit learns only a few traits anew."""
        base = np.log(self.variances) - logsumexp(self._importance[1:])
        # The constant is all but free.
        base[0] = 3.0
        prior = Variances(base, self._traits)
        design = polynomial_design(self.sums, self.variables)
        return Features(design, prior, penalties(self.sums.degrees), self.sharing, is_selected=True)

    def __repr__(self) -> str:
        return f"<prior of {len(self.sums):,} terms>"

    @property
    def _traits(self) -> Array:
        """A common scale, and how many powers each term has: of all variables, and of each form."""
        variables = self.variables
        sizes = map(len, (variables.pairs, variables.angles, variables.torsions, variables.triples))
        forms = np.append(np.repeat([0, 1, 2, 2], list(sizes)), -1)[self.sums.leaders]
        powers = (forms[..., None] == np.arange(3)).sum(axis=1)
        traits = STRAY * np.column_stack([powers.sum(axis=1) - 2, powers - powers.mean(axis=0)])
        if self.sharing is not None:
            traits = np.vstack([traits, self.sharing.means @ traits])
        return np.column_stack([np.full(len(traits), 3.0), traits])

    @property
    def _of_terms(self) -> Array:
        """The variance of each term's coefficient, with what its shared means add."""
        of_terms, of_sets = np.split(self.variances, [len(self.sums)])
        return of_terms if self.sharing is None else of_terms + of_sets @ self.sharing.matrix**2

    @property
    def _importance(self) -> Array:
        """The logarithm of the mean square that each term is expected to add to the surface."""
        sums = self.sums
        if self.variables.is_valence:
            return np.log(self._of_terms * sums.sizes)
        return np.log(self._of_terms) + log_mean_squares(sums.leaders, sums.sizes)

    def information(
        self,
        molecule: Molecule,
        positions: Array,
        size: int,
        forces: bool,
        answers: Functional | None,
        *,
        plain: bool,
    ) -> tuple[Array, Array]:
        """Return a model's ``_information``. The first ``size`` frames are the pool."""
        if len(self.sums) > CHOOSING_TERMS:
            fewer = self.strongest(CHOOSING_TERMS)
            return fewer.information(molecule, positions, size, forces, answers, plain=plain)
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
        factors = self.noise.factors(positions)
        noise = np.where(known.is_slope, slope_noise, energy_noise)
        fit = Primal(known, self._of_terms, (noise * factors[size:].repeat(known.widths)) ** 2)

        directions = BOHR / slope_noise * internal_directions(positions[:size])
        if not forces:
            directions = directions[:, :0]
        rows = design_matrix(self.sums, self.variables, positions[:size], directions)
        rows[:, :, 0] /= energy_noise
        rows /= factors[:size, None]
        rows = fit.whitened(rows.reshape(terms, -1)).T.reshape(size, -1, terms)
        values = partial(term_values, self.sums, self.variables)
        # Labelled frames stay among the targets, so that their regions keep their weight.
        targets = values(positions) if answers is None else answers(lambda x: values(x).T).T
        return rows, fit.whitened(targets).T


def blank(molecule: Molecule, positions: Array, force_weight: float | None) -> Labels:
    """Return stand-ins of unit spread, for frames that have no labels yet."""
    ones = np.ones(len(positions))
    forces = None if force_weight == 0 else np.zeros(positions.shape)
    data = Dataset(molecule.numbers, positions, ones, forces)
    return Labels.of([data], ones, np.zeros(len(positions)), force_weight)
