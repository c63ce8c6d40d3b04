"""How far labels are expected to lie from a fit: ``log σ² = a + b·u + c·u²/4``.

Here ``u = log(1 + (E − lowest) / 0.3 eV)``, and energies and forces each have their own a and b.
The noise stands for all that the terms cannot express, and so it sets the weight of the forces
and of hot frames. A fit with a learned prior decides those weights here and nowhere else, in three
steps: ``_usual_weights`` is the guess before any fit, θ gives a, b and c through the traits of
``Noise._variances``, and ``flattened`` holds b back in a large fit. Other fits take the fixed
weights of ``fitting/task.py``.

Where a molecule parts, a also changes with the gap between its fragments. Far ones are as smooth as
any small molecule, while states that are degenerate there leave cusps as the fragments approach.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from deltapes.arrays import Array, Indices, Mask
from deltapes.fitting.linear.problem import Problem
from deltapes.molecule.parting import widest_gaps
from deltapes.report import number
from deltapes.storable import Storable
from deltapes.units import WAVENUMBER

#: The energy (eV) above the lowest frame from which the noise may grow.
WARM = 0.3
#: Before a fit, the noise of slopes is taken as so many times that of energies, per bohr.
SLOPES = 3.0
#: Near one geometry the terms follow any level, and labels scatter by this share of their spread.
SMOOTH = 1e-3
#: The gaps (Å) between fragments at which the noise is learned, and between which it is linear.
GAPS = np.array([1.1, 1.5, 2.2, 3.3, 6.0, 20.0])
#: How far log σ² is expected to stray at each, and the number of frames that get half of that.
#: Few frames would pass off as noise whatever they cannot yet follow in one region.
STRAY_BY_GAP, GAP_FRAMES = 2.0, 100


@dataclass(frozen=True, eq=False)
class Variances:
    """``log v = base + traits·θ``, for each of some terms or rows. The first trait is constant."""

    base: Array
    traits: Array | sparse.csr_array

    @classmethod
    def alike(cls, terms: int) -> Self:
        """Return the prior of terms that have one variance, which may lie far from 1."""
        return cls(np.zeros(terms), np.full((terms, 1), 3.0))

    def __call__(self, theta: Array) -> Array:
        return np.exp(np.clip(self.base + self.traits @ theta, -200, 200))


@dataclass(frozen=True)
class NoiseLevels(Storable):
    """The noise of a frame of median energy.

    Attributes
    ----------
    energy, slope : deviations, in eV and eV/bohr; the second is None without forces
    growth : how many times larger the first is at the 95th percentile of the energies
    by_gap : what each of ``GAPS`` adds to log σ², for a molecule that parts
    """

    energy: float
    slope: float | None
    growth: float
    by_gap: tuple[float, ...] = ()

    def factors(self, positions: Array) -> Array:
        """Return how many times as noisy each frame is, by the gap between its fragments."""
        if not self.by_gap:
            return np.ones(len(positions))
        return np.exp(gap_shares(positions) @ self.by_gap / 2)

    def __str__(self) -> str:
        text = f"{number(self.energy / WAVENUMBER)} cm⁻¹ at the median energy"
        text += f", {number(self.growth)} times that for hot frames"
        if self.slope is None:
            return text
        return f"{text}; force weight {number((self.energy / self.slope) ** 2)}"


@dataclass(frozen=True, eq=False)
class Noise:
    """What is known of some frames' noise before a fit.

    Attributes
    ----------
    weights : (frames,), the user's, with a median of 1
    heat : (frames,), u less its median; zeros if hot frames count like the others
    force_weight : the user's, or None if it is to be learned
    middle : that median
    spread : the typical size of the labels, eV
    share : the noise of energies that is expected, over that spread
    gaps : (frames, gaps), the ``gap_shares`` of a molecule that parts
    stray : how far the noise at each gap is expected to stray
    """

    weights: Array
    heat: Array
    force_weight: float | None
    middle: float
    spread: float = 1.0
    share: float = 0.03
    gaps: Array | None = None
    stray: float = 0.0

    @classmethod
    def of(cls, labels: Array, weights: Array, heights: Array, force_weight: float | None) -> Self:
        """Describe frames with labels of these sizes, and these energies above the lowest."""
        heat = np.log1p(heights / WARM)
        middle = float(np.median(heat))
        unit = cls(weights / np.median(weights), heat - middle, force_weight or None, middle)
        squares = np.average(labels**2, weights=unit.usual_weights)
        return replace(unit, spread=max(float(squares) ** 0.5, 1e-6))

    def __getitem__(self, frames: Indices) -> Self:
        gaps = None if self.gaps is None else self.gaps[frames]
        return replace(self, weights=self.weights[frames], heat=self.heat[frames], gaps=gaps)

    @property
    def usual_weights(self) -> Array:
        """The weights that the frames are expected to get: far less for the very hot."""
        return self.weights * _usual_weights(self.heat)

    def by_gap(self, positions: Array) -> Self:
        """Return the noise that also depends on the gap between each frame's fragments."""
        stray = STRAY_BY_GAP * len(positions) / (len(positions) + GAP_FRAMES)
        return replace(self, gaps=gap_shares(positions), stray=stray)

    def lowered(self, energies: Array) -> Self:
        """Return the noise that the frames would have, were they so much lower (eV)."""
        heights = np.maximum(np.expm1(self.heat + self.middle) - energies / WARM, 0)
        hottest = self.middle + self.heat.max()
        return replace(self, heat=np.minimum(np.log1p(heights), hottest) - self.middle)

    def variances(self, problem: Problem) -> Variances:
        """Return the variances of the frames' rows."""
        heat, weights = np.repeat([self.heat, self.usual_weights], problem.widths, axis=1)
        usual = self._variances(problem.is_slope, heat, weights)
        if self.gaps is None:
            return usual
        by_gap = self.stray * np.repeat(self.gaps, problem.widths, axis=0)
        return Variances(usual.base, np.column_stack([usual.traits, by_gap]))

    def levels(self, theta: Array, *, forces: bool) -> NoiseLevels:
        """Return the noise that was learned, in a few numbers."""
        heat = np.quantile(self.heat, [0.5, 0.5, 0.95])
        variances = self._variances(np.arange(3) == 1, heat, _usual_weights(heat))
        usual, by_gap = np.split(theta, [variances.traits.shape[1]])
        energy, slope, hot = np.sqrt(variances(usual)).tolist()
        offsets = tuple((self.stray * by_gap).tolist())
        return NoiseLevels(energy, slope if forces else None, hot / energy, offsets)

    def _variances(self, is_slope: Mask, heat: Array, weights: Array) -> Variances:
        weights = weights * np.where(is_slope, self.force_weight or SLOPES**-2, 1)
        # This trait tells slopes from energies, unless the user has weighted them.
        apart = is_slope - 0.5 if self.force_weight is None else np.zeros(len(heat))
        # The columns are a, its split between energies and slopes, b, c, and the split of b. Each
        # factor is how far that number is expected to stray, since θ has a deviation of 1.
        traits = np.full(len(heat), 4.0), 1.5 * apart, 2 * heat, heat**2 / 4, apart * heat / 2
        base = np.log((self.share * self.spread) ** 2 / weights)
        return Variances(base, np.column_stack(traits))


def gap_shares(positions: Array) -> Array:
    """Return (frames, gaps): the weights that interpolate between ``GAPS`` at each frame's gap."""
    logs = np.log(widest_gaps(positions))
    return np.transpose([np.interp(logs, np.log(GAPS), knot) for knot in np.eye(len(GAPS))])


def heights_of(energies: Array) -> Array:
    """Return energies above the lowest. One that is far too low does not make the others hot."""
    low, middle = np.quantile(energies, [0.1, 0.5])
    lowest = max(energies.min(), low - 2 * (middle - low))
    return np.maximum(energies - lowest, 0)


def flattened(theta: Array) -> Array:
    """Return the noise's θ with b halved, or less by 1.5 if that is the smaller change."""
    return theta - np.eye(len(theta))[2] * np.clip(theta[2] / 2, 0, 0.75)


def _usual_weights(heat: Array) -> Array:
    """Return 1 up to about e times the median height, and ever more steeply less beyond."""
    excess = np.maximum(heat - 1, 0)
    return np.exp(-2 * excess - excess**2)
