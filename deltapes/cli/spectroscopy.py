"""The commands that give what a spectroscopist measures. Each can learn its molecule first."""

import re
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import deltapes as dp
from deltapes.analysis.anharmonic.temperature import thermal_energy
from deltapes.analysis.rotation.spcat import spcat_paths
from deltapes.analysis.scans import Bond
from deltapes.analysis.torsion.motion import chosen_rotors
from deltapes.cli import files, options
from deltapes.cli.learning import LearningSettings, open_or_learn, table_apart
from deltapes.cli.options import Reading, about, isotopes
from deltapes.cli.results import give, write
from deltapes.data.spectra import read_measurement
from deltapes.files import geometry_format, write_geometries
from deltapes.learning.plans import Plan
from deltapes.plots import check_figure_name

ModelOrMolecule = Annotated[
    str | None,
    about("A model; or a molecule to learn first, as a geometry file or a name like H2O."),
]
Bonds = Annotated[
    list[str] | None,
    about("A bond to turn, as C-O or 0-1; may be repeated, or be none. By default all turn."),
]
ROOM_TEMPERATURE = 298.15


def spectrum(
    model: ModelOrMolecule = None,
    geometry: options.Start = None,
    /,
    *,
    show: Annotated[
        Literal["bands", "rotation", "force-field", "hot-bands"], about("Which table to give.")
    ] = "bands",
    method: Annotated[
        Literal["auto", "vpt2", "vci"], about("By default VCI for a small, rigid molecule.")
    ] = "auto",
    mass: options.Isotopes = None,
    up_to: Annotated[float | None, about("The highest band, in cm⁻¹.")] = None,
    quanta: Annotated[int | None, about("The most quanta of a VCI state.")] = None,
    coupling: Annotated[int, about("The most modes that VCI's potential couples at once.")] = 4,
    plot: Annotated[Path | None, about("An image to draw the spectrum in.")] = None,
    temperature: Annotated[
        float | None, about("In K, for the hot bands, and for band contours in the plot.")
    ] = None,
    width: Annotated[float | None, about("The width of each line in the plot, in cm⁻¹.")] = None,
    measured: Annotated[
        Path | None, about("A JCAMP-DX file or a table of two columns, to draw in the plot.")
    ] = None,
    reduction: Annotated[
        Literal["S", "A"], about("Watson's reduction, for -o NAME.var, which writes SPCAT's files.")
    ] = "S",
    overwrite: options.Overwrite = False,
    reading: Reading = Reading(),
    learning: LearningSettings = LearningSettings(),
) -> None:
    """Print the anharmonic infrared spectrum of a model, or of a molecule that is learned first."""
    table, learning = table_apart(learning, overwrite, [model, geometry, measured])
    var, learning = learning.apart_from(lambda path: bool(path and path.suffix.lower() == ".var"))
    inputs = [model, geometry, measured, learning.output]
    files.check_output(plot, overwrite, inputs, check_figure_name)
    for path in spcat_paths(var) if var else ():
        files.check_output(path, overwrite, inputs)
    if plot is None and (measured or width or (temperature and show != "hot-bands")):
        raise dp.DataError(
            "--measured and --width go with --plot, and --temperature with it or --show hot-bands"
        )
    # A wrong file or temperature must not wait for the labels.
    if measured is not None:
        read_measurement(measured)
    warm = ROOM_TEMPERATURE if temperature is None else temperature
    thermal_energy(warm)
    masses = isotopes(mass)
    potential, atoms = open_or_learn(
        model, geometry, "spectrum", masses, overwrite, reading, learning
    )
    if isinstance(potential, Plan):
        return write(potential, table)
    result = dp.analysis.spectrum(
        potential, atoms, masses, method, up_to=up_to, quanta=quanta, coupling=coupling
    )
    reports = {"bands": result, "rotation": result.rotation, "force-field": result.force_field}
    give(result.hot_bands(warm) if show == "hot-bands" else reports[show], spectrum, table)
    if var is not None:
        result.rotation.write_spcat(var, reduction, overwrite=overwrite)
    if plot is not None:
        result.plot(plot, width, temperature=temperature, measured=measured)


