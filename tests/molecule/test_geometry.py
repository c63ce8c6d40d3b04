import numpy as np
import pytest
from ase.build import molecule
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

import deltapes as dp
from deltapes.molecule import geometry
from deltapes.molecule.neighbours import close_pairs

CLOUD = np.random.default_rng(0).normal(0, 2, (300, 3))


def test_renumbered_atoms_have_their_distances_in_the_permuted_pairs():
    order = np.array([3, 0, 4, 1, 2])
    moved = geometry.distances(CLOUD[:5])[geometry.pair_permutation(order)]
    assert moved == pytest.approx(pdist(CLOUD[order]))


def test_angles_are_ases():
    atoms = molecule("CH3OH")
    cosines = geometry.angle_cosines(atoms.positions[None], np.array([[0, 1, 3], [2, 0, 4]]))
    assert np.degrees(np.arccos(cosines[0])) == pytest.approx(
        atoms.get_angles([[0, 1, 3], [2, 0, 4]])
    )


def test_the_best_turn_mirrors_only_where_it_may():
    x = CLOUD[:6] - CLOUD[:6].mean(axis=0)
    mirror = -Rotation.from_rotvec([0.3, 1, 0.5]).as_matrix()
    assert geometry.best_turn(x, x @ mirror) == pytest.approx(mirror)
    proper = Rotation.align_vectors(x @ mirror, x)[0].as_matrix().T
    assert geometry.best_turn(x, x @ mirror, proper=True) == pytest.approx(proper)


@pytest.mark.parametrize("reach", [0.7, 9.0])
def test_close_pairs_are_all_pairs_within_reach(reach):
    expected = geometry.atom_pairs(len(CLOUD))[pdist(CLOUD) < reach]
    assert sorted(np.sort(close_pairs(CLOUD, reach)).tolist()) == expected.tolist()


def test_only_atoms_in_one_place_are_refused():
    numbers, frames = np.array([8, 1, 1, 6]), CLOUD[:12].reshape(3, 4, 3).copy()
    frames[0, 1] = frames[0, 0] + np.cross(geometry._SKEW, [1, 0, 0])
    geometry.check_positions(numbers, frames)
    frames[2, 3] = frames[2, 1] + 1e-8
    with pytest.raises(dp.DataError, match="frame 12: atoms H1 and C3 are in the same place"):
        geometry.check_positions(numbers, frames, first=10)
