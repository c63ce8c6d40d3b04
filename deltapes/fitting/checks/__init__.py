"""Checks that labels are physical, and have the right sign and units.

Each raises a ``DataError`` only on plain evidence, so that clean data never alarm.
"""

from deltapes.arrays import Mask
from deltapes.data.dataset import Dataset
from deltapes.fitting.checks.balance import check_balance
from deltapes.fitting.checks.common import SKIP
from deltapes.fitting.checks.coverage import warn_of_unsampled
from deltapes.fitting.checks.forces import check_forces
from deltapes.fitting.checks.lengths import check_lengths
from deltapes.fitting.checks.levels import check_levels
from deltapes.fitting.checks.stiffness import check_stiffness
from deltapes.fitting.checks.zeros import check_gap
from deltapes.molecule.molecule import Molecule

__all__ = [
    "SKIP",
    "check_gap",
    "check_labels",
    "check_lengths",
    "check_levels",
    "warn_of_unsampled",
]


def check_labels(data: Dataset, molecule: Molecule, trusted: Mask) -> None:
    """Raise if a dataset's raw labels cannot be those of a molecule in eV and Å.

    Parameters
    ----------
    data : the frames, in the molecule's atom order
    trusted : (frames,), which frames count in the fit; the others are not checked
    """
    check_balance(data, trusted)
    data = data[trusted]
    check_forces(data, molecule)
    check_stiffness(data)
