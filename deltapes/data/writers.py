"""Writing a dataset, in those formats alone that keep every label and every digit.

deltapes' own HDF5 file holds ``numbers``, ``positions``, each quantity under its name and any
``masses``, in eV, Å, e and u. Its attributes are ``format``, ``version`` and the known facts.
"""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from ase import Atoms

from deltapes import hdf5
from deltapes.data.block import Values
from deltapes.data.quantities import FORCES, QUANTITIES
from deltapes.errors import DataError
from deltapes.files import atomic_write, write_geometries

#: The version of the HDF5 file.
VERSION = 1

#: What is known of the charge, multiplicity, level and credit.
Facts = Mapping[str, int | str]


def write(path: Path, images: Iterable[Atoms], arrays: Mapping[str, Values], facts: Facts) -> None:
    """Write frames, given both as labelled ``Atoms`` and as arrays, as the suffix says."""
    suffix = path.suffix.lower()
    if suffix not in _OF_ARRAYS | _OF_ATOMS:
        choices = ", ".join(_OF_ARRAYS | _OF_ATOMS)
        raise DataError(f"{path}: to keep its labels, write a dataset as {choices}")
    for name, fact in facts.items():
        # A binary format's strings are Unicode, and a NUL ends them.
        found = re.search("[\0\ud800-\udfff]", str(fact))
        if found and "xyz" not in suffix:
            what = "a NUL" if found[0] == "\0" else "a byte that is no character"
            raise DataError(f"cannot write {path}: the {name} {fact!r} holds {what}; remove it")
    with atomic_write(path) as draft:
        if suffix in _OF_ARRAYS:
            _OF_ARRAYS[suffix](draft, arrays, facts)
        else:
            _OF_ATOMS[suffix](draft, images)


def _write_hdf5(path: Path, arrays: Mapping[str, Values], facts: Facts) -> None:
    with hdf5.writing(path, hdf5.DATASET, VERSION) as file:
        file.attrs.update(facts)
        for name, array in arrays.items():
            file.create_dataset(name, data=array, fletcher32=True)


def _write_npz(path: Path, arrays: Mapping[str, Values], facts: Facts) -> None:
    """Use sGDML's keys, which have a place for the units."""
    keys = {"numbers": "z", "positions": "R"} | {row.name: row.npz_key for row in QUANTITIES}
    renamed = {keys.get(name, name): array for name, array in arrays.items()}
    with path.open("wb") as file:
        np.savez_compressed(file, e_unit="eV", r_unit="Ang", **facts, **renamed)  # type: ignore[arg-type]


def _write_xyz(path: Path, images: Iterable[Atoms]) -> None:
    """Write extended xyz with every digit; ASE's writer keeps eight decimals."""
    with path.open("w", encoding="ascii") as file:
        for atoms in images:
            stated = atoms.calc.results | atoms.info
            columns = {"pos:R:3": atoms.positions}
            if FORCES.ase_key in stated:
                columns["forces:R:3"] = stated.pop(FORCES.ase_key)
            if atoms.has("masses"):
                columns["masses:R:1"] = atoms.get_masses()
            pairs = " ".join(f"{key}={_quoted(value)}" for key, value in stated.items())
            comment = f'Properties=species:S:1:{":".join(columns)} {pairs} pbc="F F F"'
            print(len(atoms), comment, sep="\n", file=file)
            rows = np.column_stack(list(columns.values())).tolist()
            for symbol, row in zip(atoms.symbols, rows, strict=True):
                print(f"{symbol:2}", *(f"{value!r:>23}" for value in row), file=file)


def _quoted(value: str | float | Values) -> str:
    """Return a value for the comment line. An array is written flat.

    Text goes as JSON, which ASE reads too, unless it is plain ASCII that looks like nothing else.
    """
    if not isinstance(value, str):
        numbers = " ".join(map(repr, np.ravel(value).tolist()))
        return f'"{numbers}"' if np.ndim(value) else numbers
    if not re.fullmatch(r"(?!(?i:t|f|true|false|nan|inf\w*)\b)[A-Za-z][ -~]*", value):
        value = f"_JSON {json.dumps(value)}"
    return '"' + re.sub(r'["\\]', r"\\\g<0>", value) + '"'


def _write_database(path: Path, images: Iterable[Atoms]) -> None:
    from ase.db import connect

    with connect(path.absolute(), type="db") as database:
        for atoms in images:
            database.write(atoms, data=atoms.info)


_OF_ARRAYS = {".h5": _write_hdf5, ".hdf5": _write_hdf5, ".npz": _write_npz}
_OF_ATOMS = {
    ".xyz": _write_xyz,
    ".extxyz": _write_xyz,
    ".traj": write_geometries,
    ".db": _write_database,
}
