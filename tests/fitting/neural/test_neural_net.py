import copy

import numpy as np
import pytest
from ase.build import molecule
from ase.optimize import BFGS
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from sklearn.model_selection import GridSearchCV
from surfaces import Springs, labelled, numerical_forces

import deltapes as dp
from deltapes.molecule.geometry import distances
from deltapes.units import WAVENUMBER

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")


def bare(*hidden, **settings):
    return dp.NeuralNet(*hidden, guard=False, check_labels=False, **settings)


def relative_error(model, data):
    return -model.score(data) / data.energies.std()


@pytest.fixture(scope="module")
def ammonia():
    return dp.NeuralNet(12, degree=3, steps=100).fit(labelled("NH3", 120))


def test_a_network_predicts_new_frames(ammonia):
    assert relative_error(ammonia, labelled("NH3", 50, 0.04, seed=1)) < 0.01
    assert (ammonia.n_inputs_, ammonia.n_weights_, ammonia.optimizer_) == (22, 289, "lm")
    assert "22 inputs, 289 weights" in str(ammonia)


@pytest.mark.parametrize(("optimizer", "steps"), [("lm", 40), ("lbfgs", 500), ("adam", 20_000)])
@pytest.mark.parametrize("force_weight", [0, 1])
def test_each_optimiser_learns(optimizer, steps, force_weight):
    settings = {"optimizer": optimizer, "steps": steps, "force_weight": force_weight}
    model = bare(8, degree=2, learning_rate=0.01, **settings).fit(labelled(frames=100))
    assert relative_error(model, labelled(spread=0.03, seed=1)) < 0.05
    assert model.loss_history_[-1] < 1e-3 * model.loss_history_[0]


@pytest.mark.parametrize("hidden", [5, (5, 4), (3, 6, 5)])
@pytest.mark.parametrize(("name", "inputs"), [("NH3", "pip"), ("HOCl", "distances"), ("H2", "pip")])
def test_forces_are_the_slopes_of_the_energy(name, inputs, hidden):
    data = labelled(name, 19)
    model = bare(hidden, inputs, degree=3, steps=5).fit(data)
    energies, forces = model.energy_and_forces(data)
    np.testing.assert_allclose(model.energy(data), energies, rtol=1e-14)
    for frame in (0, 18):
        energy, alone = model.energy_and_forces(data.atoms(frame))
        assert energy == pytest.approx(energies[frame], rel=1e-14)
        np.testing.assert_allclose(alone, forces[frame], atol=1e-12)
        np.testing.assert_allclose(alone, numerical_forces(model, data.atoms(frame)), atol=1e-4)


def test_the_stored_layers_are_the_whole_network():
    data = labelled("HOCl", 20)
    model = bare((4, 3), "distances", steps=5).fit(data)
    network = model.bare.term
    units = (distances(data.positions) - network.variables.mean) / network.variables.deviation
    for layer in network.layers:
        sums = layer[:, 0] + units @ layer[:, 1:].T
        units = np.tanh(sums)
    np.testing.assert_allclose(model.energy(data), network.offset + sums[:, 0], rtol=1e-14)


def test_a_diatomics_loss_is_that_of_its_standardised_curve():
    data = labelled("H2", 30)
    model = bare(force_weight=3.0, optimizer="adam", steps=50).fit(data)
    energies, forces = model.energy_and_forces(data)
    slope_errors = np.linalg.norm((forces - data.forces)[:, 0], axis=1)
    slope_errors *= distances(data.positions).std()
    loss = np.mean((energies - data.energies) ** 2 + 3 * slope_errors**2) / data.energies.var()
    assert model.loss_history_.min() == pytest.approx(loss, rel=1e-8)


@given(order=st.permutations([1, 2, 3]), seed=st.integers(0, 1000))
def test_the_energy_is_invariant(ammonia, order, seed):
    positions = labelled("NH3", 1, seed=seed).positions[0]
    moved = Rotation.random(random_state=seed).apply(positions[[0, *order]]) + 3
    assert ammonia.energy(moved) == pytest.approx(ammonia.energy(positions), abs=1e-9)


def test_distances_break_no_symmetry_unless_told_to():
    with pytest.raises(dp.DataError, match=r"would break the symmetry.*symmetry=\[\]"):
        bare(inputs="distances").fit(labelled())
    assert bare(3, "distances", symmetry=[], steps=2).fit(labelled()).n_inputs_ == 3


@pytest.mark.parametrize(
    ("name", "inputs", "optimizer"),
    [("H2", 1, "lm"), ("CH4", 82, "lm"), ("CH3CH2OH", 207, "lbfgs")],
)
def test_the_defaults_follow_the_molecule(name, inputs, optimizer):
    model = bare(steps=1).fit(labelled(name, 10, 0.02))
    assert (model.n_inputs_, model.optimizer_) == (inputs, optimizer)


def test_a_seed_fixes_the_fit():
    data = labelled()
    first, again, other = (bare(3, steps=5, random_state=s).fit(data) for s in (1, 1, 2))
    np.testing.assert_array_equal(first.loss_history_, again.loss_history_)
    assert abs(first.energy(data) - other.energy(data)).max() > 1e-6


