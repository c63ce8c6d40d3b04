"""The cost of dynamics and Monte Carlo on one thread: ``python benchmarks/simulation.py``."""

import warnings
from functools import partial

import numpy as np
from yardstick import best_time, limit, show, threads

import deltapes as dp


def main(steps=1000):
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    model = dp.pretrained("ethanol-ccsdt")
    start = dp.analysis.minimize(model)
    frames = np.random.default_rng(0).normal(start.positions, 0.03, (256, 9, 3))
    dynamics = partial(
        dp.simulation.dynamics, model, start, steps=steps, trajectories=256, temperature_K=300
    )
    walk = partial(dp.simulation.diffusion_monte_carlo, model, start, walkers=10_000, steps=200)
    with threads(1):
        calls = best_time(
            lambda: all(model.compute(start.numbers, frames) for _ in range(steps)), 3
        )
        rows = [
            (
                "256 NVE trajectories over their force calls",
                best_time(dynamics, 3) / calls,
                "≤ 1.3",
            ),
            (
                "256 Langevin trajectories",
                best_time(partial(dynamics, damping_fs=100), 3) / calls,
                "≤ 1.3",
            ),
            (
                "a Monte Carlo walker's step, L",
                best_time(walk, 2) / (10_000 * 200) / limit(),
                "≤ 5",
            ),
        ]
    show("ethanol-ccsdt", rows)


if __name__ == "__main__":
    main()
