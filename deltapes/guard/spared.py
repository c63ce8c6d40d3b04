"""The geometries besides its frames that a guard leaves alone.

They are the minima of the data's wells, and the geometries about those that the data determine.
Cold frames with forces fix a surface far above themselves, and zero-point motion goes there. Where
fragments part, they are also the ways in which those meet.
"""

import numpy as np
from ase.data import atomic_masses
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from deltapes.arrays import Array, Indices
from deltapes.core.limits import Limits
from deltapes.core.minima import minima
from deltapes.core.term import Term
from deltapes.molecule.geometry import distances, internal_modes
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.parting import fragments_of
from deltapes.molecule.reaction import parted
from deltapes.units import HBAR, WAVENUMBER

#: Minima whose energies lie within this (eV) are taken for one, as a descent ends no closer.
SAME_MINIMUM = WAVENUMBER
#: So many encounters are tried, of fragments that some frame has more than so many Å apart.
ENCOUNTERS, CLOSEST = 400, 3.0
#: An encounter is certain if its σ is below this, eV.
CERTAIN = 0.05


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
    # The search compares each two frames, so it takes at most 2,000.
    positions = positions[np.argsort(energies)[:: len(energies) // 2000 + 1]]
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
    """Return whether a geometry is closer to the mean of its 15 nearest frames than they are."""
    offsets = shapes - np.log(distances(x))
    nearest = offsets[np.argsort(np.square(offsets).sum(axis=1))[:15]]
    return bool(np.square(nearest.mean(axis=0)).sum() < nearest.var(axis=0).sum())


def _well_bottoms(shapes: Array, classes: Indices) -> Indices:
    """Return the frames that are lower than their five neighbours, but for the first and lowest.

    The frames ascend in energy. Those farthest from any lower frame come first, as the peaks do in
    Rodriguez and Laio, Science 344, 1492 (2014).
    """
    invariants = np.hstack([np.sort(shapes[:, classes == n]) for n in np.unique(classes)])
    apart = cdist(invariants, invariants)
    to_lower = np.where(np.tri(len(apart), k=-1, dtype=bool), apart, np.inf).min(axis=1)
    # Each frame is also nearer to itself.
    nearer = np.count_nonzero(apart < to_lower[:, None], axis=1) - 1
    bottoms = 1 + np.flatnonzero(nearer[1:] >= min(5, len(apart) // 4))
    return bottoms[np.argsort(-to_lower[bottoms])]


def determined(term: Term, numbers: Indices, wells: Array) -> Array:
    """Return geometries about the lowest four minima, at which the term is certain."""
    found = [_determined_about(term, numbers, well) for well in wells[:4]]
    return np.concatenate([wells[:0], *found])


def _determined_about(term: Term, numbers: Indices, minimum: Array) -> Array:
    """Return displacements of a minimum along a few modes each, at which the term is certain."""
    least = term.variances(numbers, minimum[None])
    if least is None:
        return np.empty((0, *minimum.shape))
    hessian = term.hessians(numbers, minimum[None])[0]
    squares, modes = internal_modes(hessian, minimum, atomic_masses[numbers])
    # A soft mode is far from harmonic, so it moves no farther than one of 300 cm⁻¹.
    quanta = np.maximum(HBAR * np.sqrt(abs(squares)), 300 * WAVENUMBER)
    rng = np.random.default_rng(0)
    # Cubes of Gaussians put most of each displacement into a few modes. Its length is up to five
    # times the amplitude of zero-point motion.
    q = rng.normal(size=(600, len(modes))) ** 3
    q *= 5 * np.sqrt(rng.random((len(q), 1))) / np.linalg.norm(q, axis=1, keepdims=True)
    positions = minimum + np.tensordot(q * HBAR / quanta**0.5, modes, 1)
    heights = term.energies(numbers, positions) - term.energies(numbers, minimum[None])
    variances = np.asarray(term.variances(numbers, positions))
    # A fit that falls far below its own harmonic energy may be certain, and still have a hole.
    plausible = heights >= q**2 @ quanta / 2 / 5
    # Nothing is spared beyond four quanta of the stiffest mode above the zero-point energy.
    plausible &= heights <= quanta.sum() / 2 + 4 * quanta.max()
    # A geometry is determined if its σ is below 2% of its height above the minimum.
    return positions[plausible & (variances <= least + (0.02 * heights) ** 2)]


def encounters(term: Term, molecule: Molecule, frames: Array, energies: Array) -> Array:
    """Return geometries of parted fragments that meet from any side, at which the term is certain.

    A few frames fix a surface that parts exactly, over all the space that lies between them.
    """
    if molecule.parting is None or not term.built_in:
        return frames[:0]
    rng = np.random.default_rng(0)
    sample = frames[rng.integers(len(frames), size=3000)]
    parts = fragments_of(sample, CLOSEST)
    pairs = np.flatnonzero(parts.max(axis=1) == 1)[:ENCOUNTERS]
    met = sample[pairs]
    for x, own in zip(met, parts[pairs], strict=True):
        for part in 0, 1:
            x[own == part] = Rotation.random(rng=rng).apply(x[own == part])
        size = np.linalg.norm(parted(x, own, 0.0), axis=1).max()
        # Most pass within a few Å, and the others reach out to any distance.
        x[:] = parted(x, own, size + np.exp(rng.uniform(0, rng.choice([2, 2, 4]))))
    variances = term.variances(molecule.numbers, met) if len(met) else None
    if variances is None:
        return frames[:0]
    found = term.energies(molecule.numbers, met)
    is_plausible = (found > energies.min() - 3 * CERTAIN) & (found < energies.max())
    return met[is_plausible & (variances < CERTAIN**2)]
