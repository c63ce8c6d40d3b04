"""The commands that compute labels, and the learning that others may begin with."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, Self

from ase import Atoms
from cyclopts import Group, Parameter

import deltapes as dp
from deltapes.cli import files, options
from deltapes.cli.options import Reading, about, given
from deltapes.data.equations import is_equation
from deltapes.learning.conformers import from_smiles
from deltapes.learning.plans import Plan
from deltapes.learning.runs import Run
from deltapes.learning.subjects import folder_of_molecule, folder_of_smiles, subject_of_reaction
from deltapes.levels.labelling import as_level
from deltapes.levels.programs.inputs import writer_named
from deltapes.levels.programs.level import Program
from deltapes.levels.store import LabelStore
from deltapes.molecule.masses import Masses, masses_of
from deltapes.molecule.names import named_molecule
from deltapes.report import is_table, table_suffix

SHELLS = 'A basis is spherical unless 6D follows it, as in "B3LYP/6-31G* 6D" (Cartesian d).'
PROGRAM = (
    "orca, gaussian, molpro, psi4 or a template. The command then writes inputs and stops. It "
    "goes on when it is run again with their outputs."
)
#: The formats that keep every label.
LABELLED_FORMATS = ".xyz", ".extxyz", ".npz", ".h5", ".traj", ".db"


@Parameter(name="*", group=Group("Computing"))
@dataclass(frozen=True)
class Computing:
    """Where labels are computed."""

    workers: Annotated[int | None, about("How many local processes; by default one a core.")] = None
    scheduler: Annotated[str | None, about("The address of a dask scheduler to use.")] = None
    retry: Annotated[bool, about("Try again the points that failed before.")] = False


@Parameter(name="*", group=Group("Settings of PySCF"))
@dataclass(frozen=True)
class PySCFSettings:
    """Those of the calculator that a level's name leaves open."""

    grid: Annotated[int, about("The level of the DFT grid, from 0 to 9.")] = 4
    density_fit: Annotated[bool, about("Fit the two-electron integrals.")] = False
    frozen_core: Annotated[
        bool, about("Leave the core uncorrelated in MP2 and coupled cluster.")
    ] = True
    max_cycles: Annotated[int, about("How many iterations each set of equations may take.")] = 100


@Parameter(name="*", group=Group("Learning"))
@dataclass(frozen=True)
class LearningSettings(Computing):
    """What to learn, and how far."""

    smiles: Annotated[str | None, about("The molecule as SMILES, such as CCO for ethanol.")] = None
    levels: Annotated[
        list[str] | None,
        Parameter(
            help="The ladder, from the cheapest up. By default it ends at a CCSD(T) focal point.",
            consume_multiple=True,
        ),
    ] = None
    low: Annotated[str | None, about(f"The lowest level, or a model. {SHELLS}")] = None
    high: Annotated[str | None, about('The level to correct to, such as "CCSD(T)/cc-pVTZ".')] = None
    plan: Annotated[bool, about("Print what the run would cost, and stop.")] = False
    minutes: Annotated[float | None, about("The time within which to give the best answer.")] = None
    program: Annotated[str | None, about(PROGRAM)] = None
    output: Annotated[
        Path | None,
        about(
            "A .csv or .json file for the table that is printed; or else the model's file. "
            "Its labels are kept in NAME-labels, by default with it.",
            "-o",
        ),
    ] = None
    target: Annotated[
        float | None,
        about("The error (eV) to stop at: by default 2 cm⁻¹, 5 for tunnelling, or 20 for a rate."),
    ] = None
    budget: Annotated[int | None, about("The most frames to fit at the highest level.")] = None
    low_budget: Annotated[int, about("The same at each lower level.")] = 1000
    max_energy: Annotated[
        float | None, about("How high to sample above the minimum, or in a collision, in eV.")
    ] = None
    degree: Annotated[int | None, about("The correction's degree; by default from the data.")] = (
        None
    )
    low_degree: Annotated[int | None, about("The same for each lower level.")] = None
    forces: Annotated[bool | None, about("Whether the highest level gives forces too.")] = None
    seed: Annotated[int, about("Seed of the sampling and of the choice of test frames.")] = 0

    def apart_from(self, is_result: Callable[[Path | None], bool]) -> tuple[Path | None, Self]:
        """Return the output if its name is that of a result, and the settings without it."""
        return (self.output, replace(self, output=None)) if is_result(self.output) else (None, self)


