"""``deltapes learn``."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import deltapes as dp
from deltapes.cli.common import check_output, open_geometry, open_model
from deltapes.cli.label import open_client


def learn(
    molecule: str,
    /,
    *,
    low: str,
    high: str,
    output: Annotated[Path, Parameter(alias="-o")],
    target: float = 2.5e-4,
    budget: int = 200,
    low_budget: int = 1000,
    max_energy: float | None = None,
    degree: int | None = None,
    low_degree: int | None = None,
    forces: bool = True,
    charge: int | None = None,
    multiplicity: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    retry: bool = False,
    seed: int = 0,
    length_unit: str | None = None,
    isolated: bool = False,
    overwrite: bool = False,
) -> None:
    """Go from one geometry to a Δ-model, by active learning with PySCF. Run it again to resume.

    Parameters
    ----------
    molecule
        A file with one geometry, or the name of one of ASE's molecules, such as H2O.
    low
        A level such as B3LYP/def2-SVP, or a model to use as the baseline. A basis is spherical
        unless 6D follows it: "B3LYP/6-31G* 6D" has Gaussian's Cartesian d functions.
    high
        The level to correct to, such as "CCSD(T)/cc-pVTZ".
    output
        The model file to write. The labels are kept beside it, in the folder NAME-labels.
    target
        The test RMSE (eV) at which to stop; the default is 2 cm⁻¹.
    budget
        The most training frames to label at the high level.
    low_budget
        The same at the low level.
    max_energy
        How far above the minimum to sample (eV); by default the zero-point energy, at least 1.
    degree
        The degree of the correction; by default it suits the size of the molecule.
    low_degree
        The same for the baseline.
    forces
        Whether to compute forces at the high level too.
    charge
        The total charge.
    multiplicity
        2S + 1.
    workers
        How many local processes; by default one a core.
    scheduler
        The address of a dask scheduler whose workers compute in their place.
    retry
        Try again the points that failed before.
    seed
        Seed of the sampled geometries and of the choice of test frames.
    length_unit
        The unit of the positions, where the file does not say.
    isolated
        Read a molecule in a periodic box as isolated.
    overwrite
        Replace the output if it exists.
    """
    from deltapes.storage import shipped

    check_output(output, overwrite, [molecule, low])
    state: dict[str, Any] = {"charge": charge, "multiplicity": multiplicity}
    if Path(molecule).exists():
        atoms = open_geometry(molecule, length_unit, isolated, **state)
    else:
        atoms = _named_molecule(molecule)
    is_model = low in shipped.names() or low.endswith(".h5") or Path(low).is_file()
    with open_client(scheduler) as client:
        learning = dp.workflows.learn(
            atoms,
            open_model(low) if is_model else low,
            high,
            output.with_name(f"{output.stem}-labels"),
            target=target,
            budget=budget,
            low_budget=low_budget,
            max_energy=max_energy,
            degree=degree,
            low_degree=low_degree,
            forces=forces,
            seed=seed,
            callback=lambda now: print(f"{now.data.level}: {now.verdict}", flush=True),
            workers=workers,
            client=client,
            retry=retry,
            **state,
        )
    learning.model.save(output, note=learning.verdict)
    print(learning.model, f"Held-out frames. {learning.errors}", f"Saved {output}", sep="\n\n")
    if not learning.reached:
        print("The budget is spent, and the target is not met: raise the budgets or the degrees.")


def _named_molecule(name: str) -> Any:
    from ase.build import molecule

    try:
        return molecule(name)
    except KeyError:
        raise dp.DataError(
            f"{name} is neither a file nor one of ASE's molecules, such as H2O, NH3 or CH3OH"
        ) from None
