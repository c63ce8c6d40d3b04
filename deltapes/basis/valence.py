"""A molecule's valence variables: its bonds, angles and torsions, and its pairs that are not near.

With a, b and c the unit vectors along bonds, they are:

=======  ======================================================================================
BOND     ``exp(−r / 0.4 λ)``
FAR      ``exp(−r / λ)``, for two atoms that are three or more bonds apart
CONTACT  ``exp(−r / 0.5 Å)``, not centred, for those of them that come close
ANGLE    ``a·b``
COSINE   ``(a×b)·(b×c)`` along each path of three bonds: cos φ, times the sines of both angles
SINE     ``(a×b)·c`` likewise: sin φ, times those sines
PYRAMID  ``(a×b)·c`` at an atom with three bonds
=======  ======================================================================================

Each is bounded, and is smooth where a chain is straight or a centre is flat. The last two change
their sign in a mirror, so a term has an even number of them.
"""

from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import combinations, product

import numpy as np
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import squareform

from deltapes.arrays import Array, Indices, Mask
from deltapes.basis.action import Action
from deltapes.basis.monomials import table
from deltapes.basis.variables import Morse, Variables, class_moments
from deltapes.molecule.bonds import BRIDGING, neighbours, stretches
from deltapes.molecule.geometry import atom_pairs, distances
from deltapes.molecule.matching import match, reorder
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import automorphisms, elements, orbits

#: Atoms that come within the first distance (Å) repel each other, over the range of the second.
TOUCHING, CONTACT_RANGE = 3.0, 0.5
#: The range of a bond's variable, over that of a far pair's.
BOND_SHARE = 0.4
#: An angle that the data hold fixed is scaled as if it swung by this much.
LEAST_SWING = 0.02
#: The prior describes every two variables, which past so many atoms takes gigabytes.
MOST_ATOMS = 60


class Kind(IntEnum):
    """The kinds of variable, in the order that they have in ``Variables``."""

    BOND = 0
    FAR = 1
    CONTACT = 2
    ANGLE = 3
    COSINE = 4
    SINE = 5
    PYRAMID = 6


#: For each kind, which of its atoms are inner ones, at which two of its bonds meet.
INNER = np.array([[0, 0, 0, 0]] * 3 + [[0, 1, 0, 0]] + [[0, 1, 1, 0]] * 2 + [[1, 0, 0, 0]], bool)