def label(
    level: Annotated[
        str, about(f'Such as B3LYP/def2-SVP, "CCSD(T)/cc-pVTZ" or GFN2-xTB. {SHELLS}')
    ],
    geometries: Annotated[list[str], about("Files of geometries of one molecule.")],
    /,
    *,
    output: Annotated[
        Path, about("A .xyz, .npz, .h5, .traj or .db file. NAME.labels keeps each point.", "-o")
    ],
    forces: Annotated[bool, about("Whether to compute forces too.")] = True,
    dipoles: Annotated[bool, about("Compute dipoles even without the forces.")] = False,
    program: Annotated[str | None, about(PROGRAM)] = None,
    overwrite: options.Overwrite = False,
    settings: PySCFSettings = PySCFSettings(),
    computing: Computing = Computing(),
    reading: Reading = Reading(),
) -> None:
    """Compute energies, forces and dipoles with PySCF, xTB or another program. It resumes."""
    files.check_output(output, overwrite, geometries)
    if output.suffix.lower() not in LABELLED_FORMATS:
        raise dp.DataError(
            f"{output}: to keep its labels, write it as {', '.join(LABELLED_FORMATS)}"
        )
    store = LabelStore(output.with_suffix(".labels"))
    inputs = output.with_name(f"{output.stem}-inputs")
    elsewhere = None if program is None else Program(writer_named(program), inputs)
    with _client(computing.scheduler) as client:
        data = dp.label(
            dp.read_geometries(geometries, **given(reading)),
            as_level(level, elsewhere, **given(settings)),
            store.path,
            forces=forces,
            dipoles=dipoles,
            workers=computing.workers,
            client=client,
            retry=computing.retry,
        )
    data.write(output)
    print(store, f"Wrote {len(data):,} frames to {output}", sep="\n")


def learn(
    molecule: Annotated[
        str | None,
        about("A file with one geometry, or a name like H2O or methanol, or a reaction."),
    ] = None,
    /,
    *,
    goal: Annotated[
        Literal["spectrum", "surface", "tunnelling", "reaction"] | None,
        about("What the model is for. With both --low and --high, the default is surface."),
    ] = None,
    overwrite: options.Overwrite = False,
    learning: LearningSettings = LearningSettings(),
    reading: Reading = Reading(),
) -> None:
    """Go from a molecule to a Δ-model, on a ladder of levels. Run it again to resume."""
    inputs = [molecule, learning.low, *(learning.levels or [])]
    table, learning = table_apart(learning, overwrite, inputs)
    run, _ = _learn(molecule, goal, None, overwrite, reading, learning)
    if table is not None:
        run.write_table(table)


def table_apart(
    learning: LearningSettings, overwrite: bool, inputs: Iterable[str | Path | None]
) -> tuple[Path | None, LearningSettings]:
    """Return any table that the output names, if it may be written, and the settings without it."""
    table, learning = learning.apart_from(is_table)
    files.check_output(table, overwrite, inputs)
    return table, learning


def open_or_learn(
    subject: str | None,
    geometry: str | None,
    goal: str,
    masses: Masses,
    overwrite: bool,
    reading: Reading,
    learning: LearningSettings,
    check: Callable[[Atoms], object] | None = None,
) -> tuple[dp.Potential | Plan, Atoms | None]:
    """Return the model that a command is given or learns, and any atoms to start from.

    The plan stands for the model if only that was asked for. ``check`` may refuse a molecule before
    it is learned.
    """
    if subject is not None and _names_a_model(subject):
        if learning.output is not None and learning.output.suffix != ".h5":
            table_suffix(learning.output)
        # A charge or a spin also says how to read a geometry.
        if given(learning) or (
            geometry is None and {"charge", "multiplicity"} & set(given(reading))
        ):
            raise dp.DataError(f"{subject} is a model already: leave out the options for learning")
        return files.open_model(subject), files.open_geometry(geometry, reading)
    if geometry is not None:
        raise dp.DataError(f"{subject} is no model, so it is the geometry: leave out {geometry}")
    run, atoms = _learn(subject, goal, masses, overwrite, reading, learning, check)
    return run if isinstance(run, Plan) else run.model, atoms


