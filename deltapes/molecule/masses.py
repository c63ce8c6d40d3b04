"""The masses of a molecule's atoms, in u."""

from collections.abc import Mapping, Sequence

import numpy as np
from ase import Atoms
from ase.data import atomic_masses, atomic_masses_common, chemical_symbols

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError
from deltapes.molecule.elements import nucleus

#: One mass for each atom, or the changed ones by element or index. A mass is a number or the
#: name of an isotope: ``{"H": "D", 0: 13.003}``.
Masses = Array | Sequence[float | str] | Mapping[str | int, float | str] | None


def masses_of(atoms: Atoms, masses: Masses) -> Array:
    """Return the atoms' own masses, with the given ones in their place.

    An index counts before an element.
    """
    if masses is None or isinstance(masses, Mapping):
        changes, symbols = masses or {}, atoms.get_chemical_symbols()
        if unknown := set(changes) - {*symbols, *range(len(atoms))}:
            raise DataError(
                f"masses: {unknown.pop()!r} is neither an element nor an index of {atoms.symbols}"
            )
        own = enumerate(zip(symbols, atoms.get_masses(), strict=True))
        masses = [changes.get(atom, changes.get(symbol, mass)) for atom, (symbol, mass) in own]
    if np.shape(masses) != (len(atoms),):
        raise DataError(f"expected {len(atoms)} masses above 0, not {masses!r}")
    values = np.array([_mass(*each) for each in zip(atoms.numbers, masses, strict=True)])
    if not (np.isfinite(values) & (values > 0)).all():
        raise DataError(f"expected {len(atoms)} masses above 0, not {values}")
    return values


def isotopic_masses(atoms: Atoms, masses: Masses) -> Array:
    """Return ``masses_of``, with the most abundant isotope in place of a standard weight."""
    own, atoms = atoms.get_masses(), atoms.copy()
    is_standard = np.isclose(own, atomic_masses[atoms.numbers], rtol=0, atol=1e-7)
    atoms.set_masses(np.where(is_standard, atomic_masses_common[atoms.numbers], own))
    return masses_of(atoms, masses)


def unless_standard(numbers: Indices, masses: Array) -> Array | None:
    """Return the masses, or None if they are all the standard atomic weights."""
    return None if np.allclose(masses, atomic_masses[numbers], rtol=0, atol=1e-7) else masses


def _mass(number: int, mass: float | str) -> float:
    try:
        return float(mass)
    except ValueError:
        element, value = nucleus(str(mass))
    if element != number:
        raise DataError(f"masses: {mass} is not an isotope of {chemical_symbols[number]}")
    return value
