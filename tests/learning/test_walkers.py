"""The walkers that test a surface stand for its ground state, also where Monte Carlo fails."""

import warnings

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from surfaces import Springs, labelled

import deltapes as dp
from deltapes.learning.sampling import sample_walkers
from deltapes.units import HBAR

STIFFNESS, LENGTH = 30.0, 0.74
HYDROGEN = Atoms("H2", [(0, 0, 0), (0, 0, LENGTH)])


class Cliff(dp.Potential):
    """A harmonic H2 that falls away beyond 1.05 Å."""

    molecule = dp.Molecule.from_atoms(HYDROGEN)

    def compute(self, numbers, positions):
        arms = positions[:, 0] - positions[:, 1]
        r = np.linalg.norm(arms, axis=1)
        beyond = np.maximum(r - 1.05, 0)
        pull = ((STIFFNESS * (r - LENGTH) - 2e4 * beyond) / r)[:, None] * arms
        energies = STIFFNESS / 2 * (r - LENGTH) ** 2 - 1e4 * beyond**2
        return energies, np.stack([-pull, pull], axis=1)


def test_beside_a_hole_the_walkers_have_the_width_of_the_ground_state():
    with pytest.raises(dp.DataError, match="has a hole"):
        dp.simulation.diffusion_monte_carlo(Cliff(), HYDROGEN, walkers=800, steps=500)
    walkers = sample_walkers(Cliff(), HYDROGEN, 400, np.inf, 1.0, 0)
    lengths = np.array([atoms.get_distance(0, 1) for atoms in walkers])
    # Walkers sample ψ, whose variance is ħ / √(k μ).
    assert lengths.std() == pytest.approx((HBAR / np.sqrt(STIFFNESS * 0.504)) ** 0.5, rel=0.12)
    assert Cliff().energy(walkers).min() >= 0


def test_under_a_low_ceiling_the_reported_error_is_that_of_the_whole_range(
    tmp_path, quick_sampling
):
    atoms = molecule("CH4")
    low, high = dp.PIP(3).fit(labelled("CH4", 100)), Springs(atoms, 1.3)
    with warnings.catch_warnings(record=True, action="always") as heard:
        run = dp.workflows.learn(atoms, low, high, tmp_path, max_energy=0.05, budget=10, degree=1)
    assert not [warning for warning in heard if "walkers" in str(warning.message)]
    walkers = dp.read_geometries(tmp_path / "high" / "walkers.traj")
    heights = low.energy(walkers) - low.energy(dp.analysis.minimize(low))
    assert len(walkers) == 30
    assert heights.min() < 0.015 < 0.04 < heights.max() < 0.051
    displaced = dp.workflows.sample_modes(low, 200, 0.05, seed=99)
    misses = run.model.energy(displaced) - high.energy(displaced)
    assert run.model.validation_.rmse == pytest.approx(np.sqrt(np.mean(misses**2)), rel=0.3)


def test_a_bias_takes_the_walkers_at_the_ranks_of_its_power():
    surface = Springs(HYDROGEN)
    even, leaning = (
        surface.energy(sample_walkers(surface, HYDROGEN, 100, np.inf, bias, 0)) for bias in (1, 2)
    )
    # Half of the ranks u² lie in the hottest quarter.
    assert np.mean(leaning > np.quantile(even, 0.75)) == pytest.approx(0.5, abs=0.02)
