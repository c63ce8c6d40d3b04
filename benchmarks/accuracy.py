"""Errors with default settings on the standard splits: ``python benchmarks/accuracy.py``.

The B3LYP surfaces are the shipped ones; ``fit.py`` and ``defaults.py`` fit them anew.
"""

import time
import warnings

import numpy as np
from yardstick import show

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.units import WAVENUMBER


def ethanol():
    shipped, (train, test) = dp.pretrained("ethanol-ccsdt"), dp.datasets.split("ethanol-ccsdt")
    report, low_test = shipped.evaluate(test), dp.datasets.split("ethanol-b3lyp")[1]

    def corrected(name, data, target):
        model = DeltaModel(shipped.baseline, PIP()).fit(data)
        within = np.abs(model.energy(test) - test.energies) < 2 * model.uncertainty(test)
        return (name, model.evaluate(test).rmse, target), (
            "    % within 2σ",
            100 * within.mean(),
            None,
        )

    paper = dp.pretrained("ethanol-b3lyp").evaluate(low_test).rmse
    return [
        ("Ethanol, the paper's fit", paper, "≤ 51"),
        ("B3LYP, 15,000 terms", shipped.baseline.evaluate(low_test).rmse, "≤ 21"),
        ("  against CCSD(T), offset removed", report.baseline.rmse, None),
        *corrected("  + Δ on 10 frames with forces", train[:10], "≤ 38"),
        *corrected("  + Δ on 25", train[:25], "≤ 22"),
        ("  + Δ on 800", report.rmse, "≤ 13"),
        ("    its force MAE, meV/Å", report.force_mae, "≤ 4.8"),
        *corrected("  + Δ on 50 energies alone", train[:50].without_forces(), "≤ 58"),
        *corrected("  + Δ on 200", train[:200].without_forces(), "≤ 31"),
    ]


def hydronium():
    dft = PIP().fit(dp.datasets.load("h3o-b3lyp"))
    (train, test), start = dp.datasets.load("h3o-ccsdt").split(), time.perf_counter()
    model, seconds = DeltaModel(dft, PIP()).fit(train), time.perf_counter() - start
    return [
        ("H₃O⁺, Δ on 160 energies", model.evaluate(test).rmse, "≤ 12"),
        ("  seconds", seconds, "≤ 5"),
    ]


def formaldehyde():
    low, _ = dp.datasets.split("formaldehyde-b3lyp")
    train, test = dp.datasets.split("formaldehyde-ccsdt")
    model = DeltaModel(PIP().fit(low), PIP())
    return [
        ("Formaldehyde, Δ on 25 frames", model.fit(train).evaluate(test).rmse, "≤ 3"),
        ("  with low=", model.fit(train, low=low[:25]).evaluate(test).rmse, "≤ 3"),
    ]


def ochco():
    model = PIP(5).fit(dp.datasets.load("ochco-cation"))
    well = dp.analysis.minimize(model).positions
    gap = abs(model.energy(well) - model.energy(well[[1, 0, 3, 2, 4]])) / WAVENUMBER
    return [("OCHCO⁺, the gap between its wells", gap, "0")]


if __name__ == "__main__":
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    show("Test RMSE, cm⁻¹", ethanol() + hydronium() + formaldehyde() + ochco())
