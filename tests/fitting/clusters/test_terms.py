"""The parts of a many-body fit, on surfaces that have closed forms."""

import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.calculator import Calculator
from ase.units import Bohr, Hartree
from surfaces import LennardJones, Springs, labelled

import deltapes as dp
from deltapes.fitting.clusters.purified import Purified
from deltapes.fitting.clusters.tails import tail_strengths
from deltapes.fitting.linear.fit import Labels, Observed
from deltapes.molecule.clusters import Cluster, Monomer, joined
from deltapes.terms.bodies import Tail
from deltapes.terms.polynomial import Polynomial

pytestmark = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")


def atom(number, charge=0):
    return Monomer.from_frames(np.array([number]), np.zeros((1, 1, 3)), charge)


def along_z(lengths):
    return np.multiply.outer(lengths, [[0, 0, 0], [0, 0, 1]])


@pytest.fixture(scope="module")
def triple():
    """The features of three unlike atoms, whose frames reach into the switch."""
    cluster = Cluster((atom(2), atom(10), atom(18)), (0, 1, 2))
    rng = np.random.default_rng(0)
    positions = np.linspace(2, 4, 20)[:, None, None] * rng.normal(np.eye(3), 0.05, (20, 3, 3))
    data = dp.Dataset(cluster.numbers, positions, np.ones(20))
    labels = Labels.of([data], np.ones(20), np.zeros(20), None)
    return Purified(joined(cluster.monomers, positions[0]), labels, cluster)


def test_the_terms_of_a_triple_are_those_that_have_two_of_its_three_distances(triple):
    leaders = triple.sums(3).leaders[1:]
    assert len(leaders) == 3 + 7
    assert all(len(set(monomial) - {-1}) > 1 for monomial in leaders)


def test_the_rows_of_a_fit_are_the_values_and_slopes_of_its_switched_term(triple):
    sums = triple.sums(3)
    rng = np.random.default_rng(0)
    coefficients = np.append(0, rng.normal(size=len(sums) - 1))
    body = triple.switched(Polynomial(sums, triple.variables(1.4), coefficients, 0.0))
    x = triple.positions
    switches, _ = body.switch(x)
    assert ((switches > 0.1) & (switches < 0.9)).any()
    directions = rng.normal(size=(20, 1, 3, 3))
    rows = triple.features(sums, 1.4).design(Observed(x, directions, 0))
    result = body.run(triple.cluster.numbers, x)
    slopes = -np.sum(directions[:, 0] * result.forces, axis=(1, 2))
    np.testing.assert_allclose(rows.T @ coefficients, [result.energies, slopes], atol=1e-10)


@pytest.mark.parametrize("charge", [0, -1])
def test_a_tail_goes_on_beyond_its_frames(charge):
    def energies(r):
        return Hartree * Bohr * charge / r - 12 / r**4 - 40 / r**6

    cluster = Cluster((atom(11, 1), atom(17, charge)), (0, 1))
    lengths = np.linspace(7, 14, 30)
    data = dp.Dataset(cluster.numbers, along_z(lengths), energies(lengths))
    far = Tail(tail_strengths(cluster, data)).energies(cluster.numbers, along_z([30.0]))
    assert far == pytest.approx(energies(30), rel=0.05 if charge == 0 else 1e-3)


def test_a_correction_to_totals_takes_away_the_baseline_s_lower_orders_and_its_tail():
    high = LennardJones(1.5, -530.0)
    atoms, pairs, tests = (
        dp.Dataset([18] * x.shape[1], x, *high.compute(None, x))
        for x in (np.zeros((1, 1, 3)), along_z(np.linspace(3.4, 9, 30)), along_z([3.9, 14.0]))
    )
    model = dp.DeltaModel(LennardJones(), dp.ManyBody(6, morse_range=1.4)).fit([atoms, pairs])
    np.testing.assert_allclose(model.energy(tests) + 1060, tests.energies + 1060, rtol=0.1)


def far_dimers(monomers):
    """Return pairs of some frames of water, with the n-body energies of a slight attraction."""
    gaps = np.linspace(3.5, 9, len(monomers))
    others = monomers.positions[::-1] + np.outer(gaps, [1, 0, 0])[:, None]
    positions = np.hstack([monomers.positions, others])
    return dp.Dataset(np.tile(monomers.numbers, 2), positions, -np.exp(-gaps))


def test_a_monomer_s_correction_is_to_its_baseline_as_that_is_guarded():
    baseline = dp.PIP(2).fit(labelled(spread=0.01))
    high = labelled(frames=150, spread=0.11, stiffness=1.1).without_forces().below(4.5)
    assert np.abs(baseline.energy(high) - baseline.bare.energy(high)).max() > 0.01
    correction = dp.ManyBody(2, morse_range=1.4, labels="n-body", check_labels=False)
    model = dp.DeltaModel(baseline, correction).fit([high, far_dimers(high[:20])])
    _, reported = model.correction_.dataset_errors_[0]
    assert model.evaluate(high).rmse == pytest.approx(reported.rmse)


def test_a_user_s_monomer_is_a_baseline_for_its_clusters():
    high = labelled(frames=20, stiffness=1.1)
    dimers = far_dimers(high)
    springs = Springs(molecule("H2O"))
    model = dp.DeltaModel(springs, dp.ManyBody(2, morse_range=1.4)).fit([high, dimers])
    expected = springs.energy(high) + springs.energy(high[::-1])
    np.testing.assert_allclose(model.baseline_.energy(dimers), expected, rtol=0, atol=1e-9)
    assert model.evaluate(dimers).rmse < model.evaluate(dimers).baseline.rmse


class Stiffened(Calculator):
    """A pair potential that is twice as deep for a cation."""

    implemented_properties = ("energy", "forces")

    def calculate(self, atoms, properties, system_changes):
        super().calculate(atoms)
        depth = 1 + atoms.get_initial_charges().sum()
        energies, forces = LennardJones(depth).compute(None, atoms.positions[None])
        self.results = {"energy": energies[0], "forces": forces[0]}


def test_the_baseline_is_evaluated_with_the_charge_of_a_cluster():
    sodium, argon, pairs = (
        dp.Dataset(symbols, x, *LennardJones(2).compute(None, x), charge=charge)
        for symbols, x, charge in [
            ("Na", np.zeros((1, 1, 3)), 1),
            ("Ar", np.zeros((1, 1, 3)), 0),
            ("NaAr", along_z(np.linspace(3.5, 9, 14)), 1),
        ]
    )
    correction = dp.ManyBody(2, morse_range=1.4)
    model = dp.DeltaModel(Stiffened(), correction).fit([sodium, argon, pairs])
    assert model.evaluate(pairs).baseline.rmse < 1e-6
