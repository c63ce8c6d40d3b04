"""The commands that fit, test, describe and export models."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from ase import units
from cyclopts import Group, Parameter

import deltapes as dp
from deltapes.analysis.common import resolve, warn_of_missed_target
from deltapes.cli import files, options
from deltapes.cli.options import DataReading, Reading, about, flag, given
from deltapes.files import atomic_write
from deltapes.fitting.task import damping
from deltapes.plots import check_figure_name
from deltapes.report import is_table, table_suffix, write_rows
from deltapes.settings import require
from deltapes.storage.loading import shipped_names

#: The class that each value of ``--fitter`` names.
FITTERS = {"pip": "PIP", "network": "NeuralNet", "force-field": "ForceField"}


@Parameter(name="*", group=Group("The fitter's settings"))
@dataclass(frozen=True)
class FitterSettings:
    """Those that are given are set on the fitter, which must have them."""

    degree: Annotated[int | None, about("Of the polynomial, or of a network's inputs.")] = None
    symmetry: Annotated[str, about('"auto", "full", or block sizes such as "4 1".')] = "auto"
    max_terms: Annotated[
        int | None, about("The most terms of the polynomial: by default they grow with the data.")
    ] = None
    variables: Annotated[
        Literal["auto", "pairs", "valence", "baseline"],
        about("All distances; bonds, angles and torsions; or the baseline's own terms."),
    ] = "auto"
    products: Annotated[
        bool, about("Fit products in place of the selected terms: faster, and a little less exact.")
    ] = False
    morse_range: Annotated[
        Literal["auto"] | float | None, about("The λ of the variables exp(−r/λ), in Å.")
    ] = None
    force_weight: Annotated[
        float | None, about("At 1, energies and forces count equally in atomic units.")
    ] = None
    ridge: Annotated[
        float | None, about("Gives plain least squares in place of the learned prior.")
    ] = None
    hidden: Annotated[
        list[int] | None, about("The units of a network's layer; repeat it for more layers.")
    ] = None
    energy_weighting: Annotated[
        float | None,
        about("The energy (eV) above the lowest at which a frame's errors count half."),
    ] = None
    guard: Annotated[bool, about("Bound the surface outside the training data.")] = True
    check_labels: Annotated[bool, about("Look for wrong signs, units and outliers.")] = True


def demo(
    folder: Annotated[
        Path, about("Where to write hydronium.h5, hydronium.png and hydronium.traj.")
    ] = Path("deltapes-demo"),
    /,
) -> None:
    """Lift H3O+ from B3LYP to CCSD(T) on the bundled data, and run it in ASE."""
    from ase.md import VelocityVerlet

    folder.mkdir(parents=True, exist_ok=True)
    # The CCSD(T) geometries are the first of the B3LYP set. Neither fit sees the first 50.
    low = dp.datasets.load("h3o-b3lyp")[50:]
    high = dp.datasets.load("h3o-ccsdt")

    print(f"1. Fitting {len(low)} {low.level} energies and forces (a first run also compiles)")
    dft = dp.PIP().fit(low)
    print(f"   {dft.molecule}: {dft.n_terms_} terms, training {dft.training_errors_}")

    print(f"2. Correcting that with {len(high) - 50} {high.level} energies")
    model = dp.DeltaModel(dft, dp.PIP()).fit(high[50:])
    report = model.evaluate(high[:50])
    print(f"\nOn {report.frames} held-out CCSD(T) frames. {report}\n")
    model.save(folder / "hydronium.h5", note="H3O+ from deltapes demo")
    report.plot(folder / "hydronium.png")

    print("3. Running 0.5 ps of ASE dynamics on the saved model")
    saved, atoms = resolve(dp.load(folder / "hydronium.h5"), None)
    atoms.calc = saved.calculator()
    spread = np.sqrt(atoms.get_masses() * units.kB * 600)[:, None]
    atoms.set_momenta(np.random.default_rng(0).normal(0, spread, (len(atoms), 3)))
    with (
        atomic_write(folder / "hydronium.traj") as draft,
        VelocityVerlet(atoms, 0.2 * units.fs, trajectory=str(draft), loginterval=10) as dynamics,
    ):
        totals = [atoms.get_total_energy() for _ in dynamics.irun(2500)]
    print(f"   The total energy stayed within {1000 * np.ptp(totals):.2f} meV")
    print(f"\nWrote hydronium.h5, hydronium.png and hydronium.traj to {folder}")


def fit(
    data: options.Data,
    /,
    *,
    output: Annotated[Path, about("The model file to write.", "-o")],
    fitter: Annotated[
        Literal["pip", "network", "force-field"], about("What to fit: by default a polynomial.")
    ] = "pip",
    baseline: Annotated[str | None, about('A model file, a shipped model, or "coulomb".')] = None,
    low: Annotated[
        str | None, about("The baseline's own level at the same geometries, read like the data.")
    ] = None,
    low_level: Annotated[str | None, about("Of several levels in --low, the one to read.")] = None,
    test: Annotated[float, about("The fraction of frames to hold out and report errors on.")] = 0.0,
    note: Annotated[str, about("Free text to keep in the file.")] = "",
    overwrite: options.Overwrite = False,
    settings: FitterSettings = FitterSettings(),
    reading: DataReading = DataReading(),
) -> None:
    """Fit a surface, or a correction to a baseline, and save it.

    A polynomial needs no settings: those that are not given are learned from the data.
    """
    files.check_output(output, overwrite, [baseline, low, *data, reading.energies, reading.forces])
    require("--test", test, 0)
    if low is not None and baseline is None:
        raise dp.DataError("--low goes with --baseline")
    if low_level is not None and low is None:
        raise dp.DataError("--low-level goes with --low")
    model = getattr(dp, FITTERS[fitter])()
    if foreign := given(settings).keys() - model.get_params():
        raise dp.DataError(f"{flag(min(foreign))} is no setting of --fitter {fitter}")
    model.set_params(**given(settings))
    frames = files.open_data(data, reading)
    # Held-out frames get no weight but keep their places, so that messages count as the file does.
    is_held = np.zeros(len(frames), dtype=bool)
    if test:
        # To tell which frames ``split`` holds out, they get their places as their energies.
        _, places = frames.replace(energies=np.arange(len(frames))).split(test)
        is_held[places.energies.astype(int)] = True
    if baseline is None:
        model.fit(frames, sample_weight=~is_held)
    else:
        low_labels = None if low is None else _open_low(low, low_level, reading)
        potential = dp.Coulomb() if baseline == "coulomb" else files.open_model(baseline)
        model = dp.DeltaModel(potential, model, guard=settings.guard)
        model.fit(frames, low_labels, ~is_held)
    model.save(output, note)
    print(model)
    if is_held.any():
        held_out = frames[is_held]
        # Near-collisions, which the fit all but ignores, would swamp the errors of the rest.
        is_usual = damping(held_out.energies, len(held_out.numbers)) == 1
        aside = (
            "" if is_usual.all() else f", less {np.count_nonzero(~is_usual):,} of extreme energy"
        )
        print(f"\nHeld-out frames{aside}. {model.evaluate(held_out[is_usual])}")
    print(f"\nSaved {output}")


def evaluate(
    model: options.ModelName,
    data: options.Data,
    /,
    *,
    unit: Annotated[str, about("The unit of the energy errors.")] = "cm-1",
    plot: Annotated[Path | None, about("An image to draw the parity and error plots in.")] = None,
    output: options.TableOutput = None,
    overwrite: options.Overwrite = False,
    reading: DataReading = DataReading(),
) -> None:
    """Print a model's errors on labelled frames."""
    inputs = [model, *data, reading.energies, reading.forces]
    files.check_output(plot, overwrite, inputs, check_figure_name)
    files.check_output(output, overwrite, inputs, table_suffix)
    report = files.open_model(model).evaluate(files.open_data(data, reading), unit)
    print(report)
    if output is not None:
        report.write_table(output)
    if plot is not None:
        report.plot(plot)


