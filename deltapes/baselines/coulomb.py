"""The repulsion of the nuclei."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import erfc

from deltapes.arrays import Array, Indices
from deltapes.jit import kernel
from deltapes.molecule.geometry import atom_pairs, distances, pair_hessian
from deltapes.potential import Term
from deltapes.units import BOHR, HARTREE

#: e² / 4πε₀ in eV·Å.
COULOMB = HARTREE * BOHR


@dataclass(frozen=True, eq=False, repr=False)
class Coulomb(Term):
    """``V = Σ Z·Z / r`` over all pairs of any molecule.

    Morse variables vanish at long range, so a correction in them cannot cancel this tail.
    Under such a correction ``DeltaModel`` therefore screens each pair by ``erfc(r / screening)``,
    which keeps the exact singularity.
    """

    screening: float = math.inf

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        _add(numbers.astype(float), 1 / self.screening, positions, energies, forces)

    def compute_hessian(self, numbers: Indices, positions: Array) -> Array:
        pairs, r, rate = atom_pairs(len(numbers)), distances(positions), 1 / self.screening
        strength = COULOMB * numbers[pairs].prod(axis=1)
        bell = strength * 2 * rate / math.sqrt(math.pi) * np.exp(-((rate * r) ** 2))
        slopes = -(strength * erfc(rate * r) / r + bell) / r
        return pair_hessian(positions, pairs, slopes, 2 * (rate**2 * bell - slopes / r))

    def screened(self, reach: float) -> "Coulomb":
        return Coulomb(min(self.screening, reach))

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
                r, strength = math.sqrt(square), COULOMB * charges[i] * charges[j]
                energy, bell = strength / r, 0.0
                if rate > 0:
                    energy *= math.erfc(rate * r)
                    bell = strength * 2 * rate / math.sqrt(math.pi) * math.exp(-square * rate**2)
                energies[frame] += energy
                if forces is not None:
                    for k in range(3):
                        push = (energy + bell) / square * (x[frame, i, k] - x[frame, j, k])
                        forces[frame, i, k] += push
                        forces[frame, j, k] -= push
