"""ORCA jobs, reduced to the lines that are read, and .engrad files."""

import numpy as np
import pytest
from ase.units import Bohr

from deltapes import DataError
from deltapes.data.outputs import read

ROWS = """
   1   O   :    0.000000000    0.000000000   -0.010000000
   2   H   :    0.000000000    0.000000000    0.010000000

"""
GRADIENT = "CARTESIAN GRADIENT\n------------------\n" + ROWS
NUMERICAL = "CARTESIAN GRADIENT (NUMERICAL)\n------------------" + ROWS
MP2 = """The final MP2 gradient
  0:   0.00000000   0.00000000  -0.01000000
  1:   0.00000000   0.00000000   0.01000000

"""
ENGRAD = """#
# Number of atoms
#
 2
#
# The current total energy in Eh
#
    -75.661234567890
#
# The current gradient in Eh/bohr
#
       0.000000000000
       0.000000000000
      -0.010000000000
       0.000000000000
       0.000000000000
       0.010000000000
#
# The atomic numbers and current coordinates in Bohr
#
   8     0.0000000    0.0000000    0.0000000
   1     0.0000000    0.0000000    1.8765432
"""


def step(length=0.97, energy=-75.66, before="", after="", charge=1.0, mass=1.008):
    return f"""CARTESIAN COORDINATES (ANGSTROEM)
---------------------------------
  O      0.000000    0.000000    0.000000
  H      0.000000    0.000000    {length:.6f}

CARTESIAN COORDINATES (A.U.)
----------------------------
  NO LB      ZA    FRAG     MASS         X           Y           Z
   0 O     8.0000    0    15.999    0.000000    0.000000    0.000000
   1 H     {charge:.4f}    0     {mass:.3f}    0.000000    0.000000    {length / Bohr:.6f}

 Total Charge           Charge          ....   -1
 Multiplicity           Mult            ....    1
{before}FINAL SINGLE POINT ENERGY       {energy:.12f}
{after}"""


def job(body, given="! PBE0 def2-SVP"):
    echo = "".join(f"|{index:3}> {line}\n" for index, line in enumerate(given.splitlines(), 1))
    return (
        "      * O   R   C   A *\nYour calculation utilizes the basis: def2-SVP\n"
        f"{echo}{body}      ****ORCA TERMINATED NORMALLY****\n"
    )


@pytest.mark.parametrize(
    "body", [step(after=GRADIENT), step(after=NUMERICAL), step(before=MP2)], ids=range(3)
)
def test_each_form_of_gradient(body):
    [result] = read(job(body))
    assert (result.energy, result.charge, result.multiplicity) == (-75.66, -1, 1)
    assert result.numbers.tolist() == [8, 1]
    assert result.positions.tolist() == [[0, 0, 0], [0, 0, 0.97]]
    assert result.forces.tolist() == [[0, 0, 0.01], [0, 0, -0.01]]
    assert result.masses is None


def test_every_step_is_a_frame_and_keeps_its_own_forces():
    steps = step(0.9, -75.6, after=GRADIENT) + step(1.0, -75.7, after=GRADIENT)
    results = read(job(steps + step(1.0, -75.7) + step(1.001, -75.71)))
    assert [result.energy for result in results] == [-75.6, -75.7, -75.71]
    assert [result.forces is None for result in results] == [False, False, True]


@pytest.mark.parametrize(
    ("given", "level"),
    [
        ("! RKS pbe0 d3bj def2-SVP def2/J TightSCF PAL4 # not MP2", "PBE0-D3BJ/def2-SVP"),
        ("! UKS D3BJ PBE0 def2-SVP\n! ScanTS Freq\n%pal nprocs 2 end", "PBE0-D3BJ/def2-SVP"),
        ("! DLPNO-CCSD(T) cc-pwCVTZ/C TightPNO", "DLPNO-CCSD(T)/def2-SVP TIGHTPNO"),
    ],
)
def test_the_level_holds_what_changes_the_surface(given, level):
    assert read(job(step(), given))[0].level == level


def test_isotopes():
    assert read(job(step(mass=2.014)))[0].masses.tolist() == [15.999, 2.014]


def test_a_job_cut_off_at_any_line():
    lines = job(step(after=GRADIENT)).splitlines(keepends=True)
    for end in range(1, len(lines)):
        cut = "".join(lines[:end])
        for output in (cut, job(step()) + cut, cut + job(step())):
            with pytest.raises(DataError, match="did not end normally"):
                read(output)


@pytest.mark.parametrize(
    ("given", "body", "message"),
    [
        ("%tddft nroots 3 end", step(), "%tddft"),
        ("%maxcore 99 %casscf nel 2 end", step(), "%casscf"),
        ('%pointcharges "water.pc"', step(), "%pointcharges"),
        ("! STEOM-CCSD", step(), "STEOM-CCSD"),
        ("! PBE NEB-TS", step(), "NEB-TS"),
        ("%scf EField 0, 0, 0.01 end", step(), "external field"),
        ("* xyz 0 1\nH: 0 0 1\n*", step(), "ghost"),
        ("* xyzfile 0 1 ghost.xyz", step(charge=0), "ghost"),
        ("! CCSD EnGrad", step(), r"\.engrad"),
        ("", step(before=MP2 + "Dispersion correction  -0.001\n"), "dispersion"),
        ("", step(after="(Wavefunction not fully converged!)\n"), "did not converge"),
        ("", step(after="$$$$ JOB NUMBER  2 $$$$\n"), "several ORCA jobs"),
        ("", step(after="FINAL SINGLE POINT ENERGY  -1.0\n"), "several energies"),
        ("", step(after=GRADIENT.replace("   2   H", "cut")), "1 forces for 2 atoms"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_their_cause(given, body, message):
    with pytest.raises(DataError, match=f"ORCA job .*{message}"):
        read(job(body, given))


def test_engrad():
    [result] = read(ENGRAD.rstrip())
    assert (result.energy, result.charge, result.level) == (-75.66123456789, None, None)
    assert result.numbers.tolist() == [8, 1]
    np.testing.assert_allclose(result.positions[1], [0, 0, 1.8765432 * Bohr])
    assert result.forces.tolist() == [[0, 0, 0.01], [0, 0, -0.01]]


def test_engrad_cut_off_at_any_character():
    for end in range(ENGRAD.index(" 2"), len(ENGRAD.rstrip())):
        with pytest.raises(DataError, match="did not end normally"):
            read(ENGRAD[:end])
