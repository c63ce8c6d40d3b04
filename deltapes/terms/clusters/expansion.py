"""``V = Σ monomers + Σ pairs + Σ triples + …``, for any cluster of some kinds of monomer."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import combinations, combinations_with_replacement
from typing import Any

import numpy as np
from scipy.sparse import coo_array

from deltapes.arrays import Array, Indices
from deltapes.backends.source.tracing import Code
from deltapes.core.batch import Batch
from deltapes.core.sums import Additive, Sum
from deltapes.core.term import Result, Term
from deltapes.errors import DataError
from deltapes.molecule.monomers import Monomer, Partition, partitions
from deltapes.molecule.neighbours import close_pairs
from deltapes.terms.clusters.body import Body
from deltapes.terms.subsets import Summed

#: Up to so many monomers, all their subsets are evaluated. Past it, neighbours are sought.
FEW_MONOMERS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Term):
    """The energy of a monomer that is one atom."""

    energy: float

    bounded = True

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        result.energies += self.energy

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        result.energies[0] += self.energy


@dataclass(frozen=True, eq=False, repr=False)
class Expansion(Term):
    """Terms, each summed over the sets of monomers that are of its kinds.

    Attributes
    ----------
    members : for each term, the kinds of its monomers, ascending
    partition : the monomers of the one cluster that the expansion is tied to, if it is
    """

    kinds: tuple[Monomer, ...]
    members: tuple[tuple[int, ...], ...]
    terms: tuple[Term, ...]
    partition: Partition | None = None

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        for term, frames in self._parts(numbers, positions):
            if isinstance(frames, slice):
                term.fill(numbers, positions, result)
                continue
            own = term.run(numbers, positions[frames], result.forces is not None)
            result.energies[frames] = own.energies
            result.activity[frames] = np.maximum(result.activity[frames], own.activity)
            if result.forces is not None:
                result.forces[frames] = own.forces

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        total = np.zeros(len(positions))
        for term, frames in self._parts(numbers, positions):
            total[frames] = (
                0 if (own := term.variances(numbers, positions[frames])) is None else own
            )
        return total if total.any() else None

    def draws(self, numbers: Indices, positions: Array) -> Array:
        (partition, *_) = self.partitions(numbers, positions[:1])
        return self._all(partition).draws(numbers, positions)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        self._all(self.partition).export(code, numbers, positions, result)

    def extended(self, numbers: Indices, positions: Array) -> Term:
        return self

    def prepared(self, batch: Batch) -> Term:
        """Tie the expansion to the monomers of a batch, if its frames all have the same."""
        found = list(self.partitions(batch.numbers, batch.positions))
        charge = sum(self.kinds[kind].charge for kind, _ in found[0])
        if batch.state.charge not in (None, charge):
            raise DataError(
                f"the cluster has charge {batch.state.charge}, but its monomers {charge}"
            )
        return self._tied(found[0]) if self.partition is None and len(found) == 1 else self

    def where(self, wanted: Callable[[int, Term], bool]) -> "Expansion":
        """Return the expansion with those terms for which ``wanted(order, term)`` holds."""
        kept = [n for n, term in enumerate(self.terms) if wanted(len(self.members[n]), term)]
        members = tuple(self.members[n] for n in kept)
        return replace(self, members=members, terms=tuple(self.terms[n] for n in kept))

    def partitions(self, numbers: Indices, positions: Array) -> dict[Partition, Any]:
        """Return the frames that have each partition into monomers."""
        if self.partition is not None:
            return {self.partition: slice(None)}
        return partitions(self.kinds, numbers, np.ascontiguousarray(positions))

    def _parts(self, numbers: Indices, positions: Array) -> Iterator[tuple[Term, Any]]:
        for partition, frames in self.partitions(numbers, positions).items():
            if len(partition) <= FEW_MONOMERS:
                yield self._all(partition), frames
            else:
                for frame in np.arange(len(positions))[frames]:
                    yield self._laid_out(partition, positions[frame]), [frame]

    @cached_property
    def _tied(self) -> Callable[[Partition], Term]:
        return lru_cache(32)(lambda partition: replace(self, partition=partition))

    @cached_property
    def _all(self) -> Callable[[Any], Term]:
        return lru_cache(32)(self._laid_out)

    def _laid_out(self, partition: Partition, x: Array | None = None) -> Term:
        """Return the sum over all subsets; given a geometry, over those within a body's reach."""
        kinds = np.array([kind for kind, _ in partition])
        self._require_pairs(kinds)
        atoms = np.full((len(kinds), max(map(len, self.kinds))), -1)
        for row, (_, own) in zip(atoms, partition, strict=True):
            row[: len(own)] = own
        present, parts = atoms >= 0, list[Term]()
        for members, term in zip(self.members, self.terms, strict=True):
            if x is not None and isinstance(term, Body):
                centres = np.einsum("ma,mak->mk", present / present.sum(axis=1)[:, None], x[atoms])
                sets = _connected_sets(centres, term.switches.max(), len(members))
            else:
                sets = _all_sets(len(kinds), len(members))
            sets = sets[(kinds[sets] == members).all(axis=1)]
            columns = [
                atoms[own, : len(self.kinds[k])] for k, own in zip(members, sets.T, strict=True)
            ]
            parts += [Summed(term, np.hstack(columns))] if len(sets) else []
        return Sum(tuple(parts) or (Constant(0.0),))

    def _require_pairs(self, kinds: Indices) -> None:
        """Raise if the expansion has pairs, but not of two kinds that meet in a cluster."""
        known, counts = [each for each in self.members if len(each) == 2], np.bincount(kinds)
        for a, b in combinations_with_replacement(np.flatnonzero(counts).tolist(), 2):
            if known and (a, b) not in known and (a != b or counts[a] > 1):
                raise DataError(
                    f"the cluster holds the pair {self.kinds[a]!r}·{self.kinds[b]!r}, which the "
                    "model never saw: add a dataset of it to the fit"
                )

    def __repr__(self) -> str:
        return f"<many-body expansion of {', '.join(map(repr, self.kinds))}>"


