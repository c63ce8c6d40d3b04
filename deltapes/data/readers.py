"""``read`` and ``read_geometries``: any supported files, in eV and Å.

Each file becomes blocks of frames in ``formats/``, and ``assembly.py`` joins those into a dataset.
This module finds the files, names those that are damaged, and adds labels from files of their own.
"""

import glob
import math
import re
from collections import defaultdict
from collections.abc import Iterable
from os import PathLike
from pathlib import Path

import numpy as np
from ase import Atoms

from deltapes.data import assembly, formats, hessians, keys, labels, text
from deltapes.data.block import Block, Options, located, rows_located
from deltapes.data.dataset import Dataset
from deltapes.data.quantities import ENERGIES, FORCES, QUANTITIES, Quantity
from deltapes.errors import DataError, warn
from deltapes.molecule.elements import Elements
from deltapes.molecule.masses import unless_standard

File = str | PathLike[str]


def read(
    path: File | Iterable[File],
    *,
    energy_unit: str | None = None,
    length_unit: str | None = None,
    force_unit: str | None = None,
    dipole_unit: str | None = None,
    gradients: bool | None = None,
    energies: File | None = None,
    forces: File | None = None,
    symbols: Elements | None = None,
    energy_key: str | None = None,
    forces_key: str | None = None,
    dipoles_key: str | None = None,
    charge: int | None = None,
    multiplicity: int | None = None,
    level: str | None = None,
    isolated: bool = False,
    skip_damaged: bool = False,
    **more: str | None,
) -> Dataset:
    """Read labelled frames of one molecule, and bring their atoms into one order.

    An argument that is given overrides what the file or its format says. A program's output
    keeps its own units and signs.

    >>> data = dp.read("hydronium.xyz", level="B3LYP")

    Parameters
    ----------
    path : a file, a glob pattern, or a list of either
        MSA or extended xyz, npz, HDF5, a table of distances, a program's output, a folder of
        DeePMD, or a trajectory or database of ASE. A pattern's files come in natural order,
        ``job2`` before ``job10``.
    energy_unit, length_unit, force_unit : such as "kcal/mol", "bohr" and "hartree/bohr"
        Energies are in eV, meV, hartree, rydberg, kcal/mol, kJ/mol or cm-1, and lengths in
        angstrom, bohr or nm.
        Forces are in energy / length, unless the format has a unit for them, as MSA's has.
    dipole_unit : "e·Å", "debye" or "e·bohr". Beside eV and Å, the first is the default
        With it, three numbers after the energy on an MSA comment line are read as the dipole.
    gradients : whether the vectors are gradients, ∂E/∂x, and not forces, −∂E/∂x
    energies, forces : files of labels for the geometries in ``path``, in the same order
        They are text or ``.npy``, and need ``energy_unit`` and ``force_unit``. Forces take a line
        for each atom or for each frame. With ``energies``, the labels in ``path`` are left out.
    symbols : the atoms of a table of distances, or the molecule to take from an ANI file
    energy_key, forces_key, dipoles_key : the labels' names; ``""`` reads no forces or no dipoles
        For Molpro's explicitly correlated methods, ``energy_key`` is "F12a" or "F12b".
        Among bare numbers on an xyz comment line, it is "column1", "column2" and so on.
    charge, multiplicity : the total charge and 2S + 1
    level : the level of theory. One that frames state picks those frames; any other names them all
    isolated : whether to take a molecule out of its periodic box, and to skip lone atoms
    skip_damaged : whether to leave out, with a warning that names them, files that cannot be read
    more : ``hessians_key`` and ``hessian_unit``, and those of any quantity that a user has added

    Raises
    ------
    DataError
        If the input is damaged or ambiguous. It names each file, and the frame counted from 0.
    """
    known = [f"{quantity.dimension.name}_unit" for quantity in QUANTITIES]
    known += [quantity.key_argument for quantity in QUANTITIES]
    if unknown := more.keys() - known:
        raise TypeError(f"read() got an unexpected keyword argument {unknown.pop()!r}")
    names = {
        "energy_unit": energy_unit,
        "length_unit": length_unit,
        "force_unit": force_unit,
        "dipole_unit": dipole_unit,
        "energy_key": energy_key,
        # Forces that another file replaces need not be readable.
        "forces_key": forces_key if forces is None else "",
        "dipoles_key": dipoles_key,
    }
    options = Options(names | more, gradients, symbols, isolated, labelled=energies is None)
    blocks = hessians.joined(_read_files(path, options, skip_damaged), options)
    for quantity, file in {ENERGIES: energies, FORCES: forces}.items():
        if file is not None:
            _attach_labels(blocks, quantity, Path(file).expanduser(), options)
            names = options.names | {quantity.key_argument: quantity.ase_key}
            options = options._replace(names=names)
    first, *others = dict.fromkeys(block.file for block in blocks)
    source = Path(first).name + (f" and {len(others)} more" if others else "")
    arguments = assembly.assemble(blocks, options, charge, multiplicity, level)
    del blocks  # The dataset copies its arrays, and this makes room.
    return Dataset(**arguments, source=source)


