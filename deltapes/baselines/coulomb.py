"""The repulsion of the nuclei."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.jit import kernel
from deltapes.molecule.geometry import atom_pairs, distances, pair_hessian
from deltapes.terms import Term
from deltapes.units import BOHR, HARTREE

#: e² / 4πε₀ in eV·Å.
COULOMB = HARTREE * BOHR


def pair_strengths(numbers: Indices) -> Array:
    """Return Z·Z·e² / 4πε₀ for each pair of atoms, eV·Å."""
    return COULOMB * numbers[atom_pairs(len(numbers))].prod(axis=1)


@dataclass(frozen=True, eq=False, repr=False)
class Coulomb(Term):
    """``V = Σ Z·Z / r`` over all pairs of any molecule.

    Morse variables vanish at long range, so a correction in them cannot cancel this tail.
    Under such a correction ``DeltaModel`` therefore screens each pair by ``exp(-r / screening)``,
    which keeps the exact singularity.
    """

    screening: float = math.inf

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        _add(numbers.astype(float), 1 / self.screening, positions, energies, forces)

    def compute_hessian(self, numbers: Indices, positions: Array) -> Array:
        pairs, r, rate = atom_pairs(len(numbers)), distances(positions), 1 / self.screening
        energies = pair_strengths(numbers) * np.exp(-rate * r) / r
        decay = rate + 1 / r
        return pair_hessian(positions, pairs, -decay * energies, (decay**2 + r**-2) * energies)

    def screened(self, reach: float) -> "Coulomb":
        # The tail then fades as the square of a Morse variable, which a polynomial follows well.
        return Coulomb(min(self.screening, reach / 2))

    def __repr__(self) -> str:
        return "Coulomb()" if self.screening == math.inf else f"Coulomb({self.screening:g})"


@kernel
def _add(charges: Array, rate: float, x: Array, energies: Array, forces: Any) -> None:
    for frame in range(len(x)):
        for i in range(len(charges)):
            for j in range(i):
                square = 0.0
                for k in range(3):
                    square += (x[frame, i, k] - x[frame, j, k]) ** 2
                r = math.sqrt(square)
                energy = COULOMB * charges[i] * charges[j] * math.exp(-rate * r) / r
                energies[frame] += energy
                if forces is not None:
                    for k in range(3):
                        push = energy * (rate + 1 / r) / r * (x[frame, i, k] - x[frame, j, k])
                        forces[frame, i, k] += push
                        forces[frame, j, k] -= push
