"""The path of least action between two equal wells, and the tunnelling that it gives.

This is the ring-polymer instanton of Richardson and Althorpe, J. Chem. Phys. 134, 054109 (2011).
With ``y = √m·x / ħ`` and imaginary time in units of ħ / eV, a chain of beads has the action

    S = Σ [Δτ V(yᵢ) + |yᵢ₊₁ − yᵢ|² / 2Δτ],

and couples the wells by ``θ = √(S / 2π) · exp(−S) · √(det H₀ / det′ H)``. H is the Hessian of
S / Δτ without its zero mode, and H₀ that of a chain at rest in a well.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.fft import dct, idct
from scipy.interpolate import CubicSpline
from scipy.linalg import LinAlgError, cholesky_banded
from scipy.optimize import minimize

from deltapes.analysis.common import ConvergenceError
from deltapes.analysis.harmonic import Harmonic
from deltapes.arrays import Array
from deltapes.core.functional import Functional
from deltapes.core.term import GUARDED, Result
from deltapes.molecule.geometry import internal_modes
from deltapes.units import HBAR

#: A chain lasts so many times 1 / ω of the softest mode that it displaces, so that its ends rest.
DURATION = 16.0
#: So many beads are enough to rank paths, and to integrate an error bar.
FEW_BEADS = 128
#: A bound on the cost. What it leaves unconverged gets the mark "beads".
MOST_BEADS = 2048
#: The largest preconditioned gradient of the action in a chain whose determinant is taken. That
#: needs an exact zero mode, and a chain that is only ranked needs far less.
CONVERGED = 2e-5


@dataclass(frozen=True, eq=False)
class Chain:
    """Beads (beads, atoms, 3) from a well to an image of it, ``step`` apart in imaginary time.

    The well is a minimum about its centre of mass.
    """

    well: Harmonic
    beads: Array
    step: float

    @classmethod
    def towards(cls, well: Harmonic, image: Array) -> Self:
        """Return the roughly relaxed chain to an image, from a straight start."""
        move = image - well.positions
        shares = np.tensordot(well.modes, well.masses[:, None] * move) ** 2
        softest = well.quanta[shares > 1e-4 * shares.sum()].min(initial=well.quanta[-1])
        along = (1 + np.tanh(np.linspace(-1, 1, FEW_BEADS) * DURATION / 2)[:, None, None]) / 2
        # A straight line may have a symmetry that the best path has not.
        aside = 0.1 * along * (1 - along) * np.random.default_rng(0).normal(size=move.shape)
        beads = well.positions + along * move + aside / np.sqrt(well.masses)[:, None]
        return cls(well, beads, DURATION / softest / FEW_BEADS).relaxed(50 * CONVERGED)

    @cached_property
    def result(self) -> Result:
        """The surface's energies and forces at the beads."""
        return self.well.term.run(self.well.numbers, self.beads)

    @property
    def heights(self) -> Array:
        """Each bead's energy above the well, eV."""
        return self.result.energies - self.well.energy

    @property
    def scales(self) -> Array:
        """``√m / ħ``, (atoms, 1)."""
        return np.sqrt(self.well.masses)[:, None] / HBAR

    @cached_property
    def links(self) -> Array:
        """The differences ``yᵢ₊₁ − yᵢ``."""
        return np.diff(self.beads, axis=0) * self.scales

    @property
    def lengths(self) -> Array:
        """How far along the path each bead lies."""
        return np.append(0, np.linalg.norm(self.links, axis=(1, 2)).cumsum())

    def random_beads(self, count: int, rng: np.random.Generator) -> Array:
        """Return beads that are drawn evenly along the path's length."""
        lengths = np.diff(self.lengths)
        return self.beads[rng.choice(len(lengths), count, p=lengths / lengths.sum())]

    @property
    def action(self) -> float:
        """S, in units of ħ."""
        return float(self.step * self.heights.sum() + np.square(self.links).sum() / (2 * self.step))

    @property
    def gradient(self) -> Array:
        """The derivatives of S by each bead's y."""
        pulls = -np.diff(self.links, axis=0, prepend=0, append=0) / self.step
        return pulls - self.step * self.result.forces / self.scales

    def guard_action(self) -> float:
        """Return by how much the guard may have changed the action."""
        guarded = self.result.activity == GUARDED
        bare = self.well.term.unguarded().energies(self.well.numbers, self.beads[guarded])
        # Far from its data the bare fit is anything, so no change counts for more than the height.
        changes = np.minimum(abs(bare - self.result.energies[guarded]), abs(self.heights[guarded]))
        return float(self.step * changes.sum())

    def action_shift(self) -> Functional:
        """Return how a change δV of the surface lowers ln θ, to first order.

        That is the integral of δV along the path, less its value in the well. It is averaged over
        the zero-point motion about each bead, which stands roughly for the change of the
        determinants. So the estimate is exact only to leading order in the action. The true change
        of det′ H would need the diagonal blocks of H⁻¹, and third derivatives for the path's shift.
        """
        every = max(len(self.beads) // FEW_BEADS, 1)
        beads = self.beads[every // 2 :: every]
        centres = np.concatenate([self.well.positions[None], beads])
        times = self.step * every * np.append(-len(beads), np.ones(len(beads)))
        means = map(Functional.mean_about, centres, self.widths(centres))
        return Functional.of_all(*means).combined(times[None])

    def widths(self, centres: Array) -> Iterator[Array]:
        """Yield the zero-point motion about each geometry, as each mode's rms displacement."""
        well = self.well
        for x, hessian in zip(centres, well.term.hessians(well.numbers, centres), strict=True):
            curvatures, modes = internal_modes(hessian, x, well.masses)
            quanta = np.maximum(HBAR * np.sqrt(abs(curvatures)), well.quanta[0])
            yield modes * HBAR / np.sqrt(2 * quanta)[:, None, None]

    def relaxed(self, tolerance: float) -> Self:
        """Minimise the action with free ends, preconditioned in the cosine modes of the springs."""
        springs = 2 - 2 * np.cos(np.pi * np.arange(len(self.beads)) / len(self.beads))
        typical = np.sqrt(self.well.quanta[[0, -1]].prod())
        widths = (springs / self.step + self.step * typical**2)[:, None, None] ** -0.5

        def moved(z: Array) -> Array:
            shifts = idct(z.reshape(self.beads.shape) * widths, axis=0, norm="ortho")
            return self.beads + shifts / self.scales

        def action_and_gradient(z: Array) -> tuple[float, Array]:
            chain = Chain(self.well, moved(z), self.step)
            return chain.action, (dct(chain.gradient, axis=0, norm="ortho") * widths).ravel()

        options = {"gtol": tolerance, "ftol": 1e-14, "maxiter": 3000}
        start = np.zeros(self.beads.size)
        end = minimize(action_and_gradient, start, method="L-BFGS-B", jac=True, options=options)
        return replace(self, beads=moved(end.x))

    def refined(self, factor: int = 1) -> Self:
        """Return the converged chain, with the beads that a splitting needs times a factor."""
        before = len(self.beads)
        duration = self.step * before
        # Δτ·ω of the stiffest mode comes down to 0.35, where the error goes as Δτ².
        after = 2 * factor * int(min(duration * self.well.quanta[-1] / 0.35, MOST_BEADS) / 2 + 1)
        spline = CubicSpline((np.arange(before) + 0.5) / before, self.beads)
        beads = spline((np.arange(after) + 0.5) / after)
        return replace(self, beads=beads, step=duration / after).relaxed(CONVERGED)

    def limit(self) -> tuple[Self, float, float]:
        """Return a fine chain, θ (eV) for endless beads and time, and the share that it may err by.

        The error of θ goes as the step squared and, since the molecule turns freely, as 1 / time.
        A chain with half the step and one with twice the time extrapolate each to its limit.
        """
        rough = self.refined()
        fine = rough.refined(2)
        rest = len(rough.beads) // 2
        padded = np.pad(rough.beads, [(rest, rest), (0, 0), (0, 0)], "edge")
        long = replace(rough, beads=padded).relaxed(CONVERGED)
        coupling = rough.coupling()
        by_step, by_time = np.log([fine.coupling() / coupling, long.coupling() / coupling])
        doubt = (abs(by_step) + abs(by_time)) / 4
        return fine, coupling * np.exp(4 / 3 * by_step + 2 * by_time), doubt

    def coupling(self) -> float:
        """Return θ, eV."""
        count = len(self.beads)
        quanta = np.pad(self.well.quanta, (0, self.beads[0].size - len(self.well.quanta)))
        springs = 2 - 2 * np.cos(np.pi * np.arange(1, count + 1) / (count + 1))
        at_rest = np.log(springs[:, None] + (self.step * quanta) ** 2).sum()
        exponent = (at_rest - self._log_determinant()) / 2 - self.action
        return float(np.sqrt(self.action / (2 * np.pi)) * np.exp(exponent) / self.step)

    def _bands(self, end: int) -> Array:
        """Return the lower bands of Δτ² H, since a spring joins only neighbouring beads.

        ``end`` is the springs' stiffness at the ends: 1 if they are free, 2 if they are tied to a
        fixed bead, and 3 if they are tied to their opposites.
        """
        size = self.beads[0].size
        bands = np.zeros((size + 1, len(self.beads), size))
        for offset in range(size):
            bands[offset, :, : size - offset] = self._hessians.diagonal(offset, 1, 2) * self.step**2
        bands[0] += 2
        bands[0, [0, -1]] += end - 2
        bands[size] = -1
        return bands.reshape(size + 1, -1)

    @cached_property
    def _hessians(self) -> Array:
        scales = np.repeat(self.scales, 3)
        return self.well.term.hessians(self.well.numbers, self.beads) / np.outer(scales, scales)

    def _log_determinant(self) -> float:
        """Return ``ln det′(Δτ² H)``."""
        bands = self._bands(2)
        # A stiff spring k on one coordinate multiplies det′ by k·u², where u is the zero mode.
        zero_mode = (np.gradient(self.beads, axis=0) * self.scales).ravel()
        pinned = np.argmax(abs(zero_mode))
        stiffness = 1e3
        bands[0, pinned] += stiffness
        try:
            diagonal = cholesky_banded(bands, lower=True)[0]
        except LinAlgError:
            raise ConvergenceError(
                "the path between the wells is no minimum of the action"
            ) from None
        factor = stiffness * zero_mode[pinned] ** 2 / (zero_mode @ zero_mode)
        return 2 * np.log(diagonal).sum() - np.log(factor)
