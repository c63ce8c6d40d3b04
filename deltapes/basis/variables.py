"""The variables of a polynomial: functions of the geometry, centred and scaled.

Every kernel takes them as a ``VariableTable``, and knows them only through the four functions
at the end: their values, their derivatives along directions, their forces and their curvatures.

Those four know two things: functions of a distance, and the unit vectors along bonds. They run on
floats, on lanes and in exported code, so they must not branch on the geometry. Angles and torsions
are polynomials in the unit vectors, and so are just the first steps of a basis's program.

Node 0 is 1, and the variables follow. Then come the scales of the angular variables, the unit
vectors, and what the steps make of those.
"""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import Vector, dot, flattened, pull, vector
from deltapes.backends.jit import kernel
from deltapes.backends.simd import Number, Numbers, exp
from deltapes.basis.monomials import in_order
from deltapes.molecule.geometry import atom_pairs
from deltapes.storable import Storable


@dataclass(frozen=True)
class Morse(Storable):
    """``y = exp(−r / λ)``, with λ the ``range`` in Å: one for all pairs, or one for each."""

    range: float | Array

    @property
    def rate(self) -> float | Array:
        """The k of ``exp(k·r)``, by which the kernels know a transform."""
        return -1 / self.range


@dataclass(frozen=True)
class Distance(Storable):
    """``y = r``."""

    range = rate = 0.0


class VariableTable(NamedTuple):
    """``z = scale · exp(rate · r) + shift`` if ``exponential``, else ``z = scale · r + shift``.

    Attributes
    ----------
    pairs, rates, scales, shifts : (pairs, 2), and (pairs,) each
    constants : the angular variables' shifts and then their scales, for the nodes after the pairs'
    arms : (arms, 3), two atoms, and the first of the nodes that hold the unit vector between them
    """

    pairs: Indices
    rates: Array
    scales: Array
    shifts: Array
    exponential: int
    constants: Array
    arms: Indices


class Layout(NamedTuple):
    """The nodes that the variables take, and how the angular ones are made of unit vectors.

    ``steps`` (steps, 3) are a program's ``(t, a, b)``, each after those that make its factors.
    """

    arms: Indices
    steps: Indices
    size: int


def _no_arms(count: int) -> Indices:
    return np.empty((0, count, 2), dtype=np.int64)


