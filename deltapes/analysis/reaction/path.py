"""The path of steepest descent from a saddle, and the vibrations across it.

Lengths are mass-weighted, in Å √u. Each step follows the local quadratic approximation of Page and
McIver, J. Chem. Phys. 88, 922 (1988).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.special import exprel

from deltapes.analysis.harmonic import Harmonic
from deltapes.arrays import Array, Indices, Mask
from deltapes.molecule.geometry import distances, pair_hessian, rigid_motions, unit_vectors
from deltapes.molecule.reaction import Reaction
from deltapes.units import HBAR

#: The length of a step at the saddle. Steps grow by a fiftieth of their distance from it.
STEP = 0.01
#: A descent ends where the molecules are this far apart (Å) along a bond that changes.
PARTED = 4.0
MOST_STEPS = 200


@dataclass(frozen=True, eq=False)
class Path:
    """Geometries (points, atoms, 3) from the reactants, over a saddle, to the products.

    Attributes
    ----------
    bonds : (bonds, 2), the pairs that are bonded at either end
    """

    saddle: Harmonic
    bonds: Indices
    positions: Array

    @classmethod
    def through(cls, saddle: Harmonic, reaction: Reaction) -> Self:
        """Descend to both sides of a saddle that is centred on its centre of mass."""
        step = STEP * saddle.modes[0]
        behind, ahead = distances(saddle.positions + np.array([-step, step])) @ reaction.changes
        step *= np.sign(ahead - behind)
        back, forth = (_descent(saddle, way, reaction.changes != 0) for way in (-step, step))
        return cls(saddle, reaction.bonds, np.array([*back[::-1], saddle.positions, *forth]))

    @cached_property
    def energies(self) -> Array:
        """The energy of each point, eV."""
        return self.saddle.term.energies(self.saddle.numbers, self.positions)

    @cached_property
    def top(self) -> int:
        """The saddle's place among the points."""
        return int(np.argmax(self.energies))

    @cached_property
    def lengths(self) -> Array:
        """How far each point lies beyond the saddle."""
        lengths = np.append(0, np.linalg.norm(np.diff(self._weighted, axis=0), axis=1).cumsum())
        return lengths - lengths[self.top]

    @property
    def quanta(self) -> Array:
        """ħω (points, modes) of the vibrations across the path, eV; 0 for an unstable one."""
        return HBAR * np.sqrt(np.maximum(self._vibrations[0], 0))

    @property
    def modes(self) -> Array:
        """Those vibrations (points, modes, atoms, 3), with ``Σ m·|mode|² = 1``."""
        vectors = self._vibrations[1] / _roots(self.saddle)
        return vectors.reshape(*vectors.shape[:2], -1, 3)

    @property
    def bends(self) -> Array:
        """The path's curvature along each of those vibrations, (points, modes)."""
        curvatures = np.gradient(self._tangents, self.lengths, axis=0)
        return np.einsum("pmc,pc->pm", self._vibrations[1], curvatures)

    @property
    def _weighted(self) -> Array:
        return self.positions.reshape(len(self.positions), -1) * _roots(self.saddle)

    @cached_property
    def _tangents(self) -> Array:
        return unit_vectors(np.gradient(self._weighted, self.lengths, axis=0))

    @cached_property
    def _vibrations(self) -> tuple[Array, Array]:
        """Return ω² (points, modes) and the mass-weighted unit vectors (points, modes, 3N).

        A bend in straight lines also stretches the bonds, whose tension would make it unstable.
        So the bonds are held as curvilinear coordinates (Jackels, Gu and Truhlar, J. Chem. Phys.
        102, 3188, 1995).
        """
        saddle = self.saddle
        roots = _roots(saddle)
        hessians = saddle.term.hessians(saddle.numbers, self.positions)
        gradients = -saddle.term.run(saddle.numbers, self.positions).forces
        incidence = np.subtract(*np.eye(len(saddle.numbers))[self.bonds.T])
        curvatures = []
        vectors = []
        points = zip(self.positions, gradients, hessians, self._tangents, strict=True)
        for x, gradient, hessian, tangent in points:
            stretches = incidence[:, :, None] * unit_vectors(incidence @ x)[:, None]
            rows = stretches.reshape(len(self.bonds), -1) / roots
            tensions = np.linalg.lstsq(rows.T, gradient.ravel() / roots, rcond=1e-2)[0]
            relieved = hessian - pair_hessian(x, self.bonds, tensions, np.zeros(len(tensions)))
            internal = _internal(saddle, x)
            across = np.linalg.svd((internal @ tangent)[None])[2][1:] @ internal
            values, turn = np.linalg.eigh(across @ (relieved / np.outer(roots, roots)) @ across.T)
            curvatures.append(values)
            vectors.append(turn.T @ across)
        return np.array(curvatures), np.array(vectors)


def _roots(saddle: Harmonic) -> Array:
    return np.repeat(np.sqrt(saddle.masses), 3)


def _internal(saddle: Harmonic, x: Array) -> Array:
    """Return mass-weighted unit vectors that neither move nor turn x, as many as a saddle has."""
    rigid = rigid_motions(x).reshape(6, -1) * _roots(saddle)
    return np.linalg.svd(rigid)[2][-len(saddle.modes) :]


def _descent(saddle: Harmonic, first_step: Array, is_changing: Mask) -> list[Array]:
    """Return the points on one side, until the molecules have parted or reached a minimum."""
    roots = _roots(saddle)
    points: list[Array] = [saddle.positions + first_step]
    travelled = STEP
    for _ in range(MOST_STEPS):
        x = points[-1]
        internal = _internal(saddle, x) / roots
        (hessian,) = saddle.term.hessians(saddle.numbers, x[None])
        curvatures, turn = np.linalg.eigh(internal @ hessian @ internal.T)
        modes = turn.T @ internal
        forces = modes @ saddle.term.run(saddle.numbers, x[None]).forces.ravel()
        step = STEP + travelled / 50
        amplitudes = _flow(curvatures, forces, step)
        if amplitudes is None or distances(x)[is_changing].max() > PARTED:
            break
        points.append(x + (amplitudes @ modes).reshape(x.shape))
        travelled += step
    return points


def _flow(curvatures: Array, forces: Array, length: float) -> Array | None:
    """Return how far each mode moves in a descent of some length; None if a minimum is nearer."""
    longest = 1e3 * length / (np.linalg.norm(forces) + 1e-12)
    # An unstable mode grows exponentially, and takes over long before it could overflow.
    longest = min(longest, 30 / max(-curvatures[0], 1e-12))
    times = np.append(0, np.geomspace(1e-6, 1, 200)) * longest
    speeds = np.linalg.norm(forces * np.exp(-np.outer(times, curvatures)), axis=1)
    covered = cumulative_trapezoid(speeds, times, initial=0)
    if covered[-1] < length:
        return None
    time = np.interp(length, covered, times)
    return forces * time * exprel(-curvatures * time)
