"""``deltapes export``."""

from pathlib import Path

import deltapes as dp
from deltapes.cli.common import check_output, open_model


def export(
    model: str,
    output: Path,
    /,
    *,
    atomic_units: bool = False,
    name: str | None = None,
    driver: bool = True,
    overwrite: bool = False,
) -> None:
    """Write a model as one self-contained C or Fortran file.

    Parameters
    ----------
    model
        A model file, or a shipped model.
    output
        A .c or .f90 file.
    atomic_units
        Use hartree and bohr in place of eV and Å.
    name
        The routines are NAME_energy and NAME_check. The default is the file's stem.
    driver
        End with a main program that checks stored values.
    overwrite
        Replace the output if it exists.
    """
    check_output(output, overwrite, [model])
    dp.export(open_model(model), output, atomic_units=atomic_units, name=name, driver=driver)
    print(f"Wrote {output}; its header says how to call it")
