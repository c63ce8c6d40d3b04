"""The terms of a many-body expansion, against their formulas written out slowly."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from scipy.spatial.distance import cdist
from surfaces import numerical_forces

import deltapes as dp
from deltapes.basis.monomials import all_orbits
from deltapes.basis.variables import Morse, Variables
from deltapes.core.potential import Surface
from deltapes.core.sums import Corrected
from deltapes.core.term import GUARDED
from deltapes.guard.policy import guard
from deltapes.molecule.clusters import Monomer
from deltapes.terms import subsets
from deltapes.terms.bodies import Body, Tail
from deltapes.terms.expansion import Expansion
from deltapes.terms.polynomial import Polynomial
from deltapes.terms.subsets import Subsets
from deltapes.terms.uncertainty import Uncertainty
from deltapes.units import BOHR, HARTREE, WAVENUMBER

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")


def random_polynomial(atoms, seed=0, floor=0.0, roughness=0.0):
    """Return a quadratic in the Morse variables of so many atoms, with five members."""
    rng = np.random.default_rng(seed)
    pairs = np.array(list(combinations(range(atoms), 2)))
    variables = Variables(pairs, Morse(2.0), np.zeros(len(pairs)), np.ones(len(pairs)))
    basis = all_orbits(np.empty((0, len(pairs)), int), 2)
    coefficients, *members = rng.normal(size=(6, len(basis)))
    uncertainty = Uncertainty(np.array(members), floor, 1.0, None, roughness)
    return Polynomial(basis, variables, coefficients, 0.0, uncertainty)


def side_by_side(*names, gap=3.0):
    cluster = Atoms()
    for place, name in enumerate(names):
        monomer = molecule(name)
        monomer.rotate(70 * place, (1, 2, 3))
        monomer.translate(gap * np.array([place % 2, 0.3 * place, place // 2]))
        cluster += monomer
    return cluster


def assert_forces_are_the_gradient(term, atoms):
    forces = Surface(term).energy_and_forces(atoms)[1]
    np.testing.assert_allclose(forces, numerical_forces(Surface(term), atoms, 1e-6), atol=1e-6)


@pytest.mark.parametrize("batch", [4, 1024])
def test_subsets_add_their_energies_and_forces(batch, monkeypatch):
    monkeypatch.setattr(subsets, "BATCH", batch)
    term, numbers = random_polynomial(3), np.ones(5, int)
    members = np.array(list(combinations(range(5), 3)))[:, ::-1].copy()
    x = np.random.default_rng(0).normal(size=(3, 5, 3))
    energies, forces = np.zeros(3), np.zeros(x.shape)
    for atoms in members:
        part = term.run(numbers[:3], x[:, atoms])
        energies += part.energies
        forces[:, atoms] += part.forces
    result = Subsets(term, members).run(numbers, x)
    np.testing.assert_allclose(result.energies, energies, rtol=1e-12)
    np.testing.assert_allclose(result.forces, forces, atol=1e-12)


def test_subsets_share_the_errors_of_their_coefficients_and_not_their_scatter():
    term, numbers = random_polynomial(3, floor=0.7), np.ones(5, int)
    members = np.array(list(combinations(range(5), 3)))
    x = np.random.default_rng(0).normal(size=(4, 5, 3))
    errors = [
        Subsets(replace(term, coefficients=member), members).energies(numbers, x)
        for member in term.uncertainty.members
    ]
    coherent = np.mean(np.square(errors), axis=0)
    summed = Subsets(term, members)
    np.testing.assert_allclose(np.square(summed.draws(numbers, x)).sum(axis=1), coherent)
    np.testing.assert_allclose(summed.variances(numbers, x), coherent + 10 * 0.7**2)


@pytest.mark.parametrize("copies", [1, 3])
def test_rough_draws_never_raise_a_subsets_own_variance(copies):
    term, numbers = random_polynomial(3, roughness=50.0), np.ones(3, int)
    x = np.random.default_rng(0).normal(size=(4, 3, 3))
    variances = term.variances(numbers, x)
    assert (np.square(term.draws(numbers, x)).sum(axis=1) > variances).all()
    summed = Subsets(term, np.tile(np.arange(3), (copies, 1)))
    np.testing.assert_allclose(summed.variances(numbers, x), copies**2 * variances)


def test_a_tail_follows_its_formula():
    atoms = side_by_side("H2O", "CO")
    strengths = np.random.default_rng(0).normal(0, np.reshape([1, 9, 99], (3, 1, 1)), (3, 4, 3))
    k1, k4, k6 = strengths
    first, second = (np.vstack([x, x.mean(axis=0)]) for x in np.split(atoms.positions, [3]))
    r = cdist(first, second)
    expected = k1 / (r**4 + 1.5**4) ** 0.25 - k4 / (r**4 + 1.5**4) - k6 / (r**6 + 3.0**6)
    assert Surface(Tail(strengths)).energy(atoms) == pytest.approx(expected.sum(), rel=1e-12)
    assert_forces_are_the_gradient(Tail(strengths), atoms)


def test_a_triple_is_switched_by_the_chance_that_it_holds_together():
    atoms, inner = side_by_side("H2", "H2O", "CO"), random_polynomial(7)
    body = Body(inner, np.repeat([0, 1, 2], [2, 3, 2]), np.tile([2.5, 5.5], (3, 1)))
    centroids = [x.mean(axis=0) for x in np.split(atoms.positions, [2, 5])]
    t = np.array([np.linalg.norm(a - b) - 2.5 for a, b in combinations(centroids, 2)]) / 3
    a, b, c = s = 1 - 10 * t**3 + 15 * t**4 - 6 * t**5
    assert ((s > 0.1) & (s < 0.99)).all()
    switch, x = a * b + a * c + b * c - 2 * a * b * c, atoms.positions[None]
    assert body.energies(atoms.numbers, x) == pytest.approx(
        switch * inner.energies(atoms.numbers, x)
    )
    assert body.variances(None, x) == pytest.approx(switch**2 * inner.variances(None, x))
    assert body.draws(None, x) == pytest.approx(switch * inner.draws(None, x))
    assert_forces_are_the_gradient(body, atoms)


def test_a_pair_is_clamped_to_its_data_and_repels_within_them():
    atoms = side_by_side("HF", "CO")
    frames = np.random.default_rng(0).normal(atoms.positions, 0.03, (20, 4, 3))
    bare = Body(random_polynomial(4, seed=1), np.array([0, 0, 1, 1]), np.array([[8.0, 9.0]]))
    body = guard(bare, [(dp.Molecule.from_atoms(atoms), frames)])
    values = bare.energies(atoms.numbers, frames)
    np.testing.assert_array_equal(body.energies(atoms.numbers, frames), values)

    atoms.positions[2:] -= [2.0, 0.5, 0]
    x, room = atoms.positions[None], 500 * WAVENUMBER
    (value,) = bare.energies(atoms.numbers, x)
    edge = np.clip(value, min(values.min(), 0) - room, max(values.max(), 0) + room)
    assert abs(value - edge) > room
    r = cdist(x[0, :2], x[0, 2:])
    reach = 0.9 * np.min([cdist(frame[:2], frame[2:]) for frame in frames], axis=0)
    charges = HARTREE * BOHR * np.outer(atoms.numbers[:2], atoms.numbers[2:])
    cores = np.sum(charges * np.maximum(1 - r / reach, 0) ** 3 / r)
    result = body.run(atoms.numbers, x)
    assert result.energies[0] == pytest.approx(edge + room * np.tanh((value - edge) / room) + cores)
    assert result.activity[0] == GUARDED and cores > 1
    assert_forces_are_the_gradient(body, atoms)


def test_the_orders_of_a_cluster_survive_a_change_of_atom_order():
    water, dimer = dp.pretrained("water"), side_by_side("H2O", "H2O")
    reordered = water.on(dimer).on(dimer[::-1])
    np.testing.assert_allclose(reordered.by_order(dimer), water.by_order(dimer), atol=1e-9)


def squared_errors(term, atoms):
    """Return the variance of a term's energy, and the sum of the squares of its draws."""
    x = atoms.positions[None]
    return np.array(
        [term.variances(atoms.numbers, x)[0], np.sum(term.draws(atoms.numbers, x) ** 2)]
    )


