"""The repulsion of the nuclei, as a baseline and as the cores of the guards."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import dot, flattened, pull, vector
from deltapes.backends.jit import kernel
from deltapes.backends.routines import Routine
from deltapes.core.potential import BuiltIn, Surface
from deltapes.core.term import Compiled, Term
from deltapes.molecule.geometry import atom_pairs, distances, pair_hessian
from deltapes.molecule.molecule import Molecule
from deltapes.units import BOHR, HARTREE

#: e² / 4πε₀ in eV·Å.
COULOMB = HARTREE * BOHR


def pair_strengths(numbers: Indices) -> Array:
    """Return Z·Z·e² / 4πε₀ for each pair of atoms, eV·Å."""
    return COULOMB * numbers[atom_pairs(len(numbers))].prod(axis=1)


def pair_cores(molecule: Molecule, reaches: Array) -> Array:
    """Return each pair's strength, and the shortest reach (Å) in its class, as (pairs, 2)."""
    classes = molecule.pair_classes
    shortest = [reaches[classes == pair_class].min() for pair_class in classes]
    return np.column_stack([pair_strengths(molecule.numbers), shortest])


@dataclass(frozen=True, eq=False, repr=False)
class Coulomb(Compiled, BuiltIn):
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

    def _with_surface(self, surface: Surface) -> Any:
        return surface.term

    def _routine(self, numbers: Indices, singly: bool) -> Routine:
        return Routine(_add, (numbers.astype(float), 1 / self.screening))

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        r = distances(positions)
        energies = pair_strengths(numbers) * np.exp(-r / self.screening) / r
        decay = 1 / self.screening + 1 / r
        frames = zip(positions, -decay * energies, (decay**2 + r**-2) * energies, strict=True)
        pairs = atom_pairs(len(numbers))
        return np.array([pair_hessian(x, pairs, *derivatives) for x, *derivatives in frames])

    def screened(self, morse_range: float) -> Term:
        # The tail then fades as the square of a Morse variable, which a polynomial follows well.
        return Coulomb(min(self.screening, morse_range / 2)) if morse_range else self

    def __repr__(self) -> str:
        return "Coulomb()" if self.screening == math.inf else f"Coulomb({self.screening:g})"


@kernel
def _add(box: Any, positions: Array, energies: Array, forces: Array, activity: Indices) -> None:
    charges, rate = box.tables
    x, pulls = flattened(positions), flattened(forces)
    for frame in range(len(x)):
        for i in range(len(charges)):
            for j in range(i):
                arm = vector(x[frame], i, j)
                r = math.sqrt(dot(arm, arm))
                energy = COULOMB * charges[i] * charges[j] * math.exp(-rate * r) / r
                energies[frame] += energy
                if len(forces):
                    pull(pulls[frame], i, j, -energy * (rate + 1 / r) / r, arm)
