"""A function of M modes as a sum of cuts through n of them, and as an operator on oscillators.

``V ≈ Σ (−1)^(n − |T|) C(M − |T| − 1, n − |T|) V_T``, over all sets T of at most n modes, where V_T
has the other modes at zero. This is the n-mode representation of Carter, Culik and Bowman,
J. Chem. Phys. 107, 10458 (1997). Every grid holds q = 0, so the smaller cuts are slices of the
largest, and only those are sampled.
"""

import math
from itertools import combinations, product
from typing import NamedTuple

import numpy as np

from deltapes.analysis.anharmonic.oscillators import Basis
from deltapes.arrays import Array, Indices
from deltapes.backends.jit import borrowing
from deltapes.backends.simd import LANES, aligned, as_lanes, spread, total

#: A function has a symmetry that it keeps to within this share of its largest value.
SYMMETRIC = 1e-8
#: Past so many states, a cut's matrix is kept in single precision. That halves its memory and the
#: time of its products, and moves a low level by 1e-4 cm⁻¹ or less.
LARGE = 1500


class Block(NamedTuple):
    """A matrix among some of a cut's states, and their places (states, spectators) in the basis."""

    matrix: Array
    places: Indices

    def add_product(self, vectors: Array, total: Array) -> None:
        """Add to a total the product with vectors (basis, count)."""
        columns = vectors.take(self.places, axis=0).reshape(len(self.places), -1)
        images = self.matrix @ columns.astype(self.matrix.dtype, copy=False)
        total[self.places] += images.reshape(*self.places.shape, -1)

    def add_whole(self, total: Array) -> None:
        """Add the matrix to a total (basis, basis)."""
        total[self.places.T[:, :, None], self.places.T[:, None]] += self.matrix

    def add_diagonal(self, total: Array) -> None:
        """Add the diagonal to a total (basis,)."""
        total[self.places] += self.matrix.diagonal()[:, None]


