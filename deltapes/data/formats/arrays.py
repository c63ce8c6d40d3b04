"""Formats that are named arrays: ``.npz`` files, HDF5 files and the folders of DeePMD-kit.

Each reader only gathers its arrays. ``_blocks`` then finds the positions and elements among them,
under the names that sGDML, rMD17, PhysNet, ANI and deltapes itself use.
"""

import zipfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from deltapes import hdf5
from deltapes.arrays import Indices, Mask
from deltapes.data import text
from deltapes.data.block import (
    ASE_UNITS,
    Block,
    Options,
    Units,
    Values,
    identify,
    located,
    rows_located,
)
from deltapes.data.keys import is_label
from deltapes.data.quantities import DIPOLES, ENERGIES
from deltapes.data.writers import VERSION
from deltapes.errors import DataError, listed
from deltapes.memory import require_memory
from deltapes.molecule.elements import atomic_numbers, formula
from deltapes.units import ENERGY, LENGTH

if TYPE_CHECKING:
    import h5py

_SPELLINGS = {
    "positions": ("r", "coords", "coordinates", "positions", "pos", "xyz"),
    "elements": ("z", "nuclear_charges", "numbers", "atomic_numbers", "symbols", "species"),
}
_ANI_ELEMENTS = ("species", "atomic_numbers")


def read_npz(path: Path) -> list[Block]:
    """Return the frames of a NumPy archive. Only rMD17's has a unit of energy by default."""
    arrays = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        text.check_size(sum(each.file_size for each in zipfile.ZipFile(file).infolist()))
        for key in archive.files:
            try:
                arrays[key] = np.asarray(archive[key])
            except (ValueError, MemoryError):
                is_geometry = any(key.lower() in names for names in _SPELLINGS.values())
                if is_geometry or is_label(key) or "unit" in key:
                    raise DataError(
                        f"{key} is damaged or holds pickled objects, which are never loaded: "
                        "save it as an array of numbers or of text"
                    ) from None
    is_rmd17 = arrays.keys() >= {"nuclear_charges", "coords", "energies", "forces", "old_indices"}
    return _blocks(arrays, {ENERGY: "kcal/mol" if is_rmd17 else None, LENGTH: "Å"})


def read_hdf5(path: Path, options: Options) -> list[Block]:
    """Return the frames of deltapes' own file, which ``writers.py`` describes, or else of ANI's."""
    if not str(hdf5.format_of(path)).startswith("deltapes"):
        with hdf5.opening(path, "dataset") as file:
            return _read_ani(file, options)
    with hdf5.reading(path, hdf5.DATASET, VERSION) as file:
        facts = {name: np.array(fact) for name, fact in file.attrs.items()}
        return _blocks(facts | {name: array[()] for name, array in file.items()}, ASE_UNITS)


def read_deepmd(folder: Path) -> list[Block]:
    """Return the frames of a system of DeePMD-kit, in eV and Å.

    ``type.raw`` gives each atom's place in ``type_map.raw``. The frames are ``.npy`` arrays in
    folders ``set.*``, or else ``.raw`` text. A system is periodic unless it holds a file ``nopbc``.
    """
    symbols = _deepmd_symbols(folder)
    is_periodic = not (folder / "nopbc").exists()
    stems = {"positions": "coord", "energy": "energy", "forces": "force"}
    if is_periodic:
        stems["cell"] = "box"
    sets = sorted(each for each in folder.glob("set.*") if each.is_dir())
    blocks = []
    for part in sets or [folder]:
        if (part / "real_atom_types.npy").exists():
            raise DataError("it is a DeePMD system of mixed types: save each molecule on its own")
        arrays = {"symbols": np.array(symbols), "pbc": np.array(is_periodic)}
        for key, stem in stems.items():
            path = part / f"{stem}{'.npy' if sets else '.raw'}"
            # Only the labels may be absent.
            if path.exists() or not is_label(key):
                with located(path.relative_to(folder)):
                    values = text.load_array(path)
                    arrays[key] = values.reshape(-1, 3, 3) if key == "cell" else values
        blocks += _blocks(arrays, ASE_UNITS)
    return blocks


