"""``V = Σ monomers + Σ pairs + Σ triples + …``, for any cluster of some kinds of monomer.

This is the many-body expansion (Hankins, Moskowitz and Stillinger, J. Chem. Phys. 53, 4544, 1970).
A cluster is first parted into its monomers. Each term is then summed over the sets of its kinds.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, combinations_with_replacement, compress
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.routines import Routine
from deltapes.backends.source.tracing import Code
from deltapes.core.batch import Batch
from deltapes.core.sums import Sum
from deltapes.core.term import Bodies, Compiled, Result, Term
from deltapes.errors import DataError
from deltapes.molecule.clusters import Monomer, Partition, partitions
from deltapes.molecule.neighbours import close_pairs
from deltapes.terms.subsets import ALL, Assembled, Frames, Subsets, remembered

#: Up to so many monomers, evaluating all their subsets is quicker than seeking neighbours.
FEW_MONOMERS = 12


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Compiled):
    """The energy of a monomer that is one atom, eV."""

    energy: float

    bounded = True

    def _routine(self, numbers: Indices, singly: bool) -> Routine:
        return Routine(_add_constant, (float(self.energy),))


@kernel
def _add_constant(
    box: Any, positions: Array, energies: Array, forces: Array, activity: Indices
) -> None:
    (energy,) = box.tables
    for frame in range(len(energies)):
        energies[frame] += energy


@dataclass(frozen=True, eq=False, repr=False)
class Expansion(Assembled):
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

    def _routine(self, numbers: Indices, singly: bool) -> Routine | None:
        if self.partition is None or len(self.partition) > FEW_MONOMERS:
            return None
        return self._all_subsets(self.partition).routine(numbers, singly)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        self._all_subsets(self.partition).export(code, numbers, positions, result)

    def prepared(self, batch: Batch) -> Term:
        """Tie the expansion to the monomers of a batch, if its frames all have the same."""
        first, *others = self._partitions(batch.numbers, batch.positions)
        charge = sum(self.kinds[kind].charge for kind, _ in first)
        if batch.state.charge not in (None, charge):
            raise DataError(
                f"the cluster has charge {batch.state.charge}, but its monomers {charge}"
            )
        return self._tied(first) if self.partition is None and not others else self

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        total = None
        for term, frames in self._layouts(numbers, positions):
            variances = term.variances(numbers, positions[frames])
            if variances is not None:
                total = np.zeros(len(positions)) if total is None else total
                total[frames] = variances
        return total

    def draws(self, numbers: Indices, positions: Array) -> Array:
        """All frames take the first one's monomers, so that the draws are smooth."""
        (partition,) = self._partitions(numbers, positions[:1])
        return self._all_subsets(partition).draws(numbers, positions)

    def extended(self, numbers: Indices, positions: Array) -> Term:
        """A cluster's frames do not widen the guards of its terms."""
        return self

    @property
    def monomer_kinds(self) -> tuple[Monomer, ...]:
        return self.kinds

    @property
    def bodies(self) -> Bodies:
        return frozenset(map(self._names, self.members))

    def without_bodies(self, bodies: Bodies) -> Term:
        # An expansion that has pairs refuses a cluster with any other pair, so none is left.
        has_pairs = any(len(names) == 2 for names in bodies)
        kept = self._keeping([self._names(members) not in bodies for members in self.members])
        return kept.where(lambda order, _: order != 2) if has_pairs else kept

    def of_order(self, order: int) -> Term:
        return self.where(lambda size, _: size == order)

    def where(self, wanted: Callable[[int, Term], bool]) -> Self:
        """Return the expansion with those terms for which ``wanted(order, term)`` holds."""
        return self._keeping(list(map(wanted, map(len, self.members), self.terms)))

    def with_term(self, members: tuple[int, ...], term: Term) -> Self:
        """Return the expansion with one more term, of these kinds of monomer."""
        return replace(self, members=(*self.members, members), terms=(*self.terms, term))

    def _partitions(self, numbers: Indices, positions: Array) -> Mapping[Partition, Frames]:
        """Return the frames that have each partition into monomers."""
        if self.partition is not None:
            return {self.partition: ALL}
        return partitions(self.kinds, numbers, np.ascontiguousarray(positions))

    def _keeping(self, kept: list[bool]) -> Self:
        members = tuple(compress(self.members, kept))
        return replace(self, members=members, terms=tuple(compress(self.terms, kept)))

    def _names(self, members: tuple[int, ...]) -> tuple[str, ...]:
        return tuple(sorted(repr(self.kinds[kind]) for kind in members))

    def _layouts(self, numbers: Indices, positions: Array) -> Iterator[tuple[Term, Frames]]:
        for partition, frames in self._partitions(numbers, positions).items():
            if len(partition) <= FEW_MONOMERS:
                yield self._all_subsets(partition), frames
            else:
                for frame in np.arange(len(positions))[frames]:
                    yield self._laid_out(partition, positions[frame]), [frame]

    @remembered
    def _tied(self, partition: Partition) -> Self:
        return replace(self, partition=partition)

    def _laid_out(self, partition: Partition, x: Array | None = None) -> Term:
        """Return the sum over all subsets; given a geometry, over those within a term's reach."""
        kinds = np.array([kind for kind, _ in partition])
        self._require_pairs(kinds)
        atoms = np.full((len(kinds), max(map(len, self.kinds))), -1)
        for row, (_, monomer) in zip(atoms, partition, strict=True):
            row[: len(monomer)] = monomer
        parts: list[Term] = []
        for members, term in zip(self.members, self.terms, strict=True):
            if x is None or term.monomer_reach == np.inf:
                sets = _all_sets(len(kinds), len(members))
            else:
                present = atoms[..., None] >= 0
                centroids = (x[atoms] * present).sum(axis=1) / present.sum(axis=1)
                sets = connected_sets(centroids, term.monomer_reach, len(members))
            sets = sets[(kinds[sets] == members).all(axis=1)]
            if len(sets):
                blocks = [atoms[sets[:, n], : len(self.kinds[k])] for n, k in enumerate(members)]
                parts.append(Subsets(term, np.hstack(blocks)))
        return Sum(tuple(parts) or (Constant(0.0),))

    _all_subsets = remembered(_laid_out)

    def _require_pairs(self, kinds: Indices) -> None:
        """Raise if the expansion has pairs, but not of two kinds that meet in a cluster."""
        known = [members for members in self.members if len(members) == 2]
        counts = np.bincount(kinds)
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


def connected_sets(points: Array, reach: float, size: int) -> Indices:
    """Return the ascending sets (sets, size) of points that hold together by steps within a reach.

    Each round adds to every set, in turn, each neighbour that it does not yet hold.
    """
    count = len(points)
    sets = np.sort(close_pairs(points, reach))
    links = coo_array((np.ones(len(sets), bool), sets.T), (count, count)).tocsr()
    for known in range(2, size):
        places = np.repeat(np.arange(len(sets)), known), sets.ravel()
        held = coo_array((np.ones(sets.size, bool), places), (len(sets), count)).tocsr()
        rows, added = ((held @ (links + links.T)) > held).nonzero()
        sets = np.sort(np.column_stack([sets[rows], added]))
        shape = [count] * (known + 1)
        keys = np.sort(np.ravel_multi_index(tuple(sets.T), shape))  # np.unique is far slower
        sets = np.transpose(np.unravel_index(keys[np.diff(keys, prepend=-1) > 0], shape))
    return sets
