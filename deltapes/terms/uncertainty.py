"""The uncertainty of a linear fit, from a few draws of its coefficients' covariance.

``deviations`` is the σ of one energy against a new label. ``draws`` are smooth random surfaces,
which give the error bar of anything that is derived from many energies.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.storable import Storable

#: Labels that a posterior has chosen for some answers leave so many times the error that it claims.
SELF_ASSURANCE = 1.5


@dataclass(frozen=True, eq=False)
class Uncertainty(Storable, stored_as="Committee"):
    """``σ = scale · √(spread² + floor²)``, where the spread is the rms of the members' energies.

    A member is a random deviation of the coefficients, drawn from their posterior. A few of them
    stand in for the whole covariance, which would take gigabytes.

    The scale also answers for the labels' own scatter, which moves no derived quantity. Error bars
    of those take ``smooth_scale`` in its place, where there is one.

    What the terms cannot express, and the prior does not foresee, moves derived quantities too. It
    is drawn as a random function of the distances (the model discrepancy of Kennedy and O'Hagan,
    2001). Its size, the ``roughness``, is the σ of a typical frame that the fit has not seen.
    """

    members: Array
    floor: float
    scale: float
    smooth_scale: float | None = None
    roughness: float = 0.0

    @classmethod
    def calibrated(cls, members: Array, spreads: Array, errors: Array) -> Self:
        """Choose the likeliest floor, and the scale that puts 95% of held-out errors within 2σ."""
        floors = (np.median(spreads) + 1e-100) * 2.0 ** np.arange(-3, 7)
        shapes = np.hypot(spreads, floors[:, None])
        # The errors have long tails, so their likelihood is Laplace's.
        ratios = np.abs(errors) / shapes
        best = np.argmin(np.log(ratios.mean(axis=1) + 1e-300) + np.log(shapes).mean(axis=1))
        scale = _covering_scale(ratios[best])
        roughness = scale * float(np.median(shapes[best]))
        return cls(members, float(floors[best]), scale, None, roughness)

    @classmethod
    def of_mixture(cls, members: Array, spreads: Array, errors: Array, noise: float) -> Self:
        """Take a posterior at its word, unless the held-out errors show that it is too narrow."""
        shapes = np.hypot(spreads, noise)
        scale = max(_covering_scale(np.abs(errors) / shapes), 1.0)
        return cls(members, noise, scale, None, scale * float(np.median(shapes))).widened(1.0)

    def widened(self, factor: float) -> Self:
        """Return the uncertainty of a learned prior, whose errors are so many times these."""
        scale = factor * self.scale
        return replace(
            self,
            scale=scale,
            # Derived quantities get error bars from the members, widened by no more than this.
            smooth_scale=float(np.clip(scale, 1, 4)),
            roughness=factor * self.roughness,
        )

    def of_complete_terms(self, has_few_rows: bool) -> Self:
        """Return that of terms which leave out only the noise. Many rows average even that away."""
        return replace(self, roughness=self.scale * self.floor if has_few_rows else 0.0)

    def of_chosen_labels(self) -> Self:
        """Return that of a fit to smooth labels, which it has chosen itself. They need no waves."""
        smooth_scale = SELF_ASSURANCE * (self.smooth_scale or self.scale)
        return replace(self, smooth_scale=smooth_scale, roughness=0.0)

    def draws(self, values: Array, variables: Array, classes: Indices) -> Array:
        """Return (frames, members): smooth errors, whose squares sum to a variance.

        Parameters
        ----------
        values : (terms, frames), those of the terms
        variables : (frames, pairs), of zero mean and unit deviation
        classes : (pairs,), alike for pairs that the symmetry exchanges
        """
        count = len(self.members)
        expressed = (self.smooth_scale or self.scale) * (self.members @ values).T
        if self.roughness:
            expressed += self.roughness * _random_functions(variables, classes, count)
        return expressed / count**0.5

    def deviations(self, values: Array) -> Array:
        """Return σ for frames on which the terms have these values (terms, frames)."""
        return self.scale * np.hypot(spread(self.members @ values), self.floor)


def _covering_scale(ratios: Array) -> float:
    """Return the scale that puts 95% of errors within 2σ, given their ratios to an unscaled σ."""
    return float(np.quantile(ratios, 0.95, method="weibull")) / 2


def _random_functions(variables: Array, classes: Indices, count: int) -> Array:
    """Return (frames, count): sums of a wave in each variable, of about unit variance.

    They are random Fourier features (Rahimi and Recht, 2007), the same every time.
    """
    rng = np.random.default_rng(0)
    shape = classes.max() + 1, count
    # They bend as fast as polynomials of degree 2 to 5, whose wavenumber in a variable of unit
    # deviation is the root of the degree.
    wavenumbers = np.sqrt(rng.uniform(2, 5, shape))[classes]
    phases = rng.uniform(0, 2 * np.pi, shape)[classes]
    waves = np.cos(variables[:, :, None] * wavenumbers + phases)
    return waves.sum(axis=1) * (2 / len(classes)) ** 0.5


def spread(energies: Array) -> Array:
    """Return the rms over the members of their energies (members, frames)."""
    return np.sqrt(np.mean(energies**2, axis=0))


def member_count(terms: int) -> int:
    """Return as many members as keep a model file small."""
    return int(np.clip(2**18 // terms, 16, 64))
