"""Quasi-classical trajectories against closed forms, conservation laws and ASE's dynamics."""

import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.md.verlet import VelocityVerlet
from surfaces import Leps, Springs

import deltapes as dp
from deltapes.molecule.geometry import distances
from deltapes.simulation import stepper
from deltapes.simulation.scattering import flight
from deltapes.simulation.scattering.collisions import _prepared, flown
from deltapes.simulation.scattering.diatomics import LENGTHS, Diatomic
from deltapes.simulation.scattering.starts import Source, angular_momenta, kinetic
from deltapes.units import HBAR

QUICK = {"trajectories": 300, "b_max": 2.0}


def source(equation="H + H2", energy=0.8, kT=0.0, potential=None, **options):
    surface, side, _ = _prepared(potential or Leps(), equation)
    return Source(surface.term, side, energy, kT, **options)


@pytest.fixture(scope="module")
def run():
    return dp.simulation.collisions(Leps(), "H + HD", energy=0.9, **QUICK)


def test_a_morse_oscillators_levels_are_exact():
    curve = Diatomic(4.746 * (1 - np.exp(-1.942 * (LENGTHS - 0.742))) ** 2, 0.5)
    quantum = HBAR * 1.942 * np.sqrt(2 * 4.746 / 0.5)
    for v in 0, 1, 5:
        exact = quantum * (v + 0.5) - (quantum * (v + 0.5)) ** 2 / (4 * 4.746)
        assert curve.level(v, 0) == pytest.approx(exact, rel=1e-3)
    # Its mean of exp(−a (r − rₑ)) over time is that of its square, since the mean force is 0.
    decay = np.exp(-1.942 * (curve.phases(3, 0, 100_000, np.random.default_rng(0))[0] - 0.742))
    assert np.mean(decay**2) == pytest.approx(np.mean(decay), rel=0.01)


def test_a_hole_behind_a_diatomics_wall_is_not_taken_for_its_well():
    class Holed(Leps):
        def energies(self, r):
            return super().energies(r) - 40 * np.exp(-(((r - 0.3) / 0.07) ** 2)).sum(axis=-1)

    starts, _ = source(potential=Holed()).draw(np.zeros(50), np.random.default_rng(0))
    assert distances(starts.positions).min() > 0.6


def test_molecules_that_miss_each_other_keep_their_state():
    far = dp.simulation.collisions(
        Leps(), "H + D2", energy=1.0, states=[None, (2, 5)], trajectories=40, b_max=30.0
    )
    missed = far.impact_parameters > 8
    np.testing.assert_allclose(far.v[missed, 1], 2, atol=0.01)
    np.testing.assert_allclose(far.j[missed, 1], 5, atol=0.01)
    np.testing.assert_allclose(far.translational_energies[missed], 1.0, atol=1e-3)
    assert far.angles[missed].max() < 0.1
    assert far.cross_section == 0 < far.error


def test_thermal_starts_have_the_temperatures_energies():
    kT = units.kB * 1500
    hot = source(energy=None, kT=kT)
    starts, energies = hot.draw(np.zeros(20_000), np.random.default_rng(0))
    assert energies.mean() == pytest.approx(2 * kT, rel=0.02)
    bond, rate = (vectors[:, 2] - vectors[:, 1] for vectors in starts)
    mass = hot.reactants.masses[1] / 2
    rotation = mass * np.square(np.cross(bond, rate)).sum(axis=1) / (2 * Leps.LENGTH**2)
    assert rotation.mean() == pytest.approx(kT, rel=0.04)


class Spectator(dp.Potential):
    """Water, and a last atom that feels nothing."""

    water = Springs(molecule("H2O"))

    def compute(self, numbers, positions):
        energies, forces = self.water.compute(numbers[:3], positions[:, :3])
        return energies, np.pad(forces, [(0, 0), (0, 1), (0, 0)])


def test_a_polyatomic_starts_with_its_states_energy_and_angular_momentum():
    wet = source("H2O + He", potential=Spectator(), states=[((0, 1, 0), 0), None])
    own = wet._internal(0, 50, np.random.default_rng(0))
    masses = wet.reactants.masses[:3]
    energies = (
        Spectator.water.compute(None, own.positions)[0] + 4200 + kinetic(masses, own.velocities)
    )
    np.testing.assert_allclose(energies, wet.bodies[0].quanta @ [0.5, 1.5, 0.5], rtol=2e-3)
    assert np.abs(angular_momenta(masses, own)).max() < 1e-9
    wet.states[0] = 0, 3
    spins = angular_momenta(masses, wet._internal(0, 50, np.random.default_rng(0)))
    np.testing.assert_allclose(np.linalg.norm(spins, axis=1), HBAR * np.sqrt(12))


def test_a_flight_is_ases_velocity_verlet():
    rule = flown(source(), np.array([0.2, 0.6]), 0.1, np.random.default_rng(0))
    atoms = Atoms(
        "H3", rule.starts.positions[1], masses=rule.masses, calculator=Leps().calculator()
    )
    atoms.set_velocities(rule.starts.velocities[1])
    VelocityVerlet(atoms, 0.1 * units.fs).run(450)
    stepper.run(rule, 450)
    np.testing.assert_allclose(rule.positions[1], atoms.positions, atol=1e-7)