Variable = tuple[Kind, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class Valence:
    """The variables of a molecule whose symmetry keeps its bonds, as some frames show it.

    The frames tell which pairs have a contact, unless they are to be listed ``like`` another fit's.
    """

    molecule: Molecule
    positions: Array
    like: Variables | None = None

    @cached_property
    def hops(self) -> Indices:
        """How many bonds lie between two atoms, (atoms, atoms)."""
        return shortest_path(squareform(self.molecule.graphs[0])).astype(np.int64)

    @cached_property
    def ring_bonds(self) -> Mask:
        """Which two atoms have a bond that is part of a ring, (atoms, atoms)."""
        bonded = self.hops == 1
        for i, j in self.molecule.bonds:
            others = self.hops == 1
            others[i, j] = others[j, i] = False
            bonded[i, j] = bonded[j, i] = np.isfinite(shortest_path(others, indices=i)[j])
        return bonded

    @cached_property
    def listed(self) -> list[Variable]:
        """Each variable's kind and atoms."""
        bonded_to = neighbours(self.molecule.graphs[0])
        pairs = atom_pairs(len(bonded_to))
        hops = squareform(self.hops)
        found = []
        for kind, chosen in enumerate([hops == 1, hops > 2, (hops > 2) & self._touching]):
            found += [(Kind(kind), tuple(pair)) for pair in pairs[chosen].tolist()]
        for apex, ends in enumerate(bonded_to):
            found += [(Kind.ANGLE, (i, apex, k)) for i, k in combinations(ends, 2)]
            if len(ends) == 3:
                found.append((Kind.PYRAMID, (apex, *ends)))
        for j, k in self.molecule.bonds.tolist():
            # A flat ring cannot turn, so its cosines would only repeat its angles.
            is_flat = self.ring_bonds[j, k] and max(len(bonded_to[j]), len(bonded_to[k])) < 4
            kinds = [Kind.SINE] if is_flat else [Kind.COSINE, Kind.SINE]
            for kind, first, last in product(kinds, bonded_to[j], bonded_to[k]):
                if len({first, j, k, last}) == 4:
                    found.append((kind, _canonical(kind, (first, j, k, last))[0]))
        return sorted(found)

    @property
    def _touching(self) -> Mask:
        if self.like is not None:
            # A pair that has a contact stands twice among the variables.
            is_pair = (atom_pairs(len(self.hops))[:, None] == self.like.pairs).all(axis=2)
            return is_pair.sum(axis=1) > 1
        classes = self.molecule.pair_classes
        return np.isin(classes, classes[distances(self.positions).min(axis=0) < TOUCHING])

    @cached_property
    def kinds(self) -> Indices:
        return np.array([kind for kind, _ in self.listed])

    @cached_property
    def atoms(self) -> Indices:
        """Each variable's atoms, (variables, 4). Short rows end in −1."""
        return table([atoms for _, atoms in self.listed], 4)

    @cached_property
    def action(self) -> Action:
        """What the symmetry does to the variables."""
        places = {variable: place for place, variable in enumerate(self.listed)}
        group = elements(self.molecule.symmetry).tolist()
        images, signs = np.empty((2, len(group), len(places)), dtype=np.int64)
        for (n, element), (v, (kind, atoms)) in product(enumerate(group), enumerate(places)):
            image, signs[n, v] = _canonical(kind, tuple(element[atom] for atom in atoms))
            images[n, v] = places[kind, image]
        # Each pyramid has a negative twin, and those follow all the variables.
        twins = np.arange(len(places)) + np.count_nonzero(self.kinds == Kind.PYRAMID)
        return Action(images, signs, self.kinds >= Kind.SINE, twins)

    @cached_property
    def classes(self) -> Indices:
        """A number for each variable, which equivalent ones share."""
        return orbits(self.action.images)

    def variables(self, morse_range: float, weights: Array, unseen: float = 0.0) -> Variables:
        """Return the variables and then the pyramids' twins, scaled on the weighted frames.

        ``unseen`` is how far (Å or radians) each may swing besides what those show.
        """
        kinds = self.kinds
        atoms = self.atoms.astype(np.int64)
        chain = [[0, 1], [1, 2], [2, 3]]
        pyramids = atoms[kinds == Kind.PYRAMID][:, [[0, 1], [0, 2], [0, 3]]]
        size = len(kinds) + len(pyramids)
        is_pair = kinds < Kind.ANGLE
        ranges = np.array([BOND_SHARE * morse_range, morse_range, CONTACT_RANGE])[kinds[is_pair]]
        unscaled = Variables(
            pairs=atoms[is_pair, :2],
            transform=Morse(ranges),
            mean=np.zeros(size),
            deviation=np.ones(size),
            angles=atoms[kinds == Kind.ANGLE][:, [[1, 0], [1, 2]]],
            torsions=atoms[kinds == Kind.COSINE][:, chain],
            triples=np.vstack([atoms[kinds == Kind.SINE][:, chain], pyramids, pyramids[:, ::-1]]),
        )
        values = unscaled(self.positions)[:, : len(kinds)]
        mean, deviation = class_moments(values, self.classes, weights)
        is_centred = (kinds != Kind.CONTACT) & (kinds < Kind.SINE)
        deviation = np.where(is_centred, deviation, np.hypot(mean, deviation))
        more = np.full(len(kinds), max(unseen, LEAST_SWING))
        more[is_pair] = unseen * mean[is_pair] / ranges
        deviation = np.hypot(deviation, more)
        twinned = np.append(np.arange(len(kinds)), np.flatnonzero(kinds == Kind.PYRAMID))
        return replace(unscaled, mean=(mean * is_centred)[twinned], deviation=deviation[twinned])


def with_its_bonds_alone(molecule: Molecule) -> Molecule:
    """Return the molecule with just the symmetry that keeps its usual bonds."""
    return replace(molecule, symmetry=automorphisms(molecule.numbers, molecule.graphs[0]))


def has_valence(molecule: Molecule, numbers: Indices, positions: Array) -> bool:
    """Return whether valence variables can describe a molecule's frames, in any atom order."""
    if not (molecule.keeps_its_bonds and 3 <= len(numbers) <= MOST_ATOMS):
        return False
    ordered = reorder(positions, match(molecule, numbers, positions, strict=False))
    # Past this stretch a bond has broken, and its direction means nothing.
    return bool(stretches(molecule.numbers, ordered)[:, molecule.graphs[0]].max() < BRIDGING)


def _canonical(kind: Kind, atoms: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    """Return a variable's atoms in their listed order, and the sign that this change gives it."""
    if kind != Kind.PYRAMID:
        return min(atoms, atoms[::-1]), 1
    apex, *ends = atoms
    return (apex, *sorted(ends)), (-1) ** sum(a > b for a, b in combinations(ends, 2))
