"""Derivatives by the normal coordinates, from central differences."""

from collections.abc import Callable
from itertools import combinations_with_replacement, permutations, product

import numpy as np

from deltapes.analysis.anharmonic.coordinates import Coordinates
from deltapes.arrays import Array
from deltapes.core.dipole import total
from deltapes.progress import progress
from deltapes.units import WAVENUMBER

#: The step in q for a smooth surface, and for one that has a calculator's noise.
STEP, NOISY_STEP = 0.02, 0.15


def force_constants(coordinates: Coordinates) -> tuple[Array, Array]:
    """Return all cubic and quartic constants, from the Hessians along the modes and their pairs."""
    count, step = len(coordinates.modes), NOISY_STEP if coordinates.is_noisy else STEP
    steps, axes = coordinates.steps.reshape(count, -1), np.eye(count) * step

    def both_ways(moves: Array) -> Array:
        positions = coordinates.positions(np.concatenate([moves, -moves]))
        hessians = coordinates.term.hessians(coordinates.numbers, positions)
        return (steps @ hessians @ steps.T).reshape(2, len(moves), count, count) / WAVENUMBER

    middle, (ahead, behind) = both_ways(0 * axes[:1])[0], both_ways(axes)
    along, quartic = ahead + behind - 2 * middle, np.empty((count,) * 4)
    for i in progress(range(count), "force constants", unit="mode"):
        quartic[i, i] = along[i]
        if i:
            pairs = both_ways(axes[i] + axes[:i]).sum(axis=0) - 2 * middle
            quartic[i, :i] = quartic[:i, i] = (pairs - along[i] - along[:i]) / 2
    return _symmetric((ahead - behind) / (2 * step)), _symmetric(quartic / step**2)


def dipole_derivatives(coordinates: Coordinates) -> list[Array]:
    """Return the first three derivatives of the dipole, each (3, modes, …), e·Å."""

    def dipoles(q: Array) -> Array:
        return total(coordinates.dipoles, coordinates.numbers, coordinates.positions(q))

    step = NOISY_STEP if coordinates.is_noisy else STEP
    return [differences(dipoles, len(coordinates.modes), order, step) for order in (1, 2, 3)]


def differences(function: Callable[[Array], Array], modes: int, order: int, step: float) -> Array:
    """Return derivatives (…, modes, …, modes) of a function from (points, modes) to (points, …)."""
    sets = np.array(list(combinations_with_replacement(range(modes), order)))
    signs = np.array(list(product((1, -1), repeat=order)))
    values = function(step * (signs @ np.eye(modes)[sets]).reshape(-1, modes))
    values = values.reshape(len(sets), len(signs), *values.shape[1:])
    values = np.tensordot(values, signs.prod(axis=1), (1, 0)) / (2 * step) ** order
    tensor = np.empty((*values.shape[1:], *[modes] * order))
    for indices in permutations(sets.T):
        tensor[..., *indices] = np.moveaxis(values, 0, -1)
    return tensor


def _symmetric(tensor: Array) -> Array:
    orders = list(permutations(range(tensor.ndim)))
    return sum(map(tensor.transpose, orders), np.zeros(tensor.shape)) / len(orders)
