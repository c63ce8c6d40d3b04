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
from deltapes.basis.program import EFFORT, compile_basis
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


def process_time(*arguments, is_first=False):
    """Time a command in a new Python; on its first run, that has nothing compiled."""

    def run():
        with tempfile.TemporaryDirectory() as folder:
            env = os.environ | ({"NUMBA_CACHE_DIR": folder} if is_first else {})
            command = [sys.executable, "-m", "deltapes", *arguments]
            subprocess.run(command, check=True, capture_output=True, cwd=folder, env=env)

    return best_time(run, 1 if is_first else 5)


def multiplications(model):
    """Return those of a geometry's energy and forces: two for each product, three for each step."""
    polynomial = model.polynomial_
    program, products = compile_basis(polynomial.basis, polynomial.variables, EFFORT)
    return 2 * len(products) + 3 * len(program.steps)


@app.default
def shipped(*, fits: Path | None = None):
    """Time some shipped models, and any that ``defaults.py`` has saved in a folder as NAME.h5."""
    dft, ccsdt = dp.pretrained("ethanol-b3lyp"), dp.pretrained("ethanol-ccsdt")
    positions = dp.datasets.load("ethanol-ccsdt").positions
    frames, singles = np.tile(positions, (4, 1, 1)), list(positions[:100])
    of_dft = "ethanol-b3lyp: energy and forces in a batch", "≤ 2.3"
    of_valence = "  its baseline alone, in a batch", ""
    jobs = {
        of_dft: batch(dft.energy_and_forces, frames),
        ("  the energy alone", "≤ 1.3"): batch(dft.energy, frames),
        ("  on two threads", ""): batch(dft.energy_and_forces, np.tile(frames, (4, 1, 1)), 2),
        ("  one geometry", "≤ 8"): singly(dft.energy_and_forces, singles),
        ("    of it in the kernels", ""): in_kernel(dft, positions[:100]),
        ("  through ASE", "≤ 11"): singly(move_and_ask(dft), singles),
        ("  a Hessian in a batch", ""): batch(dft.hessian, frames[:64]),
        ("ethanol-ccsdt in a batch", "≤ 7"): batch(ccsdt.energy_and_forces, frames[:2000]),
        ("  through ASE", "≤ 18"): singly(move_and_ask(ccsdt), singles),
        of_valence: batch(ccsdt.baseline_.energy_and_forces, frames[:2000]),
    }
    for name in "h2o-focal", "h2co-focal", "ch3oh-focal":
        ladder = lowest = dp.pretrained(name)
        while lowest.baseline_ is not None:
            lowest = lowest.baseline_
        minimum = dp.analysis.minimize(ladder).positions
        x = np.random.default_rng(0).normal(minimum, 0.04, (2000, *minimum.shape))
        jobs[f"{name}, of four polynomials, in a batch", ""] = batch(ladder.energy_and_forces, x)
        jobs["  through ASE", name] = singly(move_and_ask(ladder), list(x[:100]))
        jobs["  its first polynomial alone, in a batch", name] = batch(lowest.energy_and_forces, x)
    for path in sorted(fits.glob("*.h5")) if fits else ():
        model = dp.load(path)
        x = dp.datasets.split(FITS.get(path.stem, ["ethanol-ccsdt"])[0])[1].positions
        jobs[f"{path.stem} in a batch", ""] = batch(model.energy_and_forces, x)
        jobs["  through ASE", path.stem] = singly(move_and_ask(model), list(x[:100]))
    with threads(1):
        unit, *seconds = best_times(dgemm(), *jobs.values(), rounds=60)
    times = dict(zip(jobs, seconds, strict=True))
    rows = [(job[0], f"{t * 1e6:,.2f} µs = {t / unit:,.2f} L", job[1]) for job, t in times.items()]
    ratio = (
        times[of_valence] / times[of_dft] * multiplications(dft) / multiplications(ccsdt.baseline_)
    )
    rows.append(("a multiplication in valence variables, over one of pairs", ratio, "≤ 1.2"))
    show(f"L = {unit * 1e6:.2f} µs", rows)


@app.command
def starting():
    """Time the start of commands, and first runs that compile their kernels."""
    lines = "--help", "info", "info h2o-ccsdt", "frequencies h2o-ccsdt"
    rows = [(f"deltapes {line}", process_time(*line.split()), "≤ 1") for line in lines]
    for line, target in {
        "spectrum h2o-ccsdt": "≤ 10",
        "spectrum h2co-focal": "",
        "demo": "",
    }.items():
        first, later = (process_time(*line.split(), is_first=flag) for flag in (True, False))
        rows += [(f"deltapes {line}, first run", first, target), ("  later", later, "")]
    show("Seconds", rows)


@app.command
def others(rmd17: Path, /):
    """Time MACE, sGDML and MOLPIPx; see ``rivals.txt``. Give ``defaults.py ethanol``'s fit."""
    train, _ = dp.datasets.split("ethanol-ccsdt")
    model = dp.DeltaModel(dp.pretrained("ethanol-b3lyp"), dp.PIP(2)).fit(train.without_forces())
    frames = np.tile(train.positions, (10, 1, 1))
    with threads(1):
        rivals.compare(model, *best_times(batch(model.energy_and_forces, frames)), dp.load(rmd17))


if __name__ == "__main__":
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    app()
