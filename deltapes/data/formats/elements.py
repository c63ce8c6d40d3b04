"""The column of a file that names the atoms."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ase.data import atomic_masses

from deltapes.arrays import Array, Indices
from deltapes.data.block import located
from deltapes.molecule.elements import nucleus


def identify(symbols: Any, place: Callable[[int], str]) -> tuple[Indices, dict[str, Array]]:
    """Return the atomic numbers of symbols (frames, atoms), and ``masses`` if any is an isotope."""
    if len(symbols) > 1 and (symbols == symbols[0]).all():
        numbers, masses = identify(symbols[:1], place)
        tiled = {key: np.broadcast_to(array, symbols.shape) for key, array in masses.items()}
        return np.broadcast_to(numbers, symbols.shape), tiled
    names, first, which = np.unique(symbols.astype(str), return_index=True, return_inverse=True)
    nuclei = np.empty((len(names), 2))
    for index in np.argsort(first):
        with located(place(first[index] // symbols.shape[1])):
            nuclei[index] = nucleus(str(names[index]))
    numbers, masses = nuclei[which.reshape(symbols.shape)].transpose(2, 0, 1)
    numbers = numbers.astype(np.int64)
    return numbers, {} if (masses == atomic_masses[numbers]).all() else {"masses": masses}
