"""The first-order shifts of bands, against the spectra of slightly different surfaces."""

import numpy as np
import pytest
from ase.build import molecule
from surfaces import Springs

import deltapes as dp
from deltapes.analysis.anharmonic.coordinates import Coordinates
from deltapes.analysis.anharmonic.shifts import quantum_shifts
from deltapes.units import WAVENUMBER


class Power(dp.Potential):
    """A small power of both bonds' stretches in water."""

    def __init__(self, length, power, size):
        self.length, self.power, self.size = length, power, size

    def compute(self, numbers, positions):
        oxygen = numbers.argmax()
        bonds = positions - positions[:, [oxygen]]
        r = np.where(numbers == 8, self.length, np.linalg.norm(bonds, axis=-1))
        stretch = r - self.length
        forces = -self.size * self.power * (stretch ** (self.power - 1) / r)[..., None] * bonds
        forces[:, oxygen] = -forces.sum(axis=1)
        return self.size * np.sum(stretch**self.power, axis=1), forces


@pytest.mark.parametrize(
    ("power", "size", "share"), [(1, 0.005, 0.2), (2, 0.02, 0.2), (3, 0.2, 0.07), (4, 1.0, 0.03)]
)
def test_they_foretell_how_a_change_of_each_order_moves_the_stretches(power, size, share):
    springs = Springs(molecule("H2O"))
    before = dp.analysis.spectrum(springs, molecule("H2O"), method="vpt2")
    change = Power(before.atoms.get_distance(0, 1), power, size)
    after = dp.analysis.spectrum(springs + change, molecule("H2O"), method="vpt2")
    coordinates = Coordinates(springs, before.atoms)
    shifts = quantum_shifts(coordinates, is_quartic=True)
    foretold = shifts(lambda x: change.compute(coordinates.numbers, x)[0][:, None])[:, 0]
    moved = after.fundamentals - before.fundamentals
    assert abs(moved).max() > 1
    # A slope or a curvature also moves the anharmonic constants, which is of higher order.
    assert foretold / WAVENUMBER == pytest.approx(moved, abs=share * abs(moved).max())
