"""The ``PIP`` fitter."""

import math

import numpy as np

from deltapes.arrays import Array
from deltapes.errors import DataError
from deltapes.fitters.fitter import Fitter, Task
from deltapes.fitters.held_out import solve
from deltapes.fitters.least_squares import require_memory
from deltapes.fitters.pip.basis import full_basis
from deltapes.fitters.pip.polynomial import Polynomial, linear_problem
from deltapes.fitters.pip.variables import Variables
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import Symmetry, order
from deltapes.settings import require
from deltapes.units import BOHR


class PIP(Fitter):
    """``V = Σ c·p(y)``: permutationally invariant polynomials p in ``y = exp(-r / λ)``.

    Parameters
    ----------
    degree : the highest total degree
    symmetry : ``"auto"``, ``"full"``, MSA's ``"4 1"``, blocks such as ``[(3, 4), (5, 6, 7)]``,
        or permutations that generate the group
    morse_range : λ, Å
    force_weight : on the squared force errors. At 1, energies and forces count equally in atomic
        units, as in MSA; at 0 the forces are not used
    ridge : the penalty on the highest degree, relative to each term's own sum of squares.
        ``"auto"`` chooses it on held-out frames
    energy_weighting : E₀ of MSA's factor ``E₀ / (E₀ + E - lowest)`` on each frame's errors, eV
    guard : whether to bound the surface outside the training data
    check_labels : whether to look for wrong signs and units in the labels

    Attributes
    ----------
    n_terms_, ridge_ : the size of the basis, and the ridge that was used
    polynomial_, committee_ : the bare fit, and what gives its uncertainty
    """

    def __init__(
        self,
        degree: int,
        symmetry: Symmetry = "auto",
        morse_range: float = 2 * BOHR,
        force_weight: float = 1.0,
        ridge: float | str = "auto",
        *,
        energy_weighting: float | None = None,
        guard: bool = True,
        check_labels: bool = True,
    ) -> None:
        self.degree = degree
        self.symmetry = symmetry
        self.morse_range = morse_range
        self.force_weight = force_weight
        self.ridge = ridge
        self.energy_weighting = energy_weighting
        self.guard = guard
        self.check_labels = check_labels

    def _fit_term(self, task: Task) -> Polynomial:
        require("degree", self.degree, 1, whole=True)
        require("morse_range", self.morse_range, 0, above=True)
        require("force_weight", self.force_weight, 0)
        if self.ridge != "auto":
            require("ridge, unless 'auto',", self.ridge, 0)
        if self.degree > 40:
            raise DataError(
                f"degree {self.degree} is past what double precision can fit: at most 40"
            )
        molecule, used = task.molecule, task.weights > 0
        data, weights = task.target[used], task.weights[used]
        monomials = math.comb(len(molecule.pair_classes) + self.degree, self.degree)
        require_memory(monomials // order(molecule.symmetry))
        basis = full_basis(molecule.pair_symmetry, self.degree)
        variables = Variables.from_frames(molecule, data.positions, weights, self.morse_range)
        offset = float(np.median(data.energies))
        problem = linear_problem(
            basis, variables, data, offset, weights, self.force_weight * weights
        )
        coefficients, self.ridge_, self.committee_ = solve(problem, self.ridge, task.ordinary[used])
        self.n_terms_ = len(basis)
        self.polynomial_ = Polynomial(basis, variables, coefficients, offset)
        return self.polynomial_

    def compute_uncertainty(self, positions: Array) -> Array:
        blocks = np.array_split(positions, len(positions) // 512 + 1)
        values = map(self.polynomial_.term_values, blocks)
        return np.concatenate([self.committee_.deviations(each) for each in values])

    def morse_reach(self, molecule: Molecule) -> float:
        return self.morse_range

    def _details(self) -> dict[str, object]:
        return {"polynomial": f"{self.n_terms_:,} terms, ridge {self.ridge_:g}"}
