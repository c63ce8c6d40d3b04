"""Q-Chem and CFOUR jobs, reduced to the lines that are read."""

import numpy as np
import pytest
from ase.units import Bohr, Debye

from deltapes import DataError
from deltapes.data.outputs import read

GRADIENT = np.arange(-10, 11).reshape(7, 3) / 100
CFOUR = """  * CFOUR Coupled-Cluster techniques for Computational Chemistry *
       BASIS                IBASIS          PVDZ        [  8]    ***
       CALCLEVEL            ICLLVL          CCSD        [ 10]    ***
       CHARGE               ICHRGE             1                 ***
       EXCITE               IEXCIT          NONE        [  0]    ***
       MULTIPLICTY          IMULTP             2                 ***
       ZFIELD               IZEFLD             0               x 10-6
 Z-matrix   Atomic            Coordinates (in bohr)
  Symbol    Number           X              Y              Z
 ----------------------------------------------------------------
     O         8         0.00000000     0.00000000     0.12000000
     X         0         1.00000000     0.00000000     0.12000000
     H         1         0.00000000     1.50000000    -1.00000000
     H         1         0.00000000    -1.50000000    -1.00000000
 ----------------------------------------------------------------
     E(SCF)=       -75.600000000000000      0.1000000000D-07
  Total number of coordinates:  9


   1   H #1 1   x      0.0000000000
   2            y      1.5000000000
   3            z     -1.0000000000

   4   H #1 2   x      0.0000000000
   5            y     -1.5000000000
   6            z     -1.0000000000

   7   O #2     x      0.0000000000
   8            y      0.0000000000
   9            z      0.1200000000


  Symmetry Coordinates
                            Molecular gradient
                            ------------------

                         H #1 y     0.0400000000
                         H #1 z    -0.0300000000
                         O #2 z     0.0300000000


 H #1 1     0.0000000000            0.0200000000           -0.0150000000
 H #1 2     0.0000000000           -0.0200000000           -0.0150000000
 O #2       0.0000000000            0.0000000000            0.0300000000


  Molecular gradient norm 0.583E-01
--executable xvdint finished with status     0 in        0.05 seconds (walltime).
  The final electronic energy is       -75.800000000000000 a.u.
"""


def step(spacing=1.0, after="", gradient="SCF"):
    atoms = "".join(
        f"    {n + 1}      H    0.000000   0.000000  {n * spacing:.6f}\n" for n in range(7)
    )
    table = f" Gradient of {gradient} Energy\n"
    for block in (range(6), range(6, 7)):
        table += " " + "".join(f"{atom + 1:12}" for atom in block) + "\n"
        for axis in range(3):
            table += f"{axis + 1:5}" + "".join(f"{x:12.7f}" for x in GRADIENT[block, axis]) + "\n"
    return (
        "             Standard Nuclear Orientation (Angstroms)\n"
        f"    I     Atom           X                Y                Z\n ------\n{atoms} ------\n"
        " Exchange:     0.2500 Hartree-Fock + 0.7500 PBE\n"
        f" Total energy in the final basis set =     {-3 * spacing:.10f}\n{after}{table}"
    )


def qchem(body, rem="method pbe0", more=""):
    rule = "-" * 62
    return (
        f"Welcome to Q-Chem\n{rule}\nUser input:\n{rule}\n$molecule\n1 3\nH 0 0 0\n$end\n"
        f"$comment\nsolvent_method is off\n$end\n$rem\n{rem}\nBASIS = cc-pvdz\n$end\n{more}{rule}\n"
        f"{body} *  Thank you very much for using Q-Chem.  Have a nice day.  *\n"
    )


def test_qchem_optimisation():
    one, two = read(qchem(step() + step(1.5), "jobtype opt\nmethod = PBE0\nDFT_D D3_BJ"))
    assert (one.energy, two.energy, two.positions[2, 2]) == (-3, -4.5, 3)
    assert (two.charge, two.multiplicity, two.level) == (1, 3, "PBE0-D3_BJ/cc-pVDZ")
    np.testing.assert_allclose(two.forces, -GRADIENT)


