import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from surfaces import Springs

import deltapes as dp
from deltapes.learning.clusters import WIDEST, Poses
from deltapes.units import HBAR, WAVENUMBER


def poses(monomers, count, least, most):
    return Poses(monomers, count, [(least, most, 1.0)], np.random.default_rng(0))


def test_monomers_are_slid_to_the_contact_that_was_drawn():
    pairs = poses([molecule("CH3OH"), molecule("H2O")], 50, 0.8, 0.8)
    assert pairs.cluster.contacts(pairs.positions()) == pytest.approx(0.8)


def test_a_monomer_is_displaced_by_the_width_of_its_ground_state():
    modes = dp.analysis.normal_modes(Springs(molecule("N2")))
    x = poses([modes, Atoms("Ne")], 4000, 1, 2).shaken()
    lengths = np.linalg.norm(x[:, 0] - x[:, 1], axis=1)
    # ψ has the variance ħ / μω, of which a frame takes a uniform share, up to WIDEST².
    variance = HBAR**2 / (7.0 * modes.frequencies[0] * WAVENUMBER)
    assert lengths.var() == pytest.approx(WIDEST**2 / 2 * variance, rel=0.08)


class Tether(dp.Potential):
    """Two atoms on a spring of 3 Å."""

    def compute(self, numbers, positions):
        lengths = np.linalg.norm(positions[:, 0] - positions[:, 1], axis=1)
        return (lengths - 3) ** 2, np.zeros(positions.shape)


def test_a_rigid_walk_gives_a_spring_half_kt():
    ends = poses([Atoms("Ar"), Atoms("Ar")], 3000, 0.7, 0.9).walked(Tether()).positions()
    energies, _ = Tether().compute(None, ends)
    assert energies.mean() == pytest.approx(units.kB * 350 / 2, rel=0.1)
