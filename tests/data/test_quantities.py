"""Every quantity of the table is checked, reordered, turned, subtracted and stored alike.

The labels here are those of springs between the atoms, so each can be computed afresh for frames
that have been reordered or turned.
"""

import numpy as np
import pytest
from ase.build import molecule
from ase.units import Bohr, Hartree
from scipy.spatial.transform import Rotation

from deltapes import DataError
from deltapes.data import Dataset, read


def springs(numbers, positions, stiffness=1.0, **facts):
    """Label frames with V = Σ k Z_a Z_b r_ab⁴ / 4 over pairs, and charges Z at the nuclei."""
    frames, atoms, _ = positions.shape
    arms = positions[:, :, None] - positions[:, None]
    squares = (arms**2).sum(axis=-1)
    k = stiffness * np.outer(numbers, numbers)
    blocks = squares[..., None, None] * np.eye(3) + 2 * arms[..., None] * arms[..., None, :]
    blocks *= -k[..., None, None]
    blocks[:, range(atoms), range(atoms)] = -blocks.sum(axis=2)
    return Dataset(
        numbers,
        positions,
        (k * squares**2).sum(axis=(1, 2)) / 8,
        -((k * squares)[..., None] * arms).sum(axis=2),
        dipoles=stiffness * numbers @ positions,
        hessians=blocks.transpose(0, 1, 3, 2, 4).reshape(frames, 3 * atoms, 3 * atoms),
        **facts,
    )


@pytest.fixture
def data():
    atoms = molecule("H2CO")
    noise = np.random.default_rng(0).normal(0, 0.03, (4, 4, 3))
    return springs(atoms.numbers, atoms.positions + noise)


def assert_labels(found, expected, tolerance=1e-9):
    assert found.labels.keys() == expected.labels.keys()
    for name, labels in expected.labels.items():
        np.testing.assert_allclose(found.labels[name], labels, rtol=0, atol=tolerance, err_msg=name)


def test_construction_and_slicing(data):
    assert list(data.labels) == ["energies", "forces", "dipoles", "hessians"]
    some = data.replace(hessians=[None, data.hessians[1], None, None])
    assert some.has("hessians").tolist() == [False, True, False, False]
    assert "1 with hessians" in repr(some)
    np.testing.assert_array_equal(some[[1, 0]].hessians[0], data.hessians[1])
    assert some[2:].hessians is None
    assert data.replace(positions=data.positions + 1).hessians is None


def test_wrong_labels_are_named(data):
    with pytest.raises(DataError, match=r"hessians have shape \(4, 12, 9\), not \(4, 12, 12\)"):
        data.replace(hessians=data.hessians[..., :9])
    with pytest.raises(DataError, match="4 geometries but 3 hessians"):
        data.replace(hessians=data.hessians[:3])
    data.hessians[2, 0, 0] = np.nan
    with pytest.raises(DataError, match="frame 2: its hessian is not a finite"):
        data.replace()
    with pytest.raises(TypeError, match="'hesians'"):
        data.replace(hesians=data.hessians)


def test_reordering(data):
    orders = np.array([[2, 0, 3, 1], [3, 0, 2, 1]] * 2)
    moved = data.reordered(orders)
    assert moved.numbers.tolist() == [1, 8, 1, 6]
    np.testing.assert_array_equal(moved.positions[1], data.positions[1, orders[1]])
    assert_labels(moved, springs(moved.numbers, moved.positions))
    with pytest.raises(DataError, match="same elements"):
        data.reordered(np.array([[0, 1, 2, 3], [1, 0, 2, 3]] * 2))


def test_masses_follow_their_atoms_unless_the_frames_then_differ(data):
    deuterated = data.replace(masses={2: "D"})
    assert deuterated.reordered(np.array([2, 0, 3, 1])).masses.round().tolist() == [2, 16, 1, 12]
    assert deuterated.reordered(np.array([[0, 1, 2, 3], [0, 1, 3, 2]] * 2)).masses is None


def test_turning(data):
    rotations = Rotation.random(4, random_state=0).as_matrix()
    rotations[0] *= -1
    turned = data.turned(rotations)
    np.testing.assert_allclose(turned.positions[1], data.positions[1] @ rotations[1])
    assert_labels(turned, springs(data.numbers, turned.positions))


def test_subtraction(data):
    stiff = springs(data.numbers, data.positions, stiffness=3.0)
    assert_labels(stiff - data, springs(data.numbers, data.positions, stiffness=2.0))
    lacking = data.replace(dipoles=None, hessians=[data.hessians[0], None, None, None])
    for difference in (stiff - lacking, lacking - stiff):
        assert difference.dipoles is None
        assert difference.has("hessians").tolist() == [True, False, False, False]
    for other in (data[::-1], data[:2]):
        with pytest.raises(DataError, match="same atoms at the same positions"):
            stiff - other


@pytest.mark.parametrize("suffix", [".h5", ".xyz", ".npz", ".traj", ".db"])
def test_files_give_back_every_digit_and_are_joined(data, tmp_path, suffix):
    data = data.replace(hessians=[data.hessians[0], None, data.hessians[2], None])
    data[:3].write(tmp_path / f"a{suffix}")
    data[3:].write(tmp_path / f"b{suffix}")
    assert_labels(read(tmp_path / f"*{suffix}"), data, tolerance=0)
    assert read(tmp_path / f"a{suffix}", hessians_key="").hessians is None


def test_frames_that_list_their_atoms_in_another_order_are_aligned(data):
    found = Dataset.from_atoms([*data[:2], *data[2:].reordered(np.array([2, 1, 3, 0]))])
    assert found.numbers.tolist() == data.numbers.tolist()
    assert_labels(found, springs(found.numbers, found.positions))


@pytest.mark.parametrize(
    ("key", "size", "stated", "arguments"),
    [
        ("hessian", Hartree, {}, {}),
        ("hessian", Hartree / Bohr**2, {}, {"hessian_unit": "hartree/bohr²"}),
        ("H", Hartree / Bohr**2, {"hessian_unit": "a.u."}, {}),
        ("REF_hessians (eV/bohr^2)", 1 / Bohr**2, {}, {}),
        ("curvature", Hartree, {}, {"hessians_key": "curvature"}),
    ],
)
def test_its_unit_is_named_or_follows_from_its_dimension(
    data, tmp_path, key, size, stated, arguments
):
    arrays = {"z": data.numbers, "R": data.positions, "E": data.energies / Hartree}
    np.savez(tmp_path / "a.npz", **arrays, **{key: data.hessians / size}, **stated)
    found = read(tmp_path / "a.npz", energy_unit="hartree", **arguments)
    np.testing.assert_allclose(found.hessians, data.hessians, rtol=1e-12)


def test_without_a_unit_of_its_own_it_follows_the_unit_of_length(data, tmp_path):
    arrays = {"z": data.numbers, "R": data.positions / Bohr, "E": data.energies}
    np.savez(tmp_path / "a.npz", **arrays, H=data.hessians * Bohr**2, units="eV bohr")
    np.testing.assert_allclose(read(tmp_path / "a.npz").hessians, data.hessians, rtol=1e-12)
    with pytest.raises(TypeError, match="'hessians_unit'"):
        read(tmp_path / "a.npz", hessians_unit="au")
