"""Canonical variational transition-state theory, with small-curvature tunnelling: CVT/SCT.

The dividing surface is the point of the path with the highest free energy (Garrett and Truhlar,
J. Phys. Chem. 83, 1052, 1979). Tunnelling is through the adiabatic ground state's barrier, with an
effective mass for the corner that is cut (Liu et al., J. Am. Chem. Soc. 115, 2408, 1993).
"""

from typing import NamedTuple

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.special import expit, log_expit, logsumexp

from deltapes.analysis.reaction import statistics
from deltapes.analysis.reaction.path import Path
from deltapes.arrays import Array
from deltapes.units import HBAR


class Flux(NamedTuple):
    """``ln(k Q)`` by temperature, for the reactants' Q and with k in ASE's units.

    Attributes
    ----------
    conventional, variational, tunnelling : at the saddle; at the best point; and with tunnelling
    weights : (temperatures, points), how much each point of the path matters. Rows add up to 1
    """

    conventional: Array
    variational: Array
    tunnelling: Array
    weights: Array


def flux_along(path: Path, zero: float, threshold: float, kT: Array) -> Flux:
    """Return the flux over a path, for energies that are counted from ``zero``.

    Nothing reacts below the ``threshold``, which is the higher of both sides' lowest levels.
    """
    masses = path.saddle.masses
    is_linear = len(path.saddle.modes) == path.positions[0].size - 5
    heights = path.energies - zero
    fluxes = np.empty((len(heights), len(kT)))
    for point, (x, quanta) in enumerate(zip(path.positions, path.quanta, strict=True)):
        constants = statistics.rotational_constants(masses, x, is_linear)
        fluxes[point] = statistics.rotation(constants, kT) + statistics.vibration(quanta, kT)
    fluxes += statistics.translation(masses, kT) - heights[:, None] / kT
    fluxes += np.log(kT / (2 * np.pi * HBAR))
    # Far from the saddle, vibrations turn into rotations, and the harmonic free energy is no guide.
    is_near = heights > (heights[path.top] + max(heights[0], heights[-1])) / 2 - 0.05
    best = np.argmin(np.where(is_near[:, None], fluxes, np.inf), axis=0)
    variational = fluxes[best, np.arange(len(kT))]
    adiabatic = heights + path.quanta.sum(axis=1) / 2
    transmitted, weights = transmission(
        path.lengths, adiabatic, _effective_masses(path), threshold, kT
    )
    return Flux(
        fluxes[path.top], variational, variational + transmitted + adiabatic[best] / kT, weights
    )


def transmission(
    lengths: Array, barrier: Array, masses: Array, threshold: float, kT: Array
) -> tuple[Array, Array]:
    """Return ``ln ∫ P(E) exp(−E / kT) dE / kT`` for a barrier in one dimension, and its weights.

    ``P = 1 / (1 + exp 2θ)``, where θ is the action under the barrier. Above the top P mirrors that.
    """
    fine = np.linspace(lengths[0], lengths[-1], 4000)
    heights = PchipInterpolator(lengths, barrier)(fine)
    # At a kink of the path the mass vanishes, and a cubic would round it to below 0.
    fine_masses = np.interp(fine, lengths, masses)
    top = heights.max()
    span = max(top - threshold, 1e-9)
    # The energies lie closest at the top, where P changes fastest.
    edges = span * np.linspace(0, 1, 301) ** 2
    depths = (edges[1:] + edges[:-1]) / 2
    momenta = np.sqrt(2 * fine_masses * np.maximum(heights - top + depths[:, None], 0))
    exponents = 2 * np.trapezoid(momenta, fine) / HBAR
    widths = np.log(np.diff(edges) / kT[:, None])
    below = log_expit(-exponents) + depths / kT[:, None] + widths
    above = log_expit(exponents) - depths / kT[:, None] + widths
    total = logsumexp(np.column_stack([below, above, -span / kT]), axis=1) - top / kT

    # A point matters by the time that tunnelling spends at it.
    times = np.divide(fine_masses, momenta, out=np.zeros_like(momenta), where=momenta > 0)
    shares = np.exp(below - below.max(axis=1, keepdims=True)) * expit(exponents)
    nearest = np.rint(np.interp(fine, lengths, np.arange(len(lengths)))).astype(int)
    spent = shares @ times + 1e-30 * (heights == top)
    weights = np.array([np.bincount(nearest, row, len(lengths)) for row in spent])
    return total, weights / weights.sum(axis=1, keepdims=True)


def _effective_masses(path: Path) -> Array:
    """Return μ_eff / μ = min(1, exp(−2κt − (κt)² + t′²)), for a bend κ and its turning point t."""
    curvature = np.linalg.norm(path.bends, axis=1)
    quanta = np.maximum(path.quanta, statistics.SOFTEST)
    along = np.linalg.norm(path.bends * quanta, axis=1)
    turning = HBAR * np.sqrt((curvature + 1e-12) / (along + 1e-12 * quanta[:, -1]))
    cut = curvature * turning
    return np.exp(np.minimum(-2 * cut - cut**2 + np.gradient(turning, path.lengths) ** 2, 0))
