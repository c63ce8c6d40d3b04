"""The geometries besides its frames that a guard leaves alone.

They are the minima of the data's wells, and the geometries about those that the data determine.
Cold frames with forces fix a surface far above themselves, and zero-point motion goes there.
"""

import numpy as np
from ase.data import atomic_masses
from scipy.spatial.distance import cdist

from deltapes.arrays import Array, Indices
from deltapes.core.limits import Limits
from deltapes.core.minima import minima
from deltapes.core.term import Term
from deltapes.molecule.geometry import distances, internal_modes
from deltapes.molecule.molecule import Molecule
from deltapes.units import HBAR, WAVENUMBER

#: Minima whose energies lie within this (eV) are taken for one, as a descent ends no closer.
SAME_MINIMUM = WAVENUMBER
#: A frame is the bottom of a well if it is lower than so many of its nearest neighbours.
NEIGHBOURS = 5
#: So many of the nearest frames must surround a minimum.
SURROUNDING = 15
#: Wells are sought among at most so many frames, since that compares each two of them.
MOST_FRAMES = 2000
#: What the data determine is sought about so many of their lowest minima.
MOST_MINIMA = 4
#: So many geometries are tried, with up to this many times the amplitude of zero-point motion.
TRIALS, FARTHEST = 600, 5.0
#: They may lie so many quanta of the stiffest mode above the zero-point energy.
HIGHEST = 4
#: A geometry is determined if its σ is below this share of its energy above the minimum.
CERTAINTY = 0.02
#: Modes below this frequency (eV) move no farther than it does.
SOFTEST = 300 * WAVENUMBER


def distinct(term: Term, numbers: Indices, ends: Array) -> Array:
    """Return each of some minima once, the lowest first."""
    energies = term.energies(numbers, ends)
    order = np.argsort(energies)
    return ends[order[np.diff(energies[order], prepend=-np.inf) > SAME_MINIMUM]]


def other_minima(
    term: Term, molecule: Molecule, positions: Array, energies: Array, limits: Limits | None
) -> Array:
    """Return the minima of the data's wells, besides the well that holds the lowest frame.

    An isomer's frames may all be hot, while its minimum is the lowest of all. A descent from a hot
    frame may also end in a hole. So a minimum counts only if frames surround it, and if it lies
    above the tangent plane at its start, as that of any convex well does.
    """
    positions = positions[np.argsort(energies)[:: len(energies) // MOST_FRAMES + 1]]
    shapes = np.log(distances(positions))
    # A descent on a calculator is slow.
    bottoms = _well_bottoms(shapes, molecule.pair_classes)[: 8 if term.built_in else 2]
    kept = []
    for start in positions[bottoms]:
        for end in minima(term, molecule.numbers, start[None], limits):
            both = term.run(molecule.numbers, np.array([start, end]))
            is_convex = np.ptp(both.energies) <= np.vdot(both.forces[0], end - start)
            if is_convex and _is_surrounded(end, shapes):
                kept.append(end)
    return np.reshape(kept, (len(kept), *positions.shape[1:]))


def _is_surrounded(x: Array, shapes: Array) -> bool:
    """Return whether a geometry is closer to the mean of its nearest frames than they are."""
    offsets = shapes - np.log(distances(x))
    nearest = offsets[np.argsort(np.square(offsets).sum(axis=1))[:SURROUNDING]]
    return bool(np.square(nearest.mean(axis=0)).sum() < nearest.var(axis=0).sum())


def _well_bottoms(shapes: Array, classes: Indices) -> Indices:
    """Return the frames that are lower than their neighbours, but for the first and lowest.

    The frames ascend in energy. Those farthest from any lower frame come first, as the peaks do in
    Rodriguez and Laio, Science 344, 1492 (2014).
    """
    invariants = np.hstack([np.sort(shapes[:, classes == n]) for n in np.unique(classes)])
    apart = cdist(invariants, invariants)
    to_lower = np.where(np.tri(len(apart), k=-1, dtype=bool), apart, np.inf).min(axis=1)
    # Each frame is also nearer to itself.
    nearer = np.count_nonzero(apart < to_lower[:, None], axis=1) - 1
    bottoms = np.flatnonzero(nearer >= min(NEIGHBOURS, len(apart) // 4))
    bottoms = bottoms[bottoms > 0]
    return bottoms[np.argsort(-to_lower[bottoms])]


def determined(term: Term, numbers: Indices, wells: Array) -> Array:
    """Return geometries about the first few minima, at which the term is certain."""
    found = [_determined_about(term, numbers, well) for well in wells[:MOST_MINIMA]]
    return np.concatenate([wells[:0], *found])


def _determined_about(term: Term, numbers: Indices, minimum: Array) -> Array:
    """Return displacements of a minimum along a few modes each, at which the term is certain."""
    least = term.variances(numbers, minimum[None])
    if least is None:
        return np.empty((0, *minimum.shape))
    hessian = term.hessians(numbers, minimum[None])[0]
    squares, modes = internal_modes(hessian, minimum, atomic_masses[numbers])
    quanta = np.maximum(HBAR * np.sqrt(abs(squares)), SOFTEST)
    rng = np.random.default_rng(0)
    # Cubes of Gaussians put most of each displacement into a few modes.
    q = rng.normal(size=(TRIALS, len(modes))) ** 3
    q *= FARTHEST * np.sqrt(rng.random((TRIALS, 1))) / np.linalg.norm(q, axis=1, keepdims=True)
    positions = minimum + np.tensordot(q * HBAR / quanta**0.5, modes, 1)
    heights = term.energies(numbers, positions) - term.energies(numbers, minimum[None])
    variances = np.asarray(term.variances(numbers, positions))
    # A fit that falls far below its own harmonic energy may be certain, and still have a hole.
    plausible = heights >= q**2 @ quanta / 2 / 5
    plausible &= heights <= quanta.sum() / 2 + HIGHEST * quanta.max()
    return positions[plausible & (variances <= least + (CERTAINTY * heights) ** 2)]
