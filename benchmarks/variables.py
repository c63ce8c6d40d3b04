"""What valence variables and borrowed priors gain: ``python benchmarks/variables.py COMMAND``."""

import time
import warnings
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import cyclopts
import numpy as np
from ase.build import molecule
from tblite.ase import TBLite
from yardstick import best_times, threads

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.report import table
from deltapes.units import WAVENUMBER

app = cyclopts.App()


@app.command
def molecules():
    """Fit both kinds of variable to 50 frames of GFN2-xTB at 500 K, and test them on 100 more."""
    rows = []
    for name in "CH3CONH2", "C4H4S", "CH3CH2NH2", "2-butyne":
        frames = dp.workflows.sample_dynamics(
            TBLite(verbosity=0), 150, 500, atoms=molecule(name), trajectories=3, timestep_fs=1.0
        )
        with TemporaryDirectory() as folder:
            data = dp.label(frames, "GFN2-xTB", Path(folder, "labels"), workers=1)
        # The frames come in the order of their times, so the test frames follow the others.
        train, test = data[:50].replace(dipoles=None), data[50:]
        pairs, valence = (PIP(variables=kind).fit(train) for kind in ("pairs", "valence"))
        is_covered = abs(valence.energy(test) - test.energies) < 2 * valence.uncertainty(test)
        lowest = dp.analysis.find_holes(valence, samples=5000, minimisations=20).lowest
        errors = (model.evaluate(test).force_mae for model in (pairs, valence))
        rows.append([name, *errors, 100 * is_covered.mean(), round(lowest / WAVENUMBER)])
    print(table(["force MAE", "pairs", "valence", "% within 2σ", "lowest energy"], rows))


@app.command
def priors():
    """Correct ethanol on few CCSD(T) labels, with its baseline's prior and with a difference's."""
    low, _ = dp.datasets.split("ethanol-b3lyp")
    train, test = dp.datasets.split("ethanol-ccsdt")
    baseline = dp.pretrained("ethanol-ccsdt").baseline
    cheap = DeltaModel(TBLite(verbosity=0), PIP()).fit(low.below(8000 * WAVENUMBER)[:100])
    rows = []
    for name, prior in {"baseline": None, "B3LYP − xTB": cheap.correction_.prior_}.items():
        model = DeltaModel(baseline, PIP(prior=prior))
        row = [name, *(model.fit(train[:count]).evaluate(test).rmse for count in (10, 25))]
        for count in 25, 50:
            draws = (train[n * count :][:count].without_forces() for n in range(10))
            row.append(np.median([model.fit(draw).evaluate(test).rmse for draw in draws]))
        rows.append(row)
    print(table(["prior of", "10 with forces", "25", "25 energies", "50"], rows))


@app.command
def sharing():
    """Correct ethanol among its baseline's terms and among all, and test on other frames."""
    train, _ = dp.datasets.split("ethanol-ccsdt")
    baseline, test = dp.pretrained("ethanol-ccsdt").baseline, train[400:]
    rows = []
    for count, variables in product([50, 200], ["baseline", "valence"]):
        start = time.perf_counter()
        model = DeltaModel(baseline, PIP(variables=variables)).fit(train[:count])
        seconds = time.perf_counter() - start
        report = model.evaluate(test)
        with threads(1):
            jobs = [
                (partial(each.energy_and_forces, test.positions), 1) for each in (model, baseline)
            ]
            whole, alone = best_times(*jobs)
        rows.append(
            [f"{count} frames, {variables}", report.rmse, report.force_mae, seconds, whole / alone]
        )
    print(table(["terms", "RMSE", "force MAE", "fit, s", "time over the baseline's"], rows))


if __name__ == "__main__":
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    app()
