"""Harmonic frequencies, normal modes and the zero-point energy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms

from deltapes.analysis.common import resolve
from deltapes.analysis.stationary import STATIONARY, minimize
from deltapes.arrays import Array
from deltapes.errors import warn
from deltapes.molecule.geometry import internal_modes
from deltapes.molecule.masses import Masses, masses_of
from deltapes.report import Report, table
from deltapes.units import HBAR, WAVENUMBER


@dataclass(frozen=True, repr=False, eq=False)
class NormalModes(Report):
    """The 3N − 6 vibrations of a geometry, or 3N − 5 if it is linear.

    Attributes
    ----------
    atoms : the geometry, with the masses that were used
    frequencies : (modes,), cm⁻¹, ascending, imaginary ones as negative
    modes : (modes, atoms, 3), Cartesian displacements with ``Σ m·|mode|² = 1``
    """

    atoms: Atoms
    frequencies: Array
    modes: Array

    @property
    def zero_point_energy(self) -> float:
        """``½ Σ ħω`` over the real modes, eV."""
        return float(self.frequencies.clip(0).sum() * WAVENUMBER / 2)

    def __str__(self) -> str:
        rows = (
            [mode, f"{abs(value):.1f}{'i' * int(value < 0)}"]
            for mode, value in enumerate(self.frequencies, start=1)
        )
        energy = self.zero_point_energy / WAVENUMBER
        return f"{table(['mode', 'cm⁻¹'], rows)}\nzero-point energy {energy:,.1f} cm⁻¹"


def normal_modes(model: Any, atoms: Atoms | None = None, masses: Masses = None) -> NormalModes:
    """Return the vibrations of the atoms as they are; without atoms, those of the minimum.

    ``masses`` replace the atoms' own, in u or by name: all, or some: ``{"H": "D", 0: 13.003}``.

    >>> modes = dp.analysis.normal_modes(ethanol, masses={"H": "D"})
    """
    potential, atoms = resolve(model, minimize(model) if atoms is None else atoms)
    atoms.set_masses(masses_of(atoms, masses))
    force = np.linalg.norm(potential.energy_and_forces(atoms)[1], axis=1).max()
    if force > STATIONARY:
        warn(
            f"the largest force is {force:.2g} eV/Å, so these are not the frequencies of a "
            "stationary point: call minimize or saddle first"
        )
    squares, modes = internal_modes(potential.hessian(atoms), atoms.positions, atoms.get_masses())
    return NormalModes(atoms, np.sign(squares) * np.sqrt(abs(squares)) * HBAR / WAVENUMBER, modes)


def frequencies(model: Any, atoms: Atoms | None = None, masses: Masses = None) -> Array:
    """Return the harmonic frequencies in cm⁻¹, ascending, imaginary ones as negative.

    >>> len(dp.analysis.frequencies(ethanol))
    21
    """
    return normal_modes(model, atoms, masses).frequencies
