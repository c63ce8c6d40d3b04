"""The masses of a molecule's atoms, in u, and the names of its isotopes.

ASE gives atoms the standard atomic weights, which average over isotopes. Dynamics keeps those.
Whatever gives vibrational levels takes ``isotopic_masses``, since no molecule has the averages.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from ase import Atoms
from ase.data import atomic_masses, atomic_masses_common, chemical_symbols

from deltapes.arrays import Array, Indices, Mask
from deltapes.errors import DataError
from deltapes.molecule.elements import nucleus
from deltapes.molecule.state import state_of

#: One mass for each atom, or the changed ones by element or index. A mass is a number or the
#: name of an isotope: ``{"H": "D", 0: 13.003}``.
Masses = Array | Sequence[float | str] | Mapping[str | int, float | str] | None
#: A mass within this (u) of an isotope's is that isotope, as it is when rounded to two decimals.
SAME_ISOTOPE = 0.005
_SUPERSCRIPTS = str.maketrans("0123456789+-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻")


def masses_of(atoms: Atoms, masses: Masses) -> Array:
    """Return the atoms' own masses (atoms,), with the given ones in their place.

    An index counts before an element.
    """
    if masses is None or isinstance(masses, Mapping):
        masses = _changed(atoms, masses or {})
    if np.shape(masses) == (len(atoms),):
        masses = np.array(list(map(_mass, atoms.numbers, masses)))
        if (np.isfinite(masses) & (masses > 0)).all():
            return masses
    raise DataError(f"expected {len(atoms)} masses above 0, not {masses}")


def _changed(atoms: Atoms, changes: Mapping[str | int, float | str]) -> list[float | str]:
    symbols = atoms.get_chemical_symbols()
    if unknown := set(changes) - {*symbols, *range(len(atoms))}:
        raise DataError(
            f"masses: {unknown.pop()!r} is neither an element nor an index of {atoms.symbols}"
        )
    by_element = map(changes.get, symbols, atoms.get_masses())
    return [changes.get(atom, mass) for atom, mass in enumerate(by_element)]


def _mass(number: int, mass: float | str) -> float:
    """Return a mass that is given as a number, or as an isotope of this element."""
    with suppress(ValueError):
        return float(mass)
    element, value = nucleus(str(mass))
    if element != number:
        raise DataError(f"masses: {mass} is not an isotope of {chemical_symbols[number]}")
    return value


def isotopic_masses(atoms: Atoms, masses: Masses) -> Array:
    """Return ``masses_of``, with the most abundant isotope in place of a standard weight."""
    is_standard = _is_standard(atoms.numbers, atoms.get_masses())
    isotopes = np.where(is_standard, atomic_masses_common[atoms.numbers], atoms.get_masses())
    return masses_of(Atoms(atoms.numbers, masses=isotopes), masses)


def unless_standard(numbers: Indices, masses: Array) -> Array | None:
    """Return the masses, or None if they are all the standard atomic weights."""
    return None if _is_standard(numbers, masses).all() else masses


def _is_standard(numbers: Indices, masses: Array) -> Mask:
    """ASE writes masses to eight decimals, so a file's are standard to within those."""
    return np.abs(masses - atomic_masses[numbers]) <= 1e-7


def isotopic_formula(atoms: Atoms) -> str:
    """Return the Hill formula with any isotopes and charge: ``CD2O``, ``¹³CH4`` or ``H3O⁺``."""
    elements = atoms.get_chemical_symbols()
    first = {"C": 0, "H": 1} if "C" in elements else {}
    ranks = np.array([first.get(element, 2) for element in elements])
    order = np.lexsort([atoms.get_masses(), elements, ranks])
    counts = Counter(isotope_symbols(atoms.numbers[order], atoms.get_masses()[order]))
    name = "".join(f"{symbol}{count if count > 1 else ''}" for symbol, count in counts.items())
    if charge := state_of([atoms]).charge:
        size = abs(charge) if abs(charge) > 1 else ""
        name += f"{size}{'+' if charge > 0 else '-'}".translate(_SUPERSCRIPTS)
    return name


def isotope_symbols(numbers: Indices, masses: Array) -> list[str]:
    """Return each atom's symbol: its element's for the usual masses, or such as D or ¹³C."""
    return list(map(_isotope_symbol, numbers, masses))


def _isotope_symbol(number: int, mass: float) -> str:
    symbol = chemical_symbols[number]
    usual = np.array([atomic_masses[number], atomic_masses_common[number]])
    if abs(usual - mass).min() < SAME_ISOTOPE:
        return symbol
    name = f"{round(mass)}{symbol}"
    with suppress(DataError):
        if mass == round(mass) or abs(mass - nucleus(name)[1]) < SAME_ISOTOPE:
            return {"2H": "D", "3H": "T"}.get(name, name.translate(_SUPERSCRIPTS))
    return f"({symbol} of {mass:g} u)"
