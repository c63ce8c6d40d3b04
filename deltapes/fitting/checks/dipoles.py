"""Checks of dipoles: zeros in place of missing ones, a wrong unit, and an unstated charge.

These only tell what they find, since wrong dipoles must not stop the fit of the energies. Dipoles
are (frames, 3), in e·Å.
"""

import numpy as np
from ase.symbols import symbols2numbers

from deltapes import units
from deltapes.arrays import Array, Indices, Mask
from deltapes.fitting.checks.common import VECTOR_TOLERANCE, near, wrong_slope
from deltapes.molecule.state import State

#: No dipole below this (e·Å) counts against a label.
NEGLIGIBLE = 0.02
NONMETALS = symbols2numbers("HHeBCNOFNeSiPSClArGeAsSeBrKrTeIXe")


def filled_zeros(numbers: Indices, positions: Array, dipoles: Array) -> Mask:
    """Return the frames whose dipoles are zeros in place of missing ones.

    A dipole can be exactly zero by symmetry, between parted fragments, or among very small ones.
    """
    sizes = np.linalg.norm(dipoles, axis=1)
    zeros = sizes == 0
    if not zeros.any() or 0 < sizes.max() < NEGLIGIBLE:
        return np.zeros_like(zeros)
    # A frame of this polarity (Å) has a dipole that any program would print.
    return zeros & (_polarities(numbers, positions[zeros][:200]).max() > 0.02)


def _polarities(numbers: Indices, positions: Array) -> Array:
    """Return the length of a sum of bond vectors, each weighted by how unlike its atoms are."""
    vectors = positions[:, :, None] - positions[:, None]
    # A pair's weight as a bond falls by a factor of e over half an ångström.
    bonds = np.exp(-np.linalg.norm(vectors, axis=3) / 0.5)
    kinds = np.log(numbers) + bonds.sum(axis=2)
    return np.linalg.norm(np.einsum("fi,fij,fijk->fk", kinds, bonds, vectors), axis=1)


def may_be_ion(numbers: Indices, state: State) -> bool:
    """Return whether no charge is stated, and a neutral molecule could not have the stated spin.

    Where none is stated, that of a closed shell counts.
    """
    unpaired = (state.multiplicity or 1) - 1
    return state.charge is None and (numbers.sum() - unpaired) % 2 == 1


def excess(numbers: Indices, positions: Array, dipoles: Array, charge: int) -> float:
    """Return the charges that dipoles about the centroids need, over the largest of any atom."""
    arms = positions - positions.mean(axis=1, keepdims=True)
    # With charges of at most q, μ·μ is at most q times the sum of |arm·μ|.
    reaches = np.abs(np.einsum("fak,fk->fa", arms, dipoles)).sum(axis=1)
    needed = np.sum(dipoles**2, axis=1) / (reaches + NEGLIGIBLE**2)
    # Water's dipoles need charges of 0.5, and a metal's ions may be doubly charged.
    largest = 0.75 if np.isin(numbers, NONMETALS).all() else 2.2
    return float(np.median(needed)) / (largest + abs(charge))


def mismatch(high: Array, low: Array) -> str | None:
    """Say how dipoles (frames, 3) differ from a baseline's, if they are a multiple of those."""
    # Dipoles have no arbitrary zero, so the regression goes through the origin.
    slope = wrong_slope(np.append(low, -low), np.append(high, -high), VECTOR_TOLERANCE)
    # Two levels may well disagree on a dipole, as for CO. A unit also scales how it varies.
    if slope is None or np.linalg.norm(high - slope * low) > 0.3 * np.linalg.norm(high):
        return None
    sizes, scaled = np.linalg.norm([high, slope * low], axis=2)
    if np.std(sizes - scaled) > 0.5 * np.std(sizes):
        return None
    cause = "check the dipole_unit= of both" if slope > 0 else "one level has the wrong sign"
    for whose, factor in ("these", 1 / slope), ("the baseline's", slope):
        for unit in near(units.DIPOLES, factor, 1.16):
            cause += f", since {whose} look like {unit}"
    return f"are {slope:.3g} times the baseline's: {cause}"
