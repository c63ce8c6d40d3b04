import numpy as np
import pytest
from ase.build import molecule

from deltapes.data import Dataset


@pytest.fixture
def water():
    """Five frames of water, with random labels at the size of real total energies."""
    random = np.random.default_rng(0)
    positions = molecule("H2O").positions + random.normal(0, 0.03, (5, 3, 3))
    energies = -4200 + random.random(5)
    return Dataset("OHH", positions, energies, random.normal(size=(5, 3, 3)))


@pytest.fixture
def file(tmp_path):
    """Write text to a file, byte for byte, and return its path."""

    def write(content, name="data.xyz"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


@pytest.fixture
def assert_same():
    def check(found, expected, tolerance=1e-7):
        np.testing.assert_array_equal(found.numbers, expected.numbers)
        np.testing.assert_array_equal(found.has_forces, expected.has_forces)
        for name in ["positions", "energies", "forces"][: 2 + expected.has_forces.any()]:
            np.testing.assert_allclose(
                getattr(found, name), getattr(expected, name), rtol=0, atol=tolerance
            )

    return check
