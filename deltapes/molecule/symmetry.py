"""Groups of permutations of like atoms. A group is its generators, (generators, atoms)."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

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

    A sequence that lists every atom, in other than ascending order, is a permutation.
    Any other is a block of atoms that may be exchanged freely.
    """
    atoms = len(numbers)
    if isinstance(symmetry, str):
        if symmetry == "full":
            return full_group(numbers)
        sizes = symmetry.split() if " " in symmetry.strip() else list(symmetry.strip())
        if not all(map(str.isdecimal, sizes)) or sum(map(int, sizes)) != atoms:
            raise DataError(
                f"symmetry={symmetry!r} is not 'auto', 'full', or block sizes such as '4 1' "
                f"that add up to {atoms} atoms"
            )
        symmetry = [range(*ends) for ends in pairwise(np.cumsum([0, *map(int, sizes)]))]
    generators = []
    for entry in map(np.asarray, symmetry):
        if entry.ndim != 1 or entry.dtype.kind != "i" or not set(entry) <= set(range(atoms)):
            raise DataError(f"symmetry entry {entry} must list atoms from 0 to {atoms - 1}")
        if len(set(entry)) < len(entry):
            raise DataError(f"symmetry entry {entry} repeats an atom")
        is_permutation = len(entry) == atoms and (np.diff(entry) < 0).any()
        if is_permutation:
            generators.append(entry)
        elif list(entry) != list(range(atoms)) or len(set(numbers)) == 1:
            generators.extend(_exchanges([entry], atoms))
    for generator in generators:
        for atom in np.flatnonzero(numbers[generator] != numbers)[:1]:
            first, second = (atom_name(numbers[i], i) for i in (atom, generator[atom]))
            raise DataError(f"the symmetry exchanges unlike atoms, {first} and {second}")
    return as_group(generators, atoms)


def as_group(generators: Iterable[Indices], atoms: int) -> Indices:
    """Return the distinct generators that move an atom, as one array."""
    distinct = np.unique(np.array(list(generators), dtype=np.int64).reshape(-1, atoms), axis=0)
    return distinct[(distinct != np.arange(atoms)).any(axis=1)]


def full_group(numbers: Indices) -> Indices:
    """Return all permutations of like atoms."""
    blocks = [np.flatnonzero(numbers == element) for element in np.unique(numbers)]
    return as_group(_exchanges(blocks, len(numbers)), len(numbers))


def automorphisms(numbers: Indices, graph: Mask) -> Indices:
    """Return the permutations that keep a bond graph.

    Atoms are pinned one at a time, and before each is pinned, one permutation is sought for
    each place it can still go. Those generate the group.
    """
    labels, generators = numbers.copy(), []
    for atom in range(len(numbers)):
        shades = np.array(colours(labels, graph))
        places = np.flatnonzero(shades == shades[atom])
        pinned = labels.copy()
        pinned[atom] = -1 - atom
        for place in places[places > atom]:
            moved = labels.copy()
            moved[place] = -1 - atom
            if (generator := isomorphism(pinned, graph, moved, graph)) is not None:
                generators.append(generator)
        labels = pinned
    return as_group(generators, len(numbers))


def orbits(moved: Indices) -> Indices:
    """Number the orbits of points 0, 1, …, given where each generator has ``moved`` them."""
    points = moved.shape[1]
    sources = np.broadcast_to(np.arange(points), moved.shape).ravel()
    links = coo_array((np.ones(moved.size, bool), (sources, moved.ravel())), (points, points))
    return connected_components(links, directed=False)[1]


def stabiliser(group: Indices, atom: int) -> tuple[Indices, dict[int, Indices]]:
    """Return the subgroup that fixes an atom, and an element that takes it to each of its places.

    The generators are Schreier's.
    """
    moves, fixing = {atom: np.arange(group.shape[1])}, []
    for move in (pending := [moves[atom]]):
        for product in group[:, move]:
            if product[atom] not in moves:
                moves[product[atom]] = product
                pending.append(product)
            fixing.append(np.argsort(moves[product[atom]])[product])
    return as_group(fixing, group.shape[1]), moves


def elements(group: Indices) -> Indices:
    """Return every element of a group, (elements, points)."""
    return images(np.arange(group.shape[1])[None], group)


def images(rows: Any, group: Indices) -> Any:
    """Return the rows (rows, points) with all that the group's permutations make of them."""
    count = 0
    while count < len(rows):
        count = len(rows)
        rows = np.unique(np.vstack([rows, *(rows[:, each] for each in group)]), axis=0)
    return rows


def order(group: Indices) -> int:
    """Return the number of elements of a group, by Knuth's form of Schreier–Sims."""
    identity: Indices = np.arange(group.shape[1])
    cosets = [{atom: identity} for atom in identity]
    generators: list[list[Indices]] = [[] for _ in identity]

    def contains(element: Indices, level: int) -> bool:
        for atom in identity[level:]:
            if element[atom] not in cosets[atom]:
                return False
            if element[atom] != atom:
                element = np.argsort(cosets[atom][element[atom]])[element]
        return True

    def add(element: Indices, level: int) -> None:
        if contains(element, level):
            return
        generators[level].append(element)
        pending = [element[coset] for coset in cosets[level].values()]
        while pending:
            product = pending.pop()
            if (coset := cosets[level].get(product[level])) is not None:
                add(np.argsort(coset)[product], level + 1)
            else:
                cosets[level][product[level]] = product
                pending += [generator[product] for generator in generators[level]]

    for generator in group:
        add(generator, 0)
    return math.prod(map(len, cosets))


def _exchanges(blocks: Iterable[Indices], atoms: int) -> list[Indices]:
    """Return a swap and a cycle for each block: they generate all its permutations."""
    generators: list[Indices] = []
    for block in blocks:
        for cycle in (block[:2], block):
            generator = np.arange(atoms)
            generator[cycle] = np.roll(cycle, 1)
            generators.append(generator)
    return generators
