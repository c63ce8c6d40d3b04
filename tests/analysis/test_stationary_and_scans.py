"""Peroxide with ``V = k₁(1 + cos φ) + k₂(1 + cos 2φ)``, whose stationary points are known."""

import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from surfaces import Springs

import deltapes as dp
from deltapes import analysis

K1, K2 = 0.13, 0.08
REST = np.degrees(np.arccos(-K1 / (4 * K2)))
DIHEDRAL = 2, 0, 1, 3


def torsion(degrees):
    return K1 * (1 + np.cos(np.radians(degrees))) + K2 * (1 + np.cos(np.radians(2 * degrees)))


def at(degrees):
    atoms = molecule("H2O2")
    atoms.set_dihedral(*DIHEDRAL, degrees)
    return atoms


@pytest.fixture(scope="module")
def field():
    values = {
        "O-O": {"length": 1.45, "k": 28.0},
        "O-H": {"length": 0.97, "k": 48.0},
        "O-O-H": {"angle": 100.0, "k": 5.0},
        "H-O-O-H": {"k1": K1, "k2": K2},
    }
    return dp.ForceField("harmonic", values, "k/2", [1, 2]).for_molecule(at(120))


@pytest.mark.parametrize("start", [None, at(60), at(0), at(180), at(100)[[3, 0, 2, 1]]])
def test_the_minimum_is_found_also_from_a_saddle(field, start):
    before = start and start.copy()
    minimum = analysis.minimize(field, start)
    assert minimum.get_potential_energy() == pytest.approx(torsion(REST), abs=1e-7)
    assert np.abs(minimum.get_forces()).max() < 1e-4
    assert start is None or (start == before and (minimum.numbers == start.numbers).all())


def test_constraints_are_kept(field):
    atoms = at(100)
    atoms.constraints = [FixAtoms([0, 1])]
    minimum = analysis.minimize(field, atoms)
    assert minimum.positions[:2] == pytest.approx(atoms.positions[:2])
    assert minimum.get_distance(0, 2) == pytest.approx(0.97, abs=1e-4)


@pytest.mark.parametrize(("guess", "top"), [(25, 0), (160, 180), (140, 180), (75, 0)])
def test_a_saddle_is_found_from_a_guess(field, guess, top):
    saddle = analysis.saddle(field, at(guess))
    assert saddle.get_potential_energy() == pytest.approx(torsion(top), abs=1e-7)
    assert np.sum(analysis.frequencies(field, saddle) < 0) == 1
    assert saddle.constraints == []


def test_a_saddle_is_found_between_two_minima(field):
    other = at(-REST)
    other.rotate(70, "x")
    saddle = analysis.saddle(field, at(REST), other)
    assert saddle.get_dihedral(*DIHEDRAL) == pytest.approx(180, abs=0.1)


def test_ammonia_inverts_through_a_plane():
    up, down = molecule("NH3"), molecule("NH3")
    down.positions[:, 2] *= -1
    saddle = analysis.saddle(Springs(up), up, down)
    assert saddle.get_angles([[1, 0, 2], [2, 0, 3], [3, 0, 1]]) == pytest.approx(120, abs=0.05)


def test_a_search_that_fails_says_so(field):
    with pytest.raises(analysis.ConvergenceError, match="no minimum found in 2 steps"):
        analysis.minimize(field, at(30), steps=2)
    with pytest.raises(analysis.ConvergenceError, match="no saddle"):
        analysis.saddle(Springs(molecule("H2")), molecule("H2"), steps=30)
    with pytest.raises(dp.DataError, match="one geometry"):
        analysis.saddle(field, at(REST), at(REST))
    with pytest.raises(dp.DataError, match="list their atoms alike"):
        analysis.saddle(field, at(REST), at(-REST)[::-1])
    with pytest.raises(dp.DataError, match="pass the atoms"):
        analysis.minimize(EMT())


@pytest.mark.parametrize("relax", [False, True])
def test_a_scan_follows_the_torsion(field, relax, tmp_path):
    # Only a relaxed scan can find the barrier from a strained start too.
    start = at(100) if relax else analysis.minimize(field, at(100))
    scan = analysis.torsion_scan(field, start, angles=np.arange(0, 361, 20), relax=relax)
    expected = torsion(start.get_dihedral(*DIHEDRAL) + scan.angles)
    assert field.energy(scan.images) == pytest.approx(expected, abs=1e-5)
    assert scan.energies == pytest.approx(expected - expected.min(), abs=1e-5)
    assert scan.barrier == pytest.approx(torsion(0) - torsion(REST), abs=2e-4)
    assert "H2-O0-O1-H3" in str(scan)
    assert len(scan.plot(tmp_path / "scan.png").axes[0].lines[0].get_xdata()) == 19


def test_a_scan_finds_the_group_in_the_callers_order():
    atoms = molecule("CH3CH2OH")
    model, shuffled = Springs(atoms), atoms[::-1]
    scan = analysis.torsion_scan(model, shuffled, "O-C", [0, 90])
    moved = np.abs(scan.images[1].positions - shuffled.positions).max(axis=1) > 1e-9
    assert np.flatnonzero(moved).tolist() == [5]
    with pytest.raises(dp.DataError, match=r"pick one rotor.*\(1, 2\) for C1-O2"):
        analysis.torsion_scan(model, atoms)
    for wrong in 1, (0, 1, 2):
        with pytest.raises(dp.DataError, match="pick one rotor"):
            analysis.torsion_scan(model, atoms, wrong)
    with pytest.raises(dp.DataError, match="ascending"):
        analysis.torsion_scan(model, atoms, (0, 1), [30, 0])
