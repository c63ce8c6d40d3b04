"""``PIP`` in valence variables, as users call it."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from surfaces import labelled

import deltapes as dp
from deltapes import PIP, DeltaModel

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")


@pytest.fixture(scope="module", autouse=True)
def small_pools():
    """Lets a small fit go through the rounds of a large one, and be quick."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("deltapes.fitting.valence.fit.FIRST_POOL", (300, 300))
        patch.setattr("deltapes.basis.search.FEWEST_PRODUCTS", 2000)
        yield


@pytest.fixture(scope="module")
def frames(ethanol):
    """Thermal frames, labelled by the shipped surface."""
    images = dp.workflows.sample_dynamics(ethanol, 260, temperature_K=500)
    positions = np.array([atoms.positions for atoms in images])
    data = dp.Dataset(images[0].numbers, positions, *ethanol.energy_and_forces(images))
    return data.split(100)


@pytest.fixture(scope="module")
def fitted(frames):
    return PIP(max_terms=1500).fit(frames[0][:25])


def test_they_beat_pair_variables_and_know_their_errors(frames, fitted):
    train, test = frames
    pairs = PIP(3).fit(train[:25])
    assert (fitted.variables_, pairs.variables_, fitted.n_terms_) == ("valence", "pairs", 1500)
    assert "bonds, angles and torsions" in str(fitted)
    assert fitted.evaluate(test).force_mae < 0.6 * pairs.evaluate(test).force_mae
    assert np.mean(abs(fitted.energy(test) - test.energies) < 2 * fitted.uncertainty(test)) > 0.8


def test_the_guard_closes_their_holes_and_dynamics_stay_intact(fitted):
    holes = dp.analysis.find_holes(fitted, samples=3000, minimisations=5)
    assert holes.lowest > -0.1
    assert dp.simulation.dynamics(
        fitted, steps=2000, temperature_K=600, trajectories=8
    ).intact.all()


def test_many_rows_go_through_a_core_and_a_tail(frames, fitted, monkeypatch):
    for module in "fit", "polynomials":
        monkeypatch.setattr(f"deltapes.fitting.valence.{module}.FEW_ROWS", 500)
    for module in "fit", "tailed":
        monkeypatch.setattr(f"deltapes.fitting.valence.{module}.core_size", lambda labels: 500)
    for name, value in {
        "fit.POOL_ROWS": 500,
        "fit.POOL_TERMS": 700,
        "tailed.ROUND_CORE": 400,
    }.items():
        monkeypatch.setattr(f"deltapes.fitting.valence.{name}", value)
    monkeypatch.setattr("deltapes.fitting.valence.tailed.ROUND_TAIL", 3000)
    train, test = frames
    small, large = (PIP(max_terms=count, check_labels=False).fit(train) for count in (400, 2000))
    assert (small.n_terms_, large.n_terms_) == (400, 2000)
    errors = [model.evaluate(test).force_mae for model in (large, small, fitted)]
    assert errors[0] < 0.6 * min(errors[1:])
    covered = abs(large.energy(test) - test.energies) < 2 * large.uncertainty(test)
    assert covered.mean() > 0.8


@pytest.mark.parametrize("few_rows", [6000, 50])
def test_a_small_molecule_runs_out_of_terms_and_is_fitted(few_rows, monkeypatch):
    for module in "fit", "polynomials":
        monkeypatch.setattr(f"deltapes.fitting.valence.{module}.FEW_ROWS", few_rows)
    train, test = labelled("H2O", 60).split()
    model = PIP(variables="valence", max_terms=9000).fit(train)
    assert model.n_terms_ < 100
    assert model.evaluate(test).rmse < 1


