"""Corrections on few labels do no harm, and their error bars hold."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import deltapes as dp
from deltapes.fitting.pip.shrinking import shrunk

pytestmark = pytest.mark.filterwarnings(
    "ignore::deltapes.ExtrapolationWarning", "ignore:.*too few to be", "ignore:.*doubtful"
)
HIGH = dp.datasets.load("h3o-ccsdt")


@pytest.fixture(scope="module")
def dft():
    return dp.PIP(6).fit(dp.datasets.load("h3o-b3lyp"))


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def test_few_energies_are_no_worse_than_a_shift_and_know_their_error(dft):
    ratios, covered = [], []
    for count, seed in product([3, 4, 10], range(8)):
        test, train = HIGH.split(count, seed)
        model = dp.DeltaModel(dft, dp.PIP()).fit(train)
        shift = np.mean(train.energies - dft.energy(train))
        errors = model.energy(test) - test.energies
        ratios.append(rms(errors) / rms(dft.energy(test) + shift - test.energies))
        covered.append(np.mean(abs(errors) < 2 * model.uncertainty(test)))
    assert np.count_nonzero(np.array(ratios) > 1.1) <= 1
    assert 0.88 <= np.mean(covered) <= 0.99


def test_a_correction_is_drawn_toward_the_mean_of_its_labels_beyond_their_frames():
    few = HIGH[:6].replace(energies=HIGH.energies[:6] - HIGH.energies[:6].mean())
    fitted = replace(dp.PIP(4, guard=False).fit(few).polynomial_, offset=0.0)
    x = np.random.default_rng(0).normal(few.positions.repeat(30, axis=0), 0.1)
    before, after = (term.energies(few.numbers, x) for term in (fitted, shrunk(fitted, few)))
    assert rms(after) < rms(before)
    assert rms(after - before) < np.sqrt(fitted.variances(few.numbers, x).mean())


def results(dft, data, degree):
    """Return the fundamentals, the barrier and the splitting, and their error bars."""
    model = dp.DeltaModel(dft, dp.PIP(degree)).fit(data)
    bands = dp.analysis.spectrum(model, method="vpt2")
    tunnel = dp.analysis.tunnelling(model, method="instanton")
    values = [*bands.fundamentals, tunnel.barrier, tunnel.splitting]
    return values, [*bands.errors, tunnel.barrier_error, tunnel.error]


@pytest.mark.parametrize(("count", "degree"), [(10, 5), (30, 2)])
def test_error_bars_of_bands_barriers_and_splittings_hold(dft, count, degree):
    truth = results(dft, HIGH, 5)[0]
    draws = [results(dft, HIGH.split(count, seed)[1], degree) for seed in range(8)]
    values, bars = np.transpose(draws, (1, 0, 2))
    scores = abs(values - truth) / bars
    for own in scores[:, :6], scores[:, 6], scores[:, 7]:
        assert np.mean(own < 2) >= 7 / 8
        assert own.max() > 0.4, "the bars are needlessly wide"


def test_the_random_errors_of_a_fit_have_the_molecules_symmetry():
    term = dp.PIP(3).fit(HIGH[:20]).polynomial_
    draws = term.draws(HIGH.numbers, HIGH.positions[:5])
    swapped = term.draws(HIGH.numbers, HIGH.positions[:5, [0, 2, 3, 1]])
    np.testing.assert_allclose(swapped, draws, rtol=0, atol=1e-9)
    assert term.uncertainty.roughness > 0
