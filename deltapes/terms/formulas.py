"""The formulas that several terms share, and the window of a guard's clamp.

Each formula of one number returns its value and its slope.
"""

import math

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.backends.coordinates import dot, pull, vector
from deltapes.backends.jit import kernel
from deltapes.backends.simd import Number, Numbers, any_negative, zero_like
from deltapes.units import WAVENUMBER

#: The least room between a clamp and its data, which is well above a fit's errors.
MARGIN = 500 * WAVENUMBER
#: How far a clamp's tails reach: enough to bend smoothly, and too little to hide a deep hole.
TAIL = 1000 * WAVENUMBER


@kernel
def morse_bond(r: Number, depth: Number, rate: Number, length: Number) -> tuple[Number, Number]:
    """``D (1 − exp(−α (r − rₑ)))²`` (Morse, Phys. Rev. 34, 57, 1929)."""
    decay = np.exp(rate * (length - r))
    rise = depth * (1.0 - decay)
    return rise * (1.0 - decay), 2.0 * rate * rise * decay


@kernel
def smooth_step(value: float, start: float, end: float) -> tuple[float, float]:
    """The quintic that goes from 0 at the start to 1 at the end, with two smooth derivatives."""
    t = min(max((value - start) / (end - start), 0.0), 1.0)
    return t**3 * (10 - 15 * t + 6 * t**2), 30 * (t * (1 - t)) ** 2 / (end - start)


@kernel
def clamp(
    value: float, low: float, high: float, low_tail: float, high_tail: float
) -> tuple[float, float]:
    """The value itself from ``low`` to ``high``, with tanh tails of these widths beyond."""
    edge = min(max(value, low), high)
    width = low_tail if value < low else high_tail
    bend = math.tanh((value - edge) / width)
    return edge + width * bend, 1.0 - bend**2


def window(values: Array, slack: float) -> tuple[float, float]:
    """Return the range of some values, with room for those that other frames will have.

    ``slack`` is that room as a share of the range on each side of the median. Few values show
    less of the range than there is, and get more.
    """
    lowest, middle, highest = np.percentile(values, [0, 50, 100])
    room = slack + 20 / len(values)
    return lowest - MARGIN - room * (middle - lowest), highest + MARGIN + room * (highest - middle)


@kernel
def core(r: Number, strength: float, reach: float) -> tuple[Number, Number]:
    """The repulsion ``c (1 − r / R)³ / r`` within the reach R, and 0 beyond."""
    gap = max(1.0 - r / reach, 0.0)
    factor = strength * gap * gap / r
    return factor * gap, factor * (-3 / reach - gap / r)


@kernel
def core_energy(pairs: Indices, cores: Array, x: Numbers, forces: Numbers, share: float) -> Number:
    """Return the sum of some pairs' cores, and add a share of its forces unless they are None.

    ``cores`` (pairs, 2) holds each one's c and R.
    """
    energy = zero_like(x[0])
    for p in range(len(pairs)):
        arm = vector(x, pairs[p, 0], pairs[p, 1])
        square = dot(arm, arm)
        if any_negative(square - cores[p, 1] ** 2):
            r = np.sqrt(square)
            repulsion, slope = core(r, cores[p, 0], cores[p, 1])
            energy += repulsion
            pull(forces, pairs[p, 0], pairs[p, 1], share * slope / r, arm)
    return energy
