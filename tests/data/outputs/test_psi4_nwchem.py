"""Jobs that Psi4 1.11 and NWChem 7.3 ran, trimmed to a few of their lines."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from ase.units import Bohr

from deltapes import DataError
from deltapes.data.outputs import read


def output(name):
    return (Path(__file__).parent / "jobs" / f"{name}.out").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("psi4-hf-gradient", "HF"),
        ("psi4-mp2-gradient", "MP2"),
        ("psi4-ccsd-gradient", "CCSD"),
        ("psi4-deuteroxide", "HF"),
        ("nwchem-hf-gradient", "HF"),
        ("nwchem-mp2-gradient", "MP2"),
    ],
)
def test_pyscf_gives_the_same_labels_at_the_geometry_that_was_read(name, method):
    pyscf = pytest.importorskip("pyscf")
    [result] = read(output(name))
    atoms = list(zip(result.numbers.tolist(), result.positions, strict=True))
    state = {"charge": result.charge, "spin": result.multiplicity - 1}
    solver = pyscf.M(atom=atoms, basis="sto-3g", verbose=0, **state).HF().run()
    solver = solver if method == "HF" else getattr(solver, method)().run()
    assert result.level == f"{method}/STO-3G"
    # Psi4 fits the density.
    tolerance = 3e-4 if name.startswith("psi4") else 2e-6
    assert result.energy == pytest.approx(solver.e_tot, abs=tolerance)
    np.testing.assert_allclose(result.forces, -solver.Gradients().kernel(), atol=tolerance)


def test_a_numerical_gradient_comes_with_the_energy_of_the_undisplaced_geometry():
    [numerical], [single] = read(output("nwchem-ccsdt-gradient")), read(output("psi4-ccsdt"))
    assert numerical.energy == pytest.approx(single.energy, abs=1e-7)
    assert numerical.level == single.level == "CCSD(T)/STO-3G"
    assert numerical.forces[0].tolist() == [0.123187, -0.06932, 0]


@pytest.mark.parametrize("name", ["psi4-optimisation", "nwchem-optimisation"])
def test_each_step_loses_the_energy_that_its_forces_predict(name):
    results = read(output(name))
    assert len(results) == {"psi4-optimisation": 6, "nwchem-optimisation": 4}[name]
    for one, two in pairwise(results):
        work = np.sum((one.forces + two.forces) / 2 * (two.positions - one.positions)) / Bohr
        assert one.energy - two.energy == pytest.approx(work, rel=0.1)


@pytest.mark.parametrize(
    ("name", "energy", "level"),
    [
        ("psi4-b3lyp-d3-gradient", -75.309866483, "B3LYP-D3BJ2B/STO-3G"),
        ("psi4-b2plyp", -75.207373484, "B2PLYP/STO-3G"),
        ("nwchem-b3lyp-d3-gradient", -75.309497030, "B3LYP-D3BJ/STO-3G"),
    ],
)
def test_functionals_come_with_their_corrections(name, energy, level):
    [result] = read(output(name))
    assert (result.energy, result.level) == (pytest.approx(energy, abs=1e-9), level)


def test_an_open_shell_has_the_level_of_a_closed_one():
    [radical] = read(output("nwchem-hydroxyl"))
    assert (radical.charge, radical.multiplicity, radical.level) == (0, 2, "MP2/STO-3G")


def test_isotopes_and_core_potentials():
    assert read(output("psi4-deuteroxide"))[0].masses == pytest.approx([15.9949, 2.0141], abs=1e-4)
    assert read(output("nwchem-hdo"))[0].masses == pytest.approx([15.995, 2.014, 1.008], abs=1e-3)
    [iodide] = read(output("nwchem-hydrogen-iodide"))
    assert (iodide.numbers.tolist(), iodide.charge, iodide.masses) == ([53, 1], 0, None)


@pytest.mark.parametrize(
    ("program", "old", "new", "message"),
    [
        ("psi4", "'scf'", "'casscf'", "method casscf"),
        ("psi4", "'scf'", "'mp2'", "no mp2 energy"),
        ("psi4", "'scf'", "name", "does not name"),
        ("psi4", "'scf')", "'scf')\nenergy('mp2')", "several methods"),
        ("psi4", "'scf'", "'scf', bsse_type='cp'", "counterpoise"),
        ("psi4", "'scf'", "'scf/cc-pv[dt]z'", "extrapolation"),
        ("psi4", "set basis", "set perturb_h true\nset basis", "external field"),
        ("psi4", "   O   ", " Gh(O) ", "ghost"),
        ("psi4", "  -Total", "Using finite-differences of\n  -Total", "numerical derivatives"),
        ("nwchem", "Gradients Module", "TDDFT Module", "TDDFT"),
        ("nwchem", "Total SCF", "Total MCSCF", "MCSCF"),
        ("nwchem", "2 H  ", "2 bqH", "ghost"),
        ("nwchem", "0.213440", "0.223440", "displaced geometries"),
        ("nwchem", " Total times", "Bq Structure Information\n Total times", "point charges"),
    ],
)
def test_refusals_name_their_cause(program, old, new, message):
    with pytest.raises(DataError, match=message):
        read(output(f"{program}-hf-gradient").replace(old, new))
