"""Active learning: the loop, its goals, and its folder."""

import warnings

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.calculator import Calculator, SCFError
from surfaces import Springs, labelled

import deltapes as dp
from deltapes.learning.goals import Goal
from deltapes.learning.ladder import LabelledSurface
from deltapes.learning.loop import learn_correction
from deltapes.learning.sampling import sample_path
from deltapes.units import WAVENUMBER
from deltapes.workflows import LabelStore, learn, learn_actively

WATER = molecule("H2O")
POOL = labelled("H2O", 80, spread=0.06)


class Counted(Calculator):
    """``Springs`` that notes each geometry, and raises ``faults[n]`` on the n-th."""

    implemented_properties = ("energy", "forces")

    def __init__(self, atoms=WATER, stiffness=1.0, faults=None):
        super().__init__(stiffness=stiffness)
        self.surface, self.faults, self.seen = Springs(atoms, stiffness), faults or {}, []

    def calculate(self, atoms, properties, system_changes):
        super().calculate(atoms, properties, system_changes)
        if fault := self.faults.pop(len(self.seen), None):
            raise fault
        self.seen.append((atoms.positions.tobytes(), atoms.info["charge"]))
        energies, forces = self.surface.compute(atoms.numbers, atoms.positions[None])
        self.results = {"energy": energies[0], "forces": forces[0]}


def run(folder, calculator=None, pool=POOL, **options):
    options = {"target": 0, "budget": 12, "batch": 4, "test": 10, "workers": 1} | options
    model = dp.PIP(4, ridge=1e-9, check_labels=False)  # The quickest fit.
    return learn_actively(model, pool, calculator or Counted(), folder, **options)


def geometries(data):
    return {x.tobytes() for x in data.positions}


def test_the_error_is_on_frames_that_were_not_fitted(tmp_path):
    learning = run(tmp_path, budget=10)
    test = LabelStore(tmp_path / "test.labels").dataset()
    assert [labels for labels, _ in learning.history] == [4, 8, 10]
    assert len(test) == 10 and not geometries(test) & geometries(learning.data)
    misses = learning.model.energy(test) - Springs(WATER).energy(test)
    assert learning.errors.rmse == pytest.approx(np.sqrt(np.mean(misses**2)) / WAVENUMBER)
    assert not learning.reached and "above the target" in str(learning)


def test_it_stops_when_the_pool_is_empty(tmp_path):
    assert len(run(tmp_path, pool=POOL[:16]).data) == 6


def test_an_interrupted_run_resumes_with_nothing_done_twice(tmp_path):
    calculator = Counted(faults={16: KeyboardInterrupt()})
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path / "cut", calculator)
    resumed, whole = run(tmp_path / "cut", calculator), run(tmp_path / "whole")
    assert len(calculator.seen) == len(set(calculator.seen)) == 22
    assert np.array_equal(resumed.data.positions, whole.data.positions)
    with pytest.raises(dp.DataError, match="other settings"):
        run(tmp_path / "cut", Counted(stiffness=2))
    with pytest.raises(dp.DataError, match="is of OHH, not of NHHH"):
        run(tmp_path / "cut", pool=labelled("NH3"))


def test_another_seed_never_tests_on_earlier_training_frames(tmp_path):
    first = run(tmp_path, pool=POOL[:24])
    run(tmp_path, pool=POOL[:24], seed=1)
    assert not geometries(LabelStore(tmp_path / "test.labels").dataset()) & geometries(first.data)


def test_a_goal_that_is_not_met_goes_on_though_its_rmse_is_within_the_target(tmp_path):
    class Demanding(Goal):
        def sample(self, now):
            return list(POOL)

        def is_met(self, model, errors):
            return False

    goal = Demanding(atoms=WATER, target=1.0, budget=12, degree=2, held_out_size=4)
    assert len(learn_correction(None, Counted(), goal, tmp_path, workers=1).data) == 12


