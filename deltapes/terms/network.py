"""A fitted network, ``V = offset + W·[1, tanh(… tanh(W·[1, p(z)]))]``.

With invariant polynomials p as its inputs, it is the PIP-NN of Jiang and Guo, J. Chem. Phys. 139,
054112 (2013). The forces pass back through the layers, and then through the polynomials' program.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import in_lanes, new_work
from deltapes.backends.jit import borrowing, kernel
from deltapes.backends.routines import Routine
from deltapes.backends.simd import Numbers, as_lanes, spread
from deltapes.basis.kernels import backward as backward_through_program
from deltapes.basis.kernels import forward as forward_through_program
from deltapes.basis.kernels import set_terms
from deltapes.basis.monomials import Basis
from deltapes.basis.program import compile_basis
from deltapes.basis.variables import Variables
from deltapes.core.term import Compiled
from deltapes.terms.layers import backward, forward, make_plan, output_unit


@dataclass(frozen=True, eq=False)
class Network(Compiled):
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

    def _routine(self, numbers: Indices, singly: bool) -> Routine:
        """The tables end with a size of work that holds the program's nodes or the units."""
        program, products = compile_basis(self.basis, self.variables)
        plan = make_plan(self._sizes)
        weights = np.concatenate(self.layers, axis=None)
        size = max(program.size, output_unit.py_func(plan) + 1)
        return Routine(_add, (program, products, plan, weights, float(self.offset), size))

    @property
    def morse_range(self) -> float:
        return self.variables.morse_range

    @property
    def _sizes(self) -> list[int]:
        return [len(self.basis) - 1, *map(len, self.layers)]

    def __repr__(self) -> str:
        weights = sum(layer.size for layer in self.layers)
        return f"<network {'-'.join(map(str, self._sizes))} of {weights:,} weights>"


@kernel
def _add(box: Any, positions: Array, energies: Array, forces: Array, activity: Indices) -> None:
    tables = box.tables
    in_lanes(_block, tables, new_work(5, tables[-1]), positions, energies, forces)


@borrowing
def _block(
    tables: tuple, x: Numbers, energies: Numbers, forces: Numbers, work: Array, wants_forces: bool
) -> None:
    program, products, plan, weights, offset, _ = tables
    nodes, adjoints, slopes = as_lanes(work[0]), as_lanes(work[1]), as_lanes(work[2])
    units, unit_slopes = as_lanes(work[3]), as_lanes(work[4])
    forward_through_program(program, x, nodes, slopes)
    set_terms(products, nodes, units, plan[0, 2])
    energies[0] = forward(plan, weights, units) + offset
    if wants_forces:
        backward(plan, weights, units, unit_slopes, wants_forces)
        for node in range(program.size):
            adjoints[node] = spread(0.0)
        for p in range(len(products)):
            term, a, b = products[p, 0], products[p, 1], products[p, 2]
            adjoints[a] += unit_slopes[term] * nodes[b]
            adjoints[b] += unit_slopes[term] * nodes[a]
        backward_through_program(program, x, nodes, slopes, adjoints, forces)
