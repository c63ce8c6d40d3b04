"""Products of harmonic oscillators, and operators on them as sums of ``a†…a† a…a``."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from deltapes.arrays import Array, Indices


class Ladder(NamedTuple):
    """``Σ tensor[i…, j…] a†ᵢ… aⱼ…``: the first ``up`` indices raise, and the others lower.

    The tensor is symmetric within each of the two sets.
    """

    up: int
    tensor: Array

    @property
    def down(self) -> int:
        return self.tensor.ndim - self.up


def polynomial(derivatives: Array) -> Iterator[Ladder]:
    """Yield ``Σ derivatives[i, j, …] qᵢ qⱼ … / n!`` in normal order, by Wick's theorem."""
    for pairs in range(derivatives.ndim // 2 + 1):
        if pairs:
            derivatives = np.trace(derivatives) / (4 * pairs)
        for up in range((degree := np.ndim(derivatives)) + 1):
            scale = 2 ** (degree / 2) * math.factorial(up) * math.factorial(degree - up)
            yield Ladder(up, np.asarray(derivatives / scale))


def turning(weights: Array) -> list[Ladder]:
    """Return ``Σ weights[i, j] qᵢ ∂/∂qⱼ``, for weights with no diagonal."""
    both = (weights + weights.T) / 4
    return [Ladder(0, both), Ladder(1, (weights - weights.T) / 2), Ladder(2, -both)]


def state_count(costs: Sequence[int] | Indices, budget: int) -> int:
    """Return the size that ``States`` would have."""
    counts = [1] * (budget + 1)
    for cost in costs:
        for total in range(cost, budget + 1):
            counts[total] += counts[total - cost]
    return counts[budget]


class States:
    """All products whose quanta cost at most a budget, the cheapest first.

    Attributes
    ----------
    quanta : (states, modes)
    spent : (states,), the sum of each mode's quanta times its cost
    keys : (states,), sums of one random number for each quantum, so that they add as states do
    """

    def __init__(self, costs: Indices, budget: int) -> None:
        quanta, spent = np.zeros((1, 0), np.int8), np.zeros(1, np.int64)
        for cost in costs:
            parents, own = np.nonzero(spent[:, None] + cost * np.arange(budget + 1) <= budget)
            quanta = np.column_stack([quanta[parents], own.astype(np.int8)])
            spent = spent[parents] + cost * own
        order = np.argsort(spent, kind="stable")
        self.costs, self.budget, self.quanta, self.spent = (
            costs,
            budget,
            quanta[order],
            spent[order],
        )
        self.units = np.random.default_rng(0).integers(2**56, size=len(costs))
        self.keys = np.einsum("sm,m->s", self.quanta, self.units)
        self._order = np.argsort(self.keys)

    def __len__(self) -> int:
        return len(self.keys)

    def within(self, budget: int) -> int:
        """Return how many states cost at most so much."""
        return int(np.searchsorted(self.spent, budget, "right"))

    def find(self, keys: Indices) -> Indices:
        """Return the index of the state that has each key; −1 where there is none."""
        places = np.searchsorted(self.keys[self._order], keys).clip(max=len(self) - 1)
        return np.where(self.keys[found := self._order[places]] == keys, found, -1)

    def matrix(
        self, ladders: Iterable[Ladder], bras: int | None = None, kets: int | None = None
    ) -> csr_array:
        """Return an operator between the states within two budgets, by default all."""
        bras, kets = (self.budget if each is None else each for each in (bras, kets))
        total = csr_array((self.within(bras), self.within(kets)))
        for ladder in ladders:
            (rows, left), weights, (columns, right) = self._factors(ladder, bras, kets)
            up, down = np.nonzero(weights)
            values = left[:, up] * weights[up, down] * right[:, down]
            places = rows[:, up].ravel(), columns[:, down].ravel()
            total += coo_array((values.ravel(), places), total.shape).tocsr()
        return total

    def apply(self, ladders: Iterable[Ladder], vector: Array, kets: int | None = None) -> Array:
        """Return an operator times a vector that is zero beyond the budget ``kets``."""
        total = np.zeros(len(self))
        for ladder in ladders:
            factors = self._factors(ladder, self.budget, self.budget if kets is None else kets)
            (rows, left), weights, (columns, right) = factors
            values = left * (right * vector[columns] @ weights.T)
            total += np.bincount(rows.ravel(), values.ravel(), len(self))
        return total

    def _factors(
        self, ladder: Ladder, bras: int, kets: int
    ) -> tuple[tuple[Indices, Array], Array, tuple[Indices, Array]]:
        """Split a ladder at the states that are left when it has lowered, and has yet to raise."""
        modes, least = len(self.costs), self.costs.min()
        between = self.within(min(bras - ladder.up * least, kets - ladder.down * least))
        (first, _, ways), (second, _, others) = (_sets(modes, n) for n in (ladder.up, ladder.down))
        weights = ladder.tensor[(*first.T[:, :, None], *second.T[:, None])] * np.outer(ways, others)
        raised = self._raised(between, ladder.up, bras)
        return raised, weights, self._raised(between, ladder.down, kets)

    def _raised(self, count: int, quanta: int, budget: int) -> tuple[Indices, Array]:
        """Return what each set of raising operators makes of the first states, and its factor."""
        sets, repeats, _ = _sets(len(self.costs), quanta)
        found = self.find(self.keys[:count, None] + self.units[sets].sum(axis=1))
        factors = np.sqrt(np.prod(self.quanta[:count, sets] + repeats, axis=2))
        kept = (found >= 0) & (found < self.within(budget))
        return found * kept, factors * kept


@cache
def _sets(modes: int, size: int) -> tuple[Indices, Indices, Array]:
    """Return the ascending sets of modes, each mode's count 1, 2, … so far, and their orderings."""
    sets = np.array(list(combinations_with_replacement(range(modes), size)), dtype=np.int64)
    repeats = np.tril(sets[:, :, None] == sets[:, None]).sum(axis=2)
    return sets, repeats, math.factorial(size) / repeats.prod(axis=1)
