"""The time per atom of a GroupPIP on alkanes of 10, 100 and 1,000 carbons."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from yardstick import best_time, show, threads

import deltapes as dp

EXAMPLE = Path(__file__).parents[1] / "examples" / "alkanes"
ATOMS = 20_000


def main():
    sys.path.insert(0, str(EXAMPLE))
    from chains import alkane

    model, rng = dp.load(EXAMPLE / "alkanes.h5"), np.random.default_rng(0)

    def step_through(atoms, frames):
        for positions in frames:
            atoms.positions = positions
            atoms.get_forces()

    seconds = {"calculator": {}, "batch": {}}
    for carbons in (10, 100, 1000):
        atoms = alkane(carbons)
        frames = atoms.positions + rng.normal(0, 0.03, (ATOMS // len(atoms), len(atoms), 3))
        batch = dp.Dataset(atoms.numbers, frames, np.zeros(len(frames)))
        atoms.calc, count = model.calculator(), len(frames) * len(atoms)
        with threads(1):
            seconds["calculator"][carbons] = best_time(partial(step_through, atoms, frames)) / count
            seconds["batch"][carbons] = best_time(partial(model.energy_and_forces, batch)) / count
    rows = [
        (
            f"{way}, C{carbons}",
            f"{each * 1e6:.2f} µs = {each / times[10]:.2f} × C10",
            "1.5 × C10" if carbons == 100 else None,
        )
        for way, times in seconds.items()
        for carbons, each in times.items()
    ]
    show("Alkanes, energy and forces, one thread, an atom", rows)


if __name__ == "__main__":
    main()
