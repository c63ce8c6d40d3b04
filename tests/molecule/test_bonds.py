"""Finding bonds and monomers, and matching atoms, in frames that are shuffled or damaged."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule

import deltapes as dp
from deltapes.molecule import symmetry
from deltapes.molecule.clusters import Cluster, fragments, joined, kinds_in, partitions
from deltapes.molecule.following import Follower
from deltapes.molecule.matching import match
from deltapes.molecule.perception import graphs_of

ETHANOL = molecule("CH3CH2OH")
BONDS = {(0, 1), (1, 2), (2, 3), (1, 4), (1, 5), (0, 6), (0, 7), (0, 8)}
VALENCES = np.tile([4, 4, 2, 1, 1, 1, 1, 1, 1], (2, 1)).T


def with_bond(first, second, length):
    """Return ethanol's positions with the second atom of a pair at another distance."""
    atoms = ETHANOL.copy()
    atoms.set_distance(first, second, length, fix=0)
    return atoms.positions


def bonds_under(order):
    return {tuple(sorted(order[list(bond)].tolist())) for bond in BONDS}


@pytest.mark.parametrize("pair", [(2, 3, 0.97), (2, 3, 2.5), (0, 6, 3.0), (4, 5, 0.75)])
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_atoms_get_their_bonds_back(pair, seed):
    shuffle = np.random.default_rng(seed).permutation(9)
    frame = with_bond(*pair)[None, shuffle]
    (order,) = match(dp.Molecule.from_atoms(ETHANOL), ETHANOL.numbers[shuffle], frame)
    assert bonds_under(shuffle[order]) == BONDS


@pytest.mark.parametrize("seed", range(3))
def test_a_lost_hydrogen_is_matched_also_where_it_lies_nearest_to_another_atom(seed):
    shuffle, x = np.random.default_rng(seed).permutation(9), ETHANOL.positions.copy()
    x[6] = x[2] + [0, 0, 2]
    (order,) = match(dp.Molecule.from_atoms(ETHANOL), ETHANOL.numbers[shuffle], x[None, shuffle])
    assert bonds_under(shuffle[order]) == BONDS


def test_a_follower_notices_hydrogens_that_change_places():
    follower, swap = Follower(dp.Molecule.from_atoms(ETHANOL), None), np.arange(9)
    assert follower.follow(ETHANOL.positions)[1] is None
    swap[[3, 8]] = 8, 3
    positions, (order,) = follower.follow(ETHANOL.positions[swap])
    assert bonds_under(swap[order]) == BONDS
    np.testing.assert_array_equal(positions, ETHANOL.positions[swap][order])


@pytest.mark.parametrize("pair", [(2, 3, 1.5), (0, 6, 2.5), (4, 5, 0.75), (0, 2, 2.0)])
def test_a_long_bond_is_one_and_a_close_contact_is_none(pair):
    assert graphs_of(ETHANOL.numbers, with_bond(*pair)[None], VALENCES) == {frozenset(BONDS): [0]}


def test_a_frame_with_one_more_bond_has_its_own_graph():
    bent = [[[0, 0, 0], [1.5, 0, 0], [1.5 * np.cos(a), 1.5 * np.sin(a), 0]] for a in (2, 1, 2.1)]
    graphs = graphs_of(np.full(3, 6), np.array(bent), np.tile([1, 2], (3, 1)))
    assert {len(graph): sorted(frames) for graph, frames in graphs.items()} == {2: [0, 2], 3: [1]}


def test_the_compiled_search_follows_a_new_threshold(monkeypatch):
    # The ends of these chains have the stretches 1.66 and 1.40.
    bent = [[[0, 0, 0], [1.5, 0, 0], [1.5 * np.cos(a), 1.5 * np.sin(a), 0]] for a in (2, 1.58)]
    chains = np.full(3, 6), np.array(bent), np.tile([1, 2], (3, 1))
    assert list(map(len, graphs_of(*chains))) == [2]
    monkeypatch.setattr("deltapes.molecule.perception.BONDED", 1.44)
    assert list(map(len, graphs_of(*chains))) == [2, 3]


def water_dimer(shared):
    """Return two waters, whose atom 2 lies between the oxygens, so far (Å) from its own."""
    first = [[0, 0, 0], [-0.25, 0.93, 0], [shared, 0, 0]]
    return Atoms("OH2OH2", [*first, [2.2, 0, 0], [2.8, 0, 0.8], [2.8, 0, -0.8]])


def test_a_shared_hydrogen_stays_with_the_monomer_that_lacks_one():
    dimer = water_dimer(0.96)
    kinds = kinds_in(dimer.numbers, dimer.positions)
    frames = np.array([water_dimer(shared).positions for shared in (1.25, 0.96, 1.5)])
    ((partition, found),) = partitions(kinds, dimer.numbers, frames).items()
    assert (partition, found.tolist()) == (((0, (0, 1, 2)), (0, (3, 4, 5))), [0, 1, 2])


def test_a_cluster_has_the_symmetry_within_and_between_its_monomers():
    atoms = water_dimer(0.96) + Atoms("Na", [[0, -2.3, 0]])
    assert sorted(fragments(atoms.numbers, atoms.positions)) == [[0, 1, 2], [3, 4, 5], [6]]
    kinds = kinds_in(atoms.numbers, atoms.positions)
    cluster, _ = Cluster.of(kinds, atoms.numbers, atoms.positions[None])
    assert symmetry.order(joined(cluster.monomers, atoms.positions).symmetry) == 2 * 2 * 2
    signs = {int(part.sum()): sign for sign, part, _ in cluster.parts()}
    assert signs == {7: 1, 6: -1, 4: -1, 3: 1, 1: 1}
