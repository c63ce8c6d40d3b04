"""The xyz family. A frame is the number of atoms, a comment line, and a line for each atom.

MSA's atom lines may end in the gradient in hartree/bohr. Extended xyz names its columns under
``Properties``. These files can be large, so like frames are gathered and converted together, in the
fastest of three ways that works: as fixed columns, by NumPy, or word by word.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, groupby, islice
from operator import attrgetter
from typing import NamedTuple, TextIO

import numpy as np

from deltapes.arrays import Array, Mask
from deltapes.data import text
from deltapes.data.block import Block, Options, Values, identify, row_by_row, rows_located
from deltapes.data.formats import comments
from deltapes.data.keys import UNNAMED
from deltapes.errors import DataError
from deltapes.units import FORCE

_SPACE, _MINUS, _POINT, _ZERO = b" -.0"


class _Frame(NamedTuple):
    """The text of one frame. ``shape`` is its number of atoms and of columns."""

    number: int
    layout: comments.Layout
    stated: comments.Stated
    shape: tuple[int, int]
    lines: list[str]


def read(file: TextIO, options: Options) -> list[Block]:
    """Return the frames, in blocks that have one layout and shape."""
    blocks = []
    for (_, (atoms, _)), frames in groupby(_frames(file, options), attrgetter("layout", "shape")):
        # So many atom lines at once are enough to be fast, and take little memory.
        while alike := list(islice(frames, 1 + 10_000 // atoms)):
            blocks.append(_block(alike))
    _interpret_integers(blocks)
    return blocks


def _frames(file: TextIO, options: Options) -> Iterator[_Frame]:
    parse = comments.Parser(options)
    number = 0
    line_number = 0
    previous: list[str] = []
    for count in map(str.strip, file):
        line_number += 1
        if not count:
            continue
        try:
            atoms = int(count) if count.isdecimal() else 0
            if not 0 < atoms < 10**9:
                raise DataError(f"line {line_number} should be the number of atoms: {count[:60]!r}")
            comment = next(file, "")
            lines = list(islice(file, atoms))
            if len(lines) < atoms:
                raise DataError(f"it is cut off after {len(lines)} of its {count} atoms")
            if not lines[-1].endswith("\n"):
                text.check_ending(previous + lines)
            yield _Frame(number, *parse(comment), (atoms, len(lines[0].split())), lines)
        except ValueError as error:
            raise DataError(f"frame {number}: {error}") from None
        number += 1
        line_number += 1 + atoms
        previous = lines


def _block(frames: list[_Frame]) -> Block:
    first = frames[0]
    stated = {
        key: np.fromiter((frame.stated[key] for frame in frames), object)
        for key in first.stated
        if key != "Properties"
    }
    if "pbc" in stated or "Lattice" in stated:
        # A lattice repeats unless ``pbc`` says otherwise.
        stated["pbc"] = np.array([_flags(str(frame.stated.get("pbc", "T"))) for frame in frames])
    with rows_located(lambda row: f"frame {first.number + row}"):
        columns = _columns(first)
        table = _table(frames, columns).reshape(len(frames), first.shape[0])
        numbers, masses = identify(table["species"][..., 0])
    vectors = {name: table[name].copy() for name in _names(columns, "f")}
    positions = vectors.pop("pos")
    # In this order, a column of atomic charges does not hide the molecule's charge.
    return Block(numbers, positions, masses | vectors | stated, first.layout.units)


def _columns(frame: _Frame) -> np.dtype:
    """Return the structured type of an atom line, with ``species`` and ``pos`` among its fields."""
    width = frame.shape[1]
    # No other dialect has a unit for forces.
    is_msa = FORCE in frame.layout.units
    if "Properties" in frame.stated:
        properties = str(frame.stated["Properties"])
    elif is_msa and width not in (4, 7):
        raise DataError(f"its atom lines have {width} columns, not 4, or 7 with the gradient")
    elif width < 4:
        raise DataError(f"its atom lines have {width} columns, not an element and x y z")
    elif width == 7:
        properties = f"species:S:1:pos:R:3:{'gradients' if is_msa else UNNAMED}:R:3"
    else:
        properties = f"species:S:1:pos:R:3:rest:S:{width - 4}"
    fields = properties.split(":")
    if len(fields) % 3 or not all(size.isdecimal() for size in fields[2::3]):
        raise DataError(f"Properties={properties} is not a list of name:type:columns")
    sizes = [int(size) for size in fields[2::3]]
    if sum(sizes) != width:
        raise DataError(f"its atom lines have {width} columns, but Properties has {sum(sizes)}")
    columns: dict[str, tuple[str, int]] = {}
    for name, kind, size in zip(fields[::3], fields[1::3], sizes, strict=True):
        if name.lower() in ("species", "z") and "species" not in columns:
            columns["species"] = "U8", size
        elif name.lower() in ("pos", "positions") and size == 3:
            columns["pos"] = "f8", size
        else:
            columns[name] = "f8" if kind.upper() in "RI" else "U8", size
    if not columns.get("species", ("", 0))[1] or columns.get("pos") != ("f8", 3):
        raise DataError("Properties lacks species:S:1 or pos:R:3")
    return np.dtype([(name, kind, (size,)) for name, (kind, size) in columns.items() if size])


def _names(columns: np.dtype, kinds: str) -> list[str]:
    """Return the names of the fields that hold floats ("f"), text ("U") or either."""
    return [name for name in columns.names or () if columns[name].base.kind in kinds]


def _table(frames: list[_Frame], columns: np.dtype) -> Values:
    """Return all atom lines as an array of the type ``columns``."""
    lines = list(chain.from_iterable(frame.lines for frame in frames))
    # For a few frames, reading fixed columns costs more than it saves.
    table = read_aligned(lines, columns) if len(frames) > 10 else None
    if table is not None:
        return table
    try:
        return np.loadtxt(lines, columns, comments=None).reshape(len(lines))
    except ValueError:
        tidied = row_by_row(lambda frame: _tidied(frame.lines, columns), frames)
        return np.loadtxt(chain.from_iterable(tidied), columns, comments=None)


def _tidied(lines: list[str], columns: np.dtype) -> list[str]:
    """Return a frame's atom lines with their numbers spelled plainly, or say what is wrong."""
    fields = [columns[name] for name in _names(columns, "fU")]
    kinds = "".join(field.base.kind * field.shape[0] for field in fields)
    tidied = []
    for words in map(str.split, lines):
        if len(words) != len(kinds):
            raise DataError("its atom lines differ in their number of columns: is it cut off?")
        pairs = zip(words, kinds, strict=True)
        tidied.append(" ".join(repr(text.number(w)) if kind == "f" else w for w, kind in pairs))
    return tidied


