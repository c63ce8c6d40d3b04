import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from surfaces import Springs, labelled

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.analysis.holes import find_holes
from deltapes.guard.reference_fits import bonded_reference
from deltapes.terms.coulomb import pair_cores
from deltapes.units import WAVENUMBER

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
CLUSTER = Atoms("He2Ne2", [(1, 0, 0), (-1, 0, 0), (0, 1, 1.4), (0, -1, 1.4)])


@pytest.fixture(
    scope="module", params=["bonds", "energies", "reactive", "coulomb", "delta", "springs"]
)
def fitted(request):
    atoms = CLUSTER if request.param == "reactive" else molecule("NH3")
    train, test = labelled(atoms, 1600, spread=0.07).split(1000)
    model = PIP(5)
    if request.param == "energies":
        train = train.without_forces()
    elif request.param == "coulomb":
        model = DeltaModel(dp.Coulomb(), model)
    elif request.param in ("delta", "springs"):
        low = labelled(atoms, 300, spread=0.09, stiffness=0.9, offset=-4190.0)
        model = DeltaModel(
            PIP(5).fit(low) if request.param == "delta" else Springs(atoms, 0.9), PIP(3)
        )
    return model.fit(train), test


def test_the_guard_is_the_bare_surface_on_the_data_and_at_the_minimum(fitted):
    model, test = fitted
    assert np.mean(np.abs(model.energy(test) - model.bare.energy(test)) < 1e-10) >= 0.999
    minimum = dp.analysis.minimize(model.bare)
    assert model.energy(minimum) == pytest.approx(model.bare.energy(minimum), abs=1e-10)
    np.testing.assert_allclose(model.hessian(minimum), model.bare.hessian(minimum), atol=1e-9)


def test_the_bare_surface_has_holes_and_the_guarded_one_has_none(fitted):
    model, _ = fitted
    holes = find_holes(model, samples=5000, minimisations=10)
    assert holes.lowest > -50 * WAVENUMBER
    # The bare fits of the rare gases, and of a correction to exact springs, need have no hole.
    assert holes.geometries or model.molecule.numbers[0] == 2 or isinstance(model.baseline, Springs)
    for atoms in holes.geometries[:3]:
        assert model.bare.energy(atoms) < -4200 - 50 * WAVENUMBER
        assert atoms.info["distorted"] in str(holes)


def test_the_guard_is_smooth_and_invariant_where_it_acts(fitted):
    model, test = fitted
    rng = np.random.default_rng(0)
    x = (
        test.positions[:400]
        + rng.normal(size=(400, 4, 3)) * np.linspace(0.05, 0.4, 400)[:, None, None]
    )
    energies, forces = model.energy_and_forces(x)
    assert np.mean(np.abs(energies - model.bare.energy(x)) > 1e-6) > 0.05
    move = rng.normal(0, 1e-6, x.shape)
    slopes = (model.energy(x + move) - model.energy(x - move)) / 2
    np.testing.assert_allclose(slopes, -(forces * move).sum(axis=(1, 2)), rtol=1e-3, atol=1e-9)
    for generator in model.molecule.symmetry:
        np.testing.assert_allclose(model.energy(x[:, generator]), energies, rtol=0, atol=1e-7)
    np.testing.assert_allclose(model.energy_and_forces(x[-1])[1], forces[-1], atol=1e-7)


def test_the_reference_bends_a_straight_molecule_harmonically():
    atoms = molecule("CO2")
    x = np.random.default_rng(0).normal(atoms.positions, 0.04, (60, 3, 3))
    arms = x[:, 1:] - x[:, :1]
    lengths = np.linalg.norm(arms, axis=2)
    bend = np.pi - np.arccos((arms[:, 0] * arms[:, 1]).sum(axis=1) / lengths.prod(axis=1))
    energies = 2 * bend**2 + 40 * ((lengths - 1.18) ** 2).sum(axis=1)
    shape = dp.Molecule.from_atoms(atoms)
    reference, _ = bonded_reference(shape, x, energies, pair_cores(shape, np.full(3, 0.5)))
    bent = np.array([atoms.positions] * 2)
    bent[1, 1] = 1.18 * np.array([np.sin(0.4), 0, np.cos(0.4)])
    assert np.diff(reference.energies(bent)) == pytest.approx(2 * 0.4**2, rel=0.3)


