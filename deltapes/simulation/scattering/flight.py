"""The rule that flies collisions, a batch at a time, each until its products have parted."""

from functools import partial

import numpy as np
from ase import units

from deltapes.arrays import Array, Indices, Mask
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
#: A step that changes the total energy by more than this (eV) is taken again, at a quarter of its
#: length. A shorter step may change it by less, in proportion down to a hundredth.
TOLERANCE = 1e-3
#: A trajectory that has met a guard gets this share of that, since it may meet it again and again.
CAUTION = 0.03
#: No step is shorter than this share of the usual one, so a true jump of the surface is crossed.
SHORTEST = 1e-9
#: A collision that lasts so much longer (fs) than a flight without one has formed a complex.
LONGEST = 10_000.0
#: What the rule knows of the trajectory in each slot of its batch.
OF_SLOTS = (
    "positions",
    "heights",
    "velocities",
    "forces",
    "flying",
    "shares",
    "totals",
    "deadlines",
    "activity",
)


class Flight(Rule):
    """Velocity Verlet, whose step shrinks wherever the surface is too steep for it, as a guard is.

    A trajectory that ends hands its slot in the batch to the next.

    Attributes
    ----------
    flying, deadlines : (slots,), the trajectory in each slot, and the step at which it is stopped
    shares, totals : (slots,), its step's share of the usual one, and its total energy
    ends, end_velocities : (trajectories, atoms, 3), for those that have ended
    drifts : (trajectories,), how far each one's total energy has moved at most, eV
    outside : (trajectories,), whether each has left the surface's data
    trail : if a list, it gets the positions of each look
    """

    title = "collisions"
    state = "step", "finished", "launched", "ends", "end_velocities", "drifts", "outside", *OF_SLOTS

    def __init__(self, term: Term, reactants: Side, starts: Motion, timestep_fs: float) -> None:
        self.flying = np.arange(min(len(starts.positions), BATCH))
        surface = partial(term.run, reactants.numbers)
        super().__init__(surface, starts.positions[self.flying], np.random.default_rng(0))
        self.work = len(starts.positions)
        self.starts = starts
        self.masses = reactants.masses
        self.timestep = timestep_fs * units.fs
        self.trail: list[Array] | None = None
        self._inverse_masses = np.repeat(1 / self.masses, 3)
        self._first_totals = term.energies(reactants.numbers, starts.positions) + kinetic(
            self.masses, starts.velocities
        )
        # A trajectory ends when its atoms are farther apart than they started.
        self._reaches = distances(starts.positions).max(axis=1) + 1.0
        first, second = (
            np.average(starts.velocities[:, own, 2], 1, self.masses[own])
            for own in reactants.members
        )
        self._lifetimes = (
            2 * self._reaches / (first - second) + LONGEST * units.fs
        ) / self.timestep

        self.launched = len(self.flying)
        self.ends, self.end_velocities = np.zeros((2, *starts.positions.shape))
        self.drifts = np.zeros(self.work)
        self.outside = np.zeros(self.work, bool)
        self.velocities, self.forces = np.zeros((2, *self.positions.shape))
        self.shares, self.totals, self.deadlines = np.zeros((3, len(self.flying)))
        self.activity = np.zeros(len(self.flying), np.int8)
        self._launch(np.ones(len(self.flying), bool))

    @property
    def done(self) -> int:
        return self.work if self.finished else self.launched - len(self.flying)

    def move(self) -> Array:
        moved = np.empty_like(self.positions)
        _drift(self._slots, self._inverse_masses, self.timestep, moved)
        return moved

    def accept(self, moved: Array, result: Result) -> None:
        _kick(self._slots, self._inverse_masses, self.timestep, moved, *result.arrays)
        if self.step % INTERVAL == 0:
            self._look()

    @property
    def _slots(self) -> tuple:
        vectors = self.positions, self.velocities, self.forces
        return *vectors, self.heights, self.totals, self.shares, self.activity

    def _look(self) -> None:
        """Keep what came of the trajectories that have ended, and launch others in their place."""
        flying = self.flying
        if self.trail is not None:
            self.trail.append(self.positions.copy())
        drifts = np.nan_to_num(abs(self.totals - self._first_totals[flying]), nan=np.inf)
        self.drifts[flying] = np.maximum(self.drifts[flying], drifts)
        is_within = distances(self.positions).max(axis=1) < self._reaches[flying]
        ended = ~is_within | (self.step >= self.deadlines)
        if not ended.any():
            return
        self.ends[flying[ended]] = self.positions[ended]
        self.end_velocities[flying[ended]] = self.velocities[ended]
        self.outside[flying[ended]] = self.activity[ended] > 0

        refilled = ended & (ended.cumsum() <= self.work - self.launched)
        if refilled.any():
            flying[refilled] = self.launched + np.arange(refilled.sum())
            self.launched += int(refilled.sum())
            self._launch(refilled)
        kept = refilled | ~ended
        self.finished = not kept.any()
        if kept.any() and not kept.all():
            for name in OF_SLOTS:
                setattr(self, name, getattr(self, name)[kept])

    def _launch(self, slots: Mask) -> None:
        """Put the trajectories of some slots at their starts."""
        own = self.flying[slots]
        start = self.surface(self.starts.positions[own])
        self.positions[slots] = self.starts.positions[own]
        self.velocities[slots] = self.starts.velocities[own]
        self.heights[slots] = start.energies
        self.forces[slots] = start.forces
        self.totals[slots] = self._first_totals[own]
        self.shares[slots] = 1.0
        self.activity[slots] = 0
        self.deadlines[slots] = self.step + self._lifetimes[own]


@borrowing
def _drift(slots: tuple, inverse_masses: Array, timestep: float, moved: Array) -> None:
    """Write where each trajectory's next step leads."""
    positions, velocities, forces, _, _, shares, _ = slots
    x, v, f = flattened(positions), flattened(velocities), flattened(forces)
    ahead = flattened(moved)
    for slot in range(len(x)):
        step = timestep * shares[slot]
        for k in range(x.shape[1]):
            ahead[slot, k] = x[slot, k] + step * (
                v[slot, k] + step / 2 * inverse_masses[k] * f[slot, k]
            )


@borrowing
def _kick(
    slots: tuple,
    inverse_masses: Array,
    timestep: float,
    moved: Array,
    energies: Array,
    new_forces: Array,
    new_activity: Indices,
) -> None:
    """End the steps that keep their energy, and shorten the others."""
    positions, velocities, forces, heights, totals, shares, activity = slots
    x, v, f = flattened(positions), flattened(velocities), flattened(forces)
    ahead, pulls = flattened(moved), flattened(new_forces)
    for slot in range(len(x)):
        half = timestep * shares[slot] / 2
        total = energies[slot]
        for k in range(x.shape[1]):
            speed = v[slot, k] + half * inverse_masses[k] * (f[slot, k] + pulls[slot, k])
            total += speed * speed / (2 * inverse_masses[k])
        caution = CAUTION if activity[slot] | new_activity[slot] else 1.0
        excess = abs(total - totals[slot]) / (caution * TOLERANCE * max(shares[slot], 0.01))
        if excess > 1 and shares[slot] > SHORTEST:
            shares[slot] /= 4
            continue
        for k in range(x.shape[1]):
            v[slot, k] += half * inverse_masses[k] * (f[slot, k] + pulls[slot, k])
            x[slot, k] = ahead[slot, k]
            f[slot, k] = pulls[slot, k]
        heights[slot] = energies[slot]
        totals[slot] = total
        activity[slot] |= new_activity[slot]
        if excess < 0.2:
            shares[slot] = min(1.5 * shares[slot], 1.0)
