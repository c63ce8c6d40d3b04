"""Which bond graph each frame has, for a term that applies to any molecule.

An intact frame has its own graph, also if a bond is stretched. A frame that is squeezed or broken
has the closest graph among the intact frames of its batch. If there is none, its pieces are joined
where an atom lacks a neighbour. Nothing depends on earlier calls.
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

Graph = frozenset[tuple[int, int]]


def graphs_of(numbers: Indices, positions: Array, valences: Indices) -> dict[Graph, list[int]]:
    """Return the frames that have each graph.

    ``valences`` (atoms, 2) are the fewest and the most neighbours that each atom usually has.
    """
    frames: dict[Graph, list[int]] = {}
    left, damaged = np.ones(len(positions), dtype=bool), {}
    for frame in (frame for frame in range(len(positions)) if left[frame]):
        graph, intact = _perceive(numbers, positions[frame], valences)
        left[frame] = False
        if not intact:
            damaged[frame] = graph
            continue
        if graph not in frames:
            alike = _showing(positions, left, bonds_of(graph), BONDED * covalent_radii[numbers])
            frames[graph], left[alike] = np.flatnonzero(alike).tolist(), False
        frames[graph].append(frame)
    whole = list(frames)
    for frame, own in damaged.items():
        closest = max(whole, key=lambda graph: len(graph & own), default=own)
        frames.setdefault(closest, []).append(frame)
    return frames


def bonds_of(graph: Graph) -> Indices:
    return np.array(sorted(graph), dtype=np.int64).reshape(-1, 2)


def _perceive(numbers: Indices, x: Array, valences: Indices) -> tuple[Graph, bool]:
    """Return a frame's graph, and whether the frame is intact.

    The closest pairs bond first, while both have room. A stretched bond must join two pieces.
    """
    radii, room = covalent_radii[numbers], most_bonds(numbers).tolist()
    pairs = np.sort(close_pairs(x, 2 * BRIDGING * radii.max()))
    stretches = np.linalg.norm(np.subtract(*x[pairs.T]), axis=1) / radii[pairs].sum(axis=1)
    order = np.argsort(stretches)[: np.count_nonzero(stretches < BRIDGING)]
    pieces, bonds, squeezed = DisjointSet(range(len(x))), [], (stretches < COLLIDING).any()
    for (i, j), stretch in zip(pairs[order].tolist(), stretches[order].tolist(), strict=True):
        if not (room[i] and room[j]):
            squeezed |= stretch < FIRM
        elif pieces.merge(i, j) or stretch < BONDED:
            bonds.append((i, j))
            room[i], room[j] = room[i] - 1, room[j] - 1
    counts = most_bonds(numbers) - room
    lacking, spare = (
        np.flatnonzero(counts < valences[:, 0]),
        np.flatnonzero(counts < valences[:, 1]),
    )
    for i, j in sorted(product(lacking, spare), key=lambda ends: math.dist(*x[list(ends)])):
        if counts[i] < valences[i, 0] and counts[j] < valences[j, 1] and pieces.merge(i, j):
            bonds.append((int(min(i, j)), int(max(i, j))))
            counts[[i, j]] += 1
    return frozenset(bonds), not (squeezed or len(lacking))


@kernel
def _showing(positions: Array, among: Mask, bonds: Indices, radii: Array) -> Mask:
    """Return the frames in which these bonds, and no others, are shorter than their two radii."""
    showing = among.copy()
    for frame in np.flatnonzero(among):
        x = positions[frame]
        if _count_bonded(x, bonds, radii) < len(bonds):
            showing[frame] = False
        else:
            showing[frame] = _count_bonded(x, close_pairs(x, 2 * radii.max()), radii) == len(bonds)
    return showing


@kernel
def _count_bonded(x: Array, pairs: Indices, radii: Array) -> int:
    count = 0
    for p in range(len(pairs)):
        i, j = pairs[p, 0], pairs[p, 1]
        count += squared_distance(x, i, j) < (radii[i] + radii[j]) ** 2
    return count
