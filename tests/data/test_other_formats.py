"""The files of RuNNer, ANI and DeePMD, ORCA's Hessians, and the formats that ASE parses."""

import ase.io
import h5py
import numpy as np
import pytest
from ase.units import Bohr, Hartree

from deltapes import DataError, read, read_geometries


def runner(data):
    frames = []
    for atoms, energy, forces in zip(data, data.energies, data.forces, strict=True):
        rows = (
            f"atom {' '.join(map(str, x))} {symbol} 0.0 0.0 {' '.join(map(str, force))}"
            for symbol, x, force in zip(atoms.symbols, atoms.positions, forces, strict=True)
        )
        frames += ["begin", "comment a frame", *rows, f"energy {energy}", "charge 1.0", "end", ""]
    return "\n".join(frames)


def test_runner_data_has_the_units_that_the_caller_says(water, file, assert_same):
    path = file(runner(water), "input.data")
    data = read(path, energy_unit="eV", length_unit="angstrom")
    assert_same(data, water)
    assert data.charge == 1
    with pytest.raises(DataError, match="length_unit="):
        read(path, energy_unit="eV")
    with pytest.raises(DataError, match="frame 4: it is cut off"):
        read(file(runner(water)[:-30], "input.data"), energy_unit="eV", length_unit="angstrom")
    with pytest.raises(DataError, match="frame 5: it does not stand between begin and end"):
        read(file(runner(water) + "end\n", "input.data"), energy_unit="eV", length_unit="angstrom")


def test_a_true_unit_does_not_spoil_a_geometry_that_ase_has_converted(water, tmp_path):
    ase.io.write(tmp_path / "coord", water.atoms(0), format="turbomole")
    for unit in (None, "bohr"):
        (atoms,) = read_geometries(tmp_path / "coord", length_unit=unit)
        np.testing.assert_allclose(atoms.positions, water.positions[0], atol=1e-9)


def test_labels_that_ase_parses_from_another_program_are_refused_by_name(file):
    gradient = (
        "$grad\n  cycle = 1  SCF energy = -1.125  |dE/dxyz| = 0.02\n"
        " 0.0 0.0 0.0 h\n 0.0 0.0 1.5 h\n 0.0 0.0 -0.25D-01\n 0.0 0.0 0.25D-01\n$end\n"
    )
    with pytest.raises(DataError, match=r"(?i)turbomole"):
        read(file(gradient, "gradient"))


def hdf5(path, arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def test_an_ani_file_gives_the_molecule_that_is_asked_for(water, tmp_path, assert_same):
    arrays = {
        "all/0/species": np.array([b"O", b"H", b"H"]),
        "all/0/coordinates": water.positions,
        "all/0/energies": water.energies / Hartree,
        "all/0/forces": water.forces / Hartree,
        "all/0/energiesHE": np.zeros(0),
        "all/0/smiles": np.array([b"O"]),
    }
    assert_same(read(hdf5(tmp_path / "one.h5", arrays)), water)
    other = {"species": ["H", "H"], "coordinates": [[[0, 0, 0], [0, 0, 0.75]]], "energies": [-1.25]}
    path = hdf5(tmp_path / "two.h5", arrays | {f"all/1/{key}": other[key] for key in other})
    with pytest.raises(
        DataError, match="ANI file holds H2, H2O: choose one molecule with symbols="
    ):
        read(path)
    assert_same(read(path, symbols="OH2"), water)
    assert read(path, symbols="H2").energies == pytest.approx([-1.25 * Hartree])


def test_ani_files_with_several_levels_or_formulas_in_a_group(water, tmp_path, assert_same):
    arrays = {
        "3/atomic_numbers": [[8, 1, 1]] * 4 + [[16, 1, 1]],
        "3/coordinates": water.positions,
        "3/dft.energy": np.zeros(5),
        "3/dft.forces": np.ones((5, 3, 3)),
        "3/cc.energy": water.energies / Hartree * [1, np.nan, 1, 1, 1],
        "3/cc.forces": water.forces / Hartree,
    }
    data = read(hdf5(tmp_path / "a.h5", arrays), symbols="H2O", energy_key="cc.energy")
    assert_same(data, water[[0, 2, 3]])


def test_other_hdf5_files_are_told_how_to_come_in(tmp_path):
    with pytest.raises(DataError, match=r"a\.h5: it is HDF5.*\.npz"):
        read(hdf5(tmp_path / "a.h5", {"conformations": np.ones((1, 2, 3))}))


def deepmd(folder, data, parts):
    """Write a periodic system: as text if ``parts`` is 0, and else as so many sets."""
    (folder / "type.raw").write_text("1\n0\n0\n")
    (folder / "type_map.raw").write_text("H\nO\nC\n")
    arrays = {
        "coord": data.positions.reshape(5, 9),
        "energy": data.energies,
        "force": data.forces.reshape(5, 9),
        "box": np.tile(20 * np.eye(3).ravel(), (5, 1)),
    }
    for name, array in arrays.items():
        if not parts:
            np.savetxt(folder / f"{name}.raw", array)
        for index, part in enumerate(np.array_split(array, parts) if parts else []):
            (folder / f"set.00{index}").mkdir(exist_ok=True)
            np.save(folder / f"set.00{index}/{name}.npy", part)


@pytest.mark.parametrize("parts", [0, 1, 3])
def test_a_deepmd_system(water, tmp_path, assert_same, parts):
    deepmd(tmp_path, water, parts)
    with pytest.raises(DataError, match="isolated=True"):
        read(tmp_path)
    assert_same(read(tmp_path, isolated=True), water)
    (tmp_path / "nopbc").touch()
    assert_same(read(tmp_path), water)


def test_a_faulty_deepmd_system_names_its_file(water, tmp_path):
    deepmd(tmp_path, water, 1)
    (tmp_path / "set.000/force.npy").write_bytes(b"\x93NUMPY")
    with pytest.raises(DataError, match=r"force\.npy"):
        read(tmp_path)
    (tmp_path / "type_map.raw").unlink()
    with pytest.raises(DataError, match=r"list them in a file type_map\.raw"):
        read(tmp_path)


def test_the_pattern_that_is_advised_for_a_folder_reads_it(water, tmp_path):
    water[:2].write(tmp_path / "a.npz")
    water[2:].write(tmp_path / "b.npz")
    (tmp_path / "notes.txt").touch()
    with pytest.raises(DataError, match="it is a folder") as refusal:
        read(tmp_path)
    assert len(read(str(refusal.value).partition("as in ")[2])) == 5


def test_orcas_hessian_file_gives_a_geometry_even_without_its_matrix(file):
    atoms = " O  15.99900  0.0 0.0 0.0\n H  2.01410  0.0 0.0 1.75\n"
    content = f"\n$orca_hessian_file\n\n$act_energy\n 0.000000\n\n$atoms\n2\n{atoms}\n$end\n"
    with pytest.raises(DataError, match=r"\$hessian is damaged"):
        read(file(content, "od.hess"))
    [hydroxyl] = read_geometries(file(content, "od.hess"))
    assert hydroxyl.get_distance(0, 1) == pytest.approx(1.75 * Bohr)
    assert hydroxyl.get_masses().tolist() == [15.999, 2.0141]
    with pytest.raises(DataError, match="cut off"):
        read_geometries(file(content[:-8], "od.hess"))
