"""The path of least action between two equal wells, and the tunnelling that it gives.

With ``y = √m·x / ħ`` and imaginary time in units of ħ / eV, a chain of beads has the action

    S = Σ [Δτ V(yᵢ) + |yᵢ₊₁ − yᵢ|² / 2Δτ],

and joins the wells by ``θ = √(S / 2π) · exp(−S) · √(det H₀ / det′ H)``. H is the Hessian of S / Δτ
without its zero mode, and H₀ that of a chain at rest in a well (Richardson and Althorpe's
ring-polymer instanton).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.fft import dct, idct
from scipy.interpolate import CubicSpline
from scipy.linalg import LinAlgError, cholesky_banded
from scipy.optimize import minimize

from deltapes.analysis.stationary import ConvergenceError
from deltapes.arrays import Array, Indices
from deltapes.core.term import Result, Term
from deltapes.molecule.geometry import internal_modes
from deltapes.units import HBAR

#: A chain lasts so many times 1 / ω of the softest mode that the path displaces.
DURATION = 16.0
#: So many beads rank paths. A splitting takes Δτ·ω of the stiffest mode down to the second number.
FEW_BEADS, FINE = 128, 0.35
MOST_BEADS, MOST_STEPS = 2048, 3000
#: The largest preconditioned gradient of the action in a rough chain, and in a converged one.
ROUGH, CONVERGED = 1e-3, 2e-5
#: An error bar is integrated over about so many beads.
SAMPLED_BEADS = 128


@dataclass(frozen=True, eq=False)
class Well:
    """A minimum (atoms, 3) of a term, about its centre of mass."""

    term: Term
    numbers: Indices
    masses: Array
    positions: Array

    @cached_property
    def energy(self) -> float:
        return float(self.term.energies(self.numbers, self.positions[None])[0])

    @cached_property
    def vibrations(self) -> tuple[Array, Array]:
        """The quanta ħω in eV, and the modes."""
        hessian = self.term.hessians(self.numbers, self.positions[None])[0]
        squares, modes = internal_modes(hessian, self.positions, self.masses)
        return HBAR * np.sqrt(abs(squares)), modes

    @property
    def scales(self) -> Array:
        """``√m / ħ``, (atoms, 1)."""
        return np.sqrt(self.masses)[:, None] / HBAR


@dataclass(frozen=True, eq=False)
class Chain:
    """Beads (beads, atoms, 3) from a well to an image of it, ``step`` apart in imaginary time."""

    well: Well
    beads: Array
    step: float

    @classmethod
    def towards(cls, well: Well, image: Array) -> Self:
        """Return the roughly relaxed chain to an image, from a straight start."""
        (quanta, modes), move = well.vibrations, image - well.positions
        shares = np.tensordot(modes, well.masses[:, None] * move) ** 2
        duration = DURATION / quanta[shares > 1e-4 * shares.sum()].min(initial=quanta[-1])
        along = (1 + np.tanh(np.linspace(-1, 1, FEW_BEADS) * DURATION / 2)[:, None, None]) / 2
        # A straight line may have a symmetry that the best path has not.
        aside = 0.1 * along * (1 - along) * np.random.default_rng(0).normal(size=move.shape)
        beads = well.positions + along * move + aside / np.sqrt(well.masses)[:, None]
        return cls(well, beads, duration / FEW_BEADS).relaxed(ROUGH)

    @cached_property
    def result(self) -> Result:
        return self.well.term.run(self.well.numbers, self.beads)

    @property
    def heights(self) -> Array:
        """Each bead's energy above the well, eV."""
        return self.result.energies - self.well.energy

    @cached_property
    def links(self) -> Array:
        return np.diff(self.beads, axis=0) * self.well.scales

    @property
    def lengths(self) -> Array:
        """How far along the path each bead lies."""
        return np.append(0, np.linalg.norm(self.links, axis=(1, 2)).cumsum())

    @property
    def action(self) -> float:
        """S, in units of ħ."""
        return float(self.step * self.heights.sum() + np.square(self.links).sum() / (2 * self.step))

    def relaxed(self, tolerance: float) -> Self:
        """Minimise the action with free ends, preconditioned in the cosine modes of the springs."""
        count, scales = len(self.beads), self.well.scales
        springs = 2 - 2 * np.cos(np.pi * np.arange(count) / count)
        typical = np.sqrt(self.well.vibrations[0][[0, -1]].prod())
        widths = (springs / self.step + self.step * typical**2)[:, None, None] ** -0.5

        def moved(z: Array) -> Any:
            shifts = idct(z.reshape(self.beads.shape) * widths, axis=0, norm="ortho")
            return replace(self, beads=self.beads + shifts / scales)

        def action_and_gradient(z: Array) -> tuple[float, Array]:
            chain = moved(z)
            pulls = -np.diff(chain.links, axis=0, prepend=0, append=0) / self.step
            gradient = pulls - self.step * chain.result.forces / scales
            return chain.action, (dct(gradient, axis=0, norm="ortho") * widths).ravel()

        options = {"gtol": tolerance, "ftol": 1e-14, "maxiter": MOST_STEPS}
        start = np.zeros(self.beads.size)
        return moved(
            minimize(action_and_gradient, start, method="L-BFGS-B", jac=True, options=options).x
        )

    def refined(self, factor: int = 1) -> Self:
        """Return the converged chain, with the beads that a splitting needs times a factor."""
        duration, own = self.step * len(self.beads), len(self.beads)
        pairs = int(min(duration * self.well.vibrations[0][-1] / FINE, MOST_BEADS) / 2 + 1)
        spline, count = CubicSpline((np.arange(own) + 0.5) / own, self.beads), 2 * factor * pairs
        beads = spline((np.arange(count) + 0.5) / count)
        return replace(self, beads=beads, step=duration / count).relaxed(CONVERGED)

    def limit(self) -> tuple[Self, float, float]:
        """Return a fine chain, θ (eV) for endless beads and time, and the share that it may err by.

        The error of θ goes as the step squared and, since the molecule turns freely, as 1 / time.
        """
        rough = self.refined()
        rests = [(len(rough.beads) // 2,) * 2, (0, 0), (0, 0)]
        long = replace(rough, beads=np.pad(rough.beads, rests, "edge")).relaxed(CONVERGED)
        fine, first = rough.refined(2), rough.coupling()
        of_step, of_time = (np.log(each.coupling() / first) for each in (fine, long))
        return (
            fine,
            first * np.exp(4 / 3 * of_step + 2 * of_time),
            (abs(of_step) + abs(of_time)) / 4,
        )

    def coupling(self) -> float:
        """Return θ, eV."""
        well, count, size = self.well, len(self.beads), self.beads[0].size
        scales = np.repeat(well.scales, 3)
        blocks = well.term.hessians(well.numbers, self.beads) / np.outer(scales, scales)
        bands = np.zeros((size + 1, count, size))
        for offset in range(size):
            bands[offset, :, : size - offset] = blocks.diagonal(offset, 1, 2) * self.step**2
        bands[0] += 2
        bands[size] = -1
        # A stiff spring k on one coordinate multiplies det′ by k·u², where u is the zero mode.
        mode = (np.gradient(self.beads, axis=0) * well.scales).ravel()
        bands, place, stiff = bands.reshape(size + 1, -1), np.argmax(abs(mode)), 1e3
        bands[0, place] += stiff
        try:
            logarithm = 2 * np.log(cholesky_banded(bands, lower=True)[0]).sum()
        except LinAlgError:
            raise ConvergenceError(
                "the path between the wells is no minimum of the action"
            ) from None
        logarithm -= np.log(stiff * mode[place] ** 2 / (mode @ mode))
        quanta = np.append(well.vibrations[0], np.zeros(size - len(well.vibrations[0])))
        springs = 2 - 2 * np.cos(np.pi * np.arange(1, count + 1) / (count + 1))
        at_rest = np.log(springs[:, None] + (self.step * quanta) ** 2).sum()
        action = self.action
        return float(
            np.sqrt(action / (2 * np.pi)) * np.exp((at_rest - logarithm) / 2 - action) / self.step
        )


def action_draws(chain: Chain) -> Array:
    """Return how each random error δV of the surface lowers the logarithm of θ, to first order.

    That is the integral of δV along the path, less its value in the well. It is averaged over the
    zero-point motion across the path, which stands for the change of the determinants.
    """
    well, every = chain.well, max(len(chain.beads) // SAMPLED_BEADS, 1)
    beads, means = np.concatenate([well.positions[None], chain.beads[every // 2 :: every]]), []
    for x, hessian in zip(beads, well.term.hessians(well.numbers, beads), strict=True):
        squares, modes = internal_modes(hessian, x, well.masses)
        quanta = np.maximum(HBAR * np.sqrt(abs(squares)), well.vibrations[0][0])
        moves = modes * (HBAR / np.sqrt(2 * quanta))[:, None, None]
        draws = well.term.draws(well.numbers, np.concatenate([x[None], x + moves, x - moves]))
        means.append(draws[0] + (draws[1:] - draws[0]).sum(axis=0) / 2)
    return chain.step * every * (np.array(means[1:]) - means[0]).sum(axis=0)
