"""Speed through the public calls, with checks and guard: ``python benchmarks/speed.py [COMMAND]``.

For a processor without AVX-512, set ``NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=+avx2,+fma`` and
``OPENBLAS_CORETYPE=Haswell``.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections import deque
from pathlib import Path
from unittest.mock import patch

import cyclopts
import numpy as np
import rivals
from ase import Atoms
from defaults import FITS
from yardstick import best_time, best_times, dgemm, show, threads

import deltapes as dp
from deltapes.core.term import Result

app = cyclopts.App()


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


def in_kernel(model, frames):
    """Return the job of the surface's compiled call alone, for one geometry."""
    arrays = Result.zeros(frames[:1].shape, forces=True).arrays
    run = model._surface.term.routine(model.molecule.numbers, True).run
    return singly(lambda x: run(x, *arrays), list(frames[:, None]))


def process_time(*arguments, repeats=3):
    """Time a new Python with an empty kernel cache, as on a first run."""

    def run():
        with tempfile.TemporaryDirectory() as folder:
            options = {"cwd": folder, "env": os.environ | {"NUMBA_CACHE_DIR": folder}}
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True, **options)

    return best_time(run, repeats)


@app.default
def shipped(*, fits: Path | None = None):
    """Time the shipped ethanol models, and two rMD17 fits that ``defaults.py`` has saved."""
    dft, ccsdt = dp.pretrained("ethanol-b3lyp"), dp.pretrained("ethanol-ccsdt")
    positions = dp.datasets.load("ethanol-ccsdt").positions
    frames, singles = np.tile(positions, (4, 1, 1)), list(positions[:100])
    jobs = {
        ("ethanol-b3lyp: energy and forces in a batch", "≤ 3"): batch(
            dft.energy_and_forces, frames
        ),
        ("  the energy alone", "≤ 1.7"): batch(dft.energy, frames),
        ("  without the guard", ""): batch(dft.bare.energy_and_forces, frames),
        ("  on two threads", ""): batch(dft.energy_and_forces, np.tile(frames, (4, 1, 1)), 2),
        ("  one geometry", "≤ 10"): singly(dft.energy_and_forces, singles),
        ("    of it in the kernel", ""): in_kernel(dft, positions[:100]),
        ("  through ASE", "≤ 15"): singly(move_and_ask(dft), singles),
        ("  a Hessian in a batch", "40 gradients"): batch(dft.hessian, frames[:64]),
        ("ethanol-ccsdt in a batch", "≤ 25"): batch(ccsdt.energy_and_forces, frames[:2000]),
        ("  one geometry", " "): singly(ccsdt.energy_and_forces, singles),
        ("  through ASE", ""): singly(move_and_ask(ccsdt), singles),
    }
    for name, target in {"ethanol": "≤ 25", "aspirin": ""}.items():
        if fits is not None:
            model, test = dp.load(fits / f"{name}.h5"), dp.datasets.split(FITS[name][0])[1]
            jobs[f"rMD17 {name} in a batch", target] = batch(
                model.energy_and_forces, test.positions
            )
    with threads(1):
        unit, *times = best_times(dgemm(), *jobs.values(), rounds=60)
    rows = [
        (name, f"{time * 1e6:,.2f} µs = {time / unit:,.2f} L", target)
        for (name, target), time in zip(jobs, times, strict=True)
    ]
    show(f"L = {unit * 1e6:.2f} µs", rows)


@app.command
def starting():
    """Time the import, and a first run that compiles the kernels."""
    rows = [
        ("import deltapes", process_time("-c", "import deltapes"), "≤ 1.5"),
        ("with PIP", process_time("-c", "from deltapes import DeltaModel, PIP"), None),
        ("deltapes demo, first run", process_time("-m", "deltapes", "demo", repeats=1), "≤ 60"),
    ]
    show("Seconds", rows)


@app.command
def others():
    """Time sGDML beside the paper's ethanol model, and MOLPIPx. See ``rivals.txt``."""
    train, _ = dp.datasets.split("ethanol-ccsdt")
    model = dp.DeltaModel(dp.pretrained("ethanol-b3lyp"), dp.PIP(2)).fit(train.without_forces())
    frames = np.tile(train.positions, (10, 1, 1))
    with threads(1):
        rivals.compare(model, *best_times(batch(model.energy_and_forces, frames)))


if __name__ == "__main__":
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    app()
