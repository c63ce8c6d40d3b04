"""A model as one self-contained C or Fortran file."""

import re
from importlib.metadata import version
from pathlib import Path
from string import Template

import numpy as np
from ase.symbols import Symbols

from deltapes.errors import DataError
from deltapes.files import atomic_write
from deltapes.molecule.molecule import Molecule
from deltapes.potential import Potential
from deltapes.storage.source.composition import Composition
from deltapes.storage.source.languages import C, Fortran
from deltapes.units import BOHR, HARTREE

LANGUAGES = {".c": C, ".f90": Fortran}


def export(
    model: Potential,
    path: str | Path,
    *,
    atomic_units: bool = False,
    name: str | None = None,
    driver: bool = True,
) -> None:
    """Write the energy and the gradient, guard included, as C (``.c``) or Fortran (``.f90``).

    Parameters
    ----------
    atomic_units : use hartree and bohr in place of eV and Å
    name : the routines are ``NAME_energy`` and ``NAME_check``. The default is the file's stem
    driver : whether to end with a main program that runs the check
    """
    path = Path(path)
    if path.suffix.lower() not in LANGUAGES:
        raise DataError(f"{path}: the suffix chooses the language, and is .c or .f90")
    if not isinstance(model, Potential) or (molecule := model.molecule) is None:
        raise DataError(
            f"{type(model).__name__} cannot be exported: it is not a potential of one molecule"
        )
    if name is None:
        name = re.sub(r"[^A-Za-z0-9]+", "_", re.sub(r"^[^A-Za-z]*", "", path.stem))[:30] or "pes"
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,29}", name):
        raise DataError(f"name must be a letter and up to 29 letters, digits or _, not {name!r}")
    language, composition = (
        LANGUAGES[path.suffix.lower()](),
        Composition(model.surface, molecule.numbers),
    )

    length, energy = (BOHR, HARTREE) if atomic_units else (1.0, 1.0)
    spreads = np.array([0.02, 0.05, 0.1, 0.3])[:, None, None]
    probes = np.random.default_rng(0).normal(molecule.positions, spreads)
    energies, forces = model.compute(molecule.numbers, probes)
    tables = composition.tables | {
        "probe_positions": probes / length,
        "probe_energies": energies / energy,
        "probe_gradients": -forces * length / energy,
    }
    template = (Path(__file__).with_name("source") / f"template{path.suffix.lower()}").read_text(
        encoding="ascii"
    )
    if not driver:
        template = template[: template.index(f"\n{language.remark} The driver.")]
    text = Template(template).substitute(
        header=language.comment(_header(model, molecule, atomic_units)),
        name=name,
        tables="\n".join(language.table(key, table.ravel()) for key, table in tables.items()),
        functions="\n\n".join(map(language.function, composition.functions)),
        atoms=len(molecule.numbers),
        probes=len(probes),
        length=language.real(length),
        energy=language.real(energy),
        tolerance=language.real(float(1e-7 + 1e-11 * np.abs(forces).sum()) / energy),
    )
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="ascii")


def _header(model: Potential, molecule: Molecule, atomic_units: bool) -> str:
    units = "hartree and bohr" if atomic_units else "eV and angstrom"
    symbols = Symbols(molecule.numbers)
    bonds = ", ".join(f"{i + 1}-{j + 1}" for i, j in molecule.bonds)
    summary = str(model).replace("cm⁻¹", "cm-1").replace("Å", "angstrom").replace("Δ", "Delta")
    return (
        f"The energy and the gradient (not the force) of {symbols.get_chemical_formula()}, "
        f"exported by deltapes {version('deltapes')}.\n\n"
        f"Units: {units}.\n"
        f"Atom order: {' '.join(f'{place}:{symbol}' for place, symbol in enumerate(symbols, 1))}.\n"
        f"Bonds: {bonds or 'none'}. Nothing here reorders the atoms.\n\n"
        f"The summary below counts atoms from 0.\n{summary}"
    )
