"""The bonds, angles and dihedrals of a bond graph, and which of them are alike."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from deltapes.arrays import Indices
from deltapes.molecule.bonds import colours
from deltapes.molecule.elements import atom_name
from deltapes.molecule.molecule import Molecule

Path = tuple[int, ...]


def bonded_paths(bonds: Indices) -> list[Path]:
    """Return every path of two, three or four bonded atoms once, in a time linear in the bonds."""
    pairs: list[Path] = list(map(tuple, bonds.tolist()))
    near = defaultdict(list)
    for i, j in pairs:
        near[i].append(j)
        near[j].append(i)
    angles = [(i, j, k) for j in sorted(near) for i, k in combinations(near[j], 2)]
    chains = ((i, j, k, m) for j, k in pairs for i, m in product(near[j], near[k]))
    return [*pairs, *angles, *(chain for chain in chains if len(set(chain)) == 4)]


def by_type(paths: list[Path], labels: Sequence[Any]) -> dict[Hashable, list[Path]]:
    """Group the paths whose atoms have the same labels, read in either direction."""
    types = defaultdict(list)
    for path in paths:
        along = tuple(labels[atom] for atom in path)
        types[min(along, along[::-1])].append(path)
    return dict(types)


def symmetry_types(molecule: Molecule) -> dict[str, list[Path]]:
    """Return the paths that the bond graph cannot tell apart, under names such as ``"C0-H3"``."""
    types = by_type(bonded_paths(molecule.bonds), colours(molecule.numbers, molecule.graphs[0]))
    return {path_name(molecule.numbers, paths[0]): paths for paths in types.values()}


def path_name(numbers: Indices, path: Path) -> str:
    """Return a name such as ``"C0-O2-H8"``."""
    return "-".join(atom_name(numbers[atom], atom) for atom in path)


def measure(positions: Any, paths: list[Path]) -> float:
    """Return the median length (Å) of bonds, or size (degrees) of angles, over frames."""
    arms = np.diff(positions[:, paths], axis=2)
    lengths = np.linalg.norm(arms, axis=-1)
    if len(paths[0]) == 2:
        return float(np.median(lengths))
    cosines = -np.vecdot(arms[:, :, 0], arms[:, :, 1]) / lengths.prod(axis=-1)
    return float(np.degrees(np.arccos(np.median(cosines).clip(-1, 1))))
