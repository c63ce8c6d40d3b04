"""A diatomic's table, and files of labels."""

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.units import Bohr, Hartree

from deltapes import DataError
from deltapes.data import read

CURVE = "1.5 -100.25 -0.125\n2.5 -100.125 0.25\n"
ATOMIC = {"symbols": "HF", "energy_unit": "hartree", "length_unit": "bohr"}


HEADED = "r E dE/dr\n" + CURVE


@pytest.mark.parametrize(
    ("content", "arguments"),
    [
        (CURVE, {"gradients": True}),
        ("# a scan\n\n" + CURVE, {"gradients": True}),
        ("1.5 -100.25 0.125\n2.5 -100.125 -0.25\n", {"gradients": False}),
        ("r E other\n" + CURVE, {"gradients": True}),
        (HEADED, {"gradients": True}),
        (HEADED, {"forces_key": "dE/dr", "energy_key": "E"}),
        ("# " + HEADED, {}),
        ("HF curve\nr (bohr)  E (hartree)  dE/dr\n" + CURVE, {}),
        ("\ufeffR,energy,gradient\r\n" + CURVE.replace(" ", ",").replace("\n", "\r\n"), {}),
        (HEADED.replace(" ", ";"), {}),
        (HEADED.replace(" ", ";").replace(".", ","), {}),
        ("r , E , dE/dr\n" + CURVE.replace(" ", ",").replace("\n", ",\n"), {}),
        (HEADED.replace("\n", " converged\n"), {}),
        (HEADED.replace(" ", "\t"), {}),
        (HEADED.replace("-", "−"), {}),
        ("r E E' A\n" + CURVE.replace("\n", "D+00 7.0\n"), {}),
        ("n force V r\n1 0.125 -100.25 1.5\n2 -0.25 -100.125 2.5\n", {}),
        (
            "r E_HF E_CC dE_HF/dr dE_CC/dr\n"
            "1.5 -99.5 -100.25 1.0 -0.125\n2.5 -99.0 -100.125 1.0 0.25\n",
            {"energy_key": "E_CC"},
        ),
        *(
            (heading + CURVE.replace(" ", ","), {"energy_unit": None, "length_unit": None})
            for heading in [
                "Bond length (bohr),Energy [Eh],Gradient\n",
                "r/bohr,E/hartree,dE/dr\n",
                "r,E,dE/dr\nbohr,hartree,hartree/bohr\n",
                "r,E,dE/dr\n(a.u.),(a.u.),(a.u.)\n",
            ]
        ),
    ],
)
def test_a_diatomic_table(file, content, arguments):
    data = read(file(content, "hf.dat"), **ATOMIC | arguments)
    assert data.numbers.tolist() == [1, 9]
    np.testing.assert_allclose(data.energies, np.array([-100.25, -100.125]) * Hartree)
    bond = data.positions[1, 1] - data.positions[1, 0]
    assert np.linalg.norm(bond) == pytest.approx(2.5 * Bohr)
    pull = 0.25 * Hartree / Bohr * bond / np.linalg.norm(bond)
    np.testing.assert_allclose(data.forces[1], [pull, -pull])


@pytest.mark.parametrize("missing", ATOMIC)
def test_a_table_names_what_it_needs(file, missing):
    with pytest.raises(DataError, match=f"{missing}="):
        read(file(HEADED, "hf.dat"), **ATOMIC | {missing: None})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CURVE.replace(".", ","), "line 1: '1,5' is not a number"),
        (CURVE + "3.5 -100.0\n", "line 3: it has 2 columns"),
        ("1.5x -100.3 0\n" + CURVE, "line 1: '1.5x'"),
        ("about 1.4 -100.3\n" + CURVE, "line 1: 'about'"),
        ("about 1.4,-100.3,0\n" + CURVE, "line 2: it has 3 columns"),
        ("#REF! -100.3 0\n" + CURVE, "line 1: '#REF!'"),
        (CURVE, "third column is: pass gradients=True"),
        ("# r1 r2 E\n" + CURVE, "columns are called r1, r2, E"),
        ("r theta E\n" + CURVE, "columns are called"),
        ("step E\n1 -100.25\n", "columns are called"),
        ("1.0 0.9 -76.1\n1.0 1.1 -76.2\n", "different energies at r = 1, so it is no diatomic"),
        ("r E_HF E_CC dE/dr\n1.5 -99.5 -100.25 1.0\n", "unclear which derivative"),
        ("-100.25 1.5\n", "frame 0: .*the first column is r"),
    ],
)
def test_ambiguous_tables(file, content, message):
    with pytest.raises(DataError, match=rf"hf\.dat: .*{message}"):
        read(file(content, "hf.dat"), **ATOMIC)


