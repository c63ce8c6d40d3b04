"""What the keys of a file say: which of them hold the labels, and in which units.

A key is a quantity, a qualifier and perhaps a unit: ``REF_energy_Ha`` is the energy, qualified by
"ref", in hartree. Other labels go with the energy that has their qualifier, so that two levels of
theory in one file do not mix. A unit may also stand under a key of its own, such as ``e_unit``.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from deltapes.data.block import Units, Values
from deltapes.data.quantities import ENERGIES, FORCES, QUANTITIES, Quantity
from deltapes.errors import DataError
from deltapes.units import ENERGY, FORCE, LENGTH, Dimension

#: Columns after x y z that the file does not name.
UNNAMED = "unnamed columns"
#: More numbers after the energy on an xyz comment line. Three are a dipole if given their unit.
AFTER_ENERGY = "numbers after the energy"


def is_label(key: str, quantities: Iterable[Quantity] = (ENERGIES, FORCES)) -> bool:
    """Return whether a key names one of some quantities."""
    return any(_qualifier(quantity, key) is not None for quantity in quantities)


def qualifiers(quantity: Quantity, keys: Iterable[str]) -> dict[str, str]:
    """Return the qualifier of each key that names a quantity."""
    found = {key: _qualifier(quantity, key) for key in keys}
    return {key: word for key, word in found.items() if word is not None}


def usual(labels: dict[str, str]) -> list[str]:
    """Return those keys, given with their qualifiers, that are read unless the caller names one."""
    words = {"", "ref", "reference", "total", "tot", "potential", "pot"}
    if len(labels) == 1:
        # These name the reference label only when no other key could.
        words |= {"dft", "qm", "free"}
    return [key for key, word in labels.items() if word in words]


def going_with(energy_key: str, energies: dict[str, str], labels: dict[str, str]) -> list[str]:
    """Return the keys among ``labels`` that are of the level of theory of the chosen energy.

    They have its qualifier. Failing that, they are the usual ones, unless those go with another
    energy. Both ``energies`` and ``labels`` give each key's qualifier.
    """
    found = [key for key, word in labels.items() if word == energies.get(energy_key)]
    has_rival = any(key != energy_key for key in usual(energies))
    return found if found or has_rival else usual(labels)


@lru_cache(maxsize=1024)
def split_unit(name: str, dimension: Dimension) -> tuple[str, str | None]:
    """Split a name such as ``E (kcal/mol)``, ``r/bohr`` or ``forces_eV_A`` from its unit."""
    for separator in re.finditer(r"(?<=.)[\s_,(\[/]+(in\s+)?", name):
        unit = re.sub(r"_per_|_", "/", name[separator.end() :].strip(" )]"))
        if dimension.knows(unit):
            return name[: separator.start()], unit
    return name, None


def stated_units(values: Mapping[str, Values]) -> Units:
    """Return the units under keys such as ``energy-unit``, ``e_unit`` or ``units``."""
    named: dict[Dimension, str] = {}
    listed: Units = {}
    for key, array in values.items():
        if "unit" not in key.lower() or array.ndim != 1:
            continue
        if (array != array[0]).any():
            raise DataError(f"its {key} differs from frame to frame")
        unit = as_text(array[0])
        subject = re.sub(r"^UNITS?(OF)?|UNITS?$", "", re.sub("[^A-Z]", "", key.upper()))
        if not subject:
            listed = _listed_units(unit)
        spellings = [(quantity.dimension, quantity.spellings) for quantity in QUANTITIES]
        lengths = "r|lengths?|distances?|pos|positions?|coords?|coordinates?|geometry"
        for dimension, pattern in [(LENGTH, lengths), *spellings]:
            if unit and re.fullmatch(pattern, subject, re.IGNORECASE):
                named.setdefault(dimension, unit)
    return {**listed, **named}


def as_text(value: object) -> str:
    """Return a value as text, though a binary file may hold it as bytes."""
    return value.decode() if isinstance(value, bytes) else str(value)


@lru_cache(maxsize=1024)
def _qualifier(quantity: Quantity, key: str) -> str | None:
    """Return what is left of a key without a quantity's name and unit; None if it names another."""
    name = split_unit(key, quantity.dimension)[0]
    rest, count = re.subn(quantity.spellings, "", name, flags=re.IGNORECASE)
    if not count or re.search("unit|weight|kinetic", rest.lower()):
        return None
    return rest.strip("_-").lower()


def _listed_units(text: str) -> Units:
    """Sort a list such as "hartree, bohr" by dimension.

    A word that is the unit of no dimension, or of several, stands for the energy's and the length's
    where no other word does. It is refused if that unit is needed, and the caller may overrule it.
    """
    found: dict[Dimension, str] = {}
    unclear: Units = {}
    for word in re.findall(r"[^\s,;]+", text):
        dimensions = [dimension for dimension in (ENERGY, LENGTH, FORCE) if dimension.knows(word)]
        if len(dimensions) == 1:
            found.setdefault(dimensions[0], word)
        else:
            unclear = dict.fromkeys([ENERGY, LENGTH], f"units={text}")
    return {**unclear, **found}
