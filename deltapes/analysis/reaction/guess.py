"""A reaction's path from its bonds alone, as a start for searches and for the first labels.

The orders of a bond that breaks and of one that is made add up to 1, and each has the length
``r₀ − a ln(order)`` (Pauling, 1947; Johnston and Parr, J. Am. Chem. Soc. 85, 2544, 1963). The
angles pass from the reactants' to the products', and other atoms keep away from each other.
"""

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation
from scipy.special import expit

from deltapes.arrays import Array
from deltapes.molecule import bonds
from deltapes.molecule.geometry import angle_cosines, distances
from deltapes.molecule.reaction import FAR, Reaction, parted

#: Pauling's a, Å.
PAULING = 0.28
#: The path goes on until the bonds that change are so much longer (Å) than in their molecules.
REACH = 2.5


def guessed_path(reaction: Reaction, count: int = 25) -> Array:
    """Return geometries (count, atoms, 3) from the reactants to the products, closest midway."""
    before, after = (distances(side.positions) for side in reaction.sides)
    first = min(np.max(before - after, where=reaction.changes < 0, initial=PAULING), REACH)
    last = min(np.max(after - before, where=reaction.changes > 0, initial=PAULING), REACH)
    even = np.sinh(np.linspace(-2, 2, count)) / np.sinh(2)
    stages = even * np.where(even < 0, first, last)
    middle = count // 2
    path = np.empty((count, len(reaction.numbers), 3))
    tries = [_fitted(reaction, stages[middle], start) for start in _starts(reaction)]
    _, path[middle] = min(tries, key=lambda found: found[0])
    for place in [*range(middle + 1, count), *range(middle - 1, -1, -1)]:
        start = path[place - np.sign(place - middle)]
        _, path[place] = _fitted(reaction, stages[place], start)
    return path - path.mean(axis=1, keepdims=True)


def _starts(reaction: Reaction) -> Array:
    """Return the reactants side by side, turned in a few ways and without any symmetry."""
    rng = np.random.default_rng(0)
    side = reaction.reactants
    starts = np.repeat(parted(side.positions, side.parts, 0.0)[None], 6, axis=0)
    for members in side.members:
        starts[:, members] = starts[:, members] @ Rotation.random(len(starts), rng).as_matrix()
    return rng.normal(parted(starts, side.parts, 2.5), 0.1)


def _fitted(reaction: Reaction, stage: float, start: Array) -> tuple[float, Array]:
    """Return the misfit and the geometry at a stage (Å), which is 0 where both orders are ½."""
    share = expit(stage / PAULING)
    before, after = (distances(side.positions) for side in reaction.sides)
    lengths = (1 - share) * before + share * after
    breaking = np.minimum(before - PAULING * np.log(1 - share), after)
    forming = np.minimum(after - PAULING * np.log(share), before)
    lengths = np.select([reaction.changes > 0, reaction.changes < 0], [breaking, forming], lengths)
    is_bond = reaction.reactants.graph | reaction.products.graph
    is_kept = (abs(before - after) < 0.3) & (before < FAR / 2)
    weights = np.select([is_bond, is_kept], [1.0, 0.1], 0.0)
    contacts = bonds.bond_lengths(reaction.numbers)[weights == 0]
    angles = [bonds.bonded_angles(side.graph) for side in reaction.sides]
    cosines = [
        angle_cosines(side.positions[None], triples)[0]
        for side, triples in zip(reaction.sides, angles, strict=True)
    ]
    stiffness = np.repeat([0.25 - 0.2 * share, 0.05 + 0.2 * share], list(map(len, angles)))

    def misfits(flat: Array) -> Array:
        x = flat.reshape(start.shape)
        r = distances(x)
        bends = angle_cosines(x[None], np.vstack(angles))[0] - np.concatenate(cosines)
        apart = r[weights == 0]
        crowding = 0.03 * contacts / apart + 0.3 * np.maximum(bonds.BRIDGING * contacts - apart, 0)
        # The last of these only keeps the molecule from drifting and turning.
        parts = weights * (r - lengths), stiffness * bends, crowding, 1e-4 * (x - start).ravel()
        return np.concatenate(parts)

    found = least_squares(misfits, start.ravel(), method="lm", ftol=1e-4, max_nfev=50 * start.size)
    return found.cost, found.x.reshape(start.shape)
