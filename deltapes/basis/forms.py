"""A bilinear form ``Σ c·node[a]·node[b]`` as a sparse matrix times the nodes.

The matrix C gives the form as ``nodes·C·nodes``. The symmetric ``C + Cᵀ`` takes twice as long, and
also gives the derivatives by the nodes. Four rows go at once, so that their sums stay in registers
and none waits for its last addition. Adjacent rows that share a column make a *tile*, whose node
is read once for them all. The lone entries are in the sliced ELLPACK format (Kreutzer et al., SIAM
J. Sci. Comput. 36, C401, 2014).
"""

from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import borrowing
from deltapes.backends.simd import LANES, Number, Numbers, aligned_zeros, zero_like
from deltapes.basis.program import unsigned

#: How many rows go at once.
PANEL = 4


class Tiling(NamedTuple):
    """A tile's rows, the fewest entries that make one the cheaper, and how many go at once."""

    height: int
    fewest: int
    abreast: int


#: In a batch the lanes hold geometries, and for a single geometry they hold a tile.
IN_BATCHES, SINGLY = Tiling(PANEL, 3, 1), Tiling(LANES, 3, PANEL)


class Panels(NamedTuple):
    """Rows of a matrix, in panels whose rows are filled with zeros to one length.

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

    tiles: Panels
    lone: Panels
    offset: float


def form_of(rows: Indices, columns: Indices, values: Array, offset: float, tiling: Tiling) -> Form:
    """Arrange the entries of a matrix. Those in one place add up."""
    size = int(columns.max(initial=0)) + 1
    cells = rows.astype(np.int64) // tiling.height * size + columns
    _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
    dense = counts[cell] >= tiling.fewest
    tiles = _panels(rows[dense], columns[dense], values[dense], tiling.height, tiling.abreast)
    return Form(tiles, _panels(rows[~dense], columns[~dense], values[~dense], 1, PANEL), offset)


def _panels(rows: Indices, columns: Indices, values: Array, height: int, abreast: int) -> Panels:
    """Put rows of like length into one panel, so that little is filled."""
    size = int(columns.max(initial=0)) + 1
    cells, cell = np.unique(rows.astype(np.int64) // height * size + columns, return_inverse=True)
    bands, firsts, band, lengths = np.unique(cells // size, True, True, True)
    order = np.argsort(-lengths, kind="stable")
    longest = lengths[order][::abreast]
    starts = np.append(0, longest.cumsum())
    panel, place = np.divmod(np.argsort(order)[band], abreast)
    slots = (starts[panel] + np.arange(len(cells)) - firsts[band]) * abreast + place

    filled = np.zeros(starts[-1] * abreast, np.uint32)
    filled[slots] = cells % size
    entries = aligned_zeros(len(filled) * height // LANES + 1).ravel()
    np.add.at(entries, slots[cell] * height + rows % height, values)
    numbers = np.pad(bands[order], (0, -len(bands) % abreast)).reshape(-1, abreast)
    return Panels(unsigned(numbers), unsigned(starts), filled.reshape(-1, abreast), entries)


@borrowing
def tile_products(panels: Panels, nodes: Numbers, sums: Numbers, keeps: bool) -> Number:
    """Return the tiles' part of the form, and add their rows' sums if those are to be kept."""
    rows, starts, columns, c = panels
    total = zero = zero_like(nodes[0])
    for panel in range(len(rows)):
        s0 = s1 = s2 = s3 = zero
        for t in range(starts[panel], starts[panel + 1]):
            node = nodes[columns[t, 0]]
            first = np.uintp(PANEL * t)
            s0, s1 = s0 + c[first] * node, s1 + c[first + np.uintp(1)] * node
            s2, s3 = s2 + c[first + np.uintp(2)] * node, s3 + c[first + np.uintp(3)] * node
        row = PANEL * rows[panel, 0]
        total += s0 * nodes[row] + s1 * nodes[row + 1] + s2 * nodes[row + 2] + s3 * nodes[row + 3]
        if keeps:
            for k, part in enumerate((s0, s1, s2, s3)):
                sums[row + k] += part
    return total


@borrowing
def row_products(
    panels: Panels, c: Numbers, nodes: Numbers, lefts: Numbers, sums: Numbers, keeps: bool
) -> Number:
    """The same for rows that share no column. ``c`` are the entries, and ``lefts`` the nodes.

    For the tiles of a single geometry, those two and the sums are taken as lanes.
    """
    rows, starts, columns, _ = panels
    total = zero = zero_like(lefts[0])
    for panel in range(len(rows)):
        s0 = s1 = s2 = s3 = zero
        for t in range(starts[panel], starts[panel + 1]):
            first = np.uintp(PANEL * t)
            s0 += c[first] * nodes[columns[t, 0]]
            s1 += c[first + np.uintp(1)] * nodes[columns[t, 1]]
            s2 += c[first + np.uintp(2)] * nodes[columns[t, 2]]
            s3 += c[first + np.uintp(3)] * nodes[columns[t, 3]]
        for k, part in enumerate((s0, s1, s2, s3)):
            total += part * lefts[rows[panel, k]]
            if keeps:
                sums[rows[panel, k]] += part
    return total
