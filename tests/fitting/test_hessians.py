"""Fitting Hessians."""

import numpy as np
import pytest
from ase.build import molecule
from surfaces import Springs, labelled

import deltapes as dp
from deltapes.basis.implicit import ImplicitDesign
from deltapes.basis.valence import with_its_bonds_alone
from deltapes.fitting.linear.curvatures import with_implied_forces
from deltapes.fitting.linear.fit import Labels
from deltapes.fitting.valence.fit import first_pool
from deltapes.fitting.valence.polynomials import ValencePolynomials


def with_hessians(surface, frames, have=slice(None)):
    energies, forces = surface.energy_and_forces(list(frames))
    hessians = np.full((len(frames), *[forces[0].size] * 2), np.nan)
    hessians[have] = surface.hessian(list(frames))[have]
    positions = [atoms.positions for atoms in frames]
    return dp.Dataset(frames[0].numbers, positions, energies, forces, hessians=hessians)


@pytest.fixture(scope="module")
def water():
    baseline = dp.pretrained("h2o-ccsdt")
    truth = baseline + Springs(molecule("H2O"), 0.04)
    return baseline, truth, with_hessians(truth, [dp.analysis.minimize(baseline)])


@pytest.mark.parametrize("has_forces", [True, False])
def test_one_hessian_corrects_a_spectrum(water, has_forces):
    baseline, truth, data = water
    model = dp.DeltaModel(baseline, dp.PIP()).fit(data if has_forces else data.replace(forces=None))
    before, right, after = (dp.analysis.spectrum(each) for each in (baseline, truth, model))
    misses = abs(after.fundamentals - right.fundamentals)
    assert after.harmonic == pytest.approx(right.harmonic, abs=1)
    # What is left is the correction's own anharmonicity, which a Hessian does not show.
    assert misses.max() < abs(before.fundamentals - right.fundamentals).max() / 2


def test_a_plain_quadratic_has_exactly_the_hessian_that_it_was_given(water):
    _, _, data = water
    model = dp.PIP(2, ridge=0, guard=False).fit(data)
    np.testing.assert_allclose(model.hessian(data.atoms(0)), data.hessians[0], atol=2e-3)


@pytest.mark.parametrize("name", ["HCN", "NH3"])
def test_a_hessian_implies_its_gradient(name):
    atoms = molecule(name)
    springs = Springs(atoms)
    atoms.positions *= 1.03
    data = with_hessians(springs, [atoms])
    implied = with_implied_forces(data.replace(forces=None))
    np.testing.assert_allclose(implied.forces, data.forces, atol=1e-5)


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
def test_hessians_on_some_frames_lower_the_error_of_a_whole_fit():
    springs = Springs(molecule("H2CO"))
    train, test = labelled("H2CO", 56, spread=0.05).split(50)
    data = with_hessians(springs, list(train), have=slice(0, 6, 2))
    errors = [
        dp.PIP(4, check_labels=False).fit(each).evaluate(test).force_rmse
        for each in (data, data.replace(hessians=None))
    ]
    assert errors[0] < 0.8 * errors[1]


def test_the_design_that_is_never_formed_has_the_hessians_rows_too():
    frames = list(labelled("CH3OH", 4, spread=0.03))
    data = with_hessians(Springs(molecule("CH3OH")), frames, have=[1, 3])
    data = data.replace(forces=[None, *data.forces[1:]])
    labels = Labels.of([data], np.ones(4), np.zeros(4), None)
    polynomials = ValencePolynomials(
        with_its_bonds_alone(dp.Molecule.from_atoms(molecule("CH3OH"))), labels
    )
    sums = first_pool(polynomials, 3, 1.5)
    dense, _ = polynomials.bayes(sums, 1.5).problem.whole
    implicit = ImplicitDesign(sums, polynomials.linear_rows(1.5, np.arange(4)))
    rng = np.random.default_rng(0)
    of_terms, of_rows = rng.normal(size=len(sums)), rng.normal(size=labels.rows)
    dense = dense[: len(sums)]
    np.testing.assert_allclose(implicit.times(of_terms), of_terms @ dense, rtol=1e-6, atol=1e-5)
    np.testing.assert_allclose(implicit.transposed(of_rows), dense @ of_rows, rtol=1e-6, atol=1e-5)


def test_a_fitter_that_leaves_hessians_out_says_so():
    data = with_hessians(Springs(molecule("H2O")), list(labelled("H2O", 20)), have=[0])
    with pytest.warns(UserWarning, match="ForceField leaves out the Hessians"):
        dp.ForceField().fit(data)