def torsions(
    model: ModelOrMolecule = None,
    geometry: options.Start = None,
    /,
    *,
    bond: Bonds = None,
    temperature: Annotated[float, about("That of the populations, in K.")] = ROOM_TEMPERATURE,
    mass: options.Isotopes = None,
    plot: Annotated[Path | None, about("An image to draw the potential in.")] = None,
    overwrite: options.Overwrite = False,
    reading: Reading = Reading(),
    learning: LearningSettings = LearningSettings(),
) -> None:
    """Print the conformers of one or two torsions, with their levels and splittings."""
    table, learning = table_apart(learning, overwrite, [model, geometry])
    files.check_output(plot, overwrite, [model, geometry, learning.output], check_figure_name)
    thermal_energy(temperature)
    masses = isotopes(mass)
    bonds = _bonds(bond)
    check = partial(chosen_rotors, bonds=bonds, least=1)
    potential, atoms = open_or_learn(
        model, geometry, "spectrum", masses, overwrite, reading, learning, check
    )
    if isinstance(potential, Plan):
        return write(potential, table)
    result = dp.analysis.torsions(potential, atoms, masses, bonds=bonds, temperature=temperature)
    give(result, torsions, table)
    if plot is not None:
        result.plot(plot)


def thermo(
    model: ModelOrMolecule = None,
    geometry: options.Start = None,
    /,
    *,
    temperature: Annotated[
        list[float] | None,
        about("One or several, in K. The default is 298.15."),
        Parameter(consume_multiple=True),
    ] = None,
    pressure_bar: Annotated[float, about("The pressure, in bar.")] = 1.0,
    degeneracy: Annotated[float | None, about("Of the electronic state, with its spin.")] = None,
    bond: Bonds = None,
    mass: options.Isotopes = None,
    overwrite: options.Overwrite = False,
    reading: Reading = Reading(),
    learning: LearningSettings = LearningSettings(),
) -> None:
    """Print the ideal gas's entropy, heat capacity, enthalpy and Gibbs energy."""
    table, learning = table_apart(learning, overwrite, [model, geometry])
    temperatures = temperature or [ROOM_TEMPERATURE]
    for each in temperatures:
        thermal_energy(each)
    masses = isotopes(mass)
    bonds = _bonds(bond)
    check = partial(chosen_rotors, bonds=bonds)
    potential, atoms = open_or_learn(
        model, geometry, "spectrum", masses, overwrite, reading, learning, check
    )
    if isinstance(potential, Plan):
        return write(potential, table)
    result = dp.analysis.thermochemistry(
        potential,
        temperatures,
        atoms,
        masses,
        pressure_bar=pressure_bar,
        bonds=bonds,
        degeneracy=degeneracy,
    )
    give(result, thermo, table)


def tunnel(
    model: ModelOrMolecule = None,
    geometry: options.Start = None,
    /,
    *,
    method: Annotated[
        Literal["auto", "instanton", "variational"],
        about("By default variational for up to four atoms over a low barrier."),
    ] = "auto",
    mass: options.Isotopes = None,
    path: Annotated[Path | None, about("An .xyz or .traj file for the path's geometries.")] = None,
    plot: Annotated[Path | None, about("An image to draw the energy along the path in.")] = None,
    overwrite: options.Overwrite = False,
    reading: Reading = Reading(),
    learning: LearningSettings = LearningSettings(),
) -> None:
    """Print the barrier and the tunnelling splitting between a molecule's equivalent wells."""
    table, learning = table_apart(learning, overwrite, [model, geometry])
    files.check_output(plot, overwrite, [model, geometry, learning.output], check_figure_name)
    files.check_output(path, overwrite, [model, geometry, learning.output], geometry_format)
    masses = isotopes(mass)
    potential, atoms = open_or_learn(
        model, geometry, "tunnelling", masses, overwrite, reading, learning
    )
    if isinstance(potential, Plan):
        return write(potential, table)
    result = dp.analysis.tunnelling(potential, atoms, masses, method)
    give(result, tunnel, table)
    if path is not None:
        write_geometries(path, result.path)
    if plot is not None:
        result.plot(plot)


def _bonds(words: list[str] | None) -> list[Bond] | None:
    if words is None:
        return None
    bonds: list[Bond] = []
    for word in words:
        if indices := re.fullmatch(r"(\d+)\D(\d+)", word):
            bonds.append((int(indices[1]), int(indices[2])))
        elif word != "none":
            bonds.append(word)
    return bonds
