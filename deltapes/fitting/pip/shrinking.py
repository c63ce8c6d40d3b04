"""Drawing a correction toward a constant, where its few labels say nothing.

A polynomial soars beyond its frames, and a difference between two levels of theory does not. So
the posterior gets one more observation: that over a cloud of geometries about the frames, the
correction stays about as near to its mean as the labels do. The update is that of an ensemble
Kalman filter (Evensen, 1994), whose ensemble is the posterior's draws.
"""

from dataclasses import replace

import numpy as np

from deltapes.data.dataset import Dataset
from deltapes.fitting.linear.polynomials import VIBRATION
from deltapes.terms.polynomial import Polynomial

#: The cloud has so many geometries, which together weigh as this share of one observation.
PROBES, WEIGHT = 300, 0.5


def shrunk(correction: Polynomial, data: Dataset) -> Polynomial:
    """Return a correction that is moved toward the mean of its labels, by at most its own σ."""
    spread = data.energies.std()
    if correction.uncertainty is None or spread == 0:
        return correction
    members = correction.uncertainty.members
    # The cloud's atoms move by about a half to two times the smallest deviation of a distance.
    rng = np.random.default_rng(0)
    amplitudes = min(correction.variables.swings.min(), VIBRATION) * rng.uniform(
        0.45, 2.25, (PROBES, 1, 1)
    )
    cloud = rng.normal(data.positions[np.arange(PROBES) % len(data)], amplitudes)
    values = correction.term_values(cloud)

    scale = np.sqrt(WEIGHT / PROBES) / spread
    departures = scale * (correction.coefficients @ values - data.energies.mean())
    # The members' weights have a variance of 1 / count, and those of a typical draw a norm of 1.
    left, sizes, right = np.linalg.svd(scale * members @ values, full_matrices=False)
    weights = left @ (sizes / (sizes**2 + len(members)) * (right @ departures))
    weights /= max(float(np.linalg.norm(weights)), 1.0)
    return replace(correction, coefficients=correction.coefficients - weights @ members)
