"""Elements and isotopes as users write them, and the names that messages give to atoms."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from ase.data import atomic_masses, chemical_symbols
from ase.formula import Formula
from ase.symbols import Symbols

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError

Elements = str | Iterable[str | int]

_NUMBERS = {
    spelling: number
    for number, symbol in enumerate(chemical_symbols[1:], start=1)
    for spelling in (symbol.lower(), str(number), f"{number}.0")
}
#: A formula of more atoms is a slip, and spelling it out could fill the memory.
_MOST_ATOMS = 100_000


@lru_cache(maxsize=1024)
def nucleus(name: str) -> tuple[int, float]:
    """Return the atomic number and the mass (u) of an element, or of an isotope such as ``13C``.

    An element has its standard atomic weight.
    """
    plain = unicodedata.normalize("NFKC", name).strip().lower()
    if plain in _NUMBERS:
        return _NUMBERS[plain], float(atomic_masses[_NUMBERS[plain]])
    # C13, without the hyphen, is the usual label of a molecule's thirteenth atom.
    plain = re.sub(r"([a-z]+)-(\d+)", r"\2\1", {"d": "2h", "t": "3h"}.get(plain, plain))
    isotope = re.fullmatch(r"(\d+)([a-z]+)", plain)
    if isotope and isotope[2] in _NUMBERS:
        from periodictable import elements

        element = elements[_NUMBERS[isotope[2]]]
        if int(isotope[1]) in element.isotopes:
            return element.number, float(element[int(isotope[1])].mass)
    raise DataError(f"{name[:40]!r} is not an element, nor an isotope such as D or 13C")


def nuclei(symbols: Elements) -> tuple[Indices, Array]:
    """Return the atomic numbers and masses of a formula, of symbols in any case, or of numbers.

    Isotopes other than D and T are set apart by spaces, as in ``"13C 16O"``.
    """
    if isinstance(symbols, str):
        symbols = symbols.split() if " " in symbols else _spelled_out(symbols)
    numbers, masses = np.reshape([nucleus(str(symbol)) for symbol in symbols], (-1, 2)).T
    return numbers.astype(np.int64), masses


def _spelled_out(formula: str) -> list[str]:
    try:
        parsed = Formula(formula)
    except (ValueError, RecursionError):
        raise DataError(f"{formula[:40]!r} is not a formula, such as H2O") from None
    if sum(parsed.count().values()) > _MOST_ATOMS:
        raise DataError(f"the formula {formula[:40]!r} has more than {_MOST_ATOMS:,} atoms")
    return list(parsed)


def atomic_numbers(symbols: Elements) -> Indices:
    """Return the atomic numbers of what ``nuclei`` takes."""
    return nuclei(symbols)[0]


def formula(numbers: Indices) -> str:
    """Return the Hill formula, such as ``C2H6O``."""
    return Symbols(numbers).get_chemical_formula()


def atom_name(number: int, index: int | np.integer) -> str:
    """Return the element and the index from 0, such as ``H3``."""
    return f"{chemical_symbols[number]}{index}"