def _learn(
    subject: str | None,
    goal: str | None,
    masses: Masses,
    overwrite: bool,
    reading: Reading,
    learning: LearningSettings,
    check: Callable[[Atoms], object] | None = None,
) -> tuple[Run | Plan, Atoms]:
    """Learn a model, save it and say how that went; or only print the plan."""
    settings = asdict(learning)
    output = settings.pop("output")
    inputs = [subject, learning.low, *(learning.levels or [])]
    files.check_output(output, overwrite, inputs)
    smiles = settings.pop("smiles")
    is_reaction = goal == "reaction" or is_equation(subject)
    if is_reaction:
        atoms, _, folder, _ = subject_of_reaction(
            subject, smiles, reading.charge, reading.multiplicity
        )
    else:
        atoms, folder = _open_molecule(subject, smiles, reading)
    if check is not None:
        check(atoms)
    # A wrong isotope must not wait for the labels, and the right one decides where they are needed.
    subject_atoms = atoms.copy()
    if masses is not None:
        subject_atoms.set_masses(masses_of(atoms, masses))
    if output is not None:
        folder = output.with_name(f"{output.stem}-labels")
    if (latest := folder / "model.h5").exists():
        files.check_output(latest, True, inputs)
    settings["low"] = learning.low and _as_level(learning.low)
    settings["levels"] = learning.levels and list(map(_as_level, learning.levels))
    with _client(settings.pop("scheduler")) as client:
        run = dp.learn(
            subject if is_reaction else subject_atoms,
            folder=folder,
            goal=goal,
            callback=lambda now: print(now.news, flush=True),
            charge=reading.charge,
            multiplicity=reading.multiplicity,
            client=client,
            **settings,
        )
    if isinstance(run, Plan):
        print(run)
        return run, atoms
    run.model.save(output or latest)
    print(f"\n{run.summary}\nSaved {output or latest}\n")
    if len(run.model.domain.monomers(atoms)) > 1:
        depth = dp.analysis.binding_energy(run.model, atoms) / dp.units.WAVENUMBER
        print(f"Dₑ {depth:,.1f} cm⁻¹. For D₀, run deltapes dmc on the model.")
    if not run.reached:
        print(
            "The target is not met: run this again with more --minutes, --budget or --low-budget."
        )
    return run, atoms


def _as_level(name: str) -> dp.Potential | str:
    return files.open_model(name) if _names_a_model(name) else name


def _names_a_model(name: str) -> bool:
    """Return whether an argument stands for a model, even a missing one, and not for a level."""
    return name.endswith(".h5") or files.is_model(name)


def _open_molecule(name: str | None, smiles: str | None, reading: Reading) -> tuple[Atoms, Path]:
    """Return the molecule of a file, a name or SMILES, with the folder that is named for it."""
    if smiles is not None and name is None:
        atoms = from_smiles(smiles)
        return atoms, folder_of_smiles(smiles, atoms)
    if smiles is not None or name is None:
        raise dp.DataError("give one model or molecule: as a name, a file, or --smiles")
    in_file = files.open_geometry(name, reading) if Path(name).exists() else None
    atoms = in_file or named_molecule(name)
    return atoms, folder_of_molecule(Path(name), atoms)


def _client(scheduler: str | None) -> AbstractContextManager:
    """Return a context that gives the client of a dask scheduler, or None without one."""
    if scheduler is None:
        return nullcontext()
    from distributed import Client

    return Client(scheduler)