@pytest.mark.parametrize(
    ("heading", "arguments"),
    [
        ("# r E_HF E_MP2", {}),
        ("r,E,error", {}),
        ("r E dE", {}),
        ("r HF CCSD(T)", {}),
        ("", {"forces_key": ""}),
    ],
)
def test_a_column_is_no_derivative_unless_something_says_so(file, heading, arguments):
    data = read(file(f"{heading}\n{CURVE}", "hf.dat"), **ATOMIC, **arguments)
    assert data.forces is None
    assert data.energies[0] == -100.25 * Hartree


def test_a_table_saved_as_utf_16(tmp_path):
    (tmp_path / "hf.txt").write_text("r (Å)\tE (eV)\r\n0.9\t-3.5\r\n", encoding="utf-16")
    data = read(tmp_path / "hf.txt", symbols="DF")
    assert (data.energies[0], data.positions[0, 1, 2]) == (-3.5, 0.9)
    assert data.masses[0] == pytest.approx(2.0141, abs=1e-4)


@pytest.fixture
def labelled(water, tmp_path):
    """The arguments that read bare geometries with their labels in other files."""
    bare = [Atoms(water.numbers, positions) for positions in water.positions]
    ase.io.write(tmp_path / "xyz.dat", bare, format="xyz")
    np.savetxt(tmp_path / "e.dat", water.energies / Hartree)
    np.savetxt(tmp_path / "f.dat", water.forces.reshape(5, 9))
    files = {"path": "xyz.dat", "energies": "e.dat", "forces": "f.dat"}
    units = {"energy_unit": "hartree", "force_unit": "eV/A"}
    return {name: tmp_path / file for name, file in files.items()} | units


def test_label_files(water, labelled, assert_same):
    assert_same(read(**labelled), water)


def test_gradients_in_blocks(water, labelled, assert_same):
    with labelled["forces"].open("w") as file:
        for forces in water.forces:
            np.savetxt(file, -forces, header="3\n", comments="")
    assert_same(read(**labelled, gradients=True), water)


def test_labels_as_npy(water, labelled, tmp_path, assert_same):
    np.save(tmp_path / "e.npy", water.energies / Hartree)
    np.save(tmp_path / "f.npy", water.forces)
    assert_same(
        read(**labelled | {"energies": tmp_path / "e.npy", "forces": tmp_path / "f.npy"}), water
    )


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("energies", np.ones(6), r"e\.dat: there are 6 energies for 5 geometries"),
        ("energies", np.ones((5, 2)), r"e\.dat: it has 2 columns"),
        ("energies", [1, 1, np.nan, 1, 1], r"e\.dat: frame 2"),
        ("forces", np.ones((12, 3)), r"f\.dat: there are forces for 4 frames but 5 geometries"),
    ],
)
def test_faulty_label_files(labelled, name, table, message):
    np.savetxt(labelled[name], table)
    with pytest.raises(DataError, match=message):
        read(**labelled)


@pytest.mark.parametrize("missing", ["energy_unit", "force_unit"])
def test_label_files_need_units(labelled, missing):
    with pytest.raises(DataError, match=f"{missing}="):
        read(**labelled | {missing: None})


def test_new_energies_drop_the_old_level_and_its_forces(water, labelled, tmp_path, assert_same):
    water.replace(energies=water.energies + 10, level="B3LYP").write(tmp_path / "low.xyz")
    data = read(tmp_path / "low.xyz", energies=labelled["energies"], energy_unit="hartree")
    assert_same(data, water.without_forces())
    assert data.level is None
