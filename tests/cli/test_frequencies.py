import numpy as np
import pytest
from ase.build import molecule
from ase.io import read, write

import deltapes as dp
from deltapes.cli.analyses import frequencies


@pytest.fixture
def ammonia(tmp_path):
    values = {"N-H": {"length": 1.01, "k": 43.0}, "H-N-H": {"angle": 107.0, "k": 4.0}}
    dp.ForceField("harmonic", values, "k/2").for_molecule(molecule("NH3")).save(tmp_path / "m.h5")
    return str(tmp_path / "m.h5")


def column(capsys):
    return [line.split()[1] for line in capsys.readouterr().out.splitlines()[2:-1]]


def test_the_minimum_is_printed_and_written(ammonia, tmp_path, capsys):
    frequencies(ammonia, mass=["H=2.014", "0=15"], output=tmp_path / "minimum.xyz")
    expected = dp.analysis.frequencies(dp.load(ammonia), masses=[15, 2.014, 2.014, 2.014])
    assert np.array(column(capsys), float) == pytest.approx(expected, abs=0.06)
    assert read(tmp_path / "minimum.xyz").get_angle(1, 0, 2) == pytest.approx(107, abs=0.01)


def test_a_saddle_has_one_imaginary_frequency(ammonia, tmp_path, capsys):
    atoms = molecule("NH3")
    atoms.positions[:, 2] *= 0.3
    write(tmp_path / "guess.xyz", atoms)
    frequencies(ammonia, str(tmp_path / "guess.xyz"), search="saddle")
    assert [cell.endswith("i") for cell in column(capsys)] == [True] + [False] * 5


def test_mistakes_are_named(ammonia, tmp_path):
    write(tmp_path / "two.xyz", [molecule("NH3")] * 2)
    with pytest.raises(dp.DataError, match="2 geometries"):
        frequencies(ammonia, str(tmp_path / "two.xyz"))
    with pytest.raises(dp.DataError, match="needs a geometry"):
        frequencies(ammonia, search="saddle")
    with pytest.raises(dp.DataError, match="--mass takes"):
        frequencies(ammonia, mass=["D"])
