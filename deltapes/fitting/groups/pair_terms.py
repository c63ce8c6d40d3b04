"""The terms of groups in Morse variables: all that touch every atom, up to a degree."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import gammaln

from deltapes.arrays import Array, Indices
from deltapes.basis.monomials import Basis, Product, table
from deltapes.basis.variables import Morse, Variables
from deltapes.fitting.groups.design import FamilyTerms, GroupTerms
from deltapes.fitting.linear.fit import Features, penalties
from deltapes.fitting.linear.noise import Variances
from deltapes.molecule.geometry import atom_pairs, pair_permutation
from deltapes.molecule.symmetry import orbits
from deltapes.terms.groups.contacts import POWERS
from deltapes.terms.groups.topology import LARGEST, NEAR, Kind


def pair_terms(
    kind: Kind, degrees: Sequence[int], samples: Array, morse_range: float
) -> GroupTerms:
    """Return the invariant sums of the monomials that touch every atom of a group.

    A monomial on fewer atoms belongs to a smaller group, so none is counted twice.

    Parameters
    ----------
    degrees : those on four atoms, of ordinary groups and then of any far ones. Three atoms have two
        more and a pair four, as their terms are so few
    samples : (groups, size, 3), which centre and scale the variables
    """
    symmetry = np.array([pair_permutation(order) for order in kind.symmetry])
    weights = np.ones(len(samples))
    variables = Variables.from_frames(orbits(symmetry), samples, weights, Morse(morse_range))
    size = len(kind.labels)
    degree = degrees[-1 if max(kind.hops) > NEAR else 0] + 2 * (LARGEST - size)
    return GroupTerms(kind, _touching_basis(atom_pairs(size), symmetry, degree), variables)


def pair_features(terms: FamilyTerms) -> Features:
    """Return the columns with their prior. The offsets are all but free, and have no ridge."""
    powers = np.arange(terms.cuts[-1] - terms.cuts[-2]) % POWERS
    degrees = np.concatenate([*(group.basis.degrees for group in terms.groups), powers])
    # Each kind has its own variance, which changes with the degree. Contacts are the last kind.
    kinds = np.repeat(np.arange(len(terms.cuts)), np.diff([0, *terms.cuts]))
    of_kind = np.eye(len(terms.cuts))[kinds]
    general = np.vstack([_traits(group) for group in terms.groups])
    general = np.pad(general, [(0, len(powers)), (0, 0)])
    traits = np.column_stack(
        [general, of_kind, of_kind * (degrees[:, None] - 2) / 2, 2 * of_kind[:, -1]]
    )
    traits = np.pad(traits, [(0, terms.size - len(traits)), (1, 0)])
    traits[:, 0] = 3

    # A kind's terms share the labels' variance, and each degree has a fifth of the last one's.
    problem = terms.family.labels.problem(terms.design, terms.size)
    sample = problem.blocks_of(problem.sample(2000))
    squares = np.sum([np.square(block.design).mean(axis=1) for block in sample], axis=0)
    shares = 0.2**degrees / np.bincount(kinds)[kinds]
    base = np.full(terms.size, 3.0)
    base[: len(kinds)] = np.log(shares / np.maximum(squares[: len(kinds)], 1e-6))

    ridges = [penalties(group.basis.degrees) for group in terms.groups]
    ridges += [np.ones(len(powers)), np.zeros(terms.size - len(kinds))]
    return Features(terms.design, Variances(base, traits), np.concatenate(ridges))


def _traits(group: GroupTerms) -> Array:
    """Return (terms, traits): what tells the size of a coefficient in any kind of group."""
    kind, basis, variables = group
    powers = (basis.leaders[..., None] == np.arange(len(kind.hops))).sum(axis=1)
    by_hops = np.equal.outer(kind.hops, np.arange(1, NEAR + 2)) * 1.0
    return np.column_stack(
        [
            basis.degrees - 2,
            np.full(len(powers), len(kind.labels) - 2),
            gammaln(powers + 1).sum(axis=1),
            np.log(basis.sizes),
            powers @ np.log(variables.deviation / variables.mean / 0.05),
            powers @ by_hops,
            (powers > 0) @ by_hops,
        ]
    )


def _touching_basis(pairs: Indices, symmetry: Indices, degree: int) -> Basis:
    ends = list(map(set, pairs.tolist()))
    images = symmetry.tolist()
    leaders: dict[Product, int] = {}
    orbit: dict[Product, int] = {}
    for power in range(1, degree + 1):
        for monomial in combinations_with_replacement(range(len(pairs)), power):
            if len(set().union(*(ends[v] for v in monomial))) > pairs.max():
                leader = min(tuple(sorted(image[v] for v in monomial)) for image in images)
                orbit[monomial] = leaders.setdefault(leader, len(leaders))
    terms = np.arange(len(leaders))[:, None]
    return Basis(table(list(orbit), degree), np.array(list(orbit.values())), terms)
