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


@pytest.mark.parametrize(
    "content",
    [
        CURVE,
        "# a scan\n\n" + CURVE,
        "HF curve\nr (bohr)  E (hartree)  dE/dr\n" + CURVE,
        "\ufeffR,energy,gradient\r\n" + CURVE.replace(" ", ",").replace("\n", "\r\n"),
        CURVE.replace(" ", ";"),
        "r , E , dE/dr\n" + CURVE.replace(" ", ",").replace("\n", ",\n"),
        CURVE.replace("\n", " converged\n"),
        CURVE.replace(" ", "\t"),
        CURVE.replace("\n", "D+00 7.0\n"),
    ],
)
def test_a_diatomic_table(file, content):
    data = read(file(content, "hf.dat"), **ATOMIC)
    assert data.numbers.tolist() == [1, 9]
    np.testing.assert_allclose(data.energies, np.array([-100.25, -100.125]) * Hartree)
    bond = data.positions[1, 1] - data.positions[1, 0]
    assert np.linalg.norm(bond) == pytest.approx(2.5 * Bohr)
    pull = 0.25 * Hartree / Bohr * bond / np.linalg.norm(bond)
    np.testing.assert_allclose(data.forces[1], [pull, -pull])


@pytest.mark.parametrize("missing", ATOMIC)
def test_a_table_names_what_it_needs(file, missing):
    with pytest.raises(DataError, match=f"{missing}="):
        read(file(CURVE, "hf.dat"), **ATOMIC | {missing: None})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CURVE.replace(".", ","), "line 1: '1,5' is not a number"),
        (CURVE + "3.5 -100.0\n", "line 3: it has 2 columns"),
        ("1.5x -100.3 0\n" + CURVE, "line 1: '1.5x'"),
        ("about 1.4 -100.3 0\n" + CURVE, "line 1: 'about'"),
        ("#REF! -100.3 0\n" + CURVE, "line 1: '#REF!'"),
        ("E r dE/dr\n" + CURVE, "columns are called E, r"),
        ("r E force\n" + CURVE, "columns are called"),
        ("-100.25 1.5\n", "frame 0: the first column is r"),
    ],
)
def test_ambiguous_tables(file, content, message):
    with pytest.raises(DataError, match=rf"hf\.dat: .*{message}"):
        read(file(content, "hf.dat"), **ATOMIC)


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