@lru_cache(8)
def _all_sets(count: int, size: int) -> Indices:
    return np.array(list(combinations(range(count), size)), dtype=np.int64).reshape(-1, size)


def _connected_sets(points: Array, reach: float, size: int) -> Indices:
    """Return the ascending sets of points that hold together by steps within a reach."""
    sets, count = np.sort(close_pairs(points, reach)), len(points)
    links = coo_array((np.ones(len(sets), bool), sets.T), (count, count)).tocsr()
    for known in range(2, size):
        rows = np.repeat(np.arange(len(sets)), known)
        held = coo_array(
            (np.ones(sets.size, bool), (rows, sets.ravel())), (len(sets), count)
        ).tocsr()
        rows, added = ((held @ (links + links.T)) > held).nonzero()
        sets, shape = np.sort(np.column_stack([sets[rows], added])), [count] * (known + 1)
        keys = np.sort(np.ravel_multi_index(tuple(sets.T), shape))  # np.unique is far slower
        sets = np.transpose(np.unravel_index(keys[np.diff(keys, prepend=-1) > 0], shape))
    return sets


def of_order(term: Term, order: int) -> Term:
    """Return the n-body part of an expansion, or of a sum of them."""
    if isinstance(term, Expansion):
        return term.where(lambda own, _: own == order)
    if not isinstance(term, Additive):
        raise DataError(f"{term!r} is no many-body expansion, so it has no n-body energies")
    return term.map(lambda child: of_order(child, order))


def expansion_in(term: Term) -> Expansion | None:
    """Return the first expansion within a term, if there is one."""
    found = [term] if isinstance(term, Expansion) else map(expansion_in, term.children)
    return next(filter(None, found), None)
