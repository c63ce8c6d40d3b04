"""The basis of permutationally invariant polynomials.

Each orbit of monomials under the symmetry group has a leading monomial, the first in
lexicographic order. Where that is a product of two lower leading monomials, the basis takes the
product of their basis functions in place of the orbit's sum. The change of basis is triangular,
so the span and the count are those of the orbit sums, as in MSA.
"""

import math
from dataclasses import dataclass
from itertools import combinations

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
        of_orbit = np.zeros(self.orbit.max() + 2, dtype=np.int64)
        of_orbit[self.orbit] = (self.monomials >= 0).sum(axis=1)
        return of_orbit[self.terms].sum(axis=1)


def full_basis(symmetry: Indices, degree: int) -> Basis:
    """Return all invariant polynomials up to a degree, the constant first, by rising degree.

    ``symmetry`` is (generators, variables): what the group's generators do to the variables.
    """
    variables = symmetry.shape[1]
    if (count := math.comb(variables + degree, degree)) > MOST_MONOMIALS:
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
    factors: dict[Product, Product] = {(): ()}
    members: list[Product] = []
    orbit: list[int] = []
    sums = 0
    monomials: Indices = np.empty((1, 0), dtype=np.int64)
    for _ in range(degree):
        monomials = _next_degree(monomials, variables)
        images = [_rank(np.sort(image[monomials]), variables) for image in symmetry]
        labels = orbits(np.array(images, dtype=np.int64).reshape(-1, len(monomials)))
        by_orbit = np.argsort(labels, kind="stable")
        for rows in np.split(monomials[by_orbit], np.cumsum(np.bincount(labels))[:-1]):
            leader = tuple(rows[0].tolist())
            if (product := _factorise(leader, factors)) is None:
                product = (sums,)
                members += map(tuple, rows.tolist())
                orbit += [sums] * len(rows)
                sums += 1
            factors[leader] = product
    return Basis(table(members, degree), np.array(orbit), table(list(factors.values()), degree))


def highest_degree(molecule: Molecule, highest: int, terms: int) -> int:
    """Return the highest degree, down to 2, whose full basis has at most so many terms."""
    # Counting the monomials is far quicker than building a basis that is too large.
    most = min(terms * order(molecule.symmetry), MOST_MONOMIALS)
    for degree in range(highest, 2, -1):
        few = math.comb(len(molecule.pair_classes) + degree, degree) <= most
        if few and len(full_basis(molecule.pair_symmetry, degree)) <= terms:
            return degree
    return min(highest, 2)


def pair_basis(classes: Indices, degree: int) -> Basis:
    """Return the constant and the powers of single variables, summed over each class."""
    powers = [(v, power) for power in range(degree) for v in range(len(classes))]
    monomials = table([(v,) * (power + 1) for v, power in powers], degree)
    orbit = np.array([power * (classes.max() + 1) + classes[v] for v, power in powers])
    return Basis(monomials, orbit, np.arange(-1, orbit.max() + 1)[:, None])


def orbit_basis(leaders: list[Product], group: Indices) -> Basis:
    """Return the constant, which is the first leader, and the orbit sums of the others.

    ``group`` is (elements, variables): what every element does to the variables.
    """
    sums = [sorted(set(map(tuple, np.sort(group[:, each]).tolist()))) for each in leaders[1:]]
    monomials = table([each for orbit in sums for each in orbit], max(map(len, leaders)))
    orbit = np.repeat(np.arange(len(sums)), list(map(len, sums)))
    return Basis(monomials, orbit, np.arange(-1, len(sums))[:, None])


def table(rows: list[Product], width: int) -> Indices:
    """Return rows of different lengths as one array, filled with −1."""
    return np.array([row + (-1,) * (width - len(row)) for row in rows], dtype=np.int32)


def rows_of(filled: Indices) -> list[Product]:
    """Undo ``table``."""
    lengths = (filled >= 0).sum(axis=1).tolist()
    return [tuple(row[:length]) for row, length in zip(filled.tolist(), lengths, strict=True)]


def _factorise(leader: Product, factors: dict[Product, Product]) -> Product | None:
    """Return the orbit sums whose product has this leading monomial, if there are any."""
    for size in range(1, len(leader) // 2 + 1):
        for part in dict.fromkeys(combinations(leader, size)):
            if part in factors:
                rest = list(leader)
                for variable in part:
                    rest.remove(variable)
                if tuple(rest) in factors:
                    return tuple(sorted(factors[part] + factors[tuple(rest)]))
    return None


def _next_degree(monomials: Indices, variables: int) -> Indices:
    """Return all monomials of one degree more, in lexicographic order."""
    lowest = monomials.max(axis=1, initial=0)
    parent = np.repeat(np.arange(len(monomials)), variables - lowest)
    ends = np.cumsum(variables - lowest)
    last = np.arange(len(parent)) - ends[parent] + variables
    return np.column_stack([monomials[parent], last])


def _rank(monomials: Indices, variables: int) -> Indices:
    """Return each monomial's place in the lexicographic order of its degree."""
    degree = monomials.shape[1]
    # later[k][v] counts the monomials that agree before place k and exceed v there.
    later = [
        np.array([math.comb(variables - v + left - 2, left) for v in range(variables)])
        for left in range(degree, 0, -1)
    ]
    after = np.sum([counts[v] for counts, v in zip(later, monomials.T, strict=True)], axis=0)
    return math.comb(variables + degree - 1, degree) - 1 - after
