"""What every kind of model does, alone and as a correction. One that cannot says so by name."""

import shutil
import subprocess
from dataclasses import dataclass
from functools import cache

import numpy as np
import pytest
from ase import Atoms
from scipy.spatial.transform import Rotation
from sklearn import clone
from surfaces import labelled, numerical_forces

import deltapes as dp

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")

FITTERS = {
    "PIP": dp.PIP(4),
    "plain PIP": dp.PIP(4, ridge=1e-10),
    "NeuralNet": dp.NeuralNet((8,), degree=3, steps=150),
    "ForceField": dp.ForceField(),
    "GroupPIP": dp.GroupPIP(2),
    "ManyBody": dp.ManyBody(3, morse_range=1.4),
}
WITHOUT_UNCERTAINTY = "NeuralNet", "ForceField", "GroupPIP"
NOT_EXPORTED = ("GroupPIP",)


@cache
def ammonia():
    """A fitted baseline, and training and test frames of another level."""
    baseline = dp.PIP(4).fit(labelled("NH3", 60, spread=0.06))
    high = labelled("NH3", 50, spread=0.04, seed=1, stiffness=1.1, offset=-4210.0)
    return baseline, [], high[:40], high[40:]


@cache
def water_dimer():
    """The shipped surface, a monomer, and total energies of dimers that attract a tenth more."""
    water, monomer = dp.pretrained("water"), dp.pretrained("h2o-ccsdt")
    modes = dp.analysis.normal_modes(monomer)
    frames = dp.workflows.sample_clusters([modes] * 2, 70)
    frames = [atoms for atoms in frames if water.by_order(atoms)[1] < 0.1]
    energies, forces = water.energy_and_forces(frames)
    for index, atoms in enumerate(frames):
        for part in slice(3), slice(3, 6):
            energy, force = monomer.energy_and_forces(atoms[part])
            energies[index] -= energy / 11
            forces[index, part] -= force / 11
    high = dp.Dataset(
        frames[0].numbers, [x.positions for x in frames], 1.1 * energies, 1.1 * forces
    )
    return water, [monomer], high[10:], high[:10]


@dataclass
class Case:
    name: str
    is_correction: bool

    def __post_init__(self):
        system = water_dimer() if self.name == "ManyBody" else ammonia()
        self.baseline, self.others, self.train, self.test = system
        self.atoms = self.test.atoms(0)
        self.unfitted = clone(FITTERS[self.name])
        if self.is_correction:
            self.unfitted = dp.DeltaModel(self.baseline, self.unfitted)
        self.model = self.fitted(self.train)

    def fitted(self, data, **settings):
        if self.others and not self.is_correction:
            data = [data, *self.others]
        return clone(self.unfitted).set_params(**settings).fit(data)


@pytest.fixture(
    scope="module",
    params=[(name, is_correction) for name in FITTERS for is_correction in (False, True)],
    ids=lambda pair: f"{pair[0]} {'as a correction' if pair[1] else 'alone'}",
)
def case(request):
    return Case(*request.param)


def test_it_learns_its_labels(case):
    report = case.model.evaluate(case.test, unit="eV")
    assert report.rmse == pytest.approx(-case.model.score(case.test))
    assert report.rmse < 0.2 * case.test.energies.std()


def test_forces_and_hessian_are_derivatives(case):
    _, forces = case.model.energy_and_forces(case.atoms)
    np.testing.assert_allclose(forces, numerical_forces(case.model, case.atoms), atol=2e-5)
    move = np.random.default_rng(0).normal(0, 1e-5, forces.shape)
    ahead, behind = (
        case.model.energy_and_forces(Atoms(case.atoms.numbers, case.atoms.positions + step))[1]
        for step in (move, -move)
    )
    change = case.model.hessian(case.atoms) @ move.ravel()
    np.testing.assert_allclose(change, (behind - ahead).ravel() / 2, rtol=1e-4, atol=1e-8)


def test_it_turns_and_permutes_with_its_atoms(case):
    energy, forces = case.model.energy_and_forces(case.atoms)
    rng = np.random.default_rng(0)
    for mirror in 1, -1:
        order = rng.permutation(len(forces))
        turn = mirror * Rotation.random(None, rng).as_matrix()
        moved = Atoms(case.atoms.numbers[order], case.atoms.positions[order] @ turn + 7)
        for potential in case.model, case.model.on(moved):
            moved_energy, moved_forces = potential.energy_and_forces(moved)
            assert moved_energy == pytest.approx(energy, abs=1e-8)
            np.testing.assert_allclose(moved_forces, forces[order] @ turn, atol=1e-7)


