"""Means that alike terms share.

Each set of alike terms adds one column to a fit, their sum, whose coefficient has a variance of its
own. That is a hierarchical prior: what the labels say of one term, they say of its like. The
columns then fold back into the terms' coefficients, and cost the fitted surface nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from deltapes.arrays import Array, Indices
from deltapes.fitting.linear.noise import Variances
from deltapes.storable import Storable


@dataclass(frozen=True, eq=False)
class Sharing(Storable):
    """The sets of alike terms, under each of a few meanings of "alike".

    Attributes
    ----------
    sets : (meanings, terms), the set of each term, or −1 for one that has no like
    weights : (meanings, terms), its weight in the sum of that set
    """

    sets: Indices
    weights: Array

    @classmethod
    def of(cls, keys: Indices, log_scales: Array) -> Self:
        """Gather the terms of equal keys (meanings, terms).

        Alike terms have like coefficients before their variables are scaled. ``log_scales`` has
        the logarithm of what each term was divided by.
        """
        sets = np.full(keys.shape, -1)
        weights = np.empty(keys.shape)
        for meaning, row in enumerate(keys):
            _, places, counts = np.unique(row, return_inverse=True, return_counts=True)
            numbers = sets.max() + np.cumsum(counts > 1)
            sets[meaning] = np.where(counts > 1, numbers, -1)[places]
            means = np.bincount(places, log_scales) / counts
            weights[meaning] = np.exp(log_scales - means[places])
        return cls(sets, weights)

    @cached_property
    def matrix(self) -> sparse.csr_array:
        """The weights as (sets, terms)."""
        is_shared = self.sets >= 0
        places = self.sets[is_shared], np.nonzero(is_shared)[1]
        shape = self.sets.max() + 1, self.sets.shape[1]
        return sparse.csr_array((self.weights[is_shared], places), shape)

    @cached_property
    def means(self) -> sparse.csr_array:
        """What averages over each set's terms, (sets, terms)."""
        members = self.matrix.sign()
        return sparse.diags_array(1 / members.sum(axis=1)) @ members

    def among(self, terms: Indices) -> tuple[Self, Indices]:
        """Return the sharing of some terms alone, and the old numbers of its sets."""
        sets = self.sets[:, terms]
        kept = np.unique(sets[sets >= 0])
        renumbered = np.where(sets >= 0, np.searchsorted(kept, sets), -1)
        return type(self)(renumbered, self.weights[:, terms]), kept

    def with_sums(self, design: Array) -> Array:
        """Return a design (terms, frames, width), followed by the sets' columns."""
        sums = self.matrix @ design.reshape(len(design), -1)
        return np.concatenate([design, sums.reshape(len(sums), *design.shape[1:])])

    def folded(self, coefficients: Array) -> Array:
        """Turn coefficients (..., terms + sets) into the terms' alone."""
        of_terms, of_sets = np.split(coefficients, [self.sets.shape[1]], axis=-1)
        return of_terms + of_sets @ self.matrix

    def prior(self, of_terms: Variances, degrees: Indices) -> Variances:
        """Return the variances of the terms and then the sets.

        A set has the mean traits of its terms. Under each meaning there are four more: for a term
        that has a like, for a set, and for a set's size and degree.
        """
        means = self.means
        counts = np.diff(means.indptr)
        meanings = np.zeros((len(counts), len(self.sets)))
        meanings[self.sets[self.sets >= 0], np.nonzero(self.sets >= 0)[0]] = 1
        measures = np.ones(len(counts)), np.log(counts) / 2, means @ degrees / 2 - 1
        of_sets = np.hstack([meanings * measure[:, None] for measure in measures])
        traits = sparse.csr_array(of_terms.traits)
        blocks = [
            [traits, sparse.csr_array((self.sets >= 0).T * 1.0), None],
            [means @ traits, None, sparse.csr_array(of_sets)],
        ]
        base = np.append(of_terms.base, means @ of_terms.base)
        return Variances(base, sparse.block_array(blocks, format="csr"))
