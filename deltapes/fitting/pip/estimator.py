"""The ``PIP`` fitter: permutationally invariant polynomials in Morse variables.

The method is that of Braams and Bowman, Int. Rev. Phys. Chem. 28, 577 (2009), and MSA is the
program of Xie and Bowman, J. Chem. Theory Comput. 6, 26 (2010). ``planning.py`` chooses the terms.
"""

from dataclasses import replace

import numpy as np

from deltapes.arrays import Array
from deltapes.basis.monomials import MOST_DEGREE
from deltapes.basis.products import in_products, product_basis
from deltapes.core.batch import Geometries, as_batch
from deltapes.errors import DataError
from deltapes.fitting.fitter import Fitter
from deltapes.fitting.linear.audit import Contradiction
from deltapes.fitting.linear.fit import SAMPLED_ROWS, Features, fit_linear, penalties
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.linear.polynomials import Polynomials, polynomial_design
from deltapes.fitting.linear.posterior import require_room_for
from deltapes.fitting.pip.planning import (
    Plan,
    as_products,
    audit,
    audit_degree,
    first_terms,
    full_sums,
    plan,
)
from deltapes.fitting.pip.prior import Prior, blank
from deltapes.fitting.pip.shrinking import shrunk
from deltapes.fitting.task import Check, Task, labels_of
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import Symmetry
from deltapes.settings import require
from deltapes.terms.polynomial import Polynomial
from deltapes.terms.uncertainty import Uncertainty
from deltapes.units import BOHR


