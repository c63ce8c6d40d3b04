"""Selecting the orbit sums that matter most, without ever building a full basis.

A prior that is learned on some terms ranks all others without fitting them. It so proposes a pool
of several times as many as are wanted. Those are kept which the labels determine best, by MacKay's
γ: the share of a coefficient's prior variance that they remove.
"""

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.monomials import MOST_MONOMIALS, Basis, some_of
from deltapes.basis.search import best_leaders
from deltapes.fitting.linear.fit import LEARNING_ROWS
from deltapes.fitting.linear.polynomials import Polynomials
from deltapes.fitting.linear.posterior import determined
from deltapes.fitting.linear.traits import log_mean_squares

#: The prior is learned on pools of these sizes in turn, as far as they are below the last.
POOLS = 2500, 6000, 12_000
#: The last pool has so many terms for each that is kept, and is judged on so many rows for each.
CHOICE, ROWS_PER_TERM = 3, 0.8


def select(
    polynomials: Polynomials, pool: Basis, theta: Array, morse_range: float, degree: int, count: int
) -> tuple[Basis, Array]:
    """Return ``count`` terms up to a degree and their θ, given a first pool and its θ."""
    last = max(CHOICE * count, POOLS[0])
    for size in [*(size for size in POOLS[1:] if size < last), last]:
        ranking = _ranking(polynomials, pool, theta, morse_range)
        pool = proposed(polynomials, degree, size, ranking, int(pool.degrees.max()))
        steps = 6 if size <= POOLS[-1] else 3
        theta = polynomials.bayes(pool, morse_range).sample(LEARNING_ROWS).learn(theta, steps).theta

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

    def score(leaders: Indices, sizes: Indices) -> Array:
        prior = polynomials.prior(leaders, sizes)
        usual = prior.base + log_mean_squares(leaders, sizes)
        if ranking is None:
            return usual
        # A prior is too hopeful of each degree that it has not seen, by a factor of about e³.
        return usual + prior.traits @ ranking - 3 * max(leaders.shape[1] - seen, 0)

    action = polynomials.action
    # A large pool has at most 24 monomials for each term, and a small one no more than it.
    monomials = min(24 * max(count, POOLS[-1]), MOST_MONOMIALS)
    quotas = [count] * degree
    return action.sums(
        best_leaders(action, score, quotas, count, monomials, only=polynomials.admits)
    )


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
