"""The commands that compute labels."""

from pathlib import Path

import ase.io
import pytest
from ase.build import molecule
from learning.shortcuts import basis_files_read_once, quick_samplers  # noqa: F401

import deltapes as dp
from deltapes.cli import main
from deltapes.learning.subjects import folder_of_molecule
from deltapes.workflows import LabelStore, PySCF


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ase.io.write("water.xyz", molecule("H2O"))

    def run(line, status=0):
        assert main(line.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_label_writes_the_labels_and_keeps_its_store(run):
    pytest.importorskip("pyscf")
    line = "label HF/STO-3G water.xyz -o hf.npz --charge 1"
    assert "hf.labels: 1 labelled, 0 failed" in run(line)
    data = dp.read("hf.npz")
    assert (data.charge, data.multiplicity, data.level) == (1, 2, "HF/STO-3G")
    expected = PySCF("HF/STO-3G", charge=1).get_forces(molecule("H2O"))
    assert data.forces[0] == pytest.approx(expected, abs=1e-5)
    assert "--density-fit was False" in run(f"{line} --density-fit --overwrite", status=1)


def test_label_takes_xtb_but_no_setting_of_pyscf_with_it(run):
    tblite = pytest.importorskip("tblite.ase")
    run("label gfn2-xtb water.xyz -o out.xyz")
    data = dp.read("out.xyz")
    expected = tblite.TBLite(method="GFN2-xTB", verbosity=0).get_potential_energy(molecule("H2O"))
    assert (data.energies[0], data.level) == (pytest.approx(expected, abs=1e-5), "GFN2-xTB")
    refusal = run("label GFN2-xTB water.xyz -o other.xyz --density-fit", status=1)
    assert "GFN2-xTB has no setting --density-fit" in refusal


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("label HF/STO-3G water.xyz -o hf.pdb", "to keep its labels"),
        ("learn caffeine --low HF/STO-3G --high HF/3-21G -o model.h5", "neither a file"),
        ("learn H2O --low HF/STO-3G --high CCSD(T) -o model.h5", "method/basis"),
        ("spectrum HF --low HF/STO-3G --high HF/3-21G --mass C=13C", "C"),
        ("spectrum h2o-ccsdt --budget 10", "is a model already"),
        ("tunnel h2o-ccsdt --charge 1", "is a model already"),
    ],
)
def test_a_mistake_is_refused_before_any_work(run, line, message):
    pytest.importorskip("pyscf")
    assert message in run(line, status=1)
    assert list(Path().iterdir()) == [Path("water.xyz")]


def test_spectrum_learns_a_molecule_first(run):
    pytest.importorskip("pyscf")
    printed = run("spectrum HF --low HF/STO-3G --high HF/3-21G --workers 1")
    ir = dp.analysis.spectrum(dp.load("HF-labels/model.h5"))
    assert f"{ir.fundamentals[0]:.1f}" in printed
    # A calculator's spectrum is by VPT2.
    ir = dp.analysis.spectrum(dp.load("HF-labels/model.h5"), method="vpt2")
    direct = dp.analysis.spectrum(PySCF("HF/3-21G"), ir.atoms)
    assert ir.fundamentals == pytest.approx(direct.fundamentals, abs=5)
    assert ir.intensities == pytest.approx(direct.intensities, rel=0.02)


def test_learn_starts_from_a_name_and_resumes_from_a_file(run):
    pytest.importorskip("pyscf")
    options = "--low HF/STO-3G --high HF/3-21G -o h2.h5 --workers 1"
    printed = run(f"learn H2 {options}")
    model = dp.load("h2.h5")
    assert f"HF/3-21G: {model.validation_.labels} labels" in printed
    truth = dp.analysis.frequencies(PySCF("HF/3-21G"), dp.analysis.minimize(model))
    assert dp.analysis.frequencies(model) == pytest.approx(truth, abs=3)
    ase.io.write("h2.xyz", molecule("H2"))
    run(f"learn h2.xyz {options} --overwrite")
    assert len(LabelStore("h2-labels/high/train.labels").points()) == model.validation_.labels


def test_files_of_one_name_get_a_folder_each(run):
    pytest.importorskip("tblite")
    for name in "HF", "HCl":
        Path(name).mkdir()
        ase.io.write(f"{name}/opt.xyz", molecule(name))
        with quick_samplers():
            run(f"spectrum {name}/opt.xyz --low GFN1-xTB --high GFN2-xTB --target 0.01 --budget 10")
        saved = dp.load(f"{name}-opt-labels/model.h5")
        assert sorted(saved.molecule.numbers) == sorted(molecule(name).numbers)

    # The first release named the folder for the file alone. It serves the molecule that it is of.
    Path("HF-opt-labels").rename("opt-labels")
    assert folder_of_molecule(Path("HF/opt.xyz"), molecule("HF")) == Path("opt-labels")
    assert folder_of_molecule(Path("HCl/opt.xyz"), molecule("HCl")) == Path("HCl-opt-labels")


def test_a_plan_is_printed_and_nothing_is_computed(run):
    pytest.importorskip("pyscf")
    assert "[CCSD(T) - MP2]/cc-pVTZ" in run("spectrum H2CO --plan")
    assert list(Path().iterdir()) == [Path("water.xyz")]


def test_smiles_is_learned_on_the_levels_that_are_listed(run):
    pytest.importorskip("rdkit")
    pytest.importorskip("tblite")
    assert "O–H stretch" in run("spectrum --smiles O --levels GFN1-xTB GFN2-xTB")
    [saved] = Path().glob("H2O-*-labels/model.h5")
    assert dp.load(saved).validation_.level == "GFN2-xTB"
    assert "also uses that file" in run(f"learn --smiles O --low {saved}", status=1)


def test_a_command_that_waits_for_another_program_says_so(run):
    assert "out-inputs without an output (1)" in run(
        "label HF/STO-3G water.xyz -o out.xyz --program psi4", 3
    )
    assert len(list(Path("out-inputs").glob("*.in"))) == 1