def _deepmd_symbols(folder: Path) -> list[str]:
    if not (folder / "type_map.raw").is_file():
        raise DataError(
            "this DeePMD system does not name its elements: list them in a file type_map.raw"
        )
    with text.open_text(folder / "type_map.raw") as (_, file):
        names = {str(place): name for place, name in enumerate(file.read().split())}
    with text.open_text(folder / "type.raw") as (_, file):
        types = file.read().split()
    if unknown := [each for each in types if each not in names]:
        raise DataError(f"type_map.raw has no element for the type {unknown[0]!r} of type.raw")
    return [names[each] for each in types]


def _read_ani(file: "h5py.File", options: Options) -> list[Block]:
    """Return the frames of the file's one formula, or of that which ``symbols`` names.

    The ANI sets have a group of arrays for each molecule, in hartree and Å.
    """
    names: list[str] = []
    file.visit(names.append)
    parents = [file[name].parent for name in names if name.endswith("/coordinates")]
    groups = [group for group in parents if any(key in group for key in _ANI_ELEMENTS)]
    if not groups:
        raise DataError(
            "it is HDF5, but deltapes did not write it as a dataset, and it lacks ANI's groups of "
            "coordinates and species: save its arrays as an .npz file with the keys z, R, E and F"
        )
    formulas = [_formulas(_ani_numbers(group)) for group in groups]
    found = np.unique(np.concatenate(formulas)).tolist()
    wanted = found if options.symbols is None else [formula(atomic_numbers(options.symbols))]
    if len(wanted) > 1 or wanted[0] not in found:
        raise DataError(f"this ANI file holds {listed(found)}: choose one molecule with symbols=")
    blocks = []
    for group, of_frames in zip(groups, formulas, strict=True):
        if wanted[0] in of_frames:
            with located(group.name):
                blocks += _ani_frames(group, of_frames == wanted[0], options.key(ENERGIES))
    if not blocks:
        raise DataError(f"no frame of {wanted[0]} has a value under {options.key(ENERGIES)}")
    return blocks


def _ani_numbers(group: "h5py.Group") -> Indices:
    """Return the atomic numbers: one row for all frames or, as in ANI-2x, one for each."""
    elements = next(group[key] for key in _ANI_ELEMENTS if key in group)
    # As text, an element takes up to 300 bytes on its way to a number.
    require_memory(300 * elements.size, "reading it", "split it, and read a part")
    symbols = elements.asstr()[()] if elements.dtype.kind in "OS" else elements[()]
    with rows_located(lambda _: group.name):
        return identify(np.atleast_2d(symbols))[0]


def _formulas(numbers: Indices) -> Values:
    """Return the formula of each row of atomic numbers."""
    kinds, which = np.unique(np.sort(numbers), axis=0, return_inverse=True)
    return np.array([formula(kind) for kind in kinds])[which.ravel()]


def _ani_frames(group: "h5py.Group", chosen: Mask, energy_key: str | None) -> list[Block]:
    """Return those of a group's chosen frames that have the energy."""
    # ANI-1 keeps frames of very high energy apart, under names that end in HE.
    stored = {
        key: node
        for key, node in group.items()
        if hasattr(node, "dtype") and node.dtype.kind in "fiu" and not key.endswith("HE")
    }
    # Single precision is widened, and the dataset makes its own copy.
    size = 4 * sum(node.nbytes for node in stored.values())
    require_memory(size, "reading it", "split it, and read a part")
    arrays = {key: np.asarray(node[()]) for key, node in stored.items() if key not in _ANI_ELEMENTS}
    count = len(arrays["coordinates"])
    numbers = _ani_numbers(group)
    arrays["numbers"] = np.broadcast_to(numbers, (count, numbers.shape[1]))
    rows = np.broadcast_to(chosen, count)
    # ANI-1x has NaN where a frame was not computed at a level.
    if energy_key in arrays:
        rows = rows & ~np.isnan(arrays[energy_key]).reshape(count)
    kept = {key: each[rows] if each.shape[:1] == (count,) else each for key, each in arrays.items()}
    return _blocks(kept, {ENERGY: "hartree", LENGTH: "Å"}) if rows.any() else []


