import copy
import pickle
import tracemalloc
from collections import Counter
from dataclasses import replace
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation
from surfaces import numerical_forces

import deltapes as dp
from deltapes.analysis.common import for_search
from deltapes.backends.jit import in_parallel
from deltapes.core.minima import relax
from deltapes.core.term import GUARDED
from deltapes.guard.policy import guard
from deltapes.molecule.neighbours import close_pairs
from deltapes.terms.groups.contacts import Contacts
from deltapes.terms.groups.topology import Topology
from deltapes.units import BOHR, HARTREE

far_out = pytest.mark.filterwarnings("ignore::deltapes.ExtrapolationWarning")


def shaken(atoms, spread, seed=0):
    moves = np.random.default_rng(seed).normal(0, spread, atoms.positions.shape)
    return Atoms(atoms.numbers, atoms.positions + moves)


def hops_of(atoms):
    return shortest_path(atoms.get_all_distances() < 1.7).astype(int)


@pytest.fixture(params=["valence", "pairs"])
def either(request, alkanes):
    """The example's fit, and one of ``GroupPIP(3)`` to the same frames."""
    path = Path(__file__).with_name("alkanes-in-pairs.h5")
    return alkanes if request.param == "valence" else dp.load(path)


def groups_of(surface, hops):
    for size in range(2, 7 if surface.connected else 5):
        for group in combinations(range(len(hops)), size):
            apart = hops[np.ix_(group, group)]
            is_connected = np.linalg.matrix_power(apart <= 1, size).all()
            if is_connected if surface.connected else apart.max() <= 3:
                yield group


def slow_energy(surface, atoms, hops):
    """The formula without its offset, over all sets of atoms in all their orders."""
    labels = [f"{symbol}X{n}" for symbol, n in zip(atoms.symbols, (hops == 1).sum(1), strict=True)]
    r, energy = atoms.get_all_distances(), 0.0
    for group in groups_of(surface, hops):
        for order in permutations(group):
            pairs = tuple(np.transpose(list(combinations(order, 2))))
            name = f"{' '.join(labels[i] for i in order)} ({' '.join(map(str, hops[pairs]))}"
            if polynomial := surface.polynomials.get(f"{name} bonds apart)"):
                v, basis = polynomial.variables, polynomial.basis
                if surface.connected:
                    (z,) = v(atoms.positions[None, list(order)])
                else:
                    z = (np.exp(-r[pairs] / v.transform.range) - v.mean) / v.deviation
                monomials = np.append(z, 1)[basis.monomials].prod(axis=1)
                energy += monomials @ polynomial.coefficients[basis.orbit]
                break
    for i, j in combinations(range(len(atoms)), 2):
        if hops[i, j] > 3 and r[i, j] < 5:
            c = surface.contacts[surface.types.index(labels[i]), surface.types.index(labels[j])]
            energy += c @ (1 - r[i, j] / 5) ** np.array([3, 6, 12])
        if hops[i, j] == 1:
            bond = surface.field["-".join(sorted([labels[i], labels[j]]))]
            rate = np.sqrt(bond["k"] / (2 * bond["depth"]))
            energy += bond["depth"] * (1 - np.exp(-rate * (r[i, j] - bond["length"]))) ** 2
        for apex in np.flatnonzero((hops[i] == 1) & (hops[j] == 1)):
            bend = surface.field[f"-{labels[apex]}-".join(sorted([labels[i], labels[j]]))]
            energy += bend["k"] / 2 * np.radians(atoms.get_angle(i, apex, j) - bend["angle"]) ** 2
    return energy


def test_the_kernels_follow_the_formula(either, alkane):
    chain, surface = alkane(5), either.surface_.term
    first, second = shaken(chain, 0.05), shaken(chain, 0.04, seed=1)
    expected = [slow_energy(surface, each, hops_of(chain)) for each in (first, second)]
    assert np.diff(either.energy([first, second])) == pytest.approx(np.diff(expected), abs=1e-9)


@pytest.mark.parametrize(("r", "bonded"), [(0.7, True), (1.6, True), (1.1, False)])
def test_the_guard_of_a_pair_follows_its_formula(r, bonded):
    near = np.array(
        [(0, 0, 0), (0, 1, 1), (1, 0, 1), (1, 1, 0)] if bonded else [(0, 0, 0), (1, 1, 0)]
    )
    coefficients, shortest = np.array([[[2.0, -3.0, 5.0]]]), np.reshape([0.9, 0, 0, 1.5], (4, 1, 1))
    term = Contacts(np.zeros(2, int), near, coefficients, shortest, np.array([[1.2]]), True, 4.0)
    reach = 0.9 if bonded else 1.5
    t = max(reach - r, r - 1.2 if bonded else 0) / 0.3
    expected = 4 * t**3 / (1 + t**3) + HARTREE * BOHR * max(1 - r / reach, 0) ** 3 / r
    if not bonded:
        levelled = 1.5 + 0.2 * np.tanh((r - 1.5) / 0.2)
        expected += coefficients[0, 0] @ (1 - levelled / 5) ** np.array([3, 6, 12])
    result = term.run(np.ones(2, int), np.array([[(0, 0, 0), (0, 0, r)]]))
    assert (result.energies[0], result.activity[0]) == (pytest.approx(expected), GUARDED)