@dataclass(frozen=True, eq=False)
class Variables(Storable):
    """``z = (y − mean) / deviation``, for some pairs' ``y(r)``, and then for any angular y.

    Equivalent variables share their mean and deviation, so the polynomials in z span the same
    invariant functions as those in y, and are far better conditioned.

    Attributes
    ----------
    angles, torsions, triples : (variables, 2 or 3, 2), the atoms from and to which the unit vectors
        a, b and c point, for ``a·b``, for ``(a×b)·(b×c)`` and for ``(a×b)·c``
    gates : (variables,), the variable that a monomial takes for each one's first power, if another
    """

    pairs: Indices
    transform: Morse | Distance
    mean: Array
    deviation: Array
    angles: Indices = field(default_factory=partial(_no_arms, 2))
    torsions: Indices = field(default_factory=partial(_no_arms, 3))
    triples: Indices = field(default_factory=partial(_no_arms, 3))
    gates: Indices | None = None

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
        x = np.ascontiguousarray(positions, np.float64)
        return _nodes(self.table, self.layout.steps, self.layout.size, x)[:, 1 : 1 + len(self)]

    @property
    def is_valence(self) -> bool:
        """Whether some of them are angles."""
        return len(self) > len(self.pairs)

    @property
    def classes(self) -> Indices:
        """A number for each variable that a mirror leaves alone, which equivalent ones share."""
        scalings = np.column_stack([self.mean, self.deviation])[: len(self) - len(self.triples)]
        return np.unique(scalings, axis=0, return_inverse=True)[1].ravel()

    @property
    def morse_range(self) -> float:
        """The longest range of a Morse variable, Å; 0 without any."""
        ranges = np.broadcast_to(self.transform.range, len(self.pairs))
        return float(ranges.max() if self.gates is None else ranges[0])

    def equal(self, other: Self) -> bool:
        """Return whether others are the very same functions, in the same order."""
        tables: list[Any] = [(*each.table, each.layout.steps, each.gates) for each in (self, other)]
        return all(map(np.array_equal, *tables))

    def gated(self, monomials: Indices) -> Indices:
        """Return the variables that monomials (monomials, degree) multiply."""
        if self.gates is None:
            return monomials
        is_first = (np.diff(monomials, prepend=-1) != 0) & (monomials >= 0)
        return in_order(np.where(is_first, self.gates[monomials], monomials))

    @property
    def swings(self) -> Array:
        """About how far (Å) each distance of a Morse variable deviates."""
        sizes = np.where(self.mean > 0, self.mean, self.deviation)
        return self.transform.range * (self.deviation / sizes)[: len(self.pairs)]

    @cached_property
    def table(self) -> VariableTable:
        """What the kernels take."""
        rates = np.full(len(self.pairs), self.transform.rate)
        scales, angular_scales = np.split(1 / self.deviation, [len(rates)])
        shifts, angular_shifts = np.split(-self.mean / self.deviation, [len(rates)])
        return VariableTable(
            pairs=np.array(self.pairs, np.uint32, order="C"),
            rates=rates,
            scales=scales,
            shifts=shifts,
            exponential=int(rates.any()),
            constants=np.append(angular_shifts, angular_scales),
            arms=self.layout.arms,
        )

    @cached_property
    def layout(self) -> Layout:
        """The steps that give the angular variables. A reversed bond stands for a minus sign."""
        count = len(self) - len(self.pairs)
        size = 1 + len(self) + count
        arms = []
        steps = []

        def new_nodes(number: int) -> int:
            nonlocal size
            size += number
            return size - number

        @cache
        def unit(start: int, end: int) -> int:
            arms.append((start, end, new_nodes(3)))
            return arms[-1][2]

        @cache
        def cross(a: tuple[int, int], b: tuple[int, int]) -> int:
            product = new_nodes(3)
            for k, i, j in (0, 1, 2), (1, 2, 0), (2, 0, 1):
                steps.append((product + k, unit(*a) + i, unit(*b) + j))
                steps.append((product + k, unit(*a) + j, unit(*b[::-1]) + i))
            return product

        def bonds(table: Indices) -> list[list[tuple[int, int]]]:
            return [list(map(tuple, row)) for row in table.tolist()]

        factors = [(unit(*a), unit(*b)) for a, b in bonds(self.angles)]
        factors += [(cross(a, b), cross(b, c)) for a, b, c in bonds(self.torsions)]
        factors += [(cross(a, b), unit(*c)) for a, b, c in bonds(self.triples)]
        for node, (u, v) in enumerate(factors, start=1 + len(self.pairs)):
            y = new_nodes(1)
            steps += [(y, u + k, v + k) for k in range(3)]
            steps.append((node, node + count, y))
        return Layout(
            np.array(arms, np.uint32).reshape(-1, 3), np.array(steps, np.int64).reshape(-1, 3), size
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
def _nodes(table: VariableTable, steps: Indices, size: int, positions: Array) -> Array:
    x = flattened(positions)
    nodes = np.zeros((len(x), size))
    slopes = np.empty(size)
    for frame in range(len(x)):
        set_values(table, x[frame], nodes[frame], slopes)
        for s in range(len(steps)):
            nodes[frame, steps[s, 0]] += nodes[frame, steps[s, 1]] * nodes[frame, steps[s, 2]]
    return nodes


@kernel
def set_values(table: VariableTable, x: Numbers, nodes: Numbers, slopes: Numbers) -> None:
    """Fill zeroed nodes, and keep each pair's ``(dz/dr) / r`` and each arm's 1 / r as its slope."""
    pairs, rates, scales, shifts, exponential, constants, arms = table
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
    for n in range(len(constants)):
        nodes[1 + len(pairs) + n] += constants[n]
    for n in range(len(arms)):
        node = arms[n, 2]
        arm = vector(x, arms[n, 0], arms[n, 1])
        slopes[node] = 1.0 / np.sqrt(dot(arm, arm))
        for k in range(3):
            nodes[node + k] = slopes[node] * arm[k]


@kernel
def set_tangents(
    table: VariableTable, x: Numbers, slopes: Numbers, direction: Numbers, tangents: Numbers
) -> None:
    """Set the derivatives of the pairs' and the arms' nodes along a flat direction."""
    for v in range(len(table.pairs)):
        i, j = table.pairs[v, 0], table.pairs[v, 1]
        tangents[1 + v] = slopes[v] * dot(vector(x, i, j), vector(direction, i, j))
    for n in range(len(table.arms)):
        i, j, node = table.arms[n, 0], table.arms[n, 1], table.arms[n, 2]
        turn = _across(vector(x, i, j), slopes[node], vector(direction, i, j))
        for k in range(3):
            tangents[node + k] = slopes[node] * turn[k]


@kernel
def add_forces(
    table: VariableTable, x: Numbers, slopes: Numbers, adjoints: Numbers, forces: Numbers
) -> None:
    """Add ``−Σ adjoint · ∇node``, where an adjoint is the energy's derivative by its node."""
    for v in range(len(table.pairs)):
        i, j = table.pairs[v, 0], table.pairs[v, 1]
        pull(forces, i, j, adjoints[1 + v] * slopes[v], vector(x, i, j))
    for n in range(len(table.arms)):
        i, j, node = table.arms[n, 0], table.arms[n, 1], table.arms[n, 2]
        adjoint = adjoints[node], adjoints[node + 1], adjoints[node + 2]
        pull(forces, i, j, slopes[node], _across(vector(x, i, j), slopes[node], adjoint))


@kernel
def add_curvatures(
    table: VariableTable, x: Array, slopes: Array, adjoints: Array, hessian: Array
) -> None:
    """Add ``Σ adjoint · ∇²node``.

    A pair has ``z″ uuᵀ + z′ (1 − uuᵀ) / r``, with z″ = rate · z′. A unit vector u with the
    adjoints w has ``(w·u (3 uuᵀ − 1) − wuᵀ − uwᵀ) / r²``.
    """
    for v in range(len(table.pairs)):
        i, j = table.pairs[v, 0], table.pairs[v, 1]
        arm = vector(x, i, j)
        square = dot(arm, arm)
        across = adjoints[1 + v] * slopes[v]
        along = across * (table.rates[v] * np.sqrt(square) - 1) / square
        for a in range(3):
            for b in range(3):
                _add_entry(hessian, i, j, a, b, along * arm[a] * arm[b] + across * (a == b))
    for n in range(len(table.arms)):
        i, j, node = table.arms[n, 0], table.arms[n, 1], table.arms[n, 2]
        arm = vector(x, i, j)
        inverse = slopes[node]
        w = adjoints[node], adjoints[node + 1], adjoints[node + 2]
        for a in range(3):
            for b in range(3):
                entry = dot(w, arm) * (3 * inverse**2 * arm[a] * arm[b] - (a == b))
                entry -= w[a] * arm[b] + arm[a] * w[b]
                _add_entry(hessian, i, j, a, b, inverse**3 * entry)


@kernel
def _across(arm: Vector, inverse: Number, v: Vector) -> Vector:
    """Return the part of v that is perpendicular to an arm, given the inverse of its length."""
    along = inverse * inverse * dot(arm, v)
    return v[0] - along * arm[0], v[1] - along * arm[1], v[2] - along * arm[2]


@kernel
def _add_entry(hessian: Array, i: int, j: int, a: int, b: int, entry: float) -> None:
    """Add a second derivative by the components a and b of the vector between two atoms."""
    for atom, other in ((i, j), (j, i)):
        hessian[3 * atom + a, 3 * atom + b] += entry
        hessian[3 * atom + a, 3 * other + b] -= entry
