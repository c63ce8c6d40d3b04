"""``collisions``: from two reactants and their conditions to cross sections."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ase import Atoms, units

from deltapes.analysis.common import PotentialLike, for_search, marked
from deltapes.analysis.reaction.channels import learned_reaction, sides_on
from deltapes.analysis.reaction.route import relaxed
from deltapes.analysis.reaction.statistics import electronic_factor
from deltapes.arrays import Array
from deltapes.core.potential import Potential, Surface
from deltapes.errors import DataError, ExtrapolationWarning, warn
from deltapes.memory import require_memory
from deltapes.molecule.reaction import Side
from deltapes.molecule.state import State
from deltapes.settings import MOST_SAMPLES, MOST_STEPS, random_numbers, require
from deltapes.simulation import stepper
from deltapes.simulation.scattering.flight import Flight
from deltapes.simulation.scattering.outcomes import NO_REACTION, outcomes
from deltapes.simulation.scattering.results import Collisions
from deltapes.simulation.scattering.starts import Motion, QuantumState, Source
from deltapes.terms.calculator import as_potential

#: Up to so many trajectories seek the largest impact parameter that reacts.
PILOTS = 2000


@marked
def collisions(
    model: PotentialLike,
    reactants: str | None = None,
    *,
    energy: float | None = None,
    temperature_K: float | None = None,
    states: Sequence[QuantumState | None] | None = None,
    trajectories: int = 10_000,
    b_max: float | None = None,
    timestep_fs: float = 0.1,
    seed: int = 0,
    checkpoint: str | Path | None = None,
) -> Collisions:
    """Run quasi-classical trajectories, and return their cross sections, products and angles.

    >>> exchange = dp.pretrained("h3-focal")
    >>> run = dp.simulation.collisions(exchange, "D + H2", energy=0.8, trajectories=500)
    >>> list(run.cross_sections)
    ['HD + H']

    Parameters
    ----------
    model : a potential or an ASE calculator
    reactants : two, as in "OH + D2". The default is those that the model was learned for
    energy : of the collision, in the frame of the centre of mass, eV
    temperature_K : for the collision energy and the states, where those are not given
    states : for each reactant ``(v, j)``, or None. A larger molecule's v lists the quanta of its
        modes, by rising frequency. Without a temperature the default is the ground state
    b_max : the largest impact parameter, Å. By default some first trajectories find it
    timestep_fs : the longest step. It shrinks wherever it would not keep the energy
    checkpoint : a file from which a run that was stopped goes on
    """
    check_conditions(energy, temperature_K, trajectories, b_max, timestep_fs)
    if states is not None and (not isinstance(states, Sequence) or len(states) != 2):
        raise DataError(f"states must have a (v, j) or None for each reactant, not {states!r}")
    pilot_rng, rng = random_numbers(seed).spawn(2)
    surface, side, state = _prepared(as_potential(model), reactants)
    require_memory(
        trajectories * len(side.numbers) * 600.0, f"{trajectories:,} trajectories", "run fewer"
    )
    kT = units.kB * (temperature_K or 0.0)
    source = Source(surface.term, side, energy, kT, states or (None, None))

    if b_max is None:
        saved = stepper.saved_settings(checkpoint).get("b_max")
        count = min(PILOTS, trajectories)
        b_max = (
            saved
            if isinstance(saved, float)
            else _widest_impact(source, count, timestep_fs, pilot_rng)
        )
    impacts = b_max * np.sqrt(rng.random(trajectories))
    starts, energies = source.draw(impacts, rng)
    flight = Flight(surface.term, side, starts, timestep_fs)
    flight.settings = {
        "reactants": str(side),
        "energy": energy,
        "temperature_K": temperature_K,
        "states": json.dumps(states, default=lambda array: array.tolist()),
        "trajectories": trajectories,
        "b_max": float(b_max),
        "timestep_fs": timestep_fs,
        "seed": seed,
    }
    stepper.run(flight, MOST_STEPS, checkpoint)

    channels, products = outcomes(surface.term, side, Motion(flight.ends, flight.end_velocities))
    rate_factor = None
    if energy is None:
        speed = np.sqrt(8 * kT / (np.pi * source.mass)) * units.s * 1e-24
        (electronic,) = electronic_factor(side, state, np.array([kT]))
        rate_factor = float(speed * electronic * side.pair_share)
    given = [energy and f"{energy:g} eV", temperature_K and f"{temperature_K:g} K"]
    result = Collisions(
        reactants=str(side),
        conditions=" and ".join(text for text in given if text),
        b_max=float(b_max),
        rate_factor=rate_factor,
        channels=channels,
        impact_parameters=impacts,
        collision_energies=energies,
        drifts=flight.drifts,
        left_data=flight.outside,
        **products._asdict(),
    )
    # Fewer than this could not move a cross section by its error.
    if flight.outside.sum() > np.sqrt(max(result.reacted.sum(), 1)):
        warn(f"{result.doubts[0]} Learn it to a higher max_energy.", ExtrapolationWarning)
    return result


def check_conditions(
    energy: float | None,
    temperature_K: float | None,
    trajectories: int,
    b_max: float | None,
    timestep_fs: float,
) -> None:
    """Raise unless these are the settings of some collisions."""
    if energy is None and temperature_K is None:
        raise DataError("give the collision's energy= in eV, or a temperature_K=")
    limits = {
        "energy": (energy, 100),
        "temperature_K": (temperature_K, 20_000),
        "b_max": (b_max, 40),
    }
    for name, (value, most) in limits.items():
        require(name, 1 if value is None else value, 0, most, above=True)
    require("trajectories", trajectories, 1, MOST_SAMPLES, whole=True)
    require("timestep_fs", timestep_fs, 1e-4, 10)


def flown(source: Source, impacts: Array, timestep_fs: float, rng: np.random.Generator) -> Flight:
    """Return the rule of collisions with these impact parameters, before its first step."""
    starts, _ = source.draw(impacts, rng)
    return Flight(source.term, source.reactants, starts, timestep_fs)


def _prepared(potential: Potential, equation: str | None) -> tuple[Surface, Side, State]:
    """Return the surface in the reactants' order of atoms, those at their minima, and the state."""
    learned = learned_reaction(potential)
    if equation is None and learned is None:
        raise DataError("name the reactants, as in 'OH + H2'")
    side = (
        learned.reactants if learned and equation is None else sides_on(potential, str(equation))[0]
    )
    if len(side.names) != 2:
        raise DataError(f"a collision takes two reactants, not {side}: use dynamics() for one")
    multiplicity = potential._surface.state.multiplicity or side.multiplicities[-1]
    if multiplicity not in side.multiplicities:
        raise DataError(f"{side} cannot meet with multiplicity {multiplicity}, which the model has")
    state = State(side.charge, multiplicity)
    surface = for_search(potential, Atoms(side.numbers, side.positions, info=state.info))
    return surface, relaxed(surface, side, state), state


def _widest_impact(
    source: Source, count: int, timestep_fs: float, rng: np.random.Generator
) -> float:
    """Return an impact parameter that is safely beyond those at which first trajectories react."""
    reach = source.size + 0.7 * source.gap
    impacts = reach * rng.random(count)
    pilots = flown(source, impacts, timestep_fs, rng)
    stepper.run(pilots, MOST_STEPS)
    channels, _ = outcomes(
        source.term, source.reactants, Motion(pilots.ends, pilots.end_velocities)
    )
    reactive = impacts[channels != NO_REACTION]
    # Few reactions show little of how far out there are any.
    return float(reactive.max(initial=source.size) * 1.1 + 0.2 + 1.5 / np.sqrt(1 + len(reactive)))