def test_the_guard_spares_its_frames_and_walls_off_more_than_a_site_can_sink(alkanes, alkane):
    chain = alkane(5)
    frames = np.array([shaken(chain, 0.03, seed).positions for seed in range(30)])
    bare = replace(alkanes.surface_.term, shortest=None, guarded=False, wall=0.0)
    term = guard(bare, [(dp.Molecule.from_atoms(chain), frames)])
    assert not term.run(chain.numbers, frames).activity.any()
    assert term.wall == pytest.approx(3 * np.diff(term.windows).max())
    chain.set_distance(1, 6, 1.6, fix=0)
    assert term.run(chain.numbers, chain.positions[None]).activity[0] == GUARDED


def test_a_chain_has_each_set_on_a_bond_and_its_neighbours_once(alkane):
    hops = hops_of(chain := alkane(6))
    bonds = np.argwhere(np.triu(hops == 1))
    regions = [np.flatnonzero(hops[bond].min(axis=0) <= 1).tolist() for bond in bonds]
    expected = {group for atoms in regions for n in (2, 3, 4) for group in combinations(atoms, n)}
    groups = Topology(chain.numbers, bonds).groups(span=3).values()
    assert Counter(tuple(sorted(row)) for rows in groups for row in rows) == Counter(expected)


@given(st.integers(0, 999), st.integers(2, 150), st.sampled_from([0.3, 3.0, 1e4]))
def test_close_pairs_are_those_of_a_full_search(seed, atoms, spread):
    x = np.random.default_rng(seed).normal(0, spread, (atoms, 3))
    expected = np.transpose(np.triu_indices(atoms, 1))[pdist(x) < 2.0]
    assert sorted(np.sort(close_pairs(x, 2.0)).tolist()) == expected.tolist()


@far_out
@pytest.mark.parametrize("spread", [0.04, 0.2, 0.5])
def test_forces_are_the_gradient_inside_the_data_and_in_the_guard(alkanes, alkane, spread):
    atoms = shaken(alkane(5), spread)
    tied = for_search(alkanes, alkane(5))
    forces = tied.energy_and_forces(atoms)[1]
    np.testing.assert_allclose(forces, numerical_forces(tied, atoms, 1e-6), atol=2e-4)


@given(st.integers(0, 999))
def test_reordering_and_moving_the_atoms_changes_nothing(alkanes, alkane, seed):
    atoms, rng = shaken(alkane(9), 0.04), np.random.default_rng(seed)
    order, turn = rng.permutation(len(atoms)), Rotation.random(random_state=seed).as_matrix()
    other = Atoms(atoms.numbers[order], atoms.positions[order] @ turn + 100)
    energies, forces = alkanes.energy_and_forces([atoms, other])
    assert energies[1] == pytest.approx(energies[0], abs=1e-9)
    np.testing.assert_allclose(forces[1], forces[0][order] @ turn, atol=1e-8)


@far_out
def test_the_guard_fills_the_holes_of_the_bare_surface(either, alkane):
    bottom = dp.analysis.minimize(either, alkane(6))
    numbers, lowest = bottom.numbers, either.energy(bottom)
    guarded = for_search(either, bottom).term
    x = bottom.positions + np.random.default_rng(0).normal(0, 0.4, (500, len(bottom), 3))
    assert guarded.unguarded().energies(numbers, x).min() < lowest - (
        10 if either.surface_.term.connected else 100
    )
    ends = np.array([relax(guarded, numbers, start) for start in x[:20]])
    assert guarded.energies(numbers, np.vstack([x, ends])).min() > lowest - 0.01


def test_the_guard_leaves_a_long_warm_chain_alone_and_acts_only_where_it_is_needed(alkanes, alkane):
    atoms, bare = shaken(alkane(60), 0.05), alkanes.bare
    energy, forces = alkanes.energy_and_forces(atoms)
    assert bare.energy(atoms) == pytest.approx(energy, abs=1e-9)
    atoms.positions[60] += 0.4 * (atoms.positions[0] - atoms.positions[60])
    with pytest.warns(dp.ExtrapolationWarning):
        squeezed = alkanes.energy_and_forces(atoms)[1]
    assert np.abs(squeezed - forces)[0].max() > 10
    np.testing.assert_allclose(squeezed[10:60], forces[10:60], atol=1e-9)


