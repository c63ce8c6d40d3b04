"""Products of harmonic oscillators, operators on them, and the levels that are made of them.

An operator is a sum of ``Ladder``s in normal order, with ``q = (a† + a) / √2``. A ``Basis`` turns
them into sparse matrices, or applies them to a vector without storing one.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, combinations_with_replacement
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from deltapes.arrays import Array, Indices


@dataclass(frozen=True)
class Eigenstates:
    """The vibrational levels that VPT2 or VCI finds, the ground state first.

    Attributes
    ----------
    energies : (levels,), cm⁻¹ above the energy at q = 0
    quanta, vectors : (states, modes) and (states, levels), oscillator products and coefficients
    moments : (levels, 3), the transition dipoles from the ground state, e·Å; None without dipoles
    shifts : for each cause of doubt, an estimate (levels,) of how far it moves the energies
    is_quartic : whether they come from the quartic force field, and not from the whole surface
    """

    energies: Array
    quanta: Indices
    vectors: Array
    moments: Array | None
    shifts: dict[str, Array]
    is_quartic: bool = False

    @property
    def wavenumbers(self) -> Array:
        """The energies above the ground state."""
        return self.energies - self.energies[0]


class Ladder(NamedTuple):
    """``Σ tensor[i…, j…] a†ᵢ… aⱼ…``: the first ``up`` indices raise, and the others lower.

    The tensor is symmetric within each of the two sets.
    """

    up: int
    tensor: Array


def polynomial(derivatives: Array) -> Iterator[Ladder]:
    """Yield ``Σ derivatives[i, j, …] qᵢ qⱼ … / n!`` in normal order, by Wick's theorem."""
    for contractions in range(derivatives.ndim // 2 + 1):
        if contractions:
            derivatives = np.trace(derivatives) / (4 * contractions)
        degree = np.ndim(derivatives)
        for up in range(degree + 1):
            scale = 2 ** (degree / 2) * math.factorial(up) * math.factorial(degree - up)
            yield Ladder(up, np.asarray(derivatives / scale))


def angular_momentum(weights: Array) -> list[Ladder]:
    """Return ``Σ weights[i, j] qᵢ ∂/∂qⱼ``, which is i·π, for weights with no diagonal."""
    even = (weights + weights.T) / 4
    return [Ladder(0, even), Ladder(1, (weights - weights.T) / 2), Ladder(2, -even)]


def basis_size(costs: Sequence[int] | Indices, budget: int) -> int:
    """Return the number of states that a ``Basis`` would have."""
    counts = [1] * (budget + 1)
    for cost in costs:
        for total in range(cost, budget + 1):
            counts[total] += counts[total - cost]
    return counts[budget]


class Basis:
    """All products of oscillators whose quanta cost at most a budget, the cheapest first.

    Where each mode's quantum costs 1, the budget is the most quanta of a state.

    Attributes
    ----------
    quanta : (states, modes)
    spent : (states,), the sum of each mode's quanta times its cost
    mode_keys : (modes,), a random number for each mode
    keys : (states,), the sum of those numbers over a state's quanta, so that keys add as states do
    """

    def __init__(self, costs: Indices, budget: int) -> None:
        quanta = np.zeros((1, 0), np.int8)
        spent = np.zeros(1, np.int64)
        for cost in costs:
            parents, added = np.nonzero(spent[:, None] + cost * np.arange(budget + 1) <= budget)
            quanta = np.column_stack([quanta[parents], added.astype(np.int8)])
            spent = spent[parents] + cost * added
        self.costs = costs
        self.budget = budget
        self.quanta = quanta[np.argsort(spent, kind="stable")]
        self.spent = np.sort(spent)
        self.mode_keys = np.random.default_rng(0).integers(2**56, size=len(costs))
        self.keys = np.einsum("sm,m->s", self.quanta, self.mode_keys)
        self._by_key = np.argsort(self.keys)
        self._sorted = self.keys[self._by_key]
        self._raisings: dict[int, tuple[Indices, Array]] = {}

    def __len__(self) -> int:
        return len(self.keys)

    def within(self, budget: int) -> int:
        """Return how many states cost at most so much."""
        return int(np.searchsorted(self.spent, budget, "right"))

    def find(self, keys: Indices) -> Indices:
        """Return the index of the state that has each key; −1 where there is none."""
        found = self._by_key.take(np.searchsorted(self._sorted, keys), mode="clip")
        return np.where(self.keys[found] == keys, found, -1)

    def matrix(self, ladders: Iterable[Ladder], bras: int, kets: int) -> csr_array:
        """Return an operator between the states within the budget ``bras`` and within ``kets``."""
        total = csr_array((self.within(bras), self.within(kets)))
        for ladder in ladders:
            rows, left, weights, columns, right = self._factors(ladder, bras, kets)
            up, down = np.nonzero(weights)
            values = left[:, up] * weights[up, down] * right[:, down]
            places = rows[:, up].ravel(), columns[:, down].ravel()
            total += coo_array((values.ravel(), places), total.shape).tocsr()
        return total

    def apply_dipole(self, derivatives: list[Array], vector: Array, kets: int) -> Array:
        """Return (states, 3): the dipole times a vector that is zero beyond the budget ``kets``.

        The dipole is given by its derivatives, each (3, modes, …).
        """
        total = np.zeros((3, len(self)))
        for component, *tensors in zip(total, *derivatives, strict=True):
            for ladder in chain.from_iterable(map(polynomial, tensors)):
                rows, left, weights, columns, right = self._factors(ladder, self.budget, kets)
                values = left * (right * vector[columns] @ weights.T)
                component += np.bincount(rows.ravel(), values.ravel(), len(self))
        return total.T

    def _factors(
        self, ladder: Ladder, bras: int, kets: int
    ) -> tuple[Indices, Array, Array, Indices, Array]:
        """Split a ladder at the states that are left when it has lowered, and has yet to raise.

        Returns the bras that each set of raising operators reaches from those states, with their
        factors; the weight of each pair of sets; and likewise the kets, with their factors.
        """
        down = ladder.tensor.ndim - ladder.up
        cheapest = self.costs.min()
        between = self.within(min(bras - ladder.up * cheapest, kets - down * cheapest))
        raising, rows, left = self._raised(between, ladder.up, bras)
        lowering, columns, right = self._raised(between, down, kets)
        weights = ladder.tensor[(*raising.T[:, :, None], *lowering.T[:, None])]
        return rows, left, weights.reshape(len(raising), len(lowering)), columns, right

    def _raised(self, count: int, quanta: int, budget: int) -> tuple[Indices, Indices, Array]:
        """Return the sets of so many modes, and (count, sets) where each raises the first states.

        The factors are ``√((n + 1)(n + 2)…)`` times the set's orderings, and 0 past the budget.
        """
        sets, repeats, orderings = _sets(len(self.costs), quanta)
        if quanta not in self._raisings or len(self._raisings[quanta][0]) < count:
            found = self.find(self.keys[:count, None] + self.mode_keys[sets].sum(axis=1))
            factors = orderings * np.sqrt(np.prod(self.quanta[:count, sets] + repeats, axis=2))
            self._raisings[quanta] = found, factors
        found, factors = (table[:count] for table in self._raisings[quanta])
        kept = (found >= 0) & (found < self.within(budget))
        return sets, found * kept, factors * kept


@cache
def _sets(modes: int, size: int) -> tuple[Indices, Indices, Array]:
    """Return the ascending sets of modes, each mode's count 1, 2, … so far, and their orderings."""
    sets = np.array(list(combinations_with_replacement(range(modes), size)), dtype=np.int64)
    repeats = np.tril(sets[:, :, None] == sets[:, None]).sum(axis=2)
    return sets, repeats, math.factorial(size) / repeats.prod(axis=1)
