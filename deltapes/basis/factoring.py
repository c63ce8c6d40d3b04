"""Terms as sums of products of two nodes, with as few nodes and products as are quick to find.

A *word* is a product of letters, as an ascending row that ends in −1. Its letters are variables,
or else orbit sums. Each word is cut in two, and each part in its turn, down to single letters. A
word's key is the sum of random keys of its letters, so the key of a part needs no sorting.
"""

from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from deltapes.arrays import Indices, Mask
from deltapes.backends.simd import LANES
from deltapes.basis.monomials import Basis, in_order, random_keys
from deltapes.basis.variables import Variables

#: In so many rounds the words agree on their parts, with an ever sharper preference for the best.
ROUNDS = 5
#: So many of the commonest nodes are put beside their like.
CLUSTERED = 2000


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
    factors = (basis.terms >= 0).sum(axis=1)
    # An orbit sum that is a factor of other terms becomes a letter, and so a node.
    letters = np.setdiff1d(basis.terms[factors > 1], -1)
    spelled = np.flatnonzero((factors != 1) | np.isin(basis.terms[:, 0], letters))
    of_sums = np.full((len(spelled), monomials.shape[1]), -1)
    rows = basis.terms[spelled, : monomials.shape[1]]
    of_sums[:, : rows.shape[1]] = np.where(rows >= 0, count + rows, -1)
    plain = np.setdiff1d(np.arange(len(basis)), spelled)
    term_of = np.full(basis.orbit.max() + 1, -1)
    term_of[basis.terms[plain, 0]] = plain
    is_term = term_of[basis.orbit] >= 0
    is_letter = np.isin(basis.orbit, letters)

    degrees = np.ones(count + len(term_of) + 1, np.int64)
    degrees[count + basis.orbit] = (monomials >= 0).sum(axis=1)
    degrees[-1] = 0
    nodes = _Nodes(degrees, count, variables.layout.size, effort)
    words = np.vstack([of_sums, monomials[is_term], monomials[is_letter]])
    pairs, steps = nodes.grown(words)
    terms = np.append(spelled, term_of[basis.orbit[is_term]])
    sums = nodes.keys[count + basis.orbit[is_letter]]
    steps = np.vstack([steps, np.column_stack([sums, pairs[len(terms) :]])])

    products = np.column_stack([terms, nodes.numbers(pairs[: len(terms)])])
    steps = np.vstack([variables.layout.steps, nodes.numbers(steps)])
    found = Factors(steps, products, nodes.size)
    return _clustered(_with_common_sums(found), variables.layout.size) if effort else found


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
        """Return the node of each key. The variables keep some nodes between theirs and the words."""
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
        cuts = [_cuts(n, words.shape[1])[: self._effort // len(words)] for n in np.unique(lengths)]
        groups = np.split(keys, np.bincount(lengths)[np.unique(lengths)].cumsum()[:-1])
        firsts = np.cumsum([0, *map(len, cuts)])
        lefts = np.concatenate([g @ c.T for g, c in zip(groups, cuts, strict=True)], axis=None)
        kinds = np.searchsorted(np.unique(lengths), lengths[order])
        counts = np.diff(firsts)[kinds]
        starts = counts.cumsum() - counts
        rights = keys.sum(axis=1).repeat(counts) - lefts

        distinct, parts = np.unique(np.append(lefts, rights), return_inverse=True)
        is_wanted = ~np.isin(distinct, self._known)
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


def _with_common_sums(found: Factors) -> Factors:
    """Where a term has ``a·b + a·c``, take ``a·(b + c)``, if other terms need that sum too."""
    steps, products, size = found
    terms, first, second = products.T
    beside_first, beside_second = (_groups(terms * size + nodes)[2] for nodes in (first, second))
    shared, summed = np.where(beside_first >= beside_second, [first, second], [second, first])
    leaders, group, members = _groups(terms * size + shared)
    keys = np.zeros(len(leaders), np.int64)
    np.add.at(keys, group, random_keys(size)[summed])
    examples, kind, uses = _groups(keys)
    # A member of a sum costs about two products, and so does the sum's node.
    is_summed = uses[group] * (members - 1) > 2 * members + 2
    kinds, nodes = np.unique(kind[group[is_summed]], return_inverse=True)
    sums = np.zeros(len(terms), np.int64)
    sums[is_summed] = size + nodes
    is_step = is_summed & np.isin(group, examples)
    additions = np.column_stack([sums, np.zeros_like(sums), summed])
    is_kept = ~is_summed | np.isin(np.arange(len(terms)), leaders)
    products = np.column_stack([terms, shared, np.where(is_summed, sums, summed)])
    products[~is_summed] = found.products[~is_summed]
    return Factors(np.vstack([steps, additions[is_step]]), products[is_kept], size + len(kinds))


def _clustered(found: Factors, first: int) -> Factors:
    """Number the nodes from the ``first`` on, so that neighbours meet the same others in products.

    Those products then make dense tiles. The commonest nodes come first, and stay in the cache.
    """
    _, a, b = found.products.T
    ones = np.ones(2 * len(a), np.float32)
    meets = csr_array((ones, (np.append(a, b), np.append(b, a))), (found.size, found.size))
    uses = np.diff(meets.indptr)
    ranked = first + np.argsort(-uses[first:], kind="stable")
    common = ranked[:CLUSTERED]
    # A node suits another by the partners that they share, less a part of all that it has.
    suits = (meets[common] @ meets[common].T).toarray() - 0.3 * uses[common]
    is_free = np.ones(len(common), dtype=bool)
    chosen: list[int] = []
    scores = np.zeros(len(common))
    for node in range(first, first + len(common)):
        if node % LANES == 0:
            scores[:] = 0
        chosen.append(int(np.argmax(np.where(is_free, scores, -np.inf))))
        is_free[chosen[-1]] = False
        scores += suits[chosen[-1]]
    numbers = np.argsort(np.concatenate([np.arange(first), common[chosen], ranked[CLUSTERED:]]))
    products = np.column_stack([found.products[:, 0], numbers[a], numbers[b]])
    return Factors(numbers[found.steps], products, found.size)


def _groups(keys: Indices) -> tuple[Indices, Indices, Indices]:
    """Return the first item of each group of equal keys, and each item's group and its size."""
    _, firsts, groups, sizes = np.unique(keys, True, True, True)
    return firsts, groups, sizes[groups]
