"""Minima and first-order saddles."""

import warnings
from typing import Any

import numpy as np
from ase import Atoms
from ase.build import minimize_rotation_and_translation
from ase.constraints import FixConstraint
from ase.mep import NEB
from ase.optimize import BFGS, FIRE

from deltapes.analysis.common import for_search, resolve
from deltapes.arrays import Array
from deltapes.core.potential import Potential, Surface
from deltapes.errors import DataError, ExtrapolationWarning
from deltapes.molecule.geometry import internal_modes
from deltapes.molecule.masses import Masses, isotopic_masses
from deltapes.settings import MOST_STEPS, require

#: A curvature (eV/Å²) above minus this is flat. For a hydrogen atom it is 16i cm⁻¹.
FLAT = 1e-3
#: No atom moves further (Å) in one step.
STEP = 0.1
#: With a larger force (eV/Å) on any atom, a geometry is not stationary.
STATIONARY = 0.05


class ConvergenceError(DataError):
    """What a search sought cannot be reached from the geometry and the settings given."""


def minimize(
    model: Any, atoms: Atoms | None = None, *, fmax: float = 1e-4, steps: int = 1000
) -> Atoms:
    """Return the minimum downhill of the atoms, or of the model's own rough geometry.

    The result is new ``Atoms`` with a calculator, and no force on them exceeds ``fmax`` (eV/Å).
    Symmetry can hold a descent on a saddle, so it goes on wherever a curvature is negative.
    Atoms with ASE constraints are spared that test.

    >>> trans = dp.analysis.minimize(ethanol, molecule("CH3CH2OH"))
    """
    _check_settings(fmax, steps)
    potential, atoms = resolve(model, atoms)
    surface = for_search(potential, atoms)
    atoms.calc = surface.calculator()
    for _ in range(len(atoms) + 5):
        _converge(BFGS(atoms, logfile=None, maxstep=STEP), atoms, fmax, steps, "minimum")
        if atoms.constraints:
            return _found(potential, atoms)
        curvatures, modes = _curvatures(surface, atoms)
        if curvatures[0] > -FLAT:
            return _found(potential, atoms)
        atoms.positions += STEP * modes[0]
    raise ConvergenceError(f"no minimum found: each descent ends on a saddle. Lower fmax={fmax:g}")


def well_of(model: Any, atoms: Atoms | None, masses: Masses, what: str) -> tuple[Potential, Atoms]:
    """Return the potential and its minimum, with isotopic masses. Atoms at a saddle are refused."""
    potential, start = resolve(model, atoms)
    if start.constraints:
        raise DataError(f"{what} is of the free molecule: remove the constraints of its atoms")
    start.set_masses(isotopic_masses(start, masses))
    surface = for_search(potential, start)
    is_stationary = np.abs(surface.energy_and_forces(start)[1]).max() < STATIONARY
    if atoms is not None and is_stationary and _curvatures(surface, start)[0][0] < -FLAT:
        raise DataError(
            f"these atoms are at a saddle, and {what} needs a minimum: pass minimize(model, atoms)"
        )
    return potential, minimize(potential, start)


def saddle(
    model: Any, atoms: Atoms, other: Atoms | None = None, *, fmax: float = 1e-4, steps: int = 1000
) -> Atoms:
    """Return a first-order saddle near a guess, or the highest between two minima.

    The search climbs the softest mode and descends all others. Two minima must list their atoms
    alike; an elastic band between them gives the guess and the mode.

    >>> planar = dp.analysis.saddle(dft, dp.analysis.minimize(dft))
    """
    _check_settings(fmax, steps)
    potential, atoms = resolve(model, atoms)
    if atoms.constraints:
        raise DataError("a saddle search moves all atoms: remove their constraints")
    surface, direction = for_search(potential, atoms), None
    if other is not None:
        atoms.positions, direction = _top_of_band(surface, atoms, resolve(model, other)[1])
    atoms.calc = surface.calculator()
    atoms.constraints = [climb := _Climb(surface, atoms, direction)]
    for _ in range(len(atoms) + 5):
        optimizer = BFGS(atoms, logfile=None, maxstep=STEP)
        optimizer.attach(climb.follow, 5, atoms)
        _converge(optimizer, atoms, fmax, steps, "saddle")
        curvatures, modes = _curvatures(surface, atoms)
        if (order := np.count_nonzero(curvatures < -FLAT)) == 1:
            atoms.constraints = []
            return _found(potential, atoms)
        # Symmetry holds the search on a minimum or on a higher saddle.
        climb.mode = modes[0]
        atoms.positions += STEP * modes[1 if order else 0]
    raise ConvergenceError(f"no saddle found: the search ends with {order} imaginary modes")


