"""Elements, and the names that messages give to atoms."""

from collections.abc import Iterable

import numpy as np
from ase.data import chemical_symbols
from ase.symbols import Symbols, string2symbols

from deltapes.arrays import Indices
from deltapes.errors import DataError

_NUMBERS = {
    spelling: number
    for number, symbol in enumerate(chemical_symbols[1:], start=1)
    for spelling in (symbol.lower(), str(number), f"{number}.0")
}


def atomic_numbers(symbols: str | Iterable[str | int]) -> Indices:
    """Return the atomic numbers of a formula, of symbols in any case, or of numbers."""
    if isinstance(symbols, str):
        symbols = string2symbols(symbols)
    try:
        return np.array([_NUMBERS[str(symbol).lower()] for symbol in symbols], dtype=np.int64)
    except KeyError as error:
        raise DataError(f"{error} is not an element") from None


def formula(numbers: Indices) -> str:
    """Return the Hill formula, such as ``C2H6O``."""
    return Symbols(numbers).get_chemical_formula()


def atom_name(number: int, index: int | np.integer) -> str:
    """Return the element and the index from 0, such as ``H3``."""
    return f"{chemical_symbols[number]}{index}"
