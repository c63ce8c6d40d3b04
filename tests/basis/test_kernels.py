from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st

import deltapes as dp
from deltapes.basis.design import design_matrix
from deltapes.basis.monomials import all_orbits, rows_of, some_of
from deltapes.basis.products import full_basis, leading_products
from deltapes.basis.program import EFFORT, compile_basis
from deltapes.basis.variables import Distance, Morse, Variables
from deltapes.core.potential import Surface
from deltapes.molecule.geometry import atom_pairs
from deltapes.molecule.symmetry import elements
from deltapes.terms.polynomial import Polynomial

#: A molecule, a degree, and the transform of its distances.
CASES = [
    ("H2", 9, Morse(1.1)),
    ("H2O", 1, Morse(1.1)),
    ("HCN", 5, Morse(np.array([0.6, 1.1, 2.5]))),  # Each pair has its own range.
    ("NH3", 3, Distance()),
    ("CH4", 5, Morse(1.1)),
    ("CH3CH2OH", 4, Morse(1.1)),
]


def random_polynomial(name, degree, frames, transform=None):
    atoms, rng = molecule(name), np.random.default_rng(1)
    found = dp.Molecule.from_atoms(atoms)
    positions = atoms.positions + rng.normal(0, 0.08, (max(frames, 30), len(atoms), 3))
    variables = Variables.from_frames(
        found.pair_classes, positions, np.ones(len(positions)), transform or Morse(1.1)
    )
    basis = full_basis(found.pair_symmetry, degree)
    coefficients = rng.normal(size=len(basis)) * 0.2**basis.degrees
    return Polynomial(basis, variables, coefficients, -3.0), found, positions[:frames]


def slow_terms(polynomial, positions):
    """The obvious twin of the kernels. It takes complex positions, for exact derivatives."""
    basis, variables = polynomial.basis, polynomial.variables
    first, second = atom_pairs(positions.shape[1]).T
    r = np.sqrt(((positions[:, first] - positions[:, second]) ** 2).sum(axis=-1))
    y = np.exp(-r / variables.transform.range) if variables.morse_range else r
    z = (y - variables.mean) / variables.deviation
    sums = np.zeros((basis.orbit.max() + 1, len(z)), dtype=z.dtype)
    for orbit, monomial in zip(basis.orbit, rows_of(basis.monomials), strict=True):
        sums[orbit] += z[:, monomial].prod(axis=1)
    return np.array([sums[list(term)].prod(axis=0) for term in rows_of(basis.terms)])


@pytest.mark.parametrize(("name", "degree", "transform"), CASES)
def test_every_kernel_agrees_with_the_slow_twin(name, degree, transform):
    polynomial, found, x = random_polynomial(name, degree, 11, transform)
    terms = slow_terms(polynomial, x)
    energies = polynomial.coefficients @ terms - 3.0
    nudged = x[:, None] + 1e-30j * np.eye(x[0].size).reshape(-1, *x[0].shape)
    slopes = polynomial.coefficients @ slow_terms(polynomial, nudged.reshape(-1, *x[0].shape))
    forces = -slopes.imag.reshape(x.shape) / 1e-30
    close = {"rtol": 1e-10, "atol": 1e-10}
    np.testing.assert_allclose(polynomial.term_values(x), terms, **close)
    directions = np.random.default_rng(0).normal(size=(len(x), 2, *x[0].shape))
    design = design_matrix(polynomial.basis, polynomial.variables, x, directions)
    along = slow_terms(polynomial, x + 1e-30j * directions[:, 1]).imag / 1e-30
    np.testing.assert_allclose(design[:, :, 2], along, rtol=1e-10, atol=1e-8)
    for part in (slice(None), slice(3, 4)):
        ours = Surface(polynomial).compute(found.numbers, x[part])
        np.testing.assert_allclose(ours[0], energies[part], **close)
        np.testing.assert_allclose(ours[1], forces[part], **close)
        np.testing.assert_allclose(
            polynomial.energies(found.numbers, x[part]), energies[part], **close
        )


@pytest.mark.parametrize(("name", "degree", "transform"), CASES)
def test_hessian_agrees_with_differences_of_the_forces(name, degree, transform):
    polynomial, found, x = random_polynomial(name, degree, 11, transform)
    numerical = dp.Term.hessians(polynomial, found.numbers, x)
    analytic = polynomial.hessians(found.numbers, x)
    assert np.abs(analytic - numerical).max() < 1e-6 * np.abs(numerical).max()


