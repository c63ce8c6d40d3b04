"""The rule that flies collisions, a batch at a time, each until its products have parted."""

from functools import partial

import numpy as np
from ase import units

from deltapes.arrays import Array, Mask
from deltapes.backends.coordinates import flattened
from deltapes.backends.jit import borrowing
from deltapes.core.term import Result, Term
from deltapes.molecule.geometry import distances
from deltapes.molecule.reaction import Side
from deltapes.simulation.scattering.starts import Motion, kinetic
from deltapes.simulation.stepper import Rule

#: So many trajectories fly at once, which fills the threads and still fits their caches.
BATCH = 2048
#: Trajectories are looked at after every so many steps.
INTERVAL = 50
#: One whose total energy has moved by more than this (eV) starts again, with a step that is so many
#: times shorter, up to so many times.
MOST_DRIFT, REFINEMENT, MOST_RESTARTS = 0.008, 3, 3
#: A collision that lasts so much longer (fs) than a flight without one has formed a complex.
LONGEST = 10_000.0


class Flight(Rule):
    """Leapfrog steps. A trajectory that ends hands its slot in the batch to the next.

    Attributes
    ----------
    flying, clocks : (slots,), the trajectory in each slot, and the time that it has left
    velocities, forces : (slots, atoms, 3). The velocities are half a step behind the positions
    ends, end_velocities : (trajectories, atoms, 3), for those that have ended
    drifts : (trajectories,), how far each one's total energy has moved at most, eV
    outside : (trajectories,), whether each has left the surface's data
    trail : if a list, it gets the positions of each look
    """

    title = "collisions"
    state = (
        *Rule.state,
        *("finished", "launched", "flying", "clocks", "totals", "activity", "velocities", "forces"),
        *("restarts", "ends", "end_velocities", "drifts", "outside"),
    )

    def __init__(self, term: Term, reactants: Side, starts: Motion, timestep_fs: float) -> None:
        count = len(starts.positions)
        self.flying = np.arange(min(count, BATCH))
        surface = partial(term.run, reactants.numbers)
        super().__init__(surface, starts.positions[self.flying], np.random.default_rng(0))
        self.work = count
        self.starts = starts
        self.masses = reactants.masses
        self.first = reactants.members[0]
        self.timestep = timestep_fs * units.fs
        self.trail: list[Array] | None = None
        #: A trajectory ends when its atoms are farther apart than they started.
        self.reaches = distances(starts.positions).max(axis=1) + 1.0

        self.launched = len(self.flying)
        self.restarts = np.zeros(count, np.int64)
        self.ends, self.end_velocities = np.zeros((2, *starts.positions.shape))
        self.drifts = np.zeros(count)
        self.outside = np.zeros(count, bool)
        self.velocities, self.forces = np.zeros((2, *self.positions.shape))
        self.clocks, self.totals = np.zeros((2, len(self.flying)))
        self.activity = np.zeros(len(self.flying), np.int8)
        self._inverse_masses = np.repeat(1 / self.masses, 3)
        self._steps: Array | None = None
        self._launch(np.ones(len(self.flying), bool))

    @property
    def done(self) -> int:
        return self.launched - len(self.flying)

    def move(self) -> Array:
        if self._steps is None:
            self._steps = self._timesteps
        _leap(self.positions, self.velocities, self.forces, self._inverse_masses, self._steps)
        return self.positions

    def accept(self, moved: Array, result: Result) -> None:
        self.heights = result.energies
        self.forces = result.forces
        self.activity |= result.activity
        if self.step % INTERVAL == 0:
            self._look()
            self._steps = None

    @property
    def _timesteps(self) -> Array:
        return self.timestep / REFINEMENT ** self.restarts[self.flying]

    def _half_kicks(self, slots: Mask | slice) -> Array:
        return self.forces[slots] * (self._timesteps[slots, None] / (2 * self.masses))[..., None]

    def _look(self) -> None:
        """Restart the trajectories that drift, and replace those that have ended."""
        flying = self.flying
        if self.trail is not None:
            self.trail.append(self.positions.copy())
        self.clocks -= INTERVAL * self._timesteps
        velocities = self.velocities + self._half_kicks(slice(None))
        drifts = abs(self.heights + kinetic(self.masses, velocities) - self.totals)
        self.drifts[flying] = np.fmax(self.drifts[flying], np.nan_to_num(drifts, nan=np.inf))
        again = (self.drifts[flying] > MOST_DRIFT) & (self.restarts[flying] < MOST_RESTARTS)
        is_within = distances(self.positions).max(axis=1) < self.reaches[flying]
        ended = ~again & ~(is_within & (self.clocks > 0))
        self.ends[flying[ended]] = self.positions[ended]
        self.end_velocities[flying[ended]] = velocities[ended]
        self.outside[flying[ended]] = self.activity[ended] > 0
        self.restarts[flying[again]] += 1

        free = np.flatnonzero(ended)[: self.work - self.launched]
        flying[free] = self.launched + np.arange(len(free))
        self.launched += len(free)
        again[free] = True
        ended[free] = False
        if again.any():
            self._launch(again)
        self.finished = bool(ended.all())
        if ended.any() and not self.finished:
            of_slots = "flying", "clocks", "totals", "activity", "heights"
            for name in *of_slots, "positions", "velocities", "forces":
                setattr(self, name, getattr(self, name)[~ended])

    def _launch(self, slots: Mask) -> None:
        """Put the trajectories of some slots at their starts."""
        own = self.flying[slots]
        velocities = self.starts.velocities[own]
        start = self.surface(self.starts.positions[own])
        self.positions[slots] = self.starts.positions[own]
        self.heights[slots] = start.energies
        self.forces[slots] = start.forces
        self.velocities[slots] = velocities - self._half_kicks(slots)
        self.totals[slots] = start.energies + kinetic(self.masses, velocities)
        self.activity[slots] = 0
        self.drifts[own] = 0.0
        momenta = velocities[:, self.first, 2] @ self.masses[self.first]
        speeds = momenta * (
            1 / self.masses[self.first].sum() + 1 / np.delete(self.masses, self.first).sum()
        )
        self.clocks[slots] = 2 * self.reaches[own] / speeds + LONGEST * units.fs


@borrowing
def _leap(
    positions: Array, velocities: Array, forces: Array, inverse_masses: Array, steps: Array
) -> None:
    x = flattened(positions)
    v = flattened(velocities)
    f = flattened(forces)
    for slot in range(len(x)):
        step = steps[slot]
        for k in range(x.shape[1]):
            v[slot, k] += step * inverse_masses[k] * f[slot, k]
            x[slot, k] += step * v[slot, k]
