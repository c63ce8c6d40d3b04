"""The noise of the labels, against the formula in its module's docstring."""

import numpy as np
import pytest

from deltapes.fitting.linear.evidence import Bayes
from deltapes.fitting.linear.noise import Noise, Variances, heights_of
from deltapes.fitting.linear.problem import Problem

HEIGHTS = np.array([0.0, 0.1, 0.3, 0.6, 0.9])
ONES = np.ones(5)


def frames(count, terms=1):
    """Return a problem whose frames have an energy and one slope each."""
    return Problem(None, np.full(count, 2), terms, np.zeros(count, int))


def test_a_weight_divides_the_variance_and_heat_multiplies_it():
    weights = np.array([1, 4, 1, 0.5, 1])
    variances = Noise.of(2 * ONES, weights, HEIGHTS, 25.0).variances(frames(5))
    usual = (0.03 * 2) ** 2 / np.outer(weights, [1, 25])
    np.testing.assert_allclose(variances(np.zeros(5)), usual.ravel())
    growth = (1 + HEIGHTS[:, None] / 0.3) / 2
    np.testing.assert_allclose(variances(np.eye(5)[2]), (usual * growth**2).ravel())


def test_very_hot_frames_count_for_little_before_any_fit():
    noise = Noise.of(np.array([1, 1, 1, 1, 500]), ONES, np.array([0, 0.2, 0.3, 1, 500]), None)
    np.testing.assert_array_equal(noise.usual_weights[:4], 1)
    assert noise.spread == pytest.approx(1)


def test_one_energy_that_is_far_too_low_does_not_make_the_others_hot():
    energies = np.linspace(-70, -69, 41)
    np.testing.assert_allclose(heights_of(energies), energies + 70)
    assert heights_of(np.append(energies, -100)).max() < 2


def test_a_lowered_frame_has_the_noise_of_its_new_height():
    lowered = Noise.of(ONES, ONES, HEIGHTS, None).lowered(np.array([1, -5, 0, 0.5, 0.3]))
    heights = 0.3 * np.expm1(lowered.heat + lowered.middle)
    np.testing.assert_allclose(heights, [0, 0.9, 0.3, 0.1, 0.6], atol=1e-12)


@pytest.mark.parametrize(
    ("terms", "learned", "kept"), [(10, 1, 1), (5000, 1, 0.5), (5000, 3, 2.25), (5000, -1, -1)]
)
def test_a_large_fit_holds_back_the_growth_of_the_noise(terms, learned, kept):
    noise = Noise.of(*np.ones((3, 10_000)), None)
    bayes = Bayes(frames(10_000, terms), Variances.alike(terms), noise)
    theta = bayes.tempered(np.array([1.0, 1, 1, learned, 1, 1]), terms)
    assert theta.tolist() == [1, 1, 1, kept, 1, 1]
