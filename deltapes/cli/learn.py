"""``deltapes learn``."""

from pathlib import Path
from typing import Annotated, Any

import deltapes as dp
from deltapes.cli import options
from deltapes.cli.common import check_output, open_geometry, open_model
from deltapes.cli.label import open_client
from deltapes.cli.options import about


def learn(
    molecule: Annotated[str, about("A file with one geometry, or one of ASE's names, like H2O.")],
    /,
    *,
    low: Annotated[str, about(f"A level such as B3LYP/def2-SVP, or a model. {options.SHELLS}")],
    high: Annotated[str, about('The level to correct to, such as "CCSD(T)/cc-pVTZ".')],
    output: Annotated[Path, about("The model file. Its labels are kept in NAME-labels.", "-o")],
    target: Annotated[
        float, about("The test RMSE (eV) at which to stop; the default is 2 cm⁻¹.")
    ] = 2.5e-4,
    budget: Annotated[int, about("The most training frames to label at the high level.")] = 200,
    low_budget: Annotated[int, about("The same at the low level.")] = 1000,
    max_energy: Annotated[
        float | None, about("How high to sample (eV); by default the zero-point energy, or 1.")
    ] = None,
    degree: Annotated[
        int | None, about("The correction's degree; by default from the data.")
    ] = None,
    low_degree: Annotated[int | None, about("The same for the baseline.")] = None,
    forces: Annotated[bool, about("Whether to compute forces at the high level too.")] = True,
    charge: options.Charge = None,
    multiplicity: options.Multiplicity = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    retry: options.Retry = False,
    seed: Annotated[int, about("Seed of the sampling and of the choice of test frames.")] = 0,
    length_unit: options.LengthUnit = None,
    isolated: options.Isolated = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Go from one geometry to a Δ-model, by active learning with PySCF. Run it again to resume."""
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
        print("The budget is spent, and the target is not met: raise the budgets.")


def _named_molecule(name: str) -> Any:
    from ase.build import molecule

    try:
        return molecule(name)
    except KeyError:
        raise dp.DataError(
            f"{name} is neither a file nor one of ASE's molecules, such as H2O, NH3 or CH3OH"
        ) from None