def test_guard_false_is_the_bare_fit():
    data = labelled()
    far = 1.8 * data.positions
    for guarded, unguarded in [
        (PIP(4), PIP(4, guard=False)),
        (DeltaModel(dp.Coulomb(), PIP(4)), DeltaModel(dp.Coulomb(), PIP(4), guard=False)),
    ]:
        expected = guarded.fit(data).bare.energy(far)
        np.testing.assert_allclose(unguarded.fit(data).energy(far), expected)
        assert np.abs(guarded.energy(far) - expected).max() > 0.1


def test_the_coulomb_singularity_survives():
    data = labelled()
    model = DeltaModel(dp.Coulomb(), PIP(4)).fit(data)
    images = [data.atoms(0) for _ in range(3)]
    for atoms, r in zip(images, [1e-3, 1e-4, 1e-5], strict=True):
        atoms.set_distance(0, 1, r)
    assert np.ptp(model.energy(images) - dp.Coulomb().energy(images)) < 10


def test_a_correction_keeps_its_baselines_range():
    hot = labelled("NH3", 400, spread=0.12)
    baseline = PIP(6).fit(hot)
    model = DeltaModel(baseline, PIP(2)).fit(labelled("NH3", 30, spread=0.02, stiffness=1.01))
    assert np.abs(model.energy(hot) - baseline.energy(hot)).max() < 0.15


def test_a_baselines_guard_widens_to_the_corrections_data():
    baseline = PIP(2).fit(labelled(spread=0.01))
    hot = labelled(frames=200, spread=0.12)
    assert np.abs(baseline.energy(hot) - baseline.bare.energy(hot)).max() > 1e-3
    model = DeltaModel(baseline, PIP(6)).fit(hot)
    np.testing.assert_allclose(model.energy(hot), model.bare.energy(hot), rtol=0, atol=1e-9)


@pytest.mark.parametrize("is_correction", [False, True])
def test_the_guard_leaves_alone_what_cold_frames_determine(is_correction):
    cold, model = labelled("H2CO", 200, spread=0.015, stiffness=1.3), PIP(5)
    if is_correction:
        model = DeltaModel(PIP(5).fit(labelled("H2CO", 300, spread=0.1)), model)
    truth, warm = Springs(molecule("H2CO"), 1.3), labelled("H2CO", 300, spread=0.05, seed=1)
    warm = warm[truth.energy(warm) < -4200 + 1.2]
    assert np.median(truth.energy(warm)) > cold.energies.max()
    assert np.mean(model.fit(cold).energy(warm) == model.bare.energy(warm)) > 0.97
    assert np.median(np.abs(model.energy(warm) - truth.energy(warm))) < 5 * WAVENUMBER


def test_one_warning_for_a_whole_batch(ethanol):
    x = ethanol.molecule.positions + np.random.default_rng(0).normal(0, 0.4, (5000, 9, 3))
    with pytest.warns(dp.ExtrapolationWarning, match="not a prediction") as heard:
        ethanol.energy(x)
    assert len(heard) == 1


def test_the_guard_speaks_within_the_range_of_each_distance(ethanol):
    x = ethanol.molecule.positions + np.random.default_rng(0).normal(0, 0.17, (3000, 9, 3))
    acts = np.abs(ethanol.energy(x) - ethanol.bare.energy(x)) > 1e-6
    inside = next(each for each in x[acts] if ethanol.domain.limits.first_outside(each[None]) < 0)
    with pytest.warns(dp.ExtrapolationWarning, match="the guard acts"):
        ethanol.energy(inside)


def test_the_shipped_model_has_no_hole(ethanol):
    holes = find_holes(ethanol, samples=20_000, minimisations=10)
    assert holes.lowest > -50 * WAVENUMBER
    assert min(heights.min() for heights, _ in holes.searches.values()) < -1e5 * WAVENUMBER
