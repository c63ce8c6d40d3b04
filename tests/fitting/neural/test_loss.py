"""The training kernels against a slow, obvious network and finite differences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit
from surfaces import labelled

import deltapes as dp
from deltapes.backends.simd import aligned_zeros, as_lanes, tanh
from deltapes.basis.products import full_basis
from deltapes.basis.variables import Morse, Variables
from deltapes.fitting.neural.examples import Examples
from deltapes.fitting.neural.loss import loss_on
from deltapes.fitting.neural.training import adam, lbfgs, levenberg_marquardt
from deltapes.terms import layers

DEPTHS = [(5,), (6, 3), (4, 9, 2)]
FORCE_WEIGHT = 0.7


def problem(name, hidden, frames=21):
    """Return a loss on unevenly weighted frames, of which some lack forces, and some weights."""
    random = np.random.default_rng(0)
    data = labelled(name, frames)
    data = data.replace(forces=[f if random.random() < 0.55 else None for f in data.forces])
    molecule, weights = dp.Molecule.from_atoms(data.atoms(0)), random.uniform(0.5, 2, frames)
    basis = full_basis(molecule.pair_symmetry, 1 if name == "H2" else 2)
    variables = Variables.from_frames(molecule.pair_classes, data.positions, weights, Morse(1.0))
    examples = Examples.of(data, weights, basis, variables)
    plan = layers.make_plan([len(examples.means), *hidden, 1])
    loss = loss_on(plan, examples, FORCE_WEIGHT, np.arange(frames))
    return loss, examples, random.normal(0, 0.5, len(loss.sums))


def slow_residuals(plan, examples, weights):
    """Push the values and their slopes through the layers, as the chain rule says."""
    values, slopes = examples.inputs[:, :1], examples.inputs[:, 1:]
    for depth, matrix in enumerate(layers.matrices(plan, weights), 1):
        values, slopes = values @ matrix[:, 1:].T + matrix[:, 0], slopes @ matrix[:, 1:].T
        if depth < len(plan):
            values, slopes = np.tanh(values), slopes / np.cosh(values) ** 2
    on_slopes = examples.weights[:, None] * examples.has_slopes
    shares = [examples.weights / examples.weights.sum(), FORCE_WEIGHT * on_slopes / on_slopes.sum()]
    errors = np.hstack([values, slopes])[..., 0] - examples.labels
    return (np.sqrt(np.column_stack(shares)) * errors).ravel()


def differences(function, point, step=1e-6):
    moves = step * np.eye(len(point))
    return np.array([function(point + m) - function(point - m) for m in moves]) / (2 * step)


@njit
def _tanh_in_place(array):
    as_lanes(array)[0] = tanh(as_lanes(array)[0])


@given(st.lists(st.floats(-25, 25) | st.floats(allow_nan=False), min_size=8, max_size=8))
def test_tanh_is_right_to_the_last_bits(numbers):
    lanes = aligned_zeros(1)
    lanes[0] = numbers
    _tanh_in_place(lanes)
    np.testing.assert_allclose(lanes[0], np.tanh(numbers), rtol=2e-15, atol=1e-300)


@pytest.mark.parametrize("hidden", DEPTHS)
@pytest.mark.parametrize("name", ["H2", "NH3"])
def test_the_gradient_agrees_with_finite_differences(name, hidden):
    loss, examples, weights = problem(name, hidden)
    value, half_gradient = loss.with_gradient(weights)
    assert value == pytest.approx(np.sum(slow_residuals(loss.plan, examples, weights) ** 2), 1e-12)
    np.testing.assert_allclose(2 * half_gradient, differences(loss, weights), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("hidden", DEPTHS)
@pytest.mark.parametrize("name", ["H2", "NH3"])
def test_the_curvature_is_the_square_of_the_jacobian(name, hidden):
    loss, examples, weights = problem(name, hidden, frames=150)
    jacobian = differences(lambda w: slow_residuals(loss.plan, examples, w), weights)
    np.testing.assert_allclose(loss.curvature(weights), np.triu(jacobian @ jacobian.T), atol=1e-7)


def test_twice_the_residuals_give_twice_the_gradient():
    loss, _, weights = problem("NH3", (4,))
    _, half_gradient = loss.with_gradient(weights)
    _, doubled = loss.shifted(loss.residuals).with_gradient(weights)
    np.testing.assert_allclose(doubled, 2 * half_gradient)


def path_of(descent, loss, start, prior, steps):
    path = []

    def goes_on(weights, _):
        path.append(weights)
        return len(path) <= steps

    descent(loss, start, goes_on, prior)
    return path


@pytest.mark.parametrize("descent", [levenberg_marquardt, lbfgs])
def test_a_descent_ends_where_the_penalty_balances_the_loss(descent):
    loss, examples, start = problem("NH3", (1,))
    weights = path_of(descent, loss, start, prior=0.5, steps=500)[-1]
    labels = len(examples.weights) + examples.has_slopes.sum()
    value, half_gradient = loss.with_gradient(weights)
    decay = value / (labels * (0.5**2 + np.mean(weights**2)))
    assert np.abs(half_gradient + decay * weights).max() < 1e-3 * decay


def test_a_levenberg_marquardt_step_has_its_geodesic_acceleration():
    loss, examples, start = problem("NH3", (3,))

    def residuals(weights):
        return slow_residuals(loss.plan, examples, weights)

    r, jacobian = residuals(start), differences(residuals, start)
    expected = []
    for damping in r @ r / 3 * 2.0 ** np.arange(10):
        inverse = np.linalg.inv(jacobian @ jacobian.T + damping * np.eye(len(start)))
        velocity = -inverse @ jacobian @ r
        bend = 2 * (residuals(start + 0.1 * velocity) - r - 0.1 * velocity @ jacobian) / 0.1**2
        expected.append(start + velocity - inverse @ jacobian @ bend / 2)
    _, taken = path_of(levenberg_marquardt, loss, start, prior=1e9, steps=1)
    assert np.abs(np.array(expected) - taken).max(axis=1).min() < 1e-7


def test_adam_takes_the_textbook_steps():
    loss, _, start = problem("H2", (5,))
    steps, weights, first, second, path = 600, start, 0, 0, []
    for t in range(1, steps + 1):
        value, half = loss.with_gradient(weights)
        path.append((value, weights))
        first, second = 0.9 * first + 0.2 * half, 0.999 * second + 0.001 * (2 * half) ** 2
        rate = 1e-5 + (1e-3 - 1e-5) * (1 + np.cos(np.pi * (t - 1) / (steps - 1))) / 2
        weights = weights - rate * first / (1 - 0.9**t) / (np.sqrt(second / (1 - 0.999**t)) + 1e-8)
    outcome = adam(loss, start, steps, 1e-3)
    np.testing.assert_allclose(outcome.losses, [value for value, _ in path], rtol=1e-9)
    np.testing.assert_allclose(outcome.weights, min(path, key=lambda step: step[0])[1], rtol=1e-9)
