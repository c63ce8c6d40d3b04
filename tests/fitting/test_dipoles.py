"""Dipole surfaces, against charges that flow by a closed formula."""

import shutil
import subprocess

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.calculator import PropertyNotImplementedError
from ase.vibrations import Infrared
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from surfaces import flowing_charges, labelled, with_dipoles

import deltapes as dp
from deltapes.molecule.symmetry import elements, stabiliser


@pytest.fixture(scope="module")
def cation():
    data = with_dipoles(labelled("NH3", 100).replace(charge=1))
    return dp.PIP(4).fit(data)


@pytest.mark.parametrize("name", ["HF", "CO2", "H2CO", "CH4", "CH3OH"])
def test_a_fit_learns_the_dipoles_of_its_data(name):
    train, test = with_dipoles(labelled(name, 100, spread=0.04)).split(10)
    model = dp.PIP(2).fit(train)
    np.testing.assert_allclose(model.dipole(test), test.dipoles, atol=1e-3)
    assert model.evaluate(test).dipole_rmse < 1e-3
    assert "held-out RMSE" in str(model)


@given(order=st.permutations(range(4)), seed=st.integers(0, 99))
def test_a_dipole_turns_with_the_molecule_and_moves_with_its_charge(cation, order, seed):
    atoms, rng = molecule("NH3"), np.random.default_rng(seed)
    atoms.rattle(0.02, seed)
    turn, shift = Rotation.random(None, rng).as_matrix() * (-1) ** seed, rng.normal(0, 50, 3)
    moved = Atoms(atoms.numbers, atoms.positions @ turn + shift)[list(order)]
    np.testing.assert_allclose(cation.dipole(moved), cation.dipole(atoms) @ turn + shift, atol=1e-9)


def test_a_stabiliser_is_every_element_that_fixes_the_atom():
    group = dp.Molecule.from_atoms(molecule("C2H6")).symmetry
    every = elements(group)
    for atom in range(8):
        fixing, moves = stabiliser(group, atom)
        np.testing.assert_array_equal(elements(fixing), every[every[:, atom] == atom])
        assert {place: move[atom] for place, move in moves.items()} == {
            place: place for place in every[:, atom]
        }


def high_level(frames=8, **options):
    data = labelled("NH3", frames, 0.03, seed=1, stiffness=1.1).replace(charge=1)
    return with_dipoles(data, **options)


def test_a_correction_learns_the_difference_in_any_atom_order(cation):
    high = dp.Dataset.from_atoms([atoms[[2, 0, 3, 1]] for atoms in labelled_atoms(strength=1.1)])
    model, test = dp.DeltaModel(cation, dp.PIP(2)).fit(high), high_level(30, strength=1.1)
    assert np.abs(cation.dipole(test) - test.dipoles).max() > 0.02
    np.testing.assert_allclose(model.dipole(test), test.dipoles, atol=2e-3)


def labelled_atoms(**options):
    for atoms in high_level(**options):
        atoms.info |= {name: atoms.calc.results[name] for name in ("energy", "dipole")}
        yield atoms


def test_a_correction_without_dipoles_keeps_the_baseline_s(cation):
    high = high_level().replace(dipoles=None)
    model = dp.DeltaModel(cation, dp.PIP(2)).fit(high)
    np.testing.assert_array_equal(model.dipole(high), cation.dipole(high))


def test_a_baseline_without_dipoles_leaves_them_to_the_correction():
    high = high_level(30)
    model = dp.DeltaModel(dp.PIP(3).fit(labelled("NH3")), dp.PIP(2)).fit(high)
    np.testing.assert_allclose(model.dipole(high), high.dipoles, atol=1e-3)


def test_a_sum_in_another_atom_order_has_the_dipole_of_its_part(cation):
    other = dp.PIP(2).fit(labelled(molecule("NH3")[[1, 2, 0, 3]]))
    test = high_level()
    np.testing.assert_allclose((other + cation).dipole(test), cation.dipole(test), atol=1e-12)


