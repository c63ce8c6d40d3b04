"""The one interface: a potential gives the energy and the forces of geometries."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError, ExtrapolationWarning
from deltapes.frames import Frames, Geometries, as_frames
from deltapes.guard.limits import Limits, no_limits, tally
from deltapes.jit import in_parallel
from deltapes.molecule.matching import match, restore
from deltapes.molecule.molecule import Molecule

if TYPE_CHECKING:
    from deltapes.analysis.errors import Evaluation
    from deltapes.simulation.calculator import PotentialCalculator

#: Threads share a batch in parts of at least this many frames.
GRAIN = 256


def warn_of(fault: str) -> None:
    message = f"{fault}. The result is not a prediction."
    warnings.warn(message, ExtrapolationWarning, stacklevel=4)


class WarnOnce:
    """Passes on the first fault of a simulation, and none of the thousands that may follow."""

    heard = False

    def __call__(self, fault: str) -> None:
        if not self.heard:
            warn_of(fault)
        self.heard = True


class Potential(ABC):
    """A potential energy surface, in eV and Å. A subclass writes ``compute`` alone.

    ``x`` is an ``Atoms``, a list of them, a ``Dataset``, or an array (atoms, 3) or
    (frames, atoms, 3). Arrays are in the atom order of ``molecule``. The others are matched to
    it, and their results come back in their own order.
    """

    #: The elements, bonds and symmetry; None if the potential applies to any molecule.
    molecule: Molecule | None = None
    #: The distances that the training data cover; None if there are none.
    limits: Limits | None = None
    #: Whether several threads may compute at once.
    thread_safe: bool = False

    @abstractmethod
    def compute(self, numbers: Indices, positions: Array) -> tuple[Array, Array]:
        """Return the energies (frames,) and forces of positions (frames, atoms, 3), unchecked."""

    def compute_energy(self, numbers: Indices, positions: Array) -> Array:
        """Return the energies alone. Override this where that is faster."""
        return self.compute(numbers, positions)[0]

    def compute_hessian(self, numbers: Indices, positions: Array) -> Array:
        """Return the Hessian of one geometry, by fourth-order differences of the forces."""
        step, size = 0.003, positions.size
        moves = step * np.multiply.outer([2, 1, -1, -2], np.eye(size))
        forces = self.compute(numbers, positions + moves.reshape(4 * size, -1, 3))[1]
        hessian = np.tensordot([1, -8, 8, -1], np.reshape(forces, moves.shape), 1) / (12 * step)
        return (hessian + hessian.T) / 2

    def energy(self, x: Geometries) -> Any:
        """Return the energy of one geometry, or an array for many."""
        surface = self.surface
        frames = as_frames(x, surface.molecule)
        energies = surface.watch(surface.compute_energy, frames)
        return float(energies[0]) if frames.single else energies

    def energy_and_forces(self, x: Geometries) -> tuple[Any, Array]:
        """Return the energy and forces (atoms, 3) of one geometry, or arrays for many."""
        surface = self.surface
        frames = as_frames(x, surface.molecule)
        energies, forces = surface.watch(surface.compute, frames)
        forces = frames.restore(forces)
        return (float(energies[0]), forces[0]) if frames.single else (energies, forces)

    def hessian(self, x: Geometries) -> Array:
        """Return the second derivatives (3N, 3N) of one geometry, or an array for many."""
        surface = self.surface
        frames = as_frames(x, surface.molecule)
        hessians = surface.watch(
            lambda numbers, many: [surface.compute_hessian(numbers, each) for each in many], frames
        )
        if frames.orders is not None:
            hessians = list(map(_restore_hessian, hessians, frames.orders))
        return hessians[0] if frames.single else np.array(hessians)

    def calculator(self) -> "PotentialCalculator":
        """Return an ASE calculator that follows this potential, also through a refit."""
        from deltapes.simulation.calculator import PotentialCalculator

        return PotentialCalculator(self)

    def evaluate(
        self, data: Dataset, unit: str = "cm-1", force_unit: str = "meV/Å"
    ) -> "Evaluation":
        """Return the errors on labelled frames, as a report that prints and plots."""
        from deltapes.analysis.errors import evaluate

        return evaluate(self, data, unit, force_unit)

    def save(self, path: str | Path, note: str = "") -> None:
        """Write the potential to an HDF5 file that ``deltapes.load`` reads."""
        from deltapes.storage.files import save

        save(self, path, note)

    @property
    def bare(self) -> "Sum":
        """The same surface without any guard."""
        return Sum(self.bare_terms, self.molecule, self.limits)

    def __add__(self, other: object) -> "Sum":
        return Sum.of(self, other) if isinstance(other, Potential) else NotImplemented

    # The rest is how potentials compose. A subclass rarely needs any of it.

    @property
    def surface(self) -> "Potential":
        """This potential as it is now, which a later fit does not change."""
        return self

    @property
    def bare_terms(self) -> tuple["Potential", ...]:
        """What this potential sums, without any guard."""
        return (self,)

    def with_state(self, charge: int | None, multiplicity: int | None) -> "Potential":
        """Return the potential for an electronic state, which matters to calculators alone."""
        return self

    def screened(self, reach: float) -> "Potential":
        """Return the potential without any tail that variables of this range (Å) cannot cancel."""
        return self

    def guarded_on(self, numbers: Indices, positions: Array) -> "Potential | None":
        """Return the potential with its guards widened to these frames; None if it needs one."""
        return self

    def watch(
        self, compute: Callable[[Indices, Array], Any], frames: Frames, warn: Callable = warn_of
    ) -> Any:
        """Compute, but refuse what is no geometry, and warn of what is far from the data."""
        fault = (self.limits or no_limits(len(frames.numbers))).fault(frames)
        before = tally.count
        result = compute(frames.numbers, frames.positions)
        if fault or tally.count != before:
            warn(fault or "a geometry is so far from the training data that the guard acts")
        return result

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        """Add to the energies and, unless they are None, to the forces."""
        if forces is None:
            energies += self.compute_energy(numbers, positions)
        else:
            own_energies, own_forces = self.compute(numbers, positions)
            energies += own_energies
            forces += own_forces


class Term(Potential):
    """A built-in potential. It writes ``accumulate``, so that a sum needs no spare arrays."""

    thread_safe = True
    #: Whether the term is a sound surface everywhere, so that it needs no guard.
    bounded = False

    @abstractmethod
    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        """Add to the energies and forces. All arrays are contiguous float64."""

    def compute(self, numbers: Indices, positions: Array) -> tuple[Array, Array]:
        forces = np.zeros(positions.shape)
        return self._fill(numbers, positions, forces), forces

    def compute_energy(self, numbers: Indices, positions: Array) -> Array:
        return self._fill(numbers, positions, None)

    def _fill(self, numbers: Indices, positions: Array, forces: Array | None) -> Array:
        positions, energies = np.ascontiguousarray(positions, np.float64), np.zeros(len(positions))
        atoms = len(numbers if self.molecule is None else self.molecule.numbers)
        if positions.shape[1:] != (atoms, 3):
            raise DataError(f"positions have shape {positions.shape}, not (frames, {atoms}, 3)")
        if len(positions) < 2 * GRAIN or not self.thread_safe:
            self.accumulate(numbers, positions, energies, forces)
            return energies

        def work(part: slice) -> None:
            own_forces = None if forces is None else forces[part]
            self.accumulate(numbers, positions[part], energies[part], own_forces)

        in_parallel(work, len(positions), GRAIN)
        return energies

    def guarded_on(self, numbers: Indices, positions: Array) -> Potential | None:
        return self if self.bounded else None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the compiled tables: another process builds its own."""
        names = [field.name for field in fields(self)] if is_dataclass(self) else vars(self)
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Term):
    """``V = Σ terms``, all in the atom order of ``molecule``."""

    terms: tuple[Potential, ...]
    molecule: Molecule | None = None
    limits: Limits | None = None

    @classmethod
    def of(cls, *potentials: Potential) -> "Sum":
        """Add potentials as they are now, in the atom order of the first that has one."""
        surfaces = [potential.surface for potential in potentials]
        molecule = next((each.molecule for each in surfaces if each.molecule is not None), None)
        terms = tuple(_in_order(each, molecule) for each in surfaces)
        return cls(terms, molecule, Limits.common([term.limits for term in terms]))

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        for term in self.terms:
            term.accumulate(numbers, positions, energies, forces)

    def compute_hessian(self, numbers: Indices, positions: Array) -> Array:
        return np.sum([term.compute_hessian(numbers, positions) for term in self.terms], axis=0)

    @cached_property
    def thread_safe(self) -> bool:  # type: ignore[override]
        return all(term.thread_safe for term in self.terms)

    @property
    def bare_terms(self) -> tuple[Potential, ...]:
        return tuple(bare for term in self.terms for bare in term.bare_terms)

    def with_state(self, charge: int | None, multiplicity: int | None) -> "Sum":
        return replace(self, terms=tuple(t.with_state(charge, multiplicity) for t in self.terms))

    def guarded_on(self, numbers: Indices, positions: Array) -> "Sum | None":
        terms = tuple(filter(None, (term.guarded_on(numbers, positions) for term in self.terms)))
        return replace(self, terms=terms) if len(terms) == len(self.terms) else None

    def screened(self, reach: float) -> "Sum":
        return replace(self, terms=tuple(term.screened(reach) for term in self.terms))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.terms))


