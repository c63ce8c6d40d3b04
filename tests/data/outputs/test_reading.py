"""Outputs through ``read``, with its options."""

import numpy as np
import pytest
from ase.units import Bohr, Hartree

from deltapes import DataError, read, read_geometries

OUTPUT = """ * O   R   C   A *
|  1> ! {level} def2-SVP EnGrad
CARTESIAN COORDINATES (ANGSTROEM)
---------------------------------
  O      0.000000    0.000000    0.000000
  H      0.000000    0.000000    {length:.6f}

 Total Charge           Charge          ....   -1
 Multiplicity           Mult            ....    1
FINAL SINGLE POINT ENERGY       -75.660000000000
CARTESIAN GRADIENT
------------------

   1   O   :    0.000000000    0.000000000   -0.010000000
   2   H   :    0.000000000    0.000000000    0.010000000

   ****ORCA TERMINATED NORMALLY****
"""


def output(length=0.97, level="PBE0"):
    return OUTPUT.format(length=length, level=level)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize(
    "statements",
    [
        {},
        {"energy_unit": "hartree"},
        {"force_unit": "hartree/bohr", "gradients": True},
        {"length_unit": "bohr", "gradients": False},
    ],
)
def test_nothing_that_is_said_of_an_output_spoils_it(tmp_path, encoding, statements):
    (tmp_path / "job.out").write_text(output(), encoding, newline="\r\n")
    data = read(tmp_path / "job.out", **statements)
    assert data.energies == pytest.approx([-75.66 * Hartree])
    assert data.forces[0, :, 2] * Bohr / Hartree == pytest.approx([0.01, -0.01])
    assert data.positions[0, 1, 2] == 0.97
    assert (data.charge, data.multiplicity) == (-1, 1)


def test_a_pattern_reads_files_in_natural_order(file, tmp_path):
    for job in (10, 2, 1):
        file(output(1 + job / 100), f"job{job}.log")
    data = read(tmp_path / "job*.log")
    assert data.positions[:, 1, 2].tolist() == [1.01, 1.02, 1.10]
    assert data.source == "job1.log and 2 more"


def test_a_failed_job_or_another_level_is_named(file):
    fine = file(output(), "fine.out")
    with pytest.raises(DataError, match=r"dead\.out: .*did not end normally"):
        read([fine, file(output()[:-40], "dead.out")])
    with pytest.raises(DataError, match=r"other\.out: frame 0: its level is .*B3LYP"):
        read([fine, file(output(level="B3LYP"), "other.out")])


def test_other_energies_for_the_geometries_of_outputs(file):
    energies = file("-47.5\n", "energies.txt")
    data = read(file(output(), "job.out"), energies=energies, energy_unit="eV")
    assert (data.energies[0], data.forces, data.level, data.charge) == (-47.5, None, None, -1)


def test_molpro_needs_a_choice_for_its_energy_but_not_for_its_geometry(public_data):
    path = public_data / "programs/molpro_f12.out"
    with pytest.raises(DataError, match="energy_key='F12a' or energy_key='F12b'"):
        read(path)
    data = read(path, energy_key="F12a")
    assert data.energies[0] / Hartree == pytest.approx(-78.474353560, abs=1e-9)
    np.testing.assert_array_equal(read_geometries(path)[0].positions, data.positions[0])
