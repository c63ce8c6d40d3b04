"""The potential curve of H₂⁺ in a minimal basis, and the exact one."""

from functools import cache

import numpy as np

import deltapes as dp
from deltapes.units import BOHR, HARTREE


def lcao_curve(r):
    """Return ``V = −1/2 − (J + K) / (1 + S) + 1/R`` and dV/dR, in hartree and bohr.

    S, J and K are the overlap, Coulomb and exchange integrals of two 1s functions.
    """
    decay = np.exp(-r)
    s, s_slope = decay * (1 + r + r**2 / 3), -decay * r * (1 + r) / 3
    j, j_slope = 1 / r - decay**2 * (1 + 1 / r), -1 / r**2 + decay**2 * (2 + 2 / r + 1 / r**2)
    k, k_slope = decay * (1 + r), -decay * r
    binding = (j + k) / (1 + s)
    binding_slope = (j_slope + k_slope - binding * s_slope) / (1 + s)
    return -0.5 - binding + 1 / r, -binding_slope - 1 / r**2


def exact_curve(r, size=40):
    """Return the exact V and dV/dR at one distance, in hartree and bohr.

    In spheroidal coordinates λ and μ the equation separates, with an electronic energy −2p²/R².
    At the right p the lowest eigenvalues of its two parts cancel:

        −∂(λ² − 1)∂ + p²(λ² − 1) − 2Rλ    in Laguerre functions of 2p(λ − 1)
        −∂(1 − μ²)∂ + p²(1 − μ²)          in even Legendre polynomials
    """
    n, one = np.arange(size), np.eye(size)
    x = np.diag(2 * n + 1.0) - np.diag(n[1:], 1) - np.diag(n[1:], -1)
    derivative = one / 2 - np.triu(np.ones((size, size)))
    mu = np.diag(n[1:] / np.sqrt(4 * n[1:] ** 2 - 1), 1)
    across = (one - (mu + mu.T) @ (mu + mu.T))[::2, ::2]

    def mismatch(p):
        """Return the sum of the eigenvalues, and its derivatives by p and R (Hellmann–Feynman)."""
        lam = one + x / (2 * p)
        along = lam @ lam - one
        a, radial = _lowest(p**2 * (4 * derivative.T @ along @ derivative + along) - 2 * r * lam)
        b, angular = _lowest(np.diag(n * (n + 1))[::2, ::2] + p**2 * across)
        by_p = 2 * p * (radial @ along @ radial + angular @ across @ angular)
        return a + b, by_p, -2 * radial @ lam @ radial

    p = r / 2 + r / (2 + r)
    for _ in range(6):
        value, by_p, by_r = mismatch(p)
        p -= value / by_p
    electronic = -2 * p**2 / r**2
    return electronic + 1 / r, -2 * electronic * (by_r / by_p / p + 1 / r) - 1 / r**2


@cache
def frames(curve):
    """Return ``"lcao"`` or ``"exact"`` at the note's 401 distances, from 0.15 to 20 bohr."""
    r = np.geomspace(0.15, 20, 401)
    energies, slopes = np.vectorize({"lcao": lcao_curve, "exact": exact_curve}[curve])(r)
    positions = np.multiply.outer(r * BOHR, [[0, 0, 0], [0, 0, 1]])
    forces = np.multiply.outer(slopes * HARTREE / BOHR, [[0, 0, 1], [0, 0, -1]])
    return dp.Dataset("H2", positions, energies * HARTREE, forces, charge=1, level=curve)


def bond_lengths(data):
    """Return R of each frame, in bohr."""
    return np.linalg.norm(data.positions[:, 1] - data.positions[:, 0], axis=1) / BOHR


def _lowest(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return values[0], vectors[:, 0]
