"""Fitters, a quantity and a goal, written as a user would, with no change to the package."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.calculator import Calculator
from ase.optimize import BFGS
from surfaces import Springs, labelled, numerical_forces

import deltapes as dp
from deltapes.data.quantities import QUANTITIES, Axis, Quantity
from deltapes.fitting.linear.fit import Features, fit_linear
from deltapes.fitting.linear.noise import Variances
from deltapes.fitting.task import labels_of
from deltapes.learning.goals import Goal
from deltapes.learning.loop import learn_correction
from deltapes.units import WAVENUMBER, Dimension


@dataclass(frozen=True, eq=False)
class PairPowers(dp.Term):
    """``V = offset + Σ c·rⁿ`` over all pairs, for n = 1, 2, …"""

    pairs: np.ndarray
    coefficients: np.ndarray
    offset: float

    def fill(self, numbers, positions, result):
        for (i, j), own in zip(self.pairs, self.coefficients, strict=True):
            arms, curve = positions[:, i] - positions[:, j], np.polynomial.Polynomial([0, *own])
            r = np.linalg.norm(arms, axis=1)
            result.energies += curve(r)
            if result.forces is not None:
                result.forces[:, i] -= (pull := (curve.deriv()(r) / r)[:, None] * arms)
                result.forces[:, j] += pull
        result.energies += self.offset


class PairFit(dp.Fitter):
    def __init__(self, degree=3):
        self.degree = degree

    def _fit_term(self, task):
        pairs, x = np.transpose(np.triu_indices(len(task.target.numbers), 1)), task.target.positions
        r = np.linalg.norm(x[:, pairs[:, 0]] - x[:, pairs[:, 1]], axis=-1)
        powers = (r[..., None] ** np.arange(1, self.degree + 1)).reshape(len(r), -1)
        design = np.column_stack([powers, np.ones(len(r))])
        *values, offset = np.linalg.lstsq(design, task.target.energies)[0]
        self.n_terms_ = len(values)
        return PairPowers(pairs, np.reshape(values, (len(pairs), -1)), float(offset))


class LinearPairFit(dp.Fitter):
    """The same term from ``fit_linear``, with a learned prior, forces and an audit for nothing."""

    def _fit_term(self, task):
        first, second = np.triu_indices(len(task.target.numbers), 1)
        powers = np.arange(1, 5)[:, None, None]

        def design(frames):
            arms = frames.positions[:, first] - frames.positions[:, second]
            r = np.linalg.norm(arms, axis=-1)
            moves = frames.directions[:, :, first] - frames.directions[:, :, second]
            stretches = np.einsum("fdpk,fpk->pfd", moves, arms / r[..., None])
            values = (r**powers).transpose(2, 0, 1)[..., None]
            slopes = (powers * r ** (powers - 1)).transpose(2, 0, 1)[..., None] * stretches[:, None]
            rows = np.concatenate([values, slopes], axis=-1).reshape(-1, len(r), 1 + moves.shape[1])
            return np.concatenate([rows, np.broadcast_to(np.eye(rows.shape[2])[0], rows[:1].shape)])

        centred, offset = task.centred()
        features = Features(design, Variances.alike(4 * len(first) + 1))
        *values, constant = fit_linear(features, labels_of(centred)).coefficients
        pairs = np.column_stack([first, second])
        return PairPowers(pairs, np.reshape(values, (len(pairs), -1)), offset + constant)


class Tagged(dp.PIP):
    def tag(self):
        return "mine"


@pytest.fixture(scope="module")
def levels():
    return dp.PIP(5).fit(labelled(frames=200, spread=0.07)), labelled(frames=200, stiffness=1.1)


def test_it_corrects_a_baseline_is_stored_and_runs_in_ase(levels, tmp_path):
    baseline, high = levels
    dp.DeltaModel(baseline, PairFit()).fit(high[:150]).save(tmp_path / "model.h5")
    model = dp.load(tmp_path / "model.h5")
    report = model.evaluate(high[150:])
    assert report.rmse < report.baseline.rmse / 20
    assert (type(model.correction_), model.correction_.n_terms_) == (PairFit, 9)
    atoms = molecule("H2O", calculator=model.calculator())
    atoms.rattle(0.03)
    np.testing.assert_allclose(atoms.get_forces(), numerical_forces(model, atoms), atol=1e-5)
    assert BFGS(atoms, logfile=None).run(fmax=1e-4, steps=100)
    assert atoms.get_potential_energy() == pytest.approx(-4200, abs=2e-3)


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
def test_a_linear_fitter_brings_its_features_and_gets_the_rest(levels):
    baseline, high = levels
    spoilt = high[:20].replace(energies=high.energies[:20] + 0.2 * (np.arange(20) == 7))
    with pytest.warns(UserWarning, match="contradict the labels of frame 7 "):
        model = dp.DeltaModel(baseline, LinearPairFit()).fit(spoilt)
    report = model.evaluate(high[150:])
    assert report.rmse < report.baseline.rmse / 10


@pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
def test_it_is_guarded_alone_and_as_a_correction(levels):
    baseline, high = levels
    for model in (PairFit(), dp.DeltaModel(baseline, PairFit())):
        holes = dp.analysis.find_holes(model.fit(high), samples=2000, minimisations=5)
        assert holes.geometries
        assert holes.lowest > -50 * WAVENUMBER


def test_without_its_class_a_subclass_opens_as_its_base_and_a_new_term_is_named(levels, tmp_path):
    (tagged := Tagged(2).fit(levels[1])).save(tmp_path / "tagged.h5")
    PairFit().fit(levels[1]).save(tmp_path / "pairs.h5")
    assert dp.load(tmp_path / "tagged.h5").tag() == "mine"
    code = "import deltapes as dp; m = dp.load('tagged.h5'); print(type(m).__name__, m.n_terms_)"
    command = [sys.executable, "-c", f"{code}; dp.load('pairs.h5')"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert run.stdout.split() == ["PIP", str(tagged.n_terms_)]
    assert "import the module that defines it" in run.stderr


class WithHessian(Calculator):
    """Water's springs, as a program that also gives their Hessian under a name of its own."""

    implemented_properties = ("energy", "forces", "stiffness")

    def calculate(self, atoms, properties, system_changes):
        super().calculate(atoms)
        springs = Springs(molecule("H2O"))
        energy, forces = springs.energy_and_forces(atoms)
        self.results = {"energy": energy, "forces": forces, "stiffness": springs.hessian(atoms)}


