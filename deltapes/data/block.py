"""Frames as their file gives them: what every format yields, before labels are chosen."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from ase import Atoms

from deltapes.arrays import Array, Indices, Mask
from deltapes.errors import DataError
from deltapes.molecule.elements import Elements, atomic_numbers
from deltapes.molecule.state import values_of


class Units(NamedTuple):
    """Names of units; ``None`` where nothing says."""

    energy: str | None = None
    length: str | None = None
    force: str | None = None
    dipole: str | None = None

    def or_else(self, other: "Units") -> "Units":
        """Return these units, with the other's wherever these say nothing."""
        return Units(*(own or usual for own, usual in zip(self, other, strict=True)))


ASE_UNITS = Units("eV", "Å")


class Options(NamedTuple):
    """What the caller of ``read`` says of a file."""

    units: Units = Units()
    gradients: bool | None = None
    energy_key: str | None = None
    forces_key: str | None = None
    symbols: Elements | None = None
    isolated: bool = False
    #: Whether the file's own energies are wanted.
    labelled: bool = True
    dipoles_key: str | None = None


@dataclass
class Block:
    """Consecutive frames that have the same number of atoms, keys and units.

    Parameters
    ----------
    numbers : (frames, atoms)
    positions : (frames, atoms, 3), in the file's unit and atom order
    values : all else that the file says, under its own keys; the first axis is the frame
    usual : the units that files of this format have, unless they or the caller say otherwise
    certain : the units that the values have whatever anyone says, as in a program's output
    gradients : whether the vectors are gradients, where the format leaves no doubt
    file, indices : where the frames are, for messages
    """

    numbers: Indices
    positions: Array
    values: dict[str, Any]
    usual: Units = field(default_factory=Units)
    certain: Units = field(default_factory=Units)
    gradients: bool | None = None
    file: str = "the list of atoms"
    indices: range = range(0)

    @classmethod
    def from_atoms(cls, atoms: Atoms) -> Self:
        """Gather what ASE keeps in ``info``, in ``arrays`` and in the calculator."""
        labelled = getattr(atoms.calc, "atoms", None)
        if labelled is not None and not np.array_equal(labelled.positions, atoms.positions):
            raise DataError("its calculator holds the results of another geometry")
        values = values_of(atoms)
        if atoms.pbc.any():
            values |= {"pbc": atoms.pbc[None], "Lattice": atoms.cell.array[None]}
        return cls(atomic_numbers(atoms.numbers)[None], atoms.positions[None], values, ASE_UNITS)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, rows: slice) -> Self:
        return replace(
            self,
            numbers=self.numbers[rows],
            positions=self.positions[rows],
            values={key: array[rows] for key, array in self.values.items()},
            indices=self.indices[rows],
        )

    def place(self, row: int = 0) -> str:
        return f"{self.file}: frame {self.indices[row]}"

    def require(self, holds: Mask | np.bool_, problem: str) -> None:
        """Raise, naming the first frame for which something does not hold."""
        if not holds.all():
            raise DataError(f"{self.place(int(np.argmin(holds)))}: {problem}")


def numbered(blocks: list[Block], file: str | None = None) -> list[Block]:
    """Tell each block where it stands in its file."""
    start = 0
    for block in blocks:
        block.file, block.indices = file or block.file, range(start, start + len(block))
        start += len(block)
    return blocks


def blocks_of(images: Iterable[Atoms]) -> list[Block]:
    """Return the frames of ASE ``Atoms``."""
    blocks = []
    for index, atoms in enumerate(images):
        with located(f"frame {index}"):
            blocks.append(Block.from_atoms(atoms))
    return numbered(blocks)


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the name of a file or a frame in front of what is wrong with it."""
    try:
        yield
    except ValueError as error:
        raise DataError(f"{place}: {error}") from None
    except OSError as error:
        raise DataError(f"{place}: {error.strerror or error}") from None
