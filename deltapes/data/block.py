"""The contract of a reader: frames as their file gives them, and where a fault lies.

A reader takes a file and the caller's ``Options``, and returns a list of ``Block``. It converts no
unit and chooses no key: ``labels.py`` does that in one way for all formats. Its errors give only
the cause, and ``located`` puts the file, the frame or the line in front.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from ase import Atoms
from ase.data import atomic_masses
from numpy.typing import NDArray

from deltapes.arrays import Array, Indices, Mask
from deltapes.data.quantities import Quantity
from deltapes.errors import DataError
from deltapes.molecule.elements import Elements, atomic_numbers, nuclei
from deltapes.molecule.state import values_of
from deltapes.units import ENERGY, LENGTH, Dimension

#: An array of whatever a file holds: numbers, words or flags.
Values = NDArray[Any]
#: The name of the unit of each dimension that is known.
Units = Mapping[Dimension, str | None]
ASE_UNITS: Units = {ENERGY: "eV", LENGTH: "Å"}

_Converted = TypeVar("_Converted")


class Options(NamedTuple):
    """What the caller of ``read`` says of a file.

    Attributes
    ----------
    names : the arguments that name keys and units, such as ``forces_key`` and ``energy_unit``
    gradients, symbols, isolated : as ``read`` takes them
    labelled : whether the file's own energies are wanted
    """

    names: dict[str, str | None]
    gradients: bool | None = None
    symbols: Elements | None = None
    isolated: bool = False
    labelled: bool = True

    def key(self, quantity: Quantity) -> str | None:
        """Return the key that the caller gives a quantity; "" leaves it out."""
        return self.names.get(quantity.key_argument)

    def unit(self, dimension: Dimension) -> str | None:
        """Return the unit that the caller names for a dimension."""
        return self.names.get(f"{dimension.name}_unit")


@dataclass
class Block:
    """Consecutive frames that have the same number of atoms, keys and units.

    Attributes
    ----------
    numbers : (frames, atoms)
    positions : (frames, atoms, 3), in the file's unit and atom order
    values : all else that the file says, under its own keys; the first axis is the frame.
        A periodic box is ``pbc`` (frames, 3) and ``Lattice``, the nine numbers of the cell
        vectors in turn, as an array or as text
    usual : the units that files of this format have, unless they or the caller say otherwise
    certain : the units that the values have whatever anyone says, as in a program's output
    gradients : whether the vectors are gradients, where the format leaves no doubt
    file, first : the file and the index in it of the first frame, for messages
    """

    numbers: Indices
    positions: Array
    values: dict[str, Values]
    usual: Units = field(default_factory=dict)
    certain: Units = field(default_factory=dict)
    gradients: bool | None = None
    file: str = "the list of atoms"
    first: int = 0

    def __len__(self) -> int:
        return len(self.positions)

    def runs(self, marks: Iterable[Any]) -> Iterator[tuple[Any, Self]]:
        """Split the frames, which have one mark each, where it changes. Yield it with each part."""
        start = 0
        for mark, frames in groupby(marks):
            rows = slice(start, start + len(list(frames)))
            part = replace(
                self,
                numbers=self.numbers[rows],
                positions=self.positions[rows],
                values={key: array[rows] for key, array in self.values.items()},
                first=self.first + start,
            )
            yield mark, part
            start = rows.stop

    def place(self, row: int = 0) -> str:
        """Return how a message names one of the frames."""
        return f"{self.file}: frame {self.first + row}"


def numbered(blocks: list[Block], file: str = Block.file) -> list[Block]:
    """Tell each block where it stands in its file."""
    first = 0
    for block in blocks:
        block.file = file
        block.first = first
        first += len(block)
    return blocks


def block_of_atoms(atoms: Atoms) -> Block:
    """Return one frame with all that ASE keeps in ``info``, in ``arrays`` and in the calculator."""
    labelled = getattr(atoms.calc, "atoms", None)
    if labelled is not None and not np.array_equal(labelled.positions, atoms.positions):
        raise DataError("its calculator holds the results of another geometry")
    values = values_of(atoms)
    if atoms.pbc.any():
        values |= {"pbc": atoms.pbc[None], "Lattice": atoms.cell.array[None]}
    return Block(atomic_numbers(atoms.numbers)[None], atoms.positions[None], values, ASE_UNITS)


def identify(symbols: Values) -> tuple[Indices, dict[str, Values]]:
    """Return the atomic numbers of symbols (frames, atoms), and ``masses`` if any is an isotope."""
    # Most files have one order of atoms, and then their first frame tells all.
    rows = symbols[:1] if (symbols == symbols[0]).all() else symbols
    names, which = np.unique(rows.astype(str), return_inverse=True)
    try:
        numbers, masses = nuclei(names)
    except DataError:
        row_by_row(nuclei, rows)  # This raises again, and names the row.
        raise
    which = which.reshape(rows.shape)
    are_standard = (masses == atomic_masses[numbers]).all()
    values = {} if are_standard else {"masses": np.broadcast_to(masses[which], symbols.shape)}
    return np.broadcast_to(numbers[which], symbols.shape), values


class RowError(DataError):
    """A fault in one row of an array, which is called a frame unless ``rows_located`` names it."""

    def __str__(self) -> str:
        row, problem = self.args
        return f"frame {row}: {problem}"


def require(holds: Mask | np.bool_, problem: str) -> None:
    """Raise for the first row of an array of conditions in which one does not hold."""
    if not holds.all():
        raise RowError(np.argwhere(~holds)[0, 0], problem)


def row_by_row(convert: Callable[[Any], _Converted], rows: Iterable[Any]) -> list[_Converted]:
    """Return each row converted, or raise for the first that cannot be."""
    converted = []
    for index, row in enumerate(rows):
        try:
            converted.append(convert(row))
        except ValueError as error:
            raise RowError(index, str(error)) from None
    return converted


@contextmanager
def rows_located(place: Callable[[int], str]) -> Iterator[None]:
    """Put the place of a faulty row in front of its fault. Any other fault is that of row 0."""
    try:
        yield
    except ValueError as error:
        row, problem = error.args if isinstance(error, RowError) else (0, error)
        raise DataError(f"{place(row)}: {problem}") from None


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the name of a file or a frame in front of what is wrong with it."""
    try:
        yield
    except ValueError as error:
        raise DataError(f"{place}: {error}") from None
    except OSError as error:
        raise DataError(f"{place}: {error.strerror or error}") from None
