"""The speed of the main job, through the public calls: ``python benchmarks/speed.py``.

The model is ethanol's degree-4 B3LYP surface with a degree-2 correction, guard and checks included.
With the packages of ``rivals.txt`` installed, sGDML and MOLPIPx are timed in the same run.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections import deque
from unittest.mock import patch

import numpy as np
import rivals
from ase import Atoms
from yardstick import best_time, best_times, dgemm, show, threads

import deltapes as dp


def main_job(guard=True):
    train, _ = dp.datasets.split("ethanol-ccsdt")
    model = dp.DeltaModel(dp.pretrained("ethanol-b3lyp"), dp.PIP(2), guard=guard)
    return model.fit(train.without_forces())


def batch(call, frames, count=1):
    def work():
        with patch.dict(os.environ, DELTAPES_NUM_THREADS=str(count)):
            call(frames)

    return work, len(frames)


def singly(call, frames):
    return lambda: deque(map(call, frames), maxlen=0), len(frames)


def move_and_ask(model):
    atoms = Atoms(model.molecule.numbers, calculator=model.calculator())

    def call(positions):
        atoms.positions = positions
        return atoms.get_forces()

    return call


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
    frames, singles = np.tile(data.positions, (32, 1, 1)), list(data.positions[:500])
    with threads(1):
        unit, one, energy, single, ase, unguarded, two = best_times(
            dgemm(),
            batch(model.energy_and_forces, frames),
            batch(model.energy, frames),
            singly(model.energy_and_forces, singles),
            singly(move_and_ask(model), singles),
            batch(bare.energy_and_forces, frames),
            batch(model.energy_and_forces, frames, count=2),
        )
    rows = [
        ("energy and forces, batch, L", one / unit, "≤ 5"),
        ("energy alone, batch, L", energy / unit, "≤ 3"),
        ("two threads over one", one / two, "≥ 1.7"),
        ("one geometry, L", single / unit, "≤ 25"),
        ("ASE get_forces, L", ase / unit, "≤ 60"),
        ("what the guard adds to a batch, %", 100 * (one / unguarded - 1), "≤ 15"),
    ]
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
        rivals.compare(model, one)


if __name__ == "__main__":
    main()
