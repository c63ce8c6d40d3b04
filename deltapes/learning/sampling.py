"""Geometries of a molecule to label.

They come from normal-mode displacements and turns about single bonds, from dynamics, from the
walkers of the ground state, and from the way between equivalent wells.
"""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np
from ase import Atoms

from deltapes.analysis.common import PotentialLike, for_search, resolve
from deltapes.analysis.stationary import minimize
from deltapes.analysis.tunnel.instanton import Chain
from deltapes.analysis.tunnel.wells import Wells
from deltapes.analysis.vibrations import NormalModes, normal_modes
from deltapes.arrays import Array
from deltapes.core.potential import Potential
from deltapes.errors import DataError, warn
from deltapes.fitting.checks.energies import DEPTH, RATE
from deltapes.memory import require_room_for_atoms
from deltapes.molecule.bonds import BRIDGING, FIRM, bond_lengths, stretches
from deltapes.molecule.geometry import distances, rigid_motions
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.rotors import Rotor, find_rotors, turned
from deltapes.molecule.state import state_of
from deltapes.settings import MOST_RUNS, MOST_SAMPLES, random_numbers, require
from deltapes.simulation import stepper
from deltapes.simulation.monte_carlo import ConfinedWalk, diffusion_monte_carlo
from deltapes.simulation.trajectories import dynamics
from deltapes.terms.formulas import morse_bond
from deltapes.units import HBAR, WAVENUMBER

#: Softer modes are displaced as if they had this frequency (cm⁻¹), or they would have no bound.
SOFTEST = 200.0
#: Walkers come from a short run of Monte Carlo, whose population is kept at intervals long enough
#: for it to change.
WALK: dict = {"walkers": 800, "snapshot_interval": 50, "timestep_au": 10.0}
STEPS = 500
#: With a larger action, in units of ħ, a splitting is too small to matter.
MOST_ACTION = 25


def sample_modes(
    model: PotentialLike | NormalModes,
    count: int,
    max_energy: float,
    *,
    atoms: Atoms | None = None,
    torsions: float = 0.5,
    seed: int = 0,
) -> list[Atoms]:
    """Return geometries ``x₀ + √(2E) Σ uᵢ·modeᵢ / ωᵢ`` about a minimum.

    The harmonic energy E is uniform up to ``max_energy``, and u is a random unit vector.
    With the same seed, a larger count begins with the same frames. This is normal-mode sampling
    (Smith, Isayev and Roitberg, 2017), with the torsions taken as turns.

    >>> frames = dp.workflows.sample_modes(ethanol, count=20, max_energy=1.0)

    Parameters
    ----------
    model : a potential or an ASE calculator, or the ``NormalModes`` of any stationary point
    max_energy : eV; anharmonicity and the torsions come on top of it
    atoms : where the search for the minimum starts; a calculator needs them
    torsions : the share of the frames whose single bonds are also turned to random angles
    """
    require("count", count, 1, MOST_SAMPLES, whole=True)
    require("max_energy", max_energy, 0)
    require("torsions", torsions, 0, 1)
    random = random_numbers(seed)
    if isinstance(model, NormalModes):
        modes = model
    else:
        # Stored labels are found by their geometries, so these keep to ASE's masses.
        minimum = minimize(model, atoms)
        modes = normal_modes(model, minimum, masses=minimum.get_masses())
    centre = modes.atoms
    require_room_for_atoms(count, len(centre), "lower the count")
    rotors = find_rotors(Molecule.from_atoms(centre))
    angular = np.maximum(abs(modes.frequencies), SOFTEST) * WAVENUMBER / HBAR
    streams = random.spawn(count)
    directions = np.array([rng.normal(size=len(angular)) for rng in streams])
    sizes = np.sqrt([2 * rng.uniform(0, max_energy) for rng in streams])
    amplitudes = directions * (sizes / np.linalg.norm(directions, axis=1))[:, None] / angular
    if modes.frequencies[0] < 0:
        amplitudes = _short_of_walls(modes, amplitudes, sizes**2 / 2)

    info = state_of([centre]).info
    frames = []
    for positions, rng in zip(displaced(modes, amplitudes), streams, strict=True):
        if rng.random() < torsions:
            positions = turned_at_random(centre.numbers, positions, rotors, rng)
        frames.append(Atoms(centre.numbers, positions, info=info))
    return frames


