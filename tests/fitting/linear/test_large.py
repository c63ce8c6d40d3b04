"""The ways to fit many terms, each against the plain way."""

from dataclasses import replace

import numpy as np
import pytest
from ase.build import molecule
from scipy import sparse
from surfaces import labelled

import deltapes as dp
from deltapes.basis.monomials import some_of
from deltapes.fitting.linear import normal, posterior, tail
from deltapes.fitting.linear.climbing import climb, stepped
from deltapes.fitting.linear.fit import Features, fit_linear
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.linear.posterior import Dual, Primal
from deltapes.fitting.linear.sharing import Sharing
from deltapes.fitting.task import labels_of
from deltapes.fitting.valence.growth import Growth
from deltapes.fitting.valence.polynomials import ValencePolynomials


def growth_on(data):
    task, _ = dp.PIP()._checked_task(data, None, False).centred()
    return Growth(ValencePolynomials(task.molecule, labels_of(task)), 1.5, 4, np.arange(len(data)))


def usual(growth, sums):
    """Return a problem, and the usual variances of its terms and rows, with no shared means."""
    problem = growth.polynomials.labels.problem(
        growth.polynomials.features(sums, 1.5).design, len(sums)
    )
    theta = growth.bayes(sums).usual
    variances = np.append(10.0, growth.variances(sums, theta)[1:])
    return problem, variances, np.where(problem.is_slope, 1e-3, 1e-4)


@pytest.fixture(scope="module")
def growth():
    data = labelled("CH3OH", 40)
    forces = data.forces.copy()
    forces[::5] = np.nan
    return growth_on(data.replace(forces=forces))


@pytest.fixture
def with_tail(growth, monkeypatch):
    """A core of 60 terms with a tail of 240, and the dense fit of them all."""
    for name in "ROUGH_STEPS", "FINAL_STEPS":
        monkeypatch.setattr(tail, name, 1000)
    sums = growth.first(300)
    problem, variances, noise = usual(growth, sums)
    core, weak = some_of(sums, np.arange(60)), some_of(sums, np.arange(60, len(sums)))
    designs = growth.design(core), growth.design(weak)
    both = tail.Tail(Primal(*usual(growth, core)), *designs, variances[59:], np.ones(len(weak)))
    return both, Primal(problem, variances, noise)


def test_a_core_and_a_tail_give_the_dense_fit(growth, with_tail):
    both, dense = with_tail
    coefficients, uncertainty = both.solution(growth.polynomials.labels)
    assert np.abs((coefficients - dense.mean) / dense.variances**0.5).max() < 0.01
    assert uncertainty.members.shape[1] == len(coefficients)
    moments = both.moments()
    np.testing.assert_allclose(moments.residuals, dense.residuals, atol=0.01)
    assert moments.redundancies.sum() == pytest.approx(dense.redundancies.sum(), rel=0.2)
    assert moments.determined[60:].sum() == pytest.approx(dense.determined[60:].sum(), rel=0.4)


def test_frames_of_little_leverage_are_left_out_nearly_exactly(growth, monkeypatch):
    problem, variances, noise = usual(growth, growth.first(8))
    (errors, spreads), _ = Primal(problem, variances, noise).left_out()
    monkeypatch.setattr(posterior, "EXACT_FLOPS", 0)
    (rough, rough_spreads), _ = Primal(problem, variances, noise).left_out()
    assert 0.2 < np.mean(rough != errors) < 1
    assert np.linalg.norm(rough - errors) < 0.03 * np.linalg.norm(errors)
    np.testing.assert_allclose(rough_spreads, spreads, rtol=0.2, atol=1e-12)


def test_frames_are_left_out_of_a_core_as_by_a_new_fit(with_tail):
    both, _ = with_tail
    fit, held = both.fit, np.array([0, 3, 4])
    rows, misses_of, _ = both._without(held)
    kept = np.setdiff1d(np.arange(fit.problem.size), rows)
    design, labels = fit.problem.whole
    others = fit.problem[np.setdiff1d(np.arange(40), held)]
    mean = Primal(others, fit.variances, fit.noise[kept]).mean
    np.testing.assert_allclose(misses_of(labels), (labels - mean @ design)[rows], atol=1e-6)


@pytest.mark.parametrize("form", [Dual, Primal])
def test_probes_have_the_inverse_of_the_labels_covariance(growth, form):
    problem, variances, noise = usual(growth, growth.first(40))
    problem = problem[np.arange(4)]
    noise = noise[: problem.size]
    design, _ = problem.whole
    probes = form(problem, variances, noise).probes(200)
    inverse = np.linalg.inv(design.T * variances @ design + np.diag(noise))
    np.testing.assert_allclose(probes @ probes.T / 200, inverse, atol=1e-6 * inverse.max())


