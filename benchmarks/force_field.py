"""The speed of ethanol's force field, with and without a correction, and of its Hessians."""

from functools import partial

import numpy as np
from yardstick import best_time, limit, show, threads

import deltapes as dp

FRAMES = 100_000


def main():
    surface = dp.pretrained("ethanol-ccsdt")
    minimum = dp.analysis.minimize(surface)
    moves = np.random.default_rng(0).uniform(-0.08, 0.08, (2000, *minimum.positions.shape))
    positions = minimum.positions + moves
    data = dp.Dataset(minimum.numbers, positions, *surface.energy_and_forces(positions))
    field = dp.ForceField("morse").fit(data)
    corrected = dp.DeltaModel(field, dp.PIP(degree=2)).fit(data)
    batch, unit = np.resize(positions, (FRAMES, *minimum.positions.shape)), limit()

    def row(name, work, count, target):
        seconds = best_time(work) / count
        return name, f"{seconds * 1e6:,.2f} µs = {seconds / unit:,.2f} L", target

    with threads(1):
        rows = [
            row("force field", partial(field.energy_and_forces, batch), FRAMES, None),
            row("+ degree-2 Δ", partial(corrected.energy_and_forces, batch), FRAMES, "2 L"),
            row("its Hessian", partial(corrected.hessian, minimum.positions), 1, "1,000 L"),
            row("ethanol-ccsdt Hessian", partial(surface.hessian, minimum.positions), 1, "1,000 L"),
        ]
    show(f"Ethanol, one thread, a geometry; L = {unit * 1e6:.2f} µs", rows)


if __name__ == "__main__":
    main()
