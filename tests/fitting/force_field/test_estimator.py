import pickle

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from scipy.optimize import minimize_scalar
from sklearn.base import clone
from surfaces import labelled

import deltapes as dp
from deltapes.units import BOHR, KCAL_PER_MOL

PEROXIDE = {
    "O-O": {"length": 1.45, "k": 28.0, "depth": 2.2},
    "H-O": {"length": 0.97, "k": 48.0, "depth": 4.6},
    "O-O-H": {"angle": 100.0, "k": 5.0},
    "H-O-O-H": {"k1": 0.13, "k2": 0.08, "k3": -0.01},
}


def peroxide(bonds="morse", convention="k/2", **changes):
    field = dp.ForceField(bonds, PEROXIDE | changes, convention)
    return field.for_molecule(molecule("H2O2"))


def frames_of(field, count=150):
    rng, images = np.random.default_rng(0), [molecule("H2O2") for _ in range(count)]
    for atoms in images:
        atoms.set_dihedral(2, 0, 1, 3, rng.uniform(0, 360))
        atoms.rattle(0.05, rng=rng)
    energies, forces = field.energy_and_forces(images)
    return dp.Dataset(images[0].numbers, [a.positions for a in images], energies - 4200, forces)


@pytest.mark.parametrize(("convention", "frequency"), [("k", 5127), ("k/2", 3625)])
@pytest.mark.parametrize("bonds", ["harmonic", "morse"])
def test_the_convention_sets_the_hydroxyl_frequency(bonds, convention, frequency):
    values = {"O-H": {"length": 0.9609, "k": 1056.6764 * KCAL_PER_MOL, "depth": 4.8}}
    field = dp.ForceField(bonds, values, convention).for_molecule(molecule("OH"))
    assert dp.analysis.frequencies(field) == pytest.approx([frequency], abs=1)


def test_a_given_field_is_its_formula():
    field = peroxide("morse", "k", **{"H-O-O-H": {"k1": 0, "k2": 0, "k3": 0.1, "phase3": 40}})
    atoms = molecule("H2O2")
    energy = 0.1 * (1 + np.cos(np.radians(3 * atoms.get_dihedral(2, 0, 1, 3) - 40)))
    energy += 2 * 5.0 * np.radians(atoms.get_angle(1, 0, 2) - 100) ** 2
    for name, pair in [("O-O", (0, 1)), ("H-O", (0, 2)), ("H-O", (1, 3))]:
        length, k, depth = PEROXIDE[name].values()
        energy += (
            depth * (1 - np.exp(-np.sqrt(k / depth) * (atoms.get_distance(*pair) - length))) ** 2
        )
    assert field.energy(atoms) == pytest.approx(energy, abs=1e-8)
    assert field.energy(atoms[[3, 0, 2, 1]]) == pytest.approx(energy, abs=1e-8)


@pytest.mark.parametrize("bonds", ["harmonic", "morse"])
@pytest.mark.parametrize("forces", [True, False])
def test_a_fit_recovers_the_parameters(bonds, forces):
    truth = peroxide(bonds)
    data = frames_of(truth)
    fitted = dp.ForceField(bonds).fit(data if forces else data.without_forces())
    assert fitted.evaluate(data).rmse < 0.01
    for name, values in fitted.parameters_.items():
        assert values == pytest.approx({key: truth.parameters_[name][key] for key in values}, 1e-4)


def test_a_fit_minimises_the_weighted_errors_and_the_prior():
    data, weights = (
        labelled("OH", 5, spread=0.15, seed=3, stiffness=3),
        np.array([1, 0.2, 3, 1, 0.5]),
    )
    extension = np.linalg.norm(data.positions[:, 0] - data.positions[:, 1], axis=1) - 0.98
    axis = (data.positions[:, 0] - data.positions[:, 1]) / (extension + 0.98)[:, None]
    slopes = -np.vecdot(data.forces[:, 0], axis)

    def objective(k):
        gaps = k * extension**2 / 2 - (data.energies + 4200)
        gaps -= np.average(gaps, weights=weights)
        errors = weights @ (gaps**2 + 2 * (BOHR * (k * extension - slopes)) ** 2)
        return errors * (1 + ((k - 30) / 30) ** 2 / (5 + data.forces.size))

    field = dp.ForceField("harmonic", {"O-H": {"length": 0.98}}, check_labels=False)
    fitted = field.fit(data, sample_weight=weights).parameters_["O0-H1"]["k"]
    assert fitted == pytest.approx(minimize_scalar(objective, (10, 60)).x, rel=1e-4)


