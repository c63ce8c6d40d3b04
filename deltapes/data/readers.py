"""``read`` and ``read_geometries``: any supported file, in eV and Å."""

import glob
import re
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
from ase import Atoms

from deltapes.data import formats, label_files
from deltapes.data.assembly import assemble, geometry, state
from deltapes.data.dataset import Dataset
from deltapes.data.frame import Units, located
from deltapes.data.labels import Options
from deltapes.errors import DataError

File = str | PathLike[str]
Symbols = str | Iterable[str | int]


def read(
    path: File | Iterable[File],
    *,
    energy_unit: str | None = None,
    length_unit: str | None = None,
    force_unit: str | None = None,
    gradients: bool | None = None,
    energies: File | None = None,
    forces: File | None = None,
    symbols: Symbols | None = None,
    energy_key: str | None = None,
    forces_key: str | None = None,
    charge: int | None = None,
    multiplicity: int | None = None,
    level: str | None = None,
) -> Dataset:
    """Read labelled frames of one molecule, and bring their atoms into one order.

    An argument that is given overrides what the file or its format says.

    Parameters
    ----------
    path : a file, a glob pattern, or a list of either
        MSA or extended xyz, npz, HDF5, a diatomic's table, Gaussian or ORCA output, or anything
        else that ASE reads. A pattern's files come in natural order, ``job2`` before ``job10``.
    energy_unit, length_unit, force_unit : such as "kcal/mol", "bohr" and "hartree/bohr"
        Forces are in energy / length, unless the format has a unit for them, as MSA's has.
    gradients : whether the vectors are gradients, ∂E/∂x, and not forces, −∂E/∂x
    energies, forces : files of labels for the geometries in ``path``, in the same order
        They need ``energy_unit`` and ``force_unit``.
    symbols : the two atoms of a table of r, E and optionally dE/dr
    energy_key, forces_key : the labels' names in the file; ``forces_key=""`` reads no forces
    charge, multiplicity, level : the total charge, 2S + 1 and the level of theory

    Raises
    ------
    DataError
        If the input is damaged or ambiguous. It names the file, and the frame counted from 0.
    """
    files = _expand(path)
    frames = [frame for file in files for frame in formats.read_frames(file, symbols)]
    source = files[0].name + (f" and {len(files) - 1} more" if files[1:] else "")
    if energies is not None:
        if energy_unit is None:
            raise DataError(f"{energies}: nothing says the unit of energy: pass energy_unit=")
        label_files.attach_energies(frames, Path(energies))
        energy_key = "energy"
    if forces is not None:
        if force_unit is None:
            raise DataError(f"{forces}: nothing says the unit of force: pass force_unit=")
        label_files.attach_forces(frames, Path(forces))
        forces_key = "forces"
    units = Units(energy_unit, length_unit, force_unit)
    options = Options(units, gradients, energy_key, forces_key)
    arguments = assemble(frames, options, charge=charge, multiplicity=multiplicity, level=level)
    return Dataset(**arguments, source=source)


def read_geometries(
    path: File | Iterable[File], *, length_unit: str | None = None, symbols: Symbols | None = None
) -> list[Atoms]:
    """Read the geometries alone, each with its atoms in the file's order.

    The arguments are those of ``read``. The frames need no labels, and need not be one molecule.
    A charge or multiplicity that the file states is in each one's ``info``.
    """
    options = Options(Units(length=length_unit))
    images = []
    for file in _expand(path):
        for frame in formats.read_frames(file, symbols):
            with located(frame.place):
                images.append(Atoms(frame.numbers, geometry(frame, options), info=state(frame)))
                if not np.isfinite(images[-1].positions).all():
                    raise DataError("a coordinate is not a finite number")
    return images


def _expand(paths: File | Iterable[File]) -> list[Path]:
    files: list[Path] = []
    for given in [paths] if isinstance(paths, str | PathLike) else paths:
        path = Path(given).expanduser()
        # Path.glob takes no absolute pattern.
        found = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        if not found:
            raise DataError(f"{given}: there is no such file")
        files += map(Path, sorted(found, key=_natural))
    if not files:
        raise DataError("the list of files is empty")
    return files


def _natural(name: str) -> list[str | float]:
    parts = re.split(r"(\d+(?:\.\d+)?)", name)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]
