"""A design matrix that is never formed: its products with coefficients, and with rows.

Each product costs about as much as the polynomial's forces on all frames, where the matrix itself
would cost that for each direction, and take gigabytes. Eight frames go through the lanes at a time.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from deltapes.arrays import Array, Indices, Mask
from deltapes.backends.jit import in_parallel, kernel
from deltapes.backends.simd import LANES, aligned, as_lanes, spread, total
from deltapes.basis.monomials import Basis


class LinearRows(NamedTuple):
    """The variables' own rows, from which those of any polynomial follow by the chain rule.

    Attributes
    ----------
    values, slopes : (blocks, variables, lanes) and (frames, variables, width − 1)
    is_row : (frames, width), which of those are rows, and not filling
    stencil : what takes those rows to the problem's, where they differ
    """

    values: Array
    slopes: Array
    is_row: Mask
    stencil: csr_array | None = None

    @classmethod
    def of(cls, design: Array, widths: Indices) -> Self:
        """Arrange the variables' design (variables, rows), whose frames have these widths."""
        is_row = np.arange(widths.max()) < np.pad(widths, (0, -len(widths) % LANES))[:, None]
        by_frame = np.zeros((len(is_row), len(design), widths.max()))
        by_frame.swapaxes(0, 1)[:, is_row] = design
        return cls(_in_blocks(by_frame[..., 0]), by_frame[..., 1:], is_row)


class ImplicitDesign:
    """The design (terms, rows) of the constant and some orbit sums."""

    def __init__(self, sums: Basis, linear: LinearRows) -> None:
        self._values, self._slopes, self._is_row, self._stencil = linear
        self._factors = sums.monomials[sums.monomials >= 0].astype(np.uint32)
        self._degrees = sums.degrees[1:].astype(np.uint32)
        self._sizes = sums.sizes[1:].astype(np.uint32)

    def times(self, coefficients: Array) -> Array:
        """Return a polynomial's values and slopes, (rows,)."""
        values = self._values
        tables = self._factors, self._degrees, self._sizes, coefficients[1:]
        energies = np.empty((len(values), LANES))
        adjoints = np.empty(values.shape)
        in_parallel(
            lambda part: _times(*tables, values[part], energies[part], adjoints[part]),
            len(values),
            4,
        )
        slopes = adjoints.swapaxes(1, 2).reshape(energies.size, 1, -1) @ self._slopes
        rows = np.column_stack([energies.ravel() + coefficients[0], slopes[:, 0]])[self._is_row]
        return rows if self._stencil is None else self._stencil @ rows

    def transposed(self, factors: Array) -> Array:
        """Return each term's sum of its values and slopes, under some factors (rows,)."""
        rows = np.zeros(self._is_row.shape)
        rows[self._is_row] = factors if self._stencil is None else factors @ self._stencil
        weights = rows[:, 0].reshape(-1, LANES).copy()
        tangents = _in_blocks((self._slopes @ rows[:, 1:, None])[..., 0])
        tables = self._factors, self._degrees, self._sizes
        sums = _transposed(*tables, self._values, tangents, weights)
        return np.append(weights.sum(), sums)


def _in_blocks(values: Array) -> Array:
    """Turn (frames, variables) into (blocks, variables, lanes)."""
    return values.reshape(-1, LANES, values.shape[1]).swapaxes(1, 2).copy()


@kernel
def _times(
    factors: Indices,
    degrees: Indices,
    sizes: Indices,
    coefficients: Array,
    values: Array,
    energies: Array,
    adjoints: Array,
) -> None:
    """Set the energies, and their derivatives by the variables."""
    count = values.shape[1]
    highest = degrees.max() if len(degrees) else 1
    work = aligned(count), aligned(count + 1), aligned(np.intp(highest))
    for block in range(len(values)):
        work[0][:] = values[block]
        work[1][:] = 0.0
        z, by_z, before = as_lanes(work[0]), as_lanes(work[1]), as_lanes(work[2])
        energy = spread(0.0)
        first = np.uintp(0)
        for term in range(len(sizes)):
            degree = np.uintp(degrees[term])
            for _ in range(sizes[term]):
                product = spread(coefficients[term])
                for slot in range(degree):
                    before[slot] = product
                    product *= z[factors[first + slot]]
                energy += product
                after = spread(1.0)
                for back in range(degree):
                    place = degree - back - np.uintp(1)
                    by_z[factors[first + place]] += before[place] * after
                    after *= z[factors[first + place]]
                first += degree
        by_z[count] = energy
        adjoints[block] = work[1][:count]
        energies[block] = work[1][count]


@kernel
def _transposed(
    factors: Indices,
    degrees: Indices,
    sizes: Indices,
    values: Array,
    tangents: Array,
    weights: Array,
) -> Array:
    """Return ``Σ weight · p + p′`` over the frames, with p′ taken along the variables' tangents."""
    count = values.shape[1]
    work = aligned(count), aligned(count + 1)
    sums = np.zeros(len(sizes))
    for block in range(len(values)):
        work[0][:] = values[block]
        work[1][:count] = tangents[block]
        work[1][count] = weights[block]
        z, dz = as_lanes(work[0]), as_lanes(work[1])
        first = np.uintp(0)
        for term in range(len(sizes)):
            degree = np.uintp(degrees[term])
            of_term = spread(0.0)
            for _ in range(sizes[term]):
                product = spread(1.0)
                slope = dz[count]
                for slot in range(degree):
                    v = factors[first + slot]
                    slope = slope * z[v] + product * dz[v]
                    product *= z[v]
                of_term += slope
                first += degree
            sums[term] += total(of_term)
    return sums
