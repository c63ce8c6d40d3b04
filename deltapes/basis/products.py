"""A basis as products of a few orbit sums, which are far quicker to evaluate than all sums.

Each orbit of monomials has a leading monomial, the first in lexicographic order. Where that is a
product of two lower leading monomials, the basis takes the product of their functions in place of
the orbit's sum. The change is triangular, so the span and the count stay those of the MSA program's
basis (Xie and Bowman, J. Chem. Theory Comput. 6, 26, 2010).
"""

import math
from collections.abc import Callable
from functools import cache, partial
from itertools import combinations

import numpy as np
from scipy.sparse import csc_array
from scipy.sparse.linalg import spsolve_triangular

from deltapes.arrays import Array, Indices
from deltapes.basis.action import Action
from deltapes.basis.monomials import (
    Basis,
    Product,
    all_orbits,
    orbit_of,
    random_keys,
    rows_of,
    table,
)


def full_basis(symmetry: Indices, degree: int) -> Basis:
    """Return all invariant polynomials up to a degree, the constant first, by rising degree.

    ``symmetry`` is (generators, variables): what the group's generators do to the variables.
    """
    return product_basis(all_orbits(symmetry, degree))


def product_basis(sums: Basis) -> Basis:
    """Return the products that span the same functions as ``all_orbits``."""
    factors: list[Product] = [()]
    kept: list[int] = []
    for orbit, pair in enumerate(_factors(sums)):
        if pair:
            factors.append(tuple(sorted(factors[pair[0]] + factors[pair[1]])))
        else:
            factors.append((len(kept),))
            kept.append(orbit)
    members = np.isin(sums.orbit, kept)
    terms = table(factors, sums.monomials.shape[1])
    return Basis(sums.monomials[members], np.searchsorted(kept, sums.orbit[members]), terms)


def leading_products(sums: Basis, group: Indices) -> Basis:
    """Return the products that have the same leading monomials as some selected orbit sums.

    Each is its orbit sum and some later ones, which need not be among the selected. So the span is
    not quite the same, and a short sum gives way only to a product that equals it.
    ``group`` is (elements, variables).
    """
    orbit = cache(partial(orbit_of, group=group))

    @cache
    def factors(leader: Product) -> list[Product]:
        pair = _split(leader, lambda part: part == orbit(part)[0])
        return [leader] if pair is None else factors(pair[0]) + factors(pair[1])

    def term(leader: Product) -> list[Product]:
        size = len(orbit(leader))
        multiplied = math.prod(len(orbit(factor)) for factor in factors(leader))
        # Sums of up to three monomials are cheap, and hold the high powers of single bonds, which
        # matter most.
        return [leader] if size <= 3 and size < multiplied else factors(leader)

    terms = [term(leader) for leader in rows_of(sums.leaders[1:])]
    degree = sums.leaders.shape[1]
    kept = sorted(set().union(*terms), key=lambda row: (len(row), row))
    places = {leader: place for place, leader in enumerate(kept)}
    rows = [tuple(sorted(places[leader] for leader in leaders)) for leaders in terms]
    orbits = Action.permuting(group).sums(table([(), *kept], degree))
    return Basis(orbits.monomials, orbits.orbit, table([(), *rows], degree))


def in_products(sums: Basis, coefficients: Array) -> Array:
    """Turn coefficients (..., terms) of ``all_orbits`` into those of its ``product_basis``."""
    # A monomial's key is the sum of random keys of its variables, so that products add keys.
    keys = np.append(random_keys(sums.monomials.max() + 1), 0)[sums.monomials].sum(axis=1)
    order = np.argsort(keys)
    ranked, term_of = keys[order], 1 + sums.orbit[order]
    members = np.split(np.append(0, keys), sums.sizes.cumsum()[:-1])
    leading = np.array([monomials[0] for monomials in members])
    # For each product, the orbit sums in it, and how often each appears.
    columns = [(np.array([term]), np.ones(1)) for term in range(len(sums))]
    for term, pair in enumerate(_factors(sums), start=1):
        if pair:
            (low, low_counts), (high, high_counts) = columns[pair[0]], columns[pair[1]]
            # By symmetry, one monomial of each orbit of the higher factor stands for them all.
            met = np.add.outer(leading[high], np.concatenate([members[orbit] for orbit in low]))
            counts = np.outer(high_counts * sums.sizes[high], low_counts.repeat(sums.sizes[low]))
            totals = np.bincount(term_of[np.searchsorted(ranked, met.ravel())], counts.ravel())
            found = np.flatnonzero(totals)
            columns[term] = found, totals[found] / sums.sizes[found]
    rows, values = map(np.concatenate, zip(*columns, strict=True))
    starts = np.cumsum([0, *(len(orbits) for orbits, _ in columns)])
    matrix = csc_array((values, rows.astype(np.int32), starts.astype(np.int32))).tocsr()
    return spsolve_triangular(matrix, coefficients.T, lower=True).T


def _factors(sums: Basis) -> list[tuple[int, int] | None]:
    """Return for each orbit two terms whose leaders multiply to its own, the lower first."""
    terms = {leader: term for term, leader in enumerate(rows_of(sums.leaders))}
    pairs = (_split(leader, terms.__contains__) for leader in terms if leader)
    return [pair and (terms[pair[0]], terms[pair[1]]) for pair in pairs]


def _split(leader: Product, is_leader: Callable[[Product], bool]) -> tuple[Product, Product] | None:
    """Return two leaders whose product is this one, if there are any."""
    for size in range(1, len(leader) // 2 + 1):
        for part in filter(is_leader, dict.fromkeys(combinations(leader, size))):
            rest = list(leader)
            for variable in part:
                rest.remove(variable)
            if is_leader(tuple(rest)):
                return part, tuple(rest)
    return None
