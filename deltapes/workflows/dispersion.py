"""Grimme's D2 dispersion, which is part of B97-D and ωB97X-D and which PySCF lacks.

S. Grimme, J. Comput. Chem. 27, 1787 (2006); J.-D. Chai and M. Head-Gordon, Phys. Chem. Chem.
Phys. 10, 6615 (2008).
"""

from typing import NamedTuple

import numpy as np
from ase import Atoms, units
from ase.calculators.vdwcorrection import vdWDB_Grimme06jcc

from deltapes.arrays import Array
from deltapes.errors import DataError
from deltapes.molecule.geometry import atom_pairs

#: The scale s₆ of each functional that has one.
D2_SCALES = {"PBE": 0.75, "BLYP": 1.2, "BP86": 1.05, "TPSS": 1.0, "B3LYP": 1.05}


class D2(NamedTuple):
    """``E = −s₆ Σ f(r / R) √(C₆ᵢ C₆ⱼ) / r⁶``, where R is the sum of two van der Waals radii.

    The damping is ``f(x) = 1 / (1 + exp(−20 (x − 1)))``, or ``1 / (1 + 6 x⁻¹²)`` with
    ``power_damping``, as in ωB97X-D.
    """

    scale: float
    power_damping: bool = False

    def compute(self, atoms: Atoms) -> tuple[float, Array]:
        """Return the energy (eV) and the forces (eV/Å)."""
        strengths, radii = d2_parameters(atoms)
        first, second = atom_pairs(len(atoms)).T
        vectors = atoms.positions[first] - atoms.positions[second]
        r = np.linalg.norm(vectors, axis=1)
        x = r / (radii[first] + radii[second])
        damping = 1 / (1 + (6 * x**-12 if self.power_damping else np.exp(-20 * (x - 1))))
        energies = -self.scale * damping * np.sqrt(strengths[first] * strengths[second]) / r**6
        power = (12 if self.power_damping else 20 * x) * (1 - damping) - 6  # d ln E / d ln r
        pulls = (energies * power / r**2)[:, None] * vectors
        forces = np.zeros((len(atoms), 3))
        np.add.at(forces, first, -pulls)
        np.add.at(forces, second, pulls)
        return float(energies.sum()), forces


def d2_parameters(atoms: Atoms) -> tuple[Array, Array]:
    """Return each atom's C₆ (eV Å⁶) and van der Waals radius (Å)."""
    if (heavy := atoms.numbers > 54).any():
        raise DataError(f"D2 dispersion ends at xenon, and has no {atoms[heavy].symbols[0]}")
    rows = ["Y-Cd" if 39 <= atom.number <= 48 else atom.symbol for atom in atoms]
    strengths, radii = np.transpose([vdWDB_Grimme06jcc[row] for row in rows])
    return strengths * units.J * units.nm**6 / units.mol, radii
