"""The range of distances that the training data cover."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.molecule.elements import atom_name
from deltapes.molecule.geometry import (
    COINCIDENT,
    atom_pairs,
    check_positions,
    distances,
    pair_permutation,
)
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.neighbours import first_outside
from deltapes.storable import Storable

#: The longest distance whose square is a number.
ENDLESS = 1e150
#: Up to so many atoms, trying all pairs is the quickest check of a geometry.
FEW_ATOMS = 100


@dataclass(frozen=True, eq=False)
class Limits(Storable):
    """For each pair of atoms, the distances (Å) past which a geometry is far from the data.

    The distances themselves count, since a complex that is pulled apart can look ordinary in any
    variable that decays.
    """

    shortest: Array
    longest: Array

    @classmethod
    def from_frames(cls, classes: Indices, positions: Array) -> Self:
        """Return the range of each class of equivalent pairs, with a margin."""
        logs = np.log(distances(positions))
        low, high = np.full((2, classes.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(low, classes, logs.min(axis=0))
        np.maximum.at(high, classes, logs.max(axis=0))
        # The margin is a fifth of the logarithm's range, and more if few frames show less of it.
        margin = np.clip(high - low, 0.05, 0.6) * (0.2 + 10 / max(len(positions), 10))
        return cls(np.exp(low - margin)[classes], np.exp(high + margin)[classes])

    @classmethod
    def of(cls, molecule: Molecule, positions: Array) -> Self:
        """Return the range of a molecule's frames. Pairs that part may go on parting."""
        limits = cls.from_frames(molecule.pair_classes, positions)
        if molecule.parting is None:
            return limits
        return cls(limits.shortest, np.where(molecule.parting, ENDLESS, limits.longest))

    @classmethod
    def common(cls, many: Iterable[Self | None]) -> Self | None:
        """Return what lies within all of several limits."""
        ends = np.array([(each.shortest, each.longest) for each in many if each is not None])
        return cls(ends[:, 0].max(axis=0), ends[:, 1].min(axis=0)) if len(ends) else None

    @classmethod
    def widest(cls, many: Iterable[Self | None]) -> Self | None:
        """Return what lies within any of several limits."""
        ends = np.array([(each.shortest, each.longest) for each in many if each is not None])
        return cls(ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)) if len(ends) else None

    def restored(self, order: Indices) -> Self:
        """Return the limits of frames whose ``positions[order]`` these limits describe."""
        pairs = pair_permutation(np.argsort(order))
        return type(self)(self.shortest[pairs], self.longest[pairs])

    @cached_property
    def squares(self) -> Array:
        return np.column_stack([self.shortest, self.longest]) ** 2

    def first_outside(self, positions: Array) -> int:
        """Return the first frame that has a distance outside the limits or NaN, or else −1."""
        return first_outside(positions, self.squares)

    def describe(self, numbers: Indices, x: Array, order: Indices) -> str:
        """Name the pair that lies farthest outside, by the atoms' indices in ``order``."""
        lengths = distances(x)
        pair = np.argmax(np.maximum(self.shortest / lengths, lengths / self.longest))
        names = " and ".join(atom_name(numbers[i], order[i]) for i in atom_pairs(len(x))[pair])
        how = f"more than {self.longest[pair]:.2f} Å apart"
        if lengths[pair] < self.shortest[pair]:
            how = f"closer than {self.shortest[pair]:.2f} Å"
        return f"atoms {names} are {how}, far outside the training data"


def require_geometries(numbers: Indices, positions: Array) -> None:
    """Raise on NaN or on atoms in one place."""
    if len(numbers) > FEW_ATOMS or unlimited(len(numbers)).first_outside(positions) >= 0:
        check_positions(numbers, positions)


@cache
def unlimited(atoms: int) -> Limits:
    """Return the limits that hold any geometry."""
    return Limits(*np.full((2, len(atom_pairs(atoms))), [[COINCIDENT], [ENDLESS]]))
