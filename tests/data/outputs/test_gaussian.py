"""Gaussian jobs, reduced to the lines that are read."""

import numpy as np
import pytest
from ase.units import Bohr

from deltapes import DataError
from deltapes.data.outputs import read

RULE = " " + "-" * 69 + "\n"
POSITIONS = np.array([[0.0, 0.0, 0.1], [0.0, 0.8, -0.5], [0.0, -0.7, -0.4]])
# Forces along the bonds have no net force and no torque.
BONDS = (POSITIONS[1:] - POSITIONS[0]) * [[0.03], [-0.02]]
FORCES = np.array([-BONDS.sum(axis=0), *BONDS])
TURN = np.array([[0, 0, 1], [1, 0, 0], [0, 1, 0]])

HF = " SCF Done:  E(RHF) =  -75.9100000000     A.U. after   10 cycles\n"
MP2 = HF + " E2 =    -0.1100000000D+00 EUMP2 =    -0.76020000000000D+02\n"
MP4 = MP2 + (
    " E3=       -0.10000000D-01        EUMP3=      -0.76030000000D+02\n"
    " E4(DQ)=   -0.10000000D-02        UMP4(DQ)=   -0.76031000000D+02\n"
    " E4(SDQ)=  -0.20000000D-02        UMP4(SDQ)=  -0.76032000000D+02\n"
)
CCSD = MP4 + (
    " DE(Corr)= -0.12000000     E(CORR)=     -76.030000000\n"
    " DE(Corr)= -0.13000000     E(CORR)=     -76.040000000     Delta=-1.00D-09\n"
)
TRIPLES = CCSD + " CCSD(T)= -0.76045000000D+02\n"
HYBRID = HF + " E2(B2PLYP) =    -0.5000000000D-01 E(B2PLYP) =    -0.75960000000000D+02\n"


def geometry(positions=POSITIONS, name="Input", numbers=(8, 1, 1)):
    rows = "".join(
        f" {index:6} {number:10} {0:11}    {x:12.6f}{y:12.6f}{z:12.6f}\n"
        for index, (number, (x, y, z)) in enumerate(zip(numbers, positions, strict=True), 1)
    )
    return (
        f"                          {name} orientation:\n{RULE}"
        " Center     Atomic      Atomic             Coordinates (Angstroms)\n"
        f" Number     Number       Type             X           Y           Z\n{RULE}{rows}{RULE}"
    )


def forces(values=FORCES):
    rows = "".join(
        f" {index:6} {number:8}       {x:15.9f}{y:15.9f}{z:15.9f}\n"
        for index, (number, (x, y, z)) in enumerate(zip((8, 1, 1), values, strict=True), 1)
    )
    return (
        " Center     Atomic                   Forces (Hartrees/Bohr)\n"
        f" Number     Number              X              Y              Z\n{RULE}{rows}{RULE}"
    )


def wrapped(line):
    return "".join(f" {line[start : start + 70]}\n" for start in range(0, len(line), 70))


def job(body, route="HF/6-31G", method="RHF", stated="", state="0 Multiplicity = 1"):
    archive = rf"1\1\GINC-A\SP\{method}\6-31G\H2O1\B\02-Feb-2020\0\\Version=G16\{stated}\\@"
    return (
        f" Entering Gaussian System, Link 0=g16\n{RULE}{wrapped('#P ' + route)}{RULE}"
        f" Charge = {state}\n{body}{wrapped(archive) if method else ''}"
        " Normal termination of Gaussian 16 at Sun Feb  2 02:02:02 2020.\n"
    )