def read_aligned(lines: list[str], columns: np.dtype) -> Values | None:
    """Return what ``np.loadtxt`` would, or None unless the lines are a symbol and aligned decimals.

    Fortran programs and ASE write such lines. Their digits are summed for all lines at once, which
    is several times as fast as converting each number.
    """
    layout = re.fullmatch(r"( *\w\w?)((?: +-?\d*\.\d{1,15})+) *\n", lines[0], re.ASCII)
    content = np.frombuffer("".join(lines).encode(errors="replace"), np.uint8)
    is_grid = len(content) == len(lines) * len(lines[0])
    if not layout or not is_grid or _names(columns, "fU")[1:] != _names(columns, "f"):
        return None
    grid = np.ascontiguousarray(content.reshape(len(lines), -1).T)
    start = max(layout.end(1), 2)
    symbols = np.char.strip(np.ascontiguousarray(grid[:start].T).view(f"S{start}"))
    values = []
    for field in re.finditer(r"\.\d+", lines[0]):
        numbers = _decimals(grid[start : field.start()], grid[field.start() : field.end()])
        if numbers is None:
            return None
        values.append(numbers)
        start = field.end()
    if (grid[start:] > _SPACE).any() or (symbols == b"").any():
        return None
    table = np.empty(len(lines), [("species", "U8", (1,)), ("numbers", float, (len(values),))])
    table["species"] = symbols
    table["numbers"] = np.transpose(values)
    return table.view(columns)


def _decimals(before: Values, after: Values) -> Array | None:
    """Return the numbers whose characters (places, lines) lie before the point, and from it on.

    Up to 15 digits make an exact integer, so the quotient is the correctly rounded number.
    """
    blank = before == _SPACE
    minus = before == _MINUS
    digits = np.vstack([np.where(blank | minus, _ZERO, before), after[1:]]) - np.uint8(_ZERO)
    # Spaces come first, and at least one of them. Only the first other character may be a sign.
    in_order = len(before) and blank[0].all() and (blank[:-1] | ~(blank | minus)[1:]).all()
    if not in_order or digits.max() > 9 or digits[:-15].any() or (after[0] != _POINT).any():
        return None
    whole = np.zeros(digits.shape[1])
    for place in digits[-15:]:
        whole = 10 * whole + place
    return np.where(minus.any(axis=0), -whole, whole) / 10.0 ** (len(after) - 1)


@lru_cache(maxsize=8)
def _flags(pbc: str) -> Mask:
    """Return three flags from a text such as "T T F", or from one flag that stands for all."""
    return np.resize(np.array([word[0] in "Tt1" for word in re.findall(r"\w+", pbc)], bool), 3)


def _interpret_integers(blocks: list[Block]) -> None:
    """Whole numbers are no energies: one alone counts steps, and two are a charge and a spin.

    That holds only if all comments of the file are so. Among others, an energy can be whole.
    """
    bare = [block for block in blocks if FORCE in block.usual and "energy" in block.values]
    if all(word.isdecimal() for block in bare for word in block.values["energy"]):
        for block in bare:
            block.values["comment"] = block.values.pop("energy")
    pairs = [block for block in blocks if "integers" in block.values]
    for block in pairs:
        charges, multiplicities = np.array(list(map(str.split, block.values["integers"])), int).T
        if len(pairs) < len(blocks):
            block.values["energy"] = charges
        elif ((block.numbers.sum(axis=1) - charges + multiplicities) % 2).all():
            block.values |= {"charge": charges, "multiplicity": multiplicities}