def test_qchem_prints_positions_in_bohr_on_request_and_its_dipole_in_debye():
    dipole = "    Dipole Moment (Debye)\n   X   0.0000   Y   0.0000   Z   -1.5000\n"
    [result] = read(qchem(step(after=dipole).replace("Angstroms", "Bohr")))
    assert result.positions[2, 2] == pytest.approx(2 * Bohr)
    assert result.dipole * Bohr == pytest.approx([0, 0, -1.5 * Debye])


def test_qchem_forces_belong_to_the_method():
    mp2 = "        MP2         total energy =      -3.20000000 au\n"
    [result] = read(qchem(step(after=mp2, gradient="MP2"), "jobtype force\nmethod mp2"))
    assert result.energy == -3.2
    np.testing.assert_allclose(result.forces, -GRADIENT)
    with pytest.raises(DataError, match="gradients of mp2"):
        read(qchem(step(after=mp2), "jobtype force\nmethod mp2"))


def test_qchem_with_tabs_and_an_input_that_runs_into_its_rule():
    mp2 = " RI-MP2 TOTAL ENERGY\t\t=      -3.20000000 au\n"
    output = qchem(step(after=mp2, gradient="MP2"), "jobtype\tforce\nmethod\trimp2")
    [result] = read(output.replace("$end\n--", "$end--"))
    assert (result.energy, result.level) == (-3.2, "RIMP2/cc-pVDZ")
    np.testing.assert_allclose(result.forces, -GRADIENT)


def test_qchem_with_a_correlated_core_is_another_level():
    body = step(after="  MP2  total energy =  -3.20000000 au\n")
    assert read(qchem(body, "method mp2\nn_frozen_core 0"))[0].level == "MP2/cc-pVDZ all-electron"
    assert read(qchem(body, "method mp2\nn_frozen_core fc"))[0].level == "MP2/cc-pVDZ"


@pytest.mark.parametrize(
    ("setting", "level"),
    [
        ("FROZEN_CORE    IFROCO    OFF", "CCSD/PVDZ"),
        ("FROZEN_CORE    IFROCO    ON", "CCSD/PVDZ frozen-core"),
        ("DROPMO         IDRPMO    1", "CCSD/PVDZ frozen-core"),
    ],
)
def test_cfour_with_a_frozen_core_is_another_level(setting, level):
    output = CFOUR.replace("EXCITE", f"{setting}\n       EXCITE")
    assert read(output)[0].level == level
    assert read(output.replace("CCSD ", "SCF "))[0].level == "HF/PVDZ"


def test_cfour_forces_follow_the_atoms_of_the_z_matrix():
    [result] = read(CFOUR)
    assert result.numbers.tolist() == [8, 1, 1]
    np.testing.assert_allclose(result.positions[:, 1], [0, 1.5 * Bohr, -1.5 * Bohr])
    assert result.forces.tolist() == [[0, 0, -0.03], [0, -0.02, 0.015], [0, 0.02, 0.015]]
    assert (result.energy, result.charge, result.multiplicity) == (-75.8, 1, 2)
    assert result.level == "CCSD/PVDZ"


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (qchem(step(), "method pbe0\ncis_n_roots 2"), "excited states"),
        (qchem(step(), "method pbe0\njobtype aimd"), "aimd"),
        (qchem(step(after=" MP2 correlation\n"), "method xyg3"), "method xyg3"),
        (qchem(step(), "method ccsd(t)"), r"one ccsd\(t\) energy"),
        (qchem(step(), more="$external_charges\n$end\n"), "external_charges"),
        (qchem(step()) * 2, "several jobs"),
        (CFOUR.replace("NONE ", "EOMEE"), "EXCITE=EOMEE"),
        (CFOUR.replace("0               x", "25              x"), "ZFIELD=25"),
        (CFOUR.replace("X         0", "GH      110"), "ghost"),
        (CFOUR.replace("status     0", "status   256"), "did not end normally"),
        (CFOUR.replace("y      1.5", "y      1.4"), "cannot be matched"),
        (CFOUR * 2, "more than one geometry"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_their_cause(output, message):
    with pytest.raises(DataError, match=message):
        read(output)
