"""What the checks share: their input, and how a wrong factor is found and its unit named.

``check_levels`` is the simplest use of both.
"""

from typing import NamedTuple

import numpy as np

from deltapes import units
from deltapes.arrays import Array, Mask
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.molecule.molecule import Molecule

SKIP = "If the labels are right, pass check_labels=False."
#: Two levels of theory may differ by these factors. The smallest wrong unit of energy gives 13.6,
#: and that of a force or a dipole 1.89.
ENERGY_TOLERANCE, VECTOR_TOLERANCE = 2.5, 1.6

#: For each mix-up of units, how many times more the energies change than the forces imply.
_FORCE_MIX_UPS = {
    **{
        f"the forces look like {energy}/{length} against the energies' eV (force_unit=)": (
            units.ENERGIES[energy] / units.LENGTHS[length]
        )
        for energy in ("eV", "hartree", "kcal/mol", "kJ/mol")
        for length in ("Å", "bohr")
    },
    **{
        f"the energies look like {energy} against the forces' eV (energy_unit=)": 1 / size
        for energy, size in units.ENERGIES.items()
    },
    "the forces or the positions are taken to be in bohr, but are in Å": units.BOHR,
}


class RawLabels(NamedTuple):
    """What a check is given. Messages count the frames of the whole dataset.

    Attributes
    ----------
    data : the raw labels, in the molecule's atom order
    trusted : (frames,), the frames to check: those that count, and have no extreme energy
    counted : (frames,), all frames that have any weight in the fit
    """

    data: Dataset
    molecule: Molecule
    trusted: Mask
    counted: Mask


def wrong_slope(x: Array, y: Array, tolerance: float, margin: float = 3.0) -> float | None:
    """Return the slope of y on x if it is surely negative, or off 1 by a factor of ``tolerance``.

    Noise in x flattens a regression, and noise in y steepens the reverse one. So the true slope
    lies between ``r·σy/σx`` and ``σy/(r·σx)`` (Frisch, 1934), where the correlation r is first
    lowered by a ``margin`` of so many standard errors. Below an r of 0.4, that says nothing.
    """
    if min(x.std(), y.std()) < 1e-9:
        return None
    correlation = np.corrcoef(x, y)[0, 1]
    sure = abs(correlation) - margin * np.sqrt((1 - correlation**2) / (len(x) - 2))
    ratio = y.std() / x.std()
    if sure < 0.4 or (correlation > 0 and sure / tolerance < ratio < tolerance / sure):
        return None
    return float(np.sign(correlation) * ratio)


def near(factors: dict[str, float], found: float, within: float) -> list[str]:
    """Return the names of the factors that lie ``within`` a ratio of the one that was found."""
    return [name for name, factor in factors.items() if found / within < factor < found * within]


def likely_force(slope: float) -> str:
    """Name the units whose mix-up would make the energies change ``slope`` times too much."""
    likely = near(_FORCE_MIX_UPS, slope, 1.16)
    return ", or ".join(likely) or "check energy_unit=, force_unit= and length_unit="


def check_levels(high: Dataset, low: Dataset) -> None:
    """Raise if two levels of theory, on the same frames, differ by a sign or a unit."""
    if len(high) < 4:
        return
    if slope := wrong_slope(low.energies, high.energies, ENERGY_TOLERANCE):
        hints = ""
        for unit in near(units.ENERGIES, 1 / abs(slope), 1.35):
            hints += f"If it is in {unit}, read it with energy_unit={unit!r}. "
        for unit in near(units.ENERGIES, abs(slope), 1.35):
            hints += f"Is {low.source} in {unit}? "
        raise DataError(
            f"the energies in {high.source} change {slope:.3g} times as much as those of "
            f"{low.source}. {hints}{SKIP}"
        )
    both = high.has_forces & low.has_forces
    if high.forces is None or low.forces is None or not both.any():
        return
    if slope := wrong_slope(low.forces[both].ravel(), high.forces[both].ravel(), VECTOR_TOLERANCE):
        cause = "one has the sign of gradients" if slope < 0 else likely_force(1 / slope)
        raise DataError(
            f"the forces in {high.source} are {slope:.3g} times those of {low.source}: "
            f"{cause}. {SKIP}"
        )