def grid_size(quanta: int) -> int:
    """Return the odd number of Gauss–Hermite points for a mode that has up to so many quanta."""
    return 2 * (quanta // 2) + 3


class Cut:
    """One set of modes: its grid, its own oscillator products, and their places in the basis.

    Attributes
    ----------
    states : the products of the cut's modes alone
    nodes, waves : for each of its modes, the points and the oscillators of ``_quadrature``
    places : those (states, spectators) in the whole basis of the cut's states, beside each
        state of the other modes. Spectators that cost more leave room for fewer of the cut's states
    """

    def __init__(self, basis: Basis, modes: tuple[int, ...]) -> None:
        self.modes = list(modes)
        self.all_modes = len(basis.costs)
        self.states = Basis(basis.costs[self.modes], basis.budget)
        most_quanta = (basis.budget // self.states.costs).tolist()
        self.nodes, self.waves = zip(*map(_quadrature, most_quanta), strict=True)
        self.shape = tuple(map(len, self.nodes))
        keys = self.states.quanta @ basis.mode_keys[self.modes]
        is_spectator = ~basis.quanta[:, self.modes].any(axis=1)
        self.places = []
        for spent in np.unique(basis.spent[is_spectator]):
            spectators = basis.keys[is_spectator & (basis.spent == spent)]
            room = self.states.within(basis.budget - spent)
            self.places.append(basis.find(keys[:room, None] + spectators))

    def points(self) -> Array:
        """Return q (points, all modes) on the grid."""
        q = np.zeros((*self.shape, self.all_modes))
        q[..., self.modes] = np.stack(np.meshgrid(*self.nodes, indexing="ij"), -1)
        return q.reshape(-1, self.all_modes)

    def matrix(self, values: Array) -> list[Block]:
        """Return this cut's share of a function (points,), as an operator on the whole basis.

        The grid is summed one mode at a time. Each sum extends the states of the modes done so far,
        their parents, by the quanta of one more. The last sum has the mode with the most quanta,
        which leaves the others few states, and takes only states of one parity together.
        """
        share = self._share(values.reshape(self.shape))
        axes = np.argsort(np.negative(self.shape), kind="stable")
        part = _in_lanes(share.transpose(axes))[None, None]
        done = np.zeros(1, np.int64)
        for count in range(len(axes) - 1, 0, -1):
            extended = np.flatnonzero(~self.states.quanta[:, axes[:count]].any(axis=1))
            summed = _unset(len(extended), len(extended), *part.shape[2:-1])
            self._sum(part, done, extended, axes[count], summed)
            part = summed
            done = extended
        kind = np.float32 if len(self.states) > LARGE else np.float64
        blocks = []
        for states in self._of_like_parity(share):
            matrix = np.empty((len(states), len(states)), kind)
            self._sum(part, done, states, axes[0], matrix[:, :, None])
            for places in self.places:
                if size := np.searchsorted(states, len(places)):
                    blocks.append(Block(matrix[:size, :size], places[states[:size]]))
        return blocks

    def _sum(self, part: Array, done: Indices, extended: Indices, axis: int, summed: Array) -> None:
        quanta = self.states.quanta[extended, axis].astype(np.int64)
        keys = self.states.keys[extended] - quanta * self.states.mode_keys[axis]
        parents = np.searchsorted(done, self.states.find(keys))
        summed = summed.reshape(*summed.shape[:2], -1, summed.shape[-1])
        part = part.reshape(*part.shape[:2], summed.shape[2], -1, part.shape[-1])
        _integrate(part, parents, _in_lanes(self.waves[axis]), quanta, summed)

    def _of_like_parity(self, values: Array) -> list[Indices]:
        """Return the sets of states that a function on the grid joins.

        If it stays the same as some modes change their signs, it joins only states whose quanta in
        those modes are alike even or odd.
        """
        tolerance = SYMMETRIC * abs(values).max()
        classes = np.zeros(len(self.states), np.int64)
        for signs in product((0, 1), repeat=values.ndim):
            if abs(np.flip(values, tuple(np.flatnonzero(signs))) - values).max() <= tolerance:
                parities = self.states.quanta @ signs % 2
                classes = np.unique(2 * classes + parities, return_inverse=True)[1]
        return [np.flatnonzero(classes == each) for each in range(classes.max() + 1)]

    def expectations(self, values: Array, vectors: Array) -> Array:
        """Return this cut's share of ``⟨ψ|f|ψ⟩`` (levels, functions), from ψ² on the grid.

        The values of f are (points, functions), and the vectors (basis, levels). For many functions
        and few levels, that is far quicker than a matrix for each function.
        """
        density = np.zeros((vectors.shape[1], len(values)))
        for places in self.places:
            quanta = self.states.quanta[: len(places)]
            psi = np.zeros((*quanta.max(axis=0) + 1, places.shape[1], len(density)))
            psi[*quanta.T] = vectors[places]
            # Each product takes the first mode from its quanta to its grid, and puts that last.
            for waves in self.waves:
                psi = np.tensordot(psi, waves[: len(psi)], (0, 0))
            psi = psi.reshape(-1, *density.shape)
            density += np.einsum("slp,slp->lp", psi, psi)
        share = self._share(values.reshape(self.shape + values.shape[1:]))
        return density @ share.reshape(values.shape)

    def _share(self, values: Array) -> Array:
        """Add the smaller cuts, each shared evenly among all the largest ones that hold it."""
        spectators = self.all_modes - len(self.shape)
        if spectators == 0:
            return values
        share = np.zeros(values.shape)
        for at_zero in product((False, True), repeat=len(self.shape)):
            fixed = sum(at_zero)
            holders = math.comb(spectators + fixed, fixed)
            weight = (-1) ** fixed * math.comb(spectators + fixed - 1, fixed) / holders
            axes = zip(at_zero, self.shape, strict=True)
            share += weight * values[np.ix_(*([n // 2] if at else range(n) for at, n in axes))]
        return share


def all_cuts(basis: Basis, coupling: int) -> list[Cut]:
    """Return the cuts through every set of so many modes."""
    return [Cut(basis, modes) for modes in combinations(range(len(basis.costs)), coupling)]


def _quadrature(quanta: int) -> tuple[Array, Array]:
    """Return the points, and (quanta + 1, points) each oscillator times the root of the weight.

    They are the eigenvalues and eigenvectors of q (Golub and Welsch, Math. Comp. 23, 221, 1969).
    """
    nodes, vectors = np.linalg.eigh(np.diag(np.sqrt(np.arange(1, grid_size(quanta)) / 2), -1))
    return nodes, vectors[: quanta + 1]


def _unset(*shape: int) -> Array:
    """Return an array whose last axis is lengthened to whole lanes."""
    rows = math.prod(shape[:-1]) * math.ceil(shape[-1] / LANES)
    return aligned.py_func(rows).reshape(*shape[:-1], -1)


def _in_lanes(values: Array) -> Array:
    """Return a copy in which zeros fill the last axis to whole lanes."""
    filled = _unset(*values.shape)
    filled.fill(0.0)
    filled[..., : values.shape[-1]] = values
    return filled


@borrowing
def _integrate(part: Array, parents: Indices, waves: Array, quanta: Indices, summed: Array) -> None:
    """Sum (states, states, rows, columns, points) over the points, for states with one mode more.

    The sums' columns are the next grid's points, and zeros fill them to whole lanes. Only the lower
    triangle is read and written, until the last sum leaves one column.
    """
    rows, columns, points = part.shape[2:]
    for bra in range(len(parents)):
        left = as_lanes(waves[quanta[bra]])
        for ket in range(bra + 1):
            right = as_lanes(waves[quanta[ket]])
            pair = parents[bra], parents[ket]
            for row in range(rows):
                for column in range(columns):
                    values = as_lanes(part[max(pair), min(pair), row, column])
                    products = spread(0.0)
                    for k in range(points // LANES):
                        products += left[k] * right[k] * values[k]
                    summed[bra, ket, row, column] = total(products)
                for column in range(columns, summed.shape[3]):
                    summed[bra, ket, row, column] = 0.0
            if columns == 1:
                summed[ket, bra, 0, 0] = summed[bra, ket, 0, 0]
