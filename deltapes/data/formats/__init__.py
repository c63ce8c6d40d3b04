"""Telling which format a file has, and calling its reader.

A reader follows the contract in ``block.py``. To add a format, write its reader and give it a row
in ``_BY_SUFFIX``, or in ``_BY_START`` if its first lines show what it is. The outputs of quantum
chemistry programs have a table of their own, in ``outputs/``.
"""

import lzma
import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path

import numpy as np

from deltapes.data import hessians, outputs, text
from deltapes.data.block import Block, Options, located, numbered
from deltapes.data.formats import arrays, distances, others, xyz
from deltapes.data.quantities import ENERGIES, QUANTITIES
from deltapes.errors import DataError
from deltapes.units import LENGTH

#: The readers of binary files, which take the path.
_BY_SUFFIX = {".npz": arrays.read_npz, ".traj": others.read_by_ase, ".db": others.read_by_ase}
#: The readers of text, which take the open file, under a pattern for how it starts.
_BY_START = {
    r"\s*\d+[ \t]*\n.*\n[ \t]*\w+([ \t]+\S*\d\S*){3}": xyz.read,
    r"(\s*+#.*+)*\s*begin\b": others.read_runner,
    r"\s*\$orca_hessian_file": hessians.read_orca_hessian,
}


def read_blocks(path: Path, options: Options) -> list[Block]:
    """Return the frames of a file, or of a folder that DeePMD-kit would read."""
    if path.suffix.lower() in (".h5", ".hdf5") and path.is_file() and path.stat().st_size:
        # The errors of HDF5 files name the file by themselves.
        return numbered(arrays.read_hdf5(path, options), str(path))
    with located(path):
        try:
            blocks = _read_folder(path) if path.is_dir() else _read_file(path, options)
        except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError) as error:
            raise DataError(f"the file is damaged or cut off ({error})") from None
        if not blocks:
            raise DataError("there are no frames")
    return numbered(blocks, str(path))


def _read_folder(path: Path) -> list[Block]:
    if (path / "type.raw").is_file():
        return arrays.read_deepmd(path)
    kinds = Counter("*/" if each.is_dir() else f"*{each.suffix}" for each in path.glob("[!.]*"))
    if not kinds:
        raise DataError("it is an empty folder")
    pattern = path / kinds.most_common(1)[0][0]
    raise DataError(f"it is a folder: name what it holds with a pattern, as in {pattern}")


def _read_file(path: Path, options: Options) -> list[Block]:
    suffix = path.suffix.lower()
    if path.stat().st_size == 0:
        raise DataError("the file is empty")
    if suffix == ".chk":
        raise DataError("it is a binary checkpoint: if it is Gaussian's, convert it with formchk")
    if suffix in _BY_SUFFIX:
        return _BY_SUFFIX[suffix](path)
    with text.open_text(path) as (name, file):
        if name.lower().endswith((".xyz", ".extxyz")):
            return xyz.read(file, options)
        # This holds the longest comment line of an xyz file, and the atom after it.
        start = file.read(2**14)
        file.seek(0)
        for pattern, read in _BY_START.items():
            if re.match(pattern, start):
                return read(file, options)
        content = file.read()
    results = outputs.read(content, options.key(ENERGIES) if options.labelled else outputs.ANY)
    if results is not None:
        return [_block_of(result, options) for result in results]
    if options.symbols is not None or name.lower().endswith((".dat", ".txt", ".csv", ".tsv")):
        return [distances.read(text.table(content.split("\n")), options)]
    if suffix == ".zip":
        raise DataError(f"{name} cannot be read inside an archive: unpack it")
    return others.read_by_ase(path)


def _block_of(result: outputs.Result, options: Options) -> Block:
    """A program's labels are in atomic units, under the keys that ASE gives them."""
    values = result._asdict()
    values[options.key(ENERGIES) or "energy"] = values.pop("energy")
    del values["numbers"], values["positions"], values["variants"]
    return Block(
        result.numbers[None],
        result.positions[None],
        {key: np.array([value]) for key, value in values.items() if value is not None},
        certain={quantity.dimension: "au" for quantity in QUANTITIES} | {LENGTH: "Å"},
        gradients=False,
    )
