"""A function of M modes as a sum of cuts through n of them, and as an operator on oscillators.

``V ≈ Σ (−1)^(n − |T|) C(M − |T| − 1, n − |T|) V_T``, over all sets T of at most n modes, where V_T
has the other modes at zero. Every grid holds q = 0, so the smaller cuts are slices of the largest.
"""

import math
from itertools import combinations, product

import numpy as np

from deltapes.analysis.anharmonic.oscillators import States
from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel


def grid_size(quanta: int) -> int:
    """Return the odd number of Gauss–Hermite points for a mode that has up to so many quanta."""
    return 2 * (quanta // 2) + 3


class Cut:
    """One set of modes: its grid, its own oscillator products, and their places in the basis."""

    def __init__(self, states: States, modes: tuple[int, ...]) -> None:
        self.modes, self.total = list(modes), len(states.costs)
        self.own = own = States(states.costs[self.modes], states.budget)
        self.rules = [_quadrature(most) for most in (states.budget // own.costs).tolist()]
        self.shape = tuple(len(nodes) for nodes, _ in self.rules)
        # The quanta of the other modes leave room for only the first of the cut's own states.
        others, keys = (
            ~states.quanta[:, self.modes].any(axis=1),
            own.quanta @ states.units[self.modes],
        )
        self.places = [
            states.find(
                keys[: own.within(states.budget - spent), None]
                + states.keys[others & (states.spent == spent)]
            )
            for spent in np.unique(states.spent[others])
        ]

    def points(self) -> Array:
        """Return q (points, all modes) on the grid."""
        q = np.zeros((*self.shape, self.total))
        q[..., self.modes] = np.stack(np.meshgrid(*(x for x, _ in self.rules), indexing="ij"), -1)
        return q.reshape(-1, self.total)

    def matrix(self, values: Array) -> Array:
        """Return this cut's share of a function (points,), among its own states."""
        part: Array = self._share(values.reshape(self.shape)).reshape(1, 1, -1)
        own, before = self.own, np.zeros(1, np.int64)
        for axis in reversed(range(len(self.shape))):
            now = np.flatnonzero(~own.quanta[:, :axis].any(axis=1))
            quanta = own.quanta[now, axis].astype(np.int64)
            parents = np.searchsorted(before, own.find(own.keys[now] - quanta * own.units[axis]))
            part = part.reshape(*part.shape[:2], -1, self.shape[axis])
            part, before = _integrate(part, parents, self.rules[axis][1][quanta]), now
        return part[:, :, 0]

    def add_product(self, matrix: Array, vectors: Array, total: Array) -> None:
        """Add to a total the product of the cut's matrix with vectors (states, count)."""
        for places in self.places:
            size = len(places)
            block = matrix[:size, :size] @ vectors[places].reshape(size, -1)
            _add_rows(places.ravel(), block.reshape(places.size, -1), total)

    def add_diagonal(self, matrix: Array, total: Array) -> None:
        for places in self.places:
            total[places] += matrix.diagonal()[: len(places), None]

    def _share(self, values: Array) -> Array:
        """Add the smaller cuts, each shared evenly among all the largest ones that hold it."""
        order, share = values.ndim, values.copy()
        for fixed in product((False, True), repeat=order) if order < self.total else ():
            if missing := sum(fixed):
                rest = self.total - order + missing
                weight = (-1) ** missing * math.comb(rest - 1, missing) / math.comb(rest, missing)
                pairs = zip(fixed, self.shape, strict=True)
                share += weight * values[np.ix_(*([n // 2] if at else range(n) for at, n in pairs))]
        return share


def all_cuts(states: States, order: int) -> list[Cut]:
    return [Cut(states, modes) for modes in combinations(range(len(states.costs)), order)]


def _quadrature(quanta: int) -> tuple[Array, Array]:
    """Return the points, and (quanta + 1, points) each oscillator times the root of the weight."""
    nodes, vectors = np.linalg.eigh(np.diag(np.sqrt(np.arange(1, grid_size(quanta)) / 2), -1))
    return nodes, vectors[: quanta + 1]


@kernel
def _integrate(part: Array, parents: Indices, waves: Array) -> Array:
    """Sum (states, states, rest, points) over the last grid, for states with one mode more."""
    out, weights = np.empty((len(parents), len(parents), part.shape[2])), np.empty(part.shape[3])
    for a in range(len(parents)):
        for b in range(a + 1):
            for point in range(len(weights)):
                weights[point] = waves[a, point] * waves[b, point]
            for rest in range(part.shape[2]):
                total = 0.0
                for point in range(len(weights)):
                    total += part[parents[a], parents[b], rest, point] * weights[point]
                out[a, b, rest] = out[b, a, rest] = total
    return out


@kernel
def _add_rows(places: Indices, rows: Array, total: Array) -> None:
    for row in range(len(places)):
        for column in range(rows.shape[1]):
            total[places[row], column] += rows[row, column]
