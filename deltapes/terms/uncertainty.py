"""The uncertainty of a linear fit, from a few draws of its coefficients' covariance."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deltapes.arrays import Array
from deltapes.storable import Storable


@dataclass(frozen=True, eq=False)
class Uncertainty(Storable, stored_as="Committee"):
    """``σ = scale · √(spread² + floor²)``, where the spread is the rms of the members' energies.

    A member is a random deviation of the coefficients, drawn from their posterior. A few of them
    stand in for the whole covariance, which would take gigabytes.

    The scale also answers for the labels' own scatter, which moves no derived quantity. Error bars
    of those take ``smooth_scale`` in its place, where there is one.
    """

    members: Array
    floor: float
    scale: float
    smooth_scale: float | None = None

    @classmethod
    def calibrated(cls, members: Array, spreads: Array, errors: Array) -> Self:
        """Choose the likeliest floor, and the scale that puts 95% of held-out errors within 2σ."""
        floors = (np.median(spreads) + 1e-100) * 2.0 ** np.arange(-3, 7)
        shapes = np.hypot(spreads, floors[:, None])
        # The errors have long tails, so their likelihood is Laplace's.
        ratios = np.abs(errors) / shapes
        best = np.argmin(np.log(ratios.mean(axis=1) + 1e-300) + np.log(shapes).mean(axis=1))
        scale = np.quantile(ratios[best], 0.95, method="weibull") / 2
        return cls(members, float(floors[best]), float(scale))

    def draws(self, values: Array) -> Array:
        """Return (frames, members): smooth errors, whose squares sum to a variance."""
        return (
            (self.smooth_scale or self.scale) / len(self.members) ** 0.5 * (self.members @ values).T
        )

    def deviations(self, values: Array) -> Array:
        """Return σ for frames on which the terms have these values (terms, frames)."""
        return self.scale * np.hypot(spread(self.members @ values), self.floor)


def spread(energies: Array) -> Array:
    """Return the rms over the members of their energies (members, frames)."""
    return np.sqrt(np.mean(energies**2, axis=0))


def member_count(terms: int) -> int:
    """Return as many members as keep a model file small."""
    return int(np.clip(2**18 // terms, 16, 64))