def _blocks(arrays: dict[str, Values], units: Units) -> list[Block]:
    """Return the frames of arrays whose first axis is the frame. Single values go to each frame."""
    positions_key, elements_key = (_key_of(what, arrays) for what in _SPELLINGS)
    positions = arrays.pop(positions_key).astype(float)
    elements = np.atleast_1d(arrays.pop(elements_key))
    count = len(np.atleast_1d(positions))
    atoms = elements.shape[-1]
    if not count or positions.shape not in ((count, atoms, 3), (count, 3 * atoms)):
        raise DataError(f"its positions have shape {positions.shape}, not (frames, {atoms}, 3)")
    if elements.shape[:-1] not in ((), (1,), (count,)):
        raise DataError(f"there are {count} geometries but {len(elements)} rows of elements")
    values = _of_each_frame(arrays, count, atoms)
    elements = np.broadcast_to(elements, (count, atoms))
    # Its elements are still as the file spells them, and may be padded.
    whole = Block(elements, positions.reshape(count, atoms, 3), values, units)
    # PhysNet pads smaller molecules, and gives their size as N.
    sizes = values["N"].astype(int) if np.shape(arrays.get("N", 0)) == (count,) else [atoms] * count
    return [_unpadded(part, size) for size, part in whole.runs(sizes)]


def _key_of(what: str, arrays: dict[str, Values]) -> str:
    for key in arrays:
        if key.lower() in _SPELLINGS[what]:
            return key
    raise DataError(
        f"there are no {what} under any of {', '.join(_SPELLINGS[what])} "
        f"(keys found: {', '.join(arrays)})"
    )


def _of_each_frame(arrays: dict[str, Values], count: int, atoms: int) -> dict[str, Values]:
    """Return the arrays that say something of each frame, with the frame as their first axis."""
    values = {}
    pbc = arrays.pop("pbc", "lattice" in arrays)
    if np.any(pbc):
        # sGDML keeps the cell vectors in columns.
        cell = arrays.pop("lattice").mT if "lattice" in arrays else arrays.pop("cell", 0.0)
        values["Lattice"] = np.broadcast_to(cell, (count, 3, 3))
        values["pbc"] = np.broadcast_to(np.asarray(pbc, dtype=bool), (count, 3))
    for key, array in arrays.items():
        if key == "masses" and array.shape == (atoms,):
            values[key] = np.broadcast_to(array, (count, atoms))
        elif array.shape[:1] == (count,):
            values[key] = array.reshape(count) if array.size == count else array
        elif array.ndim and is_label(key):
            raise DataError(f"there are {count} geometries but {len(array)} entries in {key}")
        elif array.size == 1:
            values[key] = np.broadcast_to(array.reshape(1), count)
    return values


def _unpadded(block: Block, size: int) -> Block:
    """Return the first ``size`` atoms of each frame, with their elements as atomic numbers."""
    with rows_located(lambda row: f"frame {block.first + row}"):
        numbers, values = identify(block.numbers[:, :size])
    for key, array in block.values.items():
        # With three atoms, the shape does not tell an axis of x, y and z from one of atoms.
        is_of_xyz = key in ("pbc", "Lattice") or is_label(key, [DIPOLES])
        is_of_atoms = array.shape[1:2] == block.numbers.shape[1:] and not is_of_xyz
        values[key] = array[:, :size] if is_of_atoms else array
    return replace(block, numbers=numbers, positions=block.positions[:, :size], values=values)
