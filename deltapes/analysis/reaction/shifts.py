"""How a change δV of the surface moves a free energy, to first order.

It is the mean of δV over the vibrations about a geometry. That holds the change of their zero-point
energy, and, since the mean geometry is not the classical one, that of the geometry too.
"""

import numpy as np
from scipy.sparse import csc_array

from deltapes.analysis.harmonic import Harmonic
from deltapes.analysis.reaction.path import Path
from deltapes.analysis.reaction.statistics import Body
from deltapes.arrays import Array, Indices
from deltapes.core.functional import Functional
from deltapes.core.term import Term
from deltapes.molecule.reaction import Side
from deltapes.units import HBAR, WAVENUMBER

#: Softer vibrations (eV) curve away from their straight modes, and are taken no wider than this.
SOFTEST = 500 * WAVENUMBER
#: Derivatives are differences over this share of a vibration's width.
NARROW = 0.1


def widths_of(quanta: Array, modes: Array, kT: float) -> Array:
    """Return the rms displacements (..., modes, atoms, 3) of thermal vibrations."""
    quanta = np.maximum(quanta, SOFTEST)
    return modes * (HBAR / np.sqrt(2 * quanta * np.tanh(quanta / (2 * kT))))[..., None, None]


def vibrations_of(side: Side, bodies: list[Body]) -> tuple[Array, Array]:
    """Return the quanta and the modes (modes, atoms, 3) of all of a side's molecules."""
    modes = []
    for members, body in zip(side.members, bodies, strict=True):
        own = np.zeros((len(body.modes), *side.positions.shape))
        own[:, members] = body.modes
        modes.append(own)
    return np.concatenate([body.quanta for body in bodies]), np.concatenate(modes)


def mean_at(
    term: Term, numbers: Indices, centre: Array, quanta: Array, modes: Array, kT: float
) -> Functional:
    """Return the mean over the vibrations about a geometry."""
    widths = widths_of(quanta, modes, kT)
    about = _harmonic_mean(centre, widths)
    forces = term.run(numbers, about.positions).forces
    pull = (about.weights @ (forces - forces[0]).reshape(len(forces), -1)).reshape(centre.shape)
    amplitudes = np.tensordot(modes, pull) * (HBAR / np.maximum(quanta, SOFTEST)) ** 2
    return _harmonic_mean(centre, widths, np.tensordot(amplitudes, modes, 1))


def mean_along(path: Path, centres: Array, kT: float) -> Functional:
    """Return the mean over geometries near a path, each with its nearest point's vibrations."""
    saddle = path.saddle
    gaps = np.square(centres[:, None] - path.positions).sum(axis=3) @ saddle.masses
    nearest = gaps.argmin(axis=1)
    points = zip(centres, path.quanta[nearest], path.modes[nearest], strict=True)
    means = [mean_at(saddle.term, saddle.numbers, *point, kT) for point in points]
    return Functional.of_all(*means).combined(np.full((1, len(means)), 1 / len(means)))


def sharpening(saddle: Harmonic) -> Functional:
    """Return the change of the logarithm of a saddle's imaginary frequency, at a fixed saddle."""
    move = NARROW * HBAR / np.sqrt(saddle.quanta[0]) * saddle.modes[0]
    positions = saddle.positions + np.array([0 * move, move, -move])
    return Functional(positions, csc_array([[2.0, -1, -1]]) / (2 * NARROW**2 * saddle.quanta[0]))


def _harmonic_mean(centre: Array, widths: Array, shift: Array | float = 0.0) -> Functional:
    """Return the mean over a shifted Gaussian, from the slope and the curvatures at the centre.

    The theories are harmonic, so they feel a ripple that the true mean would smooth away.
    """
    moves = NARROW * np.concatenate([widths, (shift + 0 * centre)[None]])
    curved = np.full(len(widths), 0.5 / NARROW**2)
    weights = [1 - 2 * curved.sum(), *curved, 0.5 / NARROW, *curved, -0.5 / NARROW]
    return Functional(
        np.concatenate([centre[None], centre + moves, centre - moves]), csc_array([weights])
    )
