import shutil
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms, units
from scipy.signal import lfilter
from surfaces import Springs, labelled

import deltapes as dp
from deltapes.simulation import diffusion_monte_carlo, monte_carlo, stepper
from deltapes.simulation.ground_state import standard_error

HF = Atoms("HF", [(0, 0, 0), (0.92, 0, 0)])
HBAR = units._hbar * units.J * units.s


class Bond(dp.Potential):
    molecule = dp.Molecule.from_atoms(HF)

    def __init__(self, morse, depth=6.0):
        self.morse, self.depth = morse, depth

    def compute(self, numbers, positions):
        vectors = positions[:, 1] - positions[:, 0]
        r = np.sqrt(np.einsum("fk,fk->f", vectors, vectors))
        decay = np.exp(-2.2 * (r - 0.92))
        strain, slope = (1 - decay, 2.2 * decay) if self.morse else (2.2 * (r - 0.92), 2.2)
        pull = (2 * self.depth * strain * slope / r)[:, None] * vectors
        return self.depth * strain**2 - 2700, np.stack([pull, -pull], axis=1)


@pytest.mark.parametrize(("morse", "hydrogen"), [(False, 1.008), (True, 2.014)])
def test_exact_zero_point_energies(morse, hydrogen):
    quantum = HBAR * 2.2 * np.sqrt(12 * (1 / hydrogen + 1 / HF.get_masses()[1]))
    exact = quantum / 2 - morse * quantum**2 / (16 * 6)
    state = diffusion_monte_carlo(
        Bond(morse), walkers=4000, steps=2500, timestep_au=5, masses={"H": hydrogen}
    )
    assert state.converged
    assert state.error < 0.005 * exact
    assert abs(state.zero_point_energy - exact) < 3 * state.error


def test_the_error_bar_of_a_correlated_series_is_honest():
    noise = np.random.default_rng(0).normal(size=(300, 3000))
    series = lfilter([1], [1, -0.95], noise)[:, 500:]
    stated = np.array([standard_error(each)[0] for each in series])
    assert np.sqrt(np.mean(stated**2)) == pytest.approx(series.mean(axis=1).std(), rel=0.15)


def test_an_interrupted_run_goes_on_exactly(tmp_path, monkeypatch):
    options = {"walkers": 50, "steps": 120, "snapshot_interval": 40}
    whole = diffusion_monte_carlo(Bond(True), **options)
    resample, calls = monte_carlo.resample, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 70:
            raise KeyboardInterrupt
        return resample(*arguments)

    monkeypatch.setattr(stepper, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(monte_carlo, "resample", interrupted)
    options["checkpoint"] = tmp_path / "walk.h5"
    with pytest.raises(KeyboardInterrupt):
        diffusion_monte_carlo(Bond(True), **options)
    resumed = diffusion_monte_carlo(Bond(True), **options)
    assert len(calls) == 121
    np.testing.assert_array_equal(resumed.energies, whole.energies)
    np.testing.assert_array_equal(resumed.snapshots, whole.snapshots)
    assert resumed.snapshots.shape == (3, 50, 2, 3)
    with pytest.raises(dp.DataError, match=r"timestep_au 10\.0, not 5"):
        diffusion_monte_carlo(Bond(True), timestep_au=5, **options)
    with pytest.raises(dp.DataError, match="another surface"):
        diffusion_monte_carlo(Bond(True, depth=5), **options)


def test_another_file_is_not_taken_for_a_checkpoint(tmp_path):
    labelled().write(path := tmp_path / "data.h5")
    with pytest.raises(dp.DataError, match="not a checkpoint"):
        diffusion_monte_carlo(Bond(True), checkpoint=path)
    assert len(dp.read(path)) == 60


def test_walkers_come_in_the_callers_order_and_a_short_run_says_so(tmp_path):
    state = diffusion_monte_carlo(Bond(False), HF[::-1], walkers=300, steps=30)
    assert state.walkers()[0].get_chemical_symbols() == ["F", "H"]
    heavy, light = state.snapshots[-1].std(axis=0).mean(axis=1)
    assert light > 2 * heavy
    assert "Too few steps" in str(state)
    assert len(state.plot(tmp_path / "dmc.png").axes[0].lines[0].get_xdata()) == 30


def test_a_hole_stops_the_run():
    class Leaky(Springs):
        def compute(self, numbers, positions):
            energies, forces = super().compute(numbers, positions)
            return np.where(energies > self.offset + 0.5, -5000, energies), forces

    with pytest.raises(dp.DataError, match="hole"):
        diffusion_monte_carlo(Leaky(HF), walkers=500, steps=200)


@pytest.mark.parametrize(
    ("version", "saved", "whole"),
    [(1, 0.2639404166942011, 0.24521125398165364), (2, 0.2639755508859528, 0.2452482165770708)],
)
def test_a_checkpoint_of_each_version_goes_on(version, saved, whole, tmp_path):
    """The files hold 50 steps and are never written again. The first has standard weights."""
    path = shutil.copy(Path(__file__).with_name(f"checkpoint-version-{version}.h5"), tmp_path)
    options = {"walkers": 20, "snapshot_interval": 25, "equilibration": 10, "checkpoint": path}
    state = diffusion_monte_carlo(Bond(True), steps=75, **options)
    assert state.energies[10:50].mean() == pytest.approx(saved, abs=1e-12)
    assert state.zero_point_energy == pytest.approx(whole, abs=1e-9)
    assert len(state.snapshots) == 3
