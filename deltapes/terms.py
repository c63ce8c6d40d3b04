"""Built-in potentials, and their sums."""

from abc import abstractmethod
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError
from deltapes.guard.limits import Limits
from deltapes.jit import in_parallel
from deltapes.molecule.matching import match, restore, restore_hessian
from deltapes.molecule.molecule import Molecule
from deltapes.potential import Potential

#: Threads share a batch in parts of at least this many frames.
GRAIN = 256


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
        return restore_hessian(hessian, self.order)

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
