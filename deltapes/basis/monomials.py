"""Orbit sums: the sums of monomials that a symmetry group turns into one another.

They span the permutationally invariant polynomials, and are the basis of monomial symmetrisation
(Xie and Bowman, J. Chem. Theory Comput. 6, 26, 2010). A monomial is a row of its variables in
ascending order. An orbit's *leader* is its first monomial in lexicographic order.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deltapes.arrays import Indices
from deltapes.errors import DataError
from deltapes.memory import require_memory
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import orbits, order
from deltapes.storable import Storable

#: A full basis is built from all monomials; past this many it would take minutes.
MOST_MONOMIALS = 2_000_000
#: Products of two or more variables are built for at most the distances of 45 atoms.
MOST_VARIABLES = 990
#: Higher powers are lost in double precision.
MOST_DEGREE = 40

Product = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Basis(Storable):
    """Terms that are products of orbit sums. Short rows end in −1.

    Attributes
    ----------
    monomials : (monomials, degree), the variables of each, ascending
    orbit : (monomials,), the orbit sum that each monomial belongs to
    terms : (terms, degree), the orbit sums that each term multiplies; none for the constant
    """

    monomials: Indices
    orbit: Indices
    terms: Indices

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def degrees(self) -> Indices:
        """The degree of each term."""
        of_orbit = np.zeros(self.orbit.max(initial=-1) + 2, dtype=np.int64)
        of_orbit[self.orbit] = (self.monomials >= 0).sum(axis=1)
        return of_orbit[self.terms].sum(axis=1)

    @cached_property
    def leaders(self) -> Indices:
        """The first monomial of each term, (terms, degree)."""
        firsts = self.monomials[np.unique(self.orbit, return_index=True)[1]]
        factors = np.pad(firsts, [(0, 1), (0, 0)], constant_values=-1)[self.terms]
        return in_order(factors.reshape(len(self), -1))[:, : firsts.shape[1]]

    @cached_property
    def keys(self) -> Indices:
        """Each term's value at a random point, modulo 2⁶⁴: a number that only equal terms share."""
        point = np.append(random_keys(self.monomials.max() + 1) | 1, 1)
        sums = np.zeros(self.orbit.max() + 1, np.int64)
        np.add.at(sums, self.orbit, point[self.monomials].prod(axis=1))
        return np.append(sums, 1)[self.terms].prod(axis=1)

    @cached_property
    def sizes(self) -> Indices:
        """How many monomials each term multiplies out to."""
        return np.append(np.bincount(self.orbit), 1)[self.terms].prod(axis=1)


def all_orbits(symmetry: Indices, degree: int) -> Basis:
    """Return the constant and all orbit sums up to a degree, in the order of their leaders.

    ``symmetry`` is (generators, variables): what the group's generators do to the variables.
    """
    variables = symmetry.shape[1]
    count = math.comb(variables + degree, degree)
    if count > MOST_MONOMIALS:
        raise DataError(
            f"degree {degree} in {variables} distances has {count:,} monomials, more than the "
            f"{MOST_MONOMIALS:,} that fit in memory and time: lower the degree, or set max_terms="
        )
    if degree > 1 and variables > MOST_VARIABLES:
        raise DataError(
            f"a full basis takes at most {MOST_VARIABLES} distances, those of 45 atoms, and this "
            f"molecule has {variables:,}: use GroupPIP, or set a small max_terms="
        )
    # Each monomial has an image under each generator, and later becomes a step of the program.
    require_memory(
        count * (600 + 50 * len(symmetry)),
        f"a basis of {count:,} monomials",
        "lower the degree, or set max_terms=",
    )
    generators = symmetry.astype(np.min_scalar_type(variables))  # Short integers sort quickly.
    members, sizes = [], []
    monomials: Indices = np.empty((1, 0), dtype=np.int64)
    for missing in reversed(range(degree)):
        # Each monomial gains, in turn, every variable from its last one on.
        lasts = monomials.max(axis=1, initial=0, keepdims=True)
        parents, added = np.nonzero(np.arange(variables) >= lasts)
        monomials = np.column_stack([monomials[parents], added])
        # A generator permutes the monomials. Sorting their images gives its inverse, with the same
        # orbits.
        images = [np.lexsort(np.sort(image[monomials]).T[::-1]) for image in generators]
        labels = orbits(np.array(images, dtype=np.int64).reshape(-1, len(monomials)))
        by_orbit = monomials[np.argsort(labels, kind="stable")]
        members.append(np.pad(by_orbit, [(0, 0), (0, missing)], constant_values=-1))
        sizes.append(np.bincount(labels))
    return sums_of_runs(np.vstack(members), np.concatenate(sizes))


