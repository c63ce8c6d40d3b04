"""Proposing terms in valence variables, and measuring them against a fit.

A prior that is learned on a pool of terms proposes candidates of every degree. The best of those
join the best of the pool. The pool's strongest terms always stay, since candidates that repeat each
other all look good.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.implicit import ImplicitDesign, LinearRows
from deltapes.basis.monomials import Basis, apart_from, joined, some_of
from deltapes.basis.search import scored
from deltapes.fitting.linear.evidence import Bayes
from deltapes.fitting.linear.posterior import Posterior
from deltapes.fitting.valence.polynomials import ValencePolynomials

#: The most that each degree, from 1 on, may have of the first pool.
FIRST_SHARES = np.array([0.3, 0.45, 0.4, 0.25, 0.1, 0.03, 0.01])
#: So many candidates are measured for each place, with so many random probes.
CHOICE, PROBES = 2.5, 8
#: A term's merit is divided by this power of its number of monomials, which is its cost.
THRIFT = 0.3


def merits(expected: Array, shown: Array) -> Array:
    """Blend the two worths of ``Rated``. The second alone would favour terms that fit the noise."""
    return 0.7 * expected + 0.3 * shown


def worth_beside(products: Array, variances: Array) -> tuple[Array, Array]:
    """Return those two for terms that a fit lacks, each as if it alone were added.

    ``products`` has those of their columns with the fit's ``K⁻¹b``, and then with its probes.
    """
    expected = variances * np.mean(products[1:] ** 2, axis=0)
    return expected, variances * products[0] ** 2 / (1 + expected)


class Budget(NamedTuple):
    """The most terms of a polynomial, and the most monomials in them all."""

    terms: int
    monomials: float = np.inf

    def holds(self, sums: Basis) -> bool:
        return len(sums) <= self.terms and len(sums.monomials) <= self.monomials

    def toward(self, sums: Basis, share: float) -> "Budget":
        """Return a share of what a basis has, or this budget where that is more."""
        terms = max(self.terms, int(share * len(sums)))
        return Budget(terms, max(self.monomials, share * len(sums.monomials)))

    def beyond(self, sums: Basis) -> "Budget":
        """Return what is left for another basis, which has a constant too."""
        return Budget(self.terms - len(sums) + 1, self.monomials - len(sums.monomials))


@dataclass(frozen=True)
class Rated:
    """Terms, with what each is worth to a fit that has all the others.

    Attributes
    ----------
    expected : ``s·aᵀK⁻¹a``, the ratio of its signal to the noise, as the prior expects it
    shown : the fall in χ² that the labels show
    """

    sums: Basis
    expected: Array
    shown: Array

    def __add__(self, other: "Rated") -> "Rated":
        expected = np.append(self.expected, other.expected[1:])
        shown = np.append(self.shown, other.shown[1:])
        return Rated(joined(self.sums, other.sums), expected, shown)

    @property
    def ranking(self) -> Indices:
        """The terms but the constant, by falling merit for their cost."""
        values = merits(self.expected, self.shown) / self.sums.sizes**THRIFT
        return 1 + np.argsort(-values[1:], kind="stable")

    def sparing(self, count: float) -> "Rated":
        """Return the terms, of which the best so many are now sure to be kept."""
        expected = self.expected.copy()
        expected[self.ranking[: int(count)]] += 1e30
        return replace(self, expected=expected)

    def best(self, budget: Budget) -> "Rated":
        """Return the constant and the best terms, in their old order."""
        best = self.ranking[: budget.terms - 1]
        best = best[: max(np.searchsorted(self.sums.sizes[best].cumsum(), budget.monomials), 1)]
        kept = np.union1d(0, best)
        return Rated(some_of(self.sums, kept), self.expected[kept], self.shown[kept])


@dataclass(frozen=True, eq=False)
class Growth:
    """Proposes terms up to a degree, and rates them on some frames."""

    polynomials: ValencePolynomials
    morse_range: float
    degree: int
    frames: Indices

    def first(self, size: int) -> Basis:
        """Return the best terms by the usual prior."""
        return self._proposed(None, FIRST_SHARES, size)

    def bayes(self, sums: Basis) -> Bayes:
        return self.polynomials.bayes(sums, self.morse_range)[self.frames]

    def rated(self, pool: Basis, fit: Posterior) -> Rated:
        """Rate a fit's own terms."""
        return Rated(pool, *self.polynomials.features(pool, self.morse_range).worth(fit))

    def candidates(self, pool: Basis, fit: Posterior, theta: Array, places: int) -> Rated:
        """Return terms that a fit lacks, enough to fill so many places with a choice."""
        shares = np.bincount(pool.degrees, minlength=self.degree + 1) / len(pool)
        # A degree may grow by what it has itself, and by what the one below it has.
        shares = 0.02 + 0.75 * (shares[1:] + shares[:-1])
        sums = apart_from(self._proposed(theta, shares, int(CHOICE * places)), pool)
        design = self.design(sums)
        factors = [fit.residuals / np.sqrt(fit.noise), *fit.probes(PROBES).T]
        products = np.array([design.transposed(each) for each in factors])
        return Rated(sums, *worth_beside(products, self.variances(sums, theta)))

    def design(self, sums: Basis) -> ImplicitDesign:
        return ImplicitDesign(sums, self._linear)

    def variances(self, sums: Basis, theta: Array) -> Array:
        """Return those of any number of terms, without forming their traits."""
        logs = self.polynomials.traits_at(self.morse_range).log_variances(theta)
        spread = self.polynomials.labels.noise.spread
        return spread**2 * np.exp(scored(logs, sums.leaders, sums.sizes))

    @cached_property
    def _linear(self) -> LinearRows:
        return self.polynomials.linear_rows(self.morse_range, self.frames)

    def _proposed(self, theta: Array | None, shares: Array, count: int) -> Basis:
        score = self.polynomials.traits_at(self.morse_range).importance(theta)
        quotas = np.ceil(shares[: self.degree] * count).astype(int).tolist()
        return self.polynomials.proposed(score, quotas, count)