def test_a_pulled_atom_keeps_its_bond_in_a_batch_and_in_a_calculator(alkanes, alkane):
    start, frames = alkane(4), []
    for length in np.linspace(0.3, 6, 58):
        frames.append(start.copy())
        frames[-1].set_distance(1, 5, length, fix=0)
    fresh = copy.deepcopy(alkanes)
    with pytest.warns(dp.ExtrapolationWarning):
        energies = fresh.energy(frames) - fresh.energy(start)
    assert energies.min() > -0.05
    assert energies[-1] > 3
    calculator = copy.deepcopy(alkanes).calculator()
    zero = calculator.get_potential_energy(start)
    with pytest.warns(dp.ExtrapolationWarning):
        followed = [calculator.get_potential_energy(each) - zero for each in frames]
    np.testing.assert_allclose(followed, energies, atol=1e-9)


@far_out
def test_atoms_that_trade_places_step_by_step_keep_their_bonds(alkanes, alkane):
    start = alkane(4)
    end = start[[*range(5), 7, 6, 5, *range(8, 14)]]
    zero, lift = alkanes.energy(start), np.outer(np.arange(14) == 5, [0, 0, 1])
    calculator = alkanes.calculator()
    for t in np.linspace(0, 1, 20):
        x = (1 - t) * start.positions + t * end.positions + np.sin(np.pi * t) * lift
        energy = calculator.get_potential_energy(Atoms(start.numbers, x))
    assert energy > zero + 3
    assert alkanes.energy([start, end]) == pytest.approx([zero, zero])


@pytest.mark.parametrize(
    "name, message",
    [
        ("isobutane", r"group CX4 CX4 CX4 CX4 \(1 1 1 2 2 2 bonds apart\) at( C\d+){4}"),
        ("C2H4", "atom CX3 at C0"),
        ("CH3OH", "atom OX2 at O1"),
    ],
)
def test_an_unseen_group_is_named(alkanes, name, message):
    alkanes.energy(molecule("trans-butane"))
    with pytest.raises(dp.DataError, match=message):
        alkanes.energy(molecule(name))


def test_two_molecules_far_apart_have_the_forces_of_each(alkanes, alkane):
    first, second = shaken(alkane(3), 0.04), shaken(alkane(4), 0.04)
    second.translate([0, 0, 20])
    apart = np.vstack([alkanes.energy_and_forces(each)[1] for each in (first, second)])
    np.testing.assert_allclose(alkanes.energy_and_forces(first + second)[1], apart, atol=1e-9)


def test_a_used_model_is_saved_pickled_and_added(alkanes, alkane, tmp_path):
    energy = alkanes.energy(atoms := shaken(alkane(7), 0.03))
    alkanes.save(tmp_path / "again.h5")
    for twin in (dp.load(tmp_path / "again.h5"), pickle.loads(pickle.dumps(alkanes))):
        assert twin.energy(atoms) == pytest.approx(energy, abs=1e-12)
        assert str(twin) == str(alkanes)
    total = (alkanes + dp.Coulomb()).energy(atoms)
    assert total == pytest.approx(energy + dp.Coulomb().energy(atoms))


def test_threads_share_a_batch_and_never_wait_for_each_other(alkanes, alkane, monkeypatch):
    atoms, calls = alkane(3), []
    x = np.array([shaken(atoms, 0.03).positions, shaken(atoms, 0.03, 1).positions])
    term = alkanes.surface_.term
    expected = np.tile(term.energies(atoms.numbers, x), 1024)

    def only_once(*arguments):
        # A part that asked the pool for threads of its own would wait for ever.
        calls.append(arguments)
        assert len(calls) == 1
        in_parallel(*arguments)

    monkeypatch.setattr("deltapes.core.term.in_parallel", only_once)
    monkeypatch.setenv("DELTAPES_NUM_THREADS", "2")
    energies = term.energies(atoms.numbers, np.tile(x, (1024, 1, 1)))
    np.testing.assert_allclose(energies, expected, rtol=0, atol=1e-10)
    assert calls


@far_out
def test_a_broken_bond_has_one_energy_whatever_was_called_before(alkanes, alkane):
    pulled, other = alkane(4), alkane(4)[[*range(5), 7, 6, 5, *range(8, 14)]]
    pulled.set_distance(1, 5, 2.0, fix=0)
    energies = [copy.deepcopy(alkanes).energy(pulled), alkanes.energy([alkane(4), pulled])[1]]
    for before in (alkane(4), other, alkane(5)):
        alkanes.energy(before)
        energies.append(alkanes.energy(pulled))
    assert np.ptp(energies) < 1e-10
    # The guard's wall is nearly at its height there, and stands on the stretched bond.
    wall = alkanes.surface_.term.wall
    assert wall < energies[0] - alkanes.energy(alkane(4)) < wall + 3


def test_an_ion_is_refused(alkanes, alkane):
    (cation := alkane(4)).info["charge"] = 1
    with pytest.raises(dp.DataError, match="model has charge 0, but the geometry has 1"):
        alkanes.energy(cation)


def test_memory_is_linear_in_the_atoms(alkanes, alkane):
    peaks = []
    for chain in (alkane(8), alkane(40), alkane(320)):
        model = copy.deepcopy(alkanes)
        model.energy(alkane(8))
        tracemalloc.start()
        model.energy(chain)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 12 * peaks[1]
