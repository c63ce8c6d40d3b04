from itertools import permutations

import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import squareform

import deltapes as dp
from deltapes.molecule import symmetry


def closure(generators, size):
    elements = {tuple(range(size))}
    while new := {tuple(g[list(e)]) for e in elements for g in generators} - elements:
        elements |= new
    return elements


@given(st.lists(st.permutations(range(6)), max_size=3))
def test_order_is_the_size_of_the_closure(generators):
    group = symmetry.as_group(map(np.array, generators), 6)
    assert symmetry.order(group) == len(closure(group, 6))


@settings(max_examples=100)
@given(
    st.lists(st.sampled_from([1, 1, 6]), min_size=5, max_size=5),
    st.lists(st.booleans(), min_size=10, max_size=10),
)
def test_the_automorphisms_are_all_permutations_that_keep_a_graph(numbers, graph):
    numbers, adjacent = np.array(numbers), squareform(np.array(graph))
    keeping = {
        tuple(p)
        for p in map(list, permutations(range(5)))
        if (numbers[p] == numbers).all() and (adjacent[p][:, p] == adjacent).all()
    }
    assert closure(symmetry.automorphisms(numbers, np.array(graph)), 5) == keeping


def test_the_order_of_a_huge_group_is_exact():
    assert symmetry.order(symmetry.full_group(np.repeat([6, 1], [6, 14]))) == 720 * 87_178_291_200


@pytest.mark.parametrize(
    ("name", "order"),
    [
        ("H2O", 2),
        ("CH4", 24),
        ("C2H2", 4),
        ("CH3CH2OH", 12),
        ("C2H6", 72),
        ("CH3SiH3", 36),
        ("C6H6", 12),
        ("isobutane", 1296),
    ],
)
def test_automatic_group(name, order):
    assert symmetry.order(dp.Molecule.from_atoms(molecule(name)).symmetry) == order


@pytest.mark.parametrize(
    "spelling",
    ["4 1", "41", "full", [(0, 1, 2, 3)], [(0, 1, 2, 3), (4,)], [(1, 0, 2, 3, 4), (1, 2, 3, 0, 4)]],
)
def test_spellings_of_one_group(spelling):
    assert symmetry.order(symmetry.parse(spelling, np.array([1, 1, 1, 1, 6]))) == 24


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        ("3 1", "add up to 5"),
        ("3 2", "unlike atoms"),
        ([(0, 7)], "from 0 to 4"),
        ([(0, 0)], "repeats"),
        ("ful", "'full'"),
    ],
)
def test_bad_groups_are_named(spelling, message):
    with pytest.raises(dp.DataError, match=message):
        symmetry.parse(spelling, np.array([1, 1, 1, 1, 6]))


def zundel(proton):
    hydrogens = [(x, y, 0) for x in (-1.95, 1.95) for y in (-0.8, 0.8)]
    return Atoms("O2H5", [(-1.4, 0, 0), (1.4, 0, 0), *hydrogens, (proton, 0, 0)])


def test_a_proton_transfer_enlarges_the_group():
    numbers = zundel(0).numbers
    one_side = np.array([zundel(-0.4).positions] * 40)
    crossing = np.array([zundel(x).positions for x in np.linspace(-0.4, 0.4, 41)])
    assert symmetry.order(dp.Molecule.from_frames(numbers, one_side).symmetry) == 3 * 2 * 2
    assert symmetry.order(dp.Molecule.from_frames(numbers, crossing).symmetry) == 2 * 120


def test_stretched_and_relabelled_frames_are_no_reactions():
    atoms = molecule("CH3CH2OH")
    frames = np.repeat(atoms.positions[None], 60, axis=0)
    frames[:10, 3] += 1.5 * (atoms.positions[3] - atoms.positions[2])
    frames[10:30] = frames[10:30, [0, 1, 2, 8, 4, 5, 6, 7, 3]]
    found = dp.Molecule.from_frames(atoms.numbers, frames)
    assert (len(found.graphs), symmetry.order(found.symmetry)) == (1, 12)
