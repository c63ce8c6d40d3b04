"""Labelled frames as a network sees them: standardised inputs, energies and slopes.

The inputs are invariant polynomials, which makes a PIP-NN (Jiang and Guo, J. Chem. Phys. 139,
054112, 2013), or the distances themselves.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.basis.design import design_matrix
from deltapes.basis.monomials import Basis
from deltapes.basis.variables import Variables, class_moments
from deltapes.data.dataset import Dataset
from deltapes.memory import require_memory
from deltapes.molecule.geometry import distances, internal_directions

#: In Morse variables, no standardised slope is larger than this. Those far up a wall would outweigh
#: all else, so their steps are shortened.
STEEPEST = 5.0


@dataclass(frozen=True, eq=False)
class Examples:
    """For each frame, a row of values and a row of slopes along each internal direction.

    Inputs and energies have zero mean and unit deviation. Slopes are per ``σ / √2`` of
    displacement, where σ is the deviation of the distances, so a diatomic's is d/d(r / σ).

    Attributes
    ----------
    inputs : (frames, 1 + directions, inputs)
    labels : (frames, 1 + directions)
    has_slopes : (frames, directions)
    weights : (frames,)
    means, deviations : (inputs,), of the inputs before they were standardised
    offset, scale : the same for the energies
    """

    inputs: Array
    labels: Array
    has_slopes: Mask
    weights: Array
    means: Array
    deviations: Array
    offset: float
    scale: float

    @classmethod
    def of(cls, data: Dataset, weights: Array, basis: Basis, variables: Variables) -> Self:
        """Return weighted frames, whose inputs are the terms of a basis without its constant."""
        rows = len(data) * (1 if data.forces is None else 3 * len(data.numbers) - 4)
        # While they are packed in lanes, the inputs exist three times over.
        advice = "lower the degree, or use fewer frames"
        require_memory(3 * 8 * rows * len(basis), "training this network", advice)
        directions = np.empty((len(data), 0, *data.shape[1:]))
        median = np.median(data.energies)
        labels = (data.energies - median)[:, None]
        if data.forces is not None:
            lengths = distances(data.positions)
            _, spreads = class_moments(lengths, np.arange(lengths.shape[1]), weights)
            directions = internal_directions(data.positions) * np.sqrt(np.mean(spreads**2) / 2)
            slopes = -np.einsum("fdak,fak->fd", directions, np.nan_to_num(data.forces))
            labels = np.hstack([labels, slopes])
        has_slopes = directions.any(axis=(2, 3)) & data.has_forces[:, None]

        inputs = design_matrix(basis, variables, data.positions, directions)[1:].transpose(1, 2, 0)
        means, deviations = class_moments(inputs[:, 0], np.arange(len(basis) - 1), weights)
        # The variables have unit size, so an input with less spread than this is constant.
        deviations = np.maximum(deviations, 1e-3)
        inputs[:, 0] -= means
        inputs /= deviations

        mean = np.average(labels[:, 0], weights=weights)
        labels[:, 0] -= mean
        squares = np.average(labels**2, axis=0, weights=weights)
        # Where the energies happen to agree, the slopes set the scale.
        scale = np.sqrt(max(squares[0], 1e-6 * squares.mean()))
        labels /= scale or 1
        if variables.transform.rate:
            shortening = STEEPEST / np.abs(labels[:, 1:]).max(axis=1, initial=STEEPEST)
            labels[:, 1:] *= shortening[:, None]
            inputs[:, 1:] *= shortening[:, None, None]
        return cls(inputs, labels, has_slopes, weights, means, deviations, median + mean, scale)

    def ordinary(self, frames: Indices) -> Indices:
        """Return the frames, less the tenths with the largest inputs and the largest labels.

        Those lie at the edge of the data, where the others cannot predict them.
        """
        sizes = np.abs(self.inputs[frames, 0]).max(axis=1), np.abs(self.labels[frames]).max(axis=1)
        return frames[np.all([size <= np.quantile(size, 0.9) for size in sizes], axis=0)]

    def in_raw_units(self, layers: list[Array]) -> tuple[Array, ...]:
        """Return layers that take the raw inputs, and give eV above the offset."""
        first, *middle, last = layers
        slopes = first[:, 1:] / self.deviations
        first = np.column_stack([first[:, 0] - slopes @ self.means, slopes])
        return first, *map(np.array, middle), last * self.scale