@pytest.mark.parametrize("archived", [True, False])
@pytest.mark.parametrize(
    ("route", "method", "body", "energy", "level"),
    [
        ("HF", "RHF", HF, -75.91, "HF"),
        ("MP2(Full)", "RMP2-FU", MP2, -76.02, "MP2-FU"),
        ("UMP3", "UMP3-FC", MP4, -76.03, "MP3"),
        ("MP4(SDQ)", "RMP4SDQ-FC", MP4, -76.032, "MP4SDQ"),
        ("CCSD", "RCCSD-FC", CCSD, -76.04, "CCSD"),
        ("QCISD", "RQCISD-FC", CCSD, -76.04, "QCISD"),
        ("CCSD(T,MaxCyc=99)", "RCCSD(T)-FC", TRIPLES, -76.045, "CCSD(T)"),
        ("B2PLYP", "RB2PLYP-FC", HYBRID.replace("RHF", "RB2PLYP"), -75.96, "B2PLYP"),
        ("OLYP", "ROLYP", HF.replace("RHF", "ROLYP"), -75.91, "OLYP"),
    ],
)
def test_the_energy_is_that_of_the_method(route, method, body, energy, level, archived):
    body = geometry() + " Standard basis: 6-31G (6D, 7F)\n" + body
    [result] = read(job(body, f"{route}/6-31G", method * archived))
    assert (result.energy, result.level) == (energy, f"{level}/6-31G")
    assert result.forces is None


@pytest.mark.parametrize("separator", ["\\", "|"])
def test_the_archive_entry_must_agree(separator):
    output = job(geometry() + CCSD, "CCSD/6-31G", "RCCSD-FC", r"HF=-75.91\CCSD=-76.04")
    output = output.replace("\\", separator)
    assert read(output)[0].energy == -76.04
    with pytest.raises(DataError, match="archive entry"):
        read(output.replace("-76.040000000", "-76.050000000"))


def test_charge_multiplicity_and_isotopes():
    masses = " AtmWgt=  15.9949146   2.0141018   1.0078250\n"
    [result] = read(job(masses + geometry() + HF, method="UHF", state="-1 Multiplicity = 2"))
    assert (result.charge, result.multiplicity, result.level) == (-1, 2, "HF/6-31G")
    assert result.masses.tolist() == [15.9949146, 2.0141018, 1.007825]
    assert read(job(masses.replace("2.0141018", "1.0078250") + geometry() + HF))[0].masses is None


@pytest.mark.parametrize("axes", [np.eye(3), TURN], ids=["input", "standard"])
def test_forces_come_with_their_own_orientation(axes):
    body = geometry() + geometry(POSITIONS @ TURN, "Standard") + HF + forces(FORCES @ axes)
    [result] = read(job(body))
    np.testing.assert_allclose(result.positions, POSITIONS @ axes)
    np.testing.assert_allclose(result.forces, FORCES @ axes, atol=1e-9)


def test_an_ions_dipole_is_brought_from_the_standard_orientation_into_the_inputs():
    charges = np.array([0.2, 0.3, 0.5])
    standard = POSITIONS @ TURN + [0.5, -1.0, 2.0]
    printed = " Dipole        =" + "".join(f"{x:16.8E}" for x in charges @ standard / Bohr) + "\n"
    body = geometry() + geometry(standard, "Standard") + HF + printed
    [result] = read(job(body, state="1 Multiplicity = 2"))
    np.testing.assert_allclose(result.dipole * Bohr, charges @ POSITIONS, atol=1e-7)


@pytest.mark.parametrize("shift", range(8))
def test_a_route_may_wrap_anywhere(shift):
    route = f"B3LYP/6-31G {'x' * (48 + shift)} TD Force"
    with pytest.raises(DataError, match="excited states"):
        read(job(geometry() + HF, route))


def test_columns_that_touch():
    huge = np.array([[0, 345.5, -2001.75], [0, -345.5, 2001.75], [0, 0, 0]])
    assert "000-2001" in forces(huge)
    assert read(job(geometry() + HF + forces(huge)))[0].forces.tolist() == huge.tolist()


def test_dummy_atoms_are_left_out():
    table = geometry([[1, 1, 1], *POSITIONS], "Z-Matrix", (-1, 8, 1, 1))
    [result] = read(job(table + HF + forces()))
    assert result.numbers.tolist() == [8, 1, 1]
    np.testing.assert_allclose(result.positions, POSITIONS)


