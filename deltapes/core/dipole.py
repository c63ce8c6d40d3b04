"""What gives a surface its dipole moment. The dipole is the sum of one or more such parts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.source.tracing import Code
from deltapes.core.batch import Batch
from deltapes.errors import DataError
from deltapes.storable import Storable

NO_DIPOLES = (
    "the model has no dipole surface. A fit makes one where its data have dipoles, "
    "such as those that label and learn compute"
)


@dataclass(frozen=True, eq=False, repr=False)
class Dipole(Storable, ABC):
    """One part of a dipole surface. Like a term, it is pure and immutable."""

    @abstractmethod
    def values(self, numbers: Indices, positions: Array) -> Array:
        """Return the dipoles (frames, 3) about the origin, e·Å."""

    def draws(self, numbers: Indices, positions: Array) -> Array:
        """Return (frames, draws, 3): random errors of the dipoles, whose squares sum to σ²."""
        return np.zeros((len(positions), 0, 3))

    def restored(self, order: Indices) -> "Dipole":
        """Return the part for frames whose ``positions[order]`` this one takes."""
        return self

    def prepared(self, batch: Batch) -> "Dipole":
        """Return a part for any molecule, set to the electronic state of a batch."""
        return self

    def export(self, code: Code, numbers: Indices, positions: Any, dipole: Any) -> None:
        """Write source code that adds the part to a dipole (3,)."""
        raise DataError(f"{self!r} cannot be exported as source code")


def total(parts: tuple[Dipole, ...], numbers: Indices, positions: Array) -> Array:
    """Return the sum (frames, 3) of a surface's parts."""
    return sum((part.values(numbers, positions) for part in parts), np.zeros((len(positions), 3)))
