"""NumPy archives with the keys of sGDML, rMD17 or PhysNet."""

from pathlib import Path
from typing import Any

import numpy as np

from deltapes.data.frame import Frame, Units, located
from deltapes.data.keys import is_label
from deltapes.errors import DataError
from deltapes.molecule.elements import atomic_numbers

_POSITIONS = ("r", "coords", "coordinates", "positions", "pos", "xyz")
_ELEMENTS = ("z", "nuclear_charges", "numbers", "atomic_numbers", "symbols", "species")
_RMD17 = {"nuclear_charges", "coords", "energies", "forces", "old_indices"}


def read(path: Path) -> list[Frame]:
    arrays = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        for key in archive.files:
            try:
                arrays[key] = np.asarray(archive[key])
            except ValueError:
                if is_label(key) or key.lower() in _POSITIONS + _ELEMENTS:
                    raise DataError(
                        f"{key} is damaged or holds pickled objects, which are never loaded: "
                        "save it as an array of numbers"
                    ) from None
    return frames(arrays, Units("kcal/mol" if arrays.keys() >= _RMD17 else None, "Å"))


def frames(arrays: dict[str, Any], units: Units) -> list[Frame]:
    """Return the frames of arrays whose first axis is the frame; single values go to each."""
    keys = list(arrays)
    positions = _take(arrays, _POSITIONS, "positions", keys).astype(float)
    elements = np.atleast_1d(_take(arrays, _ELEMENTS, "elements", keys))
    count, atoms = len(np.atleast_1d(positions)), elements.shape[-1]
    if positions.shape not in ((count, atoms, 3), (count, 3 * atoms)):
        raise DataError(f"its positions have shape {positions.shape}, not (frames, {atoms}, 3)")
    if elements.shape[:-1] not in ((), (1,), (count,)):
        raise DataError(f"there are {count} geometries but {len(elements)} rows of elements")
    positions = positions.reshape(count, atoms, 3)
    elements = np.broadcast_to(elements.astype(str), (count, atoms))

    pbc = arrays.pop("pbc", "lattice" in arrays)
    each = {key: array for key, array in arrays.items() if array.shape[:1] == (count,)}
    for key, array in arrays.items():
        if key not in each and array.ndim and is_label(key) and "unit" not in key:
            raise DataError(f"there are {count} geometries but {len(array)} entries in {key}")
    shared = {key: array for key, array in arrays.items() if array.size == 1}
    shared |= {"pbc": True} if np.any(pbc) else {}

    found = []
    for index in range(count):
        values = shared | {key: array[index] for key, array in each.items()}
        # PhysNet pads smaller molecules, and gives their size as N.
        size = int(values["N"]) if "N" in each and each["N"].ndim == 1 else atoms
        values = {key: v[:size] if np.shape(v) == (atoms, 3) else v for key, v in values.items()}
        with located(f"frame {index}"):
            numbers = atomic_numbers(elements[index, :size].tolist())
        found.append(Frame(numbers, positions[index, :size], values, units))
    return found


def _take(arrays: dict[str, Any], spellings: tuple[str, ...], what: str, keys: list[str]) -> Any:
    for key in arrays:
        if key.lower() in spellings:
            return arrays.pop(key)
    raise DataError(
        f"there are no {what} under any of {', '.join(spellings)} (keys found: {', '.join(keys)})"
    )
