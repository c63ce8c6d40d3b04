"""Torsion scans: the energy as a group turns about a bond, rigidly or with all else relaxed."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.constraints import FixConstraint
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from deltapes.analysis.common import ConvergenceError, PotentialLike, Prediction, marked, resolve
from deltapes.analysis.stationary import minimize
from deltapes.arrays import Array
from deltapes.core.potential import Potential
from deltapes.errors import DataError
from deltapes.memory import require_room_for_atoms
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.rotors import Rotor, find_rotors
from deltapes.plots import Figure, finish, new_figure
from deltapes.progress import progress
from deltapes.report import Cell, Parts, Table
from deltapes.terms.bonded_types import path_name
from deltapes.units import WAVENUMBER

#: Two atoms, or their elements as in "C-O".
Bond = tuple[int, int] | str


@dataclass(frozen=True, repr=False, eq=False)
class TorsionScan(Prediction):
    """The energy as a group turns.

    Attributes
    ----------
    angles : (points,), degrees added to the rotor's dihedral
    energies : (points,), eV above the lowest point
    images : the geometries
    """

    rotor: Rotor
    relaxed: bool
    angles: Array
    energies: Array
    images: list[Atoms]

    @property
    def barrier(self) -> float:
        """The highest less the lowest energy of a spline through the points, eV."""
        spline = CubicSpline(self.angles, self.energies)
        turning = spline.derivative().roots(extrapolate=False)
        return float(np.ptp(spline(np.append(self.angles, turning[np.isfinite(turning)]))))

    def plot(self, path: str | Path | None = None) -> Figure:
        """Draw the energy against the turn, and save the figure if given a path."""
        figure, axes = new_figure()
        axes.plot(self.angles, self.energies / WAVENUMBER, marker="o", markersize=3)
        axes.set(xlabel="turn (degrees)", ylabel="energy (cm⁻¹)", title=self._title())
        return finish(figure, path, self.missed_target)

    def _title(self) -> str:
        name = path_name(self.images[0].numbers, self.rotor.dihedral)
        return f"{'Relaxed' if self.relaxed else 'Rigid'} scan of {name}"

    def _parts(self) -> Parts:
        dihedrals = [
            round(float(self.rotor.angle(atoms.positions)), 1) % 360 for atoms in self.images
        ]
        rows = [
            (Cell.of(angle, "g"), Cell.of(dihedral, ".1f"), Cell.of(energy / WAVENUMBER, ",.1f"))
            for angle, dihedral, energy in zip(self.angles, dihedrals, self.energies, strict=True)
        ]
        title = f"{self._title()}: barrier {self.barrier / WAVENUMBER:,.0f} cm⁻¹"
        return [Table(["turn", "dihedral", "cm⁻¹"], rows, title)]


@marked
def torsion_scan(
    model: PotentialLike,
    atoms: Atoms | None = None,
    bond: Bond | None = None,
    angles: ArrayLike | None = None,
    *,
    relax: bool = False,
) -> TorsionScan:
    """Turn the smaller side of a bond, from the given atoms or else from the minimum.

    >>> barrier = dp.analysis.torsion_scan(ethanol, bond="C-C").barrier

    Parameters
    ----------
    bond : two indices, or elements such as ``"C-O"``; not needed if there is one rotor
    angles : ascending turns in degrees, by default a full circle in steps of 10
    relax : whether to minimise all else at each dihedral
    """
    potential, atoms = resolve(model, minimize(model) if atoms is None else atoms)
    rotor = rotor_of(Molecule.from_atoms(atoms), bond)
    angles = np.linspace(0, 360, 37) if angles is None else np.asarray(angles, dtype=float)
    is_list = angles.ndim == 1 and len(angles) > 1 and np.isfinite(angles).all()
    if not is_list or (np.diff(angles) <= 0).any():
        raise DataError(f"angles must be two or more ascending turns in degrees, not {angles}")
    require_room_for_atoms(len(angles), len(atoms), "scan fewer angles")
    images = []
    for dihedral in progress(rotor.angle(atoms.positions) + angles, "scanning", unit="angle"):
        atoms = atoms.copy()
        atoms.positions = rotor.turn(atoms.positions, dihedral - rotor.angle(atoms.positions))
        if relax:
            atoms = _relaxed(potential, atoms, rotor)
        images.append(atoms)
    energies = potential.energy(images)
    return TorsionScan(rotor, relax, angles, energies - energies.min(), images)


def rotor_of(molecule: Molecule, bond: Bond | None) -> Rotor:
    """Return the rotor of two atoms, or the only one that has the named elements, if any."""
    if isinstance(bond, tuple | list | np.ndarray) and len(bond) == 2:
        return Rotor.about(molecule, *bond)
    fitting = rotors = find_rotors(molecule)
    if bond is not None:
        symbols = Atoms(molecule.numbers).symbols
        elements = sorted(str(bond).split("-"))
        fitting = [rotor for rotor in rotors if sorted(symbols[list(rotor.bond)]) == elements]
    if len(fitting) != 1:
        choices = listed_rotors(molecule, rotors) or "none"
        raise DataError(f"bond={bond!r} must pick one rotor, and there are: {choices}")
    return fitting[0]


def listed_rotors(molecule: Molecule, rotors: list[Rotor]) -> str:
    """Return the rotors' bonds, for a message."""
    return ", ".join(f"{r.bond} for {path_name(molecule.numbers, r.bond)}" for r in rotors)


class _FixedDihedral(FixConstraint):
    """Holds a rotor's dihedral. ASE's ``FixInternals`` takes ten times as long as a surface."""

    def __init__(self, rotor: Rotor, start: Array) -> None:
        self.rotor = replace(rotor, dihedrals=rotor.dihedrals[:1])
        self.start = start.copy()

    def adjust_positions(self, atoms: Atoms, new: Array) -> None:
        # Newton's steps, of which two or three suffice.
        for _ in range(10):
            if abs(miss := self.rotor.twist(new, self.start)) < 1e-9:
                break
            gradient = self.rotor.twist_gradient(new)
            new -= miss * gradient / np.vdot(gradient, gradient)

    def adjust_forces(self, atoms: Atoms, forces: Array) -> None:
        gradient = self.rotor.twist_gradient(atoms.positions)
        forces -= gradient * np.vdot(gradient, forces) / np.vdot(gradient, gradient)


def _relaxed(potential: Potential, atoms: Atoms, rotor: Rotor) -> Atoms:
    """Return the minimum at the atoms' dihedral, with only their own constraints left on it."""
    dihedral = float(rotor.angle(atoms.positions))
    atoms.constraints = [*atoms.constraints, _FixedDihedral(rotor, atoms.positions)]
    try:
        atoms = minimize(potential, atoms, fmax=1e-3)
    except ConvergenceError as error:
        raise ConvergenceError(f"at a dihedral of {dihedral:.1f}°, {error}") from None
    atoms.constraints = atoms.constraints[:-1]
    return atoms
