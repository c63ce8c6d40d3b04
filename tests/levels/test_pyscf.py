import copy
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.calculator import SCFError
from ase.data import atomic_numbers
from levels.calculators import chains

import deltapes as dp
from deltapes.levels import workers
from deltapes.units import HARTREE
from deltapes.workflows import LabelStore, PySCF

pyscf = pytest.importorskip("pyscf")
engine = pytest.importorskip("deltapes.levels.pyscf.calculation")


def bent(name):
    atoms = molecule(name)
    atoms.rattle(0.06, seed=1)
    return atoms


@pytest.mark.parametrize("name", ["H2O", "NH2"])
@pytest.mark.parametrize(
    ("level", "options"),
    [
        ("HF/STO-3G", {}),
        ("HF/STO-3G", {"density_fit": True}),
        ("PBE0/STO-3G", {"grid": 0}),
        ("M06/STO-3G", {"grid": (20, 50), "density_fit": True}),
        ("MP2/6-31G", {}),
        ("CCSD/STO-3G", {}),
        ("CCSD(T)/6-31G", {}),
        ("CCSD(T)/STO-3G", {"frozen_core": False}),
    ],
)
def test_forces_are_the_slope_of_the_energy(name, level, options):
    assert_forces_are_the_slope(bent(name), PySCF(level, **options))


@pytest.mark.parametrize("method", ["MP2", "CCSD(T)"])
def test_forces_are_the_slope_of_a_density_fitted_correlation_energy(method):
    assert_forces_are_the_slope(bent("H2O"), PySCF(f"{method}/6-31G", density_fit=True))


@pytest.mark.parametrize("name", ["H2O", "NH2"])
def test_correlation_is_fitted_in_the_basis_that_was_made_for_it(name):
    atoms = bent(name)
    nuclei = list(zip(atoms.symbols, atoms.positions, strict=True))
    field = pyscf.M(atom=nuclei, basis="cc-pvdz", spin=None, verbose=0).HF()
    field = field.density_fit(pyscf.df.aug_etb(field.mol)).run(conv_tol=1e-10)
    second_order = field.DFMP2(frozen=1)
    second_order.with_df = pyscf.df.DF(field.mol, "cc-pvdz-ri")
    energy = PySCF("MP2/cc-pVDZ", density_fit=True).get_potential_energy(atoms)
    assert energy / HARTREE == pytest.approx(second_order.run().e_tot, abs=2e-7)


def test_a_scan_has_no_step_where_the_basis_becomes_nearly_dependent():
    calculator, spacings = PySCF("MP2/6-31++G"), np.linspace(0.35, 0.38, 7)
    frames = chains(*spacings)
    overlaps = [
        engine.scf.least_overlap(calculator._calculation(atoms).molecule) for atoms in frames
    ]
    assert overlaps[0] < 1e-6 < overlaps[-1]  # Below this, PySCF would drop a function.
    energies = [calculator.get_potential_energy(atoms) for atoms in frames]
    curve = np.polynomial.Polynomial.fit(spacings, energies, 4)
    assert energies == pytest.approx(curve(spacings), abs=1e-5)
    slope = -calculator.get_forces(frames[1])[:, 2] @ range(4)
    assert slope == pytest.approx(curve.deriv()(spacings[1]), abs=5e-3)


@pytest.mark.parametrize(("method", "spacing"), [("HF", 0.1), ("MP2", 0.24)])
def test_a_basis_that_is_dependent_within_rounding_is_refused(method, spacing):
    with pytest.raises(dp.DataError, match="linearly dependent"):
        PySCF(f"{method}/6-31++G").get_potential_energy(*chains(spacing))


def test_the_manual_lists_the_frozen_orbitals_of_each_element():
    text = (Path(__file__).parents[2] / "docs/labelling.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (\w\w?) to (\w\w?) \|.*\| (\d+) \|$", text, re.MULTILINE)
    listed = {
        number: int(count)
        for first, last, count in rows
        for number in range(atomic_numbers[first], atomic_numbers[last] + 1)
    }
    settings, shell = engine.Correlation("MP2", True, None, 1), [[0, [1.0, 1.0]]]
    for number in range(1, 104):
        atom = pyscf.M(atom=[(number, (0, 0, 0))], basis={"default": shell}, spin=None)
        assert settings.core_orbitals(atom) == listed[number]


@pytest.mark.parametrize(("name", "method"), [("NH2", "CCSD(T)"), ("CH3CH2OH", "B3LYP")])
def test_a_point_that_outgrows_its_worker_is_refused_at_once(name, method, tmp_path, monkeypatch):
    monkeypatch.setenv("DELTAPES_WORKER_MEMORY", str(10**9))
    monkeypatch.delattr(engine.Calculation, "first_solution")
    with pytest.raises(dp.DataError, match=r"needs .* GB of memory.* forces=False"):
        dp.label(molecule(name), f"{method}/aug-cc-pVTZ", tmp_path / "labels", workers=1)
    assert "0 failed, 1 waiting" in str(LabelStore(tmp_path / "labels"))


def test_no_more_workers_start_than_the_memory_holds(tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "available_memory", lambda: 700e6)
    monkeypatch.delattr(workers, "on_cores")
    assert len(dp.label(chains(0.8, 0.9), "MP2/STO-3G", tmp_path / "labels", workers=2)) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's record of the peak memory")