def highest_degree(molecule: Molecule, highest: int, terms: int) -> int:
    """Return the highest degree, down to 2, whose full basis has at most so many terms."""
    # Counting the monomials is far quicker than building a basis that is too large.
    most = min(terms * order(molecule.symmetry), MOST_MONOMIALS)
    for degree in range(highest, 2, -1):
        few = math.comb(len(molecule.pair_classes) + degree, degree) <= most
        if few and len(all_orbits(molecule.pair_symmetry, degree)) <= terms:
            return degree
    return min(highest, 2)


def pair_basis(classes: Indices, degree: int) -> Basis:
    """Return the constant and the powers of single variables, summed over each class."""
    powers = [(v, power) for power in range(degree) for v in range(len(classes))]
    monomials = table([(v,) * (power + 1) for v, power in powers], degree)
    orbit = np.array([power * (classes.max() + 1) + classes[v] for v, power in powers])
    return Basis(monomials, orbit, np.arange(-1, orbit.max() + 1)[:, None])


def orbit_of(monomial: Product, group: Indices) -> list[Product]:
    """Return a monomial's distinct images under a group (elements, variables), the leader first."""
    return sorted(set(map(tuple, np.sort(group[:, monomial]).tolist())))


def some_of(sums: Basis, terms: Indices) -> Basis:
    """Return the constant and these terms of a basis of orbit sums, in their old order."""
    kept = np.sort(terms[terms > 0])
    monomials = sums.monomials[np.isin(1 + sums.orbit, kept)]
    return sums_of_runs(
        monomials[:, : (monomials >= 0).sum(axis=1).max(initial=1)], sums.sizes[kept]
    )


def joined(first: Basis, second: Basis) -> Basis:
    """Return the constant and the orbit sums of two bases, one after the other."""
    degree = max(first.monomials.shape[1], second.monomials.shape[1])
    monomials = [_widened(sums.monomials, degree) for sums in (first, second)]
    return sums_of_runs(np.vstack(monomials), np.append(first.sizes[1:], second.sizes[1:]))


def apart_from(sums: Basis, others: Basis) -> Basis:
    """Return the constant, and those orbit sums of a basis that another lacks."""
    leaders = joined(others, sums).leaders
    firsts = np.unique(leaders, axis=0, return_index=True)[1]
    return some_of(sums, firsts - len(others) + 1)


def _widened(monomials: Indices, degree: int) -> Indices:
    return np.pad(monomials, [(0, 0), (0, degree - monomials.shape[1])], constant_values=-1)


def sums_of_runs(monomials: Indices, sizes: Indices) -> Basis:
    """Return the constant, and the sums of runs of monomials that have these sizes."""
    orbit = np.repeat(np.arange(len(sizes)), sizes)
    return Basis(monomials.astype(np.int32), orbit, np.arange(-1, len(sizes))[:, None])


def in_order(rows: Indices) -> Indices:
    """Return rows in ascending order. As an unsigned number, the filling of −1 sorts last."""
    return np.sort(rows.astype(np.uint32)).astype(np.int32)


def random_keys(count: int) -> Indices:
    """Return random integers of 64 bits, which start alike for any count."""
    return np.random.PCG64(0).random_raw(count).view(np.int64)


def table(rows: list[Product], width: int) -> Indices:
    """Return rows of different lengths as one array, filled with −1."""
    return np.array([row + (-1,) * (width - len(row)) for row in rows], dtype=np.int32)


def rows_of(filled: Indices) -> list[Product]:
    """Undo ``table``."""
    lengths = (filled >= 0).sum(axis=1).tolist()
    return [tuple(row[:length]) for row, length in zip(filled.tolist(), lengths, strict=True)]