def test_counterpoise():
    body = geometry() + HF + HF.replace("-75.91", "-38.50") * 4
    body += " Counterpoise corrected energy =     -75.908000000000\n"
    [result] = read(job(body, "HF/6-31G Counterpoise=2"))
    assert (result.energy, result.level) == (-75.908, "HF/6-31G counterpoise")


def test_an_optimisation_with_frequencies_gives_each_step_once():
    final = geometry(POSITIONS * 1.1) + HF.replace("75.91", "75.92") + forces(FORCES / 10)
    route = "Opt Freq B3LYP/6-31G Integral=UltraFine SCF=(MaxCycle=99) EmpiricalDispersion=GD3"
    steps = job(geometry() + HF + forces() + final + geometry(POSITIONS * 1.1), route, "RB3LYP")
    results = read(steps + job(final, "Geom=AllCheck GenChk RB3LYP/6-31G Freq", "RB3LYP"))
    assert [result.energy for result in results] == [-75.91, -75.92]
    assert {result.level for result in results} == {"B3LYP-GD3/6-31G"}
    np.testing.assert_allclose(results[1].forces, FORCES / 10, atol=1e-9)
    with pytest.raises(DataError, match="frequency step is missing"):
        read(steps)


def test_linked_jobs_must_all_end():
    one = job(geometry() + TRIPLES + forces(), "CCSD(T)/6-31G", "RCCSD(T)-FC")
    two = job(geometry(POSITIONS * 2) + HF)
    assert [result.level for result in read(one + two)] == ["CCSD(T)/6-31G", "HF/6-31G"]
    for before, output in [("", one), (one, two)]:
        lines = output.splitlines(keepends=True)
        for end in range(1, len(lines)):
            with pytest.raises(DataError, match="did not end normally"):
                read(before + "".join(lines[:end]))


def test_an_scf_must_converge_in_the_end():
    failed = geometry() + " >>>>>>>>>> Convergence criterion not met.\n" + HF.replace("91", "80")
    assert read(job(failed + HF, "HF/6-31G SCF=XQC"))[0].energy == -75.91
    with pytest.raises(DataError, match="did not converge"):
        read(job(failed))


@pytest.mark.parametrize(
    ("route", "body", "message"),
    [
        ("G4MP2", geometry() + MP2, "composite"),
        ("ROCBS-QB3", geometry() + MP2, "composite"),
        ("B3LYP/6-31G TD(Root=2) Force", geometry() + HF, "excited states"),
        ("CASSCF(2,2)/6-31G", geometry() + HF, "CASSCF"),
        ("ONIOM(HF/6-31G:UFF)", geometry() + HF, "ONIOM"),
        ("HF/6-31G Field=X+10", geometry() + HF, "external field"),
        ("HF/6-31G Charge", geometry() + HF, "point charges"),
        ("BD/6-31G", geometry() + CCSD, "method of 'bd/6-31g'"),
        ("MP3/6-31G", geometry() + MP2, "no MP3"),
        ("HF/6-31G", geometry(numbers=(8, 1, 0)) + HF, "ghost"),
        ("HF/6-31G", geometry(numbers=(8, 1, -2)) + HF, "periodic"),
        ("HF/6-31G Force=EnOnly", geometry() + HF * 3 + forces(), "numerical derivatives"),
        ("HF/6-31G", geometry(name="Standard") + HF + forces(), "NoSymm"),
        ("HF/6-31G", geometry() + HF + forces().replace("    0.024000000", "*" * 15), r"\*\*\*"),
        ("HF/6-31G", geometry() + HF + forces(FORCES * 0 + 12345), "separate numbers"),
        ("HF/6-31G Guess=Only", geometry(), "no energy"),
    ],
    ids=lambda value: value[:20].strip(),
)
def test_refusals_name_their_cause(route, body, message):
    with pytest.raises(DataError, match=f"Gaussian job .*{message}"):
        read(job(body, route, method=""))
