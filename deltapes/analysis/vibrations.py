"""Harmonic frequencies, normal modes and the zero-point energy."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms, units
from numpy.typing import ArrayLike

from deltapes.analysis.common import internal_modes, resolve
from deltapes.analysis.stationary import minimize
from deltapes.arrays import Array
from deltapes.errors import DataError
from deltapes.report import Report, table
from deltapes.units import WAVENUMBER

#: ħ in ASE's units: eV, Å and atomic mass units.
HBAR: float = units._hbar * units.J * units.s
#: With a larger force (eV/Å) on any atom, a geometry is not stationary.
STATIONARY = 0.05

#: One mass for each atom, or the changed ones by element or index: ``{"H": 2.014}``.
Masses = ArrayLike | Mapping[str | int, float] | None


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

    ``masses`` (u) replace the atoms' own: all of them, or some, as in ``{"H": 2.014, 0: 13.003}``.
    """
    potential, atoms = resolve(model, minimize(model) if atoms is None else atoms)
    atoms.set_masses(masses_of(atoms, masses))
    force = np.linalg.norm(potential.energy_and_forces(atoms)[1], axis=1).max()
    if force > STATIONARY:
        warnings.warn(
            f"the largest force is {force:.2g} eV/Å, so these are not the frequencies of a "
            "stationary point: call minimize or saddle first",
            stacklevel=2,
        )
    squares, modes = internal_modes(potential.hessian(atoms), atoms.positions, atoms.get_masses())
    return NormalModes(atoms, np.sign(squares) * np.sqrt(abs(squares)) * HBAR / WAVENUMBER, modes)


def frequencies(model: Any, atoms: Atoms | None = None, masses: Masses = None) -> Array:
    """Return the harmonic frequencies in cm⁻¹, ascending, imaginary ones as negative."""
    return normal_modes(model, atoms, masses).frequencies


def masses_of(atoms: Atoms, masses: Masses) -> Array:
    """Return the mass of each atom. An index counts before an element."""
    if masses is None or isinstance(masses, Mapping):
        changes, symbols = masses or {}, atoms.get_chemical_symbols()
        for key in set(changes) - {*symbols, *range(len(atoms))}:
            raise DataError(
                f"masses: {key!r} is neither an element nor an index of {atoms.symbols}"
            )
        own = enumerate(zip(symbols, atoms.get_masses(), strict=True))
        masses = [changes.get(atom, changes.get(symbol, mass)) for atom, (symbol, mass) in own]
    values = np.asarray(masses, dtype=float)
    if values.shape != (len(atoms),) or not (np.isfinite(values) & (values > 0)).all():
        raise DataError(f"expected {len(atoms)} masses above 0, not {values}")
    return values
