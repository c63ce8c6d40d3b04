"""The speed of the main job, through the public calls: ``python benchmarks/speed.py``.

The model is ethanol's degree-4 B3LYP surface with a degree-2 correction, guard and checks included.
With the packages of ``rivals.txt`` installed, sGDML and MOLPIPx are timed in the same run.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from functools import partial

import numpy as np
import rivals
from yardstick import best_time, limit, show, threads

import deltapes as dp


def main_job(guard=True):
    train, _ = dp.datasets.split("ethanol-ccsdt")
    model = dp.DeltaModel(dp.pretrained("ethanol-b3lyp"), dp.PIP(2), guard=guard)
    return model.fit(train.without_forces())


def batch_time(call, frames):
    return best_time(partial(call, frames), repeats=15) / len(frames)


def single_time(call, frames):
    return best_time(lambda: [call(frame) for frame in frames], repeats=15) / len(frames)


def ase_time(model, data):
    atoms = data.atoms(0)
    atoms.calc = model.calculator()

    def move_and_ask(positions):
        atoms.positions = positions
        return atoms.get_forces()

    return single_time(move_and_ask, list(data.positions))


def process_time(*arguments, repeats=3):
    """Time a new Python with an empty kernel cache, as on a first run."""

    def run():
        with tempfile.TemporaryDirectory() as folder:
            options = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": folder}}
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True, **options)

    return best_time(run, repeats)


def main():
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    model, bare = main_job(), main_job(guard=False)
    data = dp.datasets.load("ethanol-ccsdt")
    frames, singles = np.tile(data.positions, (50, 1, 1)), list(data.positions)
    unit = limit()
    with threads(1):
        batch = batch_time(model.energy_and_forces, frames)
        guard = batch / batch_time(bare.energy_and_forces, frames) - 1
        rows = [
            ("energy and forces, batch, L", batch / unit, "≤ 5"),
            ("energy alone, batch, L", batch_time(model.energy, frames) / unit, "≤ 3"),
            ("one geometry, L", single_time(model.energy_and_forces, singles) / unit, "≤ 25"),
            ("ASE get_forces, L", ase_time(model, data) / unit, "≤ 60"),
            ("the guard's share of a batch, %", 100 * guard, "≤ 15"),
        ]
    with threads(2):
        rows.append(
            ("two threads over one", batch / batch_time(model.energy_and_forces, frames), "≥ 1.7")
        )
    show(f"L = {unit * 1e6:.2f} µs", rows)

    rows = [
        ("import deltapes", process_time("-c", "import deltapes"), "≤ 1.5"),
        (
            "with DeltaModel and PIP",
            process_time("-c", "from deltapes import DeltaModel, PIP"),
            None,
        ),
        ("deltapes demo, first run", process_time("-m", "deltapes", "demo", repeats=1), "≤ 60"),
    ]
    show("Seconds", rows)
    with threads(1):
        rivals.compare(model, batch)


if __name__ == "__main__":
    main()