def test_early_stopping_keeps_noise_out():
    data, test = labelled(frames=100).without_forces(), labelled(spread=0.03, seed=1)
    data = data.replace(energies=data.energies + np.random.default_rng(1).normal(0, 0.02, 100))
    stopped, run_out = (bare(prior=100, validation=v, steps=150).fit(data) for v in (0.2, 0))
    assert stopped.best_step_ == stopped.validation_history_.argmin() < 50
    assert len(stopped.loss_history_) < 100
    assert run_out.validation_history_ is None
    assert relative_error(stopped, test) < relative_error(run_out, test) / 2


def test_a_frame_without_weight_is_ignored():
    data = labelled(frames=30)
    spoilt = data.replace(energies=data.energies + (np.arange(30) == 0))
    weighted = bare(3, steps=5).fit(spoilt, sample_weight=np.arange(30) > 0)
    expected = bare(3, steps=5).fit(data[1:]).energy(data)
    np.testing.assert_allclose(weighted.energy(data), expected, rtol=1e-12)


def test_it_corrects_a_baseline_saves_and_runs_in_ase(tmp_path):
    water, data = molecule("H2O"), labelled(frames=80)
    low = dp.PIP(3).fit(labelled(frames=80, stiffness=0.8, offset=-4210.0))
    model = dp.DeltaModel(low, dp.NeuralNet(5, steps=40)).fit(data)
    model.save(tmp_path / "water.h5")
    loaded = dp.load(tmp_path / "water.h5")
    for twin in (loaded, copy.deepcopy(model)):
        np.testing.assert_array_equal(twin.energy(data), model.energy(data))
    np.testing.assert_array_equal(loaded.correction_.loss_history_, model.correction_.loss_history_)
    atoms = data.atoms(0)
    atoms.calc = loaded.calculator()
    BFGS(atoms, logfile=None).run(fmax=1e-4)
    assert atoms.get_potential_energy() == pytest.approx(-4200, abs=WAVENUMBER)
    np.testing.assert_allclose(loaded.hessian(water), Springs(water).hessian(water), atol=0.2)


def test_polynomial_inputs_screen_a_coulomb_baseline():
    hydrogen = dp.Molecule.from_atoms(molecule("H2"))
    assert dp.NeuralNet()._morse_range(hydrogen) == 0
    assert dp.NeuralNet(inputs="pip", morse_range=1.5)._morse_range(hydrogen) == 1.5


def test_a_grid_search_finds_the_larger_network():
    search = GridSearchCV(bare(degree=2, steps=20), {"hidden": [1, (6,)]}, cv=2).fit(labelled())
    assert search.best_params_ == {"hidden": (6,)}


@pytest.mark.parametrize("optimizer", ["lm", "lbfgs", "adam"])
class TestDegenerateData:
    def test_a_constant_target_gives_a_constant(self, optimizer):
        data = labelled(frames=20)
        flat = data.replace(energies=np.full(20, -4200.1), forces=0 * data.forces)
        energies, forces = bare(optimizer=optimizer).fit(flat).energy_and_forces(labelled(seed=1))
        assert (energies == -4200.1).all()
        assert not forces.any()

    @pytest.mark.parametrize("frames", [[0, 1], [0, 0], [0, 1, 2, 3, 4]])
    def test_a_few_frames_are_met(self, optimizer, frames):
        data = labelled()[frames]
        model = bare(8, optimizer=optimizer, learning_rate=0.01).fit(data)
        energies, forces = model.energy_and_forces(data)
        np.testing.assert_allclose(energies, data.energies, atol=0.01)
        np.testing.assert_allclose(forces, data.forces, atol=0.1)
        assert abs(model.energy(labelled(seed=1)) + 4200).max() < 5


@pytest.mark.parametrize("rate", [1e3, 1e200])
def test_a_diverging_fit_is_an_error(rate):
    with pytest.raises(dp.DataError, match="diverged: lower learning_rate"):
        bare(optimizer="adam", learning_rate=rate, steps=200).fit(labelled())


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden": ()},
        {"hidden": (2, 2, 2, 2)},
        {"hidden": 0},
        {"hidden": "wide"},
        {"inputs": "angles"},
        {"optimizer": "sgd"},
        {"force_weight": -1},
        {"degree": 0},
        {"morse_range": np.inf},
        {"steps": 0},
        {"validation": 1},
        {"prior": 0},
        {"learning_rate": np.nan},
        {"random_state": 1.5},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(dp.DataError, match=next(iter(setting))):
        bare(**setting).fit(labelled(frames=5))


def test_a_network_too_large_for_the_memory_is_refused():
    with pytest.raises(dp.DataError, match=r"GB.*lbfgs"):
        bare((1000, 1000), optimizer="lm").fit(labelled(frames=5))


@pytest.mark.parametrize("seed", range(6))
def test_a_wall_among_the_held_out_frames_does_not_stop_the_training(seed):
    positions = np.zeros((50, 2, 3))
    positions[:, 1, 2] = np.linspace(0.5, 5, 50)
    data = dp.Dataset("FH", positions, *Springs(molecule("HF")).compute(None, positions))
    network = dp.NeuralNet(random_state=seed, check_labels=seed == 0)  # The checks take no seed.
    assert network.fit(data).evaluate(data).rmse < 10


@pytest.mark.parametrize("seed", range(4))
def test_a_curve_from_the_united_atom_to_dissociation(public_data, seed):
    data = dp.datasets.load("h2plus-exact")
    for labels in (data, data.without_forces()):
        network = dp.NeuralNet(random_state=seed, check_labels=seed == 0)
        assert network.fit(labels).evaluate(data).rmse < 20
