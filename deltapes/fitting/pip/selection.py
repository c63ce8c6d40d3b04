"""Selecting the orbit sums that matter most, without ever building a full basis.

A prior that is learned on some terms ranks all others without fitting them. It so proposes a pool
of several times as many as are wanted. Those are kept which the labels determine best.
"""

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.monomials import MOST_MONOMIALS, Basis, orbit_basis, some_of
from deltapes.errors import DataError
from deltapes.fitting.linear.posterior import determined
from deltapes.fitting.pip.candidates import best_leaders
from deltapes.fitting.pip.training import LEARNING_ROWS, Training
from deltapes.fitting.pip.traits import log_mean_squares
from deltapes.molecule.symmetry import elements, order

#: The prior is learned on pools of these sizes in turn, as far as they are below the last.
POOLS = 2500, 6000, 12_000
#: The last pool has so many terms for each that is kept, and is judged on so many rows for each.
CHOICE, ROWS_PER_TERM = 3, 0.8
#: A large pool has at most so many monomials for each term, and a small one no more than that.
MONOMIALS_PER_TERM = 24
#: A prior is too hopeful of each degree that it has not seen, by about this logarithm.
HOPE = 3.0
#: Selection goes through every element of the group.
LARGEST_GROUP = 2000


def select(
    training: Training, pool: Basis, theta: Array, morse_range: float, degree: int, count: int
) -> tuple[Basis, Array]:
    """Return ``count`` terms up to a degree and their θ, given a first pool and its θ."""
    last = max(CHOICE * count, POOLS[0])
    for size in [*(each for each in POOLS[1:] if each < last), last]:
        ranking = _ranking(training, pool, theta, morse_range)
        pool = proposed(training, degree, size, ranking, int(pool.degrees.max()))
        bayes = training.bayes(pool, morse_range).sample(LEARNING_ROWS)
        theta, _ = bayes.learn(theta, 6 if size <= POOLS[-1] else 3)
        del bayes
    parts, rows = [], max(LEARNING_ROWS, ROWS_PER_TERM * count)
    for terms in np.array_split(np.arange(1, len(pool)), len(pool) // POOLS[0] + 1):
        bayes = training.bayes(some_of(pool, terms), morse_range)
        of_prior, of_noise = bayes.split(bayes.tempered(theta, count))
        bayes = bayes.sample(rows)
        parts.append((bayes.problem, bayes.prior(of_prior)))
    shares = np.concatenate([each[1:] for each in determined(parts, bayes.rows(of_noise))])
    return some_of(pool, 1 + np.argsort(-shares)[: count - 1]), theta


def proposed(
    training: Training, degree: int, count: int, ranking: Array | None = None, seen: int = 0
) -> Basis:
    """Return the orbit sums that should matter most, by a ranking or else by the usual prior."""
    if (size := order(training.molecule.symmetry)) > LARGEST_GROUP:
        raise DataError(
            f"terms are selected for groups of up to {LARGEST_GROUP:,} permutations, and this "
            f"one has {size:,}: use GroupPIP, a smaller symmetry=, or a degree= without max_terms="
        )

    def score(leaders: Indices, sizes: Indices) -> Array:
        prior = training.prior(leaders, sizes)
        usual = prior.base + log_mean_squares(leaders, sizes)
        if ranking is None:
            return usual
        return usual + prior.traits @ ranking - HOPE * max(leaders.shape[1] - seen, 0)

    group = elements(training.molecule.pair_symmetry)
    monomials = min(MONOMIALS_PER_TERM * max(count, POOLS[-1]), MOST_MONOMIALS)
    return orbit_basis(best_leaders(group, score, degree, count, monomials), group)


def _ranking(training: Training, pool: Basis, theta: Array, morse_range: float) -> Array:
    """Return the weights of the traits that predict ``log(γ / (1 − γ))`` over a pool.

    They are θ, and a correction for how much of each term the others already express.
    """
    bayes = training.bayes(pool, morse_range).sample(LEARNING_ROWS)
    fit, traits = bayes.posterior(theta), bayes.prior.traits[1:]
    shares = fit.determined.clip(1e-12, 0.999)
    logs = np.log(shares / (1 - shares) / fit.variances) - log_mean_squares(
        pool.leaders, pool.sizes
    )
    ridged = traits.T @ traits + 3 * np.eye(traits.shape[1])
    return bayes.split(theta)[0] + np.linalg.solve(ridged, traits.T @ logs[1:])
