"""Weighted frames, and the choices that a polynomial fit makes on them."""

import math
from dataclasses import dataclass

import numpy as np

from deltapes.arrays import Array
from deltapes.basis.monomials import Basis, full_basis
from deltapes.basis.variables import Morse, Variables
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting import held_out
from deltapes.fitting.least_squares import NormalEquations, Problem, require_room_for
from deltapes.fitting.linear import linear_problem
from deltapes.fitting.pip.selection import select
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import order
from deltapes.progress import progress
from deltapes.units import BOHR

MORSE_RANGES = BOHR * np.array([1.5, 2.0, 3.0, 4.0, 6.0])
#: Morse ranges are compared on a basis of at most so many terms, and on so many frames.
TRIAL_TERMS, TRIAL_FRAMES = 1500, 1000
#: Selection sums over every element of the group.
LARGEST_GROUP = 2000


@dataclass(frozen=True)
class Training:
    """Frames with the weights (frames,) of their squared errors."""

    molecule: Molecule
    data: Dataset
    energy_weights: Array
    force_weights: Array

    @property
    def offset(self) -> float:
        return float(np.median(self.data.energies))

    def variables(self, morse_range: float) -> Variables:
        positions, weights = self.data.positions, self.energy_weights
        return Variables.from_frames(
            self.molecule.pair_classes, positions, weights, Morse(float(morse_range))
        )

    def problem(self, basis: Basis, morse_range: float) -> Problem:
        weights = self.energy_weights, self.force_weights
        return linear_problem(basis, self.variables(morse_range), self.data, self.offset, *weights)

    def basis(self, degree: int, most: int | None, morse_range: float) -> tuple[Basis, bool]:
        """Return the full basis, or a selected one if that is too large, and whether it was."""
        symmetry, size = self.molecule.pair_symmetry, order(self.molecule.symmetry)
        at_least = math.comb(symmetry.shape[1] + degree, degree) // size
        if most is None or at_least <= most:
            require_room_for(at_least)
            basis = full_basis(symmetry, degree)
            if most is None or len(basis) <= most:
                return basis, False
        require_room_for(most)
        if size > LARGEST_GROUP:
            raise DataError(
                f"terms are selected for groups of up to {LARGEST_GROUP:,} permutations, and this "
                f"one has {size:,}: use GroupPIP, or a smaller symmetry="
            )
        return select(self, morse_range, degree, most), True

    def best_morse_range(self, degree: int, most: int | None) -> float:
        """Return the range with which a small basis predicts held-out frames best."""
        basis, _ = self.basis(degree, min(most or TRIAL_TERMS, TRIAL_TERMS), MORSE_RANGES[2])
        test, *others = held_out.folds(len(self.data))
        losses = []
        for morse_range in progress(MORSE_RANGES, "Morse range"):
            equations = NormalEquations(self.problem(basis, morse_range))
            equations.add(
                np.concatenate(others)[
                    : max(TRIAL_FRAMES, 8 * len(basis) * (self.data.forces is None))
                ]
            )
            losses.append(held_out.best_ridge(equations, test)[1])
        return float(MORSE_RANGES[np.argmin(losses)])
