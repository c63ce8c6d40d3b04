"""Diffusion Monte Carlo without a guiding function (Anderson, J. Chem. Phys. 63, 1499, 1975).

Walkers diffuse with variance ``ħ dτ / m``, gain the weight ``exp(-dτ (V + V′) / 2ħ)``, and are
resampled to the same number. Their mean weight decays at the ground state's energy, with an
error of second order in dτ and of first order in 1 / walkers.

``Walk`` is the rule for that step. ``ConfinedWalk`` is a relative that no hole can draw in, which
serves to sample geometries on a surface that is still being learned.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from ase import Atoms, units

from deltapes.analysis.common import PotentialLike, isotopologue, marked, resolve
from deltapes.analysis.stationary import binding_energy, minimize
from deltapes.arrays import Array, Indices
from deltapes.core.evaluator import Evaluator
from deltapes.core.term import GUARDED, Result, Term
from deltapes.errors import DataError
from deltapes.memory import require_memory
from deltapes.molecule.masses import Masses, masses_of
from deltapes.settings import MOST_SAMPLES, MOST_STEPS, random_numbers, require
from deltapes.simulation import stepper
from deltapes.simulation.ground_state import GroundState
from deltapes.simulation.trajectories import are_intact
from deltapes.units import BOHR, HARTREE, WAVENUMBER

#: In u.
ELECTRON_MASS = units._me / units._amu


class Walk(stepper.Rule):
    """Walkers that start at a minimum (atoms, 3), whose energy is ``zero``.

    Attributes
    ----------
    energy : the last step's estimate of the ground state's energy above the minimum, eV
    deepest : the lowest height that any walker has had, eV
    """

    title = "Monte Carlo"
    state = (*stepper.Rule.state, "deepest")

    def __init__(
        self,
        surface: Callable[[Array], Result],
        minimum: Array,
        zero: float,
        masses: Array,
        rng: np.random.Generator,
        *,
        walkers: int,
        timestep_au: float,
        snapshot_interval: int,
    ) -> None:
        super().__init__(surface, np.repeat(minimum[None], walkers, axis=0), rng, zero)
        # NumPy multiplies by (atoms, 3) faster than it broadcasts along a short axis.
        self.masses = masses[:, None].repeat(3, axis=1)
        self.timestep_au = timestep_au
        self.snapshot_interval = snapshot_interval
        self.deepest = np.inf

    def move(self) -> Array:
        moved = self.rng.standard_normal(self.positions.shape)
        moved *= BOHR * np.sqrt(self.timestep_au * ELECTRON_MASS / self.masses)
        moved += self.positions
        return moved

    def accept(self, moved: Array, result: Result) -> None:
        heights = result.energies - self.zero
        self.branch(moved, heights, (heights + self.heights) / 2)
        self.deepest = min(self.deepest, heights.min())
        # A guard covers a hole with a floor, and over 2% of the walkers there spoil the energy.
        on_floor = np.count_nonzero(heights[result.activity == GUARDED] < 50 * WAVENUMBER)
        if not self.energy > 0 or on_floor > 0.02 * len(heights):
            raise DataError(
                f"the walkers fell below the minimum at step {self.step}. The surface has a "
                "hole, or a far deeper well than the one they started in: fit it to hotter frames, "
                "or see find_holes()"
            )

    def branch(self, positions: Array, heights: Array, mean_heights: Array) -> None:
        """Resample walkers by the weights ``exp(−dτ V / ħ)`` of their mean heights in the step."""
        rate = self.timestep_au / HARTREE
        lowest = mean_heights.min()
        weights = np.exp(-rate * (mean_heights - lowest))
        self.energy = lowest - np.log(weights.mean()) / rate
        survivors = resample(weights, self.rng)
        self.positions = positions.take(survivors, axis=0)
        self.heights = heights[survivors]

    def record(self) -> stepper.Records:
        if self.step % self.snapshot_interval == 0:
            return {"energies": self.energy, "snapshots": self.positions}
        return {"energies": self.energy}


class ConfinedWalk(Walk):
    """Walkers whose move is undone if it breaks a bond, or leaves the heights from 0 to a ceiling.

    Walkers crowd under a low ceiling, so it rises by ``rise`` (eV) a step, to cover the range. The
    time step shrinks until half of the moves stand. The term is in the minimum's atom order.
    """

    def __init__(
        self,
        term: Term,
        minimum: Atoms,
        rng: np.random.Generator,
        *,
        rise: float,
        walkers: int,
        timestep_au: float,
        snapshot_interval: int,
    ) -> None:
        super().__init__(
            partial(_where_intact, term, minimum),
            minimum.positions,
            term.energies(minimum.numbers, minimum.positions[None])[0],
            minimum.get_masses(),
            rng,
            walkers=walkers,
            timestep_au=timestep_au,
            snapshot_interval=snapshot_interval,
        )
        self.rise = rise
        self.longest_timestep = timestep_au

    def accept(self, moved: Array, result: Result) -> None:
        reached = result.energies - self.zero
        stands = (reached >= 0) & (reached <= self.rise * self.step)
        heights = np.where(stands, reached, self.heights)
        self.branch(np.where(stands[:, None, None], moved, self.positions), heights, heights)
        factor = 1.1 if stands.mean() > 0.5 else 0.7
        self.timestep_au = min(self.longest_timestep, factor * self.timestep_au)


def _where_intact(term: Term, minimum: Atoms, positions: Array) -> Result:
    """Return the energies of frames: NaN for a broken molecule, and where a calculator fails."""
    energies = np.full(len(positions), np.nan)
    intact = are_intact(minimum, positions)
    with suppress(DataError):
        energies[intact] = term.energies(minimum.numbers, positions[intact])
    return Result(energies, None, np.zeros(len(positions), np.int8))


def resample(weights: Array, rng: np.random.Generator) -> Indices:
    """Return as many walkers, each in proportion to its weight, by one evenly spaced comb.

    This is systematic resampling (Kitagawa, 1996), which adds less noise than independent draws.
    """
    ends = np.cumsum(weights)
    teeth = np.floor(ends * (len(ends) / ends[-1]) + rng.random()).astype(int)
    teeth[-1] = len(ends)
    return np.repeat(np.arange(len(ends)), np.diff(np.minimum(teeth, len(ends)), prepend=0))


@marked
def diffusion_monte_carlo(
    model: PotentialLike,
    atoms: Atoms | None = None,
    *,
    walkers: int = 5000,
    steps: int = 5000,
    timestep_au: float = 10.0,
    equilibration: int | None = None,
    masses: Masses = None,
    snapshot_interval: int = 1000,
    checkpoint: str | Path | None = None,
    seed: int = 0,
) -> GroundState:
    """Return the vibrational ground state, with its zero-point energy and error bar.

    >>> state = dp.simulation.diffusion_monte_carlo(dft, walkers=100, steps=100)

    Parameters
    ----------
    model : a potential or an ASE calculator
    atoms : the walkers start at the minimum downhill of these, and the zero-point energy is
        measured from it. The default is the model's own rough geometry
    timestep_au : the step in imaginary time, ħ / hartree
    equilibration : how many of the steps to leave out; by default a fifth
    masses : isotopes, as for ``analysis.normal_modes``: ``{"H": "D"}``
    snapshot_interval : how many steps lie between the populations that are kept
    checkpoint : a file that is updated every half minute. The same call goes on from it, and
        may ask for more steps
    """
    require("walkers", walkers, 2, MOST_SAMPLES, whole=True)
    require("steps", steps, 20, MOST_STEPS, whole=True)
    require("timestep_au", timestep_au, 0, above=True)
    require("snapshot_interval", snapshot_interval, 1, whole=True)
    equilibration = steps // 5 if equilibration is None else equilibration
    require("equilibration", equilibration, 0, whole=True)
    require("steps - equilibration", steps - equilibration, 16)
    rng = random_numbers(seed)
    potential, atoms = resolve(model, atoms)
    # A step works on about eight copies of the walkers, and saving makes three of the snapshots.
    copies = 8 + 3 * (steps // snapshot_interval)
    require_memory(
        24.0 * len(atoms) * walkers * copies + 100.0 * steps,
        f"a run of {walkers:,} walkers and {steps:,} steps",
        "use fewer of either, or raise snapshot_interval=",
    )

    minimum = minimize(potential, atoms)
    evaluator = Evaluator(potential._surface, minimum)
    order = evaluator.batch.order()
    # A run that began with the standard atomic weights goes on with them.
    weights = masses_of(minimum, masses)
    if weights[order].tolist() == stepper.saved_settings(checkpoint).get("masses"):
        masses = weights
    minimum = isotopologue(potential, minimum, masses)
    minimum.calc = potential.calculator()
    walk = Walk(
        partial(evaluator.run, forces=False),
        evaluator.batch.positions[0],
        evaluator.run(forces=False).energies[0],
        minimum.get_masses()[order],
        rng,
        walkers=walkers,
        timestep_au=timestep_au,
        snapshot_interval=snapshot_interval,
    )
    walk.settings = {
        "walkers": walkers,
        "timestep_au": timestep_au,
        "masses": minimum.get_masses()[order].tolist(),
        "snapshot_interval": snapshot_interval,
        "seed": seed,
    }
    history = stepper.run(walk, steps, checkpoint)

    def equilibrated(name: str, interval: int) -> list:
        return history[name][equilibration // interval : steps // interval]

    snapshots = equilibrated("snapshots", snapshot_interval) or [walk.positions]
    return GroundState(
        minimum=minimum,
        energies=np.array(history["energies"][:steps]),
        equilibration=equilibration,
        timestep_au=timestep_au,
        snapshots=np.array(snapshots)[:, :, np.argsort(order)],
        guarded_share=float(np.mean(equilibrated("touched", stepper.CENSUS_INTERVAL) or [0])),
        deepest=float(walk.deepest),
    )


@marked
def dissociation_energy(
    model: PotentialLike, state: GroundState, *, seed: int = 0
) -> tuple[float, float]:
    """Return D₀ and its standard error in eV, given a cluster's ground state on a many-body model.

    Each kind of monomer gets a run like the cluster's, so that their errors of time step cancel.

    >>> water = dp.pretrained("water")
    >>> state = dp.simulation.diffusion_monte_carlo(water, walkers=100, steps=100)
    >>> energy, error = dp.simulation.dissociation_energy(water, state)
    """
    depth = binding_energy(model, state.minimum)
    excess, error = excess_zero_point_energy(model, state, seed)
    return depth - excess, error


def excess_zero_point_energy(
    model: PotentialLike, state: GroundState, seed: int
) -> tuple[float, float]:
    """Return Dₑ − D₀, a cluster's zero-point energy less its monomers', and its error in eV."""
    potential, cluster = resolve(model, state.minimum)
    monomers = [monomer for monomer in potential.domain.monomers(cluster) if len(monomer) > 1]
    kinds = [(tuple(monomer.get_masses()), monomer.info["charge"]) for monomer in monomers]
    excess = state.zero_point_energy
    errors = [state.error]
    for kind, count in Counter(kinds).items():
        alone = diffusion_monte_carlo(
            model,
            monomers[kinds.index(kind)],
            walkers=state.snapshots.shape[1],
            steps=len(state.energies),
            timestep_au=state.timestep_au,
            equilibration=state.equilibration,
            seed=seed + len(errors),
        )
        excess -= count * alone.zero_point_energy
        errors.append(count * alone.error)
    return excess, float(np.linalg.norm(errors))
