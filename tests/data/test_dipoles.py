"""Dipoles in files: their keys, their units, and those of programs' outputs."""

from pathlib import Path

import numpy as np
import pytest

import deltapes as dp
from deltapes.units import BOHR, DEBYE

JOBS = Path(__file__).parent / "outputs" / "jobs"
DIPOLE = np.array([[0.1, -0.2, 0.3]])


def frame(comment):
    return f"2\n{comment}\nH 0 0 0\nF 0 0 0.92\n"


@pytest.mark.parametrize(
    ("comment", "options", "unit"),
    [
        ('energy=-1.5 dipole="0.1 -0.2 0.3"', {}, 1),
        ("energy=-1.5 Dipole_Moment=[0.1, -0.2, 0.3]", {}, 1),
        ('energy=-1.5 dipole_debye="0.1 −0.2 0.3"', {}, DEBYE),
        ('energy=-1.5 dipole="0.1 -0.2 0.3" dipole_unit=a.u.', {}, BOHR),
        ('energy=-1.5 dipole="0.1 -0.2 0.3"', {"dipole_unit": "D"}, DEBYE),
        ('energy=-1.5 mu="0.1 -0.2 0.3"', {"dipoles_key": "mu"}, 1),
        (
            'Properties=species:S:1:pos:R:3 REF_energy=-1.5 xtb_dipole="1 1 1" '
            'REF_dipole="0.1 -0.2 0.3"',
            {},
            1,
        ),
        ("-1.5 0.1 -0.2 0.3", {"dipole_unit": "e*bohr"}, BOHR),
    ],
)
def test_the_ways_in_which_a_comment_line_states_a_dipole(file, comment, options, unit):
    np.testing.assert_allclose(dp.read(file(frame(comment)), **options).dipoles, DIPOLE * unit)


@pytest.mark.parametrize(
    ("comment", "options"),
    [
        ("-1.5 0.1 -0.2 0.3", {}),
        ("energy=-1.5 dipole=1.8", {}),
        ('energy=-1.5 dipole="0.1 -0.2 0.3"', {"dipoles_key": ""}),
    ],
)
def test_what_is_no_dipole_is_not_read_as_one(file, comment, options):
    assert dp.read(file(frame(comment)), **options).dipoles is None


@pytest.mark.parametrize(
    ("comment", "advice"),
    [
        ('energy=-1.5 energy_unit=hartree dipole="0.1 -0.2 0.3"', "dipole_unit="),
        ('energy=-1.5 mp2_dipole="0.1 -0.2 0.3" hf_dipole="1 1 1"', "dipoles_key="),
    ],
)
def test_unclear_dipoles_are_left_out_and_the_energies_are_read(file, comment, advice):
    with pytest.warns(UserWarning, match=advice):
        data = dp.read(file(frame(comment)))
    assert data.dipoles is None
    assert len(data.energies) == 1


@pytest.mark.parametrize(
    ("comment", "options", "message"),
    [
        ("energy=-1.5", {"dipoles_key": "mu"}, "no dipoles called 'mu'"),
        ("energy=-1.5 mu=1.8", {"dipoles_key": "mu"}, "not three numbers"),
        ('energy=-1.5 dipole="0.1 nan 0.3"', {}, "frame 0: its dipole"),
        ('energy=-1.5 dipole="0.1 0.2 0.3"', {"dipole_unit": "C m"}, "unknown dipole unit"),
    ],
)
def test_bad_dipoles_are_refused(file, comment, options, message):
    with pytest.raises(dp.DataError, match=message):
        dp.read(file(frame(comment)), **options)


def test_energies_from_another_file_do_not_keep_the_dipoles_of_the_geometries(file):
    path = file(frame('energy=-1.5 dipole="0.1 -0.2 0.3"'))
    assert dp.read(path, energies=file("-2.5\n", "e.txt"), energy_unit="eV").dipoles is None


def test_dipoles_follow_their_frames(water):
    data = water.replace(dipoles=[None, *np.arange(12.0).reshape(4, 3)])
    assert data[0].dipoles is None
    assert data[::-2].has_dipoles.tolist() == [True, True, False]
    assert dp.Dataset.from_atoms(data)[3].dipoles.tolist() == [[6, 7, 8]]
    assert data.replace(positions=-data.positions).dipoles is None


@pytest.mark.parametrize("name", ["psi4-hydroxide", "nwchem-hydroxide"])
def test_an_ion_s_dipole_in_an_output_is_about_the_origin(name):
    pyscf = pytest.importorskip("pyscf")
    data = dp.read(JOBS / f"{name}.out")
    atoms = list(zip(data.numbers.tolist(), data.positions[0], strict=True))
    field = pyscf.M(atom=atoms, basis="sto-3g", charge=-1, verbose=0).HF().run()
    np.testing.assert_allclose(data.dipoles[0], field.dip_moment(verbose=0) * DEBYE, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "archived"),
    [("g16_mp3.log", [0.4933602, 0, 0.3717736]), ("g09_hcn_triplet.out", [-0.9502538, 0, 0])],
)
def test_gaussian_s_dipole_is_turned_into_the_input_orientation(public_data, name, archived):
    found = dp.read(public_data / "programs" / name).dipoles[-1]
    np.testing.assert_allclose(found / BOHR, archived, atol=3e-5)


@pytest.mark.parametrize(
    "name", ["g09_ccsd.log", "orca4_dlpno_numgrad.out", "orca6_ccsdt.out", "qchem_ccsdt.out"]
)
def test_the_scf_dipole_of_a_correlated_job_is_not_taken(public_data, name):
    assert dp.read(public_data / "programs" / name).dipoles is None


def test_orca_s_dipole_is_moved_from_the_centre_of_mass_to_the_origin(public_data, file):
    content = (public_data / "programs" / "orca4_dlpno_numgrad.out").read_text(encoding="utf-8")
    for sign in "MATRIX DRIVEN CI", "MP2":
        content = content.replace(sign, "")
    expected = np.array([-0.14210, -0.20937, -0.23558]) - [3.876949, 9.204403, 7.154631]
    np.testing.assert_allclose(dp.read(file(content, "a.out")).dipoles[0] / BOHR, expected)


def test_the_two_levels_of_formaldehyde_have_dipoles_in_one_unit(public_data):
    low, high = (dp.datasets.load(f"formaldehyde-{name}") for name in ("b3lyp", "ccsdt"))
    assert np.linalg.norm(high.dipoles - low.dipoles) < 0.15 * np.linalg.norm(high.dipoles)