def test_a_wrong_label_is_left_out_in_any_atom_order():
    data = labelled("CH3OH", 30)
    data = data.replace(energies=data.energies + 0.5 * (np.arange(30) == 7))
    orders = np.tile(np.arange(6), (30, 1))
    orders[::2] = [0, 1, 3, 2, 4, 5]  # The hydroxyl's hydrogen takes the place of a methyl one.
    model = PIP(max_terms=200).fit(data.reordered(orders))
    assert model.variables_ == "valence"
    assert "6 permutations" in str(model.molecule)
    assert model.outliers_.tolist() == [7]


def broken(data):
    positions = data.positions.copy()
    positions[0, 3] += 2 * (positions[0, 3] - positions[0, 1])
    return data.replace(positions=positions)


@pytest.mark.parametrize(
    ("model", "data", "is_valence"),
    [
        (PIP(), labelled("CH3OH", 5), True),
        (PIP(morse_range="auto", max_terms=99), labelled("C6H6", 5), True),
        (PIP(variables="valence", degree=3), labelled("NH3", 5), True),
        (PIP(), labelled("CH4", 5), False),
        (PIP(), broken(labelled("CH3OH", 5)), False),
        (PIP(), labelled(molecule("H2O") + Atoms("OH2", molecule("H2O").positions + 2), 5), False),
        (PIP(4), labelled("CH3OH", 5), False),
        (PIP(ridge=0), labelled("CH3OH", 5), False),
        (PIP(morse_range=1.0), labelled("CH3OH", 5), False),
        (PIP(symmetry="full"), labelled("CH3OH", 5), False),
        (PIP(variables="pairs"), labelled("CH3OH", 5), False),
    ],
)
def test_the_kind_of_variable_follows_the_data_and_the_settings(model, data, is_valence):
    found = model._adapt(model._molecule_of(data.numbers, data.positions))
    assert model._usual_prior(found, data.positions).variables.is_valence == is_valence


@pytest.mark.parametrize(
    ("settings", "data", "message"),
    [
        ({"variables": "angles"}, labelled(), "'auto', 'pairs', 'valence', 'baseline'"),
        ({"variables": "baseline"}, labelled("CH3OH"), "needs a baseline"),
        ({"variables": "baseline", "morse_range": 1}, labelled("CH3OH"), "leave out morse_range="),
        ({"variables": "valence"}, labelled("H2"), "3 to 60 atoms"),
        ({"variables": "valence"}, broken(labelled("CH3OH")), "bonds neither"),
        ({"variables": "baseline"}, broken(labelled("CH3OH")), "bonds neither"),
        ({"variables": "valence", "ridge": 0}, labelled(), "neither ridge="),
        ({"prior": PIP()}, labelled(), "prior_ of a PIP"),
        ({"max_terms": 10**9}, labelled("CH3OH"), "memory"),
    ],
)
def test_what_cannot_be_fitted_is_named(settings, data, message):
    with pytest.raises(dp.DataError, match=message):
        PIP(**settings, check_labels=False).fit(data)


def test_frames_are_chosen_with_and_without_a_fit(frames, fitted):
    train, _ = frames
    pool = train[[0] * 10 + [40, 80]]
    for model in PIP(), fitted:
        chosen = dp.workflows.choose(model, pool, 2, labelled=train[:1], forces=False)
        assert sorted(chosen) == [10, 11]


def test_a_prior_is_borrowed_in_any_atom_order_and_is_stored(frames, fitted, tmp_path):
    train, test = frames
    few = train[30:34].reordered(np.tile(np.arange(9)[::-1], (4, 1)))
    own = PIP(max_terms=500, check_labels=False).fit(few)
    model = PIP(prior=fitted.prior_, check_labels=False).fit(few)
    assert (own.borrowed_, model.borrowed_) == (False, True)
    assert model.evaluate(test).force_mae < 0.9 * own.evaluate(test).force_mae
    model.save(tmp_path / "model.h5")
    again = dp.load(tmp_path / "model.h5").fit(few)
    np.testing.assert_allclose(again.energy(test), model.energy(test), atol=1e-9)
    with pytest.raises(dp.DataError, match="leave out degree="):
        PIP(3, prior=fitted.prior_).fit(few)
    with pytest.raises(dp.DataError, match="expected the molecule C2H6O"):
        PIP(prior=fitted.prior_).fit(labelled())


