"""``deltapes label``."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import deltapes as dp
from deltapes.cli.common import check_output


def label(
    level: str,
    geometries: list[str],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    forces: bool = True,
    charge: int | None = None,
    multiplicity: int | None = None,
    grid: int = 4,
    density_fit: bool = False,
    frozen_core: bool = True,
    max_cycles: int = 100,
    workers: int | None = None,
    scheduler: str | None = None,
    retry: bool = False,
    length_unit: str | None = None,
    isolated: bool = False,
    overwrite: bool = False,
) -> None:
    """Compute the energies and forces of geometries with PySCF. Run it again to resume.

    Parameters
    ----------
    level
        Such as wB97X-D/def2-SVP or "CCSD(T)/cc-pVTZ". A basis is spherical unless 6D follows it:
        "B3LYP/6-31G* 6D" has Gaussian's Cartesian d functions.
    geometries
        Files of geometries of one molecule.
    output
        A file (.xyz, .npz, .h5, .traj or .db) for the labels. Finished points are kept beside it,
        with the suffix .labels.
    forces
        Whether to compute forces too.
    charge
        The total charge.
    multiplicity
        2S + 1.
    grid
        The level of the DFT grid, from 0 to 9.
    density_fit
        Fit the two-electron integrals of DFT or HF.
    frozen_core
        Leave the core uncorrelated in MP2 and coupled cluster.
    max_cycles
        How many iterations each set of equations may take.
    workers
        How many local processes; by default one a core.
    scheduler
        The address of a dask scheduler whose workers compute in their place.
    retry
        Try again the points that failed before.
    length_unit
        The unit of the positions, where the file does not say.
    isolated
        Read a molecule in a periodic box as isolated.
    overwrite
        Replace the output if it exists.
    """
    check_output(output, overwrite, geometries)
    if output.suffix.lower() not in (
        suffixes := (".xyz", ".extxyz", ".npz", ".h5", ".traj", ".db")
    ):
        raise dp.DataError(f"{output}: to keep its labels, write it as {', '.join(suffixes)}")
    state: dict[str, Any] = {"charge": charge, "multiplicity": multiplicity}
    images = dp.read_geometries(geometries, length_unit=length_unit, isolated=isolated, **state)
    options: dict[str, Any] = {"grid": grid, "density_fit": density_fit, "frozen_core": frozen_core}
    calculator = dp.workflows.PySCF(level, max_cycles=max_cycles, **options)
    store = dp.workflows.LabelStore(output.with_suffix(".labels"))
    with open_client(scheduler) as client:
        data = dp.label(
            images,
            calculator,
            store.path,
            forces=forces,
            workers=workers,
            client=client,
            retry=retry,
        )
    data.write(output)
    print(store, f"Wrote {len(data):,} frames to {output}", sep="\n")


def open_client(scheduler: str | None) -> Any:
    """Return a context that gives the client of a dask scheduler, or None without one."""
    if scheduler is None:
        return nullcontext()
    from distributed import Client

    return Client(scheduler)
