"""The guards of a whole molecule: terms that are a fit near its data, and are bounded below.

``policy.py`` chooses which of them a fit gets, and its numbers.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import expit

from deltapes.arrays import Array, Indices, Mask
from deltapes.backends.jit import kernel
from deltapes.backends.routines import Routine, call
from deltapes.backends.source.tracing import Code
from deltapes.core.sums import Corrected
from deltapes.core.term import GUARDED, Result, Summands, Term, Wrapping
from deltapes.guard.merged import is_beyond, merged, one_by_one, shares_of
from deltapes.guard.reference import Reference
from deltapes.molecule.bonds import BONDED, COLLIDING, bond_lengths, stretches
from deltapes.molecule.geometry import atom_pairs
from deltapes.terms.formulas import MARGIN, TAIL, clamp, smooth_step
from deltapes.units import WAVENUMBER

#: A floor starts this far below the minimum, which leaves it alone, and ends so much lower still.
FLOOR, FLOOR_TAIL = -10 * WAVENUMBER, 30 * WAVENUMBER
#: The corner at which a floor starts to follow its baseline is rounded within that first gap.
ROUNDING = 5 * WAVENUMBER
#: At these stretches of their covalent length, two atoms have collapsed, and have parted.
COLLAPSED, PARTED = 0.55, 1.65


@dataclass(frozen=True, eq=False, repr=False)
class Guard(Term):
    """A term that is ``inner`` near the data, and is bounded below everywhere."""

    inner: Term

    bounded = True

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        """Those of the bare sum hold wherever no guard acts, and may be analytic."""
        bare = self.inner if self.merged is None else self.merged.total
        hessians = bare.hessians(numbers, positions)
        acts = self.run(numbers, positions, forces=False).activity == GUARDED
        if acts.any():
            hessians[acts] = super().hessians(numbers, positions[acts])
        return hessians

    def unguarded(self) -> Term:
        return self.inner.unguarded()

    @property
    def uncorrected(self) -> Term | None:
        return self.inner.uncorrected

    def __repr__(self) -> str:
        return f"guarded({self.inner!r})"


@dataclass(frozen=True, eq=False, repr=False)
class Guarded(Guard, Wrapping):
    """A surface T that cannot fall into a hole: ``V = zero + U + s(U) · clamp(T − zero − U)``.

    The clamp is the identity on the range that ``T − zero − U`` has on the data, and has tanh
    tails. The switch s falls from 1 to 0 well above the largest U of the data. So V is T wherever
    the data are, becomes the reference U far from them, and is smooth and bounded below in
    between. With an empty reference, the guard only clamps T.

    Attributes
    ----------
    low, high : the ends of the clamp's identity, eV from ``zero``
    low_tail : how far below ``low`` the clamp reaches; above ``high`` it reaches ``TAIL``
    start : the U at which s starts to fall. It is zero at twice this
    minima : (minima, atoms, 3), those that the guard was built to leave alone, if they are known
    """

    reference: Reference
    zero: float
    low: float
    high: float
    low_tail: float
    start: float = 1.0
    minima: Array | None = None

    def _routine(self, numbers: Indices, singly: bool) -> Routine | None:
        if self.merged is None:
            return super()._routine(numbers, singly)
        terms, nested = self.summands
        guards, spans = zip(*nested, strict=True)
        references = [guard.reference.routine or 0 for guard in guards]
        windows = np.array([(guard.zero, guard.low, guard.high, guard.start) for guard in guards])
        parts: list[Any] = [term.routine(numbers, singly) for term in terms]
        apart = one_by_one(parts, [(guard._finish, span) for guard, span in nested])
        shares = shares_of(spans, len(terms))
        return Routine(merged, (self.merged.with_parts(singly), apart, references, shares, windows))

    @property
    def summands(self) -> Summands:
        terms, guards = self.inner.summands
        return Summands(terms, (*guards, (self, range(len(terms)))))

    def extended(self, numbers: Indices, positions: Array) -> Term:
        if not len(positions):
            return self
        inner = self.inner.extended(numbers, positions)
        references = self.reference.energies(positions)
        residuals = inner.energies(numbers, positions) - self.zero - references
        return replace(
            self,
            inner=inner,
            low=residuals.min() - MARGIN if residuals.min() < self.low else self.low,
            high=residuals.max() + MARGIN if residuals.max() > self.high else self.high,
            start=1.5 * references.max() if references.max() > self.start else self.start,
        )

    @property
    def lowest_energy(self) -> float | None:
        return self.zero if self.low_tail == FLOOR_TAIL else None

    @property
    def known_minima(self) -> Array | None:
        return self.minima

    @cached_property
    def _finish(self) -> Routine:
        window = self.zero, self.low, self.high, self.low_tail, self.start
        return Routine(_guard, (self.reference.routine or 0, *map(float, window)))


@kernel
def _guard(box: Any, positions: Array, energies: Array, forces: Array, activity: Indices) -> None:
    """Turn the energies and any forces of T into those of V."""
    reference, zero, low, high, low_tail, start = box.tables
    references = np.zeros(len(positions))
    if reference:
        call(reference, positions, references, forces[:0], activity)
    for frame in range(len(positions)):
        u = references[frame]
        residual = energies[frame] - zero - u
        if is_beyond(residual, u, low, high, start):
            activity[frame] = GUARDED
            clamped, slope = clamp(residual, low, high, low_tail, TAIL)
            switch, switch_slope = smooth_step(u, 2 * start, start)
            energies[frame] = zero + u + switch * clamped
            if len(forces):
                x = positions[frame : frame + 1]
                pulls = np.zeros(x.shape)
                if reference:
                    call(reference, x, np.zeros(1), pulls, activity[frame:])
                share = 1 - switch * slope + switch_slope * clamped
                for atom in range(x.shape[1]):
                    for k in range(3):
                        own = switch * slope * forces[frame, atom, k]
                        forces[frame, atom, k] = own + share * pulls[0, atom, k]


@dataclass(frozen=True, eq=False, repr=False)
class FollowingFloor(Guard):
    """``V = F + clamp(T − F)``, with the floor ``F = zero − s · max(0, level − B)``.

    T is a Δ-model, and its baseline B is a calculator, which has isomers that no data show. Where
    B sinks below its level at the known minimum, the floor sinks with it, so the correction alone
    still digs no hole. The switch s is 1 for a sound structure. It is 0 where atoms collide or one
    has come loose, as in a calculator's own holes.

    Attributes
    ----------
    zero, level : the energies of the sum and of its baseline at the lowest known minimum
    attached : (atoms,), which atoms have a bond there
    """

    inner: Corrected
    zero: float
    level: float
    attached: Mask

    @classmethod
    def under(cls, term: Corrected, numbers: Indices, lowest: Array) -> Self:
        """Return the sum with a floor under its lowest known geometry."""
        (level,) = term.baseline.energies(numbers, lowest[None])
        (correction,) = term.correction.energies(numbers, lowest[None])
        bonds = atom_pairs(len(numbers))[stretches(numbers, lowest) < BONDED]
        attached = np.isin(np.arange(len(numbers)), bonds)
        return cls(term, float(level + correction), float(level), attached)

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        # The sum is formed here, so that the calculator runs once for both it and the floor.
        baseline = result.blank()
        self.inner.baseline.fill(numbers, positions, baseline)
        self.inner.correction.fill(numbers, positions, result)
        result.energies += baseline.energies
        if result.forces is not None:
            result.forces += baseline.forces
        for frame in np.flatnonzero(result.energies < self.zero + FLOOR):
            switch, switch_gradient = _soundness(numbers, positions[frame], self.attached)
            sunk = (self.level - baseline.energies[frame]) / ROUNDING
            depth = ROUNDING * np.logaddexp(0, sunk)
            floor = self.zero - switch * depth
            height = result.energies[frame] - floor
            if height >= FLOOR:
                continue
            clamped, slope = clamp(height, FLOOR, np.inf, FLOOR_TAIL, TAIL)
            result.energies[frame] = floor + clamped
            result.activity[frame] = GUARDED
            if result.forces is not None:
                of_floor = depth * switch_gradient + switch * expit(sunk) * baseline.forces[frame]
                result.forces[frame] = slope * result.forces[frame] + (1 - slope) * of_floor

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        # The baseline has no source code, and its refusal names it.
        self.inner.baseline.export(code, numbers, positions, result)
        super().export(code, numbers, positions, result)

    def extended(self, numbers: Indices, positions: Array) -> Term:
        inner = self.inner.map(lambda part: part.extended(numbers, positions))
        widened = replace(self, inner=inner)
        floored = positions[widened.run(numbers, positions, forces=False).activity == GUARDED]
        lowest = inner.energies(numbers, floored).min(initial=self.zero)
        return replace(widened, zero=float(lowest))

    @property
    def lowest_energy(self) -> float:
        return self.zero


def _soundness(numbers: Indices, x: Array, attached: Mask) -> tuple[float, Array]:
    """Return the switch s of one geometry, and its gradient (atoms, 3).

    It falls to 0 as a smooth count of the collisions and the loose atoms rises to 1.
    """
    steps = np.vectorize(smooth_step)
    # (pairs, atoms), with 1 for the first atom of each pair and −1 for the second
    incidence = np.subtract(*np.eye(len(numbers))[atom_pairs(len(numbers)).T])
    stretch = stretches(numbers, x)
    collisions, collision_slopes = steps(stretch, COLLIDING, COLLAPSED)
    bonds, bond_slopes = steps(stretch, PARTED, BONDED)
    loose, loose_slopes = steps(bonds @ abs(incidence), 1.0, 0.0)
    switch, slope = smooth_step(collisions.sum() + loose @ attached, 1.0, 0.0)

    by_stretch = collision_slopes + abs(incidence) @ (loose_slopes * attached) * bond_slopes
    pulls = slope * by_stretch / (stretch * bond_lengths(numbers) ** 2)
    return switch, (incidence.T * pulls) @ (incidence @ x)
