"""How much each frame counts. A weight multiplies the frame's squared errors."""

import numpy as np
from numpy.typing import ArrayLike

from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.errors import DataError
from deltapes.progress import log
from deltapes.settings import require
from deltapes.units import WAVENUMBER

#: No frame within this of the median energy is extreme.
LEAST_REACH = 40_000 * WAVENUMBER


def damping(data: Dataset) -> Array:
    """Return 1 for each frame, or ``(reach / |E - median|)**8`` if its energy is past the reach.

    A wall just past the reach is still fitted well, while a near-collision at twenty times the
    reach cannot spoil the range that matters. A diatomic's wall is scanned on purpose, and
    counts in full.
    """
    if len(data.numbers) == 2:
        return np.ones(len(data))
    gaps = np.abs(data.energies - np.median(data.energies))
    reach = max(LEAST_REACH, 6 * float(np.median(gaps)))
    if extreme := np.count_nonzero(gaps > reach):
        log.warning(
            f"{data.source}: {extreme:,} of {len(data):,} frames lie more than "
            f"{reach / WAVENUMBER:,.0f} cm⁻¹ from the median energy, and count for less in the fit"
        )
    return (reach / np.maximum(gaps, reach)) ** 8


def frame_weights(data: Dataset, given: ArrayLike | None, scale: float | None) -> Array:
    """Return the user's weights, times the square of MSA's ``E₀ / (E₀ + E - lowest)``."""
    weights = np.ones(len(data)) if given is None else np.asarray(given, dtype=float)
    if weights.shape != (len(data),):
        raise DataError(
            f"there are {len(data)} frames, but sample_weight has shape {weights.shape}"
        )
    if not (np.isfinite(weights) & (weights >= 0)).all() or np.count_nonzero(weights) < 2:
        raise DataError("sample_weight must be finite, not negative, and above 0 on two frames")
    if scale is None:
        return weights
    require("energy_weighting, unless None,", scale, 0, above=True)
    return weights * (scale / (scale + data.energies - data.energies.min())) ** 2
