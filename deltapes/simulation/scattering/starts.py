"""The geometries and velocities with which collisions start.

A diatomic takes its semiclassical levels. A larger molecule takes those of its normal modes at
random phases, scaled so that they hold their energy on the real surface (Chapman and Bunker,
J. Chem. Phys. 62, 2890, 1975).
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from deltapes.analysis.reaction.statistics import Body, bodies_of
from deltapes.arrays import Array, Indices
from deltapes.core.term import Term
from deltapes.errors import DataError
from deltapes.molecule.geometry import unit_vectors
from deltapes.molecule.reaction import Side, parted
from deltapes.settings import require
from deltapes.simulation.scattering.diatomics import Diatomic
from deltapes.units import HBAR

#: A molecule's v, or the quanta of each of its modes by rising frequency, and its j.
QuantumState = tuple[int | Sequence[int], int]
#: Collisions start at the first of these gaps (Å) at which the molecules' interaction is below a
#: share of the collision energy.
GAPS, NEGLIGIBLE = (5.0, 7.0, 10.0, 15.0, 25.0), 0.01


class Motion(NamedTuple):
    """Positions and velocities (trajectories, atoms, 3), in ASE's units."""

    positions: Array
    velocities: Array


class Source:
    """Draws the starts of collisions between two relaxed reactants.

    Parameters
    ----------
    energy, kT : the collision energy, and the temperature of whatever is not given, in eV
    states : one for each reactant, or None for the ground state or the temperature's
    """

    def __init__(
        self,
        term: Term,
        reactants: Side,
        energy: float | None,
        kT: float,
        states: Sequence[QuantumState | None] = (None, None),
    ) -> None:
        self.term = term
        self.reactants = reactants
        self.energy = energy
        self.kT = kT
        self.bodies = bodies_of(term, reactants, reactants.masses)
        self.states = list(map(_checked, states, reactants.names, self.bodies))
        self.totals = np.array([body.masses.sum() for body in self.bodies])
        self.mass = 1 / np.sum(1 / self.totals)
        #: How far the two molecules reach from their centres, together.
        self.size = sum(np.linalg.norm(body.positions, axis=1).max() for body in self.bodies)

    def draw(self, impacts: Array, rng: np.random.Generator) -> tuple[Motion, Array]:
        """Return starts with these impact parameters, and their collision energies.

        The first reactant flies along z, and passes the second on the side of x.
        """
        count = len(impacts)
        # Fast molecules collide more often, so the energies are those of the flux.
        energies = (
            rng.gamma(2, self.kT, count) if self.energy is None else np.full(count, self.energy)
        )
        apart = np.outer(impacts, [1, 0, 0]) - [0, 0, self.size + self.gap]
        closing = np.outer(np.sqrt(2 * energies / self.mass), [0, 0, 1])
        positions, velocities = np.empty((2, count, len(self.reactants.numbers), 3))
        shares = self.mass / self.totals * [1, -1]
        for which, members in enumerate(self.reactants.members):
            own = self._internal(which, count, rng)
            turns = Rotation.random(count, rng).as_matrix()
            positions[:, members] = own.positions @ turns + shares[which] * apart[:, None]
            velocities[:, members] = own.velocities @ turns + shares[which] * closing[:, None]
        return Motion(positions, velocities), energies

    @cached_property
    def gap(self) -> float:
        """How far apart (Å) the molecules start."""
        side = self.reactants
        rng = np.random.default_rng(0)
        turned = np.empty((20, *side.positions.shape))
        for members, body in zip(side.members, self.bodies, strict=True):
            turned[:, members] = body.positions @ Rotation.random(len(turned), rng).as_matrix()
        far = self.term.energies(side.numbers, parted(turned, side.parts))
        for gap in GAPS:
            near = self.term.energies(side.numbers, parted(turned, side.parts, self.size + gap))
            if abs(near - far).max() < NEGLIGIBLE * (self.energy or self.kT):
                break
        return gap

    def _internal(self, which: int, count: int, rng: np.random.Generator) -> Motion:
        """Return one molecule's motion about its centre of mass."""
        body = self.bodies[which]
        if len(body.masses) == 1:
            return Motion(*np.zeros((2, count, 1, 3)))
        quanta = (
            rng.geometric(-np.expm1(-body.quanta / (self.kT or 1e-9)), (count, len(body.quanta)))
            - 1
        )
        j = None if self.kT else np.zeros(count, int)
        if (state := self.states[which]) is not None:
            quanta[:] = state[0]
            j = np.full(count, state[1])
        if len(body.masses) == 2:
            return self._of_diatomic(which, quanta[:, 0], j, rng)
        return self._of_polyatomic(which, quanta, j, rng)

    def _of_diatomic(
        self, which: int, v: Indices, j: Indices | None, rng: np.random.Generator
    ) -> Motion:
        side = self.reactants
        pair = side.members[which]
        curve = Diatomic.within(self.term, side.numbers, side.masses, side.positions, pair)
        if j is None:
            bond = np.linalg.norm(np.subtract(*self.bodies[which].positions))
            ladder = np.arange(1000)
            levels = ladder * (ladder + 1) * HBAR**2 / (2 * curve.mass * bond**2)
            weights = (2 * ladder + 1) * np.exp(-levels / self.kT)
            j = rng.choice(ladder, len(v), p=weights / weights.sum())
        lengths, speeds = np.empty((2, len(v)))
        for level, spin in np.unique(np.column_stack([v, j]), axis=0):
            own = (v == level) & (j == spin)
            lengths[own], speeds[own] = curve.phases(level, spin, own.sum(), rng)
        across = HBAR * np.sqrt(j * (j + 1)) / (curve.mass * lengths)
        shares = (curve.mass / side.masses[pair] * [1, -1])[:, None]
        bonds = np.outer(lengths, [0, 0, 1])
        rates = np.outer(speeds, [0, 0, 1]) + np.outer(across, [1, 0, 0])
        return Motion(shares * bonds[:, None], shares * rates[:, None])

    def _of_polyatomic(
        self, which: int, quanta: Indices, j: Indices | None, rng: np.random.Generator
    ) -> Motion:
        side = self.reactants
        body = self.bodies[which]
        energies = (quanta + 0.5) * body.quanta
        phases = rng.uniform(0, 2 * np.pi, energies.shape)
        speeds = np.sqrt(2 * energies)
        moves = np.tensordot(speeds * HBAR / body.quanta * np.cos(phases), body.modes, 1)
        velocities = np.tensordot(speeds * np.sin(phases), body.modes, 1)
        (zero,) = self.term.energies(side.numbers, side.positions[None])
        frames = np.repeat(side.positions[None], len(moves), axis=0)
        scales = np.ones((len(moves), 1, 1))
        for _ in range(8):
            positions = body.positions + scales * moves
            spin = angular_momenta(body.masses, Motion(positions, scales * velocities))
            still = scales * velocities - _turning(body, positions, spin)
            frames[:, side.members[which]] = side.positions[side.members[which]] + scales * moves
            held = self.term.energies(side.numbers, frames) - zero + kinetic(body.masses, still)
            scales *= np.clip(energies.sum(axis=1) / held, 0.5, 2)[:, None, None] ** 0.4
        return Motion(
            positions, still + _turning(body, positions, self._spins(body, j, rng, len(moves)))
        )

    def _spins(self, body: Body, j: Indices | None, rng: np.random.Generator, count: int) -> Array:
        """Return angular momenta: thermal ones, or those of j in any direction that can turn."""
        moments, axes = np.linalg.eigh(_inertia(body.masses, body.positions[None])[0])
        moments[0] *= not body.is_linear
        if j is None:
            return rng.normal(size=(count, 3)) * np.sqrt(moments * self.kT) @ axes.T
        directions = unit_vectors(rng.normal(size=(count, 3)) * (moments > 0))
        return HBAR * np.sqrt(j * (j + 1))[:, None] * directions @ axes.T


