"""The units that a file states: under a key of their own, or within a label's name."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from deltapes import units
from deltapes.data.block import Units
from deltapes.errors import DataError

_QUANTITIES = Units(
    energy="e|energy|energies",
    length="r|lengths?|distances?|pos|positions?|coords?|coordinates?|geometry",
    force="f|forces?|grads?|gradients?",
    dipole="d|dipoles?(moments?)?",
)
_SIZES = units.energy_unit, units.length_unit, units.force_unit


def is_unit(name: str, size_of: Callable[[str], float]) -> bool:
    """Return whether ``size_of``, such as ``units.energy_unit``, knows this name."""
    try:
        size_of(name)
    except DataError:
        return False
    return True


@lru_cache(maxsize=1024)
def split_unit(name: str, size_of: Callable[[str], float]) -> tuple[str, str | None]:
    """Split a name such as ``E (kcal/mol)``, ``r/bohr`` or ``forces_eV_A`` from its unit."""
    for separator in re.finditer(r"(?<=.)[\s_,(\[/]+(in\s+)?", name):
        unit = re.sub(r"_per_|_", "/", name[separator.end() :].strip(" )]"))
        if is_unit(unit, size_of):
            return name[: separator.start()], unit
    return name, None


def stated_units(values: Mapping[str, Any]) -> Units:
    """Return the units under keys such as ``energy-unit``, ``e_unit`` or ``units``."""
    claims = {
        re.sub(r"[^a-z]", "", key.lower()): _single(key, array)
        for key, array in values.items()
        if "unit" in key.lower() and array.ndim == 1
    }
    named = (
        next((unit for key, unit in claims.items() if re.fullmatch(pattern, key)), None)
        for pattern in (f"({each})units?|units?(of)?({each})" for each in _QUANTITIES)
    )
    return Units(*named).or_else(_listed(claims.get("units", claims.get("unit", ""))))


def _single(key: str, array: Any) -> str:
    if (array != array[0]).any():
        raise DataError(f"its {key} differs from frame to frame")
    return array[0].decode() if isinstance(array[0], bytes) else str(array[0])


def _listed(text: str) -> Units:
    """Sort a list such as "hartree, bohr" by quantity.

    A word that is the unit of no quantity, or of several, stands for each that is left. It is
    then refused if that unit is needed, and the caller may overrule it.
    """
    words = re.findall(r"[^\s,;]+", text)
    kinds = {word: [size for size in _SIZES if is_unit(word, size)] for word in words}
    found = Units(*(next((w for w in words if kinds[w] == [size]), None) for size in _SIZES))
    unclear = f"units={text}" if any(len(each) != 1 for each in kinds.values()) else None
    return found.or_else(Units(unclear, unclear))
