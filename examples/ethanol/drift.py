"""How well velocity Verlet keeps the energy: ``python drift.py [PICOSECONDS]``."""

import sys

import numpy as np
from ase import units
from ase.md import VelocityVerlet
from ase.md.velocitydistribution import Stationary, ZeroRotation, thermalize_momenta

import deltapes as dp

STEP = 0.25  # fs
WINDOW = 4000  # steps in the running mean: 1 ps


def total_energies(model, steps):
    """Return the total energy of each step from the minimum, with velocities at 1,000 K."""
    atoms = dp.analysis.minimize(model)
    rng = np.random.default_rng(0)
    thermalize_momenta(atoms, temperature_K=1000, exact_temperature=True, rng=rng)
    Stationary(atoms)
    ZeroRotation(atoms)
    dynamics = VelocityVerlet(atoms, STEP * units.fs)
    return np.array([atoms.get_total_energy() for _ in dynamics.irun(steps)])


def main(picoseconds=20.0):
    energies = total_energies(dp.pretrained("ethanol-ccsdt"), round(1000 * picoseconds / STEP))
    means = np.convolve(energies - energies[0], np.ones(WINDOW) / WINDOW, mode="valid")
    print(f"The mean over 1 ps ranges by {1000 * np.ptp(means):.3f} meV in {picoseconds:g} ps.")
    print(f"Single steps scatter by {1000 * energies.std():.3f} meV.")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
