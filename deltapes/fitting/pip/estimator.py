"""The ``PIP`` fitter: permutationally invariant polynomials.

The method is that of Braams and Bowman, Int. Rev. Phys. Chem. 28, 577 (2009), and MSA is the
program of Xie and Bowman, J. Chem. Theory Comput. 6, 26 (2010). ``planning.py`` chooses the terms
in pair variables, and ``valence/fit.py`` those in valence variables.
"""

from dataclasses import replace

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.monomials import MOST_DEGREE, Basis
from deltapes.basis.products import product_basis
from deltapes.basis.valence import MOST_ATOMS, has_valence, with_its_bonds_alone
from deltapes.core.batch import Geometries, as_batch
from deltapes.core.functional import Functional
from deltapes.core.sums import Sum
from deltapes.core.term import Term
from deltapes.errors import DataError
from deltapes.fitting.fitter import Fitter
from deltapes.fitting.linear.fit import (
    SAMPLED_ROWS,
    Features,
    Labels,
    Solution,
    fit_linear,
    penalties,
)
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.linear.polynomials import Polynomials, polynomial_design
from deltapes.fitting.linear.posterior import require_room_for
from deltapes.fitting.pip.lending import offered, shared
from deltapes.fitting.pip.long_range import fit_long_range
from deltapes.fitting.pip.parting import PartingPolynomials
from deltapes.fitting.pip.planning import (
    Plan,
    first_terms,
    fit_plan,
    full_sums,
    plan,
)
from deltapes.fitting.pip.prior import KEPT_TERMS, Prior, blank
from deltapes.fitting.pip.shrinking import shrunk
from deltapes.fitting.task import Check, Task, labels_of, predicted
from deltapes.fitting.valence.fit import default_budget, first_pool, fit_valence
from deltapes.fitting.valence.growth import Budget
from deltapes.fitting.valence.polynomials import ValencePolynomials
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.parting import with_parting
from deltapes.molecule.symmetry import Symmetry
from deltapes.settings import require
from deltapes.terms.polynomial import Polynomial
from deltapes.terms.uncertainty import Uncertainty
from deltapes.units import BOHR

#: The sizes of molecule that get valence variables by default. Smaller ones afford a full basis.
VALENCE_ATOMS = range(6, MOST_ATOMS + 1)
VARIABLES = "auto", "pairs", "valence", "baseline"


