"""Geometries of n-alkanes of any length."""

import numpy as np
from ase import Atoms


def alkane(carbons: int) -> Atoms:
    """Return the stretched chain CₙH₂ₙ₊₂ with tetrahedral angles, its carbons first."""
    along, across = np.sqrt(2 / 3), np.sqrt(1 / 3)
    # One more place at either end gives the directions of the last two hydrogens.
    places = np.arange(-1, carbons + 1)
    sides = (-1.0) ** places
    backbone = 1.54 * np.column_stack([along * places, across * sides / 2, 0 * places])
    chain = backbone[1:-1]
    arms = [np.outer(sides[1:-1], [0, across, 0]) + np.array([0, 0, z]) for z in (along, -along)]
    ends = chain[[0, -1]] + 1.1 / 1.54 * (backbone[[0, -1]] - chain[[0, -1]])
    positions = np.vstack([chain, *(chain + 1.1 * arm for arm in arms), ends])
    return Atoms(f"C{carbons}H{2 * carbons + 2}", positions)
