"""A frame as its file gives it: what every format yields, before labels are chosen."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from ase import Atoms

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError
from deltapes.molecule.elements import atomic_numbers


class Units(NamedTuple):
    """Names of units; ``None`` where nothing says. Forces then take energy / length."""

    energy: str | None = None
    length: str | None = None
    force: str | None = None


ASE_UNITS = Units("eV", "Å")


@dataclass(slots=True)
class Frame:
    """One geometry in its file's units and atom order.

    Parameters
    ----------
    numbers : (atoms,)
    positions : (atoms, 3)
    values : everything else that the file says of this frame, under the file's own keys
    units : the format's units
    file, index : where the frame is, for messages
    """

    numbers: Indices
    positions: Array
    values: dict[str, Any]
    units: Units
    file: str = "the list of atoms"
    index: int = 0

    @property
    def place(self) -> str:
        return f"{self.file}: frame {self.index}"

    @classmethod
    def from_atoms(cls, atoms: Atoms) -> Self:
        """Gather what ASE keeps in ``info``, in ``arrays`` and in the calculator."""
        labelled = getattr(atoms.calc, "atoms", None)
        if labelled is not None and not np.array_equal(labelled.positions, atoms.positions):
            raise DataError("its calculator holds the results of another geometry")
        # The results, not get_forces(), which would zero the forces on fixed atoms.
        values = {**atoms.info, **atoms.arrays, **getattr(atoms.calc, "results", {})}
        del values["numbers"], values["positions"]
        if atoms.pbc.any():
            values["pbc"] = True
        if atoms.has("initial_charges"):
            values.setdefault("charge", round(atoms.get_initial_charges().sum()))
        if atoms.has("initial_magmoms"):
            unpaired = np.linalg.norm(atoms.get_initial_magnetic_moments().sum(axis=0))
            values.setdefault("multiplicity", round(unpaired) + 1)
        return cls(atomic_numbers(atoms.numbers), atoms.positions, values, ASE_UNITS)


def frames_of(images: Iterable[Atoms]) -> list[Frame]:
    """Return the frames of ASE ``Atoms``."""
    frames = []
    for index, atoms in enumerate(images):
        with located(f"frame {index}"):
            frames.append(Frame.from_atoms(atoms))
        frames[-1].index = index
    return frames


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put the name of a file or a frame in front of what is wrong with it."""
    try:
        yield
    except ValueError as error:
        raise DataError(f"{place}: {error}") from None
    except OSError as error:
        raise DataError(f"{place}: {error.strerror or error}") from None
