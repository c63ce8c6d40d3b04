"""The range of distances that the training data cover."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from types import SimpleNamespace
from typing import Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.frames import Frames
from deltapes.jit import kernel
from deltapes.molecule.elements import atom_name
from deltapes.molecule.geometry import (
    COINCIDENT,
    atom_pairs,
    check_positions,
    distances,
    pair_permutation,
)
from deltapes.molecule.molecule import Molecule

#: Counts the frames on which any guard has acted, so that a caller can tell whether one did.
tally = SimpleNamespace(count=0)


@dataclass(frozen=True, eq=False)
class Limits:
    """For each pair of atoms, the distances (Å) past which a geometry is far from the data.

    The distances themselves are watched, since a complex that is pulled apart can look ordinary
    in any variable that decays.
    """

    shortest: Array
    longest: Array

    @classmethod
    def from_frames(cls, molecule: Molecule, positions: Array) -> Self:
        """Return the range of each class of equivalent pairs, with a margin."""
        logs, classes = np.log(distances(positions)), molecule.pair_classes
        low, high = np.full((2, classes.max() + 1), [[np.inf], [-np.inf]])
        np.minimum.at(low, classes, logs.min(axis=0))
        np.maximum.at(high, classes, logs.max(axis=0))
        # Few frames show less of the range than there is.
        margin = np.clip(high - low, 0.05, 0.6) * (0.2 + 10 / max(len(positions), 10))
        return cls(np.exp(low - margin)[classes], np.exp(high + margin)[classes])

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

    def hold(self, positions: Array) -> bool:
        """Return whether one geometry lies within the limits."""
        return first_outside(positions[None], self.squares) < 0

    def fault(self, frames: Frames) -> str | None:
        """Describe the first frame outside the limits. Raise on NaN or atoms in one place."""
        if (frame := first_outside(frames.positions, self.squares)) < 0:
            return None
        if first_outside(frames.positions, no_limits(len(frames.numbers)).squares) >= 0:
            check_positions(frames.numbers, frames.positions)
        lengths = distances(frames.positions[frame])
        pair = np.argmax(np.maximum(self.shortest / lengths, lengths / self.longest))
        order = np.arange(len(frames.numbers)) if frames.orders is None else frames.orders[frame]
        first, second = (
            atom_name(frames.numbers[atom], order[atom]) for atom in atom_pairs(len(order))[pair]
        )
        if lengths[pair] < self.shortest[pair]:
            fault = f"closer than {self.shortest[pair]:.2f} Å"
        else:
            fault = f"more than {self.longest[pair]:.2f} Å apart"
        where = "" if frames.single else f"frame {frame}: "
        return f"{where}atoms {first} and {second} are {fault}, far outside the training data"


@cache
def no_limits(atoms: int) -> Limits:
    """Return limits that every geometry meets."""
    pairs = len(atom_pairs(atoms))
    return Limits(np.full(pairs, COINCIDENT), np.full(pairs, 1e150))


@kernel
def first_outside(positions: Array, squares: Array) -> int:
    """Return the first frame with a squared distance outside its limits or NaN, else −1."""
    for frame in range(len(positions)):
        x, pair, inside = positions[frame], 0, True
        for i in range(len(x)):
            for j in range(i + 1, len(x)):
                square = (
                    (x[i, 0] - x[j, 0]) ** 2 + (x[i, 1] - x[j, 1]) ** 2 + (x[i, 2] - x[j, 2]) ** 2
                )
                inside &= (square >= squares[pair, 0]) & (square <= squares[pair, 1])
                pair += 1
        if not inside:
            return frame
    return -1
