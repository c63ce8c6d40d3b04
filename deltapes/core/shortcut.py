"""One geometry in one compiled call, with its check, its guards and all of its terms.

It serves the usual case, of which there is nothing to say. The ``Evaluator`` takes any other: what
lies outside the limits, what a guard changes, and a term that needs Python.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numba import types

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import borrowing, kernel
from deltapes.backends.routines import ARRAYS, call, entry
from deltapes.core.term import Result, Term, Uncached
from deltapes.molecule.neighbours import first_outside

_MATRIX = types.float64[:, ::1]
_UNWANTED = np.empty((0, 3))


@dataclass(frozen=True, eq=False)
class Shortcut(Uncached):
    """A term of some atoms, and the limits (pairs, 2) of their squared distances."""

    term: Term
    numbers: Indices
    squares: Array

    def run(self, x: Array, wants_forces: bool = True) -> tuple[float, Array] | None:
        """Return the energy and any forces of positions (atoms, 3), or None for another case."""
        if x.shape != self._shape or x.dtype != np.float64 or self._plain is None:
            return None
        forces = np.zeros(x.shape) if wants_forces else _UNWANTED
        energy = self._plain(np.ascontiguousarray(x), forces)
        return None if energy != energy else (energy, forces)

    def result(self, positions: Array, wants_forces: bool) -> Result | None:
        """Return that of one frame (1, atoms, 3), also where a guard acts."""
        if positions.shape[1:] != self._shape or self._filling is None:
            return None
        result = Result.zeros(positions.shape, wants_forces)
        is_inside = self._filling(np.ascontiguousarray(positions, np.float64), *result.arrays)
        return result if is_inside else None

    @cached_property
    def _shape(self) -> tuple[int, int]:
        return len(self.numbers), 3

    @cached_property
    def _plain(self) -> Callable[[Array, Array], float] | None:
        return self._bound(_plain_energy, _MATRIX, _MATRIX)

    @cached_property
    def _filling(self) -> Callable[[Array, Array, Array, Indices], bool] | None:
        return self._bound(_fill_if_inside, *ARRAYS)

    def _bound(self, compiled: object, *signature: object) -> partial | None:
        routine = self.term.routine(self.numbers, True)
        if routine is None:
            return None
        function = entry(compiled, types.int64, _MATRIX, *signature)
        bound = partial(function, routine.address, np.ascontiguousarray(self.squares))
        vars(bound)["owner"] = routine  # The address holds only while that lives.
        return bound


@borrowing
def _fill_if_inside(
    routine: int,
    squares: Array,
    positions: Array,
    energies: Array,
    forces: Array,
    activity: Indices,
) -> bool:
    if first_outside(positions, squares) >= 0:
        return False
    call(routine, positions, energies, forces, activity)
    return True


@kernel
def _plain_energy(routine: int, squares: Array, x: Array, forces: Array) -> float:
    """Return the energy, or NaN if the geometry is outside the limits or has an activity."""
    energies = np.zeros(1)
    activity = np.zeros(1, np.int8)
    positions = x.reshape((1, len(x), 3))
    pulls = forces.reshape((len(forces) // len(x), len(x), 3))
    is_inside = _fill_if_inside(routine, squares, positions, energies, pulls, activity)
    return energies[0] if is_inside and not activity[0] else np.nan
