import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from sklearn import clone
from sklearn.model_selection import GridSearchCV, cross_val_score, learning_curve
from surfaces import Springs, labelled

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.fitting.baseline import Baseline
from deltapes.fitting.task import Task


@pytest.fixture(scope="module")
def levels():
    low = labelled(frames=100, spread=0.07)
    return PIP(5).fit(low), low[:40], labelled(frames=100, spread=0.07, stiffness=1.1)[:40]


def test_the_model_is_its_baseline_plus_its_correction(methanol):
    model, test = methanol
    parts = model.baseline.energy(test) + model.correction_.compute(test.numbers, test.positions)[0]
    np.testing.assert_allclose(model.energy(test), parts, rtol=0, atol=1e-9)
    report = model.evaluate(test)
    assert report.rmse < report.baseline.rmse / 5
    assert not hasattr(model.correction, "surface_")


def test_a_fit_leaves_the_baseline_alone_and_does_not_follow_its_refit():
    data, high = labelled(), labelled(stiffness=1.1)
    baseline = PIP(3).fit(data)
    before = baseline.energy(data)
    model = DeltaModel(baseline, PIP(2)).fit(high)
    np.testing.assert_array_equal(baseline.energy(data), before)
    report = model.evaluate(high)
    baseline.fit(labelled(stiffness=2))
    assert str(model.evaluate(high)) == str(report)


def test_offsets_of_the_levels_change_no_error(tmp_path):
    errors = []
    for low, high in [(0.0, 0.0), (-4200.0, -4210.0)]:
        baseline = PIP(4).fit(labelled(offset=low, spread=0.06))
        train, test = labelled(seed=1, stiffness=1.1, offset=high).split()
        DeltaModel(baseline, PIP(2)).fit(train).save(tmp_path / "model.h5")
        errors.append(dp.load(tmp_path / "model.h5").evaluate(test).rmse)
    assert errors[0] == pytest.approx(errors[1], rel=1e-5)


def test_with_low_the_target_is_high_minus_low(levels):
    _, low, high = levels
    crude = PIP(2).fit(low)
    model = DeltaModel(crude, PIP(5, ridge=1e-9)).fit(high, low=low)
    difference = model.energy(high) - crude.energy(high)
    np.testing.assert_allclose(difference, high.energies - low.energies, atol=2e-4)
    other_zero = DeltaModel(crude, PIP(5)).fit(high, low=low.replace(energies=low.energies + 4200))
    assert other_zero.evaluate(high).rmse < 1.2 * model.evaluate(high).rmse


def test_the_forces_of_low_stand_in_for_the_baseline_s_where_it_has_any(levels):
    _, low, high = levels
    crude = PIP(2).fit(low)
    some = low.replace(forces=[None, *low.forces[1:]])
    task = Task(crude.molecule, high, high, np.ones(40), check=False, strict=False)
    target = Baseline(crude.surface_, True, some).under(task, 0.0).target
    expected = [crude.energy_and_forces(high[0])[1][0], *low.forces[1:]]
    np.testing.assert_allclose(high.forces - target.forces, expected, atol=1e-9)
    np.testing.assert_allclose(high.energies - target.energies, low.energies, rtol=0, atol=1e-9)


def test_low_must_label_the_same_frames(levels):
    baseline, low, high = levels
    with pytest.raises(dp.DataError, match=r"has 40 frames .* has 39"):
        DeltaModel(baseline, PIP(2)).fit(high, low=low[:39])
    with pytest.raises(dp.DataError, match="frame 2 of"):
        DeltaModel(baseline, PIP(2)).fit(high, low=low[[0, 1, 3, 2, *range(4, 40)]])


def test_a_correction_inherits_the_molecule_and_matches_its_frames(methanol):
    model, test = methanol
    order = [4, 2, 0, 5, 1, 3]
    shuffled = dp.Dataset(
        test.numbers[order], test.positions[:, order], test.energies, test.forces[:, order]
    )
    one, other = (DeltaModel(model.baseline, PIP(2)).fit(data[:25]) for data in (test, shuffled))
    assert other.molecule is model.molecule
    np.testing.assert_allclose(other.energy(test), one.energy(test), rtol=0, atol=1e-8)


def test_nesting_climbs_a_ladder_of_levels(levels):
    baseline, _, high = levels
    top = labelled(frames=100, spread=0.07, stiffness=1.12, offset=-4300.0)
    model = DeltaModel(DeltaModel(baseline, PIP(4)).fit(high), PIP(3)).fit(top[:15])
    report = model.evaluate(top[15:40])
    assert report.rmse < report.baseline.rmse / 10
    assert str(model).count("DeltaModel(") >= 2