@given(st.integers(0, 2**16))
def test_products_lead_with_the_monomials_of_the_selected_sums(seed):
    found, rng = dp.Molecule.from_atoms(molecule("CH4")), np.random.default_rng(seed)
    sums = all_orbits(found.pair_symmetry, 5)
    sums = some_of(sums, rng.choice(len(sums), 20, replace=False))
    products = leading_products(sums, elements(found.pair_symmetry))
    members = rows_of(products.monomials)
    for term, leader, size in zip(
        rows_of(products.terms), rows_of(sums.leaders), products.sizes, strict=True
    ):
        factors = [[members[m] for m in np.flatnonzero(products.orbit == each)] for each in term]
        expanded = [tuple(sorted(sum(each, ()))) for each in product(*factors)]
        assert (min(expanded), len(expanded)) == (leader, size)
    assert rows_of(products.leaders) == rows_of(sums.leaders)
    assert len(products.monomials) < len(sums.monomials)


@given(st.integers(0, 2**16), st.sampled_from([0, 500, EFFORT]))
def test_any_selected_sums_are_factored_exactly(seed, effort):
    found, rng = dp.Molecule.from_atoms(molecule("CH4")), np.random.default_rng(seed)
    polynomial, _, x = random_polynomial("CH4", 1, frames=1)
    sums = all_orbits(found.pair_symmetry, 6)
    sums = some_of(sums, rng.choice(len(sums), rng.integers(1, 300), replace=False))
    program, products = compile_basis(sums, polynomial.variables, effort)
    nodes = np.zeros(program.size)
    nodes[: 1 + len(polynomial.variables)] = [1, *polynomial.variables(x)[0]]
    for target, a, b in program.steps:
        nodes[target] += nodes[a] * nodes[b]
    values = np.bincount(products[:, 0], nodes[products[:, 1]] * nodes[products[:, 2]])
    expected = slow_terms(replace(polynomial, basis=sums), x)[:, 0]
    np.testing.assert_allclose(values, expected, rtol=1e-10, atol=1e-10)


def test_a_search_shortens_the_program(ethanol):
    polynomial = ethanol.baseline_.polynomial_
    (plain, all_products), (short, products) = (
        compile_basis(polynomial.basis, polynomial.variables, effort) for effort in (0, EFFORT)
    )
    assert short.size < 0.7 * plain.size and len(products) < 0.8 * len(all_products)


@given(st.permutations(range(1, 5)), st.integers(0, 2**16))
def test_invariance_under_permutation_rotation_and_translation(hydrogens, seed):
    polynomial, found, x = random_polynomial("CH4", 4, frames=2)
    rng, order = np.random.default_rng(seed), [0, *hydrogens]
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    energies, forces = Surface(polynomial).compute(found.numbers, x)
    moved = Surface(polynomial).compute(found.numbers, x[:, order] @ turn + rng.normal(size=3))
    np.testing.assert_allclose(moved[0], energies, atol=1e-10)
    np.testing.assert_allclose(moved[1], forces[:, order] @ turn, atol=1e-9)


def test_like_pairs_share_a_zero_mean_and_a_unit_deviation():
    polynomial, found, x = random_polynomial("CH4", 1, frames=30)
    z = polynomial.variables(x)
    for pairs in (found.pair_classes == 0, found.pair_classes == 1):
        assert (z[:, pairs].mean(), z[:, pairs].std()) == pytest.approx((0, 1), abs=1e-12)


def test_a_polynomial_of_zeros_is_its_offset():
    polynomial, found, x = random_polynomial("CH4", 5, frames=3)
    flat = replace(polynomial, coefficients=0 * polynomial.coefficients)
    for frames in x, x[:1], x[:0]:
        energies, forces = Surface(flat).compute(found.numbers, frames)
        assert (energies == -3.0).all() and not forces.any()


def test_threads_change_nothing(monkeypatch):
    polynomial, found, x = random_polynomial("CH4", 3, frames=3001)
    results = []
    for threads in "13":
        monkeypatch.setenv("DELTAPES_NUM_THREADS", threads)
        results.append(Surface(polynomial).compute(found.numbers, x))
    np.testing.assert_array_equal(results[0][0], results[1][0])
    np.testing.assert_array_equal(results[0][1], results[1][1])


def test_the_vector_exponential_holds_at_any_distance():
    polynomial, found, _ = random_polynomial("H2", 2, frames=1)
    x = np.zeros((40, 2, 3))
    x[:, 1, 0] = np.geomspace(1e-3, 1e9, 40)
    expected = polynomial.coefficients @ slow_terms(polynomial, x) - 3.0
    np.testing.assert_allclose(polynomial.energies(found.numbers, x), expected, rtol=1e-13)
