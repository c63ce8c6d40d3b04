"""Checks that a user's labels are physical, and have the right sign and units.

A check is a function of ``RawLabels`` that raises a ``DataError``. To add one, put it in
``CHECKS``. Two rules hold for all. They raise only on plain evidence, so that clean data never
alarm. And they see raw labels, since what a baseline leaves of those may have any size and slope.

These need other input, and are called on their own: ``check_lengths`` before the molecule is known,
``warn_of_unsampled`` on the geometries alone, ``check_levels`` and ``check_differences`` on two
levels of theory, and those of dipoles.py within the fit of the dipoles.
"""

from collections.abc import Callable, Sequence

from deltapes.arrays import Mask
from deltapes.data.dataset import Dataset
from deltapes.fitting.checks.common import SKIP, RawLabels, check_levels
from deltapes.fitting.checks.energies import check_one_zero, check_stiffness, mixed_zeros
from deltapes.fitting.checks.forces import (
    check_balance,
    check_differences,
    check_forces,
    without_filled_forces,
)
from deltapes.fitting.checks.geometries import check_lengths, warn_of_unsampled
from deltapes.molecule.molecule import Molecule

__all__ = [
    "CHECKS",
    "FORCE_CHECKS",
    "SKIP",
    "check_differences",
    "check_lengths",
    "check_levels",
    "checked_labels",
    "mixed_zeros",
    "warn_of_unsampled",
]

#: These hold for any energy, also for an interaction energy.
FORCE_CHECKS = check_balance, check_forces
#: A check that names a fault comes before those that the same fault would mislead.
CHECKS = check_one_zero, *FORCE_CHECKS, check_stiffness


def checked_labels(
    data: Dataset,
    molecule: Molecule,
    trusted: Mask,
    counted: Mask | None = None,
    checks: Sequence[Callable[[RawLabels], None]] = CHECKS,
) -> Dataset:
    """Run the checks, and return the dataset less any forces that are zeros for missing ones.

    The arguments are those of ``RawLabels``. By default, only the trusted frames count.
    """
    labels = RawLabels(data, molecule, trusted, trusted if counted is None else counted)
    for check in checks:
        check(labels)
    return without_filled_forces(labels)
