"""Which bond graphs a set of frames really shows."""

import numpy as np

from deltapes.arrays import Array, Indices, Mask
from deltapes.molecule import bonds

#: A bond that forms in fewer of the frames than this is an accident, not a reaction.
REACTIVE_SHARE = 0.005


def survey(numbers: Indices, stretch: Array) -> tuple[Mask, Mask]:
    """Return the bond graphs that stretches show, the usual one first, and which are common.

    A graph that only lacks bonds is a stretched frame, and does not count. A known graph with
    its atoms in another order counts only if some frames lie between the two, as they do in
    a proton transfer.
    """
    packed = np.packbits(stretch < bonds.BONDED, axis=1)
    _, first, which, counts = np.unique(
        packed, axis=0, return_index=True, return_inverse=True, return_counts=True
    )
    seen = stretch[first] < bonds.BONDED
    ranking = np.lexsort((first, -counts))
    is_common = counts >= max(3, REACTIVE_SHARE * len(stretch))
    is_clear = np.bincount(which, bonds.is_clear(stretch)) > 0
    intact = (g for g in ranking if is_clear[g] and bonds.is_molecule(numbers, seen[g]))
    kept = [next(intact, ranking[0])]
    for index in ranking:
        graph, known = seen[index], seen[kept]
        if not (graph & ~known).any(axis=1).all():
            continue
        twins = [g for g in known if bonds.isomorphism(numbers, g, numbers, graph) is not None]
        if twins:
            counts_too = is_common[index] and any(_bridged(stretch, graph, g) for g in twins)
        else:
            counts_too = is_clear[index] and bonds.is_molecule(numbers, graph)
        if counts_too:
            kept.append(index)
    return seen[kept], is_common[kept] | (np.arange(len(kept)) == 0)


def _bridged(stretch: Array, graph: Mask, other: Mask) -> bool:
    return bool((stretch[:, graph ^ other] < bonds.BRIDGING).all(axis=1).any())
