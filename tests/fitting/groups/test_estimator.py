from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from ase.build import molecule
from scipy.sparse.csgraph import shortest_path
from sklearn.base import clone
from surfaces import Springs, numerical_forces

import deltapes as dp
from deltapes.fitting.groups.design import Family, FamilyTerms
from deltapes.fitting.groups.pair_terms import pair_terms
from deltapes.fitting.linear.fit import Labels, Observed
from deltapes.terms.groups.topology import Topology


class Transferable(Springs):
    """Springs that depend on the elements and the bonds between them alone."""

    def __init__(self, atoms, stiffness, far):
        super().__init__(atoms, offset=-1030.0 * (atoms.numbers == 6).sum() - 16.0 * len(atoms))
        hops = shortest_path(atoms.get_all_distances() < 1.7)[self.first, self.second]
        carbons = (atoms.numbers[[self.first, self.second]] == 6).sum(axis=0)
        self.lengths = 0.4 * carbons + np.select([hops == 1, hops == 2], [0.7, 1.75], 2.8)
        self.depths = (
            stiffness * np.array([0, 4.0, 1.5, 0.1, far, 0])[np.minimum(hops, 5).astype(int)]
        )
        self.rates = np.where(hops == 1, 2.0, 0.8)


def labelled(atoms, frames=40, spread=0.06, seed=0, stiffness=1.0, far=0.0):
    x = atoms.positions + np.random.default_rng(seed).normal(0, spread, (frames, len(atoms), 3))
    labels = Transferable(atoms, stiffness, far).compute(atoms.numbers, x)
    return dp.Dataset(atoms.numbers, x, *labels, source=atoms.get_chemical_formula())


@pytest.fixture(scope="module")
def datasets(alkane):
    return [labelled(atoms) for atoms in (*map(alkane, (3, 4, 5)), molecule("isobutane"))]


@pytest.fixture(scope="module")
def model(datasets):
    return dp.GroupPIP(2).fit(datasets)


def test_the_slopes_of_every_column_are_those_of_its_values(alkane):
    data = labelled(alkane(4), 3)
    topology = Topology(data.numbers, dp.Molecule.from_atoms(alkane(4)).bonds)
    labels = Labels.of([data], np.ones(3), np.zeros(3), None)
    family = Family(labels, [topology], np.array([0]), 3, False)
    groups = [pair_terms(kind, [2], samples, 2.0) for kind, samples in family.samples.items()]
    design = FamilyTerms(family, groups).design
    moves = np.random.default_rng(0).normal(size=data.shape)
    here, ahead, behind = (
        design(Observed(data.positions + step * moves, moves[:, None], 0))
        for step in (0, 1e-6, -1e-6)
    )
    np.testing.assert_allclose(here[..., 1], (ahead - behind)[..., 0] / 2e-6, rtol=1e-5, atol=1e-5)


def test_a_fit_to_short_chains_predicts_a_long_one_with_its_total_energy(model, alkane):
    test = labelled(alkane(14), spread=0.04, seed=1)
    errors = model.evaluate(test, "eV", "eV/Å")
    assert errors.force_rmse < 0.01 * test.forces.std()
    assert errors.rmse_without_offset < 0.02 * test.energies.std()
    assert abs(errors.offset) < 0.5
    assert model.molecule is None
    assert "160 frames of C3H8, C4H10, C5H12," in str(model)


def test_groups_in_valence_variables_transfer_and_are_stored(
    datasets, alkane, tmp_path, monkeypatch
):
    monkeypatch.setattr("deltapes.basis.search.FEWEST_PRODUCTS", 1000)
    fitted = dp.GroupPIP(max_terms=400).fit([data[:12] for data in datasets[1:3]])
    fitted.save(tmp_path / "model.h5")
    model = dp.load(tmp_path / "model.h5")
    # Octane has longer groups than pentane, which add nothing.
    test = labelled(alkane(8), 5, spread=0.04, seed=1)
    assert model.evaluate(test, "eV", "eV/Å").force_rmse < 0.02 * test.forces.std()
    atoms = test.atoms(0)
    energy, forces = model.energy_and_forces(atoms)
    np.testing.assert_allclose(forces, numerical_forces(model, atoms), atol=1e-4)
    atoms.positions *= -1
    shuffled = atoms[np.random.default_rng(0).permutation(len(atoms))]
    assert model.energy(shuffled) == pytest.approx(energy, abs=1e-9)
    with pytest.raises(dp.DataError, match="group CX4 CX4 CX4 CX4"):
        model.energy(molecule("isobutane"))


@pytest.mark.parametrize("name", ["isobutane", "C4H4O"])
def test_the_connected_groups_are_all_connected_sets_of_up_to_six_atoms(name):
    atoms = molecule(name)
    topology = Topology(atoms.numbers, dp.Molecule.from_atoms(atoms).bonds)
    graph = nx.Graph(topology.bonds.tolist())
    sets = (each for size in range(2, 7) for each in combinations(range(len(atoms)), size))
    expected = [each for each in sets if nx.is_connected(graph.subgraph(each))]
    found = [tuple(sorted(row)) for rows in topology.groups(5, True).values() for row in rows]
    assert sorted(found) == sorted(expected)


