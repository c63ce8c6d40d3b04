"""A fitted polynomial, ``V = offset + Σ c·p(z)``.

The basis gives the terms p, and the variables z. This file binds them to the kernels of ``basis/``.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import bind, in_parallel
from deltapes.backends.source.tracing import Code
from deltapes.basis.design import add_hessians, term_values
from deltapes.basis.kernels import add_batch, add_singly, plain_sweep
from deltapes.basis.monomials import Basis
from deltapes.basis.program import (
    EXPORTED,
    IN_BATCHES,
    SINGLY,
    Form,
    Program,
    bilinear_form,
    compile_basis,
)
from deltapes.basis.variables import Variables
from deltapes.core.term import Result, Term
from deltapes.terms.uncertainty import Uncertainty


@dataclass(frozen=True, eq=False)
class Polynomial(Term):
    """A basis and its coefficients. The offset stands apart, as it may dwarf all the rest."""

    basis: Basis
    variables: Variables
    coefficients: Array
    offset: float
    uncertainty: Uncertainty | None = None

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        # One frame would leave seven lanes idle, so its kernel puts terms in them instead.
        if len(positions) > 1:
            self._add_batch(positions, *result.arrays)
        else:
            forces = np.zeros(positions.shape) if result.forces is None else result.forces
            self._add_singly(positions, result.energies, forces, result.activity)

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        x = np.ascontiguousarray(positions, np.float64)
        hessians = np.zeros((len(x), 3 * x.shape[1], 3 * x.shape[1]))
        in_parallel(lambda part: add_hessians(*self.tables, x[part], hessians[part]), len(x), 8)
        return hessians

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        result.energies[0] = code.call(
            plain_sweep, *self._compiled(EXPORTED), positions.ravel(), result.forces.ravel()
        )

    @property
    def morse_range(self) -> float:
        return self.variables.morse_range

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        if self.uncertainty is None:
            return None
        deviations = [self.uncertainty.deviations(self.term_values(x)) for x in _blocks(positions)]
        return np.concatenate(deviations) ** 2

    def draws(self, numbers: Indices, positions: Array) -> Array:
        if self.uncertainty is None:
            return super().draws(numbers, positions)
        classes = self.variables.classes
        draws = [
            self.uncertainty.draws(
                self.term_values(x), self.variables(x)[:, : len(classes)], classes
            )
            for x in _blocks(positions)
        ]
        return np.concatenate(draws)

    def term_values(self, positions: Array) -> Array:
        """Return the value of each term on each frame, (terms, frames)."""
        return term_values(self.basis, self.variables, positions)

    @cached_property
    def tables(self) -> tuple[Program, Form]:
        """What the kernels for a batch take."""
        return self._compiled(IN_BATCHES)

    def _compiled(self, use: tuple[int, int]) -> tuple[Program, Form]:
        program, products = compile_basis(self.basis, self.variables)
        return program, bilinear_form(products, self.coefficients, self.offset, use)

    @cached_property
    def _add_batch(self) -> Callable[..., None]:
        return bind(add_batch, self.tables)

    @cached_property
    def _add_singly(self) -> Callable[..., None]:
        return bind(add_singly, self._compiled(SINGLY))

    def __repr__(self) -> str:
        return f"<polynomial of {len(self.basis):,} terms>"


def _blocks(positions: Array) -> list[Array]:
    """Part the frames, so that the values of all terms on a part take little memory."""
    return np.array_split(positions, len(positions) // 512 + 1)
