"""Checks that two levels of theory have the same units."""

import numpy as np

from deltapes import units
from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.fitting.checks.common import SKIP, likely_force, wrong_slope


def check_levels(high: Dataset, low: Dataset) -> None:
    """Regress one level of theory on the other."""
    if len(high) < 4:
        return
    if (slope := wrong_slope(low.energies, high.energies, tolerance=2.5)) is not None:
        unit = _nearest(abs(slope), {name: 1 / size for name, size in units.ENERGIES.items()})
        other = _nearest(abs(slope), units.ENERGIES)
        hint = f"If it is in {unit}, read it with energy_unit={unit!r}. " if unit else ""
        hint += f"Is {low.source} in {other}? " if other else ""
        raise DataError(
            f"the energies in {high.source} change {slope:.3g} times as much as those of "
            f"{low.source}. {hint}{SKIP}"
        )
    if high.forces is not None and low.forces is not None:
        ours, theirs = high.forces[high.has_forces].ravel(), low.forces[high.has_forces].ravel()
        if (slope := wrong_slope(theirs, ours, tolerance=1.6)) is not None:
            cause = "one has the sign of gradients" if slope < 0 else likely_force(1 / slope)
            raise DataError(
                f"the forces in {high.source} are {slope:.3g} times those of {low.source}: "
                f"{cause}. {SKIP}"
            )


def dipole_mismatch(high: Array, low: Array) -> str | None:
    """Say how dipoles (frames, 3) differ from a baseline's, if they are a multiple of those."""
    # Dipoles have no arbitrary zero, so the regression goes through the origin.
    slope = wrong_slope(np.append(low, -low), np.append(high, -high), tolerance=1.6)
    # Two levels may well disagree on a dipole, as for CO. A unit also scales how it varies.
    if slope is None or np.linalg.norm(high - slope * low) > 0.3 * np.linalg.norm(high):
        return None
    sizes, scaled = np.linalg.norm([high, slope * low], axis=2)
    if np.std(sizes - scaled) > 0.5 * np.std(sizes):
        return None
    ours = _nearest(abs(slope), {name: 1 / size for name, size in units.DIPOLES.items()}, 0.15)
    theirs = _nearest(abs(slope), units.DIPOLES, 0.15)
    cause = "check the dipole_unit= of both" if slope > 0 else "one level has the wrong sign"
    cause += f", since these look like {ours}" if ours and slope > 0 else ""
    cause += f", since the baseline's look like {theirs}" if theirs and slope > 0 else ""
    return f"are {slope:.3g} times the baseline's: {cause}"


def _nearest(slope: float, factors: dict[str, float], within: float = 0.3) -> str | None:
    name = min(factors, key=lambda name: abs(np.log(slope / factors[name])))
    return name if abs(np.log(slope / factors[name])) < within else None