class PIP(Fitter):
    """``V = Σ c·p(y)``: permutationally invariant polynomials p in ``y = exp(-r / λ)``.

    It needs no settings. What is not given is learned from the labels, and ``print`` shows it.

    >>> model = dp.PIP().fit(high)

    Parameters
    ----------
    degree : the highest total degree. Without ``max_terms``, all terms up to it are used. By
        default up to five atoms get the highest that the budget allows and the labels need
    symmetry : ``"auto"``; ``"full"`` for all like atoms; MSA's block sizes, as in ``"4 1"``; blocks
        of atoms, as in ``[(3, 4), (5, 6, 7)]``; permutations that generate the group; or ``[]``
    morse_range : λ, Å. By default the likeliest from 1 to 12 bohr
    force_weight : on the squared force errors. At 1, energies and forces count equally in atomic
        units, as in MSA; at 0 the forces are not used
    ridge : a number gives plain least squares in place of the learned prior, with this penalty on
        the highest degree, relative to each term's own sum of squares. No frame is then left out,
        and λ and the force weight default to MSA's, 2 bohr and 1. ``morse_range="auto"`` still
        learns λ
    max_terms : the most terms to use, which are those that matter most. Without it or a degree,
        the budget is 8,000 terms. It is at most five for each energy or force component, beyond
        the first 1,000 terms, and shrinks past 60,000 of those
    products : whether to fit products of short orbit sums in place of the selected ones. They
        take about 60% of the time for a tenth more error or so, given many thousands of terms
        and far more energies and force components. It does not go with a ``ridge``
    energy_weighting : E₀ of MSA's factor ``E₀ / (E₀ + E - lowest)`` on each frame's errors, eV
    guard : whether to bound the surface outside the training data
    check_labels : whether to look for wrong signs, units and zeros, and to leave out outliers.
        ``"outliers"`` does the last alone, for labels whose units and zero are sure

    Attributes
    ----------
    n_terms_, degree_, morse_range_ : the size of the basis, its highest degree, and λ
    ridge_ : the ridge that was given, or the median that the prior amounts to at the highest degree
    prior_ : the learned sizes of the coefficients and of the noise; None for a plain fit
    polynomial_, committee_ : the bare fit, and what gives its uncertainty
    """

    prior_: Prior | None = None

    def __init__(
        self,
        degree: int | None = None,
        symmetry: Symmetry = "auto",
        morse_range: float | str | None = None,
        force_weight: float | None = None,
        ridge: float | str = "auto",
        *,
        max_terms: int | None = None,
        products: bool = False,
        energy_weighting: float | None = None,
        guard: bool = True,
        check_labels: Check = True,
    ) -> None:
        self.degree = degree
        self.symmetry = symmetry
        self.morse_range = morse_range
        self.force_weight = force_weight
        self.ridge = ridge
        self.max_terms = max_terms
        self.products = products
        self.energy_weighting = energy_weighting
        self.guard = guard
        self.check_labels = check_labels

    def _fit_term(self, task: Task) -> Polynomial:
        self._check_settings()
        centred, offset = task.centred()
        labels = labels_of(centred, force_weight=self.force_weight)
        if self._ridge is None:
            polynomial = self._fit_learned(task, Polynomials(task.molecule, labels))
        else:
            polynomial = self._fit_plain(Polynomials(task.molecule, replace(labels, audited=False)))
        self.polynomial_ = replace(polynomial, offset=offset)
        self.n_terms_ = len(polynomial.basis)
        return self.polynomial_

    def _fit_learned(self, task: Task, polynomials: Polynomials) -> Polynomial:
        labels = polynomials.labels
        sums, is_full, morse_range, theta = chosen = self._plan(polynomials)
        basis = sums
        if self.products and not is_full:
            basis, theta = as_products(polynomials, chosen)
        features = polynomials.features(basis, morse_range)
        try:
            solution = fit_linear(features, labels, theta)
        except Contradiction:
            if basis.degrees.max() >= audit_degree(task.molecule):
                raise
            # What a low degree cannot follow is no fault of the labels.
            audit(task, self.force_weight)
            solution = fit_linear(features, replace(labels, audited=False), theta)
        self.ridge_ = solution.ridge
        self.prior_ = Prior.of(polynomials, sums, morse_range, solution.theta)

        # The first row has the coefficients, and the others the members of their uncertainty.
        rows = np.vstack([solution.coefficients, solution.uncertainty.members])
        if is_full:
            rows = in_products(basis, rows)
            basis = product_basis(basis)
        # The prior keeps the members small, so single precision is ample and halves a large file.
        members = rows[1:].astype("float32" if len(basis) > 2000 else "float64")
        uncertainty = replace(solution.uncertainty, members=members)
        polynomial = Polynomial(basis, self.prior_.variables, rows[0].copy(), 0.0, uncertainty)
        if task.is_correction and labels.rows <= SAMPLED_ROWS:
            return shrunk(polynomial, labels.datasets[0])
        return polynomial

    def _fit_plain(self, polynomials: Polynomials) -> Polynomial:
        labels = polynomials.labels
        morse_range = self._morse_range(polynomials.molecule)
        # Where the settings leave nothing to choose, no prior is learned at all.
        sums = None
        if self.degree is not None and self.morse_range != "auto":
            sums = full_sums(polynomials, self.degree, self.max_terms)
        if sums is None:
            sums, is_full, morse_range, _ = self._plan(polynomials)
            basis = product_basis(sums) if is_full else sums
        else:
            require_room_for(len(sums), labels.rows, primal=True)
            basis = product_basis(sums)
        variables = polynomials.scaled(morse_range, labels.weights)
        features = Features(
            polynomial_design(basis, variables),
            Variances.alike(len(basis)),
            penalties(basis.degrees),
        )
        solution = fit_linear(features, labels, ridge=self._ridge)
        self.ridge_ = solution.ridge
        self.prior_ = None
        return Polynomial(basis, variables, solution.coefficients, 0.0, solution.uncertainty)

    def _plan(self, polynomials: Polynomials) -> Plan:
        learned = self.morse_range == "auto" or (self.morse_range is None and self._ridge is None)
        morse_range = None if learned else self._morse_range(polynomials.molecule)
        return plan(polynomials, self.degree, self.max_terms, morse_range)

    def _information(
        self,
        pool: Geometries,
        labelled: Geometries | None,
        forces: bool,
        molecule: Molecule | None = None,
    ) -> tuple[Array, Array]:
        if self.__sklearn_is_fitted__():
            molecule = self.molecule
        else:
            batch = as_batch(pool, molecule)
            molecule = self._adapt(molecule or Molecule.from_frames(batch.numbers, batch.positions))
        assert molecule is not None
        positions = as_batch(pool, molecule).positions
        size = len(positions)
        if labelled is not None:
            positions = np.concatenate([positions, as_batch(labelled, molecule).positions])
        prior = self.prior_
        if prior is None:
            morse_range = self._morse_range(molecule)
            polynomials = Polynomials(molecule, blank(molecule, positions, self.force_weight))
            full = full_sums(polynomials, self.degree, self.max_terms)
            prior = Prior.of(polynomials, first_terms(polynomials, self.degree, full), morse_range)
        return prior.information(molecule, positions, size, forces, plain=self._ridge is not None)

    def _check_settings(self) -> None:
        if self.degree is not None:
            require("degree", self.degree, 1, MOST_DEGREE, whole=True)
        if self.morse_range not in (None, "auto"):
            require("morse_range, unless 'auto',", self.morse_range, 0, above=True)
        if self._ridge is not None and self.products:
            raise DataError("products=True needs the learned prior: leave out ridge=")
        if self.max_terms is not None:
            require("max_terms", self.max_terms, 2, whole=True)

    @property
    def degree_(self) -> int:
        return int(self.polynomial_.basis.degrees.max())

    @property
    def morse_range_(self) -> float:
        return self.polynomial_.morse_range

    @property
    def committee_(self) -> Uncertainty | None:
        return self.polynomial_.uncertainty

    def _morse_range(self, molecule: Molecule) -> float:
        self._check_settings()
        # The MSA program has 2 bohr.
        return 2 * BOHR if self.morse_range in (None, "auto") else float(self.morse_range)

    def _details(self) -> dict[str, object]:
        shape = (
            f"{self.n_terms_:,} terms up to degree {self.degree_}, "
            f"Morse range {self.morse_range_:.3g} Å"
        )
        if self.prior_ is None:
            return {"polynomial": f"{shape}, ridge {self.ridge_:.0e}"}
        return {"polynomial": f"{shape}, learned prior", "noise": self.prior_.noise}
