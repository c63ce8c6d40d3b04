"""Fitting far more terms than a matrix could hold, as a *core* and a *tail*.

The core has the strong terms, and a posterior in the primal form. To the weak terms of the tail it
is just correlated noise, of covariance K. So their coefficients solve
``(1/s + Aᵀ K⁻¹ A) c = Aᵀ K⁻¹ b``, which is well conditioned, and conjugate gradients (Hestenes and
Stiefel, 1952) need nothing but products with their design A.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from deltapes.arrays import Array, Indices
from deltapes.basis.implicit import ImplicitDesign
from deltapes.fitting.linear.fit import Labels, calibrated
from deltapes.fitting.linear.posterior import Moments, Primal
from deltapes.progress import progress
from deltapes.terms.uncertainty import Uncertainty

#: The steps of conjugate gradients for a fit that only teaches the prior, and for a final one.
ROUGH_STEPS, FINAL_STEPS = 20, 40
#: The uncertainty is scaled on frames that are held out, with about so many rows.
HELD_ROWS = 2500


@dataclass(frozen=True, eq=False)
class Tail:
    """Some weak terms beside a core. Their design starts with a constant, which is not used.

    Attributes
    ----------
    fit, core : the core's posterior, and its design
    variances, expected : (terms,), s and a rough ``s·aᵀK⁻¹a``
    """

    fit: Primal
    core: ImplicitDesign
    design: ImplicitDesign
    variances: Array
    expected: Array

    def deviates(self) -> Array:
        """Return the tail's coefficients in units of their prior, roughly."""
        return self._solved(self._pulls, self._inverse, ROUGH_STEPS)

    def moments(self) -> Moments:
        """Return what the labels say of the core's terms and the tail's, roughly.

        A fit to labels that are drawn from the prior and the noise gives γ and the redundancies.
        Each is mere chance, but their sums over many terms or rows are right.
        """
        drawn = np.random.default_rng(0).normal(size=len(self.variances))
        probe = self.fit.probes(1)[:, 0] + self._inverse(self._values(drawn))
        probed = self._solved(probe, self._inverse, ROUGH_STEPS)
        deviates = self.deviates()
        sigmas = np.sqrt(self.fit.noise)
        return Moments(
            variances=np.append(self.fit.variances, self.variances[1:]),
            mean=self._coefficients(deviates),
            determined=np.append(self.fit.determined, probed[1:] ** 2),
            residuals=sigmas * (self._pulls - self._inverse(self._values(deviates))),
            redundancies=(sigmas * (probe - self._inverse(self._values(probed)))) ** 2,
        )

    def solution(self, labels: Labels) -> tuple[Array, Uncertainty]:
        """Return the coefficients of the core's terms and the tail's, and their uncertainty.

        That is the core's, scaled by what the tail takes from the errors of held-out frames.
        """
        problem = self.fit.problem
        trusted = np.flatnonzero(labels.trusted)
        held = trusted[problem[trusted].sample(min(HELD_ROWS, problem.size / 5))]
        rows, misses_of, inverse = self._without(held)
        misses = self._pulls * self.fit.noise
        deviates = self._solved(inverse(misses), inverse, FINAL_STEPS)
        is_energy = ~problem.is_slope[rows]
        before = misses_of(misses)[is_energy]
        after = misses_of(misses - self._values(deviates))[is_energy]
        # The tail may gain less on the largest errors than on the typical ones, or the reverse.
        share = max(np.linalg.norm(after, p) / np.linalg.norm(before, p) for p in (1, 2))
        uncertainty = calibrated(self.fit, *self.fit.left_out(), labels).widened(float(share))

        deviates = self._solved(self._pulls, self._inverse, FINAL_STEPS, deviates)
        members = np.pad(uncertainty.members, [(0, 0), (0, len(deviates) - 1)])
        return self._coefficients(deviates), replace(uncertainty, members=members)

    def _solved(
        self,
        pulls: Array,
        inverse: Callable[[Array], Array],
        steps: int,
        start: Array | None = None,
    ) -> Array:
        """Return the tail's coefficients in units of their prior, given ``K⁻¹b`` and K⁻¹."""

        def product(deviates: Array) -> Array:
            return deviates + self._roots * self.design.transposed(inverse(self._values(deviates)))

        matrix = LinearOperator((len(self._roots),) * 2, product, dtype=float)
        moments = self._roots * self.design.transposed(pulls)
        guess = sparse.diags_array(1 / (1 + self.expected))
        with progress(None, "fitting the weak terms", total=steps, unit="step") as bar:
            options = {"maxiter": steps, "M": guess, "callback": lambda _: bar.update()}
            return cg(matrix, moments, start, rtol=1e-7, **options)[0]

    def _without(
        self, frames: Indices
    ) -> tuple[Indices, Callable[[Array], Array], Callable[[Array], Array]]:
        """Leave some frames out of the core's fit, by Woodbury's identity.

        Returns their rows, what gives its misses of those for any labels, and its K⁻¹.
        """
        blocks = list(self.fit.problem.blocks_of(frames))
        rows = np.concatenate([block.rows.ravel() for block in blocks])
        sigmas = np.sqrt(self.fit.noise[rows])
        columns = self.fit.whitened(np.hstack([block.design for block in blocks])) / sigmas
        factor = cho_factor((1 + 1e-9) * np.eye(len(rows)) - columns.T @ columns)

        def misses_of(labels: Array) -> Array:
            return sigmas * cho_solve(factor, sigmas * self._inverse(labels)[rows])

        def inverse(labels: Array) -> Array:
            mended = labels.copy()
            mended[rows] -= misses_of(labels)
            return self._inverse(mended)

        return rows, misses_of, inverse

    @cached_property
    def _roots(self) -> Array:
        return np.sqrt(np.append(0, self.variances[1:]))

    @cached_property
    def _pulls(self) -> Array:
        """K⁻¹b."""
        return self.fit.residuals / np.sqrt(self.fit.noise)

    def _values(self, deviates: Array) -> Array:
        return self.design.times(self._roots * deviates)

    def _core_fit(self, labels: Array) -> Array:
        return self.fit.solve(self.core.transposed(labels / self.fit.noise))

    def _inverse(self, labels: Array) -> Array:
        """K⁻¹ times any labels: the residuals of the core's fit to them, over σ²."""
        return (labels - self.core.times(self._core_fit(labels))) / self.fit.noise

    def _coefficients(self, deviates: Array) -> Array:
        of_core = self.fit.mean - self._core_fit(self._values(deviates))
        return np.append(of_core, (self._roots * deviates)[1:])
