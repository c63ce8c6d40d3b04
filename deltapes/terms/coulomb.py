"""The repulsion of the nuclei."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.source.tracing import Code
from deltapes.core.potential import BuiltIn, Surface
from deltapes.core.sums import Reordered, Sum
from deltapes.core.term import Result, Term
from deltapes.molecule.geometry import atom_pairs, distances, pair_hessian
from deltapes.terms.formulas import dot, pull
from deltapes.units import BOHR, HARTREE

#: e² / 4πε₀ in eV·Å.
COULOMB = HARTREE * BOHR


def pair_strengths(numbers: Indices) -> Array:
    """Return Z·Z·e² / 4πε₀ for each pair of atoms, eV·Å."""
    return COULOMB * numbers[atom_pairs(len(numbers))].prod(axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class Coulomb(Term, BuiltIn):
    """``V = Σ Z·Z / r`` over all pairs of any molecule.

    Morse variables vanish at long range, so a correction in them cannot cancel this tail.
    Under such a correction ``DeltaModel`` therefore screens each pair by ``exp(-r / screening)``,
    which keeps the exact singularity.

    >>> model = dp.DeltaModel(dp.Coulomb(), dp.PIP(4)).fit(high)
    """

    screening: float = math.inf

    crude = True

    @property
    def _surface(self) -> Surface:
        return Surface(self)

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        _add(numbers * 1.0, 1 / self.screening, positions, result.energies, result.forces)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        code.call(
            _add, numbers * 1.0, 1 / self.screening, positions, result.energies, result.forces
        )

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        pairs, r, rate = atom_pairs(len(numbers)), distances(positions), 1 / self.screening
        energies, decay = pair_strengths(numbers) * np.exp(-rate * r) / r, rate + 1 / r
        frames = zip(positions, -decay * energies, (decay**2 + r**-2) * energies, strict=True)
        return np.array([pair_hessian(x, pairs, *derivatives) for x, *derivatives in frames])

    def __repr__(self) -> str:
        return "Coulomb()" if self.screening == math.inf else f"Coulomb({self.screening:g})"


def screened(term: Term, morse_range: float) -> Term:
    """Return a baseline without any Coulomb tail that variables of this range (Å) cannot cancel."""
    if isinstance(term, Coulomb) and morse_range:
        # The tail then fades as the square of a Morse variable, which a polynomial follows well.
        return Coulomb(min(term.screening, morse_range / 2))
    # A Coulomb term within a fitted model is balanced by its own correction.
    is_plain = isinstance(term, Sum | Reordered)
    return term.map(lambda child: screened(child, morse_range)) if is_plain else term


@kernel
def _add(charges: Array, rate: float, x: Array, energies: Array, forces: Any) -> None:
    for frame in range(len(x)):
        for i in range(len(charges)):
            for j in range(i):
                r = math.sqrt(dot(x, frame, i, j, i))
                energy = COULOMB * charges[i] * charges[j] * math.exp(-rate * r) / r
                energies[frame] += energy
                pull(forces, x, frame, i, j, i, -energy * (rate + 1 / r) / r)
