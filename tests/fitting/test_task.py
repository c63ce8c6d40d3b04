"""The weights that are set before a fit."""

import numpy as np
import pytest
from surfaces import labelled

import deltapes as dp
from deltapes.fitting.task import damping, merged
from deltapes.units import WAVENUMBER


def test_an_extreme_energy_is_damped_by_the_eighth_power():
    energies = -4200 + WAVENUMBER * np.array([0, 0, 0, 0, 0, 39_000, 80_000, -120_000])
    np.testing.assert_allclose(damping(energies, 3), [1, 1, 1, 1, 1, 1, 2.0**-8, 3.0**-8])
    assert (damping(energies, 2) == 1).all()


@pytest.mark.parametrize(("add", "weight"), [(True, 7), (False, 4)])
def test_the_first_copy_that_has_forces_stands_for_all(add, weight):
    data = labelled(frames=3)[[0, 1, 0, 2, 0]]
    data = data.replace(forces=[None, *data.forces[1:]])
    molecule = dp.Molecule.from_frames(data.numbers, data.positions)
    weights = merged(np.array([1.0, 5, 2, 3, 4]), data, molecule, add=add)
    assert weights.tolist() == [0, 5, weight, 3, 0]