def test_what_a_correction_has_no_term_for_keeps_the_baselines_uncertainty():
    kinds = tuple(Monomer(dp.Molecule.from_atoms(molecule(name))) for name in ("HF", "CO"))

    def expansion(seed, *sets):
        terms = tuple(random_polynomial(2 * len(members), seed) for members in sets)
        return Expansion(kinds, sets, terms)

    atoms = side_by_side("HF", "HF", "CO")
    baseline = expansion(0, (0,), (1,), (0, 0), (0, 1), (1, 1), (0, 0, 1))
    pairs = expansion(1, (0,), (0, 0), (0, 1))
    once = Corrected(baseline, pairs, independent=False)
    expected = squared_errors(expansion(0, (1,), (0, 0, 1)), atoms) + squared_errors(pairs, atoms)
    np.testing.assert_allclose(squared_errors(once, atoms), expected)

    last = expansion(2, (0,), (0, 0), (0, 1), (0, 0, 1))
    expected = squared_errors(expansion(0, (1,)), atoms) + squared_errors(last, atoms)
    np.testing.assert_allclose(squared_errors(Corrected(once, last, False), atoms), expected)


def test_the_shipped_water_has_the_uncertainty_of_its_monomer_and_of_its_triples():
    water, monomer = dp.pretrained("water"), molecule("H2O")
    assert water.uncertainty(monomer) == pytest.approx(
        dp.pretrained("h2o-ccsdt").uncertainty(monomer)
    )
    trimer = side_by_side("H2O", "H2O", "H2O")
    baseline = water.baseline_.surface_.term
    parts = baseline.of_order(1), water.correction_.surface_.term, baseline.of_order(3)
    variances = [squared_errors(part, trimer)[0] for part in parts]
    assert min(variances) > 0
    assert water.uncertainty(trimer) ** 2 == pytest.approx(sum(variances))
