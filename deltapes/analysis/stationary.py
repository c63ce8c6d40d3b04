"""Minima and first-order saddles, and the binding energy of a cluster.

One search finds both. It is BFGS, and for a saddle the force along one mode is reversed, as in
minimum-mode following (Henkelman and Jónsson, J. Chem. Phys. 111, 7010, 1999). Symmetry can hold it
on a point with the wrong number of imaginary modes, so it counts them, steps aside and goes on.
"""

import warnings

import numpy as np
from ase import Atoms
from ase.build import minimize_rotation_and_translation
from ase.constraints import FixConstraint
from ase.optimize import BFGS, FIRE

from deltapes.analysis.common import (
    ConvergenceError,
    PotentialLike,
    for_search,
    isotopologue,
    marked,
    resolve,
)
from deltapes.analysis.harmonic import Harmonic
from deltapes.analysis.tunnel.wells import Wells
from deltapes.arrays import Array
from deltapes.core.potential import Potential, Surface
from deltapes.errors import DataError, ExtrapolationWarning
from deltapes.molecule.masses import Masses
from deltapes.settings import MOST_STEPS, require

#: A curvature (eV/Å²) above minus this is flat. For a hydrogen atom it is 16i cm⁻¹.
FLAT = 1e-3
#: No atom moves further (Å) in one step, so that a search stays near the data.
STEP = 0.1
#: With a larger force (eV/Å) on any atom, a geometry is not stationary. It is ASE's usual bound.
STATIONARY = 0.05


def minimize(
    model: PotentialLike, atoms: Atoms | None = None, *, fmax: float = 1e-4, steps: int = 1000
) -> Atoms:
    """Return the minimum downhill of the atoms, or of the model's own rough geometry.

    The result is new ``Atoms`` with a calculator, and no force on them exceeds ``fmax`` (eV/Å).
    Symmetry can hold a descent on a saddle, so it goes on wherever a curvature is negative.
    Atoms with ASE constraints are spared that test.

    >>> trans = dp.analysis.minimize(ethanol, molecule("CH3CH2OH"))
    """
    _check_settings(fmax, steps)
    potential, atoms = resolve(model, atoms)
    return _search(potential, for_search(potential, atoms), atoms, None, fmax, steps)


def saddle(
    model: PotentialLike,
    atoms: Atoms | None = None,
    other: Atoms | None = None,
    *,
    fmax: float = 1e-4,
    steps: int = 1000,
) -> Atoms:
    """Return a first-order saddle near a guess, or the highest between two minima.

    The search climbs the softest mode and descends all others. Two minima must list their atoms
    alike; an elastic band between them gives the guess and the mode. Without any atoms, it is the
    saddle on the easiest path between the model's equivalent wells.

    >>> planar = dp.analysis.saddle(dft)
    """
    _check_settings(fmax, steps)
    if atoms is None and other is None:
        potential, minimum = resolve(model, minimize(model))
        chain = Wells(potential, minimum).easiest()
        return saddle_along(potential, minimum, chain.beads, chain.heights, fmax, steps)
    potential, atoms = resolve(model, atoms)
    if atoms.constraints:
        raise DataError("a saddle search moves all atoms: remove their constraints")
    surface = for_search(potential, atoms)
    if other is None:
        uphill = _harmonic(surface, atoms).modes[0]
    else:
        atoms.positions, uphill = _top(*_elastic_band(surface, atoms, resolve(model, other)[1]))
    return _search(potential, surface, atoms, _Climb(uphill), fmax, steps)


def saddle_along(
    potential: Potential,
    start: Atoms,
    path: Array,
    energies: Array,
    fmax: float = 1e-4,
    steps: int = 1000,
) -> Atoms:
    """Return the saddle that is nearest to the top of a path (frames, atoms, 3) of some atoms."""
    atoms = start.copy()
    atoms.positions, uphill = _top(path, energies)
    return _search(potential, for_search(potential, start), atoms, _Climb(uphill), fmax, steps)


def well_of(
    model: PotentialLike, atoms: Atoms | None, masses: Masses, purpose: str
) -> tuple[Potential, Atoms]:
    """Return the potential and its minimum, with isotopic masses. Atoms at a saddle are refused."""
    potential, start = resolve(model, atoms)
    if start.constraints:
        raise DataError(f"{purpose} is of the free molecule: remove the constraints of its atoms")
    start = isotopologue(potential, start, masses)
    surface = for_search(potential, start)
    is_stationary = np.abs(surface.energy_and_forces(start)[1]).max() < STATIONARY
    if atoms is not None and is_stationary and _harmonic(surface, start).curvatures[0] < -FLAT:
        raise DataError(
            f"these atoms are at a saddle, and {purpose} needs a minimum: move them towards one, "
            "or pass minimize(model, atoms)"
        )
    return potential, minimize(potential, start)


@marked
def binding_energy(model: PotentialLike, atoms: Atoms | None = None) -> float:
    """Return Dₑ in eV: how far a cluster's minimum lies below its monomers, each at its own.

    >>> water = dp.pretrained("water")
    >>> round(dp.analysis.binding_energy(water), 1)
    0.2
    """
    potential, atoms = resolve(model, atoms)
    monomers = potential.domain.monomers(atoms)
    if len(monomers) < 2:
        raise DataError("a binding energy needs a many-body model, and a cluster of its monomers")
    relaxed = [minimize(potential, part) if len(part) > 1 else part for part in monomers]
    return sum(map(potential.energy, relaxed)) - potential.energy(minimize(potential, atoms))


