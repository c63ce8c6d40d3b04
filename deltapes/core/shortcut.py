"""One geometry in one compiled call, with its check, its guards and all of its terms.

It serves the usual case, of which there is nothing to say. The ``Evaluator`` takes any other: what
lies outside the limits, what a guard changes, and a term that needs Python.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import Any

import numpy as np
from numba import types

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.routines import call, entry
from deltapes.core.term import Term
from deltapes.molecule.neighbours import first_outside

_MATRIX = types.float64[:, ::1]
_UNWANTED = np.empty((0, 3))


@dataclass(frozen=True, eq=False)
class Shortcut:
    """A term of some atoms, and the limits (pairs, 2) of their squared distances."""

    term: Term
    numbers: Indices
    squares: Array

    def run(self, x: Array, wants_forces: bool = True) -> tuple[float, Array] | None:
        """Return the energy and any forces of positions (atoms, 3), or None for another case."""
        if x.shape != self._shape or x.dtype != np.float64 or self._compiled is None:
            return None
        forces = np.zeros(x.shape) if wants_forces else _UNWANTED
        energy = self._compiled(np.ascontiguousarray(x), forces)
        return None if energy != energy else (energy, forces)

    @cached_property
    def _shape(self) -> tuple[int, int]:
        return len(self.numbers), 3

    @cached_property
    def _compiled(self) -> Callable[[Array, Array], float] | None:
        routine = self.term.routine(self.numbers, True)
        if routine is None:
            return None
        compiled = entry(_checked, types.int64, _MATRIX, _MATRIX, _MATRIX)
        bound = partial(compiled, routine.address, np.ascontiguousarray(self.squares))
        vars(bound)["owner"] = routine  # The address holds only while that lives.
        return bound

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the addresses, which hold only in this process."""
        return {field.name: getattr(self, field.name) for field in fields(self)}


@kernel
def _checked(routine: int, squares: Array, x: Array, forces: Array) -> float:
    """Return the energy, or NaN if the geometry is outside the limits or has an activity."""
    positions = x.reshape((1, len(x), 3))
    if first_outside(positions, squares) >= 0:
        return np.nan
    energies = np.zeros(1)
    activity = np.zeros(1, np.int8)
    call(routine, positions, energies, forces.reshape((len(forces) // len(x), len(x), 3)), activity)
    return np.nan if activity[0] else energies[0]
