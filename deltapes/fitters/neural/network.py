"""A fitted network, ``V = offset + W·[1, tanh(… tanh(W·[1, p(z)]))]``."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.fitters.neural import layers
from deltapes.fitters.pip import kernels
from deltapes.fitters.pip.basis import Basis
from deltapes.fitters.pip.program import Program, compile_basis
from deltapes.fitters.pip.variables import Variables
from deltapes.jit import kernel
from deltapes.simd import LANES, aligned_zeros, as_lanes, spread
from deltapes.terms import Term


@dataclass(frozen=True, eq=False)
class Network(Term):
    """Layers on top of the terms p of a basis.

    Attributes
    ----------
    basis : its first term, the constant, is the 1 that the first layer's biases multiply
    variables : with an infinite Morse range, they are ``z = (r - mean) / deviation``
    layers : each (outputs, 1 + inputs), the biases first. All but the last end in tanh
    """

    basis: Basis
    variables: Variables
    layers: tuple[Array, ...]
    offset: float

    @cached_property
    def _tables(self) -> tuple[Program, Indices, Indices, Array]:
        plan = layers.make_plan([len(self.basis) - 1, *map(len, self.layers)])
        weights = np.concatenate(self.layers, axis=None)
        return *compile_basis(self.basis, self.variables), plan, weights

    def accumulate(
        self, numbers: Indices, positions: Array, energies: Array, forces: Array | None
    ) -> None:
        _add(*self._tables, positions, energies, forces)
        energies += self.offset

    def __repr__(self) -> str:
        sizes = [len(self.basis) - 1, *map(len, self.layers)]
        weights = sum(layer.size for layer in self.layers)
        return f"<network {'-'.join(map(str, sizes))} of {weights:,} weights>"


@kernel
def _add(
    program: Program,
    products: Indices,
    plan: Indices,
    w: Array,
    x: Array,
    energies: Array,
    forces: Any,
) -> None:
    """Add the energies, and the forces unless they are None, eight frames at a time."""
    coordinates, output = 3 * x.shape[1], layers.output_unit(plan)
    flat = x.reshape(-1, coordinates)
    size = max(coordinates, program.size, output + 1)
    work = aligned_zeros(7 * size).reshape(7, size, LANES)
    for start in range(0, len(x), LANES):
        count = min(LANES, len(x) - start)
        for lane in range(LANES):
            for k in range(coordinates):
                work[0, k, lane] = flat[start + min(lane, count - 1), k]
        _block(program, products, plan, w, work, 0 if forces is None else coordinates)
        for lane in range(count):
            energies[start + lane] += work[2, output, lane]
            if forces is not None:
                for k in range(coordinates):
                    forces[start + lane, k // 3, k % 3] += work[1, k, lane]


@kernel
def _block(
    program: Program, products: Indices, plan: Indices, w: Array, work: Array, components: int
) -> None:
    """From coordinates in ``work[0]``, put forces in ``work[1]`` and units in ``work[2]``."""
    x, forces, values = as_lanes(work[0]), as_lanes(work[1]), as_lanes(work[2])
    slopes, nodes, adjoints = as_lanes(work[3]), as_lanes(work[4]), as_lanes(work[5])
    pair_slopes, zero = as_lanes(work[6]), spread(0.0)
    if program.morse[0, 0] == 0:
        _distance_nodes(program, x, nodes, pair_slopes)
    else:
        kernels.forward(program, x, nodes, pair_slopes, zero)
    for term in range(plan[0, 2]):
        values[term] = zero
    for p in range(len(products)):
        values[products[p, 0]] += nodes[products[p, 1]] * nodes[products[p, 2]]
    layers.forward(plan, w, values)
    if components == 0:
        return
    layers.backward(plan, w, values, slopes, np.bool_(True))
    for node in range(program.size):
        adjoints[node] = zero
    for p in range(len(products)):
        slope, a, b = slopes[products[p, 0]], products[p, 1], products[p, 2]
        adjoints[a] += slope * nodes[b]
        adjoints[b] += slope * nodes[a]
    for k in range(components):
        forces[k] = zero
    kernels.backward(program, x, nodes, pair_slopes, adjoints, forces)


@kernel
def _distance_nodes(program: Program, x: Any, nodes: Any, slopes: Any) -> None:
    """Fill the variables and their slopes as the polynomials' sweep does, with r for exp(k·r)."""
    nodes[0] = spread(1.0)
    for v in range(len(program.pairs)):
        i, j = 3 * program.pairs[v, 0], 3 * program.pairs[v, 1]
        dx, dy, dz = x[i] - x[j], x[i + 1] - x[j + 1], x[i + 2] - x[j + 2]
        r = math.sqrt(dx * dx + dy * dy + dz * dz)
        nodes[1 + v] = program.morse[v, 1] * r + program.morse[v, 2]
        slopes[v] = program.morse[v, 1] / r
