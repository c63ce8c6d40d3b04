"""The terms of the atoms' charges, their prior, and the rows that dipoles give a linear fit."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.basis.derivatives import term_values
from deltapes.basis.monomials import Basis, all_orbits, some_of
from deltapes.basis.program import compile_basis
from deltapes.basis.variables import Variables
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.linear.problem import Problem
from deltapes.fitting.pip.traits import Traits, log_mean_squares
from deltapes.molecule.geometry import atom_pairs, pair_permutation
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import orbits, stabiliser

#: The candidates have the highest degree, up to the first number, within so many monomials.
HIGHEST_DEGREE, MOST_MONOMIALS = 6, 10_000
#: The usual logarithm of a term's variance: of the constant, and lower for each bond's worth of
#: distance from the atom to the term's pairs.
CONSTANT, REMOTE = 0.0, 1.5
#: A frame is flat in a direction in which it extends less than this, Å.
FLAT = 1e-3


@dataclass(frozen=True)
class Design:
    """The bases of the charges, with the variances of their terms for labels of unit size.

    ``classes`` and ``orders`` are those of ``Charges``.
    """

    bases: list[Basis]
    prior: Variances
    classes: Indices
    orders: Indices

    @classmethod
    def of(cls, molecule: Molecule, traits: Traits, most: int) -> Self:
        """Take at most so many terms: those that the usual prior expects most of."""
        classes, pairs = orbits(molecule.symmetry), len(molecule.pair_classes)
        counts = [math.comb(pairs + n, n) for n in range(2, HIGHEST_DEGREE + 1)]
        degree = 1 + sum(count <= MOST_MONOMIALS for count in counts)
        orders = np.empty((len(classes),) * 2, dtype=np.int64)
        bases, priors = [], []
        for kind, atom in enumerate(np.unique(classes, return_index=True)[1]):
            group, moves = stabiliser(molecule.symmetry, atom)
            orders[list(moves)] = list(moves.values())
            on_pairs = np.array([pair_permutation(each) for each in group], dtype=np.int64)
            sums = all_orbits(on_pairs.reshape(-1, pairs), degree)
            importance = _prior(molecule, traits, sums, atom).base
            importance += log_mean_squares(sums.leaders, sums.sizes)
            sums = some_of(sums, np.argsort(-importance)[: max(most // (classes.max() + 1), 3)])
            own = _prior(molecule, traits, sums, atom)
            of_kind = np.tile(np.arange(classes.max() + 1) == kind, (len(sums), 1))
            bases.append(sums)
            priors.append(Variances(own.base, np.column_stack([own.traits, of_kind])))
        base = np.concatenate([each.base for each in priors])
        return cls(bases, Variances(base, np.vstack([p.traits for p in priors])), classes, orders)

    def problem(self, variables: Variables, positions: Array, dipoles: Array) -> Problem:
        """Return the rows of frames whose dipoles are given about their centroids.

        A frame has a row for each direction in which it extends. Across a planar or a linear one,
        every fit gives exactly zero, which would pass for labels without noise.
        """
        tables = [compile_basis(basis, variables) for basis in self.bases]
        centred = positions - positions.mean(axis=1, keepdims=True)
        _, sizes, axes = np.linalg.svd(centred, full_matrices=False)
        widths = np.count_nonzero(sizes > FLAT, axis=1)

        def rows(frames: Indices) -> tuple[Array, Array]:
            x, along = centred[frames], axes[frames, : widths[frames[0]]]
            arms = x @ along.mT
            parts = [np.zeros((len(basis), *along.shape[:2])) for basis in self.bases]
            for atom, (kind, order) in enumerate(zip(self.classes, self.orders, strict=True)):
                program, products = tables[kind]
                values = term_values(program, products, x.take(order, axis=1))
                parts[kind] += values[:, :, None] * arms[:, atom]
            return np.concatenate(parts), np.einsum("fdk,fk->fd", along, dipoles[frames])

        return Problem(rows, widths, len(self.prior.base))


def _prior(molecule: Molecule, traits: Traits, sums: Basis, atom: int) -> Variances:
    """Return an energy's prior for these terms, lowered for pairs that are far from the atom."""
    own, leaders = traits.variances(sums.leaders, sums.sizes), sums.leaders
    reach = np.linalg.norm(molecule.positions - molecule.positions[atom], axis=1)
    reach = reach[atom_pairs(len(reach))].min(axis=1) / np.sort(reach)[1]
    remote, is_constant = (reach[leaders] * (leaders >= 0)).sum(axis=1), leaders[:, 0] < 0
    base = np.where(is_constant, CONSTANT, own.base - REMOTE * remote)
    return Variances(base, np.column_stack([own.traits, remote, 2 * is_constant]))
