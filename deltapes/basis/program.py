"""A basis as a short program, kept in tables so that one compiled kernel serves every molecule.

The program fills an array of nodes. Node 0 is 1 and the next are the variables'. Each step
``(t, a, b)`` then does ``node[t] += node[a] * node[b]``. Terms are never stored: each is one or
more products of two nodes of about half its degree, so a fitted polynomial is a bilinear form of
few nodes (``forms.py``).
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from deltapes.arrays import Indices
from deltapes.backends.simd import LANES
from deltapes.basis.factoring import factored
from deltapes.basis.monomials import Basis
from deltapes.basis.polishing import clustered, with_common_sums
from deltapes.basis.variables import Variables, VariableTable

#: The cuts that are tried for a fitted polynomial, which take about a third of a second.
EFFORT = 2_000_000
# A fit tries one basis with several Morse ranges.
_STEPS: WeakKeyDictionary[Basis, dict[int, tuple[Indices, Indices, int, Indices]]]
_STEPS = WeakKeyDictionary()


class Program(NamedTuple):
    """How to compute the nodes.

    Attributes
    ----------
    steps : (steps, 3)
    runs : (runs, 3), a node a, and the start and the stop of adjacent steps that share it
    size : the number of nodes, rounded up to whole lanes
    """

    variables: VariableTable
    steps: Indices
    runs: Indices
    size: int


def compile_basis(basis: Basis, variables: Variables, effort: int = 0) -> tuple[Program, Indices]:
    """Return the program, and the rows ``(term, a, b)``: each term is Σ node[a]·node[b].

    With ``EFFORT`` the program is shorter, which repays its search if it runs very often.
    """
    known = _STEPS.setdefault(basis, {})
    if effort not in known:
        factors = factored(basis, variables, effort)
        if effort:
            factors = clustered(with_common_sums(factors), variables.layout.size)
        steps, products, size = factors
        by_term = products[np.argsort(products[:, 0], kind="stable")]
        known[effort] = *_in_runs(steps, size), LANES * -(-size // LANES), unsigned(by_term)
    steps, runs, size, products = known[effort]
    return Program(variables.table, steps, runs, size), products


def _in_runs(steps: Indices, size: int) -> tuple[Indices, Indices]:
    """Sort steps after those of their factors, into runs that keep one factor in a register."""
    targets, a, b = steps.T
    depths = np.zeros(size, np.int64)
    while (depths[targets] <= (below := np.maximum(depths[a], depths[b]))).any():
        np.maximum.at(depths, targets, below + 1)
    levels = depths[targets]
    uses = np.bincount(np.append(a, b))
    shared, other = np.where(uses[a] < uses[b], [b, a], [a, b])
    # Neighbours that write to the same node would wait for each other, so each run is shuffled.
    order = np.lexsort((np.arange(len(a)) * (1 + 5**0.5) / 2 % 1, shared, levels))
    keys = (levels * len(uses) + shared)[order]
    _, starts, lengths = np.unique(keys, return_index=True, return_counts=True)
    runs = np.column_stack([shared[order][starts], starts, starts + lengths])
    return unsigned(np.column_stack([targets, shared, other])[order]), unsigned(runs)


def unsigned(indices: object) -> Indices:
    """With unsigned indices, numba leaves out its test for negative ones."""
    return np.array(indices, dtype=np.uint32, order="C")
