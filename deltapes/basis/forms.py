"""A bilinear form ``Σ c·node[a]·node[b]`` as a sparse matrix times the nodes.

The matrix C gives the form as ``nodes·C·nodes``. The symmetric ``C + Cᵀ`` takes twice as long, and
also gives the derivatives by the nodes. Adjacent rows that share a column make a *tile*, whose node
is read once for them all. In a batch the lanes hold geometries, and a tile has four rows. For a
single geometry they hold a tile of eight.

The lone entries go four rows at once, so that their sums stay in registers, and none waits for its
last addition. That is the sliced ELLPACK format (Kreutzer et al., SIAM J. Sci. Comput. 36, C401,
2014).
"""

from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import borrowing
from deltapes.backends.simd import (
    LANES,
    Number,
    Numbers,
    aligned_zeros,
    as_lanes,
    spread,
    total,
    zero_like,
)
from deltapes.basis.program import unsigned

#: How many rows go at once.
ABREAST = 4


class Matrix(NamedTuple):
    """Tiles or lone entries, in panels of rows that are filled with zeros to one length.

    Attributes
    ----------
    rows : (panels, abreast), the number of each row, or of each tile's adjacent rows
    starts : (panels + 1,), where the slices of each panel begin
    columns, entries : (slices, abreast), and flat (slices, abreast, height)
    """

    rows: Indices
    starts: Indices
    columns: Indices
    entries: Array


class Form(NamedTuple):
    """A matrix as tiles and lone entries, and a constant."""

    tiles: Matrix
    lone: Matrix
    offset: float


def form_of(
    a: Indices, b: Indices, values: Array, offset: float, *, singly: bool, symmetric: bool
) -> Form:
    """Arrange the entries of C, or of ``C + Cᵀ``. The tiles of a single geometry are always C's."""
    height, fewest = (LANES, 2) if singly else (ABREAST, 3)
    places = np.arange(len(values))
    entries = np.hstack([[b, a, places], [a, b, places]])
    cells = entries[0] // height * 2**32 + entries[1]
    _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
    if singly or not symmetric:
        # An entry of C may stand on either side of the diagonal, and takes the fuller tile.
        kept = places + len(places) * counts[cell].reshape(2, -1).argmax(axis=0)
        entries = entries[:, kept]
        cell = cell[kept]
    dense = np.bincount(cell)[cell] >= fewest
    lone = entries[:, ~dense]
    if symmetric and singly:
        lone = np.hstack([lone, lone[[1, 0, 2]]])
    tiles = _matrix(entries[:, dense], values, height, 1)
    return Form(tiles, _matrix(lone, values, 1, ABREAST), offset)


def _matrix(entries: Indices, values: Array, height: int, abreast: int) -> Matrix:
    """Entries (3, entries) are a row, a column and a value's place. Those in one cell add up."""
    rows, columns, places = entries
    cells, cell = np.unique(rows // height * 2**32 + columns, return_inverse=True)
    bands, firsts, band, lengths = np.unique(cells // 2**32, True, True, True)
    # Rows of like length share a panel, so that little is filled.
    order = np.argsort(-lengths, kind="stable")
    starts = np.append(0, lengths[order][::abreast].cumsum())
    panel, seat = np.divmod(np.argsort(order)[band], abreast)
    slots = (starts[panel] + np.arange(len(cells)) - firsts[band]) * abreast + seat

    filled = np.zeros((starts[-1], abreast), np.uint32)
    filled.flat[slots] = cells % 2**32
    flat = aligned_zeros(filled.size * height // LANES + 1).ravel()
    np.add.at(flat, slots[cell] * height + rows % height, values[places])
    numbers = np.pad(bands[order], (0, -len(bands) % abreast)).reshape(-1, abreast)
    return Matrix(unsigned(numbers), unsigned(starts), filled, flat)


@borrowing
def in_a_batch(form: Form, nodes: Numbers, sums: Numbers, is_symmetric: bool) -> Number:
    """Return the form's value in lanes. A symmetric one adds its derivatives to the sums."""
    value = _tiles(form.tiles, nodes, sums, is_symmetric)
    value += _lone(form.lone, nodes, sums, is_symmetric)
    return (0.5 if is_symmetric else 1.0) * value + form.offset


@borrowing
def singly(form: Form, nodes: Array, sums: Array, is_symmetric: bool) -> float:
    """The same for one geometry. A tile serves both ways, as reading it twice would take longer."""
    rows, starts, columns, entries = form.tiles
    tiles = as_lanes(entries)
    value = zero = spread(0.0)
    for panel in range(len(rows)):
        right = as_lanes(nodes)[rows[panel, 0]]
        this = that = zero
        for t in range(starts[panel], starts[panel + 1]):
            # Two sums take turns, so that neither waits for its last addition.
            this, that = that, this + tiles[t] * nodes[columns[t, 0]]
            if is_symmetric:
                sums[columns[t, 0]] += total(tiles[t] * right)
        value += (this + that) * right
        if is_symmetric:
            bands = as_lanes(sums)
            bands[rows[panel, 0]] += this + that
    lone = _lone(form.lone, nodes, sums, is_symmetric)
    return total(value) + (0.5 if is_symmetric else 1.0) * lone + form.offset


@borrowing
def _tiles(matrix: Matrix, nodes: Numbers, sums: Numbers, keeps: bool) -> Number:
    """Return ``nodes·matrix·nodes``, and add ``matrix·nodes`` to the sums if it keeps them."""
    rows, starts, columns, c = matrix
    value = zero = spread(0.0)
    for panel in range(len(rows)):
        s0 = s1 = s2 = s3 = zero
        for t in range(starts[panel], starts[panel + 1]):
            node = nodes[columns[t, 0]]
            first = np.uintp(ABREAST * t)
            s0, s1 = s0 + c[first] * node, s1 + c[first + np.uintp(1)] * node
            s2, s3 = s2 + c[first + np.uintp(2)] * node, s3 + c[first + np.uintp(3)] * node
        for k, part in enumerate((s0, s1, s2, s3)):
            row = ABREAST * rows[panel, 0] + k
            value += part * nodes[row]
            if keeps:
                sums[row] += part
    return value


@borrowing
def _lone(matrix: Matrix, nodes: Numbers, sums: Numbers, keeps: bool) -> Number:
    """The same for rows that share no column."""
    rows, starts, columns, c = matrix
    value = zero = zero_like(nodes[0])
    for panel in range(len(rows)):
        s0 = s1 = s2 = s3 = zero
        for t in range(starts[panel], starts[panel + 1]):
            first = np.uintp(ABREAST * t)
            s0 += c[first] * nodes[columns[t, 0]]
            s1 += c[first + np.uintp(1)] * nodes[columns[t, 1]]
            s2 += c[first + np.uintp(2)] * nodes[columns[t, 2]]
            s3 += c[first + np.uintp(3)] * nodes[columns[t, 3]]
        for k, part in enumerate((s0, s1, s2, s3)):
            value += part * nodes[rows[panel, k]]
            if keeps:
                sums[rows[panel, k]] += part
    return value