def test_a_calculator_s_dipoles_are_a_baseline(tmp_path):
    xtb = pytest.importorskip("tblite.ase").TBLite
    frames = [Atoms(each.numbers, each.positions) for each in labelled("H2O", 16, spread=0.04)]
    data = dp.label(frames, xtb(method="GFN1-xTB", verbosity=0), tmp_path / "a", workers=1)
    model = dp.DeltaModel(xtb(method="GFN2-xTB", verbosity=0), dp.PIP(3)).fit(data[:14])
    assert model.evaluate(data[14:]).dipole_rmse < 0.01


@pytest.mark.parametrize(
    ("factor", "cause"), [(4.803, "these look like debye"), (0.529, "baseline's look like e·bohr")]
)
def test_a_wrong_unit_is_named_and_the_model_gets_no_dipoles(factor, cause):
    low = dp.PIP(3).fit(with_dipoles(labelled("H2O")))
    high = with_dipoles(labelled("H2O", 12, seed=1, stiffness=1.1), strength=1.05 * factor)
    with pytest.warns(UserWarning, match=cause):
        model = dp.DeltaModel(low, dp.PIP(2)).fit(high)
    with pytest.raises(dp.DataError, match="no dipole surface"):
        model.dipole(high)


def test_dipoles_in_another_orientation_or_of_an_unstated_ion_are_not_fitted():
    data = with_dipoles(labelled("H2O"))
    ion = with_dipoles(labelled("H2O").replace(charge=1)).replace(charge=None)
    for wrong in data.replace(dipoles=data.dipoles[::-1]), ion:
        with pytest.warns(UserWarning, match="do not follow its geometries"):
            assert not dp.PIP(2).fit(wrong).surface_.dipoles


def test_what_points_out_of_a_flat_molecule_counts_in_the_error():
    data = with_dipoles(labelled("H2O", 30))
    normals = np.cross(*(data.positions[:, 1:] - data.positions[:, :1]).swapaxes(0, 1))
    across = 0.03 * normals / np.linalg.norm(normals, axis=1, keepdims=True)
    model = dp.PIP(2, ridge=0).fit(data.replace(dipoles=data.dipoles + across))
    assert model.surface_.dipoles[0].error == pytest.approx(0.03 / 3**0.5, rel=1e-3)


def test_one_wrong_dipole_is_left_out():
    data = with_dipoles(labelled("H2O", 40))
    right = data.dipoles.copy()
    data.dipoles[7] *= -1
    with pytest.warns(UserWarning, match="dipoles of frame 7 "):
        np.testing.assert_allclose(dp.PIP(3).fit(data).dipole(data), right, atol=1e-4)


def test_ase_s_infrared_gives_a_diatomic_s_dipole_derivative(tmp_path):
    model = dp.PIP(6).fit(with_dipoles(labelled("HF")))
    atoms = dp.analysis.minimize(model)
    (infrared := Infrared(atoms, name=tmp_path / "ir", delta=0.002)).run()
    infrared.get_energies()
    bond = atoms.get_distance(0, 1) + np.array([-1e-4, 1e-4])
    positions = np.array([[[0, 0, 0], [0, 0, r]] for r in bond])
    slope = np.diff(flowing_charges(atoms.numbers, positions)[:, 2])[0] / 2e-4
    expected = (slope / dp.units.DEBYE) ** 2 * (1 / atoms.get_masses()).sum()
    assert infrared.intensities[-1] == pytest.approx(expected, rel=0.02)


def test_a_calculator_without_dipoles_says_so():
    atoms = molecule("H2O")
    atoms.calc = dp.PIP(2).fit(labelled("H2O")).calculator()
    with pytest.raises(PropertyNotImplementedError, match="no dipole surface"):
        atoms.get_dipole_moment()


