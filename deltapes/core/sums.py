"""Terms that join other terms: a sum, a corrected baseline, and a change of atom order."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import flattened, gather, scatter
from deltapes.backends.jit import kernel
from deltapes.backends.routines import Routine, added, call
from deltapes.backends.source.tracing import Code
from deltapes.core.term import Composite, Result, Summands, Term, total_variance
from deltapes.molecule.matching import restore, restore_hessians


class Additive(Composite):
    """A term that is the sum of its children."""

    def _routine(self, numbers: Indices, singly: bool) -> Routine | None:
        parts: list[Any] = [part.routine(numbers, singly) for part in self._parts]
        return reduce(added, parts) if all(parts) else None

    @property
    def _parts(self) -> tuple[Term, ...]:
        """The fewest terms that have the same sum."""
        if self.summands.guards or self.merged is None:
            return self.children
        return (self.merged.total,)

    def _fill_in_python(self, numbers: Indices, positions: Array, result: Result) -> None:
        self.children[0].fill(numbers, positions, result)
        for child in self.children[1:]:
            part = result.blank()
            child.fill(numbers, positions, part)
            result.energies += part.energies
            if result.forces is not None:
                result.forces += part.forces

    @property
    def summands(self) -> Summands:
        terms: tuple[Term, ...] = ()
        guards = []
        for own, within in (child.summands for child in self.children):
            first = len(terms)
            guards += [(guard, range(first + at.start, first + at.stop)) for guard, at in within]
            terms += own
        return Summands(terms, tuple(guards))

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        return np.sum([part.hessians(numbers, positions) for part in self._parts], axis=0)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        for part in self._parts:
            export_on(part, np.arange(len(numbers)), code, numbers, positions, result)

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
class Reordered(Composite):
    """A term whose atom i is atom ``order[i]`` of the positions."""

    term: Term
    order: Indices

    def _routine(self, numbers: Indices, singly: bool) -> Routine | None:
        term = self.term.routine(numbers[self.order], singly)
        if term is None or (np.diff(self.order) > 0).all():
            return term
        return Routine(_reordered, (term, np.array([self.order], np.uint32)))

    def _fill_in_python(self, numbers: Indices, positions: Array, result: Result) -> None:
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


@kernel
def _reordered(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    term, order = box.tables
    x = np.empty(positions.shape)
    pulls = np.zeros(forces.shape)
    gather(positions, order, 0, flattened(x))
    call(term, x, energies, pulls, activity)
    scatter(forces, order, 0, flattened(pulls), energies[:0])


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
