"""From whatever a user passes as ``x`` to arrays in a potential's atom order."""

from collections.abc import Iterable
from typing import NamedTuple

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

Geometries = Atoms | Iterable[Atoms] | Dataset | ArrayLike


class Frames(NamedTuple):
    """Geometries in a potential's atom order.

    Attributes
    ----------
    numbers, positions : (atoms,) and contiguous float64 (frames, atoms, 3)
    orders : (frames, atoms), the caller's index of each atom; None if nothing was moved
    single : whether the caller passed one geometry
    """

    numbers: Indices
    positions: Array
    orders: Indices | None
    single: bool

    def restore(self, vectors: Array) -> Array:
        """Return per-atom vectors (frames, atoms, 3) in the caller's order."""
        return vectors if self.orders is None else restore(vectors, self.orders)


def as_frames(x: Geometries, molecule: Molecule | None) -> Frames:
    """Return the frames of ``x``. What carries elements is matched to the molecule."""
    if isinstance(x, np.ndarray) and x.dtype.kind != "O":
        return _from_array(x, molecule)
    if isinstance(x, Dataset):
        return _matched(x.numbers, x.positions, molecule, single=False)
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
            given, first = formula(atoms.numbers), formula(images[0].numbers)
            raise DataError(f"frame {frame} is {given}, but frame 0 is {first}")
    numbers = np.array([atoms.numbers for atoms in images], dtype=np.int64)
    positions = np.array([atoms.positions for atoms in images])
    return _matched(numbers, positions, molecule, single=isinstance(x, Atoms))


def in_order(data: Dataset, molecule: Molecule, *, strict: bool = True) -> Dataset:
    """Return a dataset with its atoms in a molecule's order."""
    try:
        orders = match(molecule, data.numbers, data.positions, strict=strict)
    except DataError as error:
        raise DataError(f"{data.source}: {error}") from None
    return data.replace(
        symbols=molecule.numbers,
        positions=reorder(data.positions, orders),
        forces=None if data.forces is None else reorder(data.forces, orders),
        masses=None if data.masses is None else data.masses[orders[0]],
    )


def _from_array(x: Array, molecule: Molecule | None) -> Frames:
    if molecule is None:
        raise DataError("this potential applies to any molecule: pass Atoms, not a bare array")
    positions, numbers = np.ascontiguousarray(x, np.float64), molecule.numbers
    if positions.shape == (len(numbers), 3):
        return Frames(numbers, positions[None], None, True)
    if positions.shape[1:] == (len(numbers), 3):
        return Frames(numbers, positions, None, False)
    raise DataError(
        f"positions of {formula(numbers)} have shape ({len(numbers)}, 3) or "
        f"(frames, {len(numbers)}, 3), not {positions.shape}"
    )


def _matched(numbers: Indices, positions: Array, molecule: Molecule | None, single: bool) -> Frames:
    if not np.isfinite(positions).all():
        check_positions(numbers, positions)
    if molecule is None:
        wanted = np.atleast_2d(numbers)[0]
        orders = np.broadcast_to(by_element(wanted, numbers), positions.shape[:2])
    else:
        wanted, orders = molecule.numbers, match(molecule, numbers, positions)
    if (orders == np.arange(len(wanted))).all():
        return Frames(wanted, np.ascontiguousarray(positions, np.float64), None, single)
    return Frames(wanted, reorder(positions, orders), orders, single)
