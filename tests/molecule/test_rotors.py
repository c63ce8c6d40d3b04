import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from hypothesis import given
from hypothesis import strategies as st

import deltapes as dp
from deltapes.molecule.rotors import Rotor, find_rotors


def rotors(name):
    return find_rotors(dp.Molecule.from_atoms(molecule(name)))


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("CH3CH2OH", [1, 3]),
        ("trans-butane", [3, 3, 6]),
        ("butadiene", [4]),
        ("C2H4", []),
        ("C3H6_D3h", []),
        ("CH3CN", []),
        ("H2", []),
    ],
)
def test_single_bonds_outside_rings_turn_their_smaller_side(name, sizes):
    assert sorted(len(rotor.group) for rotor in rotors(name)) == sizes


@given(st.floats(-400, 400), st.integers(0, 2))
def test_a_turn_is_ases(degrees, which):
    atoms, rotor = molecule("trans-butane"), rotors("trans-butane")[which]
    turned = rotor.turn(atoms.positions, degrees)
    atoms.rotate_dihedral(*rotor.dihedral, degrees, indices=rotor.group)
    assert turned == pytest.approx(atoms.positions)
    gap = rotor.angle(turned) - Atoms(atoms.numbers, turned).get_dihedral(*rotor.dihedral)
    assert (gap + 180) % 360 == pytest.approx(180, abs=1e-5)


def test_geometries_and_angles_broadcast():
    atoms, (rotor,) = molecule("H2O2"), rotors("H2O2")
    scan = rotor.turn(atoms.positions, [10, 50])
    assert rotor.angle(scan) == pytest.approx(rotor.angle(atoms.positions) + np.array([10, 50]))
    assert rotor.turn(scan, [-10, -50]) == pytest.approx(np.array([atoms.positions] * 2))


@pytest.mark.parametrize(
    ("bond", "message"),
    [((0, 1), "ring"), ((0, 3), "no dihedral"), ((3, 4), "not bonded"), ((0, 99), "not bonded")],
)
def test_a_bond_that_cannot_turn_is_named(bond, message):
    with pytest.raises(dp.DataError, match=message):
        Rotor.about(dp.Molecule.from_atoms(molecule("C3H6_D3h")), *bond)