class _Climb(FixConstraint):
    """Reverses the force along one mode, so that a saddle looks like a minimum."""

    def __init__(self, surface: Surface, atoms: Atoms, direction: Array | None) -> None:
        self.surface = surface
        self.mode = _curvatures(surface, atoms)[1][0] if direction is None else direction

    def follow(self, atoms: Atoms) -> None:
        """Take the present mode that is most like the last, and a downhill one if any is."""
        curvatures, modes = _curvatures(self.surface, atoms)
        modes = modes[curvatures < -FLAT] if curvatures[0] < -FLAT else modes
        self.mode = modes[np.argmax(np.abs(np.tensordot(modes, self.mode)))]

    def adjust_forces(self, atoms: Atoms, forces: Array) -> None:
        forces -= 2 * np.vdot(forces, self.mode) * self.mode

    def adjust_positions(self, atoms: Atoms, new: Array) -> None:
        pass

    def copy(self) -> "_Climb":
        return self

    def __deepcopy__(self, _: Any) -> "_Climb":
        return self


def _top_of_band(surface: Surface, start: Atoms, end: Atoms) -> tuple[Array, Array]:
    """Return the highest geometry of a roughly relaxed band, and the band's direction there."""
    if not np.array_equal(start.numbers, end.numbers):
        raise DataError(f"the two minima must list their atoms alike, not {start} and {end}")
    end = Atoms(end.numbers, end.positions)
    minimize_rotation_and_translation(start, end)
    if np.abs(end.positions - start.positions).max() < 0.02:
        raise DataError("the two minima are one geometry, so no saddle lies between them")
    images = [Atoms(start.numbers, x) for x in np.linspace(start.positions, end.positions, 9)]
    for seed, image in enumerate(images[1:-1]):
        image.rattle(0.01, seed)
    band = NEB(images, k=1.0, method="improvedtangent", remove_rotation_and_translation=True)
    band.interpolate("idpp")
    for image in images:
        image.calc = surface.calculator()
    _run(FIRE(band, logfile=None, maxstep=STEP), fmax=0.05, steps=200)
    top = 1 + int(np.argmax([image.get_potential_energy() for image in images[1:-1]]))
    direction = images[top + 1].positions - images[top - 1].positions
    return images[top].positions, direction / np.linalg.norm(direction)


def _run(optimizer: BFGS | FIRE, fmax: float, steps: int) -> bool:
    """Return whether it converged. Its way may leave the data; only where it ends matters."""
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        return bool(optimizer.run(fmax=fmax, steps=steps))


def _check_settings(fmax: float, steps: int) -> None:
    require("fmax", fmax, 0, above=True)
    require("steps", steps, 1, MOST_STEPS, whole=True)


def _converge(optimizer: BFGS, atoms: Atoms, fmax: float, steps: int, sought: str) -> None:
    if not _run(optimizer, fmax, steps):
        force = np.linalg.norm(atoms.get_forces(), axis=1).max()
        raise ConvergenceError(
            f"no {sought} found in {steps} steps: the largest force is still {force:.2g} eV/Å, "
            f"above fmax={fmax:g}"
        )


def _curvatures(surface: Surface, atoms: Atoms) -> tuple[Array, Array]:
    hessian = surface.term.hessians(atoms.numbers, atoms.positions[None])[0]
    return internal_modes(hessian, atoms.positions, np.ones(len(atoms)))


def _found(potential: Potential, atoms: Atoms) -> Atoms:
    """Give the atoms the model's own calculator, which warns if they have left the data."""
    atoms.calc = potential.calculator()
    atoms.get_potential_energy()
    return atoms
