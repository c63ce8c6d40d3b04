"""The ``PIP`` fitter."""

from deltapes.basis.monomials import MOST_DEGREE
from deltapes.fitting.fitter import Fitter
from deltapes.fitting.held_out import solve
from deltapes.fitting.pip.training import Training
from deltapes.fitting.task import Task
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import Symmetry
from deltapes.settings import MOST_WEIGHT, require
from deltapes.terms.polynomial import Polynomial
from deltapes.terms.uncertainty import Uncertainty
from deltapes.units import BOHR


class PIP(Fitter):
    """``V = Σ c·p(y)``: permutationally invariant polynomials p in ``y = exp(-r / λ)``.

    >>> model = dp.PIP(degree=5).fit(low)

    Parameters
    ----------
    degree : the highest total degree
    symmetry : ``"auto"``, ``"full"``, MSA's ``"4 1"``, blocks such as ``[(3, 4), (5, 6, 7)]``,
        or permutations that generate the group
    morse_range : λ, Å; ``"auto"`` chooses it on held-out frames
    force_weight : on the squared force errors. At 1, energies and forces count equally in atomic
        units, as in MSA; at 0 the forces are not used
    ridge : the penalty on the highest degree, relative to each term's own sum of squares.
        ``"auto"`` chooses it on held-out frames
    max_terms : if the full basis has more terms than this, only those that matter most are used
    energy_weighting : E₀ of MSA's factor ``E₀ / (E₀ + E - lowest)`` on each frame's errors, eV
    guard : whether to bound the surface outside the training data
    check_labels : whether to look for wrong signs and units in the labels

    Attributes
    ----------
    n_terms_, ridge_, morse_range_ : the size of the basis, and the settings that were used
    polynomial_, committee_ : the bare fit, and what gives its uncertainty
    """

    def __init__(
        self,
        degree: int,
        symmetry: Symmetry = "auto",
        morse_range: float | str = 2 * BOHR,
        force_weight: float = 1.0,
        ridge: float | str = "auto",
        *,
        max_terms: int | None = None,
        energy_weighting: float | None = None,
        guard: bool = True,
        check_labels: bool = True,
    ) -> None:
        self.degree = degree
        self.symmetry = symmetry
        self.morse_range = morse_range
        self.force_weight = force_weight
        self.ridge = ridge
        self.max_terms = max_terms
        self.energy_weighting = energy_weighting
        self.guard = guard
        self.check_labels = check_labels

    def _fit_term(self, task: Task) -> Polynomial:
        self._check_settings()
        used = task.weights > 0
        weights = task.weights[used]
        training = Training(task.molecule, task.target[used], weights, self.force_weight * weights)
        morse_range = self.morse_range
        if isinstance(morse_range, str):
            morse_range = training.best_morse_range(self.degree, self.max_terms)
        basis, selected = training.basis(self.degree, self.max_terms, morse_range)
        problem = training.problem(basis, morse_range)
        coefficients, self.ridge_, uncertainty = solve(
            problem, self.ridge, task.undamped[used], one_fold=selected
        )
        self.n_terms_ = len(basis)
        variables = training.variables(morse_range)
        self.polynomial_ = Polynomial(basis, variables, coefficients, training.offset, uncertainty)
        return self.polynomial_

    def _check_settings(self) -> None:
        require("degree", self.degree, 1, MOST_DEGREE, whole=True)
        require("force_weight", self.force_weight, 0, MOST_WEIGHT)
        if self.morse_range != "auto":
            require("morse_range, unless 'auto',", self.morse_range, 0, above=True)
        if self.ridge != "auto":
            require("ridge, unless 'auto',", self.ridge, 0)
        if self.max_terms is not None:
            require("max_terms", self.max_terms, 2, whole=True)

    @property
    def morse_range_(self) -> float:
        return self.polynomial_.morse_range

    @property
    def committee_(self) -> Uncertainty | None:
        return self.polynomial_.uncertainty

    def _morse_range(self, molecule: Molecule) -> float:
        self._check_settings()
        return 2 * BOHR if isinstance(self.morse_range, str) else self.morse_range

    def _details(self) -> dict[str, object]:
        facts = f"Morse range {self.morse_range_:.3g} Å, ridge {self.ridge_:.0e}"
        return {"polynomial": f"{self.n_terms_:,} terms, {facts}"}
