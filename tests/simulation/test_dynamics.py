import ase.io
import numpy as np
import pytest
from ase import units
from ase.build import molecule
from ase.constraints import FixAtoms
from ase.md import VelocityVerlet
from surfaces import Springs

import deltapes as dp
from deltapes.simulation import dynamics


def test_it_follows_ase_step_for_step(ethanol, tmp_path):
    rng = np.random.default_rng(0)
    starts = [molecule("CH3CH2OH")[rng.permutation(9)] for _ in range(3)]
    for atoms in starts:
        atoms.set_masses(atoms.get_masses() + (np.arange(9) == 4))
        atoms.set_velocities(rng.normal(0, 0.03, (9, 3)))
    run = dynamics(ethanol, starts, steps=45, timestep_fs=0.5, interval=10)
    assert list(run.times_fs) == [0, 5, 10, 15, 20, 22.5]
    for atoms, path in zip(starts, run.write(tmp_path / "md.traj"), strict=True):
        atoms.calc = ethanol.calculator()
        VelocityVerlet(atoms, 0.5 * units.fs).run(45)
        last = ase.io.read(path)
        np.testing.assert_allclose(last.positions, atoms.positions, atol=1e-10)
        np.testing.assert_allclose(last.get_forces(), atoms.get_forces(), atol=1e-8)
        assert last.get_total_energy() == pytest.approx(atoms.get_total_energy(), abs=1e-9)
    assert run.total_energies[2, -1] == pytest.approx(atoms.get_total_energy(), abs=1e-9)


def test_langevin_reaches_equipartition_and_is_seeded():
    water = Springs(molecule("H2O"), offset=0.0)
    options = {
        "temperature_K": 100,
        "damping_fs": 10,
        "velocities": np.zeros((3, 3)),
        "timestep_fs": 0.5,
    }
    run = dynamics(water, steps=600, trajectories=300, **options)
    thermal = units.kB * 100
    assert run.kinetic_energies[:, 20:].mean() == pytest.approx(4.5 * thermal, rel=0.03)
    assert run.potential_energies[:, 20:].mean() == pytest.approx(1.5 * thermal, rel=0.05)
    first, again, other = (dynamics(water, steps=5, seed=s, **options).positions for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_the_start_has_its_temperature_and_a_cold_bath_damps_at_its_rate():
    water = Springs(molecule("H2O"))
    run = dynamics(water, steps=40, trajectories=2000, temperature_K=100, interval=40)
    assert run.kinetic_energies[:, 0].mean() == pytest.approx(4.5 * units.kB * 100, rel=0.03)
    run = dynamics(water, steps=40, temperature_K=0, damping_fs=5, velocities=np.ones((3, 3)))
    drift = np.average(run.velocities[0, -1], axis=0, weights=run.starts[0].get_masses())
    assert drift == pytest.approx(np.full(3, np.exp(-10 / 5)))


def test_broken_trajectories_are_told_apart():
    velocities = np.zeros((2, 3, 3))
    velocities[1, 1] = (0, 4, -3)
    run = dynamics(Springs(molecule("H2O")), steps=100, trajectories=2, velocities=velocities)
    assert list(run.intact) == [True, False]
    assert str(run).splitlines()[2].split() == ["intact", "1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "steps"),
        ({"damping_fs": 10}, "temperature_K"),
        ({"timestep_fs": -1}, "timestep_fs"),
        ({"velocities": np.zeros(3)}, r"shape \(3, 3\)"),
        ({"atoms": [molecule("H2O")] * 2, "trajectories": 3}, "2 starts for 3"),
        ({"atoms": molecule("H2O", constraint=FixAtoms([0]))}, "constraints"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(dp.DataError, match=message):
        dynamics(Springs(molecule("H2O")), **{"steps": 1} | options)
