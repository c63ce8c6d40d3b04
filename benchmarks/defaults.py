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
    "b3lyp": ("ethanol-b3lyp", None, 11_000, "≤ 20", None),
    "b3lyp-1000": ("ethanol-b3lyp", 1000, None, "≤ 28", None),
    "ethanol-50": ("rmd17-ethanol", 50, None, None, "≤ 16"),
    "ethanol-50-xtb": ("rmd17-ethanol", 50, None, None, "≤ 11"),
    "ethanol": ("rmd17-ethanol", None, None, None, "≤ 2.0"),
    "ethanol-large": ("rmd17-ethanol", None, 70_000, None, "≤ 1.5"),
    "aspirin-50": ("rmd17-aspirin", 50, None, None, "≤ 31"),
    "aspirin-50-xtb": ("rmd17-aspirin", 50, None, None, "≤ 23"),
    "aspirin": ("rmd17-aspirin", None, None, None, None),
    "aspirin-large": ("rmd17-aspirin", None, 250_000, None, "≤ 8"),
}


def timed(fit):
    """Return a fitted model, and rows with what it cost."""
    start, processor = time.perf_counter(), time.process_time()
    print(model := fit())
    return model, [
        ("minutes", (time.perf_counter() - start) / 60, None),
        ("core-minutes", (time.process_time() - processor) / 60, None),
        ("peak memory, GB", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9, None),
    ]


def on_xtb(train):
    """Distil GFN2-xTB about the frames, and fit what it leaves of their labels."""
    return dp.DeltaModel(dp.workflows.distil("GFN2-xTB", train), PIP()).fit(train)


def standard(name):
    data, frames, max_terms, energy_target, force_target = FITS[name]
    train, test = dp.datasets.split(data)
    fit = on_xtb if name.endswith("xtb") else PIP(max_terms=max_terms).fit
    model, rows = timed(lambda: fit(train[:frames]))
    report = model.evaluate(test)
    is_covered = abs(model.energy(test) - test.energies) < 2 * model.uncertainty(test)
    with threads(1):
        seconds = best_time(lambda: model.energy_and_forces(test.positions), 3) / len(test)
    rows += [
        ("test RMSE, cm⁻¹", report.rmse, energy_target),
        ("test force MAE, meV/Å", report.force_mae, force_target),
        ("errors within 2σ, %", 100 * is_covered.mean(), "90–98"),
        ("energy and forces, batch, L", seconds / limit(), None),
    ]
    if data.startswith("rmd17"):
        options = {"steps": 20_000, "timestep_fs": 0.5, "temperature_K": 500, "damping_fs": 100}
        run = dp.simulation.dynamics(model, list(test[:16]), interval=50, **options)
        rows.append(("intact after 10 ps at 500 K", int(run.intact.sum()), "16"))
    return model, rows


def malonaldehyde():
    """Fit four fifths of Wang et al.'s energies, from ``Malonaldehyde.zip`` of the QM-22 set."""
    train, test = dp.read(Path(os.environ["DELTAPES_DATA"], "Malonaldehyde.zip")).split()
    model, rows = timed(lambda: PIP().fit(train))
    well = dp.analysis.minimize(model)
    barrier = np.ptp(model.energy([well, dp.analysis.saddle(model)])) / WAVENUMBER
    return model, [
        *rows,
        ("test RMSE below 5,000 cm⁻¹", model.evaluate(test).bands[0, 5000].rmse, "≤ 20"),
        ("barrier, cm⁻¹", barrier, "1,430 ± 25"),
    ]


def formaldehyde():
    """Fit 3,000 CCSD(T)-F12 frames with forces and dipoles, and test on the other 1,001."""
    frames = dp.datasets.load("formaldehyde-ccsdt")[np.random.default_rng(0).permutation(4001)]
    model, rows = timed(lambda: PIP().fit(frames[:3000]))
    return model, [*rows, ("test RMSE, cm⁻¹", model.evaluate(frames[3000:]).rmse, None)]


def smaller():
    """Make ``ethanol-ccsdt`` with half of its terms."""
    low, low_test = dp.datasets.split("ethanol-b3lyp")
    train, test = dp.datasets.split("ethanol-ccsdt")
    correction = PIP(max_terms=5500, variables="baseline")
    model, rows = timed(lambda: dp.DeltaModel(PIP(max_terms=5500).fit(low), correction).fit(train))
    report = model.evaluate(test)
    return model, [
        *rows,
        ("test RMSE, cm⁻¹", report.rmse, "≤ 6"),
        ("test force MAE, meV/Å", report.force_mae, None),
        ("its baseline's test RMSE against B3LYP", model.baseline.evaluate(low_test).rmse, None),
    ]


def main(name: str, /, *, save: Path | None = None):
    """Run one of the names in FITS, or malonaldehyde, formaldehyde or smaller."""
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    others = {"malonaldehyde": malonaldehyde, "formaldehyde": formaldehyde, "smaller": smaller}
    model, rows = others[name]() if name in others else standard(name)
    show(name, rows)
    if save:
        model.save(save)


if __name__ == "__main__":
    cyclopts.run(main)
