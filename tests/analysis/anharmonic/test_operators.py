"""Ladder matrices, cuts and the eigensolver, against dense matrices and published levels."""

from functools import reduce
from itertools import combinations, permutations, product
from math import comb, factorial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from deltapes.analysis.anharmonic.cuts import all_cuts
from deltapes.analysis.anharmonic.davidson import davidson, diagonalised
from deltapes.analysis.anharmonic.oscillators import Basis, angular_momentum, basis_size, polynomial

SIZE = 10
LOWER = np.diag(np.sqrt(np.arange(1, SIZE)), 1)
Q, SLOPE = (LOWER + LOWER.T) / 2**0.5, (LOWER - LOWER.T) / 2**0.5
COSTS = st.lists(st.integers(1, 2), min_size=3, max_size=3).map(np.array)


def dense(states, factors):
    """Return a product of (mode, matrix) factors, from each mode's own large matrices."""
    own = (
        reduce(np.matmul, [matrix for at, matrix in factors if at == mode], np.eye(SIZE))
        for mode in range(len(states.costs))
    )
    return np.prod([each[np.ix_(n, n)] for each, n in zip(own, states.quanta.T, strict=True)], 0)


@given(costs=COSTS, degree=st.integers(1, 4), seed=st.integers(0, 99))
def test_a_polynomial_in_normal_order_is_the_product_of_its_coordinates(costs, degree, seed):
    states, rng = Basis(costs, 5), np.random.default_rng(seed)
    tensor = rng.normal(size=[3] * degree)
    tensor = sum(map(tensor.transpose, permutations(range(degree))))
    expected = sum(
        tensor[modes] / factorial(degree) * dense(states, [(mode, Q) for mode in modes])
        for modes in product(range(3), repeat=degree)
    )
    assert len(states) == basis_size(costs, 5)
    np.testing.assert_allclose(
        states.matrix(polynomial(tensor), 5, 5).toarray(), expected, atol=1e-10
    )
    vector = rng.normal(size=len(states))
    dipole = states.apply_dipole([np.multiply.outer([1, -2, 0], tensor)], vector, 5)
    np.testing.assert_allclose(dipole, np.outer(expected @ vector, [1, -2, 0]), atol=1e-9)
    part = states.matrix(polynomial(tensor), 4, 2).toarray()
    np.testing.assert_allclose(part, expected[: states.within(4), : states.within(2)], atol=1e-10)


@given(costs=COSTS, seed=st.integers(0, 99))
def test_the_angular_momentum_is_a_coordinate_times_a_slope(costs, seed):
    states, weights = Basis(costs, 5), np.random.default_rng(seed).normal(size=(3, 3))
    np.fill_diagonal(weights, 0)
    expected = sum(weights[i, j] * dense(states, [(i, Q), (j, SLOPE)]) for i, j in np.ndindex(3, 3))
    np.testing.assert_allclose(
        states.matrix(angular_momentum(weights), 5, 5).toarray(), expected, atol=1e-10
    )


def operator(states, order, function):
    total, whole = np.zeros((2, len(states), len(states)))
    diagonal = np.zeros(len(states))
    for cut in all_cuts(states, order):
        for block in cut.matrix(function(cut.points())):
            block.add_product(np.eye(len(states)), total)
            block.add_whole(whole)
            block.add_diagonal(diagonal)
    np.testing.assert_allclose(whole, total, atol=1e-10)
    np.testing.assert_allclose(diagonal, total.diagonal(), atol=1e-10)
    return total


def test_a_symmetric_function_is_kept_in_blocks_and_gives_the_same_levels():
    states = Basis(np.ones(3, np.int64), 5)
    (cut,) = all_cuts(states, 3)

    def function(q):
        return q[:, 0] * q[:, 1] * q[:, 2] + q[:, 0] ** 2

    assert len(cut.matrix(function(cut.points()))) == 4
    expected = dense(states, [(0, Q), (1, Q), (2, Q)]) + dense(states, [(0, Q), (0, Q)])
    np.testing.assert_allclose(operator(states, 3, function), expected, atol=1e-10)
    values, vectors = diagonalised(expected, 20)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(expected)[:20], atol=1e-10)
    np.testing.assert_allclose(expected @ vectors, vectors * values, atol=1e-9)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(20), atol=1e-10)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_cuts_hold_exactly_the_terms_that_couple_so_many_modes(order):
    states = Basis(np.array([1, 2, 1, 1]), 4)
    terms = [modes for size in range(5) for modes in combinations(range(4), size)]
    weights = np.random.default_rng(0).normal(size=len(terms))

    def function(q):
        return sum(
            w * (q + q**2)[:, modes].prod(axis=1) for w, modes in zip(weights, terms, strict=True)
        )

    expected = sum(
        weight * dense(states, [(mode, Q + Q @ Q) for mode in modes])
        for weight, modes in zip(weights, terms, strict=True)
        if len(modes) <= order
    )
    assert len(all_cuts(states, order)) == comb(4, order)
    np.testing.assert_allclose(operator(states, order, function), expected, atol=1e-10)
    vectors = np.random.default_rng(1).normal(size=(len(states), 3))
    means = sum(
        cut.expectations(np.outer(function(cut.points()), [1, -2]), vectors)
        for cut in all_cuts(states, order)
    )
    np.testing.assert_allclose(means, np.outer(np.diag(vectors.T @ expected @ vectors), [1, -2]))


@pytest.mark.parametrize(
    ("modes", "function", "published"),
    [
        (1, lambda x: 0.1 * x**4, [0.559146327, 1.769502644]),
        (
            2,
            lambda x, y: 0.0125**0.5 * (x * y**2 - x**3 / 3),
            [0.99859477, 1.99007676, 1.99007676, 2.95624299],
        ),
    ],
    ids=["quartic", "Hénon–Heiles"],
)
def test_the_levels_of_model_oscillators(modes, function, published):
    states = Basis(np.ones(modes, int), 36 // modes)
    matrix = operator(states, modes, lambda q: function(*q.T)) + np.diag(states.spent + modes / 2)
    np.testing.assert_allclose(np.linalg.eigvalsh(matrix)[: len(published)], published, atol=2e-8)


def test_davidson_finds_the_lowest_eigenvalues():
    noise = np.random.default_rng(0).normal(0, 30, (900, 900))
    matrix = np.diag(np.repeat(np.arange(450.0) * 300, 2)) + noise + noise.T
    values, vectors, residuals = davidson(matrix.__matmul__, matrix.diagonal(), 9, 0.01)
    np.testing.assert_allclose(values, np.linalg.eigvalsh(matrix)[:9], atol=1e-5)
    np.testing.assert_allclose(vectors.T @ vectors, np.eye(9), atol=1e-9)
    assert residuals.max() <= 0.01
    guess = np.linalg.eigh(matrix[:100, :100]).eigenvectors[:, :9]
    guessed, _, _ = davidson(matrix.__matmul__, matrix.diagonal(), 9, 0.01, guess)
    np.testing.assert_allclose(guessed, values, atol=1e-5)


def test_a_large_cut_in_single_precision_gives_the_same_levels(monkeypatch):
    states = Basis(np.array([1, 2, 2]), 16)

    def levels():
        anharmonic = operator(states, 3, lambda q: 20 * q[:, 0] ** 4 + 90 * q.prod(axis=1))
        return np.linalg.eigvalsh(anharmonic + np.diag(states.quanta @ [600, 1600, 3500]))[:4]

    double = levels()
    monkeypatch.setattr("deltapes.analysis.anharmonic.cuts.LARGE", 0)
    assert 0 < abs(levels() - double).max() < 1e-4
