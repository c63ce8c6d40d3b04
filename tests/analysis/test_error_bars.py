"""An error bar of one known draw is how far the result moves when that draw is added."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pytest
from ase.build import molecule
from surfaces import Springs, flowing_charges

import deltapes as dp
from deltapes.analysis import spectrum, tunnelling
from deltapes.analysis.anharmonic.shifts import _cubature
from deltapes.core.dipole import Dipole
from deltapes.core.term import Term


@dataclass(frozen=True, eq=False)
class Unsure(Term):
    """A term whose one random error is another term."""

    term: Term
    error: Term

    def fill(self, numbers, positions, result):
        self.term.fill(numbers, positions, result)

    def draws(self, numbers, positions):
        return self.error.energies(numbers, positions)[:, None]


class UnsureCharges(Dipole):
    """A dipole that may be 1% larger."""

    def values(self, numbers, positions):
        return flowing_charges(numbers, positions)

    def draws(self, numbers, positions):
        return 0.01 * self.values(numbers, positions)[:, None]


def unsure_and_moved(name, stretched):
    """Return springs whose error is weak springs of other lengths, and the sum of the two."""
    model = Springs(molecule(name))
    error = Springs(molecule(name), offset=0.0, stiffness=1e-3)
    error.lengths = stretched * error.lengths
    surface = model._surface
    return replace(surface, term=Unsure(surface.term, error._surface.term)), model + error


@pytest.mark.parametrize("method", ["vpt2", "vci"])
def test_the_error_of_a_level(method):
    """The weak spring pulls on the bond, so both its curvature and its slope count."""
    unsure, moved = unsure_and_moved("HF", 0.7)
    ir, truth = (spectrum(model, masses=[160, 160], method=method) for model in (unsure, moved))
    for band, other in zip(ir.bands, truth.bands, strict=True):
        assert band.error == pytest.approx(abs(other.wavenumber - band.wavenumber), rel=0.03)


@pytest.mark.parametrize("modes", [1, 3])
@pytest.mark.parametrize("degree", [3, 5])
def test_the_mean_over_the_ground_state_has_its_moments(modes, degree):
    points, weights = _cubature(modes, is_cubic=degree == 3)
    moments = np.array([1, 0, 1 / 2, 0, 3 / 4, 0])
    for powers in product(range(degree + 1), repeat=modes):
        if sum(powers) <= degree:
            mean = weights @ np.prod(points**powers, axis=1)
            assert mean == pytest.approx(moments[list(powers)].prod(), abs=1e-12)


def test_error_bars_do_not_depend_on_how_the_molecule_lies():
    """That changes the signs that the eigensolver gives to the modes."""
    model = dp.pretrained("h2o-ccsdt")
    for method in "vpt2", "vci":
        upright = spectrum(model, method=method, quanta=8, up_to=1)
        for seed in range(4):
            atoms = upright.atoms.copy()
            atoms.euler_rotate(*np.random.default_rng(seed).uniform(0, 360, 3))
            turned = spectrum(model, atoms, method=method, quanta=8, up_to=1)
            assert turned.errors == pytest.approx(upright.errors, rel=1e-3)


def test_the_error_of_an_intensity():
    model = replace(Springs(molecule("HF"))._surface, dipoles=(UnsureCharges(),))
    fundamental = spectrum(model, masses=[2e4, 2e4], method="vpt2").bands[0]
    assert fundamental.intensity_error == pytest.approx(0.0201 * fundamental.intensity, rel=0.02)


def test_the_error_of_a_splitting_and_of_its_barrier(monkeypatch):
    """The estimate is of leading order in the action, so the barrier is high."""
    monkeypatch.setattr("deltapes.analysis.tunnel.instanton.FEW_BEADS", 48)
    unsure, moved = unsure_and_moved("NH3", 1.0)
    result, truth = (
        tunnelling(model, masses=[14000, 1000, 1000, 1000], method="instanton")
        for model in (unsure, moved)
    )
    assert result.barrier_error == pytest.approx(truth.barrier - result.barrier, rel=0.01)
    change = np.log(result.splitting / truth.splitting)
    assert result.error / result.splitting == pytest.approx(change, rel=0.05)


@pytest.mark.filterwarnings("ignore:the splitting is doubtful")
def test_the_error_of_a_variational_splitting_over_a_low_barrier(monkeypatch):
    """The error is V itself, and ``(1 + ε) V`` has 1 + ε times the levels of such heavier atoms.

    The action is below 3, where its change alone would give an error that is many times too small.
    """
    monkeypatch.setattr("deltapes.analysis.tunnel.splitting.BUDGETS", (13, 13))
    surface = dp.PIP(4, check_labels=False).fit(dp.datasets.load("h3o-b3lyp")[:100])._surface
    unsure = replace(surface, term=Unsure(surface.term, surface.term))
    masses = np.array([16.0 if number == 8 else 1.0 for number in surface.molecule.numbers])
    result = tunnelling(unsure, masses=masses, method="variational")
    moved = 1.01 * tunnelling(surface, masses=1.01 * masses, method="variational").splitting
    # Cuts through three modes leave out the rest of the error.
    assert result.error == pytest.approx((result.splitting - moved) / 0.01, rel=0.1)