def test_a_batch_and_ase_agree_with_single_frames(case):
    energies, forces = case.model.energy_and_forces(case.test)
    calculator = case.model.calculator()
    for frame, atoms in enumerate(case.test):
        assert calculator.get_potential_energy(atoms) == pytest.approx(energies[frame], abs=1e-9)
        np.testing.assert_allclose(calculator.get_forces(atoms), forces[frame], atol=1e-8)


def test_it_is_saved_and_loaded(case, tmp_path):
    for potential in case.model, case.model.bare:
        potential.save(tmp_path / "model.h5")
        loaded = dp.load(tmp_path / "model.h5")
        np.testing.assert_array_equal(loaded.energy(case.test), potential.energy(case.test))
        assert str(loaded) == str(potential)
        assert str(loaded.domain) == str(case.model.domain)


def test_a_clone_counts_copies_of_a_frame_once(case):
    assert "not fitted" in str(clone(case.model))
    again = case.fitted(case.train[np.tile(np.arange(len(case.train)), 3)])
    # A force field is matched by iterations, and counts each copy.
    tolerance = 1e-4 if case.name == "ForceField" else 1e-8
    assert again.energy(case.test) == pytest.approx(case.model.energy(case.test), abs=tolerance)


def test_the_bare_surface_is_the_same_on_the_data(case):
    bare = case.model.bare
    np.testing.assert_allclose(
        bare.energy(case.train), case.model.energy(case.train), atol=1e-9, rtol=0
    )
    assert bare.domain is case.model.domain


def test_it_starts_from_its_own_geometry_or_asks_for_one(case):
    if case.name == "GroupPIP" and not case.is_correction:
        with pytest.raises(dp.DataError, match="kinds of group: pass the atoms"):
            dp.analysis.minimize(case.model)
    else:
        minimum = dp.analysis.minimize(case.model)
        assert case.model.energy(minimum) < case.train.energies.min()


def test_a_correction_is_the_sum_of_its_parts(case):
    report = case.model.evaluate(case.test)
    if not case.is_correction:
        assert case.model.baseline_ is report.baseline is None
        return
    parts = case.model.baseline_.energy(case.train) + case.model.correction_.energy(case.train)
    np.testing.assert_allclose(case.model.energy(case.train), parts, rtol=0, atol=1e-9)
    assert report.rmse < report.baseline.rmse / 2


def test_it_has_an_uncertainty_or_says_that_it_has_none(case):
    if case.name in WITHOUT_UNCERTAINTY:
        with pytest.raises(dp.DataError, match=f"(?s){case.name}.* has no uncertainty"):
            case.model.uncertainty(case.test)
        return
    deviations = case.model.uncertainty(case.test)
    errors = np.abs(case.model.energy(case.test) - case.test.energies)
    assert 0.05 < np.median(errors / deviations) < 2
    np.testing.assert_allclose(case.model.bare.uncertainty(case.test), deviations)


def test_it_has_orders_or_says_that_it_has_none(case):
    if case.name == "ManyBody":
        orders = case.model.bare.by_order(case.train)
        np.testing.assert_allclose(
            orders.sum(axis=1), case.model.energy(case.train), atol=1e-9, rtol=0
        )
    else:
        with pytest.raises(dp.DataError, match="no many-body expansion"):
            case.model.by_order(case.atoms)


def test_labels_are_checked_unless_that_is_turned_off(case):
    in_a_field = case.train.replace(forces=case.train.forces + np.array([0, 0, 0.5]))
    with pytest.raises(dp.DataError, match="check_labels=False"):
        case.fitted(in_a_field)
    # A uniform field has no part along any internal direction.
    unchecked = case.fitted(in_a_field, check_labels=False)
    assert unchecked.evaluate(case.test, "eV").rmse < 0.2 * case.test.energies.std()


@pytest.mark.skipif(not shutil.which("gcc"), reason="needs gcc")
def test_it_is_exported_or_says_that_it_cannot_be(case, tmp_path):
    source = tmp_path / "pes.c"
    if case.name in NOT_EXPORTED:
        with pytest.raises(dp.DataError, match=f"{case.name}.* cannot be exported"):
            dp.export(case.model, source, atoms=case.atoms)
        return
    dp.export(case.model, source, atoms=case.atoms[::-1])
    subprocess.run(["gcc", source, "-lm", "-o", tmp_path / "check"], check=True)
    subprocess.run([tmp_path / "check"], check=True, capture_output=True)
