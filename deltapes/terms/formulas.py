"""The formulas that several terms share: the Morse bond, the clamp and the repulsive core."""

import math
from typing import Any

import numpy as np

from deltapes.arrays import Array
from deltapes.backends.jit import kernel
from deltapes.units import WAVENUMBER

#: The least room between a clamp and its data, and how far its tails reach.
MARGIN, TAIL = 500 * WAVENUMBER, 1000 * WAVENUMBER


@kernel
def morse_bond(r: Any, depth: Any, rate: Any, length: Any) -> tuple[Any, Any]:
    """Return ``D (1 − exp(−α (r − rₑ)))²`` and its slope."""
    decay = np.exp(rate * (length - r))
    rise = depth * (1.0 - decay)
    return rise * (1.0 - decay), 2.0 * rate * rise * decay


@kernel
def clamp(value: float, low: float, high: float, low_tail: float, high_tail: float) -> Any:
    """Return the value, with tanh tails beyond ``low`` and ``high``, and its slope."""
    edge = min(max(value, low), high)
    width = low_tail if value < low else high_tail
    bend = math.tanh((value - edge) / width)
    return edge + width * bend, 1.0 - bend**2


def window(values: Array, slack: float) -> tuple[float, float]:
    """Return the range of some values, with room for those that other frames will have."""
    lowest, middle, highest = np.percentile(values, [0, 50, 100])
    room = slack + 20 / len(values)
    return lowest - MARGIN - room * (middle - lowest), highest + MARGIN + room * (highest - middle)


@kernel
def dot(x: Array, frame: int, i: int, j: int, k: int) -> float:
    """Return (xᵢ − xⱼ)·(xₖ − xⱼ)."""
    total = 0.0
    for c in range(3):
        total += (x[frame, i, c] - x[frame, j, c]) * (x[frame, k, c] - x[frame, j, c])
    return total


@kernel
def pull(forces: Any, x: Array, frame: int, i: int, j: int, k: int, size: float) -> None:
    """Add the forces of a gradient ``size · (xₖ − xⱼ)`` on atom i, and its opposite on atom j."""
    if forces is not None:
        for c in range(3):
            forces[frame, i, c] -= size * (x[frame, k, c] - x[frame, j, c])
            forces[frame, j, c] += size * (x[frame, k, c] - x[frame, j, c])


@kernel
def core(r: float, strength: float, reach: float) -> tuple[float, float]:
    """Return the repulsion ``c (1 − r / R)³ / r`` within the reach R, and its slope."""
    gap = max(1 - r / reach, 0.0)
    return strength * gap**3 / r, -strength * gap**2 / r * (3 / reach + gap / r)
