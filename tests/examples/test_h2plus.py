import importlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import deltapes as dp

EXAMPLE = Path(__file__).parents[2] / "examples" / "h2plus"


@pytest.fixture
def script(monkeypatch):
    """Import one of the example's modules, and keep its work in this process."""
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.setenv("DELTAPES_NUM_THREADS", "1")
    return importlib.import_module


def test_the_lcao_curve_has_the_textbook_well_and_its_own_slope(script):
    curve, r = script("curves").lcao_curve, np.geomspace(0.15, 20, 4001)
    energies, slopes = curve(r)
    assert r[energies.argmin()] == pytest.approx(2.49, abs=0.005)
    assert energies.min() + 0.5 == pytest.approx(-0.065, abs=0.0005)
    np.testing.assert_allclose(slopes, curve(r + 1e-30j)[0].imag / 1e-30, rtol=1e-9, atol=1e-14)


def test_the_exact_curve_is_the_published_one(script, public_data):
    curves, table = script("curves"), dp.datasets.load("h2plus-exact")
    table = table[curves.bond_lengths(table) < 21]
    energies, slopes = np.vectorize(curves.exact_curve)(curves.bond_lengths(table))
    np.testing.assert_allclose(energies, table.energies / dp.units.HARTREE, rtol=0, atol=1e-10)
    published = -table.forces[:, 1, 2] * dp.units.BOHR / dp.units.HARTREE
    np.testing.assert_allclose(slopes, published, rtol=0, atol=1e-8)


@pytest.mark.parametrize("force_weight", [0, 1])
def test_the_stored_sweep_holds_the_notes_table(script, force_weight):
    protocol, sweep = script("protocol"), script("sweep")
    results = sweep.completed(EXAMPLE / "sweep.csv", [])
    direct, on_coulomb = protocol.errors_of(results, protocol.CUTOFFS, "lcao", "adam", force_weight)
    ratios = np.median(direct / on_coulomb, axis=1)
    np.testing.assert_allclose(ratios, script("study").NOTE[force_weight], rtol=0.02)
    assert protocol.crossover(protocol.CUTOFFS, ratios) == (2.0 if force_weight else 3.0)


@pytest.mark.parametrize(("force_weight", "cutoff"), [(0, 0.15), (1, 2.0)])
def test_a_fresh_run_gives_the_stored_errors_and_resumes(script, tmp_path, force_weight, cutoff):
    sweep, path = script("sweep"), tmp_path / "sweep.csv"
    cases = [sweep.Case("lcao", "adam", force_weight, cutoff, 11)]
    fresh = sweep.completed(path, cases)
    stored = sweep.completed(EXAMPLE / "sweep.csv", [])
    assert fresh[cases[0]] == pytest.approx(stored[cases[0]], rel=0.01)
    assert sweep.completed(path, cases) == fresh
    assert len(path.read_text().splitlines()) == 2


def test_each_seed_matches_the_notes_own_results(script, public_data):
    protocol = script("protocol")
    results = script("sweep").completed(EXAMPLE / "sweep.csv", [])
    note = json.loads((public_data / "h2plus_results.json").read_text())["derived"]["energy"]
    direct, on_coulomb = protocol.errors_of(results, protocol.CUTOFFS, "lcao", "adam", 0)
    published = [entry["ratios"] for entry in note["per_cutoff"].values()]
    np.testing.assert_allclose(direct / on_coulomb, published, rtol=0.02)
    assert np.median([direct[0], on_coulomb[0]], axis=1) == pytest.approx([27_113, 525], rel=0.01)


def test_the_defaults_on_coulomb_are_within_half_a_wavenumber(script):
    model = dp.DeltaModel(dp.Coulomb(), dp.NeuralNet())
    assert script("protocol").out_of_fold_error(model) < 0.5


def test_the_study_prints_its_table_and_draws(script, tmp_path, monkeypatch, capsys):
    study, stored = script("study"), script("sweep").completed(EXAMPLE / "sweep.csv", [])
    monkeypatch.setattr(study, "run", lambda cases: ((case, stored[case]) for case in cases))
    study.main(tmp_path)
    assert "Crossover: 2.0 bohr (the note: 2.0)" in capsys.readouterr().out
    assert (tmp_path / "h2plus.png").stat().st_size > 10_000


def test_the_sweep_is_complete_and_draws(script, tmp_path, capsys):
    sweep = script("sweep")
    assert set(sweep.completed(EXAMPLE / "sweep.csv", [])) == set(sweep.cases())
    shutil.copy(EXAMPLE / "sweep.csv", tmp_path)
    sweep.main(tmp_path)
    assert "exact, Levenberg–Marquardt" in capsys.readouterr().out
    assert (tmp_path / "h2plus-sweep.png").stat().st_size > 10_000


def test_the_default_optimiser_climbs_the_wall_without_a_baseline(script):
    """The wall needs weights of about 50, which the penalty on weights must allow."""
    data = script("curves").frames("lcao").without_forces()
    assert dp.NeuralNet(guard=False).fit(data).training_errors_.rmse < 2000
