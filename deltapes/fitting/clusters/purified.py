"""Fitting the purified polynomial of one kind of pair, triple or quadruple.

Its terms are the orbit sums whose distances between monomers join them all (Conte, Qu and Bowman,
J. Chem. Theory Comput. 11, 1631, 2015). Those variables are scaled but not centred, so every term
fades as any monomer leaves. A higher order is one more row of ``ORDERS``, and one more column of
``Potential.by_order``.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.design import design_matrix
from deltapes.basis.monomials import MOST_MONOMIALS, Basis, all_orbits, some_of
from deltapes.basis.variables import Variables
from deltapes.core.term import Term
from deltapes.errors import DataError
from deltapes.fitting.linear.fit import LEARNING_ROWS, Features, Observed, fit_linear
from deltapes.fitting.linear.noise import WARM, Variances
from deltapes.fitting.linear.polynomials import Polynomials
from deltapes.fitting.linear.posterior import require_room_for
from deltapes.fitting.task import Task, labels_of
from deltapes.molecule.clusters import Cluster
from deltapes.molecule.geometry import atom_pairs
from deltapes.terms.bodies import Body
from deltapes.terms.expansion import Constant
from deltapes.terms.polynomial import Polynomial

#: The terms are selected among at most so many, which can be fitted quickly.
MOST_CANDIDATES = 2500


class Order(NamedTuple):
    """What differs between pairs, triples and quadruples.

    Attributes
    ----------
    gaps : between two monomers' spheres, at which their switch starts and ends, Å
    budget : the most monomials that a fit keeps, which set its speed
    morse_ranges : those that are tried, Å
    """

    gaps: tuple[float, float]
    budget: int
    morse_ranges: tuple[float, ...]


ORDERS = {
    2: Order((4.0, 6.0), 12_000, (1.0, 1.4, 2.0)),
    # The evidence would suit a triple's range to the many loose frames, though the compact ones
    # hold most of a cluster's error.
    3: Order((2.5, 3.8), 25_000, (1.4,)),
    4: Order((4.0, 6.0), 400_000, (1.0, 1.4, 2.0)),
}


@dataclass(frozen=True)
class Purified(Polynomials):
    """The features of an n-body term: a cluster's orbit sums, times the switch of its order."""

    cluster: Cluster

    def sums(self, degree: int | None) -> Basis:
        """Return the constant, which is never used, and the orbit sums that join all monomers."""
        count = len(self.cluster.members)
        if degree is None:
            # The default is the highest degree, up to 8, within 100,000 monomials. It is at least
            # two more than the order, if that can be built.
            sizes = [math.comb(len(self.cluster.between) + n, n) for n in range(9)]
            small, possible = np.searchsorted(sizes, [100_000, MOST_MONOMIALS]) - 1
            degree = max(small, min(count + 2, possible), count - 1)
        if degree < count - 1:
            raise DataError(f"a term that joins {count} monomers needs degree {count - 1} or more")
        sums = all_orbits(self.molecule.pair_symmetry, degree)
        # A set of monomers is an integer's bits. Each factor of a monomial links two of them.
        ends = self.cluster.owners[atom_pairs(len(self.molecule.numbers))]
        links = (1 << ends).sum(axis=1)[sums.leaders] * self._between(sums.leaders)
        reached = np.ones(len(sums), dtype=np.int64)
        for _ in range(count - 1):
            reached |= np.bitwise_or.reduce(np.where(links & reached[:, None], links, 0), axis=1)
        return some_of(sums, np.flatnonzero(reached == 2**count - 1))

    def variables(self, morse_range: float) -> Variables:
        usual = super().variables(morse_range)
        between = self.cluster.between
        deviation = np.where(between, np.hypot(usual.mean, usual.deviation), usual.deviation)
        return replace(usual, mean=np.where(between, 0.0, usual.mean), deviation=deviation)

    def prior(self, leaders: Indices, sizes: Indices) -> Variances:
        """Return a molecule's prior, with the power between monomers as a further trait."""
        usual = super().prior(leaders, sizes)
        power = self._between(leaders).sum(axis=1)
        return Variances(usual.base - 2.0 * power, np.column_stack([usual.traits, power]))

    def features(self, sums: Basis, morse_range: float) -> Features:
        variables = self.variables(morse_range)
        body = self.switched(Constant(1.0))

        def design(frames: Observed) -> Array:
            """Return S·p and its slopes ``S·p′ + S′·p``, with S the switch."""
            switches, gradients = body.switch(frames.positions)
            scaled = frames.directions * switches[:, None, None, None]
            rows = design_matrix(sums, variables, frames.positions, scaled)
            slopes = np.einsum("fdak,fak->fd", frames.directions, gradients)
            for frame in np.flatnonzero(switches < 1):
                rows[:, frame, 1:] += np.outer(rows[:, frame, 0], slopes[frame])
            rows[:, :, 0] *= switches
            rows[0] = 0
            return rows

        return Features(design, self.prior(sums.leaders, sums.sizes))

    def switched(self, inner: Term) -> Body:
        """Return an unguarded body with the switches of its order."""
        radii = np.array([monomer.radius for monomer in self.cluster.monomers])
        gaps = radii[atom_pairs(len(radii))].sum(axis=1)[:, None] + ORDERS[len(radii)].gaps
        return Body(inner, self.cluster.owners, gaps)

    def _between(self, leaders: Indices) -> Indices:
        """Return which factors of some monomials are distances between two monomers."""
        return self.cluster.between[leaders] & (leaders >= 0)


