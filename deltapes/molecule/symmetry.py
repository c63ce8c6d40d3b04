"""Groups of permutations of like atoms.

A *group* is an array of its generators, (generators, atoms), in which row g sends atom i to
``g[i]``. So ``g[h]`` is h followed by g, and ``np.argsort(g)`` is the inverse of g. Groups can
have billions of elements, and only ``elements`` and ``images`` list them.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from deltapes.arrays import Indices, Mask
from deltapes.errors import DataError
from deltapes.molecule.bonds import colours, isomorphism
from deltapes.molecule.elements import atom_name

Symmetry = str | Sequence[Sequence[int]]


def parse(symmetry: Symmetry, numbers: Indices) -> Indices:
    """Return the group that ``"full"``, MSA's ``"4 1"``, blocks or permutations describe.

    A sequence that lists every atom, in other than ascending order, is a permutation. Any other is
    a block of atoms that may be exchanged freely.
    """
    atoms = len(numbers)
    if isinstance(symmetry, str):
        return (
            full_group(numbers) if symmetry == "full" else parse(_blocks(symmetry, atoms), numbers)
        )
    generators = []
    for entry in map(np.asarray, symmetry):
        if entry.ndim != 1 or entry.dtype.kind != "i" or not set(entry) <= set(range(atoms)):
            raise DataError(f"symmetry entry {entry} must list atoms from 0 to {atoms - 1}")
        if len(set(entry)) < len(entry):
            raise DataError(f"symmetry entry {entry} repeats an atom")
        # All atoms in ascending order are the identity, unless they are all alike.
        if len(entry) == atoms and ((np.diff(entry) < 0).any() or len(set(numbers)) > 1):
            generators.append(entry)
        else:
            generators += _exchanges(entry, atoms)
    for generator in generators:
        if (unlike := np.flatnonzero(numbers[generator] != numbers)).size:
            names = (atom_name(numbers[atom], atom) for atom in (unlike[0], generator[unlike[0]]))
            raise DataError(f"the symmetry exchanges unlike atoms, {' and '.join(names)}")
    return as_group(generators, atoms)


def _blocks(text: str, atoms: int) -> list[range]:
    """Return the runs of atoms whose sizes a text such as ``"4 1"`` or ``"41"`` gives."""
    sizes = text.split() if " " in text.strip() else list(text.strip())
    if not all(map(str.isdecimal, sizes)) or sum(map(int, sizes)) != atoms:
        raise DataError(
            f"symmetry={text!r} is not 'auto', 'full', or block sizes such as '4 1' "
            f"that add up to {atoms} atoms"
        )
    return [range(*ends) for ends in pairwise(np.cumsum([0, *map(int, sizes)]))]


def _exchanges(block: Indices, atoms: int) -> list[Indices]:
    """Return a swap and a cycle of a block's atoms, which generate all its permutations."""
    swap, cycle = np.tile(np.arange(atoms), (2, 1))
    swap[block[:2]] = block[:2][::-1]
    cycle[block] = np.roll(block, 1)
    return [swap, cycle]


def as_group(generators: Iterable[Indices], atoms: int) -> Indices:
    """Return the distinct generators that move an atom, as one array."""
    distinct = np.unique(np.array(list(generators), dtype=np.int64).reshape(-1, atoms), axis=0)
    return distinct[(distinct != np.arange(atoms)).any(axis=1)]


def full_group(numbers: Indices) -> Indices:
    """Return the group of all permutations of like atoms."""
    blocks = [np.flatnonzero(numbers == element) for element in np.unique(numbers)]
    return as_group(np.vstack([_exchanges(block, len(numbers)) for block in blocks]), len(numbers))


def automorphisms(numbers: Indices, graph: Mask) -> Indices:
    """Return the group of the permutations that keep a bond graph.

    Atoms are pinned one at a time, each by a label of its own. Before an atom is pinned, one
    permutation is sought for each place that it can still go to. Those generate the group. This is
    individualisation and refinement (McKay, 1981).
    """
    labels = numbers.copy()
    generators = []
    for atom in range(len(numbers)):
        colour = np.array(colours(labels, graph))
        places = np.flatnonzero(colour == colour[atom])
        pinned = _pinned(labels, atom)
        for place in places[places > atom]:
            generators.append(isomorphism(pinned, graph, _pinned(labels, place), graph))
        labels = pinned
    return as_group([found for found in generators if found is not None], len(numbers))


def _pinned(labels: Indices, atom: int) -> Indices:
    return np.where(np.arange(len(labels)) == atom, labels.max() + 1, labels)


def orbits(group: Indices) -> Indices:
    """Return for each point the number of its orbit. The points may be atoms, pairs or angles."""
    points = group.shape[1]
    sources = np.broadcast_to(np.arange(points), group.shape).ravel()
    links = coo_array((np.ones(group.size, bool), (sources, group.ravel())), (points, points))
    return connected_components(links, directed=False)[1]


def angle_classes(angles: Indices, group: Indices) -> Indices:
    """Return for each of ``bonded_angles`` the number of its class of equivalent angles."""
    places = {tuple(angle): place for place, angle in enumerate(angles.tolist())}
    # A group that does not keep the bonds can turn an angle into none. That angle then stays.
    moved = [
        [places.get((min(i, k), j, max(i, k)), place) for place, (i, j, k) in enumerate(image)]
        for image in group[:, angles].tolist()
    ]
    return orbits(np.array(moved, dtype=np.int64).reshape(len(group), len(angles)))


def stabiliser(group: Indices, atom: int) -> tuple[Indices, dict[int, Indices]]:
    """Return the subgroup that fixes an atom, and an element that takes it to each of its places.

    By Schreier's lemma, the subgroup is generated by the detours: take the atom to a place, apply
    a generator, and take it back.
    """
    moves = {atom: np.arange(group.shape[1])}
    reached = [atom]
    detours = []
    for place in reached:
        for product in group[:, moves[place]]:
            if product[atom] not in moves:
                moves[product[atom]] = product
                reached.append(product[atom])
            detours.append(np.argsort(moves[product[atom]])[product])
    return _sifted(detours, group.shape[1]), moves


def _sifted(generators: list[Indices], atoms: int) -> Indices:
    """Return the same group by at most ``atoms² / 2`` generators. This is Sims's filter.

    One generator is kept for each first atom that is moved, and each place that it is moved to.
    Any other is divided by that one, and then fixes that atom too.
    """
    kept: dict[tuple[int, int], Indices] = {}
    for generator in generators:
        while (moved := np.flatnonzero(generator != np.arange(atoms))).size:
            divisor = kept.setdefault((moved[0], generator[moved[0]]), generator)
            generator = np.argsort(divisor)[generator]
    return np.array(list(kept.values()), dtype=np.int64).reshape(-1, atoms)


def order(group: Indices) -> int:
    """Return the number of elements, as ``|orbit| · |stabiliser|`` of each atom in turn."""
    count = 1
    for atom in np.flatnonzero((group != np.arange(group.shape[1])).any(axis=0)).tolist():
        group, moves = stabiliser(group, atom)
        count *= len(moves)
    return count


def elements(group: Indices) -> Indices:
    """Return every element of a group, (elements, points)."""
    return images(np.arange(group.shape[1])[None], group)


def images(rows: np.ndarray, group: Indices) -> np.ndarray:
    """Return the rows (rows, points) with all that the group's permutations make of them."""
    count = 0
    while count < len(rows):
        count = len(rows)
        rows = np.unique(np.vstack([rows, *(rows[:, generator] for generator in group)]), axis=0)
    return rows