def test_each_molecule_keeps_its_zero_and_isomers_their_own_bonds(datasets):
    butane, isobutane = datasets[1], datasets[3].replace(energies=datasets[3].energies + 500)
    model = dp.GroupPIP(2, guard=False).fit([butane, isobutane, butane[:10]])
    calculator, frames = model.calculator(), [butane.atoms(0), isobutane.atoms(0)] * 2
    expected = [atoms.get_potential_energy() for atoms in frames]
    frames = [atoms[np.argsort(atoms.numbers, kind="stable")] for atoms in frames]
    np.testing.assert_allclose(model.energy(frames), expected, atol=0.005, rtol=0)
    in_turn = [calculator.get_potential_energy(atoms) for atoms in frames]
    np.testing.assert_allclose(in_turn, expected, atol=0.005, rtol=0)


def test_hot_frames_keep_their_bonds_and_the_guard_leaves_them_alone(alkane):
    data = labelled(alkane(3), 80, spread=0.13)
    bonded = alkane(3).get_all_distances()[:3, 3:] < 1.2
    assert max(atoms.get_all_distances()[:3, 3:][bonded].max() for atoms in data) > 1.5
    model = dp.GroupPIP(2, ridge=1e-8).fit(data)
    bare = clone(model).set_params(guard=False).fit(data)
    np.testing.assert_allclose(model.energy(data), bare.energy(data), atol=1e-9, rtol=0)
    assert model.evaluate(data, "eV").rmse < 0.02


def test_far_groups_learn_what_spans_four_bonds(alkane):
    train, test = (labelled(alkane(3), 60, s, seed, far=0.3) for seed, s in enumerate((0.06, 0.04)))
    near, far = (dp.GroupPIP(2, far_degree=each).fit(train).evaluate(test) for each in (None, 2))
    assert far.force_rmse < 0.75 * near.force_rmse


def test_energies_alone_and_mixed_labels_are_fitted(alkane):
    train, test = labelled(alkane(2), 400), labelled(alkane(2), seed=1, spread=0.04)
    bare = train.without_forces()
    for data in (bare, [bare, labelled(alkane(3))]):
        assert dp.GroupPIP(2).fit(data).evaluate(test, "eV", "eV/Å").force_rmse < 0.05


def test_a_frame_without_weight_is_left_out(datasets):
    data = datasets[0]
    spoilt = data.replace(energies=data.energies + 3.0 * (np.arange(len(data)) == 0))
    weights = np.arange(len(data)) > 0
    model = dp.GroupPIP(2).fit([spoilt], sample_weight=[weights])
    assert model.evaluate(data[1:], "eV").rmse < 0.002


def test_it_is_the_baseline_of_a_delta_model(model, alkane, tmp_path):
    chain = alkane(3)
    train, test = (labelled(chain, 60, s, seed, 1.1) for seed, s in [(1, 0.05), (2, 0.04)])
    delta = dp.DeltaModel(model, dp.PIP(2)).fit(train)
    errors = delta.evaluate(test)
    assert errors.rmse < 0.2 * errors.baseline.rmse
    bare = delta.bare.energy(train)
    np.testing.assert_allclose(delta.energy(train), bare, atol=1e-9, rtol=0)
    delta.save(tmp_path / "delta.h5")
    assert dp.load(tmp_path / "delta.h5").energy(test.atoms(0)[::-1]) == pytest.approx(
        delta.energy(test.positions[0]), abs=1e-9
    )


def test_a_contact_that_the_data_lack_is_named(datasets, alkane):
    with pytest.raises(dp.DataError, match="contact of CX4 and CX4"):
        dp.GroupPIP(2).fit(datasets[1]).energy(alkane(5))


def test_faults_in_the_datasets_are_named(datasets):
    propane, butane, pentane, isobutane = datasets
    scale = 1 / dp.units.energy_unit("kcal/mol")
    wrong = butane.replace(energies=scale * butane.energies, forces=scale * butane.forces)
    stiff = butane.replace(energies=4.184 * butane.energies, forces=4.184 * butane.forces)
    for data, message in [
        ([], "needs datasets"),
        ([propane, "c04.zip"], "needs a Dataset"),
        ([propane, butane.replace(forces=-butane.forces)], "C4H10 point uphill"),
        ([propane, wrong, pentane], "C4H10 .* kcal/mol"),
        ([propane, stiff, pentane], "C4H10 change .* the other datasets"),
        ([propane.replace(level="HF"), butane.replace(level="MP2")], "one level of theory"),
        ([butane, butane.replace(energies=butane.energies + 40)], "differ by 40 eV"),
        (dp.Dataset.from_atoms([*butane, *isobutane]), "each isomer as its own dataset"),
    ]:
        with pytest.raises(dp.DataError, match=message):
            dp.GroupPIP(2).fit(data)


@pytest.mark.parametrize(
    "settings", [{"degree": 1}, {"degree": 30}, {"far_degree": 0}, {"ridge": "best"}]
)
def test_bad_settings_are_named(datasets, settings):
    with pytest.raises(dp.DataError, match=next(iter(settings))):
        dp.GroupPIP(**settings).fit(datasets)


def test_it_corrects_a_baseline(model, alkane, tmp_path):
    chain = alkane(3)
    train, test = (labelled(chain, 60, s, seed, 1.1) for seed, s in [(1, 0.05), (2, 0.04)])
    delta = dp.DeltaModel(model, dp.GroupPIP(2)).fit(train)
    errors = delta.evaluate(test)
    assert errors.rmse < 0.2 * errors.baseline.rmse
    delta.save(tmp_path / "delta.h5")
    assert dp.load(tmp_path / "delta.h5").energy(test) == pytest.approx(
        delta.energy(test), abs=1e-9
    )
