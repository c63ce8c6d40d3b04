"""Bond graphs. A graph is a mask over the pairs of ``geometry.atom_pairs``."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from ase.data import covalent_radii
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from deltapes.arrays import Array, Indices, Mask
from deltapes.molecule.geometry import atom_pairs, distances

if TYPE_CHECKING:
    import networkx as nx

# A pair's stretch is its distance over the sum of its covalent radii.
COLLIDING = 0.7
FIRM = 1.2
BONDED = 1.3
APART = 1.45
#: On the way from one graph to another, every bond of both is within this stretch.
BRIDGING = 1.7


def bond_lengths(numbers: Indices) -> Array:
    """Return the sum of the covalent radii of each pair, Å."""
    return covalent_radii[numbers][atom_pairs(len(numbers))].sum(axis=1)


def stretches(numbers: Indices, positions: Array) -> Array:
    """Return the stretches (..., pairs) of positions (..., atoms, 3)."""
    lengths = distances(positions)
    return np.divide(lengths, bond_lengths(numbers), out=lengths)


def is_connected(graph: Mask) -> bool:
    """Return whether the graph is in one piece."""
    return connected_components(squareform(graph), return_labels=False) == 1


def is_clear(stretch: Array) -> Mask:
    """Return whether each pair of a frame is either firmly bonded or plainly apart."""
    clear = ((stretch > COLLIDING) & (stretch < FIRM)) | (stretch > APART)
    return np.asarray(clear.all(axis=-1))


def most_bonds(numbers: Indices) -> Indices:
    """Return how many bonds each atom can have."""
    return np.select([numbers <= 2, numbers <= 10], [1, 4], 8)


def is_molecule(numbers: Indices, graph: Mask) -> bool:
    """Return whether the graph is one molecule in which no atom has too many bonds."""
    return bool((squareform(graph).sum(axis=1) <= most_bonds(numbers)).all()) and is_connected(
        graph
    )


def colours(labels: Indices, graph: Mask) -> list[int]:
    """Return for each atom a number that sums up its surroundings, equal for equivalent atoms.

    This is Weisfeiler–Leman refinement. It makes the searches below all but direct.
    """
    neighbours = [np.flatnonzero(row).tolist() for row in squareform(graph)]
    current, classes = labels.tolist(), 0
    while len(set(current)) > classes:
        classes = len(set(current))
        current = [
            hash((own, *sorted(current[other] for other in others)))
            for own, others in zip(current, neighbours, strict=True)
        ]
    return current


def isomorphism(labels: Indices, graph: Mask, other_labels: Indices, other: Mask) -> Indices | None:
    """Return for each atom of ``graph`` its twin in ``other``; None if they differ."""
    first, second = colours(labels, graph), colours(other_labels, other)
    if sorted(first) != sorted(second):
        return None
    from networkx import vf2pp_isomorphism

    twin = vf2pp_isomorphism(_network(first, graph), _network(second, other), node_label="label")
    return None if twin is None else np.array([twin[atom] for atom in range(len(labels))])


def embeddings(
    numbers: Indices, part: Mask, whole_numbers: Indices, whole: Mask
) -> Iterator[Indices]:
    """Yield each way to find all bonds of ``part`` in ``whole``, as the twins of its atoms."""
    from networkx.algorithms.isomorphism import GraphMatcher, categorical_node_match

    matcher = GraphMatcher(
        _network(whole_numbers.tolist(), whole),
        _network(numbers.tolist(), part),
        node_match=categorical_node_match("label", None),
    )
    for twin in matcher.subgraph_monomorphisms_iter():
        yield np.array(sorted(twin, key=twin.get))


def _network(labels: list[int], graph: Mask) -> "nx.Graph":
    import networkx as nx

    network: nx.Graph = nx.Graph(atom_pairs(len(labels))[graph].tolist())
    network.add_nodes_from((atom, {"label": label}) for atom, label in enumerate(labels))
    return network