def predict(
    model: options.ModelName,
    geometries: Annotated[list[str], about("Files of geometries; they need no labels.")],
    /,
    *,
    output: Annotated[
        Path | None,
        about(
            "A file (.xyz, .npz, .h5, .traj or .db) for the energies and forces, in eV and Å; "
            "or a .csv or .json table of the energies.",
            "-o",
        ),
    ] = None,
    unit: Annotated[str, about("The unit of the printed energies.")] = "eV",
    overwrite: options.Overwrite = False,
    reading: Reading = Reading(),
) -> None:
    """Print the energies of geometries, or write them with their forces and any dipoles."""
    files.check_output(output, overwrite, [model, *geometries])
    size = dp.units.energy_unit(unit)
    potential = files.open_model(model)
    warn_of_missed_target(potential)
    images = dp.read_geometries(geometries, **given(reading))
    energies, forces = potential.energy_and_forces(images)
    if output is None:
        rows = (f"{frame:7d}  {energy / size:.10f}" for frame, energy in enumerate(energies))
        print(f"# frame  energy ({unit})", *rows, sep="\n")
        return
    if is_table(output):
        column = f"energy ({unit})"
        write_rows(
            output, [{"frame": k, column: e} for k, e in enumerate((energies / size).tolist())]
        )
        return
    for atoms, energy, force in zip(images, energies, forces, strict=True):
        atoms.info["energy"] = energy
        atoms.arrays["forces"] = force
    if potential._surface.dipoles:
        for atoms, dipole in zip(images, potential.dipole(images), strict=True):
            atoms.info["dipole"] = dipole
    facts: dict = {"level": f"fitted surface {Path(model).name}", **potential._surface.state.info}
    dp.Dataset.from_atoms(images, **facts).write(output)
    print(f"Wrote {len(images):,} frames to {output}")


