"""An n-body term, ``V = S · clamp(P) + core``, of a few monomers whose atoms stand in turn.

P is a purified polynomial. Each pair of monomers has a switch s, which falls from 1 to 0 as their
centroids part. S is the chance that the monomers hold together, if each pair is joined with the
chance s: for three, ``s₁s₂ + s₁s₃ + s₂s₃ − 2s₁s₂s₃``. So V is exactly 0 once one has left.
"""

import math
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.backends.source.tracing import Code
from deltapes.core.term import GUARDED, NO_FORCES, Result, Term
from deltapes.molecule.bonds import is_connected
from deltapes.molecule.geometry import atom_pairs
from deltapes.terms.formulas import clamp, core, dot, pull

#: The window of a term that has no clamp.
OPEN = -1e300, 1e300, 1.0


@dataclass(frozen=True, eq=False, repr=False)
class Body(Term):
    """The term of one kind of pair, triple or quadruple.

    Attributes
    ----------
    owners : (atoms,), the monomer of each
    switches : (pairs of monomers, 2), the distances at which each s starts to fall and reaches 0
    window : the two ends of the clamp's identity, and how far its tails reach, eV
    pairs, cores : (cores, 2), atoms that repel by ``c (1 − r / R)³ / r``, and their c and R
    """

    inner: Term
    owners: Indices
    switches: Array
    window: tuple[float, float, float] = OPEN
    pairs: Any = None
    cores: Any = None

    def fill(self, numbers: Indices, positions: Array, result: Result) -> None:
        self.inner.fill(numbers, positions, result)
        forces = NO_FORCES if result.forces is None else result.forces
        _finish(*self._tables, positions, result.energies, forces, result.activity)

    def export(self, code: Code, numbers: Indices, positions: Any, result: Result) -> None:
        self.inner.export(code, numbers, positions, result)
        code.call(
            _finish, *self._tables, positions, result.energies, result.forces, result.activity
        )

    def switch(self, positions: Array) -> tuple[Array, Array]:
        """Return S (frames,), and its gradient."""
        values, forces = np.ones(len(positions)), np.zeros(positions.shape)
        tables, x = self.unguarded()._tables, np.ascontiguousarray(positions)
        _finish(*tables, x, values, forces, np.zeros(len(x), np.int8))
        return values, -forces

    def variances(self, numbers: Indices, positions: Array) -> Array | None:
        own = self.inner.variances(numbers, positions)
        return None if own is None else own * self.switch(positions)[0] ** 2

    def draws(self, numbers: Indices, positions: Array) -> Array:
        return self.inner.draws(numbers, positions) * self.switch(positions)[0][:, None]

    @property
    def bounded(self) -> bool:
        return self.window != OPEN

    def unguarded(self) -> "Body":
        return replace(self, window=OPEN, pairs=None, cores=None) if self.bounded else self

    @cached_property
    def _tables(self) -> tuple[Any, ...]:
        sizes = np.bincount(self.owners)
        shape = self.owners, 1 / sizes[self.owners], atom_pairs(len(sizes)), self.switches
        walls = (
            (np.empty((0, 2), np.int64), np.empty((0, 2)))
            if self.pairs is None
            else (self.pairs, self.cores)
        )
        return (*shape, *_connected(len(sizes))), tuple(map(float, self.window)), *walls


@cache
def _connected(monomers: int) -> tuple[Array, Array]:
    """Return S as a polynomial in the switches: the factors (terms, pairs), and coefficients."""
    graphs = np.array(list(product((False, True), repeat=math.comb(monomers, 2))))
    whole = np.array(list(map(is_connected, graphs)))
    within, sizes = (graphs[:, None] >= graphs).all(axis=2), graphs.sum(axis=1)
    coefficients = (within * (-1.0) ** (sizes[:, None] - sizes)) @ whole
    return 1.0 * graphs[coefficients != 0], coefficients[coefficients != 0]


@kernel
def _finish(
    shape: Any,
    window: Any,
    pairs: Indices,
    cores: Array,
    x: Array,
    energies: Array,
    forces: Array,
    activity: Indices,
) -> None:
    """Turn the energies and any forces of P into those of V."""
    owners, shares, edges, switches, factors, coefficients = shape
    low, high, tail = window
    centres, s, slopes = np.zeros((4, 3)), np.zeros(len(edges)), np.zeros(len(edges))
    for frame in range(len(x)):
        for monomer in range(4):
            for c in range(3):
                centres[monomer, c] = 0.0
        for atom in range(len(owners)):
            for c in range(3):
                centres[owners[atom], c] += shares[atom] * x[frame, atom, c]
        for e in range(len(edges)):
            square = 0.0
            for c in range(3):
                square += (centres[edges[e, 0], c] - centres[edges[e, 1], c]) ** 2
            s[e], slopes[e] = 1.0, 0.0
            if square > switches[e, 0] ** 2:
                r, width = math.sqrt(square), switches[e, 1] - switches[e, 0]
                t = min((r - switches[e, 0]) / width, 1.0)
                s[e], slopes[e] = (
                    1 - t**3 * (10 - 15 * t + 6 * t**2),
                    -30 * (t * (1 - t)) ** 2 / (width * r),
                )
        switch, value, slope = _polynomial(factors, coefficients, s), energies[frame], 1.0
        if (value < low or value > high) and switch > 0:
            activity[frame] = GUARDED
            value, slope = clamp(value, low, high, tail, tail)
        energies[frame] = switch * value
        if len(forces):
            for atom in range(len(owners)):
                for c in range(3):
                    forces[frame, atom, c] *= switch * slope
            for e in range(len(edges)):
                if slopes[e] < 0:
                    # S is linear in each s.
                    own, s[e] = s[e], s[e] + 1
                    size = value * slopes[e] * (_polynomial(factors, coefficients, s) - switch)
                    s[e] = own
                    for atom in range(len(owners)):
                        side = 0.0
                        if owners[atom] == edges[e, 0]:
                            side = 1.0
                        if owners[atom] == edges[e, 1]:
                            side = -1.0
                        for c in range(3):
                            along = centres[edges[e, 0], c] - centres[edges[e, 1], c]
                            forces[frame, atom, c] -= side * shares[atom] * size * along
        for p in range(len(pairs)):
            i, j = pairs[p, 0], pairs[p, 1]
            square = dot(x, frame, i, j, i)
            if square < cores[p, 1] ** 2:
                wall, steepness = core(math.sqrt(square), cores[p, 0], cores[p, 1])
                energies[frame] += wall
                activity[frame] = GUARDED
                if len(forces):
                    pull(forces, x, frame, i, j, i, steepness / math.sqrt(square))


@kernel
def _polynomial(factors: Array, coefficients: Array, s: Array) -> float:
    total = 0.0
    for term in range(len(coefficients)):
        own = coefficients[term]
        for e in range(len(s)):
            own *= 1 + factors[term, e] * (s[e] - 1)
        total += own
    return total