def test_a_large_dual_fit_agrees_with_the_exact_one(growth, monkeypatch):
    parts = usual(growth, growth.first(900))
    exact = Dual(*parts)
    determined = exact.determined
    monkeypatch.setattr(posterior, "EXACT_DUAL_FLOPS", 0)
    rough = Dual(*parts)
    np.testing.assert_allclose(rough.residuals, exact.residuals, atol=0.01)
    assert rough.determined.sum() == pytest.approx(determined.sum(), rel=0.05)


def test_normal_equations_by_atom_are_the_same(alkane):
    chain = alkane(5)
    # Unlike ends leave little symmetry, so that most terms are local.
    chain.numbers[[0, 1]] = 14
    data = labelled(chain, 6, spread=0.03)
    growth = growth_on(
        data.replace(forces=np.where(np.arange(6)[:, None, None], data.forces, np.nan))
    )
    problem, _, _ = usual(growth, growth.first(150))
    noise = np.repeat(np.arange(1.0, 7), problem.widths) * np.where(problem.is_slope, 3, 1)
    assert problem.terms_on_atoms is not None
    design, labels = problem.whole
    for each in problem, replace(problem, by_atom=None):
        matrix, moments = normal.normal_equations(each, noise)
        np.testing.assert_allclose(matrix, np.tril(design / noise @ design.T), atol=1e-6)
        np.testing.assert_allclose(moments, design @ (labels / noise), atol=1e-6)


def test_shared_means_are_a_covariance_between_alike_terms(growth):
    labels = growth.polynomials.labels
    sums = growth.first(12)
    design = growth.polynomials.features(sums, 1.5).design
    keys = np.array([np.arange(12) // 3, np.minimum(np.arange(12), 7)])
    sharing = Sharing.of(keys, np.zeros(12))
    bayes = labels.bayes(
        Features(design, sharing.prior(Variances.alike(12), sums.degrees), 1, sharing)
    )
    fit = bayes.posterior(bayes.usual)
    alike = (keys[0] == keys[0, :, None]) * 1.0 + np.outer(keys[1] == 7, keys[1] == 7)
    covariance = labels.noise.spread**2 * (np.eye(12) + alike)
    a, b = labels.problem(design, 12).whole
    expected = np.linalg.solve(a / fit.noise @ a.T + np.linalg.inv(covariance), a @ (b / fit.noise))
    np.testing.assert_allclose(sharing.folded(fit.mean), expected, rtol=1e-6, atol=1e-9)


def test_terms_are_alike_if_only_their_heavy_elements_differ():
    growth = growth_on(labelled(molecule("CH3CH2OH"), 5))
    likeness = growth.polynomials.likeness
    fine, coarse = likeness.keys(np.arange(8)[:, None], likeness.types)
    # The bonds are C–C, C–O, five of C–H, and O–H.
    assert sorted(np.unique(fine, return_counts=True)[1]) == [1, 1, 1, 5]
    assert sorted(np.unique(coarse, return_counts=True)[1]) == [2, 6]


def test_all_monomials_of_an_orbit_have_the_same_prior_and_keys(growth):
    sums = growth.first(300)
    polynomials = growth.polynomials
    traits = polynomials.traits_at(1.5)
    own = traits.variances(sums.monomials, sums.sizes[1 + sums.orbit])
    leading = traits.variances(sums.leaders, sums.sizes)
    assert abs(own.traits - leading.traits[1 + sums.orbit]).max() < 1e-12
    np.testing.assert_allclose(own.base, leading.base[1 + sums.orbit], atol=1e-12)
    likeness = polynomials.likeness
    keys = likeness.keys(sums.leaders, likeness.types)
    np.testing.assert_array_equal(
        likeness.keys(sums.monomials, likeness.types), keys[:, 1 + sums.orbit]
    )


def test_the_climb_reaches_the_top_that_newtons_steps_find(growth):
    bayes = growth.bayes(growth.first(200))
    dense, _ = bayes.holding(bayes.usual)
    thin = replace(dense, prior=Variances(dense.prior.base, sparse.csr_array(dense.prior.traits)))
    start = climb(thin, None, 0)
    top = dense.learn(None).value
    assert top - start.value > 100
    assert climb(thin, None, 60).value == pytest.approx(top, abs=0.02 * (top - start.value))
    assert climb(thin, stepped(thin, start.fit, thin.usual), 0).value > start.value + 20


def test_holding_traits_leaves_the_variances_alone(growth):
    features = growth.polynomials.features(growth.first(200), 1.5)
    bayes = growth.polynomials.labels.bayes(features)
    theta = np.random.default_rng(0).normal(0, 0.1, len(bayes.usual))
    held, free = bayes.holding(theta)
    np.testing.assert_allclose(
        held.posterior(theta[free]).variances, bayes.posterior(theta).variances
    )
    learned = fit_linear(features, growth.polynomials.labels, theta).theta
    np.testing.assert_array_equal(learned != theta, free)
