"""Both forms of the posterior, against the textbook's dense formulas."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import multivariate_normal
from surfaces import labelled

from deltapes.errors import DataError
from deltapes.fitting.linear.evidence import Bayes
from deltapes.fitting.linear.fit import Features, Labels, fit_linear
from deltapes.fitting.linear.noise import Noise, Variances
from deltapes.fitting.linear.posterior import Dual, Primal, determined
from deltapes.fitting.linear.problem import Problem

CASES = st.sampled_from([Dual, Primal]), st.integers(0, 1000), st.integers(1, 25)


def random_fit(seed, terms, frames=6):
    """Return a problem with frames of two widths, its A and b, and variances for both."""
    rng = np.random.default_rng(seed)
    widths = rng.choice([1, 3], frames)
    variances, noise = rng.lognormal(size=terms), rng.lognormal(-3, 1, widths.sum())
    design = rng.normal(size=(widths.sum(), terms))
    labels = design @ rng.normal(0, variances**0.5) + rng.normal(0, noise**0.5)

    def rows(part):
        places = (widths.cumsum() - widths)[part, None] + np.arange(widths[part[0]])
        return np.ascontiguousarray(design.T[:, places]), labels[places]

    return Problem(rows, widths, terms, 0 * widths), design, labels, variances, noise


def textbook(design, labels, variances, noise):
    covariance = np.linalg.inv(design.T / noise @ design + np.diag(1 / variances))
    return covariance @ (design.T @ (labels / noise)), covariance


@given(*CASES)
def test_the_posterior_is_the_textbooks(form, seed, terms):
    problem, design, labels, variances, noise = random_fit(seed, terms)
    fit = form(problem, variances, noise)
    mean, covariance = textbook(design, labels, variances, noise)
    whitened = design * np.sqrt(variances / noise[:, None])
    inverse = np.linalg.inv(np.eye(len(labels)) + whitened @ whitened.T)
    draws, (of_terms, of_rows) = fit.draws(64), (np.ones((terms, 1)), design[:, :1])
    columns = np.hstack([whitened @ of_terms, of_rows])
    for ours, theirs in [
        (fit.mean, mean),
        (fit.determined, 1 - covariance.diagonal() / variances),
        (fit.residuals, (labels - design @ mean) / noise**0.5),
        (fit.redundancies, inverse.diagonal()),
        (fit.log_determinant, -np.linalg.slogdet(inverse)[1]),
        (draws.T @ draws / 64, covariance),
        (fit.products(of_terms, of_rows), columns.T @ inverse @ columns),
    ]:
        np.testing.assert_allclose(ours, theirs, atol=1e-7)


@given(*CASES[1:])
def test_terms_that_come_in_parts_are_determined_as_when_together(seed, terms):
    problem, design, labels, variances, noise = random_fit(seed, terms + 1)

    def part(own):
        def rows(frames):
            columns, targets = problem.rows(frames)
            return columns[own], targets

        return replace(problem, rows=rows, terms=len(own)), variances[own]

    shares = determined(list(map(part, np.array_split(np.arange(terms + 1), 2))), noise)
    expected = 1 - textbook(design, labels, variances, noise)[1].diagonal() / variances
    np.testing.assert_allclose(np.concatenate(shares), expected, atol=1e-7)


@given(*CASES)
def test_a_frame_that_is_left_out_is_missed_as_by_a_fit_without_it(form, seed, terms):
    problem, design, labels, variances, noise = random_fit(seed, terms)
    misses, frames = form(problem, variances, noise).left_out()
    assert list(frames) == list(range(6))
    for frame in frames:
        own = np.repeat(frames == frame, problem.widths)
        mean, covariance = textbook(design[~own], labels[~own], variances, noise[~own])
        spreads = np.diag(design[own] @ covariance @ design[own].T)
        np.testing.assert_allclose(misses.errors[own], labels[own] - design[own] @ mean, atol=1e-6)
        np.testing.assert_allclose(misses.variances[own], spreads, atol=1e-6, rtol=1e-6)


@given(*CASES)
def test_unseen_rows_are_missed_as_in_the_textbook(form, seed, terms):
    problem, design, labels, variances, noise = random_fit(seed, terms)
    others, new_design, new_labels, _, _ = random_fit(seed + 1, terms)
    misses = form(problem, variances, noise).unseen(others)
    mean, covariance = textbook(design, labels, variances, noise)
    np.testing.assert_allclose(misses.errors, new_labels - new_design @ mean, atol=1e-6)
    spreads = np.diag(new_design @ covariance @ new_design.T)
    np.testing.assert_allclose(misses.variances, spreads, atol=1e-6)


def test_rounding_counts_as_noise_where_the_prior_dwarfs_it():
    """The variance of a frame that is left out must be that which the draws give a new one."""
    problem, design, _, variances, noise = random_fit(0, 30, frames=200)
    fit = Dual(problem, 1e13 * variances, noise)
    spreads, noises = fit.variances_of(fit.left_out()[0])
    assert np.median(noises / noise) > 100
    drawn = np.mean((fit.draws(64) @ design.T) ** 2, axis=0)
    assert np.median(spreads / drawn) == pytest.approx(1.1, abs=0.25)


def test_a_large_fit_gets_its_leverages_from_draws(monkeypatch):
    problem, _, _, variances, noise = random_fit(0, 8)
    exact = Primal(problem, variances, noise).redundancies
    monkeypatch.setattr("deltapes.fitting.linear.posterior.EXACT_FLOPS", 0)
    # With more draws than terms, their covariance is exact.
    np.testing.assert_allclose(Primal(problem, variances, noise).redundancies, exact, atol=1e-9)


def test_errors_are_widened_by_the_numbers_that_the_labels_have_settled():
    """Some forty rows all but settle the size of the coefficients and that of the noise."""
    problem, _, labels, _, _ = random_fit(1, 8, frames=20)
    noise = Noise.of(labels[problem.starts], np.ones(20), np.zeros(20), 1.0)
    bayes = Bayes(problem, Variances.alike(8), noise)
    expected = (problem.size + 2) / (problem.size - 2)
    fit, theta = bayes.fit(bayes.usual)
    assert bayes.optimism(fit, theta, np.zeros(0), 0) ** 2 == pytest.approx(expected, abs=0.01)
    # Had the choice of terms drawn half of the fit from the labels, four more would be settled.
    expected = (problem.size + 6) / (problem.size - 6)
    assert bayes.optimism(fit, theta, np.zeros(0), 0.5) ** 2 == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("terms", [10, 150])
def test_learning_finds_the_likeliest_prior_and_noise(terms):
    problem, design, labels, variances, _ = random_fit(0, terms, frames=30)
    prior = Variances(np.zeros(terms), np.column_stack([np.full(terms, 3.0), np.log(variances)]))
    heights = np.random.default_rng(0).uniform(0, 2, 30)
    bayes = Bayes(problem, prior, Noise.of(labels[problem.starts], np.ones(30), heights, None))

    def loss(theta):
        covariance = design * prior(theta[:2]) @ design.T + np.diag(bayes.rows(theta[2:]))
        return theta @ theta / 2 - multivariate_normal(cov=covariance).logpdf(labels)

    theta, value, _ = bayes.learn(None)
    assert loss(theta) < minimize(loss, bayes.usual).fun + 0.5 < loss(bayes.usual) - 10
    assert value == pytest.approx(len(labels) * np.log(2 * np.pi) / 2 - loss(theta), abs=0.5)


@pytest.mark.parametrize("settings", [{}, {"LONGEST_LEAP": 1.5, "SAMPLES": 400}])
def test_samples_of_theta_give_the_mean_and_the_spread_of_an_integral(settings, monkeypatch):
    """Three labels leave the noise and the prior wide open, and a grid can integrate over both.

    With long leaps, many trajectories go astray and must be rejected.
    """
    for name, value in settings.items():
        monkeypatch.setattr(f"deltapes.fitting.linear.evidence.{name}", value)
    rng = np.random.default_rng(0)
    design, labels = rng.normal(size=(3, 2)), np.array([1.0, -0.4, 2.0])
    problem = Problem(
        lambda at: (design.T[:, at, None], labels[at, None]), np.ones(3, int), 2, np.zeros(3, int)
    )
    noise = Noise(np.ones(3), np.zeros(3), 1.0, 0.0, share=1.0)
    bayes = Bayes(problem, Variances(np.zeros(2), np.full((2, 1), 2.0)), noise)

    weights, means, noises = [], [], []
    for first, second in product(np.linspace(-4, 4, 41), repeat=2):
        prior, scatter = np.exp(2 * first), np.exp(4 * second)
        covariance = prior * design @ design.T + scatter * np.eye(3)
        solved = np.linalg.solve(covariance, labels)
        squares = first**2 + second**2 + labels @ solved
        weights.append(np.exp(-squares / 2) / np.sqrt(np.linalg.det(covariance)))
        means.append(prior * design.T @ solved)
        noises.append(np.log(scatter))
    mean, centre = (np.average(each, axis=0, weights=weights) for each in (means, noises))
    width = np.sqrt(np.average((noises - centre) ** 2, weights=weights))

    fits = list(bayes.sampled_posteriors(bayes.fit(bayes.usual)[1]))
    sampled = np.log([fit.noise[0] for fit in fits])
    np.testing.assert_allclose(np.mean([fit.mean for fit in fits], axis=0), mean, atol=0.15)
    assert sampled.mean() == pytest.approx(centre, abs=0.4 * width)
    assert sampled.std() == pytest.approx(width, rel=0.3)


def test_a_plain_fit_that_the_memory_cannot_hold_is_refused(monkeypatch):
    labels = Labels.of([labelled()], np.ones(60), np.zeros(60), None)
    monkeypatch.setattr("deltapes.memory.available_memory", lambda: 0)
    with pytest.raises(DataError, match="10 terms needs"):
        fit_linear(Features(None, Variances.alike(10)), labels, ridge=0.0)
