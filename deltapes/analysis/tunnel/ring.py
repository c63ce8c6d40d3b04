"""The periodic orbit that tunnels through a barrier at a temperature, and the flux that it carries.

This is the ring-polymer instanton rate of Richardson and Althorpe, J. Chem. Phys. 131, 214106
(2009). The ring runs forth and back along one line, so it is a chain of half its period, and a
saddle of that chain's action S. With N beads, Δτ = 1 / (N kT) and the links ``Δy`` of the ring,

    k Q = √(Σ Δy² / 2πΔτ) / (ħ Δτ) · Q_trans Q_rot Q_vib · exp(−2S).
"""

from dataclasses import replace
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.linalg import eig_banded, eigvals_banded, solve_banded

from deltapes.analysis.common import ConvergenceError
from deltapes.analysis.harmonic import inertia
from deltapes.analysis.tunnel.instanton import Chain
from deltapes.arrays import Array

#: A ring is found with so many beads on its half, and then refined.
FIRST_BEADS = 16
#: A bound on the cost, which only the stiffest modes below some 50 K meet.
MOST_BEADS = 128


class Ring(Chain):
    """Half of a ring. Its ``well`` is the surface's saddle, and heights are counted from it."""

    def at(self, kT: float) -> Self:
        """Return the instanton at a temperature, by climbing the softest mode from these beads."""
        ring = replace(self, step=1 / (2 * kT * len(self.beads)))
        for _ in range(200):
            values, vectors = eig_banded(ring._bands(1), lower=True)
            curvatures = np.maximum(abs(values), ring._least_curvature)
            curvatures[0] *= -1
            move = -ring.step * vectors @ (ring.gradient.ravel() @ vectors / curvatures)
            ring, size = ring._moved(move)
            if size < 1e-5:
                return ring
        raise ConvergenceError("no instanton found")

    def with_beads(self, count: int) -> Self:
        """Return the saddle with another number of beads, by Newton's method from this one."""
        before = len(self.beads)
        mirrored = np.pad(self.beads, [(2, 2), (0, 0), (0, 0)], "symmetric")
        spline = CubicSpline((np.arange(-2, before + 2) + 0.5) / before, mirrored)
        ring = replace(self, beads=spline((np.arange(count) + 0.5) / count))
        ring = replace(ring, step=self.step * before / count)
        for _ in range(50):
            lower = ring._bands(1)
            lower[0] += ring._least_curvature
            width = len(lower) - 1
            upper = [np.roll(lower[offset], offset) for offset in range(width, 0, -1)]
            bands = np.vstack([upper, lower])
            move = solve_banded((width, width), bands, -ring.step * ring.gradient.ravel())
            ring, size = ring._moved(move)
            if size < 1e-5:
                return ring
        raise ConvergenceError("no instanton found")

    def limit_of_factor(self) -> tuple[Self, float]:
        """Return a fine ring, and ``log_factor`` for endless beads. Its error goes as Δτ²."""
        duration = self.step * len(self.beads)
        count = int(np.clip(duration * self.well.quanta.max() / 0.4, FIRST_BEADS, MOST_BEADS))
        rough = self.with_beads(count)
        fine = rough.with_beads(2 * count)
        return fine, (4 * fine.log_factor() - rough.log_factor()) / 3

    def log_factor(self) -> float:
        """Return the logarithm of the rate over that of harmonic transition-state theory.

        The saddle's partition function is taken with as many beads, so that their errors cancel.
        """
        saddle = self.well
        count = 2 * len(self.beads)
        rigid = self.beads[0].size - len(saddle.quanta)
        # The ring's vibrations are even or odd under the reversal of time. Those that move or turn
        # it are even, and that which only shifts the beads along it is odd.
        even, odd = (eigvals_banded(self._bands(end), lower=True) for end in (1, 3))
        even = even[np.argsort(abs(even))[rigid:]]
        odd = odd[np.argsort(abs(odd))[1:]]
        if (
            np.count_nonzero(even < 0) != 1
            or odd.min() < 0
            or np.ptp(self.beads, axis=0).max() < 1e-3
        ):
            raise ConvergenceError("the orbit that was found is no instanton")
        springs = 2 - 2 * np.cos(2 * np.pi * np.arange(count) / count)
        at_saddle = np.log(springs[:, None] + (self.step * saddle.quanta[1:]) ** 2).sum()
        at_saddle += 2 * rigid * np.log(count)
        vibration = (at_saddle - np.log(abs(even)).sum() - np.log(odd).sum()) / 2
        rotation = (self._log_inertia(self.beads) - self._log_inertia(saddle.positions[None])) / 2
        travel = np.sqrt(2 * np.square(self.links).sum() / (2 * np.pi * self.step))
        return float(np.log(2 * np.pi * count * travel) + vibration + rotation - 2 * self.action)

    @property
    def energy(self) -> float:
        """The orbit's energy, eV: that of its turning points."""
        return float(self.result.energies[[0, -1]].mean())

    @property
    def _least_curvature(self) -> float:
        """What keeps the turns of the whole ring, which cost nothing, from taking over a step."""
        return 1e-3 * (self.step * self.well.quanta[0]) ** 2

    def _log_inertia(self, beads: Array) -> float:
        masses = np.tile(self.well.masses, len(beads)) / len(beads)
        centred = beads.reshape(-1, 3) - masses @ beads.reshape(-1, 3) / masses.sum()
        turns = self.beads[0].size - len(self.well.quanta) - 3
        return np.log(np.linalg.eigvalsh(inertia(masses, centred, centred))[-turns:]).sum()

    def _moved(self, move: Array) -> tuple[Self, float]:
        """Return the ring after a move of y, which is held to 0.05 Å, and its full size in Å."""
        shifts = move.reshape(self.beads.shape) / self.scales
        size = float(abs(shifts).max())
        return replace(self, beads=self.beads + shifts * 0.05 / max(size, 0.05)), size


def crossover(quantum: float) -> float:
    """Return the kT below which there is an instanton, for a saddle's imaginary ħω."""
    return quantum / (2 * np.pi)