def kinetic(masses: Array, velocities: Array) -> Array:
    """Return the kinetic energies (trajectories,), eV."""
    return np.einsum("tak,tak,a->t", velocities, velocities, masses / 2)


def angular_momenta(masses: Array, motion: Motion) -> Array:
    """Return (trajectories, 3), about the origin."""
    return masses @ np.cross(motion.positions, motion.velocities)


def _inertia(masses: Array, positions: Array) -> Array:
    products = positions.mT * masses @ positions
    return products.trace(axis1=1, axis2=2)[:, None, None] * np.eye(3) - products


def _turning(body: Body, positions: Array, spins: Array) -> Array:
    """Return the velocities of rigid turns with these angular momenta."""
    # A linear molecule's turn about its axis belongs to its bends.
    inverse = np.linalg.pinv(_inertia(body.masses, positions), 0.05 if body.is_linear else 1e-9)
    return np.cross(spins[:, None] @ inverse, positions)


def _checked(state: QuantumState | None, name: str, body: Body) -> QuantumState | None:
    if state is None:
        return None
    modes = len(body.quanta)
    if not modes:
        raise DataError(f"{name} is an atom, so its state must be None")
    if not isinstance(state, Sequence) or len(state) != 2:
        raise DataError(f"the state of {name} must be (v, j) or None, not {state!r}")
    quanta = np.ravel(state[0])
    if len(quanta) != modes and list(quanta) != [0]:
        raise DataError(f"{name} has {modes} modes: give the quanta of each, by rising frequency")
    for value in *quanta, state[1]:
        require(f"a quantum number of {name}", value, 0, 500, whole=True)
    return state
