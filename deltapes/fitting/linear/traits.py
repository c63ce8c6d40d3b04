"""The traits of an orbit sum, from which the size of its coefficient is learned.

They are those of its leading monomial: a row of variables that ends in −1. Terms with like traits
share what the labels say of them, which is automatic relevance determination (MacKay, 1994) with a
regression in place of a variance for each term. A new trait is one more entry of ``general`` in
``_describe``. It must be the same for all monomials of an orbit, and of about unit size. θ is never
stored, so no model file changes.
"""

from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import squareform
from scipy.special import gammaln, logsumexp

from deltapes.arrays import Array, Indices, Mask
from deltapes.basis.variables import class_moments
from deltapes.fitting.linear.noise import Variances
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import orbits

#: Each of these degrees, and each number of atoms that is one more, is a trait of its own.
LEVELS = np.arange(1, 9)


class Traits:
    """Describes monomials in the distances of one molecule, as some weighted frames show it.

    Few labels can neither learn much from the traits, nor rule out high powers that soar between
    them. As ``doubt`` goes from 0 to 1, the traits lose 85% of their weight, and the prior of
    degree d a factor of d!, so that its series converges everywhere.
    """

    def __init__(
        self, molecule: Molecule, positions: Array, weights: Array, doubt: float = 0.0
    ) -> None:
        self._doubt = doubt
        self._pairs = atom_pairs(len(molecule.numbers))
        self._classes = classes = molecule.pair_classes
        lengths, spreads = class_moments(distances(positions), classes, weights)
        self._lengths = squareform(np.log(lengths / lengths.min()))
        self._atoms = orbits(molecule.symmetry)
        # A pair's kind is its number of bonds apart, up to 5, and its number of hydrogens.
        hops = squareform(shortest_path(squareform(molecule.graphs.any(axis=0))), checks=False)
        hops = np.minimum(hops, 5)[np.unique(classes, return_index=True)[1]][classes]
        hydrogens = (molecule.numbers[self._pairs] == 1).sum(axis=1)
        kinds = np.unique(3 * hops + hydrogens, return_inverse=True)[1]
        # Kinds stand in for classes where those would make too many traits: the coarse labels
        # enter in products of two, and the fine ones singly.
        self._coarse = classes if classes.max() < 16 else kinds
        self._fine = classes if classes.max() < 200 else kinds
        measures = np.log([lengths, spreads])
        self._measures = (measures - measures.mean(axis=1, keepdims=True)).T

    def variances(self, leaders: Indices, sizes: Indices) -> Variances:
        """Return the prior of orbit sums of these sizes, for labels of unit spread."""
        base, traits = self._describe(leaders, sizes)
        # The constant is all but free.
        return Variances(np.where(leaders[:, 0] >= 0, base - self._total, 3.0), traits)

    @cached_property
    def _total(self) -> float:
        """The logarithm of the variance that the terms of degree 1 would have together."""
        sizes = np.bincount(self._classes)[self._classes]
        return logsumexp(self._describe(np.arange(len(sizes))[:, None], sizes)[0])

    def _describe(self, leaders: Indices, sizes: Indices) -> tuple[Array, Array]:
        """Return the usual log variances (terms,), and the traits (terms, traits)."""
        used = leaders >= 0
        repeats = _repeats(leaders)
        degrees = used.sum(axis=1)
        distinct = used & (repeats == 1)
        ends = self._pairs[np.where(used, leaders, leaders[:, :1])]
        touched = _counts(ends.reshape(len(ends), -1), 1, len(self._atoms)) > 0
        atoms = touched.sum(axis=1)
        spans = touched @ self._lengths * touched / (atoms[:, None] - 1)
        lengths, spreads = np.einsum("tdm,td->mt", self._measures[leaders], used)
        # Each trait comes with the value of θ that is usual for it.
        general = [
            (degrees - 2, -1),
            (atoms - 2, -0.3),
            (connected_parts(ends) - 1, 0),
            (distinct.sum(axis=1) - 1, 0),
            # The logarithm of the powers' factorials, as in a Taylor series.
            (np.log(repeats).sum(axis=1), -1),
            (np.log(sizes), -1.5),
            # How long the pairs are and how far they swing: for each power, and then once each.
            (lengths, -1.5),
            (spreads, 1.2),
            (np.einsum("td,td->t", self._measures[leaders, 0], distinct), 1),
            (np.einsum("td,td->t", self._measures[leaders, 1], distinct), 0),
            # How far each atom lies from the monomial's others: in all, and for the farthest.
            (spans.sum(axis=1), -2),
            (spans.max(axis=1), -2),
        ]
        base = sum(trait * usual for trait, usual in general)
        base += (1 - self._doubt) * gammaln(degrees + 1)
        # The terms of a degree share its variance. In a large molecule, only near pairs do.
        base -= degrees * np.log(min(len(self._pairs), 36))
        coarse = _counts(self._coarse[leaders], used, self._coarse.max() + 1)
        first, second = np.triu_indices(coarse.shape[1])
        columns = [
            *(trait for trait, _ in general),
            degrees[:, None] == LEVELS,
            atoms[:, None] == LEVELS + 1,
            touched @ np.equal.outer(self._atoms, np.unique(self._atoms)).astype(float) / 2,
            coarse[:, first] * coarse[:, second] / 8,
        ]
        for labels in [self._coarse] if self._coarse is self._fine else [self._coarse, self._fine]:
            columns += [_counts(labels[leaders], n, labels.max() + 1) / 2 for n in (used, distinct)]
        traits = np.column_stack(columns) * (degrees > 0)[:, None]
        traits *= 1 - 0.85 * self._doubt
        return base, np.column_stack([np.full(len(leaders), 3.0), traits])


def log_mean_squares(leaders: Indices, sizes: Indices) -> Array:
    """Return the logarithm of the mean square that orbit sums add to the terms of lower degree.

    That is the norm of a sum of Hermite polynomials, as if the variables were Gaussian.
    """
    return np.log(sizes) + np.log(_repeats(leaders)).sum(axis=1)


def _repeats(leaders: Indices) -> Indices:
    """Count the appearances 1, 2, … of each variable along its row; the filling counts 1."""
    repeats = np.ones(leaders.shape, dtype=np.int64)
    for slot in range(1, leaders.shape[1]):
        again = (leaders[:, slot] == leaders[:, slot - 1]) & (leaders[:, slot] >= 0)
        repeats[again, slot] = repeats[again, slot - 1] + 1
    return repeats


def _counts(labels: Indices, weights: Mask | int, size: int) -> Indices:
    """Return (rows, size): the sum of the weights of each label in each row."""
    places = labels + size * np.arange(len(labels))[:, None]
    weights = np.broadcast_to(weights, places.shape).ravel()
    return np.bincount(places.ravel(), weights, size * len(labels)).reshape(-1, size)


def connected_parts(ends: Indices) -> Indices:
    """Return the number of connected parts of graphs with the edges (graphs, edges, 2)."""
    parts = ends.copy()
    for edge in range(ends.shape[1]):
        keep, merged = parts[:, edge].T[..., None, None]
        parts = np.where(parts == merged, keep, parts)
    return 1 + np.count_nonzero(np.diff(np.sort(parts[:, :, 0]), axis=1), axis=1)
