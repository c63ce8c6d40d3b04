"""``input.data`` of RuNNer and n2p2. Its units are whatever its writer chose."""

import re

import numpy as np

from deltapes.data import text
from deltapes.data.block import Block, located
from deltapes.data.formats.elements import identify
from deltapes.errors import DataError

#: The columns of an atom line, unless its frame's ``begin`` names others.
_COLUMNS = "position(3) element charges energies forces(3)"


def read(lines: list[str]) -> list[Block]:
    blocks: list[Block] = []
    rows: dict[str, list[list[str]]] = {}
    for keyword, *words in filter(None, (line.partition("#")[0].split() for line in lines)):
        if keyword == "end":
            with located(f"frame {len(blocks)}"):
                blocks.append(_block(rows))
            rows = {}
        elif (keyword == "begin") == bool(rows):
            raise DataError(f"frame {len(blocks)}: it does not stand between begin and end")
        else:
            rows.setdefault(keyword, []).append(words)
    if rows:
        raise DataError(f"frame {len(blocks)}: it is cut off before its end")
    return blocks


def _block(rows: dict[str, list[list[str]]]) -> Block:
    heading = " ".join(rows["begin"][0])
    names = re.findall(r"([\w-]+)(?:\((\d+)\))?", heading if "element" in heading else _COLUMNS)
    sizes = [int(size or 1) for _, size in names]
    if set(map(len, rows.get("atom", []))) != {sum(sizes)} or sizes[:2] != [3, 1]:
        raise DataError(
            f"its atom lines must have {sum(sizes)} columns, x y z and the element first"
        )
    parts = np.split(np.array([rows["atom"]], dtype=object), np.cumsum(sizes)[:-1], axis=2)
    numbers, values = identify(parts[1][..., 0], _in_atom_line)
    for (name, _), part in zip(names[2:], parts[2:], strict=True):
        # Zeros fill these columns where there is nothing to say.
        if (column := text.numbers(part, _in_atom_line)).any():
            values[name] = column
    for keyword in ("energy", "charge"):
        if keyword in rows:
            values[keyword] = np.array(rows[keyword][0][:1], dtype=object)
    if "lattice" in rows:
        values["Lattice"] = text.numbers(np.array([rows["lattice"]]), _in_atom_line)
        values["pbc"] = np.ones((1, 3), dtype=bool)
    return Block(numbers, text.numbers(parts[0], _in_atom_line), values)


def _in_atom_line(_: int) -> str:
    return "an atom or lattice line"
