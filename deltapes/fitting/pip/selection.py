"""Selecting the orbit sums that matter most, without ever building a full basis.

A prior that is learned on some terms ranks all others without fitting them. It so proposes a pool
of several times as many as are wanted. Those are kept which the labels determine best, by MacKay's
γ: the share of a coefficient's prior variance that they remove.
"""

import math
from collections.abc import Callable

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.monomials import MOST_MONOMIALS, Basis, orbit_basis, some_of
from deltapes.errors import DataError
from deltapes.fitting.linear.fit import LEARNING_ROWS
from deltapes.fitting.linear.polynomials import Polynomials
from deltapes.fitting.linear.posterior import determined
from deltapes.fitting.linear.traits import log_mean_squares
from deltapes.molecule.symmetry import elements, order

#: The prior is learned on pools of these sizes in turn, as far as they are below the last.
POOLS = 2500, 6000, 12_000
#: The last pool has so many terms for each that is kept, and is judged on so many rows for each.
CHOICE, ROWS_PER_TERM = 3, 0.8
#: Selection goes through every element of the group.
LARGEST_GROUP = 2000
#: Each degree weighs at most so many products of a lower term and a variable, and so many of
#: their images. They are scored so many at a time, since each has hundreds of traits.
MOST_CANDIDATES, MOST_IMAGES, CHUNK = 400_000, 20_000_000, 10_000

#: Gives the importance of orbit sums, from their leading monomials and their sizes.
Score = Callable[[Indices, Indices], Array]


def select(
    polynomials: Polynomials, pool: Basis, theta: Array, morse_range: float, degree: int, count: int
) -> tuple[Basis, Array]:
    """Return ``count`` terms up to a degree and their θ, given a first pool and its θ."""
    last = max(CHOICE * count, POOLS[0])
    for size in [*(size for size in POOLS[1:] if size < last), last]:
        ranking = _ranking(polynomials, pool, theta, morse_range)
        pool = proposed(polynomials, degree, size, ranking, int(pool.degrees.max()))
        steps = 6 if size <= POOLS[-1] else 3
        theta, _ = polynomials.bayes(pool, morse_range).sample(LEARNING_ROWS).learn(theta, steps)

    parts = []
    for terms in np.array_split(np.arange(1, len(pool)), len(pool) // POOLS[0] + 1):
        bayes = polynomials.bayes(some_of(pool, terms), morse_range)
        of_prior, of_noise = bayes.split(bayes.tempered(theta, count))
        bayes = bayes.sample(max(LEARNING_ROWS, ROWS_PER_TERM * count))
        parts.append((bayes.problem, bayes.prior(of_prior)))
    # Each part starts with the constant.
    shares = np.concatenate([part[1:] for part in determined(parts, bayes.rows(of_noise))])
    return some_of(pool, 1 + np.argsort(-shares)[: count - 1]), theta


def proposed(
    polynomials: Polynomials, degree: int, count: int, ranking: Array | None = None, seen: int = 0
) -> Basis:
    """Return the orbit sums that should matter most, by a ranking or else by the usual prior.

    ``seen`` is the highest degree of the terms from which the ranking was learned.
    """
    if (size := order(polynomials.molecule.symmetry)) > LARGEST_GROUP:
        raise DataError(
            f"terms are selected for groups of up to {LARGEST_GROUP:,} permutations, and this "
            f"one has {size:,}: use GroupPIP, a smaller symmetry=, or a degree= without max_terms="
        )

    def score(leaders: Indices, sizes: Indices) -> Array:
        prior = polynomials.prior(leaders, sizes)
        usual = prior.base + log_mean_squares(leaders, sizes)
        if ranking is None:
            return usual
        # A prior is too hopeful of each degree that it has not seen, by a factor of about e³.
        return usual + prior.traits @ ranking - 3 * max(leaders.shape[1] - seen, 0)

    group = elements(polynomials.molecule.pair_symmetry)
    # A large pool has at most 24 monomials for each term, and a small one no more than it.
    monomials = min(24 * max(count, POOLS[-1]), MOST_MONOMIALS)
    return orbit_basis(best_leaders(group, score, degree, count, monomials), group)


def _ranking(polynomials: Polynomials, pool: Basis, theta: Array, morse_range: float) -> Array:
    """Return the weights of the traits that predict ``log(γ / (1 − γ))`` over a pool.

    They are θ, and a correction for how much of each term the others already express.
    """
    bayes = polynomials.bayes(pool, morse_range).sample(LEARNING_ROWS)
    fit = bayes.posterior(theta)
    shares = fit.determined.clip(1e-12, 0.999)
    logs = np.log(shares / (1 - shares) / fit.variances)
    logs -= log_mean_squares(pool.leaders, pool.sizes)
    traits = bayes.prior.traits[1:]
    ridged = traits.T @ traits + 3 * np.eye(traits.shape[1])
    return bayes.split(theta)[0] + np.linalg.solve(ridged, traits.T @ logs[1:])


def best_leaders(group: Indices, score: Score, degree: int, count: int, monomials: int) -> Indices:
    """Return the leading monomials of the best orbit sums, by rising degree from the constant.

    It is a beam search: the candidates of each degree are the best terms of the one below, times
    each variable.

    Parameters
    ----------
    group : (elements, variables), what every element does to the variables
    count, monomials : the most orbit sums, and the most monomials in them all
    """
    variables = group.shape[1]
    # A monomial's digits must fit in one integer.
    degree = min(degree, int(62 / math.log2(variables + 1)))
    beam = max(min(MOST_CANDIDATES, MOST_IMAGES // len(group)) // variables, 1)
    kept = np.full((1, degree), -1)
    scores = np.array([np.inf])
    sizes = np.array([1])
    parents = kept[:, :0]
    for power in range(1, degree + 1):
        factors = np.tile(np.arange(variables), len(parents))
        products = np.column_stack([parents.repeat(variables, axis=0), factors])
        leaders, new_sizes = _orbits(np.sort(products), group)
        cuts = range(CHUNK, len(leaders), CHUNK)
        new_scores = map(score, np.split(leaders, cuts), np.split(new_sizes, cuts))
        kept = np.vstack([kept, np.pad(leaders, [(0, 0), (0, degree - power)], constant_values=-1)])
        scores = np.concatenate([scores, *new_scores])
        sizes = np.append(sizes, new_sizes)
        best = np.argsort(-scores, kind="stable")[:count]
        best = best[: max(np.searchsorted(sizes[best].cumsum(), monomials), 2)]
        kept, scores, sizes = kept[best], scores[best], sizes[best]
        parents = kept[kept[:, power - 1] >= 0, :power][:beam]
        if not len(parents):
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
