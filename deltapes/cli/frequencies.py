"""``deltapes frequencies``."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

import deltapes as dp
from deltapes.cli.common import check_geometry_output, isotopes, open_geometry, open_model
from deltapes.files import write_geometries


def frequencies(
    model: str,
    geometry: str | None = None,
    /,
    *,
    search: Literal["minimum", "saddle", "none"] = "minimum",
    mass: list[str] | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    length_unit: str | None = None,
    isolated: bool = False,
    overwrite: bool = False,
) -> None:
    """Find a minimum or a saddle, and print its harmonic frequencies.

    Parameters
    ----------
    model
        A model file, or a shipped model.
    geometry
        A file with one geometry to start from. The default is the model's own.
    search
        What to seek from there; none takes the geometry as it is.
    mass
        An isotope, by element or by atom index from 0: H=D, 0=13C or 8=2.014. May be repeated.
    output
        An .xyz or .traj file for the geometry that was found.
    length_unit
        The unit of the positions, where the file does not say.
    isolated
        Read a molecule in a periodic box as isolated.
    overwrite
        Replace the output if it exists.
    """
    check_geometry_output(output, overwrite, [model, geometry])
    potential, masses = open_model(model), isotopes(mass)
    atoms = open_geometry(geometry, length_unit, isolated)
    if search == "minimum":
        atoms = dp.analysis.minimize(potential, atoms)
    elif atoms is None:
        raise dp.DataError(f"--search {search} needs a geometry")
    elif search == "saddle":
        atoms = dp.analysis.saddle(potential, atoms)
    modes = dp.analysis.normal_modes(potential, atoms, masses)
    print(
        f"{modes.atoms.get_chemical_formula()} at {potential.energy(modes.atoms):.6f} eV\n{modes}"
    )
    if output is not None:
        write_geometries(output, [modes.atoms])
