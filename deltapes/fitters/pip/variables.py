"""The variables of a polynomial: Morse variables, centred and scaled."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.molecule import Molecule


@dataclass(frozen=True, eq=False)
class Variables:
    """``z = (exp(-r / λ) - mean) / deviation`` for each of some pairs of atoms.

    Equivalent pairs share their mean and deviation, so the polynomials in z span the same
    invariant functions as those in the bare Morse variables, and are far better conditioned.
    """

    pairs: Indices
    morse_range: float
    mean: Array
    deviation: Array

    @classmethod
    def from_frames(
        cls, molecule: Molecule, positions: Array, weights: Array, morse_range: float
    ) -> Self:
        """Return the variables of all pairs, scaled on weighted frames."""
        morse = np.exp(-distances(positions) / morse_range)
        mean, deviation = class_moments(morse, molecule.pair_classes, weights)
        return cls(atom_pairs(len(molecule.numbers)), morse_range, mean, deviation)


def class_moments(values: Array, classes: Indices, weights: Array) -> tuple[Array, Array]:
    """Return for each column of (frames, columns) the mean and the deviation of its class."""

    def average(array: Array) -> Array:
        sums = np.bincount(classes, np.average(array, axis=0, weights=weights))
        return (sums / np.bincount(classes))[classes]

    mean = average(values)
    # A distance that the data hold fixed must not be magnified without bound.
    return mean, np.maximum(np.sqrt(average((values - mean) ** 2)), 1e-3 * np.abs(mean) + 1e-12)
