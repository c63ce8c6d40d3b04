"""Keeping a moving molecule's atoms matched."""

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.molecule.bonds import BONDED, bond_lengths
from deltapes.molecule.geometry import distances
from deltapes.molecule.matching import match
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.neighbours import first_outside

#: Atoms that move further than this (Å) between two calls are presented anew, not followed.
JUMP = 0.5


class Follower:
    """Keeps the current order until the frame's bonds are the molecule's under another."""

    def __init__(self, molecule: Molecule, orders: Indices | None) -> None:
        self.molecule, self.orders = molecule, orders
        self._reach = (BONDED * bond_lengths(molecule.numbers)) ** 2
        self._expect(molecule.graphs[0])
        self._last: Array | None = None

    def follow(self, positions: Array) -> tuple[Array, Indices | None]:
        """Return the positions in the molecule's order, and that order (1, atoms) or None."""
        ordered = positions if self.orders is None else positions[self.orders[0]]
        if first_outside(ordered[None], self._squares) >= 0 and np.isfinite(ordered).all():
            jumped = self._last is not None and bool(np.abs(positions - self._last).max() > JUMP)
            (order,) = match(self.molecule, self.molecule.numbers, ordered[None], strict=jumped)
            self.orders = order[None] if self.orders is None else self.orders[:, order]
            ordered = ordered[order]
            self._expect(distances(ordered) ** 2 < self._reach)
        self._last = positions
        return ordered, self.orders

    def _expect(self, graph: Mask) -> None:
        """From now on, notice any other pair that comes close enough to bond."""
        self._squares = np.column_stack([self._reach * ~graph, np.full(len(graph), np.inf)])
