"""A fitted polynomial, ``V = offset + Σ c·p(z)``.

The basis gives the terms p, and the variables z. This file binds them to the kernels of ``basis/``.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import in_parallel
from deltapes.backends.routines import Box, Routine
from deltapes.basis.design import add_hessians, term_values
from deltapes.basis.forms import Form, form_of
from deltapes.basis.kernels import Tables, add_batch, add_singly
from deltapes.basis.monomials import Basis
from deltapes.basis.program import EFFORT, compile_basis
from deltapes.basis.variables import Variables
from deltapes.core.term import Compiled, Merged, Term
from deltapes.terms.uncertainty import Uncertainty

#: Up to so many products, one geometry runs as a batch, which spares compiling a kernel for it.
FEW_PRODUCTS = 400
NO_PARTS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Polynomial(Compiled):
    """A basis and its coefficients. The offset stands apart, as it may dwarf all the rest."""

    basis: Basis
    variables: Variables
    coefficients: Array
    offset: float
    uncertainty: Uncertainty | None = None

    def _routine(self, numbers: Indices, singly: bool) -> Routine:
        return self._bound([], singly)

    def merged_with(self, others: Sequence[Term]) -> Merged | None:
        parts = [self._within(other) for other in others]
        if any(part is None for part in parts):
            return None
        alike: list[Any] = [self, *parts]
        coefficients = np.sum([part.coefficients for part in alike], axis=0)
        total = replace(self, coefficients=coefficients, offset=sum(p.offset for p in alike))
        return Merged(total, partial(total._bound, alike[1:]))

    def _within(self, other: Term) -> Self | None:
        """Return another polynomial in these terms, if it has these variables and no other term."""
        if not isinstance(other, Polynomial) or not self.variables.equal(other.variables):
            return None
        _, places, own = np.intersect1d(self.basis.keys, other.basis.keys, return_indices=True)
        if len(places) < len(other.basis):
            return None
        coefficients = np.zeros(len(self.basis))
        coefficients[places] = other.coefficients[own]
        return replace(self, coefficients=coefficients, offset=other.offset)

    def hessians(self, numbers: Indices, positions: Array) -> Array:
        x = np.ascontiguousarray(positions, np.float64)
        hessians = np.zeros((len(x), 3 * x.shape[1], 3 * x.shape[1]))
        tables = self.tables
        in_parallel(lambda part: add_hessians(tables, x[part], hessians[part]), len(x), 8)
        return hessians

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
    def tables(self) -> Tables:
        """What the kernels for a batch take."""
        return self._tables(singly=False)

    def _bound(self, parts: list[Self], singly: bool) -> Routine:
        singly = singly and len(compile_basis(self.basis, self.variables, EFFORT)[1]) > FEW_PRODUCTS
        tables = self._tables(singly=True) if singly else self.tables
        forms = [Box(part._form(singly=singly, symmetric=False)) for part in parts]
        return Routine(add_singly if singly else add_batch, tables._replace(parts=forms))

    def _tables(self, *, singly: bool) -> Tables:
        program, _ = compile_basis(self.basis, self.variables, EFFORT)
        half, symmetric = (self._form(singly=singly, symmetric=both) for both in (False, True))
        return Tables(program, half, symmetric, NO_PARTS)

    def _form(self, *, singly: bool, symmetric: bool) -> Form:
        _, products = compile_basis(self.basis, self.variables, EFFORT)
        terms, a, b = products[self.coefficients[products[:, 0]] != 0].T
        values = self.coefficients[terms]
        return form_of(a, b, values, float(self.offset), singly=singly, symmetric=symmetric)

    def __repr__(self) -> str:
        return f"<polynomial of {len(self.basis):,} terms>"


def _blocks(positions: Array) -> list[Array]:
    """Part the frames, so that the values of all terms on a part take little memory."""
    return np.array_split(positions, len(positions) // 512 + 1)