def test_a_failed_frame_counts_against_the_budget(tmp_path):
    with pytest.warns(UserWarning, match="failed and are left out"):
        learning = run(tmp_path, Counted(faults={15: SCFError("no convergence")}))
    assert len(learning.data) == 11


@pytest.mark.parametrize(
    ("options", "message"),
    [({"test": 79}, "cannot spare 79"), ({"batch": 1}, "batch must"), ({"target": -1}, "target")],
)
def test_bad_settings_cost_no_label(tmp_path, options, message):
    with pytest.raises(dp.DataError, match=message):
        run(tmp_path, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["H2O", "HF", "CO2"])
def test_stored_labels_give_the_frequencies(tmp_path, name):
    surface = Springs(atoms := molecule(name))
    stored = LabelledSurface(Counted(atoms), tmp_path / "a.labels", {"workers": 1})
    ours, truth = (dp.analysis.frequencies(model, atoms) for model in (stored, surface))
    assert ours[truth > 100] == pytest.approx(truth[truth > 100], abs=0.5)


@pytest.mark.parametrize(("name", "charge"), [("H2O", 0), ("HF", 1)])
def test_one_geometry_leads_to_the_high_levels_frequencies(tmp_path, name, charge):
    atoms, longer = molecule(name), molecule(name)
    longer.positions *= 1.01
    low, high = Counted(longer, 0.9), Counted(atoms)
    learning = learn(atoms, low, high, tmp_path, charge=charge, workers=1)
    assert learning.reached and {told for _, told in low.seen + high.seen} == {charge}
    # One of water's first validation frames is a collision, which must not use up the budget.
    assert len(low.seen) < 200
    truth = dp.analysis.frequencies(high.surface, atoms)
    assert dp.analysis.frequencies(learning.model) == pytest.approx(truth, abs=3)

    before = len(low.seen), len(high.seen)
    again = learn(atoms, low, high, tmp_path, charge=charge, workers=1)
    assert (len(low.seen), len(high.seen)) == before
    assert again.errors.rmse == pytest.approx(learning.errors.rmse)


class Rippled(Springs):
    """No sum over pairs, which a polynomial would fit exactly."""

    def compute(self, numbers, positions):
        energies, forces = super().compute(numbers, positions)
        heights = energies - self.offset
        slopes = 1 + 0.05 * np.cos(heights)
        return energies + 0.05 * np.sin(heights), forces * slopes[:, None, None]


def test_the_reported_error_holds_on_fresh_walkers(tmp_path):
    high = Rippled(atoms := molecule("NH3"))
    learning = learn(atoms, Springs(atoms), high, tmp_path, target=5 * WAVENUMBER)
    state = dp.simulation.diffusion_monte_carlo(high, walkers=2000, steps=500, seed=5)
    with warnings.catch_warnings(action="ignore", category=dp.ExtrapolationWarning):
        misses = learning.model.energy(state.walkers()) - high.energy(state.walkers())
    misses = misses[np.argsort(high.energy(state.walkers()))[:-1]]  # All but the hottest 0.05%.
    assert np.sqrt(np.mean(misses**2)) < 2 * learning.model.validation_.rmse


@pytest.mark.parametrize(("target", "reached"), [(1.0, True), (0, False)])
def test_the_model_file_records_whether_the_target_was_met(tmp_path, target, reached):
    run(tmp_path, target=target).model.save(tmp_path / "model.h5")
    assert (model := dp.load(tmp_path / "model.h5")).validation_.reached == reached
    assert f"{'within' if reached else 'above'} the target" in str(model)
    assert model.fit(POOL).validation_ is None


