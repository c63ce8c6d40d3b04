"""Hessians from Gaussian and ORCA, checked by the frequencies that the programs printed."""

import numpy as np
import pytest
from ase.data import atomic_masses, atomic_masses_common
from scipy.spatial.transform import Rotation

import deltapes as dp
from deltapes.molecule.geometry import internal_modes
from deltapes.units import BOHR, HBAR, WAVENUMBER


def frequencies(data, masses):
    curvatures, _ = internal_modes(data.hessians[-1], data.positions[-1], masses[data.numbers])
    return HBAR * np.sqrt(curvatures) / WAVENUMBER


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("gaussian_water.fchk", [1622.3029, 3803.3006, 3937.5256]),
        ("g09_water_freq.log", [1694.8284, 3644.5363, 3778.6962]),
    ],
)
def test_gaussians_last_frame_has_its_hessian(public_data, name, printed):
    data = dp.read(public_data / "hessians" / name)
    assert data.has("hessians").tolist() == [False] * (len(data) - 1) + [True]
    assert frequencies(data, atomic_masses_common) == pytest.approx(printed, abs=0.02)


def test_an_optimisations_guess_in_a_checkpoint_is_no_label(public_data, tmp_path):
    text = (public_data / "hessians/gaussian_water.fchk").read_text("utf-8")
    (tmp_path / "opt.fchk").write_text(text.replace("\nFreq ", "\nFOpt ", 1), encoding="utf-8")
    assert dp.read(tmp_path / "opt.fchk").hessians is None


def test_orcas_file_alone_says_that_it_has_no_energy(public_data):
    with pytest.warns(UserWarning, match="states no energy"):
        data = dp.read(public_data / "hessians/orca_water.hess")
    printed = [1567.610851, 3467.698182, 3651.462209]
    assert frequencies(data, atomic_masses) == pytest.approx(printed, abs=0.1)


def engrad(path, numbers, positions):
    rows = "".join(
        f"{n} {x:.7f} {y:.7f} {z:.7f}\n"
        for n, (x, y, z) in zip(numbers, positions / BOHR, strict=True)
    )
    gradient = "0.0\n" * 9
    text = f"#\n# Number of atoms\n#\n3\n-76.1\n{gradient}# current coordinates in Bohr\n{rows}"
    path.write_text(text, encoding="utf-8")
    return path


def test_orcas_file_joins_the_output_of_its_geometry(public_data, tmp_path):
    hess = public_data / "hessians/orca_water.hess"
    [atoms] = dp.read_geometries(hess)
    turned = Rotation.from_rotvec([1.0, 0.2, 0.5]).apply(atoms.positions[::-1])
    same = engrad(tmp_path / "same.engrad", atoms.numbers[::-1], turned)
    other = engrad(tmp_path / "other.engrad", atoms.numbers, 1.01 * atoms.positions)
    data = dp.read([hess, other, same])
    assert data.has("hessians").tolist() == [False, True]
    assert frequencies(data, atomic_masses) == pytest.approx([1567.6, 3467.7, 3651.5], abs=0.1)
    with pytest.raises(dp.DataError, match="no output among the files has its geometry"):
        dp.read([hess, other])


@pytest.mark.parametrize("lost", ["    3     -3.2578738634E-01", "2.4135364311E-09"])
def test_a_matrix_that_has_lost_a_part_is_refused(public_data, tmp_path, lost):
    text = (public_data / "hessians/orca_water.hess").read_text("utf-8")
    (tmp_path / "cut.hess").write_text(text.replace(lost, ""), encoding="utf-8")
    with pytest.raises(dp.DataError, match=r"\$hessian is damaged"):
        dp.read(tmp_path / "cut.hess")