def test_bad_parts_say_what_to_do(levels):
    baseline, _, high = levels
    with pytest.raises(ValueError, match="call its fit"):
        DeltaModel(PIP(3), PIP(2)).fit(high)
    with pytest.raises(ValueError, match="call its fit"):
        DeltaModel(baseline, PIP(2)).energy(high)
    with pytest.raises(dp.DataError, match="potential or an ASE calculator"):
        DeltaModel("dft.h5", PIP(2)).fit(high)
    with pytest.raises(dp.DataError, match="must be a fitter"):
        DeltaModel(baseline, dp.Coulomb()).fit(high)
    with pytest.raises(dp.DataError, match="never refits"):
        DeltaModel(baseline, PIP(2)).set_params(baseline__degree=3)


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
def test_scikit_learn(levels):
    baseline, low, high = levels
    # The checks and the prior would take most of the time of these dozens of fits.
    correction = PIP(1, ridge=1e-9, check_labels=False)
    model = DeltaModel(baseline, correction)
    copy = clone(model.fit(high))
    assert copy.baseline is baseline
    assert not hasattr(copy, "surface_")
    grid = {"correction__degree": [1, 4]}
    for each, options in [(model, {}), (model, {"low": low}), (DeltaModel(model, correction), {})]:
        search = GridSearchCV(each, grid, cv=3, error_score="raise").fit(high, **options)
        assert search.best_params_ == {"correction__degree": 4}
    nested = cross_val_score(GridSearchCV(model, grid, cv=2), high, cv=2, params={"low": low})
    assert (nested > -2e-3).all()
    _, _, scores = learning_curve(
        PIP(3), high, None, train_sizes=[4, 30], cv=4, error_score="raise"
    )
    assert scores[1].mean() > scores[0].mean()


def test_it_prints_in_a_notebook(methanol):
    model, _ = methanol
    bundle = model._repr_mimebundle_()
    assert "CH4O, 24 permutations of (H2 H3 H4 H5)" in bundle["text/plain"]
    assert bundle["text/html"].startswith("<pre>DeltaModel(")
    assert "not fitted" in PIP(2)._repr_mimebundle_()["text/plain"]


def test_an_ase_calculator_is_a_baseline():
    data = labelled(frames=40)
    emt = np.array([EMT().get_potential_energy(atoms) for atoms in data])
    high = data.without_forces().replace(energies=emt + 0.01 * (data.energies + 4200) - 50)
    model = DeltaModel(EMT(), PIP(3)).fit(high[:30])
    assert model.evaluate(high[30:]).rmse < 2


class Charged(Calculator):
    """Springs that stiffen with the charge and the spin, and fail on a short bond."""

    implemented_properties = ("energy", "forces")

    def calculate(self, atoms, properties, system_changes):
        super().calculate(atoms)
        if atoms.get_distance(0, 1) < 0.6:
            raise RuntimeError("SCF not converged")
        state = atoms.get_initial_charges().sum() + atoms.get_initial_magnetic_moments().sum()
        energy, forces = Springs(molecule("H2O"), 1 + state).energy_and_forces(atoms.positions)
        self.results = {"energy": energy, "forces": forces}


def test_charge_and_spin_reach_the_calculator(tmp_path):
    data = labelled(frames=12, stiffness=3).replace(charge=1, multiplicity=2)
    model = DeltaModel(Charged(), PIP(1)).fit(data)
    assert model.evaluate(data).baseline.rmse < 1e-6
    with pytest.warns(UserWarning, match="Charged"):
        model.save(tmp_path / "cation.h5")
    assert dp.load(tmp_path / "cation.h5", baseline=Charged()).evaluate(data).rmse < 1e-6
    with pytest.raises(dp.DataError, match="calculator has 0"):
        DeltaModel(Charged(charge=0), PIP(1)).fit(data)


def test_failed_frames_and_an_unknown_charge_are_named():
    data = labelled(frames=12)
    data.positions[[3, 8]] *= 0.5
    with pytest.raises(dp.DataError, match=r"2 of 12 frames \(3, 8\): SCF not converged"):
        DeltaModel(Charged(), PIP(1)).fit(data)
    with pytest.raises(dp.DataError, match="charge="):
        DeltaModel(EMT(), PIP(1)).fit(labelled(Atoms("OH", [(0, 0, 0), (1, 0, 0)])))


class Fragile(Charged):
    """Fails on any bond that is much longer or shorter than those of the data."""

    def calculate(self, atoms, properties, system_changes):
        if np.abs(atoms.get_distances(0, [1, 2]) - 0.97).max() > 0.25:
            raise RuntimeError("SCF not converged")
        super().calculate(atoms, properties, system_changes)


