"""A fitted dipole surface: ``μ = Q·c + Σ qᵢ(x)·(rᵢ − c)``, with c the centroid of the atoms.

Each charge qᵢ is a polynomial in the distances. Equivalent atoms share theirs, and evaluate it on
permuted positions. So μ turns with the molecule, has its symmetry, and has the total charge Q.
The form is that of Braams and Bowman, Int. Rev. Phys. Chem. 28, 577 (2009).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.source.tracing import Code
from deltapes.core.dipole import Dipole
from deltapes.core.sums import export_on
from deltapes.core.term import Result
from deltapes.report import number
from deltapes.terms.polynomial import Polynomial
from deltapes.units import DEBYE


@dataclass(frozen=True, eq=False, repr=False)
class Charges(Dipole):
    """Atomic charges that depend on the geometry.

    Attributes
    ----------
    polynomials : one for each class of equivalent atoms
    classes, orders : (atoms,) and (atoms, atoms). Atom i has the charge that
        ``polynomials[classes[i]]`` gives for ``positions[orders[i]]``
    charge : Q, which is 0 in a correction
    error : the RMSE of a component on frames that are left out of the fit, e·Å
    level : the level of theory of the labels, where known
    """

    polynomials: tuple[Polynomial, ...]
    classes: Indices
    orders: Indices
    charge: int
    error: float
    level: str | None

    def values(self, numbers: Indices, positions: Array) -> Array:
        charges = [term.energies(numbers, positions[:, order]) for term, order in self._atoms]
        centres = positions.mean(axis=1)
        arms = positions - centres[:, None]
        return self.charge * centres + np.einsum("af,fak->fk", np.array(charges), arms)

    def draws(self, numbers: Indices, positions: Array) -> Array:
        charges = [term.draws(numbers, positions[:, order]) for term, order in self._atoms]
        arms = positions - positions.mean(axis=1, keepdims=True)
        return np.einsum("afd,fak->fdk", np.array(charges), arms)

    def restored(self, order: Indices) -> "Charges":
        back = np.argsort(order)
        return replace(self, classes=self.classes[back], orders=order[self.orders][back])

    def export(self, code: Code, numbers: Indices, positions: Any, dipole: Any) -> None:
        charges = code.zeros(len(numbers))
        for atom, (term, order) in enumerate(self._atoms):
            result = Result(code.zeros(1), code.zeros(positions.shape), code.zeros(1))
            export_on(term, order, code, numbers, positions, result)
            charges[atom] = result.energies[0]
        code.call(_add_dipole, float(self.charge), charges, positions[0], dipole)

    @property
    def _atoms(self) -> list[tuple[Polynomial, Indices]]:
        return [
            (self.polynomials[n], row) for n, row in zip(self.classes, self.orders, strict=True)
        ]

    def __repr__(self) -> str:
        terms = sum(len(term.basis) for term in self.polynomials)
        level = f"{self.level}, " if self.level else ""
        return f"{level}{terms:,} terms, held-out RMSE {number(self.error / DEBYE)} D"


def _add_dipole(charge: float, charges: Array, x: Array, dipole: Array) -> None:
    """Add μ, with what the charges lack of Q shared out evenly, which puts it on the centroid."""
    rest = charge
    for atom in range(len(x)):
        rest -= charges[atom]
    for atom in range(len(x)):
        for k in range(3):
            dipole[k] += (charges[atom] + rest / len(x)) * x[atom, k]
