"""Finding the orbit sums of the highest score, without ever building a full basis.

It is a beam search: the candidates of each degree are products of a variable and one of the best
monomials of the degree below.
"""

from collections.abc import Callable, Sequence

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.basis.action import Action

#: A degree weighs so many products for each term that it may keep, within the next two numbers.
PRODUCTS_PER_TERM, FEWEST_PRODUCTS, MOST_PRODUCTS = 10, 20_000, 600_000
#: They have at most so many images, and are the likeliest of at most so many.
MOST_IMAGES, MOST_GUESSES = 20_000_000, 8_000_000
#: So many monomials are scored at a time, since each has hundreds of traits.
CHUNK = 10_000

#: Gives the importance of orbit sums, from their leading monomials and their sizes.
Score = Callable[[Indices, Indices], Array]


def best_leaders(
    action: Action,
    score: Score,
    quotas: Sequence[int],
    count: int,
    monomials: float = np.inf,
    *,
    only: Callable[[Indices], Mask] | None = None,
) -> Indices:
    """Return the leading monomials of the best orbit sums, by rising degree from the constant.

    Parameters
    ----------
    quotas : the most orbit sums of each degree from 1 on
    count, monomials : the most orbit sums, and the most monomials in them all
    only : tells from their leading monomials which orbit sums may be kept
    """
    quotas = quotas[: action.most_degree]
    variables = np.arange(len(action.odd))
    gains = _gains(variables, score)
    kept = np.full((1, len(quotas)), -1)
    scores = np.array([np.inf])
    sizes = np.array([1])
    products = variables[:, None]
    for degree, quota in enumerate(quotas, start=1):
        leaders, new_sizes, invariant = action.orbits(products)
        new_scores = scored(score, leaders, new_sizes)
        ranking = np.argsort(-new_scores, kind="stable")
        allowed = invariant if only is None else invariant & only(leaders)
        new = ranking[allowed[ranking]][:quota]
        filling = [(0, 0), (0, len(quotas) - degree)]
        kept = np.vstack([kept, np.pad(leaders[new], filling, constant_values=-1)])
        scores = np.append(scores, new_scores[new])
        sizes = np.append(sizes, new_sizes[new])
        if degree < len(quotas):
            wanted = np.clip(PRODUCTS_PER_TERM * quotas[degree], FEWEST_PRODUCTS, MOST_PRODUCTS)
            wanted = min(wanted, MOST_IMAGES // len(action.images))
            # A monomial that is no term by itself may still be a factor of one.
            parents = ranking[: min(wanted // 4, MOST_GUESSES // len(variables))]
            products = _likeliest_products(leaders[parents], new_scores[parents], gains, wanted)

    best = np.argsort(-scores, kind="stable")[:count]
    kept = kept[best[: max(np.searchsorted(sizes[best].cumsum(), monomials), 2)]]
    degrees = (kept >= 0).sum(axis=1)
    return kept[np.lexsort([*kept.T[::-1], degrees]), : degrees.max()]


def scored(score: Score, leaders: Indices, sizes: Indices) -> Array:
    cuts = range(CHUNK, len(leaders), CHUNK)
    return np.concatenate([*map(score, np.split(leaders, cuts), np.split(sizes, cuts))])


def _gains(variables: Indices, score: Score) -> Array:
    """Return (variables, variables): how the score of the first changes with the second on it."""
    couples = np.column_stack(np.triu_indices(len(variables)))
    first, second = couples.T
    scores = np.empty((len(variables),) * 2, np.float32)
    scores[first, second] = scores[second, first] = scored(score, couples, np.ones_like(first))
    scores -= score(variables[:, None], np.ones_like(variables))[:, None]
    return scores


def _likeliest_products(parents: Indices, scores: Array, gains: Array, count: int) -> Indices:
    """Return products of monomials and a variable, guessing from what it does to each factor."""
    most = gains[parents[:, 0]]
    total = most.copy()
    for factors in parents.T[1:]:
        np.maximum(most, gains[factors], out=most)
        total += gains[factors]
    # A variable has to suit one factor above all, and the others on average.
    guesses = (scores[:, None].astype(np.float32) + (most + total / parents.shape[1]) / 2).ravel()
    best = np.argpartition(-guesses, min(count, len(guesses) - 1))[:count]
    parent, variable = np.divmod(best, len(gains))
    return np.sort(np.column_stack([parents[parent], variable]))