def _short_of_walls(modes: NormalModes, amplitudes: Array, energies: Array) -> Array:
    """Draw amplitudes in until typical bonds would hold about their frames' energies.

    A saddle's half-made bonds are soft only nearby, so its modes reach far up the walls.
    """
    centre = distances(modes.atoms.positions)
    lengths = bond_lengths(modes.atoms.numbers)
    # Any pair meets a wall within its bond's length, and a half-made bond holds half as much.
    contacts = np.minimum(centre, FIRM * lengths)
    depths = DEPTH / 2 * (centre < BRIDGING * lengths)
    for _ in range(30):
        r = distances(displaced(modes, amplitudes))
        pushed, _ = morse_bond.py_func(np.minimum(r, contacts), DEPTH, RATE, contacts)
        pulled, _ = morse_bond.py_func(np.maximum(r, centre), depths, RATE, centre)
        is_hot = (pushed + pulled).sum(axis=1) > 1.5 * energies
        amplitudes = np.where(is_hot[:, None], 0.95 * amplitudes, amplitudes)
    return amplitudes


def sample_dynamics(
    model: PotentialLike,
    count: int,
    temperature_K: float,
    *,
    atoms: Atoms | Sequence[Atoms] | None = None,
    trajectories: int | None = None,
    spacing_fs: float = 25.0,
    timestep_fs: float = 0.5,
    seed: int = 0,
) -> list[Atoms]:
    """Return geometries from Langevin dynamics, less those of trajectories that fall apart.

    >>> frames = dp.workflows.sample_dynamics(ethanol, count=20, temperature_K=300)

    Parameters
    ----------
    model : a potential or an ASE calculator
    atoms : one start for all trajectories, or one for each; a calculator needs them
    trajectories : by default one for each of several starts, or else up to ten
    spacing_fs : the time between two frames of a trajectory, which first warms up for 300 fs
    """
    require("count", count, 1, MOST_SAMPLES, whole=True)
    require("temperature_K", temperature_K, 0)
    require("timestep_fs", timestep_fs, 0, above=True)
    require("spacing_fs", spacing_fs, timestep_fs)
    if trajectories is None:
        trajectories = min(count, 10) if atoms is None or isinstance(atoms, Atoms) else len(atoms)
    require("trajectories", trajectories, 1, MOST_RUNS, whole=True)
    first = atoms if atoms is None or isinstance(atoms, Atoms) else next(iter(atoms), None)
    require_room_for_atoms(count, len(resolve(model, first)[1]), "lower the count")
    interval = round(spacing_fs / timestep_fs)
    per_trajectory = math.ceil(count / trajectories)
    # The 300 fs of warming up are six time constants of the bath.
    run = dynamics(
        model,
        atoms,
        steps=interval * (int(300 // spacing_fs) + per_trajectory),
        timestep_fs=timestep_fs,
        trajectories=trajectories,
        temperature_K=temperature_K,
        damping_fs=50.0,
        interval=interval,
        seed=seed,
    )
    intact = np.flatnonzero(run.intact)
    if len(intact) < trajectories:
        lost = trajectories - len(intact)
        problem = f"{lost} of {trajectories} trajectories fell apart at {temperature_K:,.0f} K"
        if not len(intact):
            raise DataError(f"{problem}: lower the temperature")
        warn(f"{problem}, and are left out")
    info = state_of(run.starts).info
    return [
        Atoms(run.starts[trajectory].numbers, run.positions[trajectory, step], info=info)
        for step in range(-per_trajectory, 0)
        for trajectory in intact
    ][:count]


def sample_walkers(
    model: Potential,
    atoms: Atoms,
    count: int,
    highest: float,
    bias: float,
    seed: int,
    *,
    walls: bool = False,
) -> list[Atoms]:
    """Return walkers of the ground state, up to an energy (eV) above the minimum.

    A few rare walkers hold most of a fit's error. So the walkers are ranked by the model's
    uncertainty, or else by energy, and taken at the ranks ``u ** bias`` for evenly spaced u.
    The very hottest are taken only with ``walls``. If the surface has a hole, or too few walkers
    are low enough, they are those of a walk that is confined about the atoms, which are a minimum.
    """
    term = for_search(model, atoms).term
    minimum = atoms
    positions = np.empty((0, len(atoms), 3))
    with suppress(DataError):
        masses = atoms.get_masses()
        state = diffusion_monte_carlo(model, atoms, steps=STEPS, masses=masses, seed=seed, **WALK)
        minimum = state.minimum
        positions = np.unique(np.concatenate(state.snapshots), axis=0)
    heights = term.energies(atoms.numbers, positions) - model.energy(minimum)
    if np.count_nonzero(heights <= highest) < min(count, WALK["walkers"]) / 2:
        walk = ConfinedWalk(term, minimum, random_numbers(seed), rise=highest / STEPS, **WALK)
        # The first population has not yet spread.
        positions = np.unique(np.concatenate(stepper.run(walk, STEPS)["snapshots"][1:]), axis=0)
        heights = term.energies(atoms.numbers, positions) - model.energy(minimum)
    if not walls:
        # The hottest 0.05% are so far up a wall that no expensive label is spent on them.
        highest = min(highest, np.quantile(heights, 0.9995))
    variances = term.variances(atoms.numbers, positions)
    ranked = np.argsort(-(heights if variances is None else variances))
    ranked = ranked[heights[ranked] <= highest]
    ranks = ((np.arange(count) + 0.5) / count) ** bias * len(ranked)
    taken = ranked[np.unique(ranks.astype(int))[: len(ranked)]]
    info = state_of([minimum]).info
    return [Atoms(atoms.numbers, x, info=info) for x in positions[taken]]


def sample_path(model: Potential, atoms: Atoms, count: int, seed: int) -> list[Atoms]:
    """Return geometries along and about the easiest path to an equivalent well, if it matters."""
    minimum = minimize(model, atoms)
    chain = easiest_path(model, minimum)
    if chain is None:
        return []
    rng = random_numbers(seed)
    beads = chain.random_beads(count, rng)
    # The frames are displaced by up to 0.06 Å √u, about the width of a stiff mode.
    widths = 0.06 * rng.random((count, 1, 1)) / np.sqrt(minimum.get_masses())[:, None]
    info = state_of([minimum]).info
    return [Atoms(minimum.numbers, x, info=info) for x in rng.normal(beads, widths)]


def easiest_path(model: Potential, minimum: Atoms) -> Chain | None:
    """Return the rough instanton, even one that leaves the data, if its splitting matters."""
    chains = Wells(model, minimum).chains()
    return chains[0] if chains and chains[0].action <= MOST_ACTION else None


@contextmanager
def if_possible() -> Iterator[None]:
    """Let a sampler fail in silence: on a young surface, it may stray or fall apart."""
    with warnings.catch_warnings(action="ignore"), suppress(DataError):
        yield


def displaced(modes: NormalModes, amplitudes: Array) -> Array:
    """Return the geometries at amplitudes (frames, modes). A torsion turns its group."""
    rotors = find_rotors(Molecule.from_atoms(modes.atoms))
    bends, twists = _without_twists(modes.atoms, modes.modes, rotors)
    # Frame by frame, since one product of matrices would round by the number of frames.
    positions = modes.atoms.positions + np.array([np.tensordot(a, bends, 1) for a in amplitudes])
    return turned(positions, rotors, np.array([a @ twists for a in amplitudes]))


def _without_twists(atoms: Atoms, modes: Array, rotors: Sequence[Rotor]) -> tuple[Array, Array]:
    """Split each mode into its turns of the rotors (modes, rotors), in degrees, and the rest.

    Along a straight line, a torsion would stretch the bonds of the group that it turns.
    """
    x = atoms.positions
    step = 1e-3
    turns = [(rotor.turn(x, step) - rotor.turn(x, -step)) / (2 * step) for rotor in rotors]
    motions = np.array([*turns, *rigid_motions(x)])
    roots = np.sqrt(atoms.get_masses())[:, None]
    columns = (motions * roots).reshape(len(motions), -1).T
    targets = (modes * roots).reshape(len(modes), -1).T
    shares = np.linalg.lstsq(columns, targets, rcond=1e-6)[0].T
    return modes - np.tensordot(shares, motions, 1), shares[:, : len(rotors)]


def turned_at_random(
    numbers: Array, positions: Array, rotors: Sequence[Rotor], rng: np.random.Generator
) -> Array:
    """Turn each rotor to a random angle among those at which no atoms collide.

    Two atoms collide if the turn brings them within 1.7 sums of their covalent radii. The last
    trial is no turn, and so is always clear.
    """
    for rotor in rotors:
        trials = rotor.turn(positions, np.append(rng.uniform(0, 360, 20), 0.0))
        stretch = stretches(numbers, trials)
        clear = (stretch > np.minimum(stretch[-1], 1.7) - 1e-6).all(axis=1)
        positions = trials[np.argmax(clear)]
    return positions
