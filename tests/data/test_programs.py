"""Gaussian and ORCA outputs, reduced to the lines that are parsed."""

import pytest
from ase.units import Bohr, Hartree

from deltapes import DataError
from deltapes.data import read

GAUSSIAN = r""" Entering Gaussian System, Link 0=g16
 #P CCSD(T)/cc-pVTZ Force
 Charge = -1 Multiplicity = 1
                          Input orientation:
 ---------------------------------------------------------------------
 Center     Atomic      Atomic             Coordinates (Angstroms)
 Number     Number       Type             X           Y           Z
 ---------------------------------------------------------------------
      1          8           0        0.000000    0.000000    0.000000
      2          1           0        0.000000    0.000000    0.970000
 ---------------------------------------------------------------------
 SCF Done:  E(RHF) =  -75.3900000000     A.U. after   10 cycles
 CCSD(T)= -0.75660000000D+02
 Center     Atomic                   Forces (Hartrees/Bohr)
 Number     Number              X              Y              Z
 -------------------------------------------------------------------
      1        8           0.000000000    0.000000000    0.010000000
      2        1           0.000000000    0.000000000   -0.010000000
 -------------------------------------------------------------------
 1\1\GINC-NODE\Force\RCCSD(T)-FC\CC-p
 VTZ\H1O1(1-)\USER\01-Jan-2026\0\\@
 Normal termination of Gaussian 16 at Thu Jan  1 00:00:00 2026.
"""

ORCA = """                                 * O   R   C   A *
CARTESIAN COORDINATES (ANGSTROEM)
---------------------------------
  O      0.000000    0.000000    0.000000
  H      0.000000    0.000000    0.970000

Number of atoms                             ...      2
 Total Charge           Charge          ....   -1
 Multiplicity           Mult            ....    1
FINAL SINGLE POINT ENERGY       -75.660000000000
CARTESIAN GRADIENT
------------------

   1   O   :    0.000000000    0.000000000   -0.010000000
   2   H   :    0.000000000    0.000000000    0.010000000

                             ****ORCA TERMINATED NORMALLY****
"""

PROGRAMS = pytest.mark.parametrize("output", [GAUSSIAN, ORCA], ids=["gaussian", "orca"])


@PROGRAMS
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_labels_charge_and_multiplicity(file, output, line_end):
    data = read(file(output.replace("\n", line_end), "job.out"))
    assert data.energies == pytest.approx([-75.66 * Hartree])
    assert data.forces[0, :, 2] * Bohr / Hartree == pytest.approx([0.01, -0.01])
    assert (data.charge, data.multiplicity) == (-1, 1)


@PROGRAMS
def test_a_pattern_reads_files_in_natural_order(file, tmp_path, output):
    for job in (10, 2, 1):
        file(output.replace("0.970000", f"1.{job:02}0000"), f"job{job}.log")
    data = read(tmp_path / "job*.log")
    assert data.positions[:, 1, 2].tolist() == [1.01, 1.02, 1.10]
    assert data.source == "job1.log and 2 more"


@PROGRAMS
def test_a_job_cut_off_at_any_line_is_an_error(file, output):
    lines = output.splitlines(keepends=True)
    for end in range(1, len(lines)):
        with pytest.raises(DataError, match=r"dead\.log: .*did not end normally"):
            read([file(output, "fine.log"), file("".join(lines[:end]), "dead.log")])


def test_linked_gaussian_jobs(file):
    second = GAUSSIAN.replace("0.970000", "1.000000")
    data = read(file(GAUSSIAN + second, "a.log"))
    assert data.positions[:, 1, 2].tolist() == [0.97, 1.0]
    assert data.level == "RCCSD(T)-FC/CC-pVTZ"
    with pytest.raises(DataError, match="did not end normally"):
        read(file(GAUSSIAN + second.partition(" CCSD(T)=")[0], "a.log"))
    with pytest.raises(DataError, match="frame 1: its level is RB3LYP"):
        read(file(GAUSSIAN + second.replace("RCCSD(T)-FC", "RB3LYP"), "a.log"))


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (GAUSSIAN.replace("Input orientation", "Standard orientation"), "NoSymm"),
        (ORCA.replace("660000000000", "66 (Wavefunction not fully converged!)"), "not a finite"),
        (ORCA.replace("FINAL", "$$$$ JOB NUMBER  2 $$$$\nFINAL"), "several ORCA jobs"),
    ],
    ids=["rotated", "unconverged", "several jobs"],
)
def test_labels_that_cannot_be_trusted(file, output, message):
    with pytest.raises(DataError, match=rf"job\.out: .*{message}"):
        read(file(output, "job.out"))
