"""Quick descents to a term's minima, for guards and reports. ``analysis`` converges them."""

from contextlib import suppress

import numpy as np
import scipy

from deltapes.arrays import Array, Indices
from deltapes.core.limits import Limits
from deltapes.core.term import Term
from deltapes.errors import DataError


def relax(term: Term, numbers: Indices, start: Array, reach: float = 20.0) -> Array:
    """Return where a quick descent ends, converged or not, within ``reach`` (Å) of its start."""
    (zero,) = term.energies(numbers, start[None])

    def energy_and_gradient(x: Array) -> tuple[float, Array]:
        with suppress(DataError):
            result = term.run(numbers, x.reshape(1, -1, 3))
            return result.energies[0] - zero, -result.forces.ravel()
        return 10.0, np.zeros_like(x)  # Where a calculator fails, the descent steps back.

    box = np.add.outer(start.ravel(), [-reach, reach])
    options = {"maxfun": 1000, "gtol": 1e-3, "ftol": 0}
    end = scipy.optimize.minimize(
        energy_and_gradient, start.ravel(), jac=True, bounds=box, options=options
    )
    return end.x.reshape(-1, 3)


def trusted(term: Term, numbers: Indices, ends: Array, limits: Limits | None) -> Array:
    """Return those ends of descents that lie within the limits, and that no guard has changed."""
    inside = [limits is None or limits.first_outside(end[None]) < 0 for end in ends]
    return ends[(term.run(numbers, ends, forces=False).activity == 0) & np.array(inside, bool)]


def minima(term: Term, numbers: Indices, starts: Array, limits: Limits | None) -> Array:
    """Return the trusted minima that lie downhill of some geometries, the lowest first."""
    ends = starts[:0]
    for start in starts:
        with suppress(DataError):
            end = trusted(term, numbers, relax(term, numbers, start, 1.0)[None], limits)
            if np.abs(term.run(numbers, end).forces).max(initial=0) < 0.05:
                ends = np.concatenate([ends, end])
    return ends[np.argsort(term.energies(numbers, ends))]
