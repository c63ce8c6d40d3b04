"""Units. Everything inside deltapes is in eV and Å; readers and reports convert.

Each constant is the size of its unit in eV or Å, so ``500 * WAVENUMBER`` is 500 cm⁻¹ as an
argument and ``energy / WAVENUMBER`` is an energy in cm⁻¹.
"""

import re
import unicodedata

from ase import units

from deltapes.errors import DataError

HARTREE: float = units.Hartree
WAVENUMBER: float = units.invcm
KCAL_PER_MOL: float = units.kcal / units.mol
BOHR: float = units.Bohr
#: ħ in ASE's units: eV, Å and atomic mass units.
HBAR: float = units._hbar * units.J * units.s
#: In e·Å.
DEBYE: float = units.Debye

ENERGIES = {
    "eV": 1.0,
    "hartree": HARTREE,
    "kcal/mol": KCAL_PER_MOL,
    "kJ/mol": units.kJ / units.mol,
    "cm-1": WAVENUMBER,
    "meV": 1e-3,
    "rydberg": units.Rydberg,
}
LENGTHS = {"Å": 1.0, "bohr": BOHR, "nm": units.nm}
DIPOLES = {"e·Å": 1.0, "debye": DEBYE, "e·bohr": BOHR}

_ENERGY_ALIASES = {
    "hartree": ("ha", "eh", "au", "hartrees"),
    "kcal/mol": ("kcalmol-1", "kcal"),
    "kJ/mol": ("kjmol-1", "kj"),
    "cm-1": ("1/cm", "invcm", "wavenumber", "wavenumbers"),
    "rydberg": ("ry",),
}
_LENGTH_ALIASES = {"Å": ("a", "ang", "angstrom", "angstroms", "ångström"), "bohr": ("a0", "au")}
_DIPOLE_ALIASES = {
    "e·Å": tuple(f"e{length}" for length in _LENGTH_ALIASES["Å"]),
    "debye": ("d",),
    "e·bohr": ("ea0", "au"),
}


def energy_unit(name: str) -> float:
    """Return the size in eV of a unit such as ``"kcal/mol"``."""
    return _size(name, "energy", ENERGIES, _ENERGY_ALIASES)


def length_unit(name: str) -> float:
    """Return the size in Å of a unit such as ``"bohr"``."""
    return _size(name, "length", LENGTHS, _LENGTH_ALIASES)


def force_unit(name: str) -> float:
    """Return the size in eV/Å of a unit such as ``"hartree/bohr"``."""
    if _plain(name) == "au":
        return HARTREE / BOHR
    energy, _, length = name.rpartition("/")
    if not energy:
        raise DataError(f"unknown force unit {name!r}: write energy/length, as in 'hartree/bohr'")
    return energy_unit(energy) / length_unit(length)


def dipole_unit(name: str) -> float:
    """Return the size in e·Å of a unit such as ``"debye"``."""
    return _size(name, "dipole", DIPOLES, _DIPOLE_ALIASES)


def _size(
    name: str, kind: str, sizes: dict[str, float], aliases: dict[str, tuple[str, ...]]
) -> float:
    for unit, size in sizes.items():
        if _plain(name) in (_plain(unit), *aliases.get(unit, ())):
            return size
    raise DataError(f"unknown {kind} unit {name!r}: use one of {', '.join(sizes)}")


def _plain(name: str) -> str:
    name = unicodedata.normalize("NFKC", name).lower().replace("−", "-")
    return re.sub(r"[\s.^*·_()]", "", name)
