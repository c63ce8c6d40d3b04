"""Fits without settings: ``python benchmarks/defaults.py NAME [--save MODEL.h5]``.

Each name is one fit in a process of its own, so that its peak memory can be read.
"""

import os
import resource
import time
import warnings
from pathlib import Path

import cyclopts
import numpy as np
from yardstick import best_time, limit, show, threads

import deltapes as dp
from deltapes import PIP
from deltapes.units import WAVENUMBER

#: For each name: the reference set, the number of training frames, ``max_terms``, and the targets
#: of the energies' RMSE and the forces' MAE.
FITS = {
    "b3lyp": ("ethanol-b3lyp", None, 15_000, "≤ 21", None),
    "b3lyp-default": ("ethanol-b3lyp", None, None, None, None),
    "rmd17-50": ("rmd17-ethanol", 50, None, None, "≤ 35"),
    "rmd17-ethanol": ("rmd17-ethanol", None, 15_000, None, "≤ 4.3"),
    "rmd17-ethanol-7000": ("rmd17-ethanol", None, 7000, None, None),
    "rmd17-aspirin": ("rmd17-aspirin", None, 10_000, None, "≤ 16.4"),
}


def timed(model, train):
    """Fit, and return rows with what it cost."""
    start, processor = time.perf_counter(), time.process_time()
    print(model.fit(train))
    return [
        ("minutes", (time.perf_counter() - start) / 60, None),
        ("core-minutes", (time.process_time() - processor) / 60, None),
        ("peak memory, GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, None),
    ]


def standard(name, frames, max_terms, energy_target, force_target):
    train, test = dp.datasets.split(name)
    rows = timed(model := PIP(max_terms=max_terms), train[:frames])
    report = model.evaluate(test)
    with threads(1):
        seconds = best_time(lambda: model.energy_and_forces(test.positions)) / len(test)
    rows += [
        ("test RMSE, cm⁻¹", report.rmse, energy_target),
        ("test force MAE, meV/Å", report.force_mae, force_target),
        ("energy and forces, batch, L", seconds / limit(), None),
    ]
    if name.startswith("rmd17"):
        options = {"steps": 20_000, "timestep_fs": 0.5, "temperature_K": 500, "damping_fs": 100}
        run = dp.simulation.dynamics(model, list(test[:16]), interval=50, **options)
        rows.append(("intact after 10 ps at 500 K", int(run.intact.sum()), "16"))
    return model, rows


def malonaldehyde():
    """Fit four fifths of Wang et al.'s energies, from ``Malonaldehyde.zip`` of the QM-22 set."""
    train, test = dp.read(Path(os.environ["DELTAPES_DATA"], "Malonaldehyde.zip")).split()
    rows = timed(model := PIP(), train)
    well = dp.analysis.minimize(model)
    barrier = np.ptp(model.energy([well, dp.analysis.saddle(model)])) / WAVENUMBER
    return model, [
        *rows,
        ("test RMSE below 5,000 cm⁻¹", model.evaluate(test).bands[0, 5000].rmse, "≤ 20"),
        ("barrier, cm⁻¹", barrier, "1,430 ± 25"),
    ]


def main(name: str, /, *, save: Path | None = None):
    """Run one of the names in FITS, or malonaldehyde."""
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    model, rows = malonaldehyde() if name == "malonaldehyde" else standard(*FITS[name])
    show(name, rows)
    if save:
        model.save(save)


if __name__ == "__main__":
    cyclopts.run(main)
