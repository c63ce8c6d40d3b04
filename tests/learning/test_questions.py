"""A folder lends the labels that still apply, and measures each question's error anew."""

import shutil

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from learning.shortcuts import quick_samplers

import deltapes as dp
from deltapes.levels.labelling import as_level
from deltapes.units import WAVENUMBER
from deltapes.workflows import LabelStore, learn

pytest.importorskip("tblite")
pytestmark = [
    pytest.mark.filterwarnings("ignore::UserWarning"),
    pytest.mark.usefixtures("quick_sampling"),
]


def learn_water(folder, atoms=None, **options):
    low = dp.pretrained("h2o-ccsdt")
    return learn(atoms or molecule("H2O"), low, "GFN2-xTB", folder, budget=20, **options)


def stored(folder):
    return [len(LabelStore(folder / f"high/{name}.labels").dataset()) for name in ("train", "test")]


@pytest.fixture(scope="module")
def cold_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cold")
    with quick_samplers():
        assert learn_water(folder, max_energy=0.1).errors.rmse < 1
    return folder


@pytest.fixture
def cold(cold_folder, tmp_path):
    """A folder in which water was learned up to 0.1 eV, from ten labels."""
    return shutil.copytree(cold_folder, tmp_path / "cold")


def test_the_same_question_from_another_start_costs_no_label(cold):
    before = stored(cold)
    turned = molecule("H2O")
    turned.rattle(0.02)
    turned.rotate(40, "x")
    assert learn_water(cold, turned, max_energy=0.1).reached
    assert stored(cold) == before


@pytest.mark.parametrize("is_recorded", [True, False])
def test_another_max_energy_reports_the_error_of_its_own_walkers(cold, tmp_path, is_recorded):
    if not is_recorded:  # The first release recorded no question.
        (cold / "high/question.json").unlink()
    learning = learn_water(cold)
    assert stored(cold)[0] == (30 if is_recorded else 20)
    low = dp.pretrained("h2o-ccsdt")
    walkers = dp.simulation.diffusion_monte_carlo(low, walkers=200, steps=400, seed=1).walkers()
    truth = dp.label(walkers, "GFN2-xTB", tmp_path / "truth.labels", forces=False)
    # Thirty walkers give a rough figure. On those of the first question it is 1,000 times too low.
    assert 1 / 3 < learning.errors.rmse / learning.model.evaluate(truth).rmse < 3


def test_the_labels_of_another_question_are_fitted_where_they_help(cold):
    learning = learn_water(cold, max_energy=0.12, target=0)
    assert (len(learning.data), stored(cold)[0]) == (30, 30)


def test_other_masses_get_other_walkers(cold):
    before = dp.read_geometries(cold / "high/walkers.traj")
    heavy = molecule("H2O")
    heavy.set_masses([16, 2.014, 2.014])
    learn_water(cold, heavy, max_energy=0.1)
    assert dp.read_geometries(cold / "high/walkers.traj") != before


def test_a_damaged_question_is_named(cold):
    (cold / "high/question.json").write_text("{", encoding="utf-8")
    with pytest.raises(dp.DataError, match=r"question\.json is damaged"):
        learn_water(cold)


def test_another_conformer_is_learned_in_a_used_folder(tmp_path):
    gfn1, gfn2 = (as_level(f"GFN{n}-xTB").calculator for n in (1, 2))
    trans, cis = (
        Atoms("HONO", [(-0.25, y, 0), (0, 0, 0), (1.39, 0, 0), (1.85, 1.08, 0)])
        for y in (-0.94, 0.94)
    )
    frames = []
    for well in trans, cis:
        frames += dp.workflows.sample_modes(gfn1, 100, 0.6, atoms=well, torsions=0)
    low = dp.PIP(5).fit(dp.label(frames, gfn1, tmp_path / "low.labels").replace(dipoles=None))
    options = {"target": 60 * WAVENUMBER, "max_energy": 0.15, "budget": 10, "degree": 3}
    learn(trans, low, "GFN2-xTB", tmp_path, **options)
    learning = learn(cis, low, "GFN2-xTB", tmp_path, **options)

    walkers = dp.read_geometries(tmp_path / "high/walkers.traj")
    assert all(np.cos(np.radians(atoms.get_dihedral(0, 1, 2, 3))) > 0 for atoms in walkers)
    # The labels of the other well would spoil so small a polynomial.
    assert learning.reached and (len(learning.data), stored(tmp_path)[0]) == (10, 20)
    surfaces = learning.model, gfn2
    ours, truth = (dp.analysis.frequencies(s, dp.analysis.minimize(s, cis)) for s in surfaces)
    # From the labels of trans-HONO alone, the O–H stretch is 60 cm⁻¹ off.
    assert ours[-1] == pytest.approx(truth[-1], abs=25)
