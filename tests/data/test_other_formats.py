"""RuNNer's format, and the formats that ASE parses."""

import ase.io
import numpy as np
import pytest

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