def test_products_share_the_whole_energy(run):
    quantum = HBAR * Leps.RATE * np.sqrt(2 * Leps.DEPTH * (1 / 1.007825 + 1 / 2.014102))
    start = 0.9 + quantum / 2 - quantum**2 / (16 * Leps.DEPTH)
    ends = run.translational_energies + run.internal_energies.sum(axis=1)
    np.testing.assert_allclose(ends, start, atol=0.005)
    assert set(run.cross_sections) == {"H2 + D", "HD + H"}
    assert np.median(run.angles[run.reacted]) > 100
    assert not run.doubts


def test_cross_sections_add_up(run, tmp_path):
    assert run.cross_section == pytest.approx(np.pi * 4 * run.reacted.mean())
    assert run.error == pytest.approx(np.pi * 4 * run.reacted.std() / np.sqrt(300))
    by_j = run.distribution(run.j[:, 0], channel="H2 + D")
    assert by_j.cross_sections.sum() == pytest.approx(run.cross_sections["H2 + D"][0])
    assert run.rate_constant is None
    assert len(run.plot(tmp_path / "run.png").axes) == 3
    assert list(run.to_pandas()["channel"])[-1] == "all reactions"


def test_the_batch_size_changes_no_trajectory(run, monkeypatch):
    monkeypatch.setattr(flight, "BATCH", 110)
    again = dp.simulation.collisions(Leps(), "H + HD", energy=0.9, **QUICK)
    np.testing.assert_allclose(again.angles, run.angles, atol=1e-6)


def test_a_run_that_is_killed_goes_on_to_the_same_result(run, tmp_path, monkeypatch):
    class Dying(Leps):
        calls = 0

        def compute(self, numbers, positions):
            Dying.calls += len(positions) > 50
            if Dying.calls == 1400:
                raise KeyboardInterrupt
            return super().compute(numbers, positions)

    monkeypatch.setattr(flight, "BATCH", 200)
    monkeypatch.setattr(stepper, "CHECKPOINT_SECONDS", 0.05)
    options = QUICK | {"energy": 0.9, "checkpoint": tmp_path / "run.h5"}
    with pytest.raises(KeyboardInterrupt):
        dp.simulation.collisions(Dying(), "H + HD", **options)
    for _ in "resumed", "finished":
        again = dp.simulation.collisions(Leps(), "H + HD", **options)
        np.testing.assert_allclose(again.angles, run.angles, atol=1e-6)
    with pytest.raises(dp.DataError, match=r"with energy 0\.9, not 1"):
        dp.simulation.collisions(Leps(), "H + HD", **options | {"energy": 1})


def test_a_step_that_is_too_long_shrinks():
    rough = dp.simulation.collisions(
        Leps(), "H + H2", energy=2.0, timestep_fs=0.8, trajectories=40, b_max=1.0
    )
    assert rough.drifts.max() < 0.01


class Capture(dp.Potential):
    """An atom that is drawn to a stiff diatomic's centre by −c / r⁴, and passes through it."""

    def compute(self, numbers, positions):
        bond = positions[:, 2] - positions[:, 1]
        arm = positions[:, 0] - positions[:, 1:].mean(axis=1)
        r = np.linalg.norm(bond, axis=1, keepdims=True)
        soft = np.square(arm).sum(axis=1, keepdims=True) ** 2 + 1.0
        along = -30 * (r - 0.74) * bond / r
        pull = -4 * 5.8 * np.sqrt(soft - 1) * arm / soft**2
        energies = 15 * (r - 0.74) ** 2 - 5.8 / soft
        return energies[:, 0], np.stack([pull, -along - pull / 2, along - pull / 2], axis=1)


def test_capture_reaches_langevins_impact_parameter():
    slow = source("He + H2", 0.1, potential=Capture())
    langevin = (4 * 5.8 / 0.1) ** 0.25
    rule = flown(slow, langevin * np.array([0.98, 1.02]), 0.1, np.random.default_rng(0))
    rule.trail = []
    stepper.run(rule, 6000)
    closest = np.min([distances(x)[:, 0] for x in rule.trail if len(x) == 2], axis=0)
    assert closest[0] < 1.8 < 2.5 < closest[1]


def test_a_thermal_rate_is_near_transition_state_theorys():
    hot = dp.simulation.collisions(
        Leps(), "H + H2", temperature_K=2500, trajectories=700, timestep_fs=0.15
    )
    (theory,) = dp.analysis.rates(Leps(), "H + H2", 2500).constants
    assert hot.rate_constant == pytest.approx(theory, abs=3 * hot.rate_error + 0.2 * theory)
    assert hot.impact_parameters[hot.reacted].max() < 0.95 * hot.b_max < 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"energy": None}, "energy= in eV, or a temperature"),
        ({"energy": -1}, "energy must be"),
        ({"trajectories": 10**9}, "at most"),
        ({"states": [(0, 0), (0, 0)]}, "H is an atom"),
        ({"states": [None, (0.5, 0)]}, "whole number"),
        ({"states": [None, (40, 0)]}, "binds no state"),
        ({"states": (0, 0)}, "is an atom"),
        ({"reactants": "HCN"}, "two reactants"),
        ({"reactants": None}, "name the reactants"),
    ],
)
def test_bad_input_gets_a_message(options, message):
    with pytest.raises(dp.DataError, match=message):
        dp.simulation.collisions(Leps(), **{"reactants": "H + H2", "energy": 1} | options)
