"""The one loop, with rules other than those that users run through it."""

import numpy as np
import pytest
from ase.build import molecule
from surfaces import Springs

import deltapes as dp
from deltapes.core.evaluator import Evaluator
from deltapes.core.term import GUARDED, Result
from deltapes.simulation.monte_carlo import ConfinedWalk
from deltapes.simulation.stepper import CENSUS_INTERVAL, Rule, run
from deltapes.simulation.trajectories import Langevin, are_intact


class Escape(Rule):
    """Atoms fly along x at the speeds 1, 2 and 4, and each leaves the batch past x = 200."""

    title = "escape"
    state = (*Rule.state, "speeds", "finished")

    def __init__(self):
        super().__init__(slope, np.zeros((3, 1, 3)), np.random.default_rng(0))
        self.speeds = np.array([1.0, 2.0, 4.0])

    def move(self):
        return self.positions + self.speeds[:, None, None] * [1, 0, 0]

    def accept(self, moved, result):
        inside = moved[:, 0, 0] <= 200
        self.positions = moved[inside]
        self.heights = result.energies[inside]
        self.speeds = self.speeds[inside]
        self.finished = not inside.any()

    def record(self):
        return {"flying": len(self.positions)}


def slope(positions):
    """Return ``V = x``, with a guard that acts past x = 120."""
    x = positions[:, 0, 0]
    return Result(x.copy(), None, np.where(x > 120, GUARDED, 0))


def test_a_rule_may_shrink_its_batch_and_end_early(tmp_path):
    checkpoint = tmp_path / "escape.h5"
    run(Escape(), 70, checkpoint)
    for _ in range(2):
        history = run(Escape(), 1000, checkpoint)
        assert history["flying"] == [3] * 50 + [2] * 50 + [1] * 100 + [0]
        assert CENSUS_INTERVAL == 50
        assert history["touched"] == pytest.approx([1 / 3, 1 / 2, 1, 1])


def test_dynamics_goes_on_exactly_from_a_checkpoint(tmp_path):
    def bath(stiffness=1.0):
        water = molecule("H2O")
        return Langevin(
            Evaluator(Springs(water, stiffness=stiffness)._surface, [water] * 2),
            np.zeros((2, 3, 3)),
            np.tile(water.get_masses()[:, None], (2, 1, 1)),
            np.random.default_rng(0),
            timestep_fs=0.5,
            temperature_K=300,
            damping_fs=10,
            saved_steps=frozenset({5, 20}),
        )

    checkpoint = tmp_path / "bath.h5"
    run(bath(), 10, checkpoint)
    np.testing.assert_equal(dict(run(bath(), 20, checkpoint)), dict(run(bath(), 20)))
    with pytest.raises(dp.DataError, match="another surface"):
        run(bath(1.1), 30, checkpoint)


def test_a_confined_walk_stays_out_of_a_hole_and_fills_its_range():
    class Leaky(Springs):
        def compute(self, numbers, positions):
            energies, forces = super().compute(numbers, positions)
            return np.where(energies > self.offset + 1.0, -5000, energies), forces

    model = Leaky(molecule("H2O"))
    minimum = dp.analysis.minimize(model)
    walk = ConfinedWalk(
        model._surface.term,
        minimum,
        np.random.default_rng(0),
        rise=0.004,
        walkers=200,
        timestep_au=10,
        snapshot_interval=50,
    )
    snapshots = run(walk, 150)["snapshots"]
    for snapshot, ceiling in zip(snapshots, [0.2, 0.4, 0.6], strict=True):
        heights = model.energy(snapshot) - model.energy(minimum)
        assert heights.min() >= 0
        assert 0.8 * ceiling < heights.max() <= ceiling
        assert are_intact(minimum, snapshot).all()
