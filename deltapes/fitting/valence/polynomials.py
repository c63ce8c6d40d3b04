"""The features of a molecule's polynomials in valence variables."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.action import Action
from deltapes.basis.monomials import Basis, some_of
from deltapes.basis.search import Score, best_leaders, scored
from deltapes.basis.valence import Valence
from deltapes.basis.variables import Variables
from deltapes.fitting.linear.fit import Features, penalties
from deltapes.fitting.linear.polynomials import VIBRATION, Polynomials, polynomial_design
from deltapes.fitting.linear.sharing import Sharing
from deltapes.fitting.valence.likeness import Likeness
from deltapes.fitting.valence.traits import ValenceTraits
from deltapes.terms.polynomial import Polynomial

#: A fit of up to so many rows is solved among them, and its alike terms share a mean.
FEW_ROWS = 6000


@dataclass(frozen=True)
class ValencePolynomials(Polynomials):
    """Gives orbit sums their variables, their prior and their shared means."""

    _traits: dict[float, ValenceTraits] = field(default_factory=dict, init=False)

    @property
    def fixed_range(self) -> float | None:
        """The Morse range (Å), if a fit cannot choose it."""
        return None

    @cached_property
    def valence(self) -> Valence:
        return Valence(self.molecule, self.positions)

    @cached_property
    def likeness(self) -> Likeness:
        return Likeness(self.valence)

    @cached_property
    def action(self) -> Action:
        self._require_small_group()
        return self.valence.action

    def variables(self, morse_range: float) -> Variables:
        unseen = 3 * VIBRATION / len(self.positions)
        return self.valence.variables(morse_range, self.labels.noise.usual_weights, unseen)

    def traits_at(self, morse_range: float) -> ValenceTraits:
        if morse_range not in self._traits:
            variables = self.variables(morse_range)
            self._traits[morse_range] = ValenceTraits(self.likeness, variables, self.labels.doubt)
        return self._traits[morse_range]

    def proposed(self, score: Score, quotas: list[int], count: int) -> Basis:
        """Return the best so many orbit sums, of which each degree has at most its quota."""
        return self.action.sums(best_leaders(self.action, score, quotas, count))

    def features(self, sums: Basis, morse_range: float) -> Features:
        variables = self.variables(morse_range)
        design = polynomial_design(sums, variables)
        prior = self.traits_at(morse_range).variances(sums.leaders, sums.sizes)
        if self.labels.rows > FEW_ROWS:
            # So many rows tell each term's own coefficient.
            return Features(design, prior, penalties(sums.degrees))
        keys = self.likeness.keys(sums.leaders, self.likeness.types)
        sharing = Sharing.of(keys, log_scales(sums.leaders, variables))
        prior = sharing.prior(prior, sums.degrees)
        return Features(design, prior, penalties(sums.degrees), sharing, is_selected=True)


@dataclass(frozen=True)
class BaselinePolynomials(ValencePolynomials):
    """Offers a correction only its baseline's variables and terms, so that the two merge."""

    baseline: Polynomial

    @property
    def fixed_range(self) -> float:
        return self.baseline.morse_range

    @cached_property
    def valence(self) -> Valence:
        return Valence(self.molecule, self.positions, like=self.baseline.variables)

    def variables(self, morse_range: float) -> Variables:
        return self.baseline.variables

    def proposed(self, score: Score, quotas: list[int], count: int) -> Basis:
        """The baseline has already chosen among the degrees, so only the highest is heeded."""
        basis = self.baseline.basis
        sums = some_of(basis, np.flatnonzero(basis.degrees <= len(quotas)))
        scores = scored(score, sums.leaders[1:], sums.sizes[1:])
        return some_of(sums, 1 + np.argsort(-scores, kind="stable")[: count - 1])


def log_scales(leaders: Indices, variables: Variables) -> Array:
    """Return the logarithm of the product of each monomial's deviations."""
    return np.log(variables.deviation)[leaders].sum(axis=1, where=leaders >= 0)
