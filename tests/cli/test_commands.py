import ase.io
import numpy as np
import pytest
from surfaces import labelled

import deltapes as dp
from deltapes.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    labelled(frames=100, spread=0.07).write("low.xyz")
    labelled(frames=100, spread=0.07, stiffness=1.1, offset=-4210.0).write("high.npz")

    def run(line, status=0):
        assert main(line.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return run


def test_fit_evaluate_predict_and_info(run, tmp_path):
    assert "2 permutations" in run("fit low.xyz -o low.h5 --degree 5")
    printed = run("fit high.npz --baseline low.h5 --low low.xyz --degree 4 --test 0.2 -o high.h5")
    assert "Held-out" in printed
    model, data = dp.load("high.h5"), dp.read("high.npz")
    assert str(model.evaluate(data)) in run("evaluate high.h5 high.npz --plot errors.png")
    assert (tmp_path / "errors.png").exists()
    printed = np.loadtxt(run("predict high.h5 low.xyz").splitlines())
    np.testing.assert_allclose(printed[:, 1], data.energies, rtol=0, atol=2e-3)
    run("predict high.h5 low.xyz -o out.xyz")
    np.testing.assert_allclose(dp.read("out.xyz").forces, model.energy_and_forces(data)[1])
    assert "80 frames of high.npz" in run("info high.h5")
    assert "100 frames of H2O" in run("info low.xyz")
    assert "14,752 terms" in run("info ethanol-b3lyp")
    assert "h3o-ccsdt" in run("info")


@pytest.mark.parametrize(
    ("options", "kind", "fact"),
    [
        ("", dp.PIP, "learned prior"),
        ("--degree 3 --ridge 0", dp.PIP, "13 terms up to degree 3, Morse range 1.06 Å, ridge 0"),
        ("--fitter network --hidden 3 --hidden 2 --degree 2", dp.NeuralNet, "32 weights"),
        ("--fitter force-field", dp.ForceField, "RMSE"),
    ],
)
def test_fit_offers_each_fitter(run, options, kind, fact):
    assert fact in run(f"fit low.xyz -o low.h5 {options}")
    assert type(dp.load("low.h5")) is kind
    run(f"fit high.npz --baseline low.h5 -o high.h5 {options}")
    assert type(dp.load("high.h5").correction_) is kind


def test_an_outlier_is_named_by_its_place_in_the_file_also_when_frames_are_held_out(run):
    data = labelled()
    data.energies[3] += 0.3
    data.write("bad.xyz")
    assert "left out   frame 3\n" in run("fit bad.xyz --degree 5 --test 0.1 -o bad.h5")


def test_extreme_frames_stay_out_of_the_held_out_errors(run):
    data = labelled(frames=200).without_forces()
    data.positions[::20, 1] = data.positions[::20, 2] + 0.07
    data.energies[::20] += np.geomspace(50, 500, 10)
    data.write("hot.xyz")
    printed = run("fit hot.xyz --degree 5 --test 0.3 -o hot.h5")
    assert "of extreme energy" in printed
    assert float(printed.split("\nmodel")[1].split()[1]) < 5


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit low.xyz -o a.h5 --fitter force-field --degree 3", "--degree is no setting"),
        ("fit missing.xyz -o a.h5", "missing.xyz"),
        ("fit low.xyz -o high.npz", "--overwrite"),
        ("fit low.xyz -o nowhere/a.h5", "cannot write"),
        ("fit low.xyz -o a.h5 --degree 0", "degree must"),
        ("fit low.xyz -o a.h5 --gradients", "--no-check-labels"),
        ("fit low.xyz -o a.h5 --low low.xyz", "--baseline"),
        ("fit bare.npz -o a.h5", "--energy-unit"),
        ("evaluate low.xyz low.xyz", "not a model file"),
        ("evaluate missing.h5 low.xyz", "missing.h5"),
        ("predict ethanol-ccsdt low.xyz", "C2H6O"),
        ("evaluate ethanol-ccsdt low.xyz --unit furlong", "furlong"),
        ("md ethanol-ccsdt -o md.pdf", ".traj"),
        ("dmc ethanol-ccsdt --mass D", "--mass"),
    ],
)
def test_a_users_error_is_one_message(run, line, message):
    data = labelled()
    np.savez("bare.npz", z=data.numbers, R=data.positions, E=data.energies)
    printed = run(line, status=1)
    assert printed.startswith("error: ")
    assert message in printed
    assert printed.count("\n") == 1


def test_demo(run):
    rows = {line.split()[0]: line.split() for line in run("demo out").splitlines() if line}
    assert float(rows["model"][2]) < float(rows["baseline,"][4]) / 10
    assert len(ase.io.read("out/hydronium.traj", ":")) == 251
    assert dp.load("out/hydronium.h5").provenance_.charge == 1


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
def test_a_cluster_gets_its_dissociation_energy_and_its_own_code(run, tmp_path):
    depth = dp.analysis.binding_energy(dp.pretrained("water")) / dp.units.WAVENUMBER
    printed = run("dmc water --walkers 40 --steps 50 --snapshot dimers.xyz")
    assert f"Dₑ {depth:,.1f} cm⁻¹, D₀" in printed
    ase.io.write("one.xyz", ase.io.read("dimers.xyz")[::-1])
    run("export water dimer.c --cluster one.xyz")
    assert "1:H 2:H 3:O 4:H 5:H 6:O" in (tmp_path / "dimer.c").read_text()


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")  # a hot walker may stray
def test_md_and_dmc(run):
    assert "md-0.traj to md-2.traj" in run("md ethanol-ccsdt --steps 40 --trajectories 3")
    assert len(ase.io.read("md-2.traj", ":")) == 3
    line = "dmc ethanol-ccsdt --walkers 40 --steps 50 --mass H=2.014 --checkpoint c.h5"
    assert run(f"{line} --snapshot walkers.xyz --plot dmc.png") == run(line)
    assert ase.io.read("walkers.xyz", ":")[39].get_masses()[-1] == 2.014
