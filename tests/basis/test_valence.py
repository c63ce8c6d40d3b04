"""Valence variables, their symmetry and their kernels, against ASE and finite differences."""

from functools import cache
from itertools import combinations_with_replacement

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import deltapes as dp
from deltapes.basis.design import design_matrix, term_values
from deltapes.basis.implicit import ImplicitDesign, LinearRows
from deltapes.basis.monomials import apart_from, joined, some_of, sums_of_runs
from deltapes.basis.search import best_leaders
from deltapes.basis.valence import Kind, Valence, with_its_bonds_alone
from deltapes.molecule.symmetry import elements
from deltapes.terms.polynomial import Polynomial

#: A rotor, a straight chain, a flat ring, a flat centre, an inverting one, and a ring of three.
NAMES = "CH3CH2OH", "2-butyne", "C4H4O", "BF3", "H3CNH2", "CH2OCH2"


@cache
def described(name):
    atoms = molecule(name)
    frames = np.random.default_rng(0).normal(atoms.positions, 0.08, (20, len(atoms), 3))
    valence = Valence(with_its_bonds_alone(dp.Molecule.from_atoms(atoms)), frames)
    return atoms, valence, valence.variables(1.5, np.ones(20))


@cache
def random_polynomial(name):
    atoms, valence, variables = described(name)
    rng = np.random.default_rng(0)
    leaders = best_leaders(valence.action, lambda rows, _: rng.random(len(rows)), [60] * 5, 300)
    sums = valence.action.sums(leaders)
    coefficients = rng.normal(size=len(sums)) / 3.0**sums.degrees
    return atoms, Polynomial(sums, variables, coefficients, 0.0)


def test_variables_are_listed_like_another_fits_whatever_contacts_the_frames_show():
    _, valence, variables = described("CH3CH2OH")
    swollen = 1.3 * valence.positions
    assert Valence(valence.molecule, swollen).listed != valence.listed
    assert Valence(valence.molecule, swollen, like=variables).listed == valence.listed


def test_the_variables_are_the_angles_and_torsions_of_ase():
    _, valence, variables = described("CH3CH2OH")
    atoms = Atoms(valence.molecule.numbers, valence.positions[3])
    values = variables(atoms.positions[None])[0] * variables.deviation + variables.mean
    assert np.bincount(valence.kinds)[[0, 1, 3, 4, 5]].tolist() == [8, 15, 13, 12, 12]
    for (kind, members), value in zip(valence.listed, values, strict=True):
        if kind < Kind.ANGLE:
            expected = np.exp(-atoms.get_distance(*members) / [0.6, 1.5, 0.5][kind])
        elif kind == Kind.ANGLE:
            expected = np.cos(np.radians(atoms.get_angle(*members)))
        else:
            sines = np.sin(np.radians(atoms.get_angles([members[:3], members[1:]]))).prod()
            wave = np.cos if kind == Kind.COSINE else np.sin
            expected = sines * wave(np.radians(atoms.get_dihedral(*members)))
        assert value == pytest.approx(expected, abs=1e-12)


@given(st.sampled_from(NAMES), st.integers(0, 1000))
def test_a_polynomial_is_the_same_under_its_symmetry_and_in_a_mirror(name, seed):
    atoms, polynomial = random_polynomial(name)
    rng = np.random.default_rng(seed)
    x = rng.normal(atoms.positions, 0.1)
    order = rng.choice(elements(described(name)[1].molecule.symmetry))
    images = np.array([x, x[order], -x, x @ Rotation.random(rng=rng).as_matrix() + 1])
    energies = polynomial.energies(atoms.numbers, images)
    np.testing.assert_allclose(energies, energies[0], rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("name", ["BF3", "H3CNH2"])
def test_the_orbit_sums_span_all_that_is_invariant(name):
    """The slow way averages each monomial over the permuted and the mirrored geometries."""
    atoms, valence, variables = described(name)
    count = len(valence.kinds)
    x = np.random.default_rng(1).normal(atoms.positions, 0.3, (600, len(atoms), 3))
    group = elements(valence.molecule.symmetry)
    z = np.array([variables(sign * x[:, order]) for order in group for sign in (1, -1)])
    couples = np.array(list(combinations_with_replacement(range(count), 2)))
    averages = z[:, :, couples].prod(axis=3).mean(axis=0)
    leaders, _, invariant = valence.action.orbits(couples)
    sums = valence.action.sums(np.vstack([[-1, -1], leaders[invariant]]))
    values = term_values(sums, variables, x)[1:].T
    assert np.abs(values).max(axis=0).min() > 0.01
    for own, other in (values, averages), (averages, values):
        fitted = own @ np.linalg.lstsq(own, other, rcond=1e-13)[0]
        np.testing.assert_allclose(fitted, other, atol=1e-6)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("spread", [0, 0.1])
def test_forces_and_hessians_are_derivatives_also_where_it_is_straight_or_flat(name, spread):
    atoms, polynomial = random_polynomial(name)
    x = np.random.default_rng(0).normal(atoms.positions, spread)
    moves = 1e-5 * np.eye(x.size).reshape(-1, *x.shape)
    up, down = (polynomial.run(atoms.numbers, x + sign * moves) for sign in (1, -1))
    (forces,) = polynomial.run(atoms.numbers, x[None]).forces
    (hessian,) = polynomial.hessians(atoms.numbers, x[None])
    for exact, differences in [
        (forces.ravel(), down.energies - up.energies),
        (hessian, (down.forces - up.forces).reshape(x.size, -1)),
    ]:
        np.testing.assert_allclose(exact, differences / 2e-5, atol=1e-6 * np.abs(exact).max())


@given(st.sampled_from(NAMES), st.lists(st.sampled_from([1, 4]), min_size=1, max_size=20))
def test_the_implicit_design_multiplies_as_the_matrix_does(name, widths):
    atoms, polynomial = random_polynomial(name)
    sums, variables = polynomial.basis, polynomial.variables
    rng = np.random.default_rng(0)
    x = rng.normal(atoms.positions, 0.1, (len(widths), len(atoms), 3))
    directions = rng.normal(size=(len(widths), 3, len(atoms), 3))
    is_row = np.arange(4) < np.array(widths)[:, None]
    singles = sums_of_runs(np.arange(len(variables))[:, None], np.ones(len(variables), int))
    matrix, linear = (
        design_matrix(b, variables, x, directions)[:, is_row] for b in (sums, singles)
    )
    implicit = ImplicitDesign(sums, LinearRows.of(linear[1:], np.array(widths)))
    coefficients, factors = rng.normal(size=len(sums)), rng.normal(size=sum(widths))
    np.testing.assert_allclose(implicit.times(coefficients), coefficients @ matrix, rtol=1e-9)
    np.testing.assert_allclose(implicit.transposed(factors), matrix @ factors, atol=1e-7)


def test_bases_are_joined_and_parted():
    sums = random_polynomial("H3CNH2")[1].basis
    low, high = some_of(sums, np.arange(100)), some_of(sums, np.arange(70, len(sums)))
    np.testing.assert_array_equal(joined(low, apart_from(high, low)).monomials, sums.monomials)
    assert len(apart_from(low, sums)) == 1
