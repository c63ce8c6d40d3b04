"""``ManyBody``, on small fits to GFN2-xTB."""

import shutil
import subprocess
from itertools import combinations, product

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.units import Bohr, Hartree
from hypothesis import given
from hypothesis import strategies as st
from surfaces import numerical_forces

import deltapes as dp
from deltapes.fitting.clusters.tails import check_zero
from deltapes.learning.clusters import lowest_minimum
from deltapes.levels.labelling import as_level
from deltapes.molecule.clusters import Cluster, Monomer
from deltapes.terms.bodies import Body
from deltapes.terms.expansion import Constant, connected_sets
from deltapes.units import WAVENUMBER
from deltapes.workflows import label_clusters, sample_clusters, sample_modes

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")
LEVEL = "GFN2-xTB"
SMALL = {"degree": {2: 4, 3: 3}, "max_terms": 150, "morse_range": 1.2}


def direct(atoms, level=LEVEL):
    return as_level(level).calculator.get_potential_energy(atoms)


@pytest.fixture(scope="module")
def modes():
    xtb = as_level(LEVEL).calculator
    return dp.analysis.normal_modes(xtb, dp.analysis.minimize(xtb, molecule("H2O"), fmax=1e-3))


@pytest.fixture(scope="module")
def data(modes, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    monomers = dp.label(sample_modes(modes, 60, 2.0), LEVEL, folder / "1", workers=1)
    dimers, trimers = (
        label_clusters(sample_clusters([modes] * n, count), LEVEL, folder / str(n), workers=1)
        for n, count in [(2, 300), (3, 150)]
    )
    return monomers, dimers[dimers.energies < 1], trimers[abs(trimers.energies) < 0.3]


@pytest.fixture(scope="module")
def water(data):
    return dp.ManyBody(**SMALL).fit(data[::-1])


def test_the_dimer_and_its_long_range_are_learned(water, modes):
    dimer = dp.analysis.minimize(water)
    exact = dp.analysis.minimize(
        as_level(LEVEL).calculator, dimer, fmax=1e-3
    ).get_potential_energy()
    assert dp.analysis.binding_energy(water) == pytest.approx(
        2 * direct(modes.atoms) - exact, abs=0.02
    )
    dimer.set_distance(0, 3, 50, fix=0, indices=[3, 4, 5])
    far = direct(dimer) - direct(dimer[:3]) - direct(dimer[3:])
    assert water.by_order(dimer)[1] == pytest.approx(far, rel=0.25)
    assert dp.analysis.find_holes(water, samples=3000, minimisations=5).lowest > -50 * WAVENUMBER


@given(order=st.permutations(range(12)), seed=st.integers(0, 20))
def test_monomers_are_found_in_any_order(water, modes, order, seed):
    (cluster,) = sample_clusters([modes.atoms] * 4, 1, seed=seed)
    energy, forces = water.energy_and_forces(cluster)
    energies, both = water.energy_and_forces([cluster[list(order)], cluster])
    np.testing.assert_allclose(energies, energy, rtol=0, atol=1e-8)
    np.testing.assert_allclose(both, [forces[list(order)], forces], atol=1e-7)


def test_forces_are_exact_through_the_switches_and_the_guard(water, modes):
    frames = sample_clusters([modes] * 3, 12, seed=4)
    for atoms, gap in zip(frames, np.linspace(-1.0, 4.5, 12), strict=True):
        atoms.set_distance(0, 6, atoms.get_distance(0, 6) + gap, fix=0, indices=[6, 7, 8])
        forces = water.energy_and_forces(atoms)[1]
        np.testing.assert_allclose(
            forces, numerical_forces(water, atoms, 1e-5), rtol=1e-4, atol=1e-5
        )


def test_a_term_vanishes_when_a_monomer_leaves(water, modes):
    (trimer,) = sample_clusters([modes] * 3, 1)
    trimer.positions[6:] += 12
    assert water.by_order(trimer)[2] == 0
    trimer.positions[6:] += 1e5
    assert water.energy(trimer) == pytest.approx(
        water.energy(trimer[:6]) + water.energy(trimer[6:]), abs=1e-9
    )
    # The polynomial itself fades too, without its switch.
    polynomial = water.surface_.term.terms[-1].inner
    assert polynomial.energies(trimer.numbers, trimer.positions[None]) == pytest.approx(
        0, abs=1e-14
    )


@given(seed=st.integers(0, 99))
def test_the_switch_is_the_chance_that_four_monomers_hold_together(seed):
    x = np.random.default_rng(seed).uniform(0, 3, (1, 4, 3))
    t = np.clip([np.linalg.norm(a - b) - 1.5 for a, b in combinations(x[0], 2)], 0, 1)
    s, chance = 1 - 10 * t**3 + 15 * t**4 - 6 * t**5, 0
    for links in product((0, 1), repeat=6):
        graph = np.eye(4)
        graph[np.triu_indices(4, 1)] = links
        chance += (
            np.where(links, s, 1 - s).prod() * np.linalg.matrix_power(graph + graph.T, 3).all()
        )
    body = Body(Constant(1.0), np.arange(4), np.tile([1.5, 2.5], (6, 1)))
    assert body.switch(x)[0] == pytest.approx(chance, abs=1e-12)
    near = len(connected_sets(x[0], 2.5, 4)) == 1
    assert near or chance == 0


def test_a_large_cluster_is_the_sum_over_all_its_subsets(water, modes, monkeypatch):
    (cluster,) = sample_clusters([modes.atoms] * 14, 1)
    near = water.energy_and_forces(cluster)
    monkeypatch.setattr("deltapes.terms.expansion.FEW_MONOMERS", 20)
    for ours, every in zip(near, water.energy_and_forces(cluster), strict=True):
        np.testing.assert_allclose(ours, every, rtol=0, atol=1e-9)


def test_errors_against_n_body_labels_are_those_of_their_term(data, water, tmp_path):
    for order in 2, 3:
        labels = data[order - 1]
        rmse = np.sqrt(np.mean((water.by_order(labels)[:, order - 1] - labels.energies) ** 2))
        report = water.evaluate(labels, unit="eV")
        assert report.rmse == pytest.approx(rmse) == -water.score(labels)
        own = label_clusters(list(labels[:5]), water, tmp_path / str(order), workers=1)
        assert water.evaluate(own).force_mae < 1e-6


def test_total_energies_give_the_same_model_as_n_body_ones(data, water, tmp_path):
    totals = dp.label(list(data[1]), LEVEL, tmp_path / "totals", workers=1)
    water_monomer = dp.PIP().fit(data[0].replace(dipoles=None))
    model = dp.ManyBody(**SMALL).fit([water_monomer, totals])
    attractive = data[1][data[1].energies < 0]
    assert np.median(np.abs(model.energy(attractive) - water.energy(attractive))) < 15 * WAVENUMBER
    with pytest.raises(dp.DataError, match="same level and zero"):
        dp.ManyBody(**SMALL).fit([water_monomer, totals.replace(energies=totals.energies - 99)])
    with pytest.raises(dp.DataError, match="same level and zero"):
        dp.ManyBody(**SMALL).fit(totals)


@pytest.fixture(scope="module")
def shipped():
    """The shipped surface's monomer, the energy of that at rest, and its dimers' totals."""
    water, monomer = dp.pretrained("water"), dp.pretrained("h2o-ccsdt")
    modes = dp.analysis.normal_modes(monomer)
    frames = sample_modes(dp.analysis.normal_modes(water), 40, 0.1, torsions=0)
    frames += [x for x in sample_clusters([modes] * 2, 40) if water.by_order(x)[1] < 0.3]
    labels = water.energy_and_forces(frames)
    totals = dp.Dataset(frames[0].numbers, [x.positions for x in frames], *labels)
    return monomer, monomer.energy(modes.atoms), totals


def test_totals_with_the_monomers_zero_give_the_depth_of_the_well(shipped):
    monomer, _, totals = shipped
    model = dp.ManyBody(3, morse_range=1.4).fit([monomer, totals])
    depth = dp.analysis.binding_energy(dp.pretrained("water"))
    assert dp.analysis.binding_energy(model) == pytest.approx(depth, abs=15 * WAVENUMBER)


@pytest.mark.parametrize("labels", ["auto", "total"])
@pytest.mark.parametrize("zero", ["+0.05 eV", "-0.02 eV", "the lowest frame", "monomers at rest"])
def test_totals_with_another_zero_are_refused(shipped, zero, labels):
    monomer, at_rest, totals = shipped
    shifts = {"the lowest frame": totals.energies.min(), "monomers at rest": 2 * at_rest}
    shift = shifts[zero] if zero in shifts else float(zero.split()[0])
    with pytest.raises(dp.DataError, match="same level and zero"):
        dp.ManyBody(labels=labels).fit([monomer, totals.replace(energies=totals.energies - shift)])


@pytest.mark.parametrize("ions", [0, 1, 2])
@pytest.mark.parametrize("farthest", [5.0, 7.0, 30.0])
def test_a_scan_that_ends_before_its_energy_has_faded_has_no_wrong_zero(ions, farthest):
    kinds = tuple(
        Monomer.from_frames(np.array([number]), np.zeros((1, 1, 3)), charge)
        for number, charge in [(11, int(ions > 0)), (9, -int(ions > 1))]
    )
    r = np.linspace(2.5, farthest, 60)
    positions = np.zeros((60, 2, 3))
    positions[:, 1, 0] = r
    energies = -[0, 5, 14.4][ions] / r ** (3 - ions) - 8 / r**4 - 30 / r**6 + 900 * np.exp(-3 * r)
    check_zero(Cluster(kinds, (0, 1)), dp.Dataset([11, 9], positions, energies))
    if farthest == 30:
        with pytest.raises(dp.DataError, match="tend to 2"):
            check_zero(Cluster(kinds, (0, 1)), dp.Dataset([11, 9], positions, energies + 2.02))


def test_outliers_and_errors_are_listed_in_the_order_given(shipped):
    monomer, _, totals = shipped
    spoilt = totals.replace(energies=totals.energies + 3.0 * (np.arange(len(totals)) == 7))
    with pytest.warns(UserWarning, match="frame 7 "):
        model = dp.ManyBody(3, morse_range=1.4).fit([spoilt, monomer])
    assert [frames.tolist() for frames in model.outliers_] == [[7], []]
    assert "frame 7 of dataset 0" in str(model)
    assert [name[:7] for name, _ in model.dataset_errors_] == ["H2O·H2O", "H2O, CC"]
    weights = [1.0 * (np.arange(len(totals)) != 7), None]
    weighted = dp.ManyBody(3, morse_range=1.4).fit([spoilt, monomer], sample_weight=weights)
    assert weighted.provenance_.frames == len(totals) - 1
    assert weighted.evaluate(totals[8:]).rmse < 1.2 * model.evaluate(totals[8:]).rmse


@pytest.fixture(scope="module")
def trimer(water, modes):
    return dp.analysis.minimize(water, sample_clusters([modes.atoms] * 3, 30, water)[0])[::-1]


@pytest.fixture(scope="module")
def cheap_monomer(data, tmp_path_factory):
    path = tmp_path_factory.mktemp("cheap") / "1"
    return dp.PIP(3).fit(dp.label(list(data[0]), "GFN1-xTB", path, workers=1).replace(dipoles=None))


@pytest.mark.parametrize("baseline", ["calculator", "expansion", "monomer"])
def test_it_corrects_a_baseline_for_any_cluster(data, trimer, cheap_monomer, baseline, tmp_path):
    cheap = cheap_monomer
    if baseline == "expansion":
        cheap_dimers = label_clusters(data[1][:120], "GFN1-xTB", tmp_path / "2", workers=1)
        cheap = dp.ManyBody(3, morse_range=1.4).fit([cheap_monomer, cheap_dimers])
    elif baseline == "calculator":
        cheap = as_level("GFN1-xTB").calculator
    model = dp.DeltaModel(cheap, dp.ManyBody(**SMALL)).fit(list(data))
    assert model.energy(trimer) == pytest.approx(direct(trimer), abs=0.06)
    assert abs(direct(trimer, "GFN1-xTB") - direct(trimer)) > 10


def test_the_orders_of_a_corrected_expansion_add_up(modes):
    water, (trimer,) = dp.pretrained("water"), sample_clusters([modes.atoms] * 3, 1)
    parts = water.baseline_.by_order(trimer) + water.correction_.by_order(trimer)
    np.testing.assert_allclose(water.by_order(trimer), parts, rtol=0, atol=1e-9)
    assert water.by_order([trimer]).sum() == pytest.approx(water.energy(trimer), abs=1e-9)


def test_like_subsets_share_their_errors(water, modes):
    (dimer,) = sample_clusters([modes] * 2, 1, seed=2)
    copies = Atoms(
        np.tile(dimer.numbers, 4), np.vstack([dimer.positions + 100 * n for n in range(4)])
    )
    draws = water.surface_.term.draws(dimer.numbers, dimer.positions[None])
    shared, own = np.square(draws).sum(), water.uncertainty(dimer) ** 2
    assert shared > 0.01 * own
    assert 16 * shared <= water.uncertainty(copies) ** 2 * (1 + 1e-9) <= 17 * max(own, shared)


def test_sampled_triples_bind_as_strongly_as_the_ground_state_s(modes):
    water = dp.pretrained("water")
    ring = lowest_minimum([modes] * 3, water)
    state = dp.simulation.diffusion_monte_carlo(water, ring, walkers=300, steps=300, seed=1)
    typical = np.median(water.by_order(state.walkers())[:, 2])
    own, rigid = (
        np.sum(water.by_order(sample_clusters([modes] * 3, 120, water, walkers=n))[:, 2] < typical)
        for n in (0.5, 0)
    )
    assert own > 20 and rigid < own / 2


def test_tunnelling_says_that_it_cannot_treat_a_cluster(water):
    with pytest.raises(dp.DataError, match="joined by several paths"):
        dp.analysis.tunnelling(water)


def test_an_ion_has_its_coulomb_tail(data, modes, tmp_path):
    # An anion, since xTB lets a cation draw charge from water at any distance.
    chloride = Atoms("Cl", info={"charge": -1})
    frames = sample_clusters([modes, chloride], 150)
    with pytest.raises(dp.DataError, match="pass the ions as monomers="):
        label_clusters(frames, LEVEL, tmp_path / "2")
    pairs = label_clusters(frames, LEVEL, tmp_path / "2", monomers=[chloride], workers=1)
    ion = dp.label(chloride, LEVEL, tmp_path / "1", workers=1)
    model = dp.ManyBody(**SMALL).fit([data[0], ion, pairs[pairs.energies < 1]])
    atoms = modes.atoms + Atoms("Cl", [(0, 0, 60)])
    atoms.set_initial_charges([0, 0, 0, -1])
    dipole = as_level(LEVEL).calculator.get_dipole_moment(modes.atoms)
    coulomb = -Hartree * Bohr * dipole[2] / 60**2
    assert model.by_order(atoms[::-1])[1] == pytest.approx(coulomb, rel=0.25)
    with pytest.raises(dp.DataError, match="pair H2O·H2O, which the model never saw"):
        model.energy(sample_clusters([modes, modes], 1))
    atoms.set_initial_charges([0, 0, 0, -2])
    with pytest.raises(dp.DataError, match="has charge -2, but its monomers -1"):
        model.energy(atoms)


@pytest.mark.parametrize("name", ["NH3", "H2O2", "OH"])
def test_an_unknown_monomer_is_named(water, name):
    other = molecule(name)
    other.translate([0, 0, 4])
    formula = other.get_chemical_formula()
    with pytest.raises(dp.DataError, match=f"holds {formula} .* none of the model's monomers: H2O"):
        water.energy(molecule("H2O") + other)


@pytest.mark.parametrize(
    ("options", "datasets", "message"),
    [
        ({}, [0], "needs a dataset of pairs"),
        ({}, [0, 0, 1], "given twice"),
        ({"labels": "pair"}, [0, 1], "labels must be"),
        ({"degree": 1}, [2], "needs degree 2"),
        ({"degree": 2}, [1, 1], "one dataset for each kind"),
    ],
)
def test_bad_input_is_refused(data, options, datasets, message):
    with pytest.raises(dp.DataError, match=message):
        dp.ManyBody(**options).fit([data[n] for n in datasets])


def test_forces_of_the_wrong_sign_are_refused(data):
    with pytest.raises(dp.DataError, match="gradients=True"):
        dp.ManyBody(**SMALL).fit(data[1].replace(forces=-data[1].forces))


@pytest.mark.parametrize(("suffix", "compiler"), [(".c", "gcc"), (".f90", "gfortran")])
def test_it_is_stored_and_exported(water, modes, tmp_path, suffix, compiler):
    water.save(tmp_path / "water.h5")
    (trimer,) = sample_clusters([modes.atoms] * 3, 1)
    loaded = dp.load(tmp_path / "water.h5")
    assert loaded.energy(trimer) == water.energy(trimer)
    assert str(loaded) == str(water) and loaded.uncertainty(trimer) > 0
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    dp.export(loaded, source := tmp_path / f"pes{suffix}", atoms=trimer[::-1])
    subprocess.run(
        [compiler, "-Wall", "-Werror", source, "-lm", "-o", "check"], cwd=tmp_path, check=True
    )
    subprocess.run([tmp_path / "check"], check=True)


def test_the_shipped_dimer_runs_in_dynamics_and_gives_its_dissociation_energy():
    water = dp.pretrained("water")
    assert dp.simulation.dynamics(water, steps=200, temperature_K=50, trajectories=4).intact.all()
    state = dp.simulation.diffusion_monte_carlo(water, walkers=1000, steps=1500)
    energy, error = np.divide(dp.simulation.dissociation_energy(water, state), WAVENUMBER)
    assert energy == pytest.approx(1105, abs=130) and 5 < error < 60
