"""A surface T that cannot fall into a hole: ``V = zero + U + s(U) · clamp(T - zero - U)``.

The clamp is the identity on the range that ``T - zero - U`` has on the data, and has tanh tails.
The switch s falls from 1 to 0 well above the largest U of the data. So V is T wherever the data
are, becomes the reference U far from them, and is smooth and bounded below in between.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.guard.limits import tally
from deltapes.guard.reference import Reference, reference_energies
from deltapes.jit import bind, kernel
from deltapes.potential import Potential
from deltapes.terms import Term
from deltapes.units import WAVENUMBER

MARGIN = 500 * WAVENUMBER
TAIL = 1000 * WAVENUMBER
NO_FORCES = np.empty((0, 0, 3))


@dataclass(frozen=True, eq=False, repr=False)
class Guarded(Term):
    """A bare surface within its guard. With an empty reference, the guard only clamps it.

    Attributes
    ----------
    low, high : the ends of the clamp's identity, eV from ``zero``
    low_tail : how far below ``low`` the clamp reaches; above ``high`` it reaches ``TAIL``
    start : the U at which s starts to fall. It is zero at twice this
    """

    inner: Potential
    reference: Reference
    zero: float
    low: float
    high: float
    low_tail: float
    start: float

    @cached_property
    def thread_safe(self) -> bool:  # type: ignore[override]
        return self.inner.thread_safe

    @cached_property
    def _apply(self) -> Callable[..., int]:
        window = tuple(map(float, (self.zero, self.low, self.high, self.low_tail, self.start)))
        arrays = (NO_FORCES, np.empty(0), NO_FORCES, np.empty(0), NO_FORCES)
        return bind(_add_guarded, (self.reference.tables, window), arrays)

    @cached_property
    def _spares(self) -> list[tuple[Array, Array]]:
        """Zeroed arrays for one frame: making them anew costs a twentieth of a call."""
        return []

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        if forces is None:
            own: Array = np.zeros(len(positions))
            self.inner.accumulate(numbers, positions, own, None)
            acted = self._apply(positions, own, NO_FORCES, energies, NO_FORCES)
            tally.count += acted
            return
        spares = self._spares if len(positions) == 1 else []
        try:
            spare = spares.pop()
        except IndexError:
            spare = np.zeros(len(positions)), np.zeros(positions.shape)
        own, own_forces = spare
        self.inner.accumulate(numbers, positions, own, own_forces)
        if acted := self._apply(positions, own, own_forces, energies, forces):
            tally.count += acted
        spares.append(spare)

    def compute_hessian(self, numbers: Indices, positions: Array) -> Array:
        if self.guarded_on(numbers, positions[None]) is self:
            return self.inner.compute_hessian(numbers, positions)
        return super().compute_hessian(numbers, positions)

    @property
    def bare_terms(self) -> tuple[Potential, ...]:
        return self.inner.bare_terms

    def guarded_on(self, numbers: Indices, positions: Array) -> Self:
        references = self.reference.energies(positions)
        residuals = self.inner.compute_energy(numbers, positions) - self.zero - references
        lowest, highest, largest = residuals.min(), residuals.max(), references.max()
        if self.low <= lowest and highest <= self.high and largest <= self.start:
            return self
        return replace(
            self,
            low=self.low if self.low <= lowest else lowest - MARGIN,
            high=self.high if highest <= self.high else highest + MARGIN,
            start=self.start if largest <= self.start else 1.5 * largest,
        )

    def __repr__(self) -> str:
        return f"guarded({self.inner!r})"


@kernel
def _add_guarded(
    box: Any,
    x: Array,
    bare: Array,
    bare_forces: Array,
    energies: Array,
    forces: Array,
) -> int:
    """Add V and any forces, and zero the bare arrays. Return on how many frames V ≠ T."""
    tables, (zero, low, high, low_tail, start) = box.tables
    acted = 0
    for frame, u in enumerate(reference_energies(tables, x, None)):
        residual = bare[frame] - zero - u
        if low <= residual <= high and u <= start:
            energies[frame] += bare[frame]
            continue
        acted += 1
        clamped, slope = residual, 1.0
        if not low <= residual <= high:
            edge, width = (low, low_tail) if residual < low else (high, TAIL)
            bend = math.tanh((residual - edge) / width)
            clamped, slope = edge + width * bend, 1 - bend**2
        t = min(max(u / start - 1, 0.0), 1.0)
        switch = 1 - t**3 * (10 - 15 * t + 6 * t**2)
        energies[frame] += zero + u + switch * clamped
        if len(forces):
            own = np.zeros(x.shape[1:])
            reference_energies(tables, x[frame : frame + 1], own)
            share = 1 - switch * slope - 30 * (t * (1 - t)) ** 2 / start * clamped
            for atom in range(len(own)):
                for c in range(3):
                    bare_force = bare_forces[frame, atom, c]
                    bare_forces[frame, atom, c] = switch * slope * bare_force + share * own[atom, c]
    flat, bare_flat = forces.ravel(), bare_forces.ravel()
    for place in range(len(flat)):
        flat[place] += bare_flat[place]
        bare_flat[place] = 0.0
    for frame in range(len(x)):
        bare[frame] = 0.0
    return acted
