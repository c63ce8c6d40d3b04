import numpy as np
import pytest
from ase.units import Bohr, kcal, mol

from deltapes import DataError
from deltapes.data import read

KCAL = kcal / mol


@pytest.fixture
def npz(tmp_path):
    def write(**arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return tmp_path / "a.npz"

    return write


def sgdml(data):
    return {
        "z": data.numbers,
        "R": data.positions,
        "E": data.energies[:, None] / KCAL,
        "F": data.forces / KCAL,
    }


def test_sgdml_without_units_asks_for_them(water, npz, assert_same):
    with pytest.raises(DataError, match=r"a\.npz.*energy_unit="):
        read(npz(**sgdml(water)))
    assert_same(read(npz(**sgdml(water)), energy_unit="kcal/mol"), water)


def test_sgdml_with_units(water, npz, assert_same):
    arrays = sgdml(water)
    arrays["R"], arrays["F"] = arrays["R"] / Bohr, arrays["F"] * Bohr
    data = read(npz(**arrays, e_unit=b"kcal/mol", r_unit="Bohr", theory="MP2", E_min=0, F_max=1))
    assert_same(data, water)
    assert data.level == "MP2"


def test_sgdml_keeps_the_cell_vectors_in_columns(water, npz, assert_same):
    cell = np.array([[9.0, 0, 0], [2, 10, 0], [1, -2, 11]])
    arrays = sgdml(water) | {"R": water.positions + np.diag([0, 1, -1]) @ cell}
    assert_same(read(npz(**arrays, lattice=cell.T), energy_unit="kcal/mol", isolated=True), water)


def test_rmd17_takes_the_revised_labels(water, npz, assert_same):
    z, r, e, f = sgdml(water).values()
    old = {"old_energies": e + 1, "old_forces": -f, "old_indices": range(5)}
    assert_same(read(npz(**old, nuclear_charges=z, coords=r, energies=e, forces=f)), water)


def test_physnet_padding_and_charge(water, npz, assert_same):
    r, f = (np.pad(array, [(0, 0), (0, 2), (0, 0)]) for array in (water.positions, water.forces))
    path = npz(Z=[[8, 1, 1, 0, 0]] * 5, N=[3] * 5, Q=[1.0] * 5, R=r, E=water.energies, F=f)
    data = read(path, energy_unit="eV")
    assert_same(data, water)
    assert data.charge == 1


def test_single_precision_is_widened_before_units_are_converted(water, npz):
    arrays = {key: array.astype(np.float32) for key, array in sgdml(water).items()}
    data = read(npz(**arrays), energy_unit="kcal/mol")
    np.testing.assert_allclose(data.energies, arrays["E"].ravel().astype(float) * KCAL, rtol=1e-15)
    assert data.positions.dtype == data.forces.dtype == np.float64


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"E": np.ones(6)}, "5 geometries but 6 entries in E"),
        ({"F": np.ones((5, 2, 3))}, r"frame 0: F has shape \(2, 3\)"),
        ({"F": np.array([None] * 5)}, "pickled"),
        ({"z": [8, 1]}, "shape"),
        ({"lattice": np.eye(3)}, "periodic"),
        ({"Q": [0, 0, 1, 0, 0]}, "frame 2: its charge is 1"),
        ({"Q": 0.5}, "no integer"),
    ],
)
def test_faults(water, npz, change, message):
    with pytest.raises(DataError, match=rf"a\.npz: .*{message}"):
        read(npz(**sgdml(water) | change), energy_unit="eV")


def test_unknown_keys_are_listed(water, npz):
    with pytest.raises(DataError, match="keys found: where, z"):
        read(npz(where=water.positions, z=water.numbers))