def read_geometries(
    path: File | Iterable[File],
    *,
    length_unit: str | None = None,
    symbols: Elements | None = None,
    charge: int | None = None,
    multiplicity: int | None = None,
    isolated: bool = False,
    skip_damaged: bool = False,
) -> list[Atoms]:
    """Read the geometries alone, each with its atoms in the file's order.

    The arguments are those of ``read``. The frames need no labels, and need not be one molecule.
    Each has the masses that the file states, and its ``charge`` and ``multiplicity`` in ``info``.

    >>> images = dp.read_geometries("hydronium.xyz")
    """
    names = {"length_unit": length_unit, "forces_key": ""}
    options = Options(names, symbols=symbols, isolated=isolated, labelled=False)
    images = []
    for block in assembly.molecules(_read_files(path, options, skip_damaged), options):
        images += _images(block, options, {"charge": charge, "multiplicity": multiplicity})
    return images


def _images(block: Block, options: Options, state: dict[str, int | None]) -> list[Atoms]:
    """Return the frames as ``Atoms``, with the charge and multiplicity given, or else their own."""
    arrays = block.numbers, labels.positions_of(block, options), labels.masses_of_frames(block)
    images = [
        Atoms(numbers, positions, masses=unless_standard(numbers, masses))
        for numbers, positions, masses in zip(*arrays, strict=True)
    ]
    for name, given in state.items():
        stated = labels.facts_of_frames(block, name, state["charge"]) if given is None else None
        for atoms, value in zip(images, stated or [given] * len(block), strict=True):
            if value is not None:
                atoms.info[name] = value
    return images


def _read_files(paths: File | Iterable[File], options: Options, skip_damaged: bool) -> list[Block]:
    """Return the files' frames. Every file that fails is named, in one error or one warning."""
    files = _expanded(paths)
    if len(files) == 1:
        return formats.read_blocks(files[0], options)
    sound: list[Block] = []
    damaged: dict[str, list[str]] = defaultdict(list)
    for file in files:
        try:
            sound += _checked_blocks(file, options)
        except (DataError, OSError) as error:
            cause = str(error).removeprefix(str(file)).lstrip(": ")
            damaged[cause].append(str(file))
    summary = f"{sum(map(len, damaged.values())):,} of {len(files):,} files cannot be read"
    causes = "".join(f"\n  {', '.join(names)}: {cause}" for cause, names in damaged.items())
    if not sound:
        raise DataError(f"none of the {len(files):,} files can be read:{causes}")
    if damaged and not skip_damaged:
        raise DataError(f"{summary}:{causes}\nTo leave them out, pass skip_damaged=True")
    if damaged:
        warn(f"{summary}, and are left out:{causes}")
    return sound


def _checked_blocks(file: Path, options: Options) -> list[Block]:
    """Return a file's frames, or raise what would otherwise stop the whole dataset later."""
    blocks = formats.read_blocks(file, options)
    for block in assembly.molecules(blocks, options):
        if options.labelled:
            assembly.checked_positions(block, options)
            with rows_located(block.place):
                labels.labels_of(block, ENERGIES, options)
                labels.labels_of(block, FORCES, options)
        else:
            labels.positions_of(block, options)
    return blocks


def _expanded(paths: File | Iterable[File]) -> list[Path]:
    """Return the files that some names and patterns stand for."""
    files: list[Path] = []
    for given in [paths] if isinstance(paths, str | PathLike) else paths:
        path = Path(given).expanduser()
        # Path.glob takes no absolute pattern.
        found = [str(path)] if path.exists() else glob.glob(str(path), recursive=True)  # noqa: PTH207
        if not found:
            raise DataError(f"{given}: there is no such file")
        files += map(Path, sorted(found, key=_natural_order))
    if not files:
        raise DataError("the list of files is empty")
    return files


def _natural_order(name: str) -> list[str | float]:
    parts = re.split(r"(\d+(?:\.\d+)?)", name)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)]


def _attach_labels(blocks: list[Block], quantity: Quantity, path: Path, options: Options) -> None:
    """Label the frames from a file that has a line for each frame, or for each atom."""
    frames = sum(map(len, blocks))
    atoms = blocks[0].numbers.shape[1]
    shape = quantity.shape(atoms)
    size = math.prod(shape)
    with located(path):
        if not options.unit(quantity.dimension):
            noun = quantity.dimension.name
            raise DataError(f"nothing says the unit of {noun}: pass {noun}_unit=")
        # MLatom puts the number of atoms above each frame's forces, as in an xyz file.
        values = text.load_array(path, skipped=str(atoms) if shape else "")
        columns = values.shape[-1] if shape else math.prod(values.shape[1:])
        if columns not in (*shape[-1:], size):
            allowed = " or ".join(map(str, [*shape[-1:], size]))
            raise DataError(f"it has {columns} columns, not {allowed}")
        count = values.size / size
        if count != frames:
            found = f"forces for {count:.10g} frames but" if shape else f"{count:.0f} energies for"
            raise DataError(f"there are {found} {frames} geometries")
        values = values.reshape(frames, *shape)
        labels.check_finite(quantity, values)
    ends = np.cumsum([len(block) for block in blocks])
    for block, part in zip(blocks, np.split(values, ends[:-1]), strict=True):
        if quantity is ENERGIES:
            _drop_labels(block)
        else:
            block.gradients = None
        block.values[quantity.ase_key] = part
        # These labels have the caller's unit, also at the geometries of a program's output.
        block.certain = {**block.certain, quantity.dimension: None}


def _drop_labels(block: Block) -> None:
    """Beside energies from another file, the labels of the geometries are of another level."""
    others = (keys.UNNAMED, keys.AFTER_ENERGY, *labels.TEXT_KEYS["level"])
    for key in list(block.values):
        if keys.is_label(key, QUANTITIES) or key.lower() in others:
            del block.values[key]
