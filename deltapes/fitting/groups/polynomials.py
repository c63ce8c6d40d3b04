"""The polynomial of one kind of group, and its columns of the design matrix."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import gammaln

from deltapes.arrays import Array, Indices
from deltapes.backends.jit import kernel
from deltapes.basis.derivatives import design_matrix
from deltapes.basis.monomials import Basis, Product, table
from deltapes.basis.program import compile_basis
from deltapes.basis.variables import Morse, Variables
from deltapes.molecule.geometry import atom_pairs, pair_permutation
from deltapes.molecule.symmetry import orbits
from deltapes.terms.groups.topology import LARGEST, NEAR, Kind


class GroupTerms:
    """The invariant sums of the monomials that touch every atom of a group.

    A monomial on fewer atoms belongs to a smaller group, so none is counted twice. ``degree`` is
    that of four atoms; three have two more and a pair four, as their terms are so few.
    ``samples`` (groups, size, 3) centre and scale the variables.
    """

    def __init__(self, kind: Kind, degree: int, samples: Array, morse_range: float) -> None:
        orders = [order for order, image in kind.images().items() if image == kind]
        symmetry = np.array([pair_permutation(np.array(order)) for order in orders])
        pairs, ones = atom_pairs(len(kind.labels)), np.ones(len(samples))
        self.variables = Variables.from_frames(orbits(symmetry), samples, ones, Morse(morse_range))
        self.basis = _touching_basis(pairs, symmetry, degree + 2 * (LARGEST - len(kind.labels)))
        self._tables, self._hops = compile_basis(self.basis, self.variables), np.array(kind.hops)

    def traits(self) -> Array:
        """Return (terms, traits): what tells the size of a coefficient in any kind of group."""
        leaders, degrees = self.basis.leaders, self.basis.degrees
        powers = (leaders[..., None] == np.arange(len(self._hops))).sum(axis=1)
        by_hops = np.equal.outer(self._hops, np.arange(1, NEAR + 2)) * 1.0
        size = np.full(len(leaders), self.variables.pairs.max() - 1)
        spread = powers @ np.log(self.variables.deviation / self.variables.mean / 0.05)
        shape = gammaln(powers + 1).sum(axis=1), np.log(self.basis.sizes), spread
        return np.column_stack(
            [degrees - 2, size, *shape, powers @ by_hops, (powers > 0) @ by_hops]
        )

    def add_design(self, positions: Array, members: Indices, design: Array) -> None:
        """Add the sums over groups (groups, size) to (terms, frames, 1 or 1 + 3N).

        Each frame has the terms' values and, if there is room, their Cartesian gradients.
        """
        x = np.take(positions, members, axis=1).reshape(-1, members.shape[1], 3)
        slopes = x[0].size if design.shape[2] > 1 else 0
        axes = np.eye(slopes, x[0].size).reshape(1, slopes, *x[0].shape).repeat(len(x), axis=0)
        own = design_matrix(*self._tables, x, axes, np.ones(len(x)))
        coordinates = (1 + 3 * members[..., None] + np.arange(3)).reshape(len(members), -1)
        columns = np.column_stack([0 * members[:, 0], coordinates[:, :slopes]]).astype(np.uint32)
        _add_columns(own.reshape(*design.shape[:2], -1), columns.ravel(), design)


def _touching_basis(pairs: Indices, symmetry: Indices, degree: int) -> Basis:
    ends, images = list(map(set, pairs.tolist())), symmetry.tolist()
    leaders: dict[Product, int] = {}
    orbit: dict[Product, int] = {}
    for power in range(1, degree + 1):
        for monomial in combinations_with_replacement(range(len(pairs)), power):
            if len(set().union(*(ends[v] for v in monomial))) > pairs.max():
                leader = min(tuple(sorted(image[v] for v in monomial)) for image in images)
                orbit[monomial] = leaders.setdefault(leader, len(leaders))
    terms = np.arange(len(leaders))[:, None]
    return Basis(table(list(orbit), degree), np.array(list(orbit.values())), terms)


@kernel
def _add_columns(own: Array, columns: Indices, design: Array) -> None:
    """Add (terms, frames, columns of all groups) to those ``columns`` of (terms, frames, all)."""
    for term in range(len(own)):
        for frame in range(own.shape[1]):
            for k in range(len(columns)):
                design[term, frame, columns[k]] += own[term, frame, k]
