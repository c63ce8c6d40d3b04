"""Learning a complex: its monomers, and then its pairs."""

import shutil

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from learning.shortcuts import quick_samplers
from levels.calculators import DIMER

import deltapes as dp
from deltapes.learning.ladder import monomers_of_complex
from deltapes.units import WAVENUMBER
from deltapes.workflows import LabelStore, learn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def closed_shells(atoms):
    return monomers_of_complex(atoms, atoms.get_initial_charges())


def test_what_counts_as_a_complex():
    hydrated = molecule("H2O") + Atoms("Na", [(0, 0, 2.3)])
    hydrated.info["charge"] = 1
    assert [atoms.info["charge"] for atoms in closed_shells(hydrated)] == [0, 1]
    assert len(closed_shells(DIMER)) == 2
    heavy = Atoms(DIMER, masses=[16, 2, 2, 16, 1, 2])
    (sampled,) = dp.workflows.sample_clusters(closed_shells(heavy), 1)
    assert sampled.get_masses().tolist() == [16, 2, 2, 16, 1, 2]
    hydroxide = Atoms("NaOH", [(0, 0, 0), (0, 0, 1.95), (0, 0, 2.9)])
    stretched = Atoms("H2", [(0, 0, 0), (0, 0, 1.06)], info={"charge": 1})
    for one in molecule("CH3OH"), molecule("NaCl"), hydroxide, stretched, DIMER[:5]:
        assert closed_shells(one) == []


COMPLEX = molecule("H2O") + Atoms("HF", [(0, 0, 1.87), (0, 0, 2.8)])


def learn_complex(atoms, folder, **options):
    pytest.importorskip("tblite")
    options = {"target": 5e-3, "budget": 50, "low_budget": 120} | options
    with quick_samplers(), pytest.MonkeyPatch.context() as patch:
        patch.setattr("deltapes.fitting.clusters.purified.MOST_CANDIDATES", 250)
        return learn(atoms, "GFN1-xTB", "GFN2-xTB", folder, **options)


@pytest.fixture(scope="module")
def learned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("complex")
    return learn_complex(COMPLEX, folder), folder


def test_a_complex_of_two_molecules_has_the_high_levels_binding_energy(learned):
    learning, folder = learned
    xtb = pytest.importorskip("tblite.ase").TBLite(verbosity=0)
    parts = COMPLEX, COMPLEX[:3], COMPLEX[3:]
    whole, *apart = (dp.analysis.minimize(xtb, a, fmax=2e-3).get_potential_energy() for a in parts)
    assert dp.analysis.binding_energy(learning.model) == pytest.approx(sum(apart) - whole, abs=0.02)
    # The low level keeps the frames below 1 eV, and the high level puts few of them much higher.
    pairs = LabelStore(folder / "pair-0-1/high/train.labels").dataset()
    assert len(pairs) == 50 and np.quantile(pairs.energies, 0.9) < 1


def test_the_walkers_that_pick_the_fit_do_not_give_its_error(learned):
    learning, folder = learned
    held_out = LabelStore(folder / "pair-0-1/high/test.labels").dataset()
    assert len(held_out) == 80
    misses = (learning.model.by_order(held_out)[:, 1] - held_out.energies) / WAVENUMBER
    validation, test = np.sqrt(np.mean(misses.reshape(2, 40) ** 2, axis=1))
    assert learning.history[-1][1] == pytest.approx(validation)
    assert learning.errors.rmse == pytest.approx(test)
    assert learning.model.validation_.rmse == pytest.approx(test * WAVENUMBER)


def test_a_complex_is_resumed_from_the_layout_of_the_first_release(learned, tmp_path):
    learning, folder = learned
    pair = shutil.copytree(folder, tmp_path / "old") / "pair-0-1"
    for new, old in {"low/train": "low", "high/train": "high", "high/test": "test"}.items():
        (pair / f"{new}.labels").rename(pair / f"{old}.labels")
    for level in "low", "high":
        shutil.rmtree(pair / level)
    again = learn_complex(COMPLEX, pair.parent)
    assert np.array_equal(again.data.energies, learning.data.energies)
    assert again.errors.rmse == pytest.approx(learning.errors.rmse)


def test_each_kind_of_pair_is_learned_and_a_monomer_that_misses_marks_the_whole(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("deltapes.learning.clusters.MOVES", 20)
    atoms = Atoms("HFNe2", [(0, 0, 0), (0, 0, 0.92), (0, 0, -2.3), (3, 0, -1)])
    # A straight line cannot follow the difference of the levels along the bond.
    options = {"target": 10 * WAVENUMBER, "degree": 1, "low_degree": 2, "budget": 20}
    learning = learn_complex(atoms, tmp_path, low_budget=40, **options)
    assert sorted(path.name for path in tmp_path.glob("pair-*")) == ["pair-0-1", "pair-1-1"]
    # The error of the worst pair was measured on a fit of that pair alone.
    errors = []
    for path in tmp_path.glob("pair-*/high/test.labels"):
        test = LabelStore(path).dataset()[-learning.errors.frames :]
        errors.append(learning.model.evaluate(test).rmse)
    assert learning.errors.rmse == pytest.approx(max(errors))
    learning.model.save(tmp_path / "model.h5")
    validation = dp.load(tmp_path / "model.h5").validation_
    assert not learning.reached and "monomer HF" in learning.verdict
    assert "monomer HF" in validation.caveat


def test_a_surface_of_the_whole_complex_is_corrected_as_one_molecule(tmp_path, quick_sampling):
    water = dp.pretrained("water")
    frames = dp.workflows.sample_modes(water, 60, 0.2, torsions=0)
    whole = dp.PIP(3).fit(dp.label(frames, water, tmp_path / "low.labels"))
    model = learn(frames[0], whole, water, tmp_path, budget=10, degree=2, max_energy=0.2).model
    assert model.molecule.numbers.tolist() == frames[0].numbers.tolist()
