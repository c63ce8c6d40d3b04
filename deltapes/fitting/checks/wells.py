"""The stiffness of a molecule's bonds, by a regression of its energies on bonds and angles."""

from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.data.dataset import Dataset
from deltapes.fitting.checks.strain import RATE, Strain
from deltapes.molecule.angles import angle_cosines, bonded_angles

#: The elements between which every bond of ordinary length is stiff.
NONMETALS = (1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 34, 35, 53)
#: A well's minimum lies within this distance (Å) of the bond's resting length.
SHIFT = 0.035


class Wells(NamedTuple):
    """The bonds' stiffness over that of typical bonds, and how sure it is.

    Attributes
    ----------
    stiffness, error : the ratio, and a margin of five or more standard errors
    plain : whether the energies are mostly a well around each bond's resting length. A difference
        between levels mostly slopes, and an interaction energy all but ignores the bonds
    """

    stiffness: float
    error: float
    plain: bool


def fit_wells(data: Dataset, strain: Strain) -> Wells | None:
    """Regress on the bonds' Morse energy, a slope for each kind of bond, and the angles.

    Returns None if the frames are too few, the bonds hardly move, or some may be weak by nature.
    """
    ends, stretch = strain.ends[strain.bonded], strain.stretch[strain.bonded]
    longest = np.where((ends == 1).all(axis=1), 1.25, 1.15)
    ordinary = np.isin(ends, NONMETALS).all(axis=1) & (stretch > 0.74) & (stretch < longest)
    wells = strain.bond_energies(strain.resting)
    if wells.std() < 0.005 or not ordinary.all():
        return None
    extensions = strain.extensions(strain.resting)
    slopes = (extensions * strain.depths) @ _kinds(np.sort(ends))
    columns = np.column_stack([wells, slopes, _bends(data, strain)])
    spare = len(data) - columns.shape[1] - 1
    if spare < 5:
        return None

    columns, energies = columns - columns.mean(axis=0), data.energies - data.energies.mean()
    inverse = np.linalg.pinv(columns)
    fit = inverse @ energies
    misfit = np.linalg.norm(energies - columns @ fit) / np.sqrt(spare)
    error = (5 + 30 / spare) * misfit * np.linalg.norm(inverse[0])
    # The slope b moves the minimum of k u² + b u by b / 2k in u, which is about RATE (r − r₀).
    centred = np.abs(fit[1 : 1 + slopes.shape[1]]).max() < 2 * fit[0] * RATE * SHIFT
    two_sided = min(extensions.max(), -extensions.min()) > RATE * SHIFT
    plain = fit[0] > error and centred and two_sided and misfit < 0.6 * energies.std()
    return Wells(float(fit[0]), float(error), bool(plain))


def _bends(data: Dataset, strain: Strain) -> Array:
    """Return the sums of cos θ and of cos² θ over each kind of angle, (frames, 2 kinds)."""
    angles = bonded_angles(strain.bonded)
    cosines, elements = angle_cosines(data.positions, angles), data.numbers[angles]
    kinds = _kinds(np.column_stack([np.sort(elements[:, ::2]), elements[:, 1]]))
    return np.hstack([cosines @ kinds, cosines**2 @ kinds])


def _kinds(elements: Indices) -> Array:
    """Return the matrix (rows, kinds) that sums over the rows that hold the same elements."""
    kinds, which = np.unique(elements, axis=0, return_inverse=True)
    return np.eye(len(kinds))[which.ravel()]
