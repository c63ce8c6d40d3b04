"""A fitted network, ``V = offset + W·[1, tanh(… tanh(W·[1, p(z)]))]``."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.simd import LANES, aligned_zeros, as_lanes, spread
from deltapes.backends.source.tracing import Code
from deltapes.basis import kernels
from deltapes.basis.monomials import Basis
from deltapes.basis.program import Program, compile_basis
from deltapes.basis.variables import Variables
from deltapes.core.term import Result, Term
from deltapes.terms import layers


@dataclass(frozen=True, eq=False)
class Network(Term):
    """Layers on top of the terms p of a basis.

    Attributes
    ----------
    basis : its first term, the constant, is the 1 that the first layer's biases multiply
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

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        _add(*self._tables, positions, result.energies, result.forces)
        result.energies += self.offset

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        program, _, plan, _ = self._tables
        output = layers.output_unit(plan)
        work = [code.zeros(max(program.size, output + 1)) for _ in range(5)]
        arrays = positions.ravel(), result.forces.ravel(), *work
        code.call(_block, *self._tables, arrays, 3 * len(numbers))
        result.energies[0] = work[0][output] + self.offset

    @property
    def morse_range(self) -> float:
        return self.variables.transform.range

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
    kernels.backward(program, x, nodes, pair_slopes, adjoints, forces, zero)