def fit_purified(
    task: Task,
    cluster: Cluster,
    degree: int | None,
    max_terms: int | None,
    morse_range: float | None,
) -> Body:
    """Return the bare body, with the terms that say most for what they cost."""
    order = len(cluster.members)
    # Errors grow as the monomers press together, and a pair's matter most where they do not.
    contacts = cluster.contacts(task.target.positions)
    task = replace(task, heights=np.maximum(task.energies, 0) + WARM * contacts**-4)
    if order == 2:
        task = replace(task, given=task.given * np.minimum(contacts, 2) ** 4)
    purified = Purified(task.molecule, labels_of(task), cluster)

    # The usual prior proposes four times the budget.
    budget = ORDERS[order].budget if max_terms is None else np.inf
    most = max(MOST_CANDIDATES, 2 * (max_terms or 0))
    sums = purified.sums(degree)
    sums = _best(sums, purified.importance(sums) - np.log(sums.sizes), 4 * budget, most)
    require_room_for(len(sums), purified.labels.rows)
    theta = None
    by_evidence = {}
    for length in ORDERS[order].morse_ranges if morse_range is None else [morse_range]:
        bayes = purified.bayes(sums, length).sample(LEARNING_ROWS)
        theta, evidence, _ = bayes.learn(None) if theta is None else bayes.learn(theta, 6)
        by_evidence[evidence] = length, theta
    morse_range, theta = by_evidence[max(by_evidence)]
    if sums.sizes.sum() > budget or len(sums) > (max_terms or np.inf):
        shares = purified.bayes(sums, morse_range).sample(3 * len(sums)).posterior(theta).determined
        sums = _best(sums, shares / sums.sizes, budget, max_terms or most)

    solution = fit_linear(purified.features(sums, morse_range), purified.labels, theta)
    coefficients = solution.coefficients.copy()
    members = solution.uncertainty.members.astype("float32")
    coefficients[0] = members[:, 0] = 0
    # A rough error would not fade as the monomers part.
    uncertainty = replace(solution.uncertainty, members=members, roughness=0.0)
    variables = purified.variables(morse_range)
    return purified.switched(Polynomial(sums, variables, coefficients, 0.0, uncertainty))


def _best(sums: Basis, merits: Array, monomials: float, terms: int) -> Basis:
    """Return the sums of most merit, up to so many monomials and so many terms."""
    order = np.argsort(-merits, kind="stable")[:terms]
    return some_of(sums, order[sums.sizes[order].cumsum() <= monomials])
