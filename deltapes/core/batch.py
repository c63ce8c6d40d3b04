"""From whatever a user passes as ``x`` to arrays in a potential's atom order."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from ase import Atoms
from numpy.typing import ArrayLike

from deltapes.arrays import Array, Indices
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.molecule.elements import formula
from deltapes.molecule.geometry import check_positions
from deltapes.molecule.matching import by_element, match, reorder, restore
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.state import UNSTATED, State, state_of

Geometries = Atoms | Iterable[Atoms] | Dataset | ArrayLike


@dataclass(slots=True)
class Batch:
    """Geometries in a potential's atom order.

    Attributes
    ----------
    numbers, positions : (atoms,) and contiguous float64 (frames, atoms, 3)
    orders : (frames, atoms), the caller's index of each atom; None if nothing was moved
    single : whether the caller passed one geometry
    state : the charge and spin that they state
    """

    numbers: Indices
    positions: Array
    orders: Indices | None
    single: bool
    state: State = UNSTATED

    def order(self, frame: int = 0) -> Indices:
        """Return the caller's index of each atom of one frame."""
        if self.orders is None:
            return np.arange(len(self.numbers))
        return self.orders[frame % len(self.orders)]

    def as_given(self, values: Array) -> Array:
        """Return values (frames, …) without their first axis, if the caller passed one geometry."""
        return values[0] if self.single else values

    def restore(self, vectors: Array) -> Array:
        """Return per-atom vectors (frames, atoms, 3) in the caller's order."""
        return vectors if self.orders is None else restore(vectors, self.orders)


def as_batch(x: Geometries, molecule: Molecule | None) -> Batch:
    """Return the frames of ``x``. What carries elements is matched to the molecule."""
    if isinstance(x, np.ndarray) and x.dtype.kind != "O":
        return _from_array(x, molecule)
    if isinstance(x, Dataset):
        return Batch(*_matched(x.numbers, x.positions, molecule), False, x.state)
    if isinstance(x, str) or not isinstance(x, Iterable):
        raise DataError(f"expected Atoms, a list of them, a Dataset or an array, not {x!r}")
    images: list = [x] if isinstance(x, Atoms) else list(x)
    if not images or not all(isinstance(atoms, Atoms) for atoms in images):
        return _from_array(np.asarray(images, dtype=float), molecule)
    for frame, atoms in enumerate(images):
        if atoms.pbc.any():
            raise DataError(
                f"frame {frame} is periodic; for a lone molecule, set atoms.pbc = False"
            )
        if len(atoms) != len(images[0]):
            first = formula(images[0].numbers)
            raise DataError(f"frame {frame} is {formula(atoms.numbers)}, but frame 0 is {first}")
    numbers = np.array([atoms.numbers for atoms in images], dtype=np.int64)
    positions = np.array([atoms.positions for atoms in images])
    return Batch(*_matched(numbers, positions, molecule), isinstance(x, Atoms), state_of(images))


def _from_array(x: Array, molecule: Molecule | None) -> Batch:
    if molecule is None:
        raise DataError("this potential applies to any molecule: pass Atoms, not a bare array")
    positions = np.ascontiguousarray(x, np.float64)
    numbers = molecule.numbers
    if positions.shape == (len(numbers), 3):
        return Batch(numbers, positions[None], None, True)
    if positions.shape[1:] == (len(numbers), 3):
        return Batch(numbers, positions, None, False)
    raise DataError(
        f"positions of {formula(numbers)} have shape ({len(numbers)}, 3) or "
        f"(frames, {len(numbers)}, 3), not {positions.shape}"
    )


def _matched(
    numbers: Indices, positions: Array, molecule: Molecule | None
) -> tuple[Indices, Array, Indices | None]:
    if not np.isfinite(positions).all():
        check_positions(numbers, positions)
    if molecule is None:
        wanted = np.atleast_2d(numbers)[0]
        orders = np.broadcast_to(by_element(wanted, numbers), positions.shape[:2])
    else:
        wanted = molecule.numbers
        orders = match(molecule, numbers, positions)
    if (orders == np.arange(len(wanted))).all():
        return wanted, np.ascontiguousarray(positions, np.float64), None
    return wanted, reorder(positions, orders), orders
