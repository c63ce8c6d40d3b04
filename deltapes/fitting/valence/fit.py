"""A whole fit in valence variables, from a first pool of terms to their coefficients.

The pool grows in rounds, on few enough rows for the dual form. If those are all the rows, it is
then fitted as it is. With more, the rounds go on with a core and a tail (``tailed.py``).
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array
from deltapes.basis.monomials import Basis
from deltapes.fitting.linear.climbing import Climbed, climb
from deltapes.fitting.linear.fit import Solution, audit_first, fit_linear
from deltapes.fitting.linear.posterior import require_room_for
from deltapes.fitting.valence.growth import FIRST_SHARES, Budget, Growth, Rated
from deltapes.fitting.valence.polynomials import FEW_ROWS, ValencePolynomials
from deltapes.fitting.valence.tailed import core_size, fit_with_tail, refined
from deltapes.memory import require_memory
from deltapes.progress import progress
from deltapes.units import BOHR

#: The ranges (Å) that are tried, uphill from the second.
MORSE_RANGES = BOHR * np.array([2, 3, 4.5, 7])
#: The fewest and the most terms of the first pool.
FIRST_POOL = 3000, 6000
#: Pools grow on so many rows, and to so many terms unless a fit of few rows is to have more.
POOL_ROWS, POOL_TERMS = 3000, 12_000
#: The steps that learn the prior on the first pool, and on each later one.
FIRST_STEPS, LATER_STEPS = 15, 6
#: The best terms of a pool keep this share of the next one's places.
KEPT = 0.4
#: Choosing terms fits the labels too. Counted as this share of the fit, it explains by how much
#: new frames err more than those left out: 1.1 to 1.4 times, on 25 and 50 frames of ethanol.
TUNED = 0.2
#: The most monomials of a default surface, and of a default correction.
SURFACE_MONOMIALS, CORRECTION_MONOMIALS = 80_000, 40_000


class Fitted(NamedTuple):
    """The terms of a fit, those of them that have a prior of their own, λ, and the solution."""

    sums: Basis
    core: Basis
    morse_range: float
    solution: Solution


def default_budget(rows: int, *, is_correction: bool) -> Budget:
    """Return sixteen terms for each row, within what keeps the fit and the surface quick."""
    terms = int(np.clip(16 * rows, 3000, 40_000))
    return Budget(terms, CORRECTION_MONOMIALS if is_correction else SURFACE_MONOMIALS)


def first_pool(polynomials: ValencePolynomials, degree: int | None, morse_range: float) -> Basis:
    """Return the best terms by the usual prior: about twenty for each class of variable."""
    size = np.clip(20 * (polynomials.valence.classes.max() + 1), *FIRST_POOL)
    return _growth(polynomials, degree, morse_range).first(size)


def fit_valence(
    polynomials: ValencePolynomials, degree: int | None, budget: Budget, morse_range: float | None
) -> Fitted:
    """Choose terms up to a degree and, unless it is set, the Morse range; and fit them."""
    labels = polynomials.labels
    has_few_rows = labels.rows <= FEW_ROWS
    _require_room(polynomials, budget)
    morse_range = polynomials.fixed_range or morse_range
    growth = _growth(polynomials, degree, morse_range or MORSE_RANGES[1])
    pool = first_pool(polynomials, degree, growth.morse_range)
    best = climb(growth.bayes(pool), None, FIRST_STEPS)
    if morse_range is None:
        growth, best = _likeliest_range(growth, pool, best)
    if labels.audited:
        audit_first(polynomials.features(pool, growth.morse_range), labels, best.theta)

    # Even a small polynomial is chosen from a large pool.
    largest = min(3 * budget.terms, POOL_TERMS)
    largest = max(largest, budget.terms) if has_few_rows else largest
    rounds = max(math.ceil(math.log2(largest / len(pool)) + 0.25), 0)
    sizes = np.geomspace(len(pool), largest, rounds + 1)[1:].round().astype(int)
    for size in progress(sizes, "choosing terms", unit="round"):
        kept = growth.rated(pool, best.fit).sparing(KEPT * size)
        candidates = growth.candidates(pool, best.fit, best.theta, size)
        pool = (kept + candidates).best(Budget(size, budget.monomials)).sums
        if has_few_rows and size == sizes[-1] and budget.holds(pool):
            # The final fit refines θ itself.
            return _fit_densely(growth, pool, best.theta)
        best = climb(growth.bayes(pool), best.theta, LATER_STEPS)
    rated = growth.rated(pool, best.fit)
    if has_few_rows:
        return _fit_densely(growth, *_pruned(growth, rated, best.theta, budget))
    theta = best.theta
    del best
    return _fit_many_rows(growth, rated, theta, budget)


def _growth(polynomials: ValencePolynomials, degree: int | None, morse_range: float) -> Growth:
    frames = polynomials.labels.sample(POOL_ROWS)
    return Growth(polynomials, morse_range, degree or len(FIRST_SHARES), frames)


def _likeliest_range(growth: Growth, pool: Basis, best: Climbed) -> tuple[Growth, Climbed]:
    """Go to longer Morse ranges or else shorter ones, for as long as each is likelier."""
    for ranges in MORSE_RANGES[2:], MORSE_RANGES[:1]:
        start = best
        for length in ranges:
            other = replace(growth, morse_range=length)
            trial = climb(other.bayes(pool), best.theta, 1)
            # A gain that chance could give does not move the range.
            if trial.value < best.value + 2 + 0.005 * trial.fit.problem.size:
                break
            growth, best = other, trial
        if best is not start:
            break
    return growth, best


def _pruned(growth: Growth, rated: Rated, theta: Array, budget: Budget) -> tuple[Basis, Array]:
    """Drop terms by a third at a time, since each of several that repeat each other looks idle."""
    while not budget.holds(rated.sums):
        pool = rated.best(budget.toward(rated.sums, 2 / 3)).sums
        if budget.holds(pool):
            return pool, theta
        best = climb(growth.bayes(pool), theta, 1)
        rated = growth.rated(pool, best.fit)
        theta = best.theta
    return rated.sums, theta


def _fit_densely(growth: Growth, sums: Basis, theta: Array) -> Fitted:
    features = growth.polynomials.features(sums, growth.morse_range)._replace(tuned=TUNED)
    solution = fit_linear(features, replace(growth.polynomials.labels, audited=False), theta)
    return Fitted(sums, sums, growth.morse_range, solution)


def _fit_many_rows(growth: Growth, rated: Rated, theta: Array, budget: Budget) -> Fitted:
    growth, rated, theta = refined(growth, rated, theta, budget.terms)
    most = core_size(growth.polynomials.labels)
    if budget.terms > most:
        core, sums, solution = fit_with_tail(growth, rated, theta, budget)
        return Fitted(sums, core, growth.morse_range, solution)
    pool = rated.best(Budget(min(3 * budget.terms // 2, most), budget.monomials)).sums
    rated = growth.rated(pool, growth.bayes(pool).posterior(theta))
    return _fit_densely(growth, *_pruned(growth, rated, theta, budget))


def _require_room(polynomials: ValencePolynomials, budget: Budget) -> None:
    rows = polynomials.labels.rows
    if rows > FEW_ROWS:
        require_room_for(min(budget.terms, core_size(polynomials.labels)), rows, primal=True)
    # The pool's design is held whole, with its shared means, and once more in parts.
    terms = budget.terms if rows <= FEW_ROWS else min(3 * budget.terms, POOL_TERMS)
    held = rows if rows <= FEW_ROWS else POOL_ROWS
    require_memory(
        20 * terms * held + 10_000 * budget.terms,
        f"a fit of {budget.terms:,} terms",
        "set a smaller max_terms=",
    )
