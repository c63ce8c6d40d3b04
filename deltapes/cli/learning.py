"""The commands that compute labels, and the learning that others may begin with."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

from ase import Atoms
from cyclopts import Group, Parameter

import deltapes as dp
from deltapes.cli import files, options
from deltapes.cli.options import Reading, about, given
from deltapes.levels.labelling import as_level
from deltapes.levels.store import LabelStore
from deltapes.molecule.masses import Masses, masses_of
from deltapes.molecule.names import named_molecule

SHELLS = 'A basis is spherical unless 6D follows it, as in "B3LYP/6-31G* 6D" (Cartesian d).'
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
    """How far to learn."""

    target: Annotated[float, about("The RMSE (eV) at which to stop; the default is 2 cm⁻¹.")] = (
        2.5e-4
    )
    budget: Annotated[int, about("The most training frames to label at the high level.")] = 200
    low_budget: Annotated[int, about("The same at the low level.")] = 1000
    max_energy: Annotated[float | None, about("How high above the minimum to sample, in eV.")] = (
        None
    )
    degree: Annotated[int | None, about("The correction's degree; by default from the data.")] = (
        None
    )
    low_degree: Annotated[int | None, about("The same for the baseline.")] = None
    forces: Annotated[bool, about("Whether to compute forces at the high level too.")] = True
    seed: Annotated[int, about("Seed of the sampling and of the choice of test frames.")] = 0


@Parameter(name="*", group=Group("Learning a molecule first"))
@dataclass(frozen=True)
class FirstLearning(LearningSettings):
    """All that ``deltapes learn`` is given, with defaults that suit a spectrum."""

    target: Annotated[float, about("The RMSE (eV) at which to stop; the default is 5 cm⁻¹.")] = (
        6.2e-4
    )
    low: Annotated[str, about("The low level, or a model.")] = "B3LYP/aug-cc-pVTZ"
    high: Annotated[str, about("The level to correct to.")] = "CCSD(T)/aug-cc-pVTZ"
    output: Annotated[
        Path | None,
        about("The model file. Its labels are kept in NAME-labels, by default with it.", "-o"),
    ] = None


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
    overwrite: options.Overwrite = False,
    settings: PySCFSettings = PySCFSettings(),
    computing: Computing = Computing(),
    reading: Reading = Reading(),
) -> None:
    """Compute energies, forces and dipoles with PySCF or xTB. Run it again to resume."""
    files.check_output(output, overwrite, geometries)
    if output.suffix.lower() not in LABELLED_FORMATS:
        raise dp.DataError(
            f"{output}: to keep its labels, write it as {', '.join(LABELLED_FORMATS)}"
        )
    store = LabelStore(output.with_suffix(".labels"))
    with _client(computing.scheduler) as client:
        data = dp.label(
            dp.read_geometries(geometries, **given(reading)),
            as_level(level, **given(settings)),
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
    molecule: Annotated[str, about("A file with one geometry, or a name like H2O or methanol.")],
    /,
    *,
    low: Annotated[str, about(f"A level such as B3LYP/def2-SVP or GFN2-xTB, or a model. {SHELLS}")],
    high: Annotated[str, about('The level to correct to, such as "CCSD(T)/cc-pVTZ".')],
    output: Annotated[Path, about("The model file. Its labels are kept in NAME-labels.", "-o")],
    overwrite: options.Overwrite = False,
    learning: LearningSettings = LearningSettings(),
    reading: Reading = Reading(),
) -> None:
    """Go from one geometry to a Δ-model, by active learning with PySCF. Run it again to resume."""
    files.check_output(output, overwrite, [molecule, low])
    atoms = _open_molecule(molecule, reading)
    _learn(atoms, _folder_of_model(output), reading, low, high, output, **asdict(learning))


def open_or_learn(
    subject: str,
    geometry: str | None,
    masses: Masses,
    overwrite: bool,
    reading: Reading,
    learning: FirstLearning,
) -> tuple[dp.Potential, Atoms | None]:
    """Return the model that a command is given or learns, and any atoms to start from."""
    if _names_a_model(subject):
        # A charge or a spin also says how to read a geometry.
        if given(learning) or (
            geometry is None and {"charge", "multiplicity"} & set(given(reading))
        ):
            raise dp.DataError(f"{subject} is a model already: leave out the options for learning")
        return files.open_model(subject), files.open_geometry(geometry, reading)
    if geometry is not None:
        raise dp.DataError(f"{subject} is no model, so it is the geometry: leave out {geometry}")
    atoms = _open_molecule(subject, reading)
    masses_of(atoms, masses)  # A wrong isotope must not wait for the labels.
    output = learning.output
    files.check_output(output, overwrite, [subject, learning.low])
    folder = _folder_of_model(output) if output else folder_of_molecule(Path(subject), atoms)
    print(f"Learning {subject} at {learning.high} from {learning.low}, in {folder}", flush=True)
    settings: dict = asdict(learning) | {"output": output or folder / "model.h5"}
    return _learn(atoms, folder, reading, **settings), atoms


def folder_of_molecule(subject: Path, atoms: Atoms) -> Path:
    """Return the folder for a molecule's labels: ``HF-opt-labels`` for the file ``HF/opt.xyz``."""
    # Version 0.1 went by the file's name alone, and what it computed for this molecule is kept.
    by_name = Path(f"{subject.stem}-labels")
    if not Path(subject.name).exists():
        stored = (LabelStore(path).settings.get("atoms") for path in by_name.rglob("*.labels"))
        if "".join(atoms.symbols) in stored:
            return by_name
    parent = subject.parent.resolve()
    start = Path.cwd() if parent.is_relative_to(Path.cwd()) else parent.anchor
    return Path("-".join([*parent.relative_to(start).parts, by_name.name]))


def _folder_of_model(output: Path) -> Path:
    return output.with_name(f"{output.stem}-labels")


def _learn(
    atoms: Atoms,
    folder: Path,
    reading: Reading,
    low: str,
    high: str,
    output: Path,
    scheduler: str | None,
    **settings: Any,
) -> dp.Potential:
    """Learn a model, save it, say how that went, and return it."""
    with _client(scheduler) as client:
        run = dp.workflows.learn(
            atoms,
            files.open_model(low) if _names_a_model(low) else low,
            high,
            folder,
            callback=lambda now: print(f"{now.data.level}: {now.verdict}", flush=True),
            charge=reading.charge,
            multiplicity=reading.multiplicity,
            client=client,
            **settings,
        )
    run.model.save(output)
    print(run.model, f"Held-out frames. {run.errors}", f"Saved {output}\n", sep="\n\n")
    if len(run.model.domain.monomers(atoms)) > 1:
        depth = dp.analysis.binding_energy(run.model, atoms) / dp.units.WAVENUMBER
        print(f"Dₑ {depth:,.1f} cm⁻¹. For D₀, run deltapes dmc on the model.")
    if not run.reached:
        print("The target is not met: run this again with a larger --budget or --low-budget.")
    return run.model


def _names_a_model(name: str) -> bool:
    """Return whether an argument stands for a model, even a missing one, and not for a level."""
    return name.endswith(".h5") or files.is_model(name)


def _open_molecule(name: str, reading: Reading) -> Atoms:
    """Return the geometry in a file, or the molecule of that name."""
    atoms = files.open_geometry(name, reading) if Path(name).exists() else None
    return atoms or named_molecule(name)


def _client(scheduler: str | None) -> AbstractContextManager:
    """Return a context that gives the client of a dask scheduler, or None without one."""
    if scheduler is None:
        return nullcontext()
    from distributed import Client

    return Client(scheduler)
