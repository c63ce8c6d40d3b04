"""Rotational constants, and how zero-point motion and each quantum change them."""

import numpy as np

from deltapes.analysis.anharmonic.coordinates import Coordinates
from deltapes.arrays import Array

#: Modes closer than so many cm⁻¹ are in Coriolis resonance, whose term is left out of their α.
RESONANT = 20.0


def displacements(coordinates: Coordinates, cubic: Array) -> Array:
    """Return (modes, modes): how far a quantum in the first mode moves the mean q of the second."""
    return -np.einsum("rrs->rs", cubic) / (2 * coordinates.frequencies)


def vibration_rotation(coordinates: Coordinates, cubic: Array) -> tuple[Array, Array]:
    """Return A, B and C at equilibrium, and the α (modes, 3) of ``Bᵥ = Bₑ − Σ α (v + ½)``, cm⁻¹."""
    omega, swelling = coordinates.frequencies, coordinates.swelling
    constants = coordinates.inertia_roots**2 / 2
    size = 3 * np.sum(swelling**2, axis=2)
    size -= 2 * displacements(coordinates, cubic) @ swelling.diagonal(axis1=1, axis2=2)
    own, other = omega[:, None], omega
    gaps = np.where(abs(own - other) < RESONANT, np.inf, own - other)
    factors = (own + other) ** 2 / gaps - (own - other) ** 2 / (own + other)
    squares = -coordinates.coriolis * coordinates.coriolis.mT
    alphas = -constants * size - constants**2 * np.sum(squares * factors / (own * other), axis=2).T
    if coordinates.is_linear:
        alphas[:, 1:] = alphas[:, 1:].mean(axis=1, keepdims=True)
    return constants, alphas