def test_a_correction_on_few_labels_borrows_its_baselines_prior(frames, ethanol):
    train, test = frames
    baseline = ethanol.baseline
    model = DeltaModel(baseline, PIP(max_terms=1500)).fit(train[:10])
    assert "borrowed prior" in str(model)
    report = model.evaluate(test)
    assert report.rmse < report.baseline.rmse / 4
    assert not DeltaModel(baseline, PIP(2)).fit(train[:10]).correction_.borrowed_


def is_merged(model):
    return model.surface_.term.merged is not None


def test_a_correction_among_its_baselines_terms_merges_and_is_as_accurate(frames, ethanol):
    train, test = frames
    shared, own = (
        DeltaModel(ethanol.baseline, PIP(max_terms=1000, variables=kind)).fit(train[:30])
        for kind in ("auto", "valence")
    )
    assert (is_merged(shared), is_merged(own)) == (True, False)
    assert not shared.correction_.borrowed_
    assert shared.evaluate(test).force_mae < 1.1 * own.evaluate(test).force_mae
    parts = (part.energy_and_forces(test)[1] for part in (shared.baseline_, shared.correction_))
    np.testing.assert_allclose(shared.energy_and_forces(test)[1], sum(parts), atol=1e-9)


@pytest.mark.parametrize("few_rows", [6000, 50])
def test_a_small_baseline_lends_its_terms_only_when_asked(frames, few_rows, monkeypatch):
    train, test = frames
    baseline = PIP(max_terms=200, check_labels=False).fit(train[[0, 1]].without_forces())
    for module in "fit", "polynomials":
        monkeypatch.setattr(f"deltapes.fitting.valence.{module}.FEW_ROWS", few_rows)
    asked, usual = (
        DeltaModel(baseline, PIP(max_terms=300, variables=kind), check_labels=False).fit(train[:30])
        for kind in ("baseline", "auto")
    )
    assert (is_merged(asked), is_merged(usual)) == (True, False)
    assert (asked.correction_.n_terms_, usual.correction_.n_terms_) == (200, 300)
    assert asked.bare.evaluate(test).rmse < baseline.bare.evaluate(test).rmse / 2


def test_a_correction_on_energies_learns_its_prior_from_the_baselines_forces(frames, monkeypatch):
    monkeypatch.setattr("deltapes.fitting.pip.lending.TAUGHT_TERMS", 300)
    train, test = frames
    model = DeltaModel(dp.pretrained("ethanol-b3lyp"), PIP()).fit(train[:25].without_forces())
    assert model.correction_.borrowed_
    report = model.evaluate(test)
    assert report.rmse < report.baseline.rmse / 2


def test_a_large_surface_teaches_a_small_one_and_says_what_it_gave_up(frames, ethanol):
    train, test = frames
    student = dp.workflows.distil(ethanol, train[:10], max_terms=300, frames=40)
    assert (student.n_terms_, student.provenance_.frames) == (300, 50)
    stated = float(student.note.split("force MAE of ")[1].split()[0])
    assert 0.5 < student.evaluate(test).force_mae / stated < 2
    assert student.evaluate(test).force_mae < 0.1 * 1000 * np.abs(test.forces).mean()


def test_xtb_is_distilled_from_one_geometry():
    pytest.importorskip("tblite")
    from tblite.ase import TBLite

    student = dp.workflows.distil("GFN2-xTB", molecule("H2O"), frames=30)
    teacher = TBLite(verbosity=0, accuracy=0.01)
    own, theirs = (
        dp.analysis.frequencies(model, dp.analysis.minimize(model, molecule("H2O")))
        for model in (student, teacher)
    )
    np.testing.assert_allclose(own, theirs, atol=3)
    assert "Distilled from GFN2-xTB" in str(student)
