"""Terms that join other terms: a sum, a corrected baseline, and a change of atom order."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import borrowing
from deltapes.backends.source.tracing import Code
from deltapes.core.term import Result, Term, total_variance
from deltapes.molecule.matching import restore, restore_hessians


class Additive(Term):
    """A term that is the sum of its children."""

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        first, others, spares = self._parts
        first.fill(numbers, positions, result)
        # Making the arrays for one frame would take longer than a small polynomial does.
        reused = len(positions) == 1 and result.forces is not None
        try:  # Another thread could take the last spare between a test and the pop.
            part = spares[len(numbers)].pop() if reused else result.blank()
        except IndexError:
            part = result.blank()
        part.activity = result.activity
        for child in others:
            child.fill(numbers, positions, part)
            _move(part.energies, part.forces, result.energies, result.forces)
        if reused:
            spares[len(numbers)].append(part)

    @cached_property
    def _parts(self) -> tuple[Term, tuple[Term, ...], dict[int, list[Result]]]:
        """The first child, the others, and spare results of one frame by their number of atoms."""
        return self.children[0], self.children[1:], defaultdict(list)

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        return np.sum([child.hessians(numbers, positions) for child in self.children], axis=0)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        for child in self.children:
            export_on(child, np.arange(len(numbers)), code, numbers, positions, result)

    def of_order(self, order: int) -> Term:
        return self.map(lambda child: child.of_order(order))

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.children))


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Additive):
    """``V = Σ terms``, whose errors are independent."""

    terms: tuple[Term, ...]

    def screened(self, morse_range: float) -> Term:
        return self.map(lambda child: child.screened(morse_range))


@dataclass(frozen=True, eq=False, repr=False)
class Corrected(Additive):
    """``V = baseline + correction``.

    A correction that was fitted to what the baseline leaves has the baseline's errors among its
    own. One that was fitted to the difference of two levels is ``independent`` of them. A
    many-body correction answers only for its own sets of monomers, and the others keep the
    baseline's errors.
    """

    baseline: Term
    correction: Term
    independent: bool

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        corrected = self.correction.variances(numbers, positions)
        if corrected is None and not self.correction.monomer_kinds:
            return None
        inherited = (term.variances(numbers, positions) for term in self._inherited)
        return total_variance([*inherited, corrected])

    def draws(self, numbers: Indices, positions: Array) -> Array:
        corrected = self.correction.draws(numbers, positions)
        if not corrected.size and not self.correction.monomer_kinds:
            return corrected
        return np.hstack([*(term.draws(numbers, positions) for term in self._inherited), corrected])

    @cached_property
    def _inherited(self) -> list[Term]:
        """The part of the baseline, if any, whose errors add to the correction's."""
        if self.independent:
            return [self.baseline]
        if self.correction.monomer_kinds:
            return [self.baseline.without_bodies(self.correction.bodies)]
        return []

    @property
    def uncorrected(self) -> Term:
        return self.baseline


@dataclass(frozen=True, eq=False, repr=False)
class Reordered(Term):
    """A term whose atom i is atom ``order[i]`` of the positions."""

    term: Term
    order: Indices

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        self.term.fill(*self._moved(numbers, positions), result)
        if result.forces is not None:
            result.forces[:] = restore(result.forces, self.order)

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        return restore_hessians(self.term.hessians(*self._moved(numbers, positions)), self.order)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        export_on(self.term, self.order, code, numbers, positions, result)

    def screened(self, morse_range: float) -> Term:
        return self.map(lambda child: child.screened(morse_range))

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        return self.term.variances(*self._moved(numbers, positions))

    def draws(self, numbers: Indices, positions: Array) -> Array:
        return self.term.draws(*self._moved(numbers, positions))

    def of_order(self, order: int) -> Term:
        return self.map(lambda child: child.of_order(order))

    def extended(self, numbers: Indices, positions: Array) -> Term:
        return replace(self, term=self.term.extended(*self._moved(numbers, positions)))

    @property
    def lowest_energy(self) -> float | None:
        return self.term.lowest_energy

    @property
    def known_minima(self) -> Array | None:
        minima = self.term.known_minima
        return None if minima is None else minima[:, np.argsort(self.order)]

    def _moved(self, numbers: Indices, positions: Array) -> tuple[Indices, Array]:
        return numbers[self.order], positions.take(self.order, axis=1)

    def __repr__(self) -> str:
        return repr(self.term)


@borrowing
def _move(energies: Array, forces: Any, total_energies: Array, total_forces: Any) -> None:
    """Add to the totals, and leave zeros."""
    for frame in range(len(energies)):
        total_energies[frame] += energies[frame]
        energies[frame] = 0.0
    if forces is not None:
        for place in range(forces.size):
            total_forces.flat[place] += forces.flat[place]
            forces.flat[place] = 0.0


def export_on(
    term: Term, atoms: Indices, code: Code, numbers: Indices, positions: Any, total: Result
) -> None:
    """Write code that adds a term of some atoms, taken in this order, to a total."""
    moved = code.zeros((1, len(atoms), 3))
    part = Result(code.zeros(1), code.zeros(moved.shape), total.activity)
    code.call(_add_rows, np.arange(len(atoms)), moved[0], atoms, positions[0])
    term.export(code, numbers[atoms], moved, part)
    code.call(_add_rows, atoms, total.forces[0], np.arange(len(atoms)), part.forces[0])
    total.energies[0] += part.energies[0]


def _add_rows(targets: Indices, total: Array, sources: Indices, part: Array) -> None:
    for atom in range(len(targets)):
        for k in range(3):
            total[targets[atom], k] += part[sources[atom], k]
