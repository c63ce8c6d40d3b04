"""Two changes to a basis's factors that make a fitted polynomial quicker, and keep its values."""

import numpy as np
from scipy.sparse import csr_array

from deltapes.arrays import Indices
from deltapes.backends.simd import LANES
from deltapes.basis.factoring import Factors
from deltapes.basis.monomials import random_keys

#: So many of the commonest nodes are put beside their like.
CLUSTERED = 2000


def with_common_sums(found: Factors) -> Factors:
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
    # A sum is made as its first use has it, and each use keeps one product.
    is_step = is_summed & np.isin(group, examples)
    additions = np.column_stack([sums, np.zeros_like(sums), summed])
    is_kept = ~is_summed | np.isin(np.arange(len(terms)), leaders)
    products = np.column_stack([terms, shared, np.where(is_summed, sums, summed)])
    return Factors(np.vstack([steps, additions[is_step]]), products[is_kept], size + len(kinds))


def clustered(found: Factors, first: int) -> Factors:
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
