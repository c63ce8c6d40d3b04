"""Molpro jobs, reduced to the lines that are read."""

import numpy as np
import pytest
from ase.units import Bohr

from deltapes import DataError
from deltapes.data.outputs import read

F12 = """ !RHF-RMP2 energy                    -75.510000000000
  RHF-UCCSD-F12a energy              -75.610000000000
 !RHF-UCCSD(T)-F12a energy           -75.620000000000
  RHF-UCCSD-F12b energy              -75.605000000000
 !RHF-UCCSD(T)-F12b energy           -75.615000000000
"""
MP2 = " !MP2 total energy                    -75.520000000000\n"
GRADIENT = """ MP2 GRADIENT FOR STATE 1.1

 Atom          dE/dx               dE/dy               dE/dz

   1         0.000000000         0.000000000        -0.020000000
   2         0.000000000         0.000000000         0.020000000

"""


def step(body="", length=1.8, atom="O       8.00", electrons="NUMBER OF ELECTRONS:   5+    4-"):
    return f""" Library entry O      S cc-pVDZ              selected for orbital group  1
 ATOMIC COORDINATES

 NR  ATOM    CHARGE       X              Y              Z

   1  {atom}    0.000000000    0.000000000    0.000000000
   2  H1      1.00    0.000000000    0.000000000    {length:.9f}

 {electrons}
 !RHF STATE 1.1 Energy                -75.400000000000
 !RHF STATE 1.1 Dipole moment           0.00000000     0.00000000     0.70000000
{body}"""


def job(body, given="hf"):
    return f" {given}\n ***  PROGRAM SYSTEM MOLPRO  ***\n{body} Molpro calculation terminated\n"


@pytest.mark.parametrize(("key", "energy"), [("F12a", -75.62), ("f12B", -75.615)])
def test_the_user_chooses_the_f12_energy(key, energy):
    [result] = read(job(step(F12)), key)
    assert (result.energy, result.level) == (energy, f"CCSD(T)-{key.capitalize()}/cc-pVDZ")
    assert (result.charge, result.multiplicity) == (0, 2)


@pytest.mark.parametrize("key", [None, "energy", "F12c"])
def test_without_a_choice_the_message_lists_them(key):
    with pytest.raises(DataError, match="energy_key='F12a' or energy_key='F12b'"):
        read(job(step(F12)), key)


def test_f12_results_without_their_letter_take_it_from_the_lines_above():
    body = " !RHF-RMP2-F12 total energy   -75.590000000000\n"
    for letter, energy in [("a", -75.62), ("b", -75.615)]:
        body += f"  UCCSD-F12{letter} correlation energy   -0.200000000000\n\n"
        body += f" !RHF-UCCSD(T)-F12 energy   {energy:.12f}\n"
    assert read(job(step(body)), "F12a")[0].energy == -75.62
    assert read(job(step(body)), "F12b")[0].energy == -75.615
    with pytest.raises(DataError, match="energy_key='F12a' or energy_key='F12b'"):
        read(job(step(body)))


@pytest.mark.parametrize(
    ("given", "detail"),
    [("{mp2;core,0}", " all-electron"), ("mp2\n core", " all-electron"), ("{mp2;core,1,0}", "")],
)
def test_a_correlated_core_is_another_level(given, detail):
    assert read(job(step(MP2), given))[0].level == f"MP2/cc-pVDZ{detail}"


def test_a_job_with_one_f12_energy_needs_no_choice():
    output = job(step(" !CCSD(T)-F12b total energy   -75.630000000000\n"))
    assert read(output)[0].energy == read(output, "F12b")[0].energy == -75.63
    for refused in (output, job(step(MP2))):
        with pytest.raises(DataError, match="no energy for energy_key='F12a'"):
            read(refused, "F12a")


def test_a_loop_over_geometries_with_forces():
    one, two = read(job(step(MP2 + GRADIENT) + step(MP2.replace("52", "53"), 2.0)))
    assert (one.energy, two.energy, two.forces) == (-75.52, -75.53, None)
    assert one.forces.tolist() == [[0, 0, 0.02], [0, 0, -0.02]]
    np.testing.assert_allclose(two.positions[1], [0, 0, 2 * Bohr])


def test_the_gradient_of_an_earlier_method_is_not_taken():
    [result] = read(job(step(MP2 + GRADIENT + " !CCSD total energy   -75.600000000000\n")))
    assert (result.energy, result.forces, result.level) == (-75.6, None, "CCSD/cc-pVDZ")


def test_the_dipole_of_the_scf_is_taken_for_no_later_method():
    assert read(job(step()))[0].dipole.tolist() == [0, 0, 0.7]
    assert read(job(step(MP2)))[0].dipole is None


def test_a_core_potential_changes_neither_element_nor_charge():
    [result] = read(job(step(atom="I      25.00", electrons="NELEC=   25   SYM=1   MS2= 1")))
    assert result.numbers.tolist() == [53, 1]
    assert (result.charge, result.multiplicity, result.level) == (1, 2, "HF/cc-pVDZ")


@pytest.mark.parametrize(
    ("given", "body", "message"),
    [
        ("hf;optg", step(), "OPTG"),
        ("dip,0,0,0.01", step(), "external field"),
        ("ks,pbe;disp", step(), "dispersion"),
        ("hf", step(" !MRCI STATE 1.1 Energy   -75.700000000000\n"), "MRCI"),
        ("hf", step(atom="O       0.00"), "ghost"),
        ("hf", step(" ?APPARENTLY NO CONVERGENCE\n"), "did not converge"),
        ("hf", step(MP2 + " Numerical gradient for MP2\n"), "numerical derivatives"),
        ("hf", step(F12 + GRADIENT), "whether its gradient"),
        ("hf", step("   -75.71000000   -75.40000000\n " + "*" * 99 + "\n"), "unknown method"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals_name_their_cause(given, body, message):
    with pytest.raises(DataError, match=f"Molpro job .*{message}"):
        read(job(body, given))
