"""Keeping a moving molecule's atoms matched, from one geometry to the next.

A full match costs many times a small surface. So one compiled pass over the pairs looks for a new
bond, and only that starts a match.
"""

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.molecule.bonds import BONDED, bond_lengths
from deltapes.molecule.geometry import distances
from deltapes.molecule.matching import match
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.neighbours import first_outside

#: No step of dynamics or of an optimiser moves an atom so far (Å). Such atoms are presented anew.
JUMP = 0.5


class Follower:
    """Keeps the current order of the atoms until they are bonded as the molecule's under another.

    Parameters
    ----------
    orders : (1, atoms), the match of the first geometry; None if its atoms were in order

    Attributes
    ----------
    squares : (pairs, 2), the limits of the ordered atoms' squared distances that keep the order
    last : the geometry before, which a caller sets if it has checked those limits itself
    """

    def __init__(self, molecule: Molecule, orders: Indices | None) -> None:
        self.molecule = molecule
        self.orders = orders
        self._bonded_squares = (BONDED * bond_lengths(molecule.numbers)) ** 2
        self.last: Array | None = None
        self._expect(molecule.graphs[0])

    def follow(self, positions: Array) -> tuple[Array, Indices | None]:
        """Return the positions in the molecule's order, and that order (1, atoms) or None."""
        ordered = positions if self.orders is None else positions[self.orders[0]]
        if first_outside(ordered[None], self.squares) >= 0 and np.isfinite(ordered).all():
            jumped = self.last is not None and bool(np.abs(positions - self.last).max() > JUMP)
            (order,) = match(self.molecule, self.molecule.numbers, ordered[None], strict=jumped)
            self.orders = order[None] if self.orders is None else self.orders[:, order]
            ordered = ordered[order]
            self._expect(distances(ordered) ** 2 < self._bonded_squares)
        self.last = positions
        return ordered, self.orders

    def _expect(self, graph: Mask) -> None:
        """From now on, notice any other pair that comes close enough to bond."""
        least = np.where(graph, 0, self._bonded_squares)
        self.squares = np.column_stack([least, np.full(len(graph), np.inf)])
