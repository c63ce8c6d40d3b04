"""Terms as sums of products of two nodes, with as few nodes and products as are quick to find.

A *word* is a product of letters, as an ascending row that ends in −1. Its letters are variables,
or else orbit sums. Each word is cut in two, and each part in its turn, down to single letters. A
word's key is the sum of random keys of its letters, so the key of a part needs no sorting.
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from deltapes.arrays import Indices, Mask
from deltapes.basis.monomials import Basis, in_order, random_keys
from deltapes.basis.variables import Variables

#: In so many rounds the words agree on their parts, with an ever sharper preference for the best.
ROUNDS = 5


class Factors(NamedTuple):
    """Node 0 is 1, the variables' own nodes follow, and then those that the steps make.

    Attributes
    ----------
    steps : (steps, 3), the t, a and b of each ``node[t] += node[a] * node[b]``
    products : (products, 3), a term and two nodes. Each term is the sum of its products
    """

    steps: Indices
    products: Indices
    size: int


def factored(basis: Basis, variables: Variables, effort: int) -> Factors:
    """Return the factors of a basis, after trying about so many cuts."""
    count = len(variables)
    monomials = variables.gated(basis.monomials)
    degrees = np.ones(count + basis.orbit.max() + 2, np.int64)
    degrees[count + basis.orbit] = (monomials >= 0).sum(axis=1)
    degrees[-1] = 0
    nodes = _Nodes(degrees, count, variables.layout.size, effort)

    # An orbit sum that is a factor of other terms becomes a letter, and so a node.
    letters = np.setdiff1d(basis.terms[(basis.terms >= 0).sum(axis=1) > 1], -1)
    terms, words = _words(basis, monomials, letters, count)
    in_letter = np.isin(basis.orbit, letters)
    pairs, steps = nodes.grown(np.vstack([words, monomials[in_letter]]))
    of_terms, of_letters = np.split(pairs, [len(words)])
    sums = np.column_stack([nodes.keys[count + basis.orbit[in_letter]], of_letters])
    steps = np.vstack([variables.layout.steps, nodes.numbers(steps), nodes.numbers(sums)])
    return Factors(steps, np.column_stack([terms, nodes.numbers(of_terms)]), nodes.size)


def _words(
    basis: Basis, monomials: Indices, letters: Indices, variables: int
) -> tuple[Indices, Indices]:
    """Return the term of each word, and the words. Letters of sums are numbered after variables.

    A term is one word of orbit sums, or else has a word for each of its monomials.
    """
    is_sum = ((basis.terms >= 0).sum(axis=1) == 1) & ~np.isin(basis.terms[:, 0], letters)
    factors = basis.terms[~is_sum, : monomials.shape[1]]
    products = np.full((len(factors), monomials.shape[1]), -1)
    products[:, : factors.shape[1]] = np.where(factors >= 0, variables + factors, -1)
    term_of = np.full(basis.orbit.max() + 1, -1)
    term_of[basis.terms[is_sum, 0]] = np.flatnonzero(is_sum)
    in_sum = term_of[basis.orbit] >= 0
    terms = np.append(np.flatnonzero(~is_sum), term_of[basis.orbit[in_sum]])
    return terms, np.vstack([products, monomials[in_sum]])


class _Nodes:
    """The words that have become nodes.

    Attributes
    ----------
    degrees, keys : (letters + 1,), those of each letter, and zeros for the filling
    """

    def __init__(self, degrees: Indices, variables: int, first: int, effort: int) -> None:
        self.degrees = degrees
        self.keys = np.append(random_keys(len(degrees) - 1), 0)
        self._variables = variables
        self._gap = first - 1 - variables
        self._effort = effort
        self._known = np.append(0, self.keys[:variables])

    def grown(self, words: Indices) -> tuple[Indices, Indices]:
        """Cut words down to letters. Return their parts' keys, and the steps that make those."""
        parts = self._cut(words)
        pairs = self.keys[parts].sum(axis=2)
        steps = [np.empty((0, 3), np.int64)]
        while len(parts):
            parts = parts.reshape(-1, words.shape[1])
            keys, places = np.unique(self.keys[parts].sum(axis=1), return_index=True)
            is_new = ~np.isin(keys, self._known)
            self._known = np.append(self._known, keys[is_new])
            made = in_order(parts[places[is_new]])
            is_product = (made >= 0).sum(axis=1) > 1
            parts = self._cut(made[is_product])
            steps.append(np.column_stack([keys[is_new][is_product], self.keys[parts].sum(axis=2)]))
        return pairs, np.vstack(steps)

    def numbers(self, keys: Indices) -> Indices:
        """Return the node of each key. Those that the variables keep come before the words'."""
        order = np.argsort(self._known)
        places = order[np.searchsorted(self._known, keys, sorter=order)]
        return places + (places > self._variables) * self._gap

    @property
    def size(self) -> int:
        return len(self._known) + self._gap

    def _cut(self, words: Indices) -> Indices:
        """Return the two parts (words, 2, letters) of words, with gaps where the other's are."""
        # Products of sums are cut in the middle, which leaves a full basis densest.
        running = self.degrees[words].cumsum(axis=1)
        is_left = (running <= running[:, -1:] // 2) | (np.arange(words.shape[1]) == 0)
        free = (words[:, 0] < self._variables) & (running[:, -1] > 2)
        if self._effort > 2 * free.sum() > 0:
            is_left[free] = self._commonest(words[free])
        return np.where(np.stack([is_left, ~is_left], axis=1), words[:, None], -1)

    def _commonest(self, words: Indices) -> Mask:
        """Return the cuts whose parts serve the most other words, which share their cost."""
        lengths = (words >= 0).sum(axis=1)
        order = np.argsort(lengths, kind="stable")
        keys = self.keys[words[order]]
        # Words of one length have the same cuts. The arrays below run over all cuts of all words.
        found, kinds = np.unique(lengths[order], return_inverse=True)
        cuts = [_cuts(length, words.shape[1])[: self._effort // len(words)] for length in found]
        firsts = np.cumsum([0, *map(len, cuts)])
        lefts = np.concatenate([keys[kinds == n] @ own.T for n, own in enumerate(cuts)], axis=None)
        counts = np.diff(firsts)[kinds]
        starts = counts.cumsum() - counts
        rights = keys.sum(axis=1).repeat(counts) - lefts

        distinct, parts = np.unique(np.append(lefts, rights), return_inverse=True)
        is_wanted = ~np.isin(distinct, self._known)
        # Each word spreads its vote over its cuts, and a part is cheap if it has many votes.
        shares = 1 / counts.repeat(counts)
        for sharpness in range(2, 2 + ROUNDS):
            prices = (is_wanted + 0.1) / (np.bincount(parts, np.tile(shares, 2)) + 1e-9)
            shares = prices[parts].reshape(2, -1).sum(axis=0) ** -sharpness
            shares /= np.add.reduceat(shares, starts).repeat(counts)
        is_best = shares == np.maximum.reduceat(shares, starts).repeat(counts)
        best = np.flatnonzero(is_best)
        choices = best[np.searchsorted(best, starts)] - starts
        return np.vstack(cuts)[firsts[kinds] + choices][np.argsort(order)]


@cache
def _cuts(length: int, width: int) -> Mask:
    """Return (cuts, width): the ways to take about half of a word, adjacent letters first."""
    sizes = [size for size in (length // 2, length // 2 - 1) if size]
    taken = [tuple(range(n, n + size)) for size in sizes for n in range(length - size + 1)]
    if length <= 7:
        taken += [places for size in sizes for places in combinations(range(length), size)]
    masks = [np.isin(np.arange(width), places) for places in taken]
    # A cut and its mirror image are one.
    return np.array(list({tuple(mask[:length] ^ mask[0]): mask for mask in masks}.values()))