def test_the_way_to_an_equivalent_well_is_sampled_where_it_is_low():
    hydronium = dp.PIP(5).fit(dp.datasets.load("h3o-b3lyp"))
    frames = sample_path(hydronium, dp.analysis.minimize(hydronium), 60, seed=0)
    volumes = [np.linalg.det(atoms.positions[1:] - atoms.positions[0]) for atoms in frames]
    assert min(volumes) < -0.3 < 0.3 < max(volumes) and np.abs(volumes).min() < 0.05
    assert frames[0].info["charge"] == 1
    assert sample_path(Springs(WATER), WATER, 60, seed=0) == []


def test_a_fitted_surface_is_the_baseline_itself(tmp_path, quick_sampling):
    low, atoms = dp.PIP(5).fit(labelled("H2O", spread=0.08)), WATER
    options = {"max_energy": 0.1, "budget": 10, "workers": 1}
    learning = learn(atoms, low, Counted(atoms, 1.1), tmp_path, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["high"]
    assert learning.errors.rmse < learning.errors.baseline.rmse / 2


def test_isotopes_reach_the_sampling(tmp_path, monkeypatch):
    def stop(modes, *arguments, **options):
        raise StopIteration(modes.frequencies[-1])

    monkeypatch.setattr("deltapes.learning.sampling.sample_modes", stop)
    light, heavy = molecule("H2"), molecule("H2")
    heavy.set_masses(2 * light.get_masses())
    with pytest.raises(StopIteration) as sampled:
        learn(heavy, Springs(light), Counted(light), tmp_path)
    expected = dp.analysis.frequencies(Springs(light), light)[-1] / np.sqrt(2)
    assert sampled.value.value == pytest.approx(expected, rel=1e-3)


def test_a_start_on_a_saddle_is_left_for_the_minimum(tmp_path, quick_sampling):
    straight = Atoms("OH2", [(0, 0, 0), (0, 0, 1), (0, 0, -1)])
    learning = learn(straight, Counted(stiffness=0.9), Counted(), tmp_path, workers=1)
    assert np.median([atoms.get_angle(1, 0, 2) for atoms in learning.data]) < 130


@pytest.mark.filterwarnings("ignore:.*missed its target")
@pytest.mark.parametrize(
    "atoms",
    [
        Atoms("HONO", [(-0.25, 0.94, 0), (0, 0, 0), (1.39, 0, 0), (1.85, 1.08, 0)]),
        Atoms("OH", [(0, 0, 0), (0, 0, 0.97)], info={"multiplicity": 2}),
    ],
    ids=["cis-HONO", "OH"],
)
def test_learn_accepts_the_labels_that_it_computes(tmp_path, quick_sampling, atoms):
    pytest.importorskip("tblite")
    options = {"target": 20 * WAVENUMBER, "max_energy": 0.4, "budget": 20, "low_budget": 40}
    run = learn(atoms, "GFN1-xTB", "GFN2-xTB", tmp_path, degree=4, low_degree=5, **options)
    assert run.errors.rmse < run.errors.baseline.rmse / 3
    # They are sound, so they also pass the checks that a user's labels get.
    assert len(dp.PIP(5).fit(run.data[:10]).outliers_) == 0


def test_it_stops_at_the_target_and_other_frames_give_its_error(tmp_path):
    model = dp.PIP(4)
    options = {"target": 10 * WAVENUMBER, "budget": 60, "batch": 4, "test": 10, "forces": False}
    learning = learn_actively(model, POOL, Counted(), tmp_path, workers=1, **options)
    assert learning.reached and learning.history[-1][1] <= 10 < learning.history[-2][1]
    held_out = LabelStore(tmp_path / "test.labels").dataset()
    assert len(held_out) == 20 and not geometries(held_out) & geometries(learning.data)
    misses = (learning.model.energy(held_out) - Springs(WATER).energy(held_out)) / WAVENUMBER
    validation, test = np.sqrt(np.mean(misses.reshape(2, 10) ** 2, axis=1))
    assert learning.history[-1][1] == pytest.approx(validation)
    assert learning.errors.rmse == pytest.approx(test)
    assert learning.model.validation_.rmse == pytest.approx(test * WAVENUMBER)
