"""NumPy archives with the keys of sGDML, rMD17 or PhysNet."""

import zipfile
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from deltapes.data.block import Block, Units
from deltapes.data.formats.archives import check_size
from deltapes.data.formats.elements import identify
from deltapes.data.keys import dipole_keys, is_label
from deltapes.errors import DataError

_POSITIONS = ("r", "coords", "coordinates", "positions", "pos", "xyz")
_ELEMENTS = ("z", "nuclear_charges", "numbers", "atomic_numbers", "symbols", "species")
_RMD17 = {"nuclear_charges", "coords", "energies", "forces", "old_indices"}


def read(path: Path) -> list[Block]:
    arrays = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        check_size(sum(each.file_size for each in zipfile.ZipFile(file).infolist()))
        for key in archive.files:
            try:
                arrays[key] = np.asarray(archive[key])
            except (ValueError, MemoryError):
                if is_label(key) or key.lower() in _POSITIONS + _ELEMENTS or "unit" in key:
                    raise DataError(
                        f"{key} is damaged or holds pickled objects, which are never loaded: "
                        "save it as an array of numbers or of text"
                    ) from None
    return blocks(arrays, Units("kcal/mol" if arrays.keys() >= _RMD17 else None, "Å"))


def blocks(arrays: dict[str, Any], units: Units) -> list[Block]:
    """Return the frames of arrays whose first axis is the frame; single values go to each."""
    keys = list(arrays)
    positions = _take(arrays, _POSITIONS, "positions", keys).astype(float)
    elements = np.atleast_1d(_take(arrays, _ELEMENTS, "elements", keys))
    count, atoms = len(np.atleast_1d(positions)), elements.shape[-1]
    if not count or positions.shape not in ((count, atoms, 3), (count, 3 * atoms)):
        raise DataError(f"its positions have shape {positions.shape}, not (frames, {atoms}, 3)")
    if elements.shape[:-1] not in ((), (1,), (count,)):
        raise DataError(f"there are {count} geometries but {len(elements)} rows of elements")

    values = {}
    if np.any(pbc := arrays.pop("pbc", "lattice" in arrays)):
        values["pbc"] = np.broadcast_to(np.asarray(pbc, dtype=bool), (count, 3))
        # sGDML keeps the cell vectors in columns.
        cell = (
            arrays.pop("lattice").mT if "lattice" in arrays else arrays.pop("cell", np.eye(3) * 0)
        )
        values["Lattice"] = np.broadcast_to(cell, (count, 3, 3))
    if np.shape(arrays.get("masses", 0)) == (atoms,):
        values["masses"] = np.broadcast_to(arrays.pop("masses"), (count, atoms))
    for key, array in arrays.items():
        if array.shape[:1] == (count,):
            values[key] = array.reshape(count) if array.size == count else array
        elif array.ndim and is_label(key):
            raise DataError(f"there are {count} geometries but {len(array)} entries in {key}")
        elif array.size == 1:
            values[key] = np.broadcast_to(array.reshape(1), count)
    elements = np.broadcast_to(elements, (count, atoms))
    whole = Block(elements, positions.reshape(count, atoms, 3), values, units)

    # PhysNet pads smaller molecules, and gives their size as N.
    sizes = values["N"].astype(int) if np.shape(arrays.get("N", 0)) == (count,) else [atoms] * count
    ends = [0, *(np.flatnonzero(np.diff(sizes)) + 1), count]
    return [_unpadded(whole[start:end], sizes[start], start) for start, end in pairwise(ends)]


def _unpadded(block: Block, size: int, start: int) -> Block:
    atoms = block.numbers.shape[1]
    values = {
        key: array[:, :size]
        if array.shape[1:2] == (atoms,) and key not in ("pbc", "Lattice", *dipole_keys((key,)))
        else array
        for key, array in block.values.items()
    }
    numbers, masses = identify(block.numbers[:, :size], lambda row: f"frame {start + row}")
    return replace(
        block, numbers=numbers, positions=block.positions[:, :size], values=masses | values
    )


def _take(arrays: dict[str, Any], spellings: tuple[str, ...], what: str, keys: list[str]) -> Any:
    for key in arrays:
        if key.lower() in spellings:
            return arrays.pop(key)
    raise DataError(
        f"there are no {what} under any of {', '.join(spellings)} (keys found: {', '.join(keys)})"
    )
