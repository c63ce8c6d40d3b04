"""Writing a dataset, in those formats alone that keep every label."""

from pathlib import Path
from typing import Any

import numpy as np

from deltapes.data.dataset import Dataset
from deltapes.data.formats import hdf5
from deltapes.errors import DataError
from deltapes.files import atomic_write


def write(dataset: Dataset, path: str | Path) -> None:
    """Write the frames, in eV and Å, in the format that the suffix names."""
    writer = _WRITERS.get(Path(path).suffix.lower())
    if writer is None:
        raise DataError(f"{path}: to keep its labels, write a dataset as {', '.join(_WRITERS)}")
    with atomic_write(path) as draft:
        writer(dataset, draft)


def _write_hdf5(dataset: Dataset, path: Path) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        file.attrs.update(format=hdf5.FORMAT, version=hdf5.VERSION, **dataset.facts)
        for name in ("numbers", "positions", "energies", "forces"):
            if (array := getattr(dataset, name)) is not None:
                file.create_dataset(name, data=array, fletcher32=True)


def _write_npz(dataset: Dataset, path: Path) -> None:
    """Use sGDML's keys, which have a place for the units."""
    arrays: dict[str, Any] = {"z": dataset.numbers, "R": dataset.positions, "E": dataset.energies}
    arrays |= {} if dataset.forces is None else {"F": dataset.forces}
    with path.open("wb") as file:
        np.savez_compressed(file, e_unit="eV", r_unit="Ang", **(dataset.facts | arrays))


def _write_xyz(dataset: Dataset, path: Path) -> None:
    """Write extended xyz with every digit; ASE's writer keeps eight decimals."""
    from ase.io.extxyz import key_val_dict_to_str

    with path.open("w", encoding="utf-8") as file:
        for atoms in dataset:
            labels, rows, columns = atoms.calc.results, atoms.positions, "species:S:1:pos:R:3"
            if "forces" in labels:
                rows, columns = np.hstack([rows, labels["forces"]]), f"{columns}:forces:R:3"
            pairs = {"Properties": columns, "energy": labels["energy"], **atoms.info}
            print(len(atoms), key_val_dict_to_str(pairs) + ' pbc="F F F"', sep="\n", file=file)
            for symbol, row in zip(atoms.symbols, rows.tolist(), strict=True):
                print(f"{symbol:2}", *(f"{value!r:>23}" for value in row), file=file)


def _write_trajectory(dataset: Dataset, path: Path) -> None:
    from ase.io import Trajectory

    with Trajectory(path, "w") as trajectory:
        for atoms in dataset:
            trajectory.write(atoms)


def _write_database(dataset: Dataset, path: Path) -> None:
    from ase.db import connect

    with connect(path.absolute(), type="db") as database:
        for atoms in dataset:
            database.write(atoms, data=atoms.info)


_WRITERS = {
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
    ".xyz": _write_xyz,
    ".extxyz": _write_xyz,
    ".npz": _write_npz,
    ".traj": _write_trajectory,
    ".db": _write_database,
}
