"""The rounds and the final fit where the rows are many, with a core and a tail of terms.

``linear/tail.py`` solves such a fit. Here the terms are chosen for it. A fit with a long tail also
teaches a short one: its coefficients tell which terms to keep.
"""

import math
from dataclasses import replace

import numpy as np

from deltapes.arrays import Array
from deltapes.basis.monomials import Basis, joined
from deltapes.fitting.linear.climbing import stepped
from deltapes.fitting.linear.fit import Labels, Solution, median_ridge
from deltapes.fitting.linear.posterior import Primal
from deltapes.fitting.linear.tail import Tail
from deltapes.fitting.valence.growth import Budget, Growth, Rated
from deltapes.progress import progress

#: So many rounds refine the prior, with cores of so many terms, on at most so many frames.
ROUNDS, ROUND_CORE, ROUND_FRAMES = 3, 4000, 2000
#: A round's tail has at most so many terms, and its monomials times the frames are at most this.
ROUND_TAIL, TAIL_WORK = 60_000, 2e8
#: The best terms of a core keep this share of the next one's places.
KEPT = 0.8


def core_size(labels: Labels) -> int:
    """Return what 4e12 flops allow, up to 8,000. Summed by atom, no frame costs over 22 rows."""
    return min(int(math.sqrt(4e12 / np.minimum(labels.widths, 22).sum())), 8000)


def refined(growth: Growth, rated: Rated, theta: Array, wanted: int) -> tuple[Growth, Rated, Array]:
    """Go on choosing terms and learning θ on many frames, for a fit of so many terms."""
    labels = growth.polynomials.labels
    rows = max(ROUND_FRAMES * labels.widths.mean(), 5 * ROUND_CORE)
    growth = replace(growth, frames=labels.sample(rows))
    of_core = Budget(min(ROUND_CORE, 2 * wanted + 1000))
    of_tail = Budget(min(8 * wanted, ROUND_TAIL), TAIL_WORK / len(growth.frames))
    for _ in progress(range(ROUNDS), "choosing terms", unit="round"):
        core = rated.best(of_core).sums
        fit = _primal(growth, core, theta)
        weak = growth.candidates(core, fit, theta, of_tail.terms).best(of_tail)
        moments = _tail(growth, core, fit, weak, theta).moments()
        deviates = (moments.mean / np.sqrt(moments.variances))[len(core) - 1 :]
        rated = growth.rated(core, fit).sparing(KEPT * of_core.terms) + _shown(weak, deviates)
        theta = stepped(growth.bayes(joined(core, weak.sums)), moments, theta)
    return growth, rated, theta


def fit_with_tail(
    growth: Growth, rated: Rated, theta: Array, budget: Budget
) -> tuple[Basis, Basis, Solution]:
    """Return a core, the terms of it and its tail, and their solution on all frames."""
    labels = growth.polynomials.labels
    growth = replace(growth, frames=np.arange(len(labels.widths)))
    core = rated.best(Budget(core_size(labels), 0.8 * budget.monomials)).sums
    bayes = growth.bayes(core)
    theta = bayes.tempered(theta, len(core))
    fit = _primal(growth, core, theta)

    left = budget.beyond(core)
    weak = growth.candidates(core, fit, theta, max(left.terms, ROUND_TAIL))
    longest = weak.best(Budget(ROUND_TAIL, 8 * TAIL_WORK / len(growth.frames)))
    weak = max(weak.best(left), longest, key=lambda each: len(each.sums))
    while not left.holds(weak.sums):
        deviates = _tail(growth, core, fit, weak, theta).deviates()
        weak = _shown(weak, deviates).best(left.toward(weak.sums, 0.4))
    coefficients, uncertainty = _tail(growth, core, fit, weak, theta).solution(labels)
    ridge = median_ridge(fit, core.degrees == core.degrees.max())
    solution = Solution(coefficients, uncertainty, ridge, theta, bayes.noise_levels(theta))
    return core, joined(core, weak.sums), solution


def _shown(weak: Rated, deviates: Array) -> Rated:
    """Rate a tail by its fit, which tells terms that repeat each other apart, and counts double."""
    return replace(weak, shown=2 * deviates**2 * (1 + weak.expected))


def _primal(growth: Growth, core: Basis, theta: Array) -> Primal:
    bayes = growth.bayes(core)
    of_prior, of_noise = bayes.split(theta)
    return Primal(bayes.problem, bayes.prior(of_prior), bayes.rows(of_noise))


def _tail(growth: Growth, core: Basis, fit: Primal, weak: Rated, theta: Array) -> Tail:
    variances = growth.variances(weak.sums, theta)
    return Tail(fit, growth.design(core), growth.design(weak.sums), variances, weak.expected)