def test_a_triples_gradient_stays_within_the_least_share_that_it_accepts():
    script = """
import os, re
from pathlib import Path
from ase.build import molecule
from deltapes.levels import workers
from deltapes.levels.pyscf.calculator import PySCF

calculator, atoms = PySCF("CCSD(T)/cc-pVQZ"), molecule("H2")
share = calculator._calculation(atoms).least_memory(["forces"]) + workers.held_memory() + 5e6
os.environ["DELTAPES_WORKER_MEMORY"] = str(int(share))
calculator.get_forces(atoms)
peak = 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
assert peak < share < 600e6, (peak, share)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def assert_forces_are_the_slope(atoms, calculator):
    move = np.random.default_rng(0).normal(size=(3, 3))
    move /= np.linalg.norm(move)
    up, down, step = atoms.copy(), atoms.copy(), 2e-3
    up.positions += step * move
    down.positions -= step * move
    slope = (calculator.get_potential_energy(up) - calculator.get_potential_energy(down)) / 2 / step
    assert np.vdot(calculator.get_forces(atoms), move) == pytest.approx(-slope, abs=2e-4)


@pytest.mark.parametrize(
    ("method", "energy"),
    [
        ("HF", -74.942079928),
        ("MP2", -74.991229564),
        ("CCSD", -75.012760017),
        ("CCSD(T)", -75.012859894),
    ],
)
def test_water_has_the_energies_of_crawfords_programming_projects(method, energy):
    water = Atoms("OH2", [(0, 0, 0), (1.1, 0, 0), (0, 1.1, 0)])
    water.set_angle(1, 0, 2, 104)
    calculator = PySCF(f"{method}/STO-3G", frozen_core=False)
    assert calculator.get_potential_energy(water) / HARTREE == pytest.approx(energy, abs=1e-6)


def test_the_core_is_frozen_by_default():
    frozen, full = PySCF("MP2/6-31G"), PySCF("MP2/6-31G", frozen_core=False)
    assert frozen.get_potential_energy(bent("H2O")) - full.get_potential_energy(bent("H2O")) > 0.01


def test_one_electron_has_no_correlation():
    ion = Atoms("H2", [(0, 0, 0), (0, 0, 1.2)], info={"charge": 1})
    exact, cluster = PySCF("HF/6-31G"), PySCF("CCSD(T)/6-31G")
    assert cluster.get_forces(ion) == pytest.approx(exact.get_forces(ion))
    assert cluster.get_potential_energy(ion) == pytest.approx(exact.get_potential_energy(ion))


def test_a_basis_brings_its_core_potential():
    hydrogen_iodide = Atoms("HI", [(0, 0, 0), (0, 0, 1.61)])
    # With all 54 electrons it would be near -6,900 hartree.
    assert -298 < PySCF("HF/def2-SVP").get_potential_energy(hydrogen_iodide) / HARTREE < -297


def test_a_change_of_charge_or_parameter_is_noticed():
    water, calculator = bent("H2O"), PySCF("HF/STO-3G")
    neutral = calculator.get_potential_energy(water)
    water.info["charge"] = 1
    ion = calculator.get_potential_energy(water)
    assert ion == pytest.approx(PySCF("HF/STO-3G", charge=1).get_potential_energy(bent("H2O")))
    assert ion > neutral + 5
    calculator.set(level="HF/6-31G")
    assert copy.deepcopy(calculator).get_potential_energy(water) < ion - 10
    assert calculator.get_potential_energy(water) < ion - 10


def test_unconverged_points_are_left_out_and_can_be_retried(tmp_path):
    easy, hard = (Atoms("LiH", [(0, 0, 0), (0, 0, length)]) for length in (1.5, 5.0))
    path, hasty = tmp_path / "labels", PySCF("CCSD/6-31G", max_cycles=12)
    with pytest.raises(SCFError, match="did not converge"):
        hasty.get_potential_energy(hard)
    with pytest.warns(UserWarning, match="did not converge"):
        assert len(dp.label([easy, hard], hasty, path, forces=False, workers=1)) == 1
    data = dp.label([easy, hard], "CCSD/6-31G", path, forces=False, workers=1, retry=True)
    assert (len(data), data.level, LabelStore(path).failures()) == (2, "CCSD/6-31G", [])


def test_workers_agree_with_this_process(tmp_path):
    frames = [bent("H2O"), molecule("H2O")]
    here = dp.label(frames, "MP2/STO-3G", tmp_path / "here", charge=1, workers=1)
    there = dp.label(frames, "MP2/STO-3G", tmp_path / "there", charge=1, workers=2)
    assert (there.charge, there.multiplicity) == (1, 2)
    np.testing.assert_allclose(there.forces, here.forces, atol=1e-7)


@pytest.mark.parametrize(
    ("level", "options", "message"),
    [
        ("B3LYP", {}, "method/basis"),
        ("B3LPY/STO-3G", {}, "unknown method"),
        ("MP2/STO-3G", {"density_fit": True, "charge": 1}, "no forces or dipoles for an open"),
        ("HF/STO-3G", {"multiplicity": 2}, "cannot have multiplicity 2"),
        ("PBE/STO-3G", {"grid": 12}, "grid must be"),
        ("HF/no-such-basis", {}, "no-such-basis"),
    ],
)
def test_bad_settings_are_named(tmp_path, level, options, message):
    with pytest.raises(dp.DataError, match=message):
        dp.label(bent("H2O"), PySCF(level, **options), tmp_path / "water")
