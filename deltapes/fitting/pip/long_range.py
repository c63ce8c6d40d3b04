"""Fitting the long range of parted fragments, from the force and the torque between them.

Those hold nothing of a fragment's own surface, whose errors would drown an interaction of a few
cm⁻¹. Labels without forces therefore give no long range.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.fitting.task import Task
from deltapes.molecule.geometry import atom_pairs, distances, rigid_motions
from deltapes.molecule.parting import fragments_of
from deltapes.molecule.symmetry import images
from deltapes.terms.bodies import shapes
from deltapes.terms.long_range import LongRange

#: Frames count whose fragments are between these distances apart, Å. Closer ones overlap.
GAPS = 4.0, 20.0
#: The usual sizes of k₁, k₄ and k₆, in eV and Å, and of k₁ between the charges of two ions.
USUAL, OF_IONS = (3.0, 5.0, 20.0), 30.0
#: A correction's are this share of those.
OF_CORRECTION = 0.2
#: A force (eV/Å) is expected to be missed by this much, and by a share of its frame's.
NOISE, SHARE = 3e-5, 0.1


class Pattern(NamedTuple):
    """What one strength multiplies: a power, from 0 for k₁, and a weight for each pair of sites."""

    name: tuple
    power: int
    weights: Array
    usual: float


def fit_long_range(task: Task) -> LongRange | None:
    """Return the long range that a task's frames show, if they show any."""
    data = task.target[(task.given > 0) & task.target.has_forces]
    if not len(data):
        return None
    parts = fragments_of(data.positions, GAPS[0])
    is_shown = (parts.max(axis=1) == 1) & ~fragments_of(data.positions, GAPS[1]).any(axis=1)
    if not is_shown.any():
        return None
    data = data[is_shown]
    sides = parts[is_shown] == 1
    assert data.forces is not None
    ways = images(sides, task.molecule.symmetry)
    ways = np.unique(ways ^ ways[:, :1], axis=0)
    patterns = {
        way.tobytes(): list(_patterns(data.numbers, way, bool(data.charge))) for way in ways
    }
    usual = {each.name: each.usual for of_way in patterns.values() for each in of_way}
    columns = {name: column for column, name in enumerate(usual)}
    scales = np.array(list(usual.values())) * (OF_CORRECTION if task.is_correction else 1.0)

    design = np.zeros((len(data), 6, len(columns)))
    labels = np.zeros((len(data), 6))
    for frame, (x, side) in enumerate(zip(data.positions, sides, strict=True)):
        motions = rigid_motions(x[side])
        labels[frame] = np.tensordot(motions, data.forces[frame, side])
        pulls = np.einsum("mak,psak->mps", motions, _unit_forces(side, x)[:, :, side])
        for each in patterns[side.tobytes()]:
            design[frame, :, columns[each.name]] += pulls[:, each.power] @ each.weights
    noise = NOISE + SHARE * np.linalg.norm(labels, axis=1, keepdims=True)
    rows = (design * scales / noise[..., None]).reshape(-1, len(columns))
    normal = rows.T @ rows + np.eye(len(columns))
    fitted = scales * np.linalg.solve(normal, rows.T @ (labels / noise).ravel())

    arms = [_arms(way) for way in ways]
    strengths = [np.zeros((3, len(each))) for each in arms]
    for way, own in zip(ways, strengths, strict=True):
        for each in patterns[way.tobytes()]:
            own[each.power] += fitted[columns[each.name]] * each.weights
    starts = np.cumsum([0, *map(len, arms)])
    sizes = np.full(len(ways), _widest_fragment(data.positions, sides))
    return LongRange(ways, sizes, np.vstack(arms), np.hstack(strengths), starts)


def _sites(members: Mask) -> Array:
    """Return the weights (sites, atoms) of a fragment's atoms, and then of its centroid."""
    return np.vstack([np.eye(len(members))[members], members / members.sum()])


def _arms(side: Mask) -> Array:
    return (_sites(~side)[:, None] - _sites(side)).reshape(-1, len(side))


def _unit_forces(side: Mask, x: Array) -> Array:
    """Return (3, pairs of sites, atoms, 3): the forces of each pair, at strengths of 1."""
    arms = _arms(side)
    vectors = arms @ x
    squares = np.square(vectors).sum(axis=1)
    first, fourth, sixth = shapes.py_func(squares)
    sizes = squares * np.array([first * fourth, -4 * fourth**2, -6 * squares * sixth**2])
    return np.einsum("ps,sa,sk->psak", sizes, arms, vectors)


def _patterns(numbers: Indices, side: Mask, is_ion: bool) -> Iterator[Pattern]:
    """Yield what the strengths of one way to part multiply. Equivalent ways name them alike.

    Each element's atoms have a charge that the centroid balances. In an ion, the centroids have one
    of their own too, and polarise the other fragment's atoms.
    """
    fragments = []
    for members in ~side, side:
        own = numbers[members]
        name = tuple(sorted(own))
        atoms = {(name, z): np.append(own == z, 0.0) for z in np.unique(own)}
        centroid = {(name, 0): np.eye(len(own) + 1)[-1]}
        charges = {key: sites - sites.sum() * centroid[name, 0] for key, sites in atoms.items()}
        fragments.append((atoms, centroid if is_ion else {}, charges if len(own) > 1 else {}))
    (atoms, centroid, charges), (other_atoms, other_centroid, other_charges) = fragments
    kinds = [
        (0, charges | centroid, other_charges | other_centroid),
        (1, centroid, other_atoms),
        (1, atoms, other_centroid),
        (2, atoms, other_atoms),
    ]
    for power, first, second in kinds:
        for a, b in product(first, second):
            usual = USUAL[power] if a[1] or b[1] else OF_IONS
            yield Pattern(
                (power, *sorted([a, b])), power, np.outer(first[a], second[b]).ravel(), usual
            )


def _widest_fragment(positions: Array, sides: Mask) -> float:
    """Return the longest distance within any fragment, with room for its vibrations."""
    is_within = np.equal(*sides.T[atom_pairs(sides.shape[1]).T]).T
    return float(distances(positions).max(where=is_within, initial=0)) + 0.5