class PIP(Fitter):
    """``V = Σ c·p(y)``: permutationally invariant polynomials p.

    The variables y are ``exp(-r / λ)`` of all distances or, for a molecule of six or more atoms
    that keeps its bonds, its bonds, angles and torsions.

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
        they grow with the labels: up to 8,000 in pair variables, and in valence variables up to
        40,000 with at most 80,000 monomials, or half that for a correction
    variables : ``"pairs"`` or ``"valence"``. The default takes pairs for up to five atoms, where
        bonds change, and with a ``degree``, a ``morse_range``, a ``ridge`` or ``products``. Where
        frames hold parted fragments, it keeps only terms that part with them; ``"pairs"`` keeps
        all. With ``"baseline"``, a correction chooses among a valence baseline's terms, so that the
        two cost about as much as one. That is the default where the baseline has enough terms
    prior : another fit's ``prior_``, whose terms and their relative sizes are then borrowed. A
        correction with few labels in valence variables takes one from its baseline by default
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
    variables_, borrowed_ : ``"pairs"`` or ``"valence"``, and whether the prior was borrowed
    ridge_ : the ridge that was given, or the median that the prior amounts to at the highest degree
    prior_ : the learned sizes of the coefficients and of the noise; None for a plain fit
    polynomial_, committee_ : the bare fit, and what gives its uncertainty
    """

    prior_: Prior | None = None
    borrowed_ = False

    def __init__(
        self,
        degree: int | None = None,
        symmetry: Symmetry = "auto",
        morse_range: float | str | None = None,
        force_weight: float | None = None,
        ridge: float | str = "auto",
        *,
        max_terms: int | None = None,
        variables: str = "auto",
        prior: Prior | None = None,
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
        self.variables = variables
        self.prior = prior
        self.products = products
        self.energy_weighting = energy_weighting
        self.guard = guard
        self.check_labels = check_labels

    def _molecule_of(self, numbers: Indices, positions: Array) -> Molecule:
        found = super()._molecule_of(numbers, positions)
        if not self._wants_valence(found):
            return found
        narrowed = with_its_bonds_alone(found)
        return narrowed if has_valence(narrowed, numbers, positions) else found

    def _adapt(self, molecule: Molecule) -> Molecule:
        self._check_settings()
        if self.prior is None:
            return super()._adapt(molecule)
        assert self.prior.molecule is not None
        return self.prior.molecule

    def _parted(self, molecule: Molecule, positions: Array) -> Molecule:
        if self.prior is not None:
            return molecule
        if self.variables != "auto" or self.products:
            return super()._parted(molecule, positions)
        return with_parting(molecule, positions)

    def _fit_term(self, task: Task) -> Term:
        self._check_settings()
        long_range = None if task.molecule.parting is None else fit_long_range(task)
        if long_range is None:
            return self._fit_polynomial(task)
        rest = replace(task, target=task.target - predicted(long_range, task.target))
        return Sum((self._fit_polynomial(rest), long_range))

    def _fit_polynomial(self, task: Task) -> Polynomial:
        centred, offset = task.centred()
        labels = labels_of(centred, force_weight=self.force_weight)
        polynomials = self._polynomials(task.molecule, labels)
        if isinstance(polynomials, ValencePolynomials) and self.variables != "valence":
            budget = self._budget(task, labels)
            polynomials = shared(task, polynomials, budget, insist=self.variables == "baseline")
        if self._ridge is not None:
            unaudited = replace(polynomials.labels, audited=False)
            polynomial = self._fit_plain(replace(polynomials, labels=unaudited))
        else:
            polynomial = self._fit_learned(task, polynomials)
        self.polynomial_ = replace(polynomial, offset=offset)
        self.n_terms_ = len(polynomial.basis)
        return self.polynomial_

    def _fit_learned(self, task: Task, polynomials: Polynomials) -> Polynomial:
        labels = polynomials.labels
        borrowed = self.prior
        is_open = self.degree is None and self._given_range is None
        if is_open and isinstance(polynomials, ValencePolynomials):
            borrowed = offered(task, polynomials)
        self.borrowed_ = borrowed is not None
        if borrowed is not None:
            solution, self.prior_ = borrowed.strongest(self.max_terms or KEPT_TERMS).fit(labels)
            basis = self.prior_.sums
        elif isinstance(polynomials, ValencePolynomials):
            basis, solution, self.prior_ = self._fit_valence(task, polynomials)
        else:
            chosen = self._plan(polynomials)
            basis, solution, self.prior_ = fit_plan(
                task, polynomials, chosen, self.force_weight, products=self.products
            )
        self.ridge_ = solution.ridge
        # The prior keeps the members small, so single precision is ample and halves a large file.
        is_valence = self.prior_.variables.is_valence
        precision = "float32" if is_valence or len(basis) > 2000 else "float64"
        members = solution.uncertainty.members.astype(precision)
        uncertainty = replace(solution.uncertainty, members=members)
        # Where fragments part, the learned noise already tells where the terms fall short.
        if self.prior_.noise_share is not None or task.molecule.parting is not None:
            uncertainty = uncertainty.of_chosen_labels()
        elif is_valence:
            uncertainty = uncertainty.of_complete_terms(has_few_rows=labels.rows <= SAMPLED_ROWS)
        polynomial = Polynomial(basis, self.prior_.variables, solution.coefficients, 0, uncertainty)
        if task.is_correction and labels.rows <= SAMPLED_ROWS:
            return shrunk(polynomial, labels.datasets[0])
        return polynomial

    def _fit_valence(
        self, task: Task, polynomials: ValencePolynomials
    ) -> tuple[Basis, Solution, Prior]:
        budget = self._budget(task, polynomials.labels)
        sums, core, morse_range, solution = fit_valence(
            polynomials, self.degree, budget, self._given_range
        )
        return sums, solution, Prior.of(polynomials, core, morse_range, solution.theta)

    def _budget(self, task: Task, labels: Labels) -> Budget:
        if self.max_terms is not None:
            return Budget(self.max_terms)
        return default_budget(labels.rows, is_correction=task.is_correction)

    def _fit_plain(self, polynomials: Polynomials) -> Polynomial:
        labels = polynomials.labels
        morse_range = self._morse_range(polynomials.molecule)
        # Where the settings leave nothing to choose, no prior is learned at all.
        sums = None
        is_full = True
        if self.degree is not None and self.morse_range != "auto":
            sums = full_sums(polynomials, self.degree, self.max_terms)
        if sums is None:
            sums, is_full, morse_range, *_ = self._plan(polynomials)
        else:
            require_room_for(len(sums), labels.rows, primal=True)
        basis = product_basis(sums) if is_full and polynomials.is_complete else sums
        variables = polynomials.scaled(morse_range, labels.weights)
        features = Features(
            polynomial_design(basis, variables),
            Variances.alike(len(basis)),
            penalties(basis.degrees),
        )
        solution = fit_linear(features, labels, ridge=self._ridge)
        self.ridge_ = solution.ridge
        self.prior_ = None
        self.borrowed_ = False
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
        answers: Functional | None = None,
        molecule: Molecule | None = None,
    ) -> tuple[Array, Array]:
        if self.__sklearn_is_fitted__():
            molecule = self.molecule
        else:
            batch = as_batch(pool, molecule)
            molecule = self._adapt(molecule or self._molecule_of(batch.numbers, batch.positions))
            molecule = self._parted(molecule, as_batch(pool, molecule).positions)
        assert molecule is not None
        positions = as_batch(pool, molecule).positions
        size = len(positions)
        if labelled is not None:
            positions = np.concatenate([positions, as_batch(labelled, molecule).positions])
        prior = self.prior_ or self.prior or self._usual_prior(molecule, positions)
        is_plain = self._ridge is not None
        return prior.information(molecule, positions, size, forces, answers, plain=is_plain)

    def _usual_prior(self, molecule: Molecule, positions: Array) -> Prior:
        polynomials = self._polynomials(molecule, blank(molecule, positions, self.force_weight))
        morse_range = self._morse_range(molecule)
        if isinstance(polynomials, ValencePolynomials):
            sums = first_pool(polynomials, self.degree, morse_range)
        else:
            full = full_sums(polynomials, self.degree, self.max_terms)
            sums = first_terms(polynomials, self.degree, full)
        return Prior.of(polynomials, sums, morse_range)

    def _wants_valence(self, molecule: Molecule) -> bool:
        """Return whether the settings and the molecule's size call for valence variables."""
        if self.variables != "auto":
            return self.variables != "pairs"
        of_pairs = self.degree or self._ridge is not None or self.products
        has_range = self.morse_range not in (None, "auto")
        return not of_pairs and not has_range and len(molecule.numbers) in VALENCE_ATOMS

    def _polynomials(self, molecule: Molecule, labels: Labels) -> Polynomials:
        """Choose the variables."""
        if molecule.parting is not None:
            return PartingPolynomials.of(molecule, labels)
        if self.prior is None and self._wants_valence(molecule):
            if has_valence(molecule, molecule.numbers, labels.datasets[0].positions):
                return ValencePolynomials(molecule, labels)
            if self.variables != "auto":
                raise DataError(
                    f"variables={self.variables!r} needs one molecule of 3 to 60 atoms, whose "
                    "bonds neither its frames nor its symmetry change: use variables='pairs'"
                )
        return Polynomials(molecule, labels)

    def _check_settings(self) -> None:
        if self.variables not in VARIABLES:
            raise DataError(
                f"variables must be {', '.join(map(repr, VARIABLES))}, not {self.variables!r}"
            )
        if self.variables in ("valence", "baseline") and (self.products or self._ridge is not None):
            raise DataError(
                f"variables={self.variables!r} goes with neither ridge= nor products=True"
            )
        if self.variables == "baseline" and self.morse_range not in (None, "auto"):
            raise DataError("variables='baseline' brings its own range: leave out morse_range=")
        if self.prior is not None:
            self._check_borrowing()
        if self.degree is not None:
            require("degree", self.degree, 1, MOST_DEGREE, whole=True)
        if self.morse_range not in (None, "auto"):
            require("morse_range, unless 'auto',", self.morse_range, 0, above=True)
        if self._ridge is not None and self.products:
            raise DataError("products=True needs the learned prior: leave out ridge=")
        if self.max_terms is not None:
            require("max_terms", self.max_terms, 2, whole=True)

    def _check_borrowing(self) -> None:
        if not isinstance(self.prior, Prior) or self.prior.molecule is None:
            raise DataError(
                "prior must be the prior_ of a PIP that this version of deltapes has fitted, such "
                f"as cheap.correction_.prior_, not {self.prior!r}"
            )
        usual = PIP().get_params()
        for name in "degree", "symmetry", "morse_range", "ridge", "variables", "products":
            if not np.array_equal(getattr(self, name), usual[name]):
                raise DataError(f"a prior brings its own terms and variables: leave out {name}=")

    @property
    def _lent(self) -> Prior | None:
        return self.prior_

    @property
    def variables_(self) -> str:
        return "valence" if self.polynomial_.variables.is_valence else "pairs"

    @property
    def degree_(self) -> int:
        return int(self.polynomial_.basis.degrees.max())

    @property
    def morse_range_(self) -> float:
        return self.polynomial_.morse_range

    @property
    def committee_(self) -> Uncertainty | None:
        return self.polynomial_.uncertainty

    @property
    def _given_range(self) -> float | None:
        return None if self.morse_range in (None, "auto") else float(self.morse_range)

    def _morse_range(self, molecule: Molecule) -> float:
        self._check_settings()
        # The MSA program has 2 bohr.
        return self._given_range or 2 * BOHR

    def _details(self) -> dict[str, object]:
        kind = " in bonds, angles and torsions" if self.variables_ == "valence" else ""
        shape = (
            f"{self.n_terms_:,} terms up to degree {self.degree_}{kind}, "
            f"Morse range {self.morse_range_:.3g} Å"
        )
        if self.prior_ is None:
            return {"polynomial": f"{shape}, ridge {self.ridge_:.0e}"}
        source = "borrowed" if self.borrowed_ else "learned"
        return {"polynomial": f"{shape}, {source} prior", "noise": self.prior_.noise}