@pytest.mark.parametrize(("suffix", "compiler"), [(".c", "gcc"), (".f90", "gfortran")])
def test_dipoles_are_stored_and_exported(cation, tmp_path, suffix, compiler):
    dp.DeltaModel(cation, dp.PIP(2)).fit(high := high_level(strength=1.1)).save(tmp_path / "m.h5")
    model = dp.load(tmp_path / "m.h5")
    np.testing.assert_allclose(model.dipole(high), high.dipoles, atol=1e-3)
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    dp.export(model, source := tmp_path / f"pes{suffix}", atomic_units=True)

    def check():
        command = [compiler, "-Wall", "-Werror", source, "-lm", "-o", "check"]
        subprocess.run(command, cwd=tmp_path, check=True)
        return subprocess.run([tmp_path / "check"], capture_output=True).returncode

    assert check() == 0
    text = source.read_text(encoding="ascii")
    source.write_text(
        text.replace("= d[i]", "= -d[i]").replace("= dipole /", "= -dipole /"), "ascii"
    )
    assert check() != 0


def test_dipoles_that_are_all_zeros_leave_the_baselines():
    data = with_dipoles(labelled(frames=30))
    baseline = dp.PIP(3).fit(data)
    with pytest.warns(UserWarning, match="dipoles of frames 0, 1, 2, .* are zeros"):
        model = dp.DeltaModel(baseline, dp.PIP(2)).fit(data.replace(dipoles=0 * data.dipoles))
    np.testing.assert_array_equal(model.dipole(data), baseline.dipole(data))


def test_some_dipoles_that_are_zeros_are_left_out():
    data = with_dipoles(labelled(frames=30))
    filled = data.dipoles * (np.arange(30) >= 12)[:, None]
    with pytest.warns(UserWarning, match="dipoles of frames 0, .*, 11 of .* are zeros"):
        model = dp.PIP(3).fit(data.replace(dipoles=filled))
    np.testing.assert_allclose(model.dipole(data), data.dipoles, atol=5e-3)


@pytest.mark.filterwarnings("error")
def test_dipoles_that_symmetry_makes_zero_are_fitted():
    data = labelled("N2", 20).replace(dipoles=np.zeros((20, 3)))
    np.testing.assert_allclose(dp.PIP(3).fit(data).dipole(data), 0, atol=1e-12)


def test_dipoles_in_debye_or_atomic_units_are_named():
    water = dp.pretrained("h2o-ccsdt")
    data = labelled(frames=30)
    dipoles = water.dipole(data)
    with pytest.warns(UserWarning, match="taken to be in debye"):
        model = dp.PIP(3).fit(data.replace(dipoles=dipoles / dp.units.DEBYE))
    np.testing.assert_allclose(model.dipole(data), dipoles, atol=1e-3)
    with pytest.warns(UserWarning, match="gets no dipoles.*dipole_unit="):
        dp.PIP(3).fit(data.replace(dipoles=dipoles / dp.units.BOHR))


@pytest.mark.filterwarnings("error")
def test_the_large_dipoles_of_a_salt_pass():
    data = labelled("NaCl", 20)
    dipoles = 0.85 * (data.positions[:, 0] - data.positions[:, 1])
    model = dp.PIP(3).fit(data.replace(dipoles=dipoles))
    np.testing.assert_allclose(model.dipole(data), dipoles, atol=1e-3)


@pytest.mark.filterwarnings("error")
def test_a_centred_ion_without_its_charge_is_asked_for_it():
    data = labelled("OH", 20)
    centred = data.positions - data.positions.mean(axis=1, keepdims=True)
    data = data.replace(positions=centred, dipoles=flowing_charges(data.numbers, centred, -1) / 3)
    with pytest.warns(UserWarning, match="states no charge.*charge="):
        dp.PIP(3).fit(data)
    for charge in 0, -1:
        assert dp.PIP(3).fit(data.replace(charge=charge)).provenance_.charge == charge