def info(
    source: Annotated[
        str | None, about("A model file, a data file, a shipped model or a reference set.")
    ] = None,
    /,
    *,
    reading: DataReading = DataReading(),
) -> None:
    """Describe a model or a data file; without one, list the shipped models and reference sets."""
    if source is None:
        print(f"deltapes {dp.__version__}")
        print("Shipped models:", ", ".join(shipped_names()))
        print("Reference sets:", ", ".join(dp.datasets.names()))
    elif files.is_model(source):
        if given(reading):
            raise dp.DataError(f"{source} is a model: leave out the options for reading data")
        print(files.open_model(source))
    else:
        data = files.open_data([source], reading)
        span = np.ptp(data.energies) / dp.units.WAVENUMBER
        print(data)
        print(f"  molecule   {dp.Molecule.from_frames(data.numbers, data.positions)}")
        print(f"  energies   from {data.energies.min():.6f} eV, over {span:,.0f} cm⁻¹")


def export(
    model: options.ModelName,
    output: Annotated[Path, about("A .c or .f90 file.")],
    /,
    *,
    atomic_units: Annotated[bool, about("Use hartree and bohr in place of eV and Å.")] = False,
    name: Annotated[
        str | None,
        about("The routines are NAME_energy and NAME_check. The default is the file's stem."),
    ] = None,
    driver: Annotated[bool, about("End with a main program that checks stored values.")] = True,
    cluster: Annotated[str | None, about("For a many-body model, a file with the cluster.")] = None,
    overwrite: options.Overwrite = False,
    reading: Reading = Reading(),
) -> None:
    """Write a model as one self-contained C or Fortran file."""
    files.check_output(output, overwrite, [model, cluster])
    potential = files.open_model(model)
    atoms = files.open_geometry(cluster, reading)
    dp.export(potential, output, atomic_units=atomic_units, name=name, driver=driver, atoms=atoms)
    warn_of_missed_target(potential)
    print(f"Wrote {output}; its header says how to call it")


def _open_low(name: str, level: str | None, reading: DataReading) -> dp.Dataset:
    """Return the frames of ``--low``, whose level has an option of its own."""
    reading = replace(reading, energies=None, forces=None, level=level)
    try:
        return files.open_data([name], DataReading() if files.is_reference_set(name) else reading)
    except dp.DataError as error:
        raise dp.DataError(re.sub(r"\blevel=", "low_level=", str(error))) from None