@pytest.fixture
def _with_stiffnesses():
    dimension = Dimension("stiffness", energy=1, length=-2)
    row = Quantity(
        "stiffnesses", (Axis.COORDINATE,) * 2, dimension, "stiffness", "K", "stiffness(es)?"
    )
    QUANTITIES.append(row)
    yield
    QUANTITIES.remove(row)


@pytest.mark.usefixtures("_with_stiffnesses")
def test_a_new_quantity_is_one_row_and_is_labelled_written_and_reordered(tmp_path):
    dp.label(list(labelled(frames=3)), WithHessian(), tmp_path / "labels", workers=1)
    dp.workflows.LabelStore(tmp_path / "labels").dataset().write(tmp_path / "data.h5")
    data = dp.read(tmp_path / "data.h5").reordered(np.array([2, 0, 1]))
    expected = Springs(molecule("H2O")).hessian(list(data))
    np.testing.assert_allclose(data.labels["stiffnesses"], expected, atol=1e-7)
    assert not (data - data).labels["stiffnesses"].any()


class Stretch(Goal):
    """A diatomic near its minimum, until the fit is sure of the energy there."""

    def sample(self, now):
        lengths = np.random.default_rng(now.seed).normal(self.atoms.get_distance(0, 1), 0.05, 40)
        return [Atoms(self.atoms.numbers, [(0, 0, 0), (0, 0, length)]) for length in lengths]

    def choose(self, now, pool):
        stretches = [
            abs(atoms.get_distance(0, 1) - self.atoms.get_distance(0, 1)) for atoms in pool
        ]
        return np.argsort(stretches)[: now.size]

    def is_met(self, model, errors):
        return model.uncertainty(self.atoms) < self.target


def test_a_new_goal_is_one_class_and_climbs_a_ladder_of_levels(tmp_path):
    atoms = molecule("HF")
    goal = Stretch(atoms=atoms, target=1e-4, budget=40, degree=4, held_out_size=4)
    model = None
    for stiffness in 0.7, 0.9, 1.0:
        folder = tmp_path / str(stiffness)
        learning = learn_correction(model, Springs(atoms, stiffness), goal, folder, workers=1)
        model = learning.model
        assert learning.reached and len(learning.data) == 10
        assert np.ptp([frame.get_distance(0, 1) for frame in learning.data]) < 0.06
    truth = dp.analysis.frequencies(Springs(atoms), atoms)
    assert dp.analysis.frequencies(model) == pytest.approx(truth, rel=1e-3)
    assert model.baseline_.baseline_ is not None
