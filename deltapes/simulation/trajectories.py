"""Molecular dynamics of many trajectories at once, so that the batch kernels do the work.

``Langevin`` is the rule for one step, ``dynamics`` sets it up from a user's arguments, and
``Trajectories`` is the result. The rule works in the surface's atom order, and the result is in
that of each trajectory's start. Another thermostat is a subclass of ``Langevin`` with its own
``move``, which ``dynamics`` then picks. It names any variables of its bath in ``state``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.calculators.singlepoint import SinglePointCalculator
from numpy.typing import ArrayLike

from deltapes.analysis.common import PotentialLike, Prediction, marked, resolve
from deltapes.arrays import Array, Mask
from deltapes.backends.jit import borrowing
from deltapes.core.evaluator import Evaluator
from deltapes.core.potential import Potential
from deltapes.core.term import Result
from deltapes.errors import DataError
from deltapes.files import geometry_format, write_geometries
from deltapes.memory import atoms_bytes, require_memory, require_room_for_atoms
from deltapes.molecule.bonds import BONDED, stretches
from deltapes.molecule.masses import Masses, masses_of
from deltapes.molecule.matching import reorder
from deltapes.report import Parts, Table
from deltapes.settings import MOST_RUNS, MOST_STEPS, random_numbers, require
from deltapes.simulation.stepper import Records, Rule, run


class Langevin(Rule):
    """The BAOAB step of Leimkuhler and Matthews, J. Chem. Phys. 138, 174102 (2013).

    The forces kick the velocities (B), the atoms drift (A), and a bath renews part of each
    velocity (O): ``v ← c·v + √((1 − c²)·kT/m)·ξ``, with ``c = exp(−dt / damping)`` and standard
    normal ξ. Without a bath c is 1, and the step is velocity Verlet.

    Parameters
    ----------
    evaluator : bound to the starting geometries
    velocities, masses : (trajectories, atoms, 3) and (trajectories, atoms, 1), in its atom order
    saved_steps : the steps to record
    """

    title = "dynamics"
    state = (*Rule.state, "velocities", "forces")

    def __init__(
        self,
        evaluator: Evaluator,
        velocities: Array,
        masses: Array,
        rng: np.random.Generator,
        *,
        timestep_fs: float,
        temperature_K: float = 0.0,
        damping_fs: float = np.inf,
        saved_steps: frozenset[int] = frozenset(),
    ) -> None:
        super().__init__(evaluator.run, evaluator.batch.positions, rng)
        self.velocities = velocities
        # The kernel takes arrays of one shape.
        self.masses = masses.repeat(3, axis=2)
        self.saved_steps = saved_steps
        self.timestep = timestep_fs * units.fs
        self.kick = self.timestep / 2 / self.masses
        self.kept = np.exp(-timestep_fs / damping_fs)  # This is c.
        self.noise = np.sqrt((1 - self.kept**2) * units.kB * temperature_K / self.masses)
        start = evaluator.run()
        self.heights = start.energies
        self.forces = start.forces

    def move(self) -> Array:
        moved = self.positions.copy()
        # Without a bath the noise is zero, and no numbers are drawn.
        xi = self.noise if self.kept == 1 else self.rng.standard_normal(moved.shape)
        bath = self.kept, self.noise, xi
        _baoa(moved, self.velocities, self.forces, self.kick, self.timestep, *bath)
        return moved

    def accept(self, moved: Array, result: Result) -> None:
        self.positions = moved
        self.heights = result.energies
        self.forces = result.forces
        self.velocities += self.kick * self.forces

    def record(self) -> Records:
        if self.step not in self.saved_steps:
            return {}
        return {
            "saved_positions": self.positions,
            "saved_velocities": self.velocities.copy(),
            "saved_forces": self.forces,
            "potential_energies": self.heights,
            "kinetic_energies": (self.masses * self.velocities**2).sum(axis=(1, 2)) / 2,
        }


@borrowing
def _baoa(
    x: Array, v: Array, forces: Array, kick: Array, dt: float, c: float, noise: Array, xi: Array
) -> None:
    """Take all of a step but its last kick. NumPy's calls would outlast a small surface."""
    for k in np.ndindex(x.shape):
        kicked = v[k] + kick[k] * forces[k]
        v[k] = c * kicked + noise[k] * xi[k]
        x[k] += dt / 2 * (kicked + v[k])


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories(Prediction):
    """The saved steps of a run, each trajectory with its atoms in the order of its start.

    Attributes
    ----------
    starts : the ``Atoms`` that each trajectory began with
    times_fs : (saved,)
    positions, velocities, forces : (trajectories, saved, atoms, 3), in ASE's units
    potential_energies, kinetic_energies : (trajectories, saved)
    """

    starts: list[Atoms]
    times_fs: Array
    positions: Array
    velocities: Array
    forces: Array
    potential_energies: Array
    kinetic_energies: Array

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def total_energies(self) -> Array:
        """The sums (trajectories, saved) of the potential and the kinetic energies."""
        return self.potential_energies + self.kinetic_energies

    @property
    def intact(self) -> Mask:
        """For each trajectory, whether no saved step broke a bond or let two atoms collapse."""
        pairs = zip(self.starts, self.positions, strict=True)
        return np.array([are_intact(start, positions).all() for start, positions in pairs])

    def images(self, trajectory: int = 0) -> list[Atoms]:
        """Return one trajectory's saved steps, with their velocities, energies and forces."""
        require_room_for_atoms(len(self.times_fs), len(self.starts[0]), "raise the interval")
        images = [self.starts[trajectory].copy() for _ in self.times_fs]
        for step, atoms in enumerate(images):
            atoms.positions = self.positions[trajectory, step]
            atoms.set_velocities(self.velocities[trajectory, step])
            atoms.info["time_fs"] = float(self.times_fs[step])
            atoms.calc = SinglePointCalculator(
                atoms,
                energy=self.potential_energies[trajectory, step],
                forces=self.forces[trajectory, step],
            )
        return images

    def write(self, path: str | Path) -> list[Path]:
        """Write ASE trajectories, ``md.traj`` or ``md-0.traj`` and on, and return their paths."""
        paths = trajectory_paths(Path(path), len(self))
        for trajectory, numbered in enumerate(paths):
            write_geometries(numbered, self.images(trajectory))
        return paths

    def _parts(self) -> Parts:
        second_half = self.kinetic_energies[:, len(self.times_fs) // 2 :]
        temperature = second_half.mean() / (1.5 * len(self.starts[0]) * units.kB)
        drift = np.ptp(self.total_energies, axis=1).max()
        rows = [
            ("trajectories", len(self)),
            ("length, fs", float(self.times_fs[-1])),
            ("intact", int(self.intact.sum())),
            ("temperature of the second half, K", temperature),
            ("largest change of total energy, meV", 1e3 * drift),
        ]
        return [Table(["quantity", "value"], rows, prints_header=False)]


@marked
def dynamics(
    model: PotentialLike,
    atoms: Atoms | Sequence[Atoms] | None = None,
    *,
    steps: int,
    timestep_fs: float = 0.25,
    trajectories: int | None = None,
    temperature_K: float | None = None,
    damping_fs: float | None = None,
    velocities: ArrayLike | None = None,
    masses: Masses = None,
    interval: int = 10,
    seed: int = 0,
) -> Trajectories:
    """Run velocity Verlet or, given ``damping_fs``, Langevin dynamics (BAOAB).

    >>> run = dp.simulation.dynamics(ethanol, steps=100, temperature_K=300, trajectories=8)

    Parameters
    ----------
    model : a potential or an ASE calculator
    atoms : one start for all trajectories, or one for each, with their masses.
        The default is the model's own rough geometry
    temperature_K : of the bath, and of the Maxwell–Boltzmann velocities at the start
    damping_fs : the bath's time constant, the inverse of its friction
    velocities : (atoms, 3) or (trajectories, atoms, 3), in ASE's units. They replace those of
        the temperature. With neither, the atoms start with their own
    masses : isotopes, as for ``analysis.normal_modes``: ``{"H": "D"}``. They replace the atoms' own
    interval : how many steps lie between those that are saved. The last is always saved
    """
    require("steps", steps, 1, MOST_STEPS, whole=True)
    require("interval", interval, 1, whole=True)
    require("timestep_fs", timestep_fs, 0, above=True)
    if damping_fs is not None:
        require("damping_fs", damping_fs, 0, above=True)
    if damping_fs is not None or temperature_K is not None:
        require("temperature_K", temperature_K, 0)
    rng = random_numbers(seed)
    potential, starts = _starts(model, atoms, trajectories, masses)
    _require_room(len(starts), len(starts[0]), saved=len(range(0, steps, interval)) + 1)

    evaluator = Evaluator(potential._surface, starts)
    batch = evaluator.batch
    all_masses = np.array([start.get_masses() for start in starts])[..., None]
    initial = _initial_velocities(starts, all_masses, velocities, temperature_K, rng)
    if batch.orders is not None:
        all_masses = reorder(all_masses, batch.orders)
        initial = reorder(initial, batch.orders)
    saved_steps = [*range(0, steps, interval), steps]
    rule = Langevin(
        evaluator,
        initial,
        all_masses,
        rng,
        timestep_fs=timestep_fs,
        temperature_K=temperature_K or 0.0,
        damping_fs=damping_fs or np.inf,
        saved_steps=frozenset(saved_steps),
    )
    # The history begins with the start, as step 0.
    rule.history.update({name: [value] for name, value in rule.record().items()})
    history = run(rule, steps)

    def in_callers_order(name: str) -> Array:
        return np.stack([batch.restore(step) for step in history.pop(name)], axis=1)

    return Trajectories(
        starts,
        times_fs=np.multiply(saved_steps, timestep_fs),
        positions=in_callers_order("saved_positions"),
        velocities=in_callers_order("saved_velocities"),
        forces=in_callers_order("saved_forces"),
        potential_energies=np.stack(history["potential_energies"], axis=1),
        kinetic_energies=np.stack(history["kinetic_energies"], axis=1),
    )


def are_intact(start: Atoms, positions: Array) -> Mask:
    """Return which frames (frames, atoms, 3) keep the bonds of a start, with no atoms collapsed.

    A bond breaks at 1.8 times its covalent length, and two atoms collapse within half of theirs.
    """
    bonded = stretches(start.numbers, start.positions) < BONDED
    stretch = stretches(start.numbers, positions)
    return np.all((stretch > 0.5) & (~bonded | (stretch < 1.8)), axis=1)


def trajectory_paths(path: Path, count: int) -> list[Path]:
    """Return the files that so many trajectories are written to."""
    geometry_format(path)
    require("trajectories", count, 1, MOST_RUNS, whole=True)
    if count == 1:
        return [path]
    digits = len(str(count - 1))
    return [path.with_stem(f"{path.stem}-{number:0{digits}d}") for number in range(count)]


def _starts(
    model: PotentialLike, atoms: Atoms | Sequence[Atoms] | None, count: int | None, masses: Masses
) -> tuple[Potential, list[Atoms]]:
    """Return the potential, and the atoms that each trajectory starts with."""
    given = [atoms] if atoms is None or isinstance(atoms, Atoms) else list(atoms)
    count = len(given) if count is None else count
    require("trajectories", count, 1, MOST_RUNS, whole=True)
    if len(given) not in (1, count):
        raise DataError(f"there are {len(given)} starts for {count} trajectories")
    starts = []
    for geometry in given:
        potential, start = resolve(model, geometry)
        if start.constraints:
            raise DataError(
                "batched dynamics has no constraints: use ASE's with model.calculator()"
            )
        if masses is not None:
            # ASE keeps momenta, so new masses alone would change the velocities.
            velocities = start.get_velocities()
            start.set_masses(masses_of(start, masses))
            start.set_velocities(velocities)
        starts.append(start)
    return potential, starts * (count // len(starts))


def _require_room(trajectories: int, atoms: int, saved: int) -> None:
    # Each saved step has three vectors an atom and two energies, and a fourth vector while they
    # are stacked. The rule works on about eight steps' worth, and ``intact`` on all pairs.
    numbers = trajectories * (saved + 8) * (12 * atoms + 4) + saved * 4 * atoms**2
    require_memory(
        8.0 * numbers + atoms_bytes(saved, atoms),
        f"keeping {saved:,} steps of {trajectories:,} trajectories",
        "raise the interval, or run fewer steps or trajectories",
    )


def _initial_velocities(
    starts: list[Atoms],
    masses: Array,
    given: ArrayLike | None,
    temperature_K: float | None,
    rng: np.random.Generator,
) -> Array:
    """Return the given velocities, or else Maxwell–Boltzmann ones, or else those of the starts."""
    shape = len(starts), len(starts[0]), 3
    if given is not None:
        velocities = np.asarray(given, dtype=float)
        if velocities.shape not in (shape, shape[1:]) or not np.isfinite(velocities).all():
            raise DataError(f"velocities must be finite, of shape {shape[1:]} or {shape}")
        return np.broadcast_to(velocities, shape).copy()
    if temperature_K is not None:
        return np.sqrt(units.kB * temperature_K / masses) * rng.standard_normal(shape)
    return np.array([start.get_velocities() for start in starts])
