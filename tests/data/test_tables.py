"""A diatomic's table, and files of labels."""

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.units import Bohr, Hartree
from scipy.spatial.distance import pdist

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
        ("about 1.4,-100.3,0\n" + CURVE, "line 1: 'about 1.4' is not a number"),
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


@pytest.mark.parametrize("delimiter", [",", ", ", ";", "\t", "  "])
@pytest.mark.parametrize("remark", ["third attempt", '"slow, but; sound"', "try 2", ""])
@pytest.mark.parametrize("row", [1, 2])
def test_a_remark_may_hold_anything(file, delimiter, remark, row):
    rows = [["E", "r", "note"], ["-100.25", "1.5", "ok"], ["-100.125", "2.5", "ok"]]
    rows[row][2] = remark
    data = read(file("".join(delimiter.join(each) + "\n" for each in rows), "hf.csv"), **ATOMIC)
    np.testing.assert_allclose(data.energies / Hartree, [-100.25, -100.125])
    np.testing.assert_allclose(data.positions[:, 1, 2] / Bohr, [1.5, 2.5])


@pytest.mark.parametrize("line", ["2.5,,ok", "2.5,no result", "2.5,-100.1,0.3,ok", "2.5"])
def test_a_remark_hides_no_damage(file, line):
    with pytest.raises(DataError, match="line 3"):
        read(file(f"r,E,note\n1.5,-100.25,first try\n{line}\n", "hf.csv"), **ATOMIC)


@pytest.mark.parametrize(("heading", "unit"), [("", "bohr"), ("r (bohr)\n", None)])
def test_distances_and_energies_in_two_files(file, heading, unit):
    distances = file(f"{heading}1.25\n1.5\n", "r.dat")
    arguments = ATOMIC | {"length_unit": unit}
    with pytest.raises(DataError, match="energies="):
        read(distances, **arguments)
    data = read(distances, energies=file("-100.5\n-100.25\n", "e.dat"), **arguments)
    np.testing.assert_allclose(data.positions[:, 1, 2] / Bohr, [1.25, 1.5])
    np.testing.assert_allclose(data.energies / Hartree, [-100.5, -100.25])


def pes_learn(frames):
    """Return a table of all distances, with the pairs in the order 1–0, 2–0, 2–1 and so on."""
    pairs = [(later, earlier) for later in range(len(frames[0])) for earlier in range(later)]
    lines = [",".join([*(f"r{n}" for n in range(len(pairs))), "E"])]
    for index, frame in enumerate(frames):
        lengths = [np.linalg.norm(frame[later] - frame[earlier]) for later, earlier in pairs]
        lines.append(",".join(f"{value:.12f}" for value in [*lengths, -76.5 + index / 100]))
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize(("name", "symbols"), [("H2O", "H2O"), ("H2CO", "HHCO"), ("CH4", "H4C")])
def test_the_table_of_pes_learn_gives_geometries_with_its_distances(file, name, symbols):
    atoms = molecule(name)
    start = atoms.positions[np.argsort(atoms.numbers)]
    frames = [start, start + np.random.default_rng(0).normal(0, 0.03, start.shape)]
    data = read(file(pes_learn(frames), "PES.dat"), symbols=symbols, energy_unit="hartree")
    assert data.numbers.tolist() == sorted(atoms.numbers)
    np.testing.assert_allclose(data.energies / Hartree, [-76.5, -76.49])
    for found, expected in zip(data.positions, frames, strict=True):
        np.testing.assert_allclose(pdist(found), pdist(expected), atol=1e-9)


def test_the_columns_of_pes_learn_are_found_by_name(file):
    path = file("E;R2;R1;R0\n-76.5;1.0;0.9;1.6\n", "PES.csv")
    data = read(path, symbols="HHO", energy_unit="eV")
    np.testing.assert_allclose(pdist(data.positions[0]), [1.6, 0.9, 1.0])


@pytest.mark.parametrize(
    ("row", "symbols", "message"),
    [
        ("1.6,1.0,1.0", None, "PES-Learn.*symbols="),
        ("1.6,1.0,1.0", "OHH", "symbols='HHO'"),
        ("1.6,1.0,1.0", "HHCO", "3 distances, but CH2O has 6"),
        ("2.1,1.0,1.0", "HHO", "frame 0: no geometry has these distances"),
        ("1.6,nan,1.0", "HHO", "frame 0: a distance is not"),
    ],
)
def test_faulty_tables_of_pes_learn(file, row, symbols, message):
    with pytest.raises(DataError, match=message):
        read(file(f"r0,r1,r2,E\n{row},-76.5\n", "PES.dat"), symbols=symbols, energy_unit="Ha")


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


@pytest.mark.parametrize("key", ["theory", "Level_of_theory"])
def test_new_energies_drop_the_old_level_under_any_of_its_keys(file, key):
    path = file(f"2\nenergy=-1.5 {key}=B3LYP\nH 0 0 0\nF 0 0 1\n")
    assert read(path).level == "B3LYP"
    assert read(path, energies=file("-2.5\n", "e.dat"), energy_unit="eV").level is None
