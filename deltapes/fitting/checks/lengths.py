"""The check that positions in bohr were not read as Å."""

import numpy as np

from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.checks.common import SKIP
from deltapes.molecule.bonds import BONDED, stretches
from deltapes.molecule.geometry import atom_pairs


def check_lengths(data: Dataset) -> None:
    """Raise if nothing is bonded, and the shortest bond to hydrogen is 1.9 times too long."""
    ends = data.numbers[atom_pairs(len(data.numbers))]
    to_hydrogen = (ends.min(axis=1) == 1) & np.isin(ends.max(axis=1), (5, 6, 7, 8, 9, 14, 15, 16))
    if len(data.numbers) < 3 or not to_hydrogen.any():
        return
    stretch = stretches(data.numbers, data.positions[:: len(data) // 200 + 1])
    if stretch.min() > BONDED and 1.65 < np.median(stretch[:, to_hydrogen].min(axis=1)) < 2.1:
        raise DataError(
            f"no atoms in {data.source} are bonded, but they would be if its positions were in "
            f"bohr: read it with length_unit='bohr'. {SKIP}"
        )
