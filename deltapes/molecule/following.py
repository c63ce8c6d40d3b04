"""Keeping a moving molecule's atoms matched."""

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.jit import kernel
from deltapes.molecule.bonds import BONDED, bond_lengths
from deltapes.molecule.geometry import distances
from deltapes.molecule.matching import match
from deltapes.molecule.molecule import Molecule

#: Atoms that move further than this (Å) between two calls are presented anew, not followed.
JUMP = 0.5


class Follower:
    """Keeps the current order until the frame's bonds are the molecule's under another."""

    def __init__(self, molecule: Molecule, order: Indices | None) -> None:
        self.molecule, self.order = molecule, order
        self._reach = (BONDED * bond_lengths(molecule.numbers)) ** 2
        self._graph = molecule.graphs[0]
        self._last: Array | None = None

    def follow(self, positions: Array) -> tuple[Array, Indices | None]:
        """Return the positions in the molecule's order, and that order; None if it is theirs."""
        ordered = positions if self.order is None else positions[self.order]
        if _forms_bonds(ordered, self._reach, self._graph) and np.isfinite(ordered).all():
            jumped = self._last is not None and bool(np.abs(positions - self._last).max() > JUMP)
            (order,) = match(self.molecule, self.molecule.numbers, ordered[None], strict=jumped)
            self.order = order if self.order is None else self.order[order]
            ordered = ordered[order]
            self._graph = distances(ordered) ** 2 < self._reach
        self._last = positions
        return ordered, self.order


@kernel
def _forms_bonds(x: Array, reach: Array, graph: Mask) -> bool:
    """Return whether a pair that the graph does not bond is within its squared reach."""
    pair, forms = 0, False
    for i in range(len(x)):
        for j in range(i + 1, len(x)):
            square = (x[i, 0] - x[j, 0]) ** 2 + (x[i, 1] - x[j, 1]) ** 2 + (x[i, 2] - x[j, 2]) ** 2
            forms |= square < reach[pair] and not graph[pair]
            pair += 1
    return forms
