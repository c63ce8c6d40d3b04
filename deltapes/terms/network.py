"""A fitted network, ``V = offset + W·[1, tanh(… tanh(W·[1, p(z)]))]``.

With invariant polynomials p as its inputs, it is the PIP-NN of Jiang and Guo, J. Chem. Phys. 139,
054112 (2013). The forces pass back through the layers, and then through the polynomials' program.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import in_lanes
from deltapes.backends.jit import borrowing, kernel
from deltapes.backends.simd import LANES, Number, Numbers, aligned_zeros, as_lanes, spread
from deltapes.backends.source.tracing import Code
from deltapes.basis.kernels import backward as backward_through_program
from deltapes.basis.kernels import forward as forward_through_program
from deltapes.basis.monomials import Basis
from deltapes.basis.program import Program, compile_basis
from deltapes.basis.variables import Variables
from deltapes.core.term import Result, Term
from deltapes.terms.layers import backward, forward, make_plan, output_unit

#: The program and its terms' products, the plan of the layers and their weights, and the offset.
Tables = tuple[Program, Indices, Indices, Array, float]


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

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        _add(self._tables, positions, *result.arrays[:2])

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        program, _, plan, _, _ = self._tables
        work = tuple(code.zeros(max(program.size, output_unit(plan) + 1)) for _ in range(5))
        x, forces = positions.ravel(), result.forces.ravel()
        result.energies[0] = code.call(_block, self._tables, x, forces, work, True)

    @property
    def morse_range(self) -> float:
        return self.variables.morse_range

    @property
    def _sizes(self) -> list[int]:
        return [len(self.basis) - 1, *map(len, self.layers)]

    @cached_property
    def _tables(self) -> Tables:
        program, products = compile_basis(self.basis, self.variables)
        weights = np.concatenate(self.layers, axis=None)
        return program, products, make_plan(self._sizes), weights, float(self.offset)

    def __repr__(self) -> str:
        weights = sum(layer.size for layer in self.layers)
        return f"<network {'-'.join(map(str, self._sizes))} of {weights:,} weights>"


@kernel
def _add(tables: Tables, positions: Array, energies: Array, forces: Array) -> None:
    program, _, plan, _, _ = tables
    work = aligned_zeros(5 * max(program.size, output_unit(plan) + 1)).reshape(5, -1, LANES)
    in_lanes(_block, tables, work, positions, energies, forces)


@borrowing
def _block(tables: Tables, x: Numbers, forces: Numbers, work: Array, wants_forces: bool) -> Number:
    program, products, plan, weights, offset = tables
    nodes, adjoints, slopes = as_lanes(work[0]), as_lanes(work[1]), as_lanes(work[2])
    units, unit_slopes = as_lanes(work[3]), as_lanes(work[4])
    forward_through_program(program, x, nodes, slopes)
    for term in range(plan[0, 2]):
        units[term] = spread(0.0)
    for p in range(len(products)):
        units[products[p, 0]] += nodes[products[p, 1]] * nodes[products[p, 2]]
    energy = forward(plan, weights, units) + offset
    if wants_forces:
        backward(plan, weights, units, unit_slopes, wants_forces)
        for node in range(program.size):
            adjoints[node] = spread(0.0)
        for p in range(len(products)):
            term, a, b = products[p, 0], products[p, 1], products[p, 2]
            adjoints[a] += unit_slopes[term] * nodes[b]
            adjoints[b] += unit_slopes[term] * nodes[a]
        backward_through_program(program, x, nodes, slopes, adjoints, forces)
    return energy
