"""``fit_linear``, on features that are small enough to be solved by hand."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from ase.units import Bohr

import deltapes as dp
from deltapes.fitting.linear.audit import MixedZeros, Outliers
from deltapes.fitting.linear.fit import Features, Labels, first_theta, fit_linear, penalties
from deltapes.fitting.linear.noise import Variances

POWERS = np.arange(4)


def design(frames):
    """Return the powers of a bond's stretch, and their slopes. The bond lies along z."""
    stretches = frames.positions[:, 1, 2] - 1
    moves = frames.directions[:, :, 1, 2] - frames.directions[:, :, 0, 2]
    values = stretches ** POWERS[:, None]
    slopes = POWERS[:, None] * np.roll(values, 1, axis=0)
    return np.concatenate([values[..., None], slopes[..., None] * moves], axis=2)


FEATURES = Features(design, Variances.alike(4), penalties(POWERS))


def curve(frames, scale=1.0, errors=0.0, seed=0):
    """Return a cubic's labels, with a noise of 0.01 in the energies and 0.03 in the forces."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-0.3, 0.5, frames)
    energies = rng.normal(5 * x**2 - 4 * x**3, 0.01) + errors
    slopes = rng.normal(10 * x - 12 * x**2, 0.03)
    positions = np.multiply.outer(1 + x, [[0, 0, 0], [0, 0, 1]])
    forces = np.multiply.outer(slopes, [[0, 0, 1], [0, 0, -1]])
    return dp.Dataset("HF", positions, scale * energies, scale * forces)


def labels(data, weights=None, force_weight=None):
    weights = np.ones(len(data)) if weights is None else weights
    return Labels.of([data], weights, np.zeros(len(data)), force_weight)


def audited(data):
    return replace(labels(data), audited=True)


def test_a_plain_fit_is_a_weighted_ridge_regression():
    data = curve(12)
    weights = np.linspace(0.5, 3, 12)
    x = data.positions[:, 1, 2] - 1
    # Both atoms feel the force, and a slope is per bohr.
    scales = np.sqrt(np.append(weights, 7 * 2 * Bohr**2 * weights))
    values = x[:, None] ** POWERS
    rows = np.vstack([values, POWERS * values / x[:, None]]) * scales[:, None]
    targets = np.append(data.energies, -data.forces[:, 1, 2]) * scales
    ridges = 0.2 * np.array([0, 0.01, 0.1, 1]) * np.square(rows).sum(axis=0)
    expected = np.linalg.solve(rows.T @ rows + np.diag(ridges), rows.T @ targets)
    solution = fit_linear(FEATURES, labels(data, weights, 7.0), ridge=0.2)
    np.testing.assert_allclose(solution.coefficients, expected, rtol=1e-9)


@pytest.mark.parametrize("frames", [4, 100])
def test_a_learned_fit_is_the_same_in_any_unit_of_energy(frames):
    small, large = (fit_linear(FEATURES, labels(curve(frames, scale))) for scale in (1, 1000))
    np.testing.assert_allclose(large.coefficients, 1000 * small.coefficients, rtol=1e-4)
    assert large.noise.energy == pytest.approx(1000 * small.noise.energy, rel=1e-4)


def test_a_learned_fit_finds_the_coefficients_and_the_noise():
    solution = fit_linear(FEATURES, labels(curve(400)))
    np.testing.assert_allclose(solution.coefficients, [0, 0, 5, -4], atol=0.05)
    assert solution.noise.energy == pytest.approx(0.01, rel=0.1)
    assert solution.noise.slope == pytest.approx(0.03 * 2**0.5 * Bohr, rel=0.1)


@pytest.mark.parametrize(("frames", "wrong"), [(10, [4]), (60, [4, 31])])
def test_the_audit_names_wrong_frames_and_no_others(frames, wrong):
    fit_linear(FEATURES, audited(curve(frames)))
    errors = np.isin(np.arange(frames), wrong) * (-1.0) ** np.arange(frames)
    with pytest.raises(Outliers) as found:
        fit_linear(FEATURES, audited(curve(frames, errors=errors)))
    assert found.value.frames.tolist() == wrong


@pytest.mark.parametrize(
    ("first", "step"), [(25, partial(first_theta, rows=999)), (57, fit_linear)]
)
def test_a_second_zero_is_found_with_its_frames_and_its_size(first, step):
    """Many frames are found before the fit, and a few by its audit."""
    spoilt = audited(curve(60, errors=0.7 * (np.arange(60) >= first)))
    with pytest.raises(MixedZeros) as found:
        step(FEATURES, spoilt)
    is_higher = np.isin(np.arange(60), found.value.frames) == (found.value.shift > 0)
    assert np.flatnonzero(is_higher).tolist() == list(range(first, 60))
    assert abs(found.value.shift) == pytest.approx(0.7, abs=0.02)
