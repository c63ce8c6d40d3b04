"""Terms that join other terms."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.source.tracing import Code
from deltapes.core.term import Result, Term
from deltapes.molecule.matching import restore, restore_hessians


class Additive(Term):
    """A term that is the sum of its children."""

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        first, others, spares = self._parts
        first.fill(numbers, positions, result)
        # Making the arrays for one frame would take longer than a small polynomial does.
        reused = len(positions) == 1 and result.forces is not None
        try:
            own = spares[len(numbers)].pop() if reused else result.blank()
        except IndexError:
            own = result.blank()
        own.activity = result.activity
        for child in others:
            child.fill(numbers, positions, own)
            _move(own.energies, own.forces, result.energies, result.forces)
        if reused:
            spares[len(numbers)].append(own)

    @cached_property
    def _parts(self) -> tuple[Term, tuple[Term, ...], dict[int, list[Result]]]:
        return self.children[0], self.children[1:], defaultdict(list)

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        return np.sum([child.hessians(numbers, positions) for child in self.children], axis=0)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        for child in self.children:
            export_on(child, np.arange(len(numbers)), code, numbers, positions, result)

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.children))


@dataclass(frozen=True, eq=False, repr=False)
class Sum(Additive):
    """``V = Σ terms``, whose errors are independent."""

    terms: tuple[Term, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Corrected(Additive):
    """``V = baseline + correction``.

    A correction that was fitted to what the baseline leaves has the baseline's errors among its
    own. One that was fitted to the difference of two levels is ``independent`` of them.
    """

    baseline: Term
    correction: Term
    independent: bool

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        own = self.correction.variances(numbers, positions)
        if own is None or not self.independent:
            return own
        inherited = self.baseline.variances(numbers, positions)
        return own if inherited is None else own + inherited

    def draws(self, numbers: Indices, positions: Array) -> Array:
        own = self.correction.draws(numbers, positions)
        return super().draws(numbers, positions) if own.size and self.independent else own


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

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        return self.term.variances(*self._moved(numbers, positions))

    def draws(self, numbers: Indices, positions: Array) -> Array:
        return self.term.draws(*self._moved(numbers, positions))

    def extended(self, numbers: Indices, positions: Array) -> Term:
        return replace(self, term=self.term.extended(*self._moved(numbers, positions)))

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        export_on(self.term, self.order, code, numbers, positions, result)

    def _moved(self, numbers: Indices, positions: Array) -> tuple[Indices, Array]:
        return numbers[self.order], positions.take(self.order, axis=1)

    def __repr__(self) -> str:
        return repr(self.term)


@kernel
def _move(energies: Array, forces: Any, total_energies: Array, total_forces: Any) -> None:
    """Add to the totals, and leave zeros."""
    _move_all(energies, total_energies)
    if forces is not None and total_forces is not None:
        _move_all(forces.ravel(), total_forces.ravel())


@kernel
def _move_all(parts: Array, totals: Array) -> None:
    for place in range(len(parts)):
        totals[place], parts[place] = totals[place] + parts[place], 0.0


def export_on(
    term: Term, order: Indices, code: Code, numbers: Indices, positions: Any, total: Result
) -> None:
    """Write code that adds a term of some atoms, taken in this order, to a total."""
    moved = code.zeros((1, len(order), 3))
    own = Result(code.zeros(1), code.zeros(moved.shape), total.activity)
    code.call(_add_rows, np.arange(len(order)), moved[0], order, positions[0])
    term.export(code, numbers[order], moved, own)
    code.call(_add_rows, order, total.forces[0], np.arange(len(order)), own.forces[0])
    total.energies[0] += own.energies[0]


def _add_rows(to: Indices, total: Array, of: Indices, part: Array) -> None:
    for atom in range(len(to)):
        for k in range(3):
            total[to[atom], k] += part[of[atom], k]
