"""Both forms of the posterior, against the textbook's dense formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from deltapes.fitting.linear.evidence import Bayes
from deltapes.fitting.linear.held_out import left_out
from deltapes.fitting.linear.noise import Noise, Variances
from deltapes.fitting.linear.posterior import AmongRows, AmongTerms, determined
from deltapes.fitting.linear.problem import Problem

CASES = st.sampled_from([AmongRows, AmongTerms]), st.integers(0, 1000), st.integers(1, 25)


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

    return Problem(rows, widths, terms), design, labels, variances, noise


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

        return Problem(rows, problem.widths, len(own)), variances[own]

    shares = determined(list(map(part, np.array_split(np.arange(terms + 1), 2))), noise)
    expected = 1 - textbook(design, labels, variances, noise)[1].diagonal() / variances
    np.testing.assert_allclose(np.concatenate(shares), expected, atol=1e-7)


@given(*CASES)
def test_a_frame_that_is_left_out_is_missed_as_by_a_fit_without_it(form, seed, terms):
    problem, design, labels, variances, noise = random_fit(seed, terms)
    misses, frames = left_out(form(problem, variances, noise))
    assert list(frames) == list(range(6))
    for frame in frames:
        own = np.repeat(frames == frame, problem.widths)
        mean, covariance = textbook(design[~own], labels[~own], variances, noise[~own])
        spreads = np.diag(design[own] @ covariance @ design[own].T)
        np.testing.assert_allclose(misses.errors[own], labels[own] - design[own] @ mean, atol=1e-6)
        np.testing.assert_allclose(misses.variances[own], spreads, atol=1e-6, rtol=1e-6)


@pytest.mark.parametrize("terms", [10, 150])
def test_learning_finds_the_likeliest_prior_and_noise(terms):
    problem, design, labels, variances, _ = random_fit(0, terms, frames=30)
    prior = Variances(np.zeros(terms), np.column_stack([np.full(terms, 3.0), np.log(variances)]))
    heights = np.random.default_rng(0).uniform(0, 2, 30)
    bayes = Bayes(problem, prior, Noise.of(labels[problem.starts], np.ones(30), heights, None))

    def loss(theta):
        covariance = design * prior(theta[:2]) @ design.T + np.diag(bayes.rows(theta[2:]))
        return theta @ theta / 2 - multivariate_normal(cov=covariance).logpdf(labels)

    theta, value = bayes.learn(None)
    assert loss(theta) < minimize(loss, bayes.usual).fun + 0.5 < loss(bayes.usual) - 10
    assert value == pytest.approx(len(labels) * np.log(2 * np.pi) / 2 - loss(theta), abs=0.5)
