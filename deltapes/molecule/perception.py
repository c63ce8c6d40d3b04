"""Finding bonds in a geometry of any size, where no molecule is known beforehand.

A threshold on the stretch alone would take a close contact for a bond, and miss a long one. So the
closest pairs bond first, and only while both atoms have room for another bond: ``short_pairs`` and
then ``bond_in_turn``. That costs too much for each frame of a batch, so ``frames_with`` finds the
other frames that have the same bonds. ``graphs_of`` here and ``clusters.partitions`` work so.
"""

import math
from itertools import product

import numpy as np
from ase.data import covalent_radii
from scipy.cluster.hierarchy import DisjointSet

from deltapes.arrays import Array, Indices, Mask
from deltapes.backends.jit import kernel
from deltapes.molecule.bonds import BONDED, BRIDGING, COLLIDING, FIRM, most_bonds
from deltapes.molecule.neighbours import close_pairs, squared_distance

#: The bonded pairs i < j. Unlike a mask over all pairs, this stays small for a large molecule.
Graph = frozenset[tuple[int, int]]


def bonds_of(graph: Graph) -> Indices:
    """Return a graph's bonds as a sorted array (bonds, 2)."""
    return np.array(sorted(graph), dtype=np.int64).reshape(-1, 2)


def short_pairs(numbers: Indices, x: Array, longest: float) -> tuple[Indices, Array]:
    """Return the pairs (pairs, 2) below a stretch, the shortest first, and their stretches."""
    radii = covalent_radii[numbers]
    pairs = np.sort(close_pairs(np.ascontiguousarray(x), 2 * longest * radii.max()))
    stretch = np.linalg.norm(np.subtract(*x[pairs.T]), axis=1) / radii[pairs].sum(axis=1)
    ranking = np.argsort(stretch, kind="stable")[: np.count_nonzero(stretch < longest)]
    return pairs[ranking], stretch[ranking]


def bond_in_turn(pairs: Indices, room: Indices, may_close_rings: int) -> tuple[Graph, DisjointSet]:
    """Bond each pair whose atoms still have room, and return the bonds and the pieces they make.

    Parameters
    ----------
    room : (atoms,), the most bonds of each atom
    may_close_rings : how many of the first pairs may bond within a piece. Later ones must join two
    """
    left = room.tolist()
    pieces = DisjointSet(range(len(room)))
    bonds = []
    for turn, (i, j) in enumerate(pairs.tolist()):
        if left[i] and left[j] and (pieces.merge(i, j) or turn < may_close_rings):
            bonds.append((i, j))
            left[i] -= 1
            left[j] -= 1
    return frozenset(bonds), pieces


@kernel
def frames_with(positions: Array, among: Mask, bonds: Indices, radii: Array, only: bool) -> Mask:
    """Return which of some frames have all these bonds and, if ``only``, no others.

    Two atoms are bonded within the sum of their ``radii`` (atoms,). Those are an argument, since
    numba's cache would not see a change to ``BONDED``.
    """
    found = among.copy()
    for frame in np.flatnonzero(among):
        x = positions[frame]
        found[frame] = _count_bonded(x, bonds, radii) == len(bonds)
        if only and found[frame]:
            near = close_pairs(x, 2 * radii.max())
            found[frame] = _count_bonded(x, near, radii) == len(bonds)
    return found


@kernel
def _count_bonded(x: Array, pairs: Indices, radii: Array) -> int:
    count = 0
    for p in range(len(pairs)):
        i, j = pairs[p, 0], pairs[p, 1]
        count += squared_distance(x, i, j) < (radii[i] + radii[j]) ** 2
    return count


def graphs_of(numbers: Indices, positions: Array, valences: Indices) -> dict[Graph, list[int]]:
    """Return the frames that have each graph. Nothing depends on earlier calls.

    An intact frame has its own graph, also if a bond is stretched. A frame that is squeezed or
    broken has the closest graph among the intact frames of its batch, or else its own, mended.

    Parameters
    ----------
    valences : (atoms, 2), the fewest and the most neighbours that each atom usually has
    """
    frames: dict[Graph, list[int]] = {}
    damaged = {}
    left = np.ones(len(positions), dtype=bool)
    while left.any():
        frame = int(left.argmax())
        graph, is_intact = _perceive(numbers, positions[frame], valences)
        left[frame] = False
        if not is_intact:
            damaged[frame] = graph
            continue
        if graph not in frames:
            radii = BONDED * covalent_radii[numbers]
            alike = frames_with(positions, left, bonds_of(graph), radii, True)
            frames[graph] = np.flatnonzero(alike).tolist()
            left[alike] = False
        frames[graph].append(frame)
    intact = list(frames)
    for frame, mended in damaged.items():
        closest = max(intact, key=lambda graph: len(graph & mended), default=mended)
        frames.setdefault(closest, []).append(frame)
    return frames


def _perceive(numbers: Indices, x: Array, valences: Indices) -> tuple[Graph, bool]:
    """Return a frame's graph, and whether the frame is intact.

    A stretched bond must join two pieces. An atom that then still lacks a neighbour is joined to
    the nearest atom of another piece that has one to spare.
    """
    pairs, stretch = short_pairs(numbers, x, BRIDGING)
    graph, pieces = bond_in_turn(pairs, most_bonds(numbers), len(pairs[stretch < BONDED]))
    has_all_firm = graph.issuperset(map(tuple, pairs[stretch < FIRM].tolist()))
    fewest, most = valences.T
    counts = np.bincount(bonds_of(graph).ravel(), minlength=len(x))
    is_intact = has_all_firm and (stretch >= COLLIDING).all() and (counts >= fewest).all()

    links = product(np.flatnonzero(counts < fewest), np.flatnonzero(counts < most))
    for i, j in sorted(links, key=lambda ends: math.dist(*x[list(ends)])):
        if counts[i] < fewest[i] and counts[j] < most[j] and pieces.merge(i, j):
            graph |= {(int(min(i, j)), int(max(i, j)))}
            counts[[i, j]] += 1
    return graph, bool(is_intact)
