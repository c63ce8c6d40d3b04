"""The commands of reactions. Each can learn its reaction first."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import deltapes as dp
from deltapes.analysis.reaction.rates import TEMPERATURES, checked_temperatures
from deltapes.cli import files, options
from deltapes.cli.learning import LearningSettings, open_or_learn, table_apart
from deltapes.cli.options import Reading, about
from deltapes.cli.results import give, write
from deltapes.data.equations import is_equation, sides_of
from deltapes.files import geometry_format, write_geometries
from deltapes.learning.plans import Plan
from deltapes.learning.reactive import USUAL_ENERGY
from deltapes.plots import check_figure_name
from deltapes.simulation.scattering.collisions import check_conditions
from deltapes.simulation.scattering.starts import QuantumState

ModelOrEquation = Annotated[
    str, about('A model; or a reaction to learn first, such as "OH + H2 -> H2O + H".')
]
Multiplicity = Annotated[int | None, about("2S + 1, if the reaction can run with several.")]


def rate(
    model: ModelOrEquation,
    reaction: Annotated[
        str | None, about('Such as "OH + D2". By default that which the model was learned for.')
    ] = None,
    /,
    *,
    temperature: Annotated[
        list[float] | None,
        about("One or several, in K. The default is six from 200 to 1,000."),
        Parameter(consume_multiple=True),
    ] = None,
    degeneracy: Annotated[
        float | None, about("The saddle's electronic degeneracy over the reactants'.")
    ] = None,
    multiplicity: Multiplicity = None,
    path: Annotated[Path | None, about("An .xyz or .traj file for the path's geometries.")] = None,
    plot: Annotated[Path | None, about("An image for the Arrhenius plot and the path.")] = None,
    overwrite: options.Overwrite = False,
    learning: LearningSettings = LearningSettings(),
) -> None:
    """Print a reaction's barrier and its rate constants, with tunnelling."""
    table, learning = table_apart(learning, overwrite, [model])
    files.check_output(plot, overwrite, [model, learning.output], check_figure_name)
    files.check_output(path, overwrite, [model, learning.output], geometry_format)
    temperatures = checked_temperatures(temperature or TEMPERATURES)
    potential = _open_or_learn(model, reaction, multiplicity, overwrite, learning)
    if isinstance(potential, Plan):
        return write(potential, table)
    result = dp.analysis.rates(potential, reaction, temperatures, degeneracy=degeneracy)
    give(result, rate, table)
    if path is not None:
        write_geometries(path, result.path)
    if plot is not None:
        result.plot(plot)


def collide(
    model: ModelOrEquation,
    reactants: Annotated[
        str | None, about('Such as "OH + D2". By default those that the model was learned for.')
    ] = None,
    /,
    *,
    energy: Annotated[float | None, about("The collision energy, in eV.")] = None,
    temperature: Annotated[
        float | None, about("In K, for the collision energy and the states that are not given.")
    ] = None,
    states: Annotated[
        tuple[str, str] | None,
        about("Each reactant's v,j or none, as in: none 1,0. Several modes' quanta precede j."),
    ] = None,
    trajectories: Annotated[int, about("How many to run.")] = 10_000,
    b_max: Annotated[float | None, about("The largest impact parameter, in Å.")] = None,
    timestep_fs: Annotated[float, about("The time step, in fs.")] = 0.1,
    checkpoint: Annotated[Path | None, about("A file from which a stopped run goes on.")] = None,
    multiplicity: Multiplicity = None,
    plot: Annotated[Path | None, about("An image for the products' distributions.")] = None,
    overwrite: options.Overwrite = False,
    learning: LearningSettings = LearningSettings(),
) -> None:
    """Run quasi-classical trajectories, and print the cross section of each channel."""
    table, learning = table_apart(learning, overwrite, [model, checkpoint])
    files.check_output(plot, overwrite, [model, checkpoint, learning.output], check_figure_name)
    check_conditions(energy, temperature, trajectories, b_max, timestep_fs)
    quantum_states = states and list(map(_state, states))
    seed = learning.seed
    if not is_equation(model):
        learning = replace(learning, seed=0)
    elif energy is not None and learning.max_energy is None and energy > USUAL_ENERGY:
        learning = replace(learning, max_energy=energy)
    potential = _open_or_learn(model, reactants, multiplicity, overwrite, learning)
    if isinstance(potential, Plan):
        return write(potential, table)
    result = dp.simulation.collisions(
        potential,
        reactants,
        energy=energy,
        temperature_K=temperature,
        states=quantum_states,
        trajectories=trajectories,
        b_max=b_max,
        timestep_fs=timestep_fs,
        seed=seed,
        checkpoint=checkpoint,
    )
    give(result, collide, table)
    if plot is not None:
        result.plot(plot)


def _open_or_learn(
    model: str,
    equation: str | None,
    multiplicity: int | None,
    overwrite: bool,
    learning: LearningSettings,
) -> dp.Potential | Plan:
    # A wrong equation must not wait for the labels.
    if equation is not None:
        sides_of(equation)
    reading = Reading(multiplicity=multiplicity)
    return open_or_learn(model, None, "reaction", None, overwrite, reading, learning)[0]


def _state(word: str) -> QuantumState | None:
    if word.lower() == "none":
        return None
    numbers = word.split(",")
    if len(numbers) < 2 or not all(number.strip().isdecimal() for number in numbers):
        raise dp.DataError(f"--states takes v,j or none for each reactant, not {word!r}")
    *quanta, j = map(int, numbers)
    return quanta, j
