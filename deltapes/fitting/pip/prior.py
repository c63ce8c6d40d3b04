"""What a fit has learned of its terms and its noise, kept for choosing the next frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deltapes.arrays import Array
from deltapes.basis.monomials import Basis, some_of
from deltapes.basis.variables import Variables
from deltapes.fitting.linear.noise import Levels
from deltapes.fitting.pip.training import Training
from deltapes.fitting.pip.traits import log_mean_squares
from deltapes.storable import Storable

#: So many of the most important terms are kept.
KEPT = 1500


@dataclass(frozen=True, eq=False)
class Prior(Storable):
    """Orbit sums with the variances of their coefficients, and the noise of the labels."""

    sums: Basis
    variables: Variables
    variances: Array
    noise: Levels

    @classmethod
    def of(cls, training: Training, sums: Basis, morse_range: float, theta: Array | None) -> Self:
        """Return the prior of this θ or, without one, the usual prior."""
        bayes = training.bayes(sums, morse_range)
        of_prior, of_noise = bayes.split(bayes.usual if theta is None else theta)
        variances = bayes.prior(of_prior)
        importance = np.log(variances) + log_mean_squares(sums.leaders, sums.sizes)
        kept = np.union1d(0, np.argsort(-importance)[:KEPT])
        noise = training.noise.levels(of_noise, forces=training.data.forces is not None)
        return cls(some_of(sums, kept), training.variables(morse_range), variances[kept], noise)
