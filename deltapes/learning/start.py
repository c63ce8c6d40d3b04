"""The minimum and the modes of a level of which no surface is known yet."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.optimize import BFGS

from deltapes.analysis.stationary import STEP, minimize
from deltapes.analysis.vibrations import NormalModes, normal_modes
from deltapes.arrays import Array, Indices
from deltapes.core.potential import BuiltIn, Potential, Surface
from deltapes.core.term import Result, Term
from deltapes.errors import DataError
from deltapes.learning.sampling import SOFTEST
from deltapes.levels.labelling import LevelLike, label
from deltapes.molecule.geometry import internal_modes


@dataclass(frozen=True, eq=False)
class LabelledSurface(Term, BuiltIn):
    """A level as a potential, whose points are computed by ``label``, and so are kept."""

    level: LevelLike
    path: Path
    labelling: dict[str, Any]

    bounded = True
    built_in = False

    @property
    def _surface(self) -> Surface:
        return Surface(self)

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        images = [Atoms(numbers, x) for x in positions]
        data = label(images, self.level, self.path, **self.labelling)
        if len(data) < len(positions):
            raise DataError(f"{self.path} needs every point: mend the cause, and pass retry=True")
        result.energies[:] = data.energies
        if result.forces is not None:
            result.forces[:] = data.forces

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        """Return the Hessians of stationary points, from forces at ±0.0025 Å along each mode."""
        size = 3 * len(numbers)
        hessians = []
        for x in positions:
            _, vibrations = internal_modes(np.zeros((size, size)), x, np.ones(len(numbers)))
            directions = vibrations.reshape(-1, size)
            hessians.append(self.differences(numbers, x, directions, 0.0025, (1,)))
        return np.array(hessians)


def rough_modes(surface: Potential, start: Atoms) -> NormalModes:
    """Relax the atoms loosely: sampling needs no more, and each step may be expensive."""
    atoms = start.copy()
    atoms.calc = surface.calculator()
    BFGS(atoms, logfile=None, maxstep=STEP).run(fmax=0.01, steps=200)
    modes = normal_modes(surface, atoms)
    if modes.frequencies[0] < -SOFTEST / 2:  # It has stopped on a saddle.
        return normal_modes(surface, minimize(surface, atoms, fmax=1e-3))
    return modes
