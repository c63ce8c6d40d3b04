"""i-PI's ring polymer on a model has the potential energy that its beads give harmonic modes."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from ase import units

import deltapes as dp

pytest.importorskip("ipi")


def test_the_polymers_energy_is_that_of_quantum_oscillators():
    example = runpy.run_path(Path(__file__).parents[2] / "examples/ring_polymer/water.py")
    energies = example["potential_energies"](beads=16, samples=30)
    kT = units.kB * 300
    quanta = dp.analysis.frequencies(dp.pretrained("h2o-ccsdt"))[:, None] * dp.units.WAVENUMBER
    springs = 2 * 16 * kT * np.sin(np.pi * np.arange(16) / 16)
    harmonic = kT / 2 * np.sum(quanta**2 / (quanta**2 + springs**2))
    assert energies.mean() == pytest.approx(harmonic, rel=0.15)
    assert harmonic > 5 * 1.5 * kT
