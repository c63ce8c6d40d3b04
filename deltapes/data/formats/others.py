"""The formats of ASE, and ``input.data`` of RuNNer and n2p2."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np
from ase import Atoms

from deltapes.data import text
from deltapes.data.block import Block, Options, block_of_atoms, identify, row_by_row, rows_located
from deltapes.errors import DataError
from deltapes.units import LENGTH

#: The columns of RuNNer's atom lines, unless their frame's ``begin`` names others.
_RUNNER_COLUMNS = "position(3) element charges energies forces(3)"


def read_by_ase(path: Path) -> list[Block]:
    """Return the frames of ASE's trajectories and databases, or of a file of geometries.

    ASE also parses programs' outputs, but takes whatever energy was printed last, so those are
    refused.
    """
    from ase.io.formats import UnknownFileTypeError, filetype, ioformats

    # ASE takes a name that starts with "mysql" or "postgres" for a server's address.
    name = str(path.absolute())
    try:
        kind = filetype(name)
    except UnknownFileTypeError:
        kind = ""
    if kind not in ioformats or not ioformats[kind].can_read:
        raise DataError("its format is not recognised (a table of distances needs symbols=)")
    images: list[Atoms] = []
    try:
        images.extend(_images(name, kind))
    except Exception as error:  # ASE's readers fail with every kind of exception.
        problem = f"{ioformats[kind].description}; {type(error).__name__}: {error}"
        raise DataError(f"frame {len(images)}: it is damaged or cut off ({problem})") from error
    # From these formats, ASE gives back the labels as they were stored.
    if kind in ("traj", "db", "json"):
        return row_by_row(block_of_atoms, images)
    if any(atoms.calc is not None for atoms in images):
        raise DataError(
            f"its format is {ioformats[kind].description}, whose labels deltapes cannot read with "
            "certainty: put them in an extended xyz file"
        )
    # ASE has converted the positions.
    return [replace(block, certain={LENGTH: "Å"}) for block in row_by_row(block_of_atoms, images)]


def _images(name: str, kind: str) -> Iterator[Atoms]:
    import ase.db
    import ase.io

    if kind not in ("db", "json"):
        yield from ase.io.iread(name, format=kind, do_not_split_by_at_sign=True)
        return
    for row in ase.db.connect(name, type=kind).select():
        atoms = row.toatoms()
        atoms.info |= {**row.key_value_pairs, **row.data}
        yield atoms


def read_runner(file: TextIO, options: Options) -> list[Block]:
    """Return the frames between ``begin`` and ``end``. The format has no usual units."""
    frames: list[dict[str, list[list[str]]]] = [{}]
    for keyword, *words in filter(None, (line.partition("#")[0].split() for line in file)):
        if (keyword == "begin") == bool(frames[-1]):
            raise DataError(f"frame {len(frames) - 1}: it does not stand between begin and end")
        frames[-1].setdefault(keyword, []).append(words)
        if keyword == "end":
            frames.append({})
    if frames.pop():
        raise DataError(f"frame {len(frames)}: it is cut off before its end")
    return row_by_row(_runner_frame, frames)


def _runner_frame(lines: dict[str, list[list[str]]]) -> Block:
    """Return a frame from the words of its lines, under the keyword that starts them."""
    heading = " ".join(lines["begin"][0])
    columns = re.findall(
        r"([\w-]+)(?:\((\d+)\))?", heading if "element" in heading else _RUNNER_COLUMNS
    )
    sizes = [int(size or 1) for _, size in columns]
    if set(map(len, lines.get("atom", []))) != {sum(sizes)} or sizes[:2] != [3, 1]:
        raise DataError(
            f"its atom lines must have {sum(sizes)} columns, x y z and the element first"
        )
    words = np.array([lines["atom"]], dtype=object)
    positions, symbols, *others = np.split(words, np.cumsum(sizes)[:-1], axis=2)
    with rows_located(lambda _: "an atom or lattice line"):
        numbers, values = identify(symbols[..., 0])
        for (name, _), column in zip(columns[2:], map(text.numbers, others), strict=True):
            # Zeros fill these columns where there is nothing to say.
            if column.any():
                values[name] = column
        for keyword in ("energy", "charge"):
            if keyword in lines:
                values[keyword] = np.array(lines[keyword][0][:1], dtype=object)
        if "lattice" in lines:
            values["Lattice"] = text.numbers(np.array([lines["lattice"]]))
            values["pbc"] = np.ones((1, 3), dtype=bool)
        return Block(numbers, text.numbers(positions), values)