class _Climb(FixConstraint):
    """Reverses the force along one mode (atoms, 3), so that a saddle looks like a minimum."""

    def __init__(self, mode: Array) -> None:
        self.mode = mode

    def follow(self, surface: Surface, atoms: Atoms) -> None:
        """Take the present mode that is most like the last, and an imaginary one if any is."""
        here = _harmonic(surface, atoms)
        modes = here.modes[here.curvatures < -FLAT] if here.curvatures[0] < -FLAT else here.modes
        self.mode = modes[np.argmax(np.abs(np.tensordot(modes, self.mode)))]

    def adjust_forces(self, atoms: Atoms, forces: Array) -> None:
        forces -= 2 * np.vdot(forces, self.mode) * self.mode


def _search(
    potential: Potential,
    surface: Surface,
    atoms: Atoms,
    climb: _Climb | None,
    fmax: float,
    steps: int,
) -> Atoms:
    """Move the atoms to a minimum or, with a climb, to a saddle, and return them.

    The search runs on the ``surface``, which is the potential ``for_search``.
    """
    sought = "saddle" if climb else "minimum"
    wanted = 1 if climb else 0
    constraints = atoms.constraints
    atoms.calc = surface.calculator()
    for _ in range(len(atoms) + 5):
        optimizer = BFGS(atoms, logfile=None, maxstep=STEP)
        # Along a flat, curved valley BFGS can learn a Hessian that it never recovers from.
        optimizer.attach(optimizer.initialize, 200)
        if climb:
            atoms.constraints = [climb]
            optimizer.attach(climb.follow, 5, surface, atoms)
        if not _converges(optimizer, fmax, steps):
            force = np.linalg.norm(atoms.get_forces(), axis=1).max()
            raise ConvergenceError(
                f"no {sought} found in {steps} steps: the largest force is still {force:.2g} "
                f"eV/Å, above {fmax:g}. Start closer to it, or raise steps= or fmax="
            )
        if constraints:
            break
        here = _harmonic(surface, atoms)
        imaginary = int(np.count_nonzero(here.curvatures < -FLAT))
        if imaginary == wanted:
            break
        # The step aside is along the first mode whose curvature has the wrong sign.
        atoms.positions += STEP * here.modes[min(imaginary, wanted)]
        if climb:
            climb.mode = here.modes[0]
    else:
        raise ConvergenceError(
            f"no {sought} found: the search ends with {imaginary} imaginary modes. "
            f"Lower fmax={fmax:g}"
        )
    atoms.constraints = constraints
    # The model's own calculator warns if the search has left the data.
    atoms.calc = potential.calculator()
    atoms.get_potential_energy()
    return atoms


def _check_settings(fmax: float, steps: int) -> None:
    require("fmax", fmax, 0, above=True)
    require("steps", steps, 1, MOST_STEPS, whole=True)


def _converges(optimizer: BFGS | FIRE, fmax: float, steps: int) -> bool:
    """Run an optimiser. Its way may leave the data in silence; only where it ends matters."""
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        return bool(optimizer.run(fmax=fmax, steps=steps))


def _harmonic(surface: Surface, atoms: Atoms) -> Harmonic:
    """Return the expansion without masses, whose modes have unit length."""
    return Harmonic(surface.term, atoms.numbers, np.ones(len(atoms)), atoms.positions)


def _top(path: Array, energies: Array) -> tuple[Array, Array]:
    """Return the highest geometry between the ends of a path, and the unit tangent there."""
    top = 1 + np.argmax(energies[1:-1])
    tangent = path[top + 1] - path[top - 1]
    return path[top], tangent / np.linalg.norm(tangent)


def _elastic_band(surface: Surface, start: Atoms, end: Atoms) -> tuple[Array, Array]:
    """Return the geometries and energies of a roughly relaxed nudged elastic band.

    The band is that of Henkelman and Jónsson, J. Chem. Phys. 113, 9978 (2000).
    """
    from ase.mep import NEB

    if not np.array_equal(start.numbers, end.numbers):
        raise DataError(f"the two minima must list their atoms alike, not {start} and {end}")
    end = Atoms(end.numbers, end.positions)
    minimize_rotation_and_translation(start, end)
    if np.abs(end.positions - start.positions).max() < 0.02:
        raise DataError("the two minima are one geometry, so no saddle lies between them")
    images = [Atoms(start.numbers, x) for x in np.linspace(start.positions, end.positions, 9)]
    # A straight line may have a symmetry that the best path has not.
    for seed, image in enumerate(images[1:-1]):
        image.rattle(0.01, seed)
    band = NEB(images, k=1.0, method="improvedtangent", remove_rotation_and_translation=True)
    band.interpolate("idpp")
    for image in images:
        image.calc = surface.calculator()
    _converges(FIRE(band, logfile=None, maxstep=STEP), fmax=STATIONARY, steps=200)
    path = np.array([image.positions for image in images])
    return path, surface.term.energies(start.numbers, path)
