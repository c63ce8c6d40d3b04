"""First-order saddles."""

from typing import Any

import numpy as np
from ase import Atoms
from ase.build import minimize_rotation_and_translation
from ase.constraints import FixConstraint
from ase.mep import NEB
from ase.optimize import BFGS, FIRE

from deltapes.analysis.common import for_search, resolve
from deltapes.analysis.stationary import (
    FLAT,
    STEP,
    ConvergenceError,
    check_settings,
    converge,
    curvatures_of,
    found_on,
    minimize,
    run_quietly,
)
from deltapes.analysis.tunnel.instanton import Chain
from deltapes.analysis.tunnel.wells import Wells
from deltapes.arrays import Array
from deltapes.core.potential import Potential, Surface
from deltapes.errors import DataError


def saddle(
    model: Any,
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
    check_settings(fmax, steps)
    if atoms is None and other is None:
        potential, minimum = resolve(model, minimize(model))
        return over_chain(potential, minimum, Wells(potential, minimum).easiest(), fmax, steps)
    potential, atoms = resolve(model, atoms)
    if atoms.constraints:
        raise DataError("a saddle search moves all atoms: remove their constraints")
    surface, direction = for_search(potential, atoms), None
    if other is not None:
        atoms.positions, direction = _top_of_band(surface, atoms, resolve(model, other)[1])
    return _climb(potential, surface, atoms, direction, fmax, steps)


def over_chain(
    potential: Potential, minimum: Atoms, chain: Chain, fmax: float = 1e-4, steps: int = 1000
) -> Atoms:
    """Return the saddle that is nearest to the top of a chain from a minimum."""
    top, atoms = 1 + int(chain.heights[1:-1].argmax()), minimum.copy()
    atoms.positions, direction = chain.beads[top], chain.beads[top + 1] - chain.beads[top - 1]
    surface = for_search(potential, minimum)
    return _climb(potential, surface, atoms, direction / np.linalg.norm(direction), fmax, steps)


def _climb(
    potential: Potential,
    surface: Surface,
    atoms: Atoms,
    direction: Array | None,
    fmax: float,
    steps: int,
) -> Atoms:
    atoms.calc = surface.calculator()
    atoms.constraints = [climb := _Climb(surface, atoms, direction)]
    for _ in range(len(atoms) + 5):
        optimizer = BFGS(atoms, logfile=None, maxstep=STEP)
        optimizer.attach(climb.follow, 5, atoms)
        converge(optimizer, atoms, fmax, steps, "saddle")
        curvatures, modes = curvatures_of(surface, atoms)
        if (order := np.count_nonzero(curvatures < -FLAT)) == 1:
            atoms.constraints = []
            return found_on(potential, atoms)
        # Symmetry holds the search on a minimum or on a higher saddle.
        climb.mode = modes[0]
        atoms.positions += STEP * modes[1 if order else 0]
    raise ConvergenceError(f"no saddle found: the search ends with {order} imaginary modes")


class _Climb(FixConstraint):
    """Reverses the force along one mode, so that a saddle looks like a minimum."""

    def __init__(self, surface: Surface, atoms: Atoms, direction: Array | None) -> None:
        self.surface = surface
        self.mode = curvatures_of(surface, atoms)[1][0] if direction is None else direction

    def follow(self, atoms: Atoms) -> None:
        """Take the present mode that is most like the last, and a downhill one if any is."""
        curvatures, modes = curvatures_of(self.surface, atoms)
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
    run_quietly(FIRE(band, logfile=None, maxstep=STEP), fmax=0.05, steps=200)
    top = 1 + int(np.argmax([image.get_potential_energy() for image in images[1:-1]]))
    direction = images[top + 1].positions - images[top - 1].positions
    return images[top].positions, direction / np.linalg.norm(direction)