def test_a_calculator_that_fails_beyond_the_data_leaves_the_minimum_alone():
    data = labelled(frames=40, stiffness=1.1)
    hot = data[data.energies > np.median(data.energies)].replace(charge=0, multiplicity=1)
    model = DeltaModel(Fragile(), PIP(3)).fit(hot)
    assert model.energy(molecule("H2O")) == pytest.approx(-4200, abs=5e-3)


@pytest.mark.parametrize("name", ["H2CO", "CH3OH", "HCCH"])
def test_low_may_be_turned_and_reordered_frame_by_frame(name):
    atoms = molecule(name.replace("HCCH", "C2H2"))
    low, high = labelled(atoms, 120), labelled(atoms, 120, stiffness=1.1)[:25]
    baseline, rng, images = PIP(3).fit(low), np.random.default_rng(0), []
    for x, energy, forces in zip(low.positions[:25], low.energies, low.forces, strict=False):
        order, turn = rng.permutation(len(x)), np.linalg.qr(rng.normal(size=(3, 3)))[0]
        images.append(Atoms(low.numbers[order], x[order] @ turn + 3, info={"energy": energy}))
        images[-1].arrays["forces"] = forces[order] @ turn
    aligned, turned = (
        DeltaModel(baseline, PIP(2, ridge=1e-6)).fit(high, low=each).energy(high)
        for each in (low[:25], dp.Dataset.from_atoms(images))
    )
    np.testing.assert_allclose(turned, aligned, rtol=0, atol=1e-7)


def test_low_must_be_what_the_baseline_stands_for(levels):
    baseline, low, high = levels
    third = labelled(frames=100, spread=0.07, stiffness=1.2)[:40]
    for cheap, labels, message in [
        (dp.ForceField().fit(low), low, "stands for no level"),
        (dp.Coulomb(), low, "stands for no level"),
        (baseline, high, "the high level's own energies"),
        (baseline, third, "it misses"),
    ]:
        with pytest.raises(dp.DataError, match=message):
            DeltaModel(cheap, PIP(2)).fit(high, low=labels)


@pytest.mark.parametrize("kind", ["coulomb", "sum", "narrow"])
def test_the_fitted_parts_add_up_to_the_model(levels, kind):
    baseline, _, high = levels
    narrow = PIP(2).fit(labelled(spread=0.01))
    cheap = {"coulomb": dp.Coulomb(), "sum": baseline + dp.Coulomb(), "narrow": narrow}[kind]
    model = DeltaModel(cheap, PIP(5)).fit(high)
    parts = (
        each.compute(high.numbers, high.positions)[0]
        for each in (model.baseline_, model.correction_)
    )
    np.testing.assert_allclose(sum(parts), model.energy(high), rtol=0, atol=1e-9)


def test_the_uncertainty_counts_each_error_once(levels):
    baseline, low, high = levels
    own = baseline.uncertainty(high)
    direct = DeltaModel(baseline, PIP(3)).fit(high)
    np.testing.assert_allclose(direct.uncertainty(high), direct.correction_.uncertainty(high))
    nothing = Springs(molecule("H2O"), stiffness=0, offset=0)
    for cheap in (baseline, baseline + nothing, nothing + baseline):
        model = DeltaModel(cheap, PIP(3)).fit(high, low=low)
        expected = np.hypot(model.correction_.uncertainty(high), own)
        np.testing.assert_allclose(model.uncertainty(high), expected, rtol=1e-9)


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
@pytest.mark.parametrize("with_low", [False, True])
def test_two_deviations_cover_most_errors_of_a_delta_model(with_low):
    low, high = (labelled("NH3", 1500, stiffness=each) for each in (1.0, 1.03))
    model = DeltaModel(PIP(3).fit(low[:400]), PIP(3)).fit(
        high[:200], low=low[:200] if with_low else None
    )
    errors = model.energy(high[400:]) - high[400:].energies
    assert 0.88 < np.mean(np.abs(errors) < 2 * model.uncertainty(high[400:])) < 0.99


def test_a_model_refuses_another_charge_or_spin():
    data = labelled().replace(charge=1, multiplicity=2)
    model, atoms = PIP(2).fit(data), molecule("H2O")
    atoms.calc = model.calculator()
    atoms.get_potential_energy()
    atoms.info["charge"] = 0
    for call in (
        atoms.get_potential_energy,
        lambda: model.evaluate(data.replace(multiplicity=4)),
        lambda: (model + dp.Coulomb()).energy(atoms),
        lambda: dp.analysis.minimize(model, atoms),
        lambda: model + PIP(2).fit(labelled().replace(charge=0)),
        lambda: DeltaModel(model.bare, PIP(2)).fit(data.replace(charge=0)),
    ):
        with pytest.raises(dp.DataError, match=r"has (charge|multiplicity) \d, but"):
            call()
