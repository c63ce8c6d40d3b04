"""A basis as a short program, kept in tables so that one compiled kernel serves every molecule.

The program fills an array of nodes. Node 0 is 1 and the next are the variables'. Each step
``(t, a, b)`` then does ``node[t] += node[a] * node[b]``. Terms are never stored: each is one or
more products of two nodes of about half its degree, so a fitted polynomial is the bilinear form
Σ c·node[a]·node[b], and its nodes are few enough to stay in the fastest cache.
"""

from bisect import bisect_right
from itertools import accumulate, chain
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.simd import LANES, aligned_zeros
from deltapes.basis.monomials import Basis, Product, rows_of
from deltapes.basis.variables import Variables, VariableTable

#: For each use of a form: its tiles' width, and from how many entries on a tile is the cheaper.
IN_BATCHES = LANES, 4
SINGLY = LANES, 2
EXPORTED = 4, 3

# A node is (is it made of orbit sums?, its degree, its orbit sums or variables).
Node = tuple[bool, int, Product]
ONE: Node = (False, 0, ())
# A fit tries one basis with several Morse ranges.
_STEPS: WeakKeyDictionary[Basis, tuple[Indices, Indices, int, Indices]] = WeakKeyDictionary()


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


class Form(NamedTuple):
    """The bilinear form, as dense tiles and lone entries.

    Attributes
    ----------
    panels : (panels, 2), the first of some adjacent right nodes, and where its tiles end
    lefts, tiles : (tiles,) and (tiles, width), each tile's left node and coefficients
    rows : (rows, 3), a left node, and the start and the stop of its lone entries
    rights, entries : (entries,), each lone entry's right node and coefficient
    """

    panels: Indices
    lefts: Indices
    tiles: Array
    rows: Indices
    rights: Indices
    entries: Array
    offset: float


def compile_basis(basis: Basis, variables: Variables) -> tuple[Program, Indices]:
    """Return the program, and the rows ``(term, a, b)``: each term is Σ node[a]·node[b]."""
    if basis not in _STEPS:
        _STEPS[basis] = _steps(basis, variables)
    steps, runs, size, products = _STEPS[basis]
    return Program(variables.table, steps, runs, size), products


def _steps(basis: Basis, variables: Variables) -> tuple[Indices, Indices, int, Indices]:
    """Return a program's steps, runs and size, and the terms' rows."""
    members: list[list[Product]] = [[] for _ in range(basis.orbit.max() + 1)]
    for orbit, monomial in zip(basis.orbit.tolist(), rows_of(basis.monomials), strict=True):
        members[orbit].append(variables.gated(monomial))
    degrees = [len(monomials[0]) for monomials in members]

    def product(sums: Product) -> Node:
        """Return the node of a product of orbit sums. A sum of one monomial is that monomial."""
        if len(sums) == 1 and len(members[sums[0]]) == 1:
            return False, degrees[sums[0]], members[sums[0]][0]
        return (True, sum(map(degrees.__getitem__, sums)), sums) if sums else ONE

    def halves(node: Node) -> list[tuple[Node, Node]]:
        """Return the pairs of nodes, each of about half its degree, whose products sum to one."""
        of_sums, degree, parts = node
        if of_sums and len(parts) > 1:
            running = list(accumulate(degrees[part] for part in parts))
            cut = max(bisect_right(running, degree // 2), 1)
            return [(product(parts[:cut]), product(parts[cut:]))]
        cut = degree // 2
        monomials = members[parts[0]] if of_sums else [parts]
        return [((False, cut, m[:cut]), (False, degree - cut, m[cut:])) for m in monomials]

    given = [ONE, *((False, 1, (variable,)) for variable in range(len(variables)))]
    recipes: dict[Node, list[tuple[Node, Node]]] = {node: [] for node in given}

    def require(factors: list[tuple[Node, Node]]) -> None:
        for node in chain.from_iterable(factors):
            if node not in recipes:
                recipes[node] = halves(node)
                require(recipes[node])

    terms = [product(sums) for sums in rows_of(basis.terms)]
    expansions = {}
    # The highest terms go first, so that a lower one which they need as a node is simply that node.
    for term in sorted(terms, key=lambda node: -node[1]):
        expansions[term] = [(ONE, term)] if term in recipes else halves(term)
        require(expansions[term])

    # The variables keep some nodes of their own, between them and their products.
    made = sorted(recipes)[len(given) :]
    size = variables.layout.size + len(made)
    index = dict(zip(given, range(len(given)), strict=True))
    index |= zip(made, range(variables.layout.size, size), strict=True)
    rows = [(index[t], index[a], index[b], t[1]) for t, pairs in recipes.items() for a, b in pairs]
    rows += variables.layout.steps.tolist()
    targets, lefts, rights, levels = np.array(rows, np.int64).reshape(-1, 4).T
    order, lefts, rights, runs = _in_runs(lefts, rights, levels)
    steps = _unsigned(np.column_stack([targets[order], lefts, rights]))
    products = [
        (t, index[a], index[b]) for t, term in enumerate(terms) for a, b in expansions[term]
    ]
    return steps, runs, LANES * -(-size // LANES), _unsigned(products)


def bilinear_form(
    products: Indices, coefficients: Array, offset: float, use: tuple[int, int]
) -> Form:
    """Arrange offset + Σ coefficients[term]·node[a]·node[b], over the rows ``(term, a, b)``."""
    term, left, right = products.T.astype(np.int64)
    width, fewest = use
    values = coefficients[term]
    nodes = products[:, 1:].max().item() + 1

    # A tile is one left node with ``width`` adjacent right ones, and a panel's tiles share those.
    keys = right // width * nodes + left
    _, tile, counts = np.unique(keys, return_inverse=True, return_counts=True)
    dense = counts[tile] >= fewest
    keys, tile = np.unique(keys[dense], return_inverse=True)
    tiles = aligned_zeros(len(keys)).reshape(-1, width)[: len(keys)]
    np.add.at(tiles, (tile, right[dense] % width), values[dense])
    firsts, lengths = np.unique(keys // nodes * width, return_counts=True)

    order, _, rights, rows = _in_runs(left[~dense], right[~dense], np.zeros_like(left[~dense]))
    return Form(
        panels=_unsigned(np.column_stack([firsts, np.cumsum(lengths)])),
        lefts=_unsigned(keys % nodes),
        tiles=tiles,
        rows=rows,
        rights=_unsigned(rights),
        entries=values[~dense][order],
        offset=float(offset),
    )


def _in_runs(a: Indices, b: Indices, levels: Indices) -> tuple[Indices, Indices, Indices, Indices]:
    """Sort products of two nodes by level, into runs that keep their commoner node in a register.

    Returns their order, their shared and their other nodes, and the runs.
    """
    uses = np.bincount(np.append(a, b))
    shared, other = np.where(uses[a] < uses[b], [b, a], [a, b])
    # Neighbours that write to the same node would wait for each other, so each run is shuffled.
    order = np.lexsort((np.arange(len(a)) * (1 + 5**0.5) / 2 % 1, shared, levels))
    keys = np.column_stack([levels, shared])[order]
    _, starts, lengths = np.unique(keys, axis=0, return_index=True, return_counts=True)
    runs = _unsigned(np.column_stack([keys[starts, 1], starts, starts + lengths]))
    return order, shared[order], other[order], runs


def _unsigned(indices: object) -> Indices:
    """With unsigned indices, numba leaves out its test for negative ones."""
    return np.array(indices, dtype=np.uint32, order="C")
