"""Sums over subsets of the atoms, such as pairs of monomers or bonded groups.

A surface that applies to many molecules is ``Assembled`` for each: it finds the monomers or the
bonds, and lays out its terms on their subsets. The coordinates of subsets are gathered, and their
forces scattered, by ``backends/coordinates.py``.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import flattened, gather, scatter
from deltapes.backends.jit import kernel
from deltapes.backends.routines import Routine, call
from deltapes.backends.source.tracing import Code
from deltapes.core.sums import export_on
from deltapes.core.term import Composite, Result, Term

#: So many subsets pass through a term at once, and stay in the cache.
BATCH = 1024
#: Some frames of a batch. The slice stands for all of them.
Frames = slice | Indices | list[int]
ALL = slice(None)


def remembered(method: Callable[..., Any]) -> cached_property:
    """Let each term remember a method's results for the last few molecules that it met."""
    return cached_property(lambda term: lru_cache(32)(partial(method, term)))


class Assembled(Term):
    """A term whose parts are laid out anew for each molecule or cluster among the frames."""

    @abstractmethod
    def _layouts(self, numbers: Indices, positions: Array) -> Iterator[tuple[Term, Frames]]:
        """Yield the term of each molecule among the frames, and which frames those are."""

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        for term, frames in self._layouts(numbers, positions):
            if frames is ALL:
                term.fill(numbers, positions, result)
                continue
            x = positions[frames]
            part = Result.zeros(x.shape, result.forces is not None)
            term.fill(numbers, x, part)
            result.energies[frames] = part.energies
            result.activity[frames] = np.maximum(result.activity[frames], part.activity)
            if result.forces is not None:
                result.forces[frames] = part.forces


@dataclass(frozen=True, eq=False, repr=False)
class Subsets(Composite):
    """``V = Σ term(x[subset])``, where ``members`` (subsets, size) are the atoms of each.

    The subsets of all frames pass through the term as one batch, so even a few fill the lanes.
    """

    term: Term
    members: Indices

    def _routine(self, numbers: Indices, singly: bool) -> Routine | None:
        term = self.term.routine(numbers[self.members[0]], singly and len(self.members) == 1)
        return term and Routine(_add_subsets, (term, np.ascontiguousarray(self.members)))

    def _fill_in_python(self, numbers: Indices, positions: Array, result: Result) -> None:
        x = _gathered(positions, self.members)
        parts = Result.zeros(x.shape, result.forces is not None)
        self.term.fill(numbers[self.members[0]], x, parts)
        _add_parts(self.members, 0, *parts.arrays, *result.arrays)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        for atoms in self.members:
            export_on(self.term, atoms, code, numbers, positions, result)

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        """The subsets share their coefficients, so their errors add before they are squared.

        That holds for the part of each one's variance that its draws account for, up to all of
        it. The rest is the scatter of labels, which is independent.
        """
        variances = self.term.variances(
            numbers[self.members[0]], _gathered(positions, self.members)
        )
        if variances is None:
            return None
        draws = self._draws_of_each(numbers, positions)
        variances = variances.reshape(draws.shape[:2])
        drawn = np.square(draws).sum(axis=2)
        shared = np.minimum(drawn, variances)
        scales = np.sqrt(np.divide(shared, drawn, out=np.zeros_like(drawn), where=drawn > 0))
        coherent = np.einsum("fs,fsd->fd", scales, draws)
        return (variances - shared).sum(axis=1) + np.square(coherent).sum(axis=1)

    def draws(self, numbers: Indices, positions: Array) -> Array:
        return self._draws_of_each(numbers, positions).sum(axis=1)

    def _draws_of_each(self, numbers: Indices, positions: Array) -> Array:
        draws = self.term.draws(numbers[self.members[0]], _gathered(positions, self.members))
        return draws.reshape(len(positions), len(self.members), draws.shape[1])


@kernel
def _gathered(positions: Array, members: Indices) -> Array:
    """Return the positions (frames · subsets, size, 3) of the subsets."""
    x = np.empty((len(positions) * len(members), members.shape[1], 3))
    gather(positions, members, 0, flattened(x))
    return x


@kernel
def _add_subsets(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    term, members = box.tables
    count = len(positions) * len(members)
    for first in range(0, count, BATCH):
        x = np.empty((min(BATCH, count - first), members.shape[1], 3))
        gather(positions, members, first, flattened(x))
        found = np.zeros(len(x))
        pulls = np.zeros(x.shape) if len(forces) else forces
        marks = np.zeros(len(x), np.int8)
        call(term, x, found, pulls, marks)
        _add_parts(members, first, found, pulls, marks, energies, forces, activity)


@kernel
def _add_parts(
    members: Indices,
    first: int,
    energies: Array,
    forces: Array,
    activity: Indices,
    total_energies: Array,
    total_forces: Array,
    total_activity: Indices,
) -> None:
    """Add the results of subsets, from the number ``first`` on, to those of their frames."""
    scatter(total_forces, members, first, flattened(forces), energies[:0])
    for row in range(len(energies)):
        frame = (first + row) // len(members)
        total_energies[frame] += energies[row]
        total_activity[frame] = max(total_activity[frame], activity[row])
