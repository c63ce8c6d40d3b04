"""Force matching (Ercolessi and Adams, 1994): fitting the parameters that a user left open."""

import numpy as np
import scipy

from deltapes.arrays import Array
from deltapes.data.dataset import Dataset
from deltapes.terms.bonded_types import Layout, Parameters, measure
from deltapes.units import BOHR


def match_forces(layout: Layout, given: Parameters, data: Dataset, weights: Array) -> Parameters:
    """Return complete parameters that minimise ``Σ w·(ΔE − offset)² + w·|ΔF · bohr|²``.

    The angles about an atom are redundant, and few frames leave much else open. So each
    parameter is drawn to a typical value, as by a Gaussian prior: in proportion to the remaining
    error, and not at all if the field fits exactly.
    """
    free = layout.missing(given)
    if not free:
        return given
    rows = len(data) + data.positions[0].size * int(data.has_forces.sum())
    # So few parameters gain nothing from more rows than this, so a random share of frames is used.
    used = np.random.default_rng(0).permutation(len(data))[: len(data) * 100_000 // rows]
    data, weights = data[used], weights[used]
    priors = [_prior(layout, name, key, data) for name, key in free]
    typical, width, lowest, highest = np.transpose(priors)
    roots = np.sqrt(weights)

    def completed(scores: Array) -> Parameters:
        """Return the parameters whose free ones lie so many widths from their typical values."""
        parameters = {name: dict(values) for name, values in given.items()}
        for (name, key), value in zip(free, typical + width * scores, strict=True):
            parameters[name][key] = float(value)
        return parameters

    def residuals(scores: Array) -> Array:
        field = layout.terms(completed(scores)).run(data.numbers, data.positions)
        gaps = field.energies - (data.energies - data.energies[0])
        misses = roots * (gaps - np.average(gaps, weights=weights))
        if data.forces is not None:
            of_forces = (field.forces - data.forces) * (BOHR * roots[:, None, None])
            misses = np.append(misses, of_forces[data.has_forces])
        return np.append(misses, np.sqrt(np.mean(misses**2)) * scores)

    bounds = (lowest - typical) / width, (highest - typical) / width
    return completed(
        scipy.optimize.least_squares(residuals, 0 * width, bounds=bounds, ftol=1e-6, max_nfev=100).x
    )


def _prior(layout: Layout, name: str, key: str, data: Dataset) -> tuple[float, ...]:
    """Return a parameter's typical value, how far it usually strays, and its bounds.

    They are those of single bonds, in eV, Å and degrees. An angle starts just short of 180°, since
    the fit must start within its bounds. Any other key is the height of a dihedral's cosine.
    """
    paths = layout.types[name]
    if key == "length":
        length = measure(data.positions, paths)
        return length, 0.05, length / 2, 2 * length
    if key == "angle":
        return min(measure(data.positions, paths), 179.0), 10.0, 10.0, 180.0
    if key == "depth":
        return 4.5, 2.0, 0.1, np.inf
    if key == "k":
        typical = (30.0 if len(paths[0]) == 2 else 3.0) / layout.curvature
        return typical, typical, 0.0, np.inf
    return 0.0, 0.05, -np.inf, np.inf
