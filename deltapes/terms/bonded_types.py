"""The bonds, angles and dihedrals of a bond graph, which of them are alike, and their parameters.

A *type* is a set of paths of bonded atoms that share their parameters. Users name types and
parameters in plain text, and a ``Layout`` turns those into the tables of ``BondedTerms``.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from numbers import Real
from typing import TypeVar

import numpy as np

from deltapes.arrays import Array, Indices
from deltapes.errors import DataError
from deltapes.molecule.bonds import colours
from deltapes.molecule.elements import atom_name, formula
from deltapes.molecule.geometry import angle_cosines
from deltapes.molecule.molecule import Molecule
from deltapes.terms.bonded import BondedTerms

Path = tuple[int, ...]
Label = TypeVar("Label", int, str)
#: For each type of term, its values: ``{"C0-H3": {"length": 1.09, "k": 32.2}}``.
Parameters = dict[str, dict[str, float]]

#: The second derivative of a bond or an angle at rest, in units of its k.
CONVENTIONS = {"k/2": 1.0, "k": 2.0}


@dataclass(frozen=True)
class Layout:
    """The types of a force field's terms, and their functional form.

    Attributes
    ----------
    types : the atoms of each type's terms. Two, three or four make a bond, an angle or a dihedral
    curvature : a value of ``CONVENTIONS``
    """

    types: dict[str, list[Path]]
    morse: bool
    multiplicities: tuple[int, ...]
    curvature: float

    def needs(self, name: str) -> list[str]:
        """Return the parameters without which a type is not complete."""
        return {
            2: ["length", "k"] + ["depth"] * self.morse,
            3: ["angle", "k"],
            4: [f"k{n}" for n in self.multiplicities],
        }[len(self.types[name][0])]

    def missing(self, values: Parameters) -> list[tuple[str, str]]:
        """Return the type and the name of each parameter that has no value."""
        wanted = ((name, key) for name in self.types for key in self.needs(name))
        return [(name, key) for name, key in wanted if key not in values[name]]

    def assign(self, given: Mapping[str, Mapping[str, float]], numbers: Indices) -> Parameters:
        """Give each type the values for its elements, and over them those for its very atoms."""
        values: Parameters = {name: {} for name in self.types}
        for pattern in sorted(given, key=lambda pattern: bool(re.search(r"\d", pattern))):
            names = [name for name in self.types if pattern in self._spellings(name, numbers)]
            if not names:
                raise DataError(
                    f"{pattern!r} is no bond, angle or dihedral of {formula(numbers)}. "
                    f"Its types are {', '.join(self.types)}"
                )
            for name in names:
                values[name] |= self._checked(name, pattern, given[pattern])
        return values

    def terms(self, values: Parameters, offset: float = 0.0) -> BondedTerms:
        """Return the terms of complete parameters."""
        bonds, bond_values = self._rows(values, 2)
        angles, angle_values = self._rows(values, 3)
        dihedrals, dihedral_values = self._rows(values, 4)
        constants = self.curvature * _column(bond_values, "k")
        depths = _column(bond_values, "depth") if self.morse else np.inf
        cosines, sines = np.zeros((2, len(dihedrals), max(self.multiplicities, default=0)))
        for n in self.multiplicities:
            heights = _column(dihedral_values, f"k{n}")
            phases = np.radians(_column(dihedral_values, f"phase{n}"))
            cosines[:, n - 1], sines[:, n - 1] = heights * np.cos(phases), heights * np.sin(phases)
            offset += heights.sum()
        return BondedTerms(
            bonds,
            lengths=_column(bond_values, "length"),
            bond_constants=constants,
            rates=np.sqrt(constants / (2 * depths)),
            angles=angles,
            rest_angles=np.radians(_column(angle_values, "angle")),
            angle_constants=self.curvature * _column(angle_values, "k"),
            dihedrals=dihedrals,
            cosines=cosines,
            sines=sines,
            offset=float(offset),
        )

    def _rows(self, values: Parameters, size: int) -> tuple[Indices, list[dict[str, float]]]:
        """Return the atoms and the parameters of each term that has so many atoms."""
        names = [n for n, paths in self.types.items() if len(paths[0]) == size and self.needs(n)]
        paths = np.array([path for name in names for path in self.types[name]], dtype=np.int64)
        return paths.reshape(-1, size), [values[name] for name in names for _ in self.types[name]]

    def _spellings(self, name: str, numbers: Indices) -> set[str]:
        """Return the ways to name a type: by any path or its elements, from either end."""
        names = {path_name(numbers, path[::way]) for path in self.types[name] for way in (1, -1)}
        return names | {re.sub(r"\d", "", spelling) for spelling in names}

    def _checked(self, name: str, pattern: str, values: Mapping[str, float]) -> dict[str, float]:
        optional = {2: ["depth"], 3: [], 4: [f"phase{n}" for n in self.multiplicities]}
        allowed = dict.fromkeys(self.needs(name) + optional[len(self.types[name][0])])
        if not isinstance(values, Mapping) or not set(values) <= set(allowed):
            raise DataError(f"{pattern!r} takes a dict of {list(allowed)}, not {values!r}")
        for key, value in values.items():
            if not (isinstance(value, Real) and math.isfinite(value)):
                raise DataError(f"{key} of {pattern!r} must be a finite number, not {value!r}")
            if key == "angle" and not math.pi < value <= 180:
                raise DataError(f"the angle of {pattern!r} must be in degrees, not {value:g}")
            if (key in ("length", "depth") and value <= 0) or (key == "k" and value < 0):
                raise DataError(f"{key} of {pattern!r} must be positive, not {value:g}")
        return {key: float(value) for key, value in values.items()}


def _column(rows: list[dict[str, float]], key: str) -> Array:
    return np.array([row.get(key, 0.0) for row in rows], dtype=float)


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


def by_type(paths: list[Path], labels: Sequence[Label]) -> dict[tuple[Label, ...], list[Path]]:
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


def measure(positions: Array, paths: list[Path]) -> float:
    """Return the median length (Å) of bonds, or size (degrees) of angles, over frames."""
    if len(paths[0]) == 2:
        return float(np.median(np.linalg.norm(np.diff(positions[:, paths], axis=2), axis=-1)))
    cosine = np.median(angle_cosines(positions, np.array(paths)))
    return float(np.degrees(np.arccos(cosine.clip(-1, 1))))
