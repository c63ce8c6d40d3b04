"""The variables of a polynomial: functions of the geometry, centred and scaled.

Every kernel takes them as a ``VariableTable``, and knows them only through the four functions
at the end: their values, their derivatives along directions, their forces and their curvatures.

A new kind of variable, such as an angle, adds its fields to ``Variables``, with defaults for older
files. It adds its arrays to the table, and a loop over them to each of the four functions. Those
run on floats, on lanes and in exported code, so they must not branch on the geometry. The kernels
keep one slope for each variable, and take it that a translation changes none. A basis needs only to
know how the symmetry permutes the variables, as ``Molecule.pair_symmetry`` tells it for pairs.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import dot, flattened, pull, vector
from deltapes.backends.jit import kernel
from deltapes.backends.simd import Numbers, exp
from deltapes.molecule.geometry import atom_pairs
from deltapes.storable import Storable


@dataclass(frozen=True)
class Morse(Storable):
    """``y = exp(−r / λ)``, with λ the ``range`` in Å: one for all pairs, or one for each."""

    range: float

    @property
    def rate(self) -> float:
        """The k of ``exp(k·r)``, by which the kernels know a transform."""
        return -1 / self.range


@dataclass(frozen=True)
class Distance(Storable):
    """``y = r``."""

    range = rate = 0.0


class VariableTable(NamedTuple):
    """``z = scale · exp(rate · r) + shift`` if ``exponential``, else ``z = scale · r + shift``.

    ``pairs`` is (variables, 2), and the other arrays are (variables,).
    """

    pairs: Indices
    rates: Array
    scales: Array
    shifts: Array
    exponential: bool


@dataclass(frozen=True, eq=False)
class Variables(Storable):
    """``z = (y(r) − mean) / deviation`` for each of some pairs of atoms.

    Equivalent pairs share their mean and deviation, so the polynomials in z span the same
    invariant functions as those in y, and are far better conditioned.
    """

    pairs: Indices
    transform: Morse | Distance
    mean: Array
    deviation: Array

    @classmethod
    def from_frames(
        cls, classes: Indices, positions: Array, weights: Array, transform: Morse | Distance
    ) -> Self:
        """Return the variables of all pairs, scaled on weighted frames, alike within a class."""
        pairs = atom_pairs(positions.shape[1])
        unscaled = cls(pairs, transform, np.zeros(len(pairs)), np.ones(len(pairs)))
        mean, deviation = class_moments(unscaled(positions), classes, weights)
        return replace(unscaled, mean=mean, deviation=deviation)

    def __len__(self) -> int:
        return len(self.mean)

    def __call__(self, positions: Array) -> Array:
        """Return z (frames, variables)."""
        return _of_frames(self.table, np.ascontiguousarray(positions, np.float64), len(self))

    @property
    def classes(self) -> Indices:
        """A number for each variable, which equivalent ones share."""
        return np.unique(self.mean, return_inverse=True)[1]

    @property
    def morse_range(self) -> float:
        """The longest range of a Morse variable, Å; 0 without any."""
        return float(np.max(self.transform.range))

    @cached_property
    def table(self) -> VariableTable:
        """What the kernels take."""
        rates = np.full(len(self.pairs), self.transform.rate)
        return VariableTable(
            pairs=np.array(self.pairs, np.uint32, order="C"),
            rates=rates,
            scales=1 / self.deviation,
            shifts=-self.mean / self.deviation,
            exponential=bool(rates.any()),
        )


def class_moments(values: Array, classes: Indices, weights: Array) -> tuple[Array, Array]:
    """Return for each column of (frames, columns) the mean and the deviation of its class."""
    mean = class_means(np.average(values, axis=0, weights=weights), classes)
    variance = class_means(np.average((values - mean) ** 2, axis=0, weights=weights), classes)
    # A distance that the data hold fixed must not be magnified without bound.
    return mean, np.maximum(np.sqrt(variance), 1e-3 * np.abs(mean) + 1e-12)


def class_means(values: Array, classes: Indices) -> Array:
    """Return for each value the mean of those in its class."""
    return (np.bincount(classes, values) / np.bincount(classes))[classes]


@kernel
def _of_frames(table: VariableTable, positions: Array, count: int) -> Array:
    x = flattened(positions)
    nodes = np.empty((len(x), 1 + count))
    slopes = np.empty(count)
    for frame in range(len(x)):
        set_values(table, x[frame], nodes[frame], slopes)
    return nodes[:, 1:]


@kernel
def set_values(table: VariableTable, x: Numbers, nodes: Numbers, slopes: Numbers) -> None:
    """Set node 1 + v to the variable v, and keep its ``(dz/dr) / r`` for the functions below."""
    pairs, rates, scales, shifts, exponential = table
    for v in range(len(pairs)):
        arm = vector(x, pairs[v, 0], pairs[v, 1])
        slopes[v] = dot(arm, arm)
    # As a loop of its own, this is vectorised for a single geometry too.
    for v in range(len(pairs)):
        r = np.sqrt(slopes[v])
        if exponential:
            y = scales[v] * exp(rates[v] * r)
            slopes[v] = rates[v] * y / r
        else:
            y = scales[v] * r
            slopes[v] = scales[v] / r
        nodes[1 + v] = y + shifts[v]


@kernel
def set_tangents(
    table: VariableTable, x: Array, slopes: Array, direction: Numbers, tangents: Numbers
) -> None:
    """Set the tangent 1 + v to the derivative of the variable v along a flat direction."""
    for v in range(len(table.pairs)):
        i, j = table.pairs[v, 0], table.pairs[v, 1]
        tangents[1 + v] = slopes[v] * dot(vector(x, i, j), vector(direction, i, j))


@kernel
def add_forces(
    table: VariableTable, x: Numbers, slopes: Numbers, adjoints: Numbers, forces: Numbers
) -> None:
    """Add ``−Σ adjoint · ∇z``, where the adjoint 1 + v is the energy's derivative by z."""
    for v in range(len(table.pairs)):
        i, j = table.pairs[v, 0], table.pairs[v, 1]
        pull(forces, i, j, adjoints[1 + v] * slopes[v], vector(x, i, j))


@kernel
def add_curvatures(
    table: VariableTable, x: Array, slopes: Array, adjoints: Array, hessian: Array
) -> None:
    """Add ``Σ adjoint · ∇²z``. A pair has ``z″ uuᵀ + z′ (1 − uuᵀ) / r``, with z″ = rate · z′."""
    for v in range(len(table.pairs)):
        i, j = table.pairs[v, 0], table.pairs[v, 1]
        arm = vector(x, i, j)
        square = dot(arm, arm)
        across = adjoints[1 + v] * slopes[v]
        along = across * (table.rates[v] * np.sqrt(square) - 1) / square
        for a in range(3):
            for b in range(3):
                entry = along * arm[a] * arm[b] + across * (a == b)
                for atom, other in ((i, j), (j, i)):
                    hessian[3 * atom + a, 3 * atom + b] += entry
                    hessian[3 * atom + a, 3 * other + b] -= entry
