"""Public outputs of every program, and texts that are not read."""

import logging

import numpy as np
import pytest

from deltapes import DataError
from deltapes.data.outputs import read

# The last frame's energy, largest force, charge and multiplicity.
VALUES = {
    "g16_ccsdt.log": (-75.017760422, None, 0, 1),
    "g09_ccsd.log": (-75.017683640, None, 0, 1),
    "g16_mp3.log": (-75.012800931, None, 0, 1),
    "g09_hcn_triplet.out": (-93.153787499, 9.7021e-5, 0, 3),
    "orca4_dlpno.log": (-691.857172770, None, 0, 1),
    "orca4_dlpno_numgrad.out": (-959.335925846, 0.071726232, -1, 1),
    "orca4_engrad.out": (-1.139851613, 0.085347768, 0, 1),
    "orca6_ccsdt.out": (-75.013556306, None, 0, 1),
    "orca3.engrad": (-40.451584615, 0.006508356, None, None),
    "molpro_f12.out": (-78.468809023, None, 0, 1),
    "molpro_uf12.out": (-75.658009576, None, 0, 2),
    "psi4_ccsdt.out": (-75.017834881, None, 0, 1),
    "cfour_ccsdt.c4": (-75.017834877, None, 0, 1),
    "qchem_ccsdt.out": (-75.017760300, None, 0, 1),
    "nwchem_ccsdt.out": (-75.017834859, None, 0, 1),
}


@pytest.fixture
def content(public_data, name):
    return (public_data / "programs" / name).read_text(encoding="utf-8")


def key(name):
    return "F12b" if name.startswith("molpro") else None


@pytest.mark.parametrize("name", VALUES)
def test_the_values_that_each_output_prints(name, content):
    result = read(content, key(name))[-1]
    largest = None if result.forces is None else np.abs(result.forces).max()
    found = (result.energy, largest, result.charge, result.multiplicity)
    assert found == pytest.approx(VALUES[name], abs=1e-9)


@pytest.mark.parametrize(
    ("name", "energy"), [("molpro_f12.out", -78.474353560), ("molpro_uf12.out", -75.663696424)]
)
def test_f12a(content, energy):
    assert read(content, "F12a")[0].energy == pytest.approx(energy, abs=1e-9)


@pytest.mark.parametrize("name", ["g16_cbsqb3.out"])
def test_a_composite_method_is_refused(content):
    with pytest.raises(DataError, match="composite"):
        read(content)


@pytest.mark.parametrize("name", [*VALUES, "g16_cbsqb3.out"])
def test_an_output_that_is_cut_off_is_refused(name, content):
    """Below 4,000 characters a banner may be missing; the last lines only follow the result."""
    margin = {"orca3.engrad": 1, "qchem_ccsdt.out": 250}.get(name, 150)
    end = len(content.rstrip()) - margin
    after_jobs = [content.find("\n", content.find("Normal termination")) + 1]
    for cut in [*range(end, 0, -max(1, end // 60)), *after_jobs]:
        if cut > end:
            continue
        try:
            assert read(content[:cut], key(name)) is None and cut < 4000
        except DataError as error:
            assert "did not end normally" in str(error) or "composite" in str(error)


@pytest.mark.parametrize(
    "name",
    [
        "g16_ccsdt.log",
        "g09_hcn_triplet.out",
        "orca4_dlpno.log",
        "molpro_f12.out",
        "psi4_ccsdt.out",
        "qchem_ccsdt.out",
        "nwchem_ccsdt.out",
    ],
)
def test_cclib_finds_the_same_molecule(name, content, public_data):
    cclib = pytest.importorskip("cclib")
    other = cclib.io.ccread(str(public_data / "programs" / name), loglevel=logging.ERROR)
    result = read(content, key(name))[-1]
    assert result.numbers.tolist() == other.atomnos.tolist()
    ours, theirs = (
        np.linalg.norm(positions[:, None] - positions, axis=2)
        for positions in (result.positions, other.atomcoords[-1])
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize(
    ("banner", "program"),
    [
        (" *         GAMESS VERSION = 30 JUN 2021 (R1)          *", "GAMESS"),
        (" * Firefly version 8.2.0 *\n * GAMESS VERSION =  6 JUN 1999 *", "Firefly"),
        ("   ****  Dalton - An Electronic Structure Program  ****", "Dalton"),
        (" dscf (a) : TURBOMOLE V7.4 ( 1 )", "Turbomole"),
        ("     |           x T B           |", "xtb"),
        (" vasp.6.3.0 20Jan22 complex", "VASP"),
        ("     Program PWSCF v.7.2 starts", "Quantum ESPRESSO"),
    ],
)
def test_other_programs_are_refused_by_name_whatever_they_cite(banner, program):
    with pytest.raises(DataError, match=f"output of {program},"):
        read(f"{banner}\n Integrals from the Northwest Computational Chemistry Package\n")


@pytest.mark.parametrize(
    "text",
    ["", "r,Molpro,ORCA,Gaussian\n1.0,-1.1,-1.1,-1.1\n", "# From TURBOMOLE V7.4\n1.0 -1.1\n"],
)
def test_a_table_that_names_a_program_is_no_output(text):
    assert read(text) is None


@pytest.mark.parametrize("name", ["psi4_ccsdt.out"])
def test_only_molpro_offers_a_choice_of_energy(content):
    assert len(read(content, "energy")) == 1
    with pytest.raises(DataError, match="leave out energy_key='F12a'"):
        read(content, "F12a")
