"""``deltapes predict``."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import deltapes as dp
from deltapes.cli.common import check_output, open_model


def predict(
    model: str,
    geometries: list[str],
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    unit: str = "eV",
    length_unit: str | None = None,
    isolated: bool = False,
    overwrite: bool = False,
) -> None:
    """Print the energies of geometries, or write them with their forces.

    Parameters
    ----------
    model
        A model file, or a shipped model.
    geometries
        Files of geometries; they need no labels.
    output
        A file (.xyz, .npz, .h5, .traj or .db) for the energies and forces, in eV and Å.
    unit
        The unit of the printed energies.
    length_unit
        The unit of the positions, where the file does not say.
    isolated
        Read a molecule in a periodic box as isolated.
    overwrite
        Replace the output if it exists.
    """
    check_output(output, overwrite, [model, *geometries])
    potential, size = open_model(model), dp.units.energy_unit(unit)
    images = dp.read_geometries(geometries, length_unit=length_unit, isolated=isolated)
    energies, forces = potential.energy_and_forces(images)
    if output is None:
        print(f"# frame  energy ({unit})")
        for frame, energy in enumerate(energies):
            print(f"{frame:7d}  {energy / size:.10f}")
        return
    for atoms, energy, force in zip(images, energies, forces, strict=True):
        atoms.info["energy"], atoms.arrays["forces"] = energy, force
    state = getattr(potential, "provenance_", None)
    known: dict[str, Any] = {
        name: getattr(state, name, None) for name in ("charge", "multiplicity")
    }
    dp.Dataset.from_atoms(images, level=f"fitted surface {Path(model).name}", **known).write(output)
    print(f"Wrote {len(images):,} frames to {output}")
