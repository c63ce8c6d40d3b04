"""One kind of group in valence variables.

The group is a connected piece of a molecule, and is described as a small molecule is. Its terms are
those that touch each of its ends, since any other belongs to a smaller piece.
"""

import numpy as np
from ase.data import atomic_numbers

from deltapes.arrays import Array, Indices, Mask
from deltapes.basis.design import design_matrix
from deltapes.basis.monomials import Basis
from deltapes.basis.search import best_leaders
from deltapes.basis.valence import Valence
from deltapes.fitting.valence.likeness import Likeness
from deltapes.fitting.valence.traits import ValenceTraits
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import as_group
from deltapes.terms.groups.topology import Kind

#: For each degree, the most that one kind may have of it, as a share of a pool.
SHARES = np.array([0.1, 0.1, 0.1, 0.1, 0.1, 0.05, 0.02])


class Piece:
    """A kind of group as a molecule, with samples (groups, size, 3) of its geometry."""

    def __init__(self, kind: Kind, samples: Array, morse_range: float, doubt: float) -> None:
        self.kind = kind
        numbers = np.array([atomic_numbers[label.rsplit("X", 1)[0]] for label in kind.labels])
        graph = np.equal([kind.hops], 1)
        molecule = Molecule(numbers, samples[0], graph, as_group(kind.symmetry, len(numbers)))
        self.valence = Valence(molecule, samples)
        self.variables = self.valence.variables(morse_range, np.ones(len(samples)))
        self.likeness = Likeness(self.valence)
        self.traits = ValenceTraits(self.likeness, self.variables, doubt)

    def proposed(self, theta: Array | None, count: int) -> tuple[Basis, Array]:
        """Return the constant and the best terms that touch every end, with their scores."""
        valence = self.valence
        ends = np.flatnonzero((valence.hops == 1).sum(axis=1) == 1)
        # All atoms of a ring count as ends.
        needed = np.union1d(ends, np.flatnonzero(valence.ring_bonds.any(axis=1)))
        touches = (valence.atoms[:, :, None] == needed).any(axis=1)
        logs = self.traits.log_variances(theta)
        score = self.traits.importance(theta)

        def is_whole(leaders: Indices) -> Mask:
            return touches[leaders].any(axis=1).all(axis=1)

        quotas = np.ceil(SHARES * count).astype(int).tolist()
        sums = valence.action.sums(
            best_leaders(valence.action, score, quotas, count, only=is_whole)
        )
        return sums, (logs(sums.leaders, sums.sizes) + self._log_forces(sums))[1:]

    def _log_forces(self, sums: Basis) -> Array:
        """Return the logarithm of each term's squared forces, summed over the groups."""
        samples = self.valence.positions
        x = samples[:: len(samples) // 400 + 1]
        directions = np.random.default_rng(0).normal(size=(len(x), 2, *x.shape[1:]))
        slopes = design_matrix(sums, self.variables, x, directions)[:, :, 1:]
        return np.log(len(samples) * np.mean(slopes**2, axis=(1, 2)) + 1e-300)