def test_given_parameters_are_kept_and_the_rest_fitted():
    given = {"O-H": {"length": 0.97, "k": 24.0}}
    fitted = dp.ForceField("morse", given, "k").fit(frames_of(peroxide()))
    assert fitted.parameters_["O0-H2"] == {"length": 0.97, "k": 24.0, "depth": pytest.approx(4.6)}
    assert fitted.parameters_["O0-O1"]["k"] == pytest.approx(14.0)
    assert given == {"O-H": {"length": 0.97, "k": 24.0}}


def test_atoms_by_index_count_before_elements():
    given = {"H7-C0": {"length": 1.08}, "C-H": {"length": 1.1}}
    fitted = dp.ForceField("harmonic", given, multiplicities=()).fit(labelled("CH3CH2OH", 10))
    assert [fitted.parameters_[name]["length"] for name in ("C0-H6", "C1-H4")] == [1.08, 1.1]


def test_a_linear_molecule_is_fitted_straight():
    values = {"C-O": {"length": 1.17, "k": 100.0}, "O-C-O": {"angle": 180.0, "k": 5.0}}
    truth = dp.ForceField("harmonic", values, "k/2").for_molecule(molecule("CO2"))
    x = truth.molecule.positions + np.random.default_rng(0).normal(0, 0.03, (40, 3, 3))
    fitted = dp.ForceField("harmonic").fit(dp.Dataset("CO2", x, *truth.energy_and_forces(x)))
    assert dp.analysis.frequencies(fitted) == pytest.approx(dp.analysis.frequencies(truth), abs=1)


def test_it_is_a_baseline_that_is_stored_cloned_and_sent(tmp_path):
    data = labelled("H2O2", 120, spread=0.03)
    field = dp.ForceField("morse", {"O-H": {"depth": 4.0}}).fit(data[:100])
    model = dp.DeltaModel(field, dp.PIP(2)).fit(data[:100])
    assert model.evaluate(data[100:]).rmse < field.evaluate(data[100:]).rmse / 2
    for potential in model, field, peroxide():
        potential.save(tmp_path / "model.h5")
        for twin in dp.load(tmp_path / "model.h5"), pickle.loads(pickle.dumps(potential)):
            assert twin.energy(data) == pytest.approx(potential.energy(data), abs=1e-10)
            assert "O0-H2" in str(twin)
    assert clone(field).fit(data[:100]).parameters_ == field.parameters_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"convention": None}, "convention must be"),
        ({"convention": "half"}, "convention must be"),
        ({"bonds": "quartic"}, "bonds must be"),
        ({"C-H": {"k": 1}}, "no bond, angle or dihedral of H2O2"),
        ({"O-O": {"length": 1.4, "k": 20}}, "lacks depth of O0-O1"),
        ({"O-O": {"r0": 1.4}}, "takes a dict"),
        ({"O-O": {"k": -1}}, "must be positive"),
        ({"O-O": {"k": np.nan}}, "finite"),
        ({"O-O-H": {"angle": 1.75, "k": 5}}, "in degrees"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(dp.DataError, match=message):
        peroxide(**settings)


def test_atoms_without_bonds_are_refused():
    with pytest.raises(dp.DataError, match="no bonds"):
        dp.ForceField().for_molecule(Atoms("He2", [[0, 0, 0], [0, 0, 3]]))


def test_isomers_are_refused():
    with pytest.raises(dp.DataError, match="one set of bonds"):
        hcn = Atoms("HCN", [[0, 0, -1.07], [0, 0, 0], [0, 0, 1.16]])
        hnc = [[0, 0, 2.16], [0, 0, 0], [0, 0, 1.16]]
        x = np.array([hcn.positions, hnc] * 5) + np.random.default_rng(0).normal(
            0, 0.01, (10, 3, 3)
        )
        dp.ForceField().fit(dp.Dataset("HCN", x, np.arange(10) / 10))
