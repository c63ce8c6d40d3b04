"""Bond graphs: telling them from distances, and comparing them.

A *graph* is a mask over the pairs of ``geometry.atom_pairs``, which scipy's ``squareform`` turns
into an adjacency matrix. A pair's *stretch* is its distance over the sum of its covalent radii
(Cordero et al., 2008), so it is near 1 for any single bond. All thresholds here are stretches.

Two atoms are bonded if their stretch is below ``BONDED``. The other thresholds say when that is
beyond doubt, and must keep their order around it.
"""

from collections.abc import Iterator
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
from ase.data import covalent_radii
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from deltapes.arrays import Array, Indices, Mask
from deltapes.molecule.geometry import atom_pairs, distances

# networkx is slow to import, and frames that come in a model's own order never need it.
if TYPE_CHECKING:
    from networkx import Graph

#: A closer pair is a collision: even a triple bond has about 0.78.
COLLIDING = 0.7
#: A closer pair is surely a bond. The long bond of H₂ has 1.2 at rest.
FIRM = 1.2
#: A closer pair counts as a bond. This lies between what is surely one, and what is surely none.
BONDED = 1.3
#: A farther pair is surely no bond. Two carbons on one atom have about 1.65.
APART = 1.45
#: On the way from one graph to another, every bond of both is within this stretch.
BRIDGING = 1.7


def bond_lengths(numbers: Indices) -> Array:
    """Return the sum of the covalent radii of each pair, (pairs,) in Å."""
    return covalent_radii[numbers][atom_pairs(len(numbers))].sum(axis=1)


def stretches(numbers: Indices, positions: Array) -> Array:
    """Return the stretches (..., pairs) of positions (..., atoms, 3)."""
    lengths = distances(positions)
    return np.divide(lengths, bond_lengths(numbers), out=lengths)


def is_clear(stretch: Array) -> Mask:
    """Return for each frame whether all its pairs are either firmly bonded or plainly apart."""
    clear = ((stretch > COLLIDING) & (stretch < FIRM)) | (stretch > APART)
    return np.asarray(clear.all(axis=-1))


def most_bonds(numbers: Indices) -> Indices:
    """Return how many bonds each atom can have: 1 in the first period, 4 in the second, else 8."""
    return np.select([numbers <= 2, numbers <= 10], [1, 4], 8)


def pieces(graph: Mask) -> Indices:
    """Return for each atom the number of the piece that it is in, from 0 for the first atom's."""
    return connected_components(squareform(graph))[1].astype(np.int64)


def is_connected(graph: Mask) -> bool:
    """Return whether the graph is in one piece."""
    return not pieces(graph).any()


def is_molecule(numbers: Indices, graph: Mask) -> bool:
    """Return whether the graph is in one piece, and gives no atom too many bonds."""
    counts = squareform(graph).sum(axis=1)
    return bool((counts <= most_bonds(numbers)).all()) and is_connected(graph)


def neighbours(graph: Mask) -> list[list[int]]:
    """Return the atoms that each atom is bonded to."""
    return [np.flatnonzero(row).tolist() for row in squareform(graph)]


def bonded_angles(graph: Mask) -> Indices:
    """Return the atoms (angles, 3) of each angle between two bonds, with the apex second."""
    angles = []
    for apex, ends in enumerate(neighbours(graph)):
        angles += [(i, apex, k) for i, k in combinations(ends, 2)]
    return np.array(angles, dtype=np.int64).reshape(-1, 3)


def colours(labels: Indices, graph: Mask) -> list[int]:
    """Return for each atom a number that sums up its surroundings, equal for equivalent atoms.

    This is colour refinement (Weisfeiler and Leman, 1968): each atom's colour is hashed with those
    of its neighbours until no class splits any more. The labels must not be negative, since
    Python gives −1 and −2 one hash.
    """
    bonded_to = neighbours(graph)
    colour = labels.tolist()
    classes = 0
    while len(set(colour)) > classes:
        classes = len(set(colour))
        colour = [
            hash((colour[atom], *sorted(colour[other] for other in others)))
            for atom, others in enumerate(bonded_to)
        ]
    return colour


def isomorphism(labels: Indices, graph: Mask, other_labels: Indices, other: Mask) -> Indices | None:
    """Return for each atom of ``graph`` its twin in ``other``, or None if the graphs differ.

    The search is VF2++ (Jüttner and Madarasi, 2018), which the colours make all but direct.
    """
    if np.array_equal(labels, other_labels) and np.array_equal(graph, other):
        return np.arange(len(labels))
    first = colours(labels, graph)
    second = colours(other_labels, other)
    if sorted(first) != sorted(second):
        return None
    from networkx import vf2pp_isomorphism

    twin = vf2pp_isomorphism(_network(first, graph), _network(second, other), node_label="label")
    return None if twin is None else np.array([twin[atom] for atom in range(len(labels))])


def embeddings(numbers: Indices, part: Mask, whole: Mask) -> Iterator[Indices]:
    """Yield each way to find all bonds of ``part`` in ``whole``, as the twins of its atoms.

    Both are graphs of the same atoms. The search is VF2 (Cordella et al., 2004).
    """
    from networkx.algorithms.isomorphism import GraphMatcher

    networks = [_network(numbers.tolist(), graph) for graph in (whole, part)]
    for twin in GraphMatcher(*networks, node_match=dict.__eq__).subgraph_monomorphisms_iter():
        yield np.array(sorted(twin, key=twin.get))


def _network(labels: list[int], graph: Mask) -> "Graph":
    from networkx import Graph

    network: Graph = Graph(atom_pairs(len(labels))[graph].tolist())
    network.add_nodes_from((atom, {"label": label}) for atom, label in enumerate(labels))
    return network
