import itertools

import numpy as np
import pytest

from deltapes.basis.monomials import full_basis, rows_of
from deltapes.molecule.geometry import pair_permutation
from deltapes.molecule.symmetry import parse


def pair_group(blocks):
    numbers = np.repeat(np.arange(len(blocks)), blocks) + 1
    images = [pair_permutation(generator) for generator in parse("full", numbers)]
    return np.array(images, dtype=int).reshape(-1, len(numbers) * (len(numbers) - 1) // 2)


@pytest.mark.parametrize(
    ("blocks", "degree", "terms"),
    [
        ((3, 2, 1, 1, 1, 1), 2, 208),
        ((3, 2, 1, 1, 1, 1), 3, 1898),
        ((3, 2, 1, 1, 1, 1), 4, 14752),
        ((4, 1), 7, 1101),
        ((3, 1), 7, 348),
        ((5, 2), 5, 772),
        ((1, 1, 1), 4, 35),
        ((2,), 10, 11),
    ],
)
def test_counts_are_those_of_msa(blocks, degree, terms):
    assert len(full_basis(pair_group(blocks), degree)) == terms


def test_span_is_that_of_the_orbit_sums():
    basis = full_basis(pair_group((3, 1)), 4)
    y = np.random.default_rng(0).uniform(0.5, 1.5, (400, 6))
    sums = np.zeros((basis.orbit.max() + 1, len(y)))
    for orbit, monomial in zip(basis.orbit, rows_of(basis.monomials), strict=True):
        sums[orbit] += y[:, monomial].prod(axis=1)
    ours = np.array([sums[list(term)].prod(axis=0) for term in rows_of(basis.terms)])
    elements = [pair_permutation(np.array([*p, 3])) for p in itertools.permutations(range(3))]
    symmetrised = [
        sum(y[:, element[list(monomial)]].prod(axis=1) for element in elements)
        for degree in range(5)
        for monomial in itertools.combinations_with_replacement(range(6), degree)
    ]
    rank = np.linalg.matrix_rank
    assert rank(ours) == len(basis) == rank(symmetrised) == rank([*ours, *symmetrised])
