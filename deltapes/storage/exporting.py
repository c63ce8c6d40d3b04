"""A model as one self-contained C or Fortran file."""

import re
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np
from ase import Atoms
from ase.symbols import Symbols

from deltapes.backends.source.languages import C, Fortran, Language
from deltapes.backends.source.tracing import Code
from deltapes.backends.source.values import Table
from deltapes.core.dipole import total
from deltapes.core.potential import Potential
from deltapes.core.term import OUTSIDE, Result
from deltapes.data.block import located
from deltapes.errors import DataError
from deltapes.files import atomic_write
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.neighbours import first_outside
from deltapes.units import BOHR, HARTREE

LANGUAGES = {".c": C, ".f90": Fortran}


def export(
    model: Potential,
    path: str | Path,
    *,
    atomic_units: bool = False,
    name: str | None = None,
    driver: bool = True,
    atoms: Atoms | None = None,
) -> None:
    """Write the energy and the gradient, guard included, as C (``.c``) or Fortran (``.f90``).

    A model with dipoles also gets a routine ``NAME_dipole``.

    >>> dp.export(ethanol, "ethanol.f90", atomic_units=True)

    Parameters
    ----------
    atomic_units : use hartree, bohr and e·bohr in place of eV, Å and e·Å
    name : the routines are ``NAME_energy`` and ``NAME_check``. The default is the file's stem
    driver : whether to end with a main program that runs the check
    atoms : those to write it for, in their order. The default is the model's own molecule, or
        its smallest cluster
    """
    path = Path(path)
    if path.suffix.lower() not in LANGUAGES:
        raise DataError(f"{path}: the suffix chooses the language, and is .c or .f90")
    if not isinstance(model, Potential):
        raise DataError(f"{type(model).__name__} cannot be exported: it is not a potential")
    with located(f"{model!r} cannot be exported as it is"):
        surface = model.on(model.domain.start() if atoms is None else atoms)
    molecule = surface.molecule
    assert molecule is not None
    if name is None:
        name = re.sub(r"[^A-Za-z0-9]+", "_", re.sub(r"^[^A-Za-z]*", "", path.stem))[:30] or "pes"
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,29}", name):
        raise DataError(f"name must be a letter and up to 29 letters, digits or _, not {name!r}")
    language = LANGUAGES[path.suffix.lower()]()

    # The templates have the routines surface(x, energy, forces, activity) and one for the dipole.
    code = Code(language)
    shape = 1, *molecule.positions.shape
    x: Any = Table(code, "x", shape, "real")
    arrays: Any = [("energy", (1,), "real"), ("forces", shape, "real"), ("activity", (1,), "int")]
    result = Result(*(Table(code, *array) for array in arrays))  # type: ignore[arg-type]
    limits = surface.domain.limits
    code.call(_mark_outside, x, limits and limits.squares, result.activity)
    surface.term.export(code, molecule.numbers, x, result)
    body = code.routine()
    for part in surface.dipoles:
        part.export(code, molecule.numbers, x, Table(code, "dipole", (3,), "real"))
    dipole_body = code.routine()

    length, energy = (BOHR, HARTREE) if atomic_units else (1.0, 1.0)
    spreads = np.array([0.02, 0.05, 0.1, 0.3])[:, None, None]
    probes = np.random.default_rng(0).normal(molecule.positions, spreads)
    energies, forces = surface.compute(molecule.numbers, probes)
    used = set(re.findall(r"\w+", body + dipole_body))
    tables = {key: table for key, table in code.tables.items() if key in used} | {
        "probe_positions": probes / length,
        "probe_energies": energies / energy,
        "probe_gradients": -forces * length / energy,
    }
    if surface.dipoles:
        tables["probe_dipoles"] = total(surface.dipoles, molecule.numbers, probes) / length
    template = _template(
        path.suffix.lower(), language, driver=driver, dipoles=bool(surface.dipoles)
    )
    text = template.substitute(
        header=language.comment(_header(str(model), molecule, atomic_units)),
        name=name,
        tables="\n".join(language.table(key, table.ravel()) for key, table in tables.items()),
        body=body,
        dipole_body=dipole_body,
        atoms=len(molecule.numbers),
        probes=len(probes),
        length=language.constant(length),
        energy=language.constant(energy),
        tolerance=language.constant(float(1e-7 + 1e-11 * np.abs(forces).sum()) / energy),
    )
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="ascii")


def _template(suffix: str, language: Language, *, driver: bool, dipoles: bool) -> Template:
    """Return a language's template. Its lines that start with ``@`` are for dipoles alone."""
    text = files("deltapes.backends.source").joinpath(f"template{suffix}").read_text("ascii")
    if not driver:
        text = text[: text.index(f"\n{language.remark} The driver.")]
    return Template(re.sub(r"(?m)^@" if dipoles else r"(?m)^@.*\n", "", text))


def _mark_outside(x: Any, squares: Any, activity: Any) -> None:
    activity[0] = 0
    if squares is not None:
        activity[0] = OUTSIDE if first_outside(x, squares) >= 0 else 0


def _header(summary: str, molecule: Molecule, atomic_units: bool) -> str:
    units = "hartree and bohr" if atomic_units else "eV and angstrom"
    symbols = Symbols(molecule.numbers)
    bonds = ", ".join(f"{i + 1}-{j + 1}" for i, j in molecule.bonds)
    summary = summary.replace("cm⁻¹", "cm-1").replace("Å", "angstrom").replace("Δ", "Delta")
    summary = summary.replace("·", ".")
    return (
        f"The energy and the gradient (not the force) of {symbols.get_chemical_formula()}, "
        f"exported by deltapes {version('deltapes')}.\n\n"
        f"Units: {units}.\n"
        f"Atom order: {' '.join(f'{place}:{symbol}' for place, symbol in enumerate(symbols, 1))}.\n"
        f"Bonds: {bonds or 'none'}. Nothing here reorders the atoms.\n\n"
        f"The summary below counts the model's atoms from 0.\n{summary}"
    )