@dataclass(frozen=True, eq=False)
class Reordered(Potential):
    """A potential whose atom i is atom ``order[i]`` of the sum that it is in."""

    potential: Potential
    order: Indices
    limits: Limits | None = None

    def compute(self, numbers: Indices, positions: Array) -> tuple[Array, Array]:
        energies, forces = self.potential.compute(numbers[self.order], positions[:, self.order])
        return energies, restore(forces, self.order)

    def compute_hessian(self, numbers: Indices, positions: Array) -> Array:
        hessian = self.potential.compute_hessian(numbers[self.order], positions[self.order])
        return _restore_hessian(hessian, self.order)

    @property
    def bare_terms(self) -> tuple[Potential, ...]:
        return tuple(Reordered(term, self.order) for term in self.potential.bare_terms)

    def guarded_on(self, numbers: Indices, positions: Array) -> "Reordered | None":
        inner = self.potential.guarded_on(numbers[self.order], positions[:, self.order])
        return None if inner is None else replace(self, potential=inner)


def _in_order(surface: Potential, molecule: Molecule | None) -> Potential:
    if molecule is None or surface.molecule is None:
        return surface
    (order,) = match(surface.molecule, molecule.numbers, molecule.positions[None])
    if (order == np.arange(len(order))).all():
        return surface
    return Reordered(surface, order, surface.limits and surface.limits.restored(order))


def _restore_hessian(hessian: Array, order: Indices) -> Array:
    back = (3 * np.argsort(order)[:, None] + np.arange(3)).ravel()
    return hessian[np.ix_(back, back)]
