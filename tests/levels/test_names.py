import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule

import deltapes as dp
from deltapes.units import HARTREE
from deltapes.workflows import PySCF, learn

pyscf = pytest.importorskip("pyscf")
theory_named = pytest.importorskip("deltapes.levels.pyscf.calculation").theory_named

WATER_NEON = Atoms("OH2Ne", [(0, 0, 0), (0, 0.76, 0.59), (0, -0.76, 0.59), (0, 0.5, 3)])


def diatomic(symbols, length, **state):
    return Atoms(symbols, [(0, 0, 0), (0.6 * length, 0, 0.8 * length)], info=state)


def hartrees(level, atoms, **options):
    return PySCF(level, **options).get_potential_energy(atoms) / HARTREE


@pytest.mark.parametrize(
    ("level", "energy"),
    [("wB97XD/6-31G", -205.237734), ("B97D/6-31G", -205.195623), ("HF/6-31G* 6D", -204.485346)],
)
def test_energies_are_those_of_psi4(level, energy):
    assert hartrees(level, WATER_NEON) == pytest.approx(energy, abs=1e-5)


@pytest.mark.parametrize("name", ["wB97X-D", "B97-D"])
def test_d2_forces_are_the_slope_of_its_energy(name):
    d2, step = theory_named(f"{name}/STO-3G")[0].d2, 1e-5
    move = np.random.default_rng(0).normal(size=(4, 3))
    up, down = (Atoms("OH2Ne", WATER_NEON.positions + way * step * move) for way in (1, -1))
    slope = (d2.compute(up)[0] - d2.compute(down)[0]) / (2 * step)
    assert np.vdot(d2.compute(WATER_NEON)[1], move) == pytest.approx(-slope, rel=1e-6)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("B3LYP-D3(BJ)", "b3lyp-d3bj"), ("PBE1PBE-D4", "pbe0-d4")]
)
def test_d3_and_d4_reach_the_energy_and_forces(ours, theirs):
    pytest.importorskip("pyscf.dispersion")
    calculator, water = PySCF(f"{ours}/STO-3G", grid=0), molecule("H2O")
    nuclei = pyscf.M(atom=list(zip(water.symbols, water.positions, strict=True)), verbose=0)
    field = nuclei.KS(xc=theirs)
    field.grids.level = 0
    assert calculator.get_potential_energy(water) / HARTREE == pytest.approx(
        field.kernel(), abs=1e-7
    )
    gradient = field.nuc_grad_method().set(grid_response=True).kernel()
    assert calculator.get_forces(water) == pytest.approx(-51.42207 * gradient, abs=1e-4)


@pytest.mark.parametrize(
    "names", [("wB97XD", "wB97X-D", "ωB97X-D"), ("M062X", "m06-2x"), ("PBE1PBE", "PBE0")]
)
def test_spellings_of_a_method_are_one(names):
    assert len({theory_named(f"{name}/STO-3G") for name in names}) == 1


@pytest.mark.parametrize(
    ("method", "message"),
    [
        ("PBE0-2", "double hybrid"),
        ("B2PLYP-D3", "double hybrid"),
        ("PBE-2", "unknown method"),
        ("B88", "unknown method"),
        ("HF-3c", "unknown method"),
        ("B88,LYP-2", "no hyphen"),
        ("B97-D3", "differ on the damping"),
        ("wB97X-V-D3", "no parameters"),
        ("oTPSS-D", "every part"),
    ],
)
def test_a_method_that_cannot_be_computed_is_refused_when_named(method, message):
    with pytest.raises(dp.DataError, match=message):
        PySCF(f"{method}/STO-3G")


@pytest.mark.parametrize(
    ("basis", "symbols", "electrons"),
    [
        ("def2-mTZVP", "HI", 26),
        ("unc-def2-SVP", "HI", 26),
        ("cc-pVDZ-PP", "HI", 26),
        ("ccecp-cc-pVDZ", "CO", 10),
        ("bfd-vdz", "CO", 10),
        ("aug-cc-pVDZ-PP", "Ag2", 38),
        ("cc-pCVDZ", "HF", 10),
    ],
)
def test_a_valence_basis_has_its_core_potential(basis, symbols, electrons):
    calculation = PySCF(f"HF/{basis}")._calculation(diatomic(symbols, 2))
    assert calculation.molecule.nelectron == electrons


@pytest.mark.parametrize(
    ("basis", "message"),
    [
        ("gth-dzvp", "GTH"),
        ("minao", "cannot describe the core of I"),
        ("cc-pVDZ", "no basis cc-pVDZ for I"),
        ("def2-TZVP 6D", "cannot mix"),
    ],
)
def test_a_basis_that_fails_an_element_is_refused_before_any_work(tmp_path, basis, message):
    with pytest.raises(dp.DataError, match=message):
        dp.label(diatomic("HI", 1.6), f"HF/{basis}", tmp_path / "labels")
    with pytest.raises(dp.DataError, match=message):
        learn(diatomic("HI", 1.6), "HF/STO-3G", f"HF/{basis}", tmp_path / "folder")
    assert not list(tmp_path.iterdir())


def test_a_pople_basis_says_that_it_is_spherical():
    with pytest.warns(UserWarning, match=r"spherical .* 'HF/6-31G\* 6D'"):
        unstated = hartrees("HF/6-31G*", molecule("H2O"))
    assert unstated == pytest.approx(hartrees("HF/6-31G* 5D", molecule("H2O")), abs=1e-8)


@pytest.mark.parametrize(
    ("symbols", "length", "multiplicity", "energy"),
    [("O2", 1.5, 3, -149.50684), ("CN", 1.4, 2, -92.12850), ("OH", 2.2, 2, -75.27920)],
)
def test_the_scf_solution_is_the_lowest_stable_one(symbols, length, multiplicity, energy):
    atoms = diatomic(symbols, length, multiplicity=multiplicity)
    assert hartrees("HF/6-31G", atoms) == pytest.approx(energy, abs=2e-5)


def test_mp2_forces_are_quiet(capfd):
    PySCF("MP2/6-31G").get_forces(molecule("H2O"))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("version", ["2.14.0", "2.15.0", "2.15"])
def test_an_old_pyscf_is_refused(monkeypatch, version):
    monkeypatch.setattr(pyscf, "__version__", version)
    with pytest.raises(ImportError, match=r"pyscf>=2\.15\.1"):
        PySCF("HF/STO-3G")


def test_pyscf_stays_below_the_memory_of_a_dask_worker():
    distributed = pytest.importorskip("distributed")
    calculation = PySCF("HF/STO-3G")._calculation(molecule("H2"))
    options = {"n_workers": 1, "dashboard_address": None, "processes": False}
    with distributed.Client(memory_limit="3GB", **options) as client:
        told = client.submit(lambda: calculation.first_solution().max_memory).result()
    assert told < 0.8 * 3000  # Dask pauses a worker at 80% of its limit.
