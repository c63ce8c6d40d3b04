import importlib
from functools import partial
from pathlib import Path

import ase.io
import numpy as np
import pytest

import deltapes as dp

EXAMPLE = Path(__file__).parents[2] / "examples" / "alkanes"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    return importlib.import_module("transfer")


def test_the_stored_fit_relaxes_butane_to_its_known_conformers(script):
    model, gauche = dp.load(script.FITTED), script.alkane(4)
    gauche.set_dihedral(0, 1, 2, 3, 60, indices=[3, 6, 7, 10, 11, 13])
    anti, gauche = (dp.analysis.minimize(model, each) for each in (script.alkane(4), gauche))
    assert anti.get_distance(1, 2) == pytest.approx(1.53, abs=0.01)
    assert gauche.get_dihedral(0, 1, 2, 3) == pytest.approx(65, abs=5)
    gap = (model.energy(gauche) - model.energy(anti)) / dp.units.energy_unit("kcal/mol")
    assert gap == pytest.approx(0.85, abs=0.3)


def test_the_stored_fit_keeps_a_long_chain_intact(script, tmp_path, capsys):
    script.main(tmp_path, offline=True, picoseconds=0.3)
    assert ["intact", "1"] in map(str.split, capsys.readouterr().out.splitlines())
    first, *_, last = ase.io.read(tmp_path / "c30h62.traj", ":")
    assert np.abs(last.positions - first.positions).max() > 0.3


def test_a_small_fit_transfers_to_dodecane(script, public_data, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(dp, "GroupPIP", partial(dp.GroupPIP, max_terms=500))
    monkeypatch.setattr("deltapes.fitting.groups.valence_terms.LEARNING_ROWS", 1500)
    monkeypatch.setattr("deltapes.basis.search.FEWEST_PRODUCTS", 1000)
    script.main(tmp_path, frames=30, picoseconds=0)
    name, _, gradient_rmse, *_ = capsys.readouterr().out.splitlines()[-1].split()
    assert name == "dodecane"
    assert float(gradient_rmse) < 300
    assert (tmp_path / "dodecane.png").exists()


def test_the_stored_fit_has_its_stated_error_on_dodecane(script, public_data):
    errors = dp.load(script.FITTED).evaluate(dp.datasets.load("dodecane"), force_unit=script.UNIT)
    assert errors.force_rmse < 85
