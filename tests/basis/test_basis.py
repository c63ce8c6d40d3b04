import itertools

import numpy as np
import pytest
from surfaces import labelled

from deltapes.basis.monomials import all_orbits, rows_of
from deltapes.basis.products import full_basis, in_products, product_basis
from deltapes.basis.variables import Morse, Variables
from deltapes.molecule.geometry import pair_permutation
from deltapes.molecule.molecule import Molecule
from deltapes.molecule.symmetry import parse
from deltapes.terms.polynomial import Polynomial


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


@pytest.mark.parametrize(("name", "degree"), [("H2", 9), ("H2O", 8), ("CH4", 5), ("CH3OH", 3)])
def test_orbit_sums_turn_into_products_exactly(name, degree):
    data = labelled(name, 20)
    shape = Molecule.from_frames(data.numbers, data.positions)
    variables = Variables.from_frames(shape.pair_classes, data.positions, np.ones(20), Morse(1.0))
    sums = all_orbits(shape.pair_symmetry, degree)
    coefficients = np.random.default_rng(0).normal(size=len(sums))
    of_sums = Polynomial(sums, variables, coefficients, 0.0)
    of_products = Polynomial(product_basis(sums), variables, in_products(sums, coefficients), 0.0)
    expected = of_sums.energies(data.numbers, data.positions)
    converted = of_products.energies(data.numbers, data.positions)
    np.testing.assert_allclose(converted, expected, rtol=1e-9)
