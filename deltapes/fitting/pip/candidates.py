"""The orbit sums that a prior expects to matter most, found without ever listing them all."""

import math
from collections.abc import Callable

import numpy as np

from deltapes.arrays import Array, Indices

#: Each degree weighs at most so many products of a lower term and a variable, and so many of
#: their images.
MOST_CANDIDATES, MOST_IMAGES = 400_000, 20_000_000
CHUNK = 10_000

#: Gives the importance of orbit sums, from their leading monomials and their sizes.
Score = Callable[[Indices, Indices], Array]


def best_leaders(group: Indices, score: Score, degree: int, count: int, monomials: int) -> Indices:
    """Return the leading monomials of the best orbit sums, by rising degree from the constant.

    The candidates of each degree are the best terms of the one below, times each variable.

    Parameters
    ----------
    group : (elements, variables), what every element does to the variables
    count, monomials : the most orbit sums, and the most monomials in them all
    """
    variables = group.shape[1]
    # A monomial's digits must fit in one integer.
    degree = min(degree, int(62 / math.log2(variables + 1)))
    most = max(min(MOST_CANDIDATES, MOST_IMAGES // len(group)) // variables, 1)
    kept, scores, sizes = np.full((1, degree), -1), np.array([np.inf]), np.array([1])
    parents = kept[:, :0]
    for power in range(1, degree + 1):
        products = np.column_stack(
            [parents.repeat(variables, axis=0), np.tile(np.arange(variables), len(parents))]
        )
        leaders, own_sizes = _orbits(np.sort(products), group)
        cuts = range(CHUNK, len(leaders), CHUNK)
        own = np.concatenate(list(map(score, np.split(leaders, cuts), np.split(own_sizes, cuts))))
        filled = np.pad(leaders, [(0, 0), (0, degree - power)], constant_values=-1)
        kept, scores, sizes = map(
            np.concatenate, [(kept, filled), (scores, own), (sizes, own_sizes)]
        )
        best = np.argsort(-scores, kind="stable")[:count]
        best = best[: max(np.searchsorted(sizes[best].cumsum(), monomials), 2)]
        kept, scores, sizes = kept[best], scores[best], sizes[best]
        if not len(parents := kept[kept[:, power - 1] >= 0, :power][:most]):
            break
    degrees = (kept >= 0).sum(axis=1)
    return kept[np.lexsort([*kept.T[::-1], degrees]), : degrees.max()]


def _orbits(monomials: Indices, group: Indices) -> tuple[Indices, Indices]:
    """Return the leaders of the orbits that hold these monomials, once each, and their sizes."""
    digits = group.shape[1] ** np.arange(monomials.shape[1])[::-1]
    monomials = monomials[np.unique(monomials @ digits, return_index=True)[1]]
    keys = np.array([np.sort(element[monomials]) @ digits for element in group])
    firsts, places = np.unique(keys.min(axis=0), return_index=True)
    sizes = len(group) // (keys[:, places] == firsts).sum(axis=0)
    return firsts[:, None] // digits % group.shape[1], sizes
