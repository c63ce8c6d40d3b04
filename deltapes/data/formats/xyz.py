"""The xyz family. A frame is the number of atoms, a comment line, and a line for each atom.

The comment line tells the dialects apart. MSA's starts with the energy in hartree, and its atom
lines may end in the gradient in hartree/bohr. Extended xyz has ``key=value`` pairs, and names its
columns under ``Properties``. Any other comment is free text.
"""

from functools import lru_cache
from typing import Any

from deltapes import units
from deltapes.data import text
from deltapes.data.frame import ASE_UNITS, Frame, Units, located
from deltapes.data.keys import UNNAMED
from deltapes.errors import DataError
from deltapes.molecule.elements import atomic_numbers

MSA_UNITS = Units("hartree", "Å", "hartree/bohr")


def read(content: str) -> list[Frame]:
    lines = text.lines(content)
    frames: list[Frame] = []
    start = 0
    while start < len(lines):
        if not (count := lines[start].strip()):
            start += 1
            continue
        with located(f"frame {len(frames)}"):
            if not count.isdecimal() or int(count) == 0:
                raise DataError(f"line {start + 1} should be the number of atoms: {count[:60]!r}")
            end = start + 2 + int(count)
            rows = [row for line in lines[start + 2 : end] if (row := line.split())]
            if len(rows) < int(count):
                raise DataError(f"it is cut off after {len(rows)} of its {count} atoms")
            frames.append(_frame(lines[start + 1], rows))
            if end == len(lines):
                text.check_ending(lines)
        start = end
    bare = (frame.values.get("energy") for frame in frames)
    if all(isinstance(word, str) and word.isdecimal() for word in bare):
        # Whole numbers alone on the comment lines count steps.
        for frame in frames:
            frame.values["comment"] = frame.values.pop("energy")
    return frames


def _frame(comment: str, rows: list[list[str]]) -> Frame:
    width = len(rows[0])
    if any(len(row) != width for row in rows):
        raise DataError("its atom lines differ in their number of columns: is it cut off?")
    words = comment.split()
    if words and text.is_number(words[0]):
        if width not in (4, 7):
            raise DataError(f"its atom lines have {width} columns, not 4, or 7 with the gradient")
        values, frame_units, vectors = {"energy": words[0]}, _msa_units(words[1:]), "gradients"
    else:
        values, vectors = _pairs(comment), UNNAMED
        if "Properties" in values:
            return _extended_frame(values, rows)
        # Other programs write "E = ..." in hartree; only ASE's own key implies eV.
        frame_units = ASE_UNITS if "energy" in values else Units(length="Å")
    if width < 4:
        raise DataError(f"its atom lines have {width} columns, not an element and x y z")
    table = text.numbers([row[1 : 7 if width == 7 else 4] for row in rows])
    labels = {vectors: table[:, 3:]} if width == 7 else {}
    return Frame(
        _elements(tuple(row[0] for row in rows)), table[:, :3], values | labels, frame_units
    )


def _msa_units(rest: list[str]) -> Units:
    """Return the units, given what follows the energy: more numbers, a unit, or other words."""
    if not rest or text.is_number(rest[0]):
        return MSA_UNITS
    try:
        units.energy_unit(rest[0])
    except DataError:
        return MSA_UNITS._replace(energy=None)
    return MSA_UNITS._replace(energy=rest[0])


def _pairs(comment: str) -> dict[str, Any]:
    from ase.io.extxyz import key_val_str_to_dict

    if "=" not in comment.strip("= \t"):
        return {}
    pairs = key_val_str_to_dict(comment.strip("= \t"))
    for key in [key for key in pairs if key.lower() in ("properties", "lattice")]:
        pairs[key.capitalize()] = pairs.pop(key)
    if "Lattice" in pairs:
        pairs.setdefault("pbc", True)
    return pairs


def _extended_frame(values: dict[str, Any], rows: list[list[str]]) -> Frame:
    fields = str(values.pop("Properties")).split(":")
    if len(fields) % 3 or not all(size.isdecimal() for size in fields[2::3]):
        raise DataError(f"Properties={':'.join(fields)} is not a list of name:type:columns")
    if (width := sum(map(int, fields[2::3]))) != len(rows[0]):
        raise DataError(f"its atom lines have {len(rows[0])} columns, but Properties has {width}")
    start, symbols, positions = 0, None, None
    for name, kind, size in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        columns = [row[start : start + int(size)] for row in rows]
        start += int(size)
        if name.lower() in ("species", "z"):
            symbols = tuple(row[0] for row in columns)
        elif name.lower() in ("pos", "positions") and size == "3":
            positions = text.numbers(columns)
        elif kind.upper() in "RI":
            # A column of atomic charges must not hide the molecule's charge.
            values.setdefault(name, text.numbers(columns))
    if symbols is None or positions is None:
        raise DataError("Properties lacks species:S:1 or pos:R:3")
    return Frame(_elements(symbols), positions, values, ASE_UNITS)


_elements = lru_cache(atomic_numbers)
