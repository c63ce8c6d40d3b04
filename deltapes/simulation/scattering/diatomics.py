"""A diatomic's classical motion and its quantum numbers.

They are those of Einstein, Brillouin and Keller: ``∮ p dr = 2πħ (v + ½)`` and ``L² = ħ² j(j + 1)``.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq

from deltapes.arrays import Array, Indices
from deltapes.core.term import Term
from deltapes.errors import DataError
from deltapes.units import HBAR

#: The bond lengths at which the curve is known, Å.
LENGTHS = np.linspace(0.3, 4.0, 1500)


@dataclass(frozen=True, eq=False)
class Diatomic:
    """The ``heights`` (eV) of a bond above its minimum, at ``LENGTHS``, and its reduced mass."""

    heights: Array
    mass: float

    @classmethod
    def within(cls, term: Term, numbers: Indices, masses: Array, x: Array, pair: Indices) -> Self:
        """Return the curve of a pair that is at its minimum in x, and far from all other atoms."""
        coarse = np.geomspace(LENGTHS[0], LENGTHS[-1], 120)
        frames = np.repeat(x[None], len(coarse), axis=0)
        frames[:, pair[1]] = x[pair[0]] + np.outer(coarse, [1, 0, 0])
        energies = CubicSpline(coarse, term.energies(numbers, frames))(LENGTHS)
        # Beyond its data a curve may fall again, and only the well about the bond counts.
        bond = np.linalg.norm(x[pair[0]] - x[pair[1]])
        bottom = np.argmin(np.where(abs(LENGTHS - bond) < 0.05, energies, np.inf))
        inner = np.maximum.accumulate(energies[bottom::-1])[:0:-1]
        outer = np.maximum.accumulate(energies[bottom:])
        return cls(np.append(inner, outer) - energies[bottom], 1 / np.sum(1 / masses[pair]))

    def vibration(self, energies: Array, j: Array) -> Array:
        """Return v, which is no whole number, for internal energies above the minimum."""
        actions = np.empty(len(energies))
        for part in np.array_split(np.arange(len(energies)), len(energies) // 1000 + 1):
            actions[part] = np.trapezoid(self._momenta(energies[part], j[part]), LENGTHS)
        return actions / (np.pi * HBAR) - 0.5

    def level(self, v: int, j: int) -> float:
        """Return the energy of a state above the minimum, eV."""

        def excess(energy: float) -> float:
            return self.vibration(np.array([energy]), np.array([j]))[0] - v

        highest = min(self.heights[[0, -1]])
        if excess(highest) < 0:
            raise DataError(f"this surface binds no state with v = {v} and j = {j}")
        return brentq(excess, 0, highest, xtol=1e-7)

    def phases(self, v: int, j: int, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Return lengths and their rates of change, at random times of a state's vibration."""
        energy = self.level(v, j)
        effective = CubicSpline(LENGTHS, self._effective(np.array([j]))[0] - energy)
        inside = np.flatnonzero(effective(LENGTHS) < 0)
        inner = brentq(effective, *LENGTHS[inside[0] - 1 : inside[0] + 1])
        outer = brentq(effective, *LENGTHS[inside[-1] : inside[-1] + 2])

        def at(angles: Array) -> tuple[Array, Array]:
            lengths = (inner + outer) / 2 - np.cos(angles) * (outer - inner) / 2
            return lengths, np.sqrt(np.maximum(-2 * effective(lengths) / self.mass, 1e-20))

        # In this angle, the time passes smoothly through both turning points.
        edges = np.linspace(0, np.pi, 101)
        middles = (edges[1:] + edges[:-1]) / 2
        times = np.append(0, np.cumsum(np.sin(middles) / at(middles)[1]))
        lengths, speeds = at(np.interp(rng.uniform(0, times[-1], count), times, edges))
        return lengths, speeds * rng.choice([-1, 1], count)

    def _effective(self, j: Array) -> Array:
        return self.heights + np.outer(j * (j + 1), HBAR**2 / (2 * self.mass * LENGTHS**2))

    def _momenta(self, energies: Array, j: Array) -> Array:
        return np.sqrt(2 * self.mass * np.maximum(energies[:, None] - self._effective(j), 0))
