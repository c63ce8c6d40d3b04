import numpy as np
import pytest
from ase import units
from ase.build import molecule
from ase.calculators.emt import EMT
from hypothesis import given
from hypothesis import strategies as st
from surfaces import Springs

import deltapes as dp
from deltapes.molecule.bonds import stretches
from deltapes.molecule.geometry import distances
from deltapes.molecule.rotors import find_rotors
from deltapes.workflows import sample_dynamics, sample_modes


@pytest.fixture(scope="module")
def ethanol():
    surface = dp.pretrained("ethanol-b3lyp")
    return surface, dp.analysis.normal_modes(surface)


@pytest.mark.parametrize("name", ["H2", "H2O", "NH3"])
def test_small_energies_are_uniform_up_to_the_top(name):
    surface, top = Springs(molecule(name)), 1e-4
    heights = surface.energy(sample_modes(surface, 500, top)) - surface.offset
    quantiles = np.linspace(0, 1, 5)
    np.testing.assert_allclose(np.quantile(heights, quantiles) / top, quantiles, atol=0.06)


def test_torsions_reach_every_angle_and_change_no_bond(ethanol):
    surface, modes = ethanol
    positions = np.array([atoms.positions for atoms in sample_modes(modes, 150, 0, torsions=1)])
    bonded = surface.molecule.graphs[0]
    assert abs(distances(positions) - distances(modes.atoms.positions))[:, bonded].max() < 1e-9
    first, second = find_rotors(surface.molecule)
    for rotor in first, second:
        assert np.histogram(rotor.angle(positions), 6, (0, 360))[0].min() > 10


def test_hot_frames_stay_near_their_harmonic_energy(ethanol):
    """With the torsions along straight lines, the mean would be far higher."""
    surface, modes = ethanol
    frames = sample_modes(modes, 300, 1.5, torsions=0)
    heights = surface.energy(frames) - surface.energy(modes.atoms)
    assert heights.mean() == pytest.approx(0.75, rel=0.2)


def test_turns_of_a_long_chain_avoid_collisions():
    chain = molecule("trans-butane")
    chain.set_angle(0, 1, 2, 95, indices=[2, 3, *_hydrogens_of(chain, 2, 3)])
    chain.set_angle(1, 2, 3, 95, indices=[3, *_hydrogens_of(chain, 3)])
    still = dp.analysis.NormalModes(chain, np.ones(1), np.zeros((1, len(chain), 3)))
    frames = np.array([atoms.positions for atoms in sample_modes(still, 100, 0, torsions=1)])
    apart = stretches(chain.numbers, chain.positions) > 1.7
    assert stretches(chain.numbers, frames)[:, apart].min() > 1.69


def _hydrogens_of(atoms, *carbons):
    return np.flatnonzero(
        (atoms.get_all_distances()[carbons, :].min(0) < 1.2) & (atoms.numbers == 1)
    )


@given(seed=st.integers(0, 2**31), count=st.integers(1, 5))
def test_a_larger_count_begins_with_the_same_frames(ethanol, seed, count):
    few, more = (sample_modes(ethanol[1], size, 1.0, seed=seed) for size in (count, count + 2))
    assert few == more[:count]
    assert more[-1] != more[-2]


def test_the_frames_keep_their_charge_and_spin():
    triplet = molecule("O2")
    triplet.info["charge"] = 0
    assert sample_modes(EMT(), 1, 0.1, atoms=triplet)[0].info == {"charge": 0, "multiplicity": 3}


@pytest.mark.parametrize("arguments", [(0, 1.0), (5, -1.0), (5, np.nan)])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(dp.DataError, match=r"(count|max_energy) must be"):
        sample_modes(Springs(molecule("H2O")), *arguments)


def test_dynamics_gives_each_vibration_half_kt():
    surface = Springs(atoms := molecule("NH3"))
    atoms.info["charge"] = 1
    frames = sample_dynamics(surface, 1001, 100, atoms=atoms, trajectories=100)
    assert len(frames) == 1001 and frames[0].info == {"charge": 1}
    assert np.mean(surface.energy(frames) - surface.offset) == pytest.approx(
        6 * units.kB * 100 / 2, rel=0.1
    )


def test_trajectories_that_fall_apart_are_left_out():
    weak = Springs(molecule("HF"), stiffness=0.05)
    with pytest.warns(UserWarning, match="of 20 trajectories fell apart"):
        frames = sample_dynamics(weak, 40, 800, trajectories=20)
    assert 0 < len(frames) < 40 and max(atoms.get_distance(0, 1) for atoms in frames) < 1.7
    with pytest.raises(dp.DataError, match="lower the temperature"):
        sample_dynamics(weak, 4, 50_000)
