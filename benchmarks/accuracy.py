"""Errors with default settings on the standard splits: ``python benchmarks/accuracy.py``.

The B3LYP surfaces are the shipped ones; ``fit.py`` and ``defaults.py`` fit them anew.
"""

import time
import warnings

from yardstick import show

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.units import WAVENUMBER


def ethanol():
    shipped, test = dp.pretrained("ethanol-ccsdt"), dp.datasets.split("ethanol-ccsdt")[1]
    report, low_test = shipped.evaluate(test), dp.datasets.split("ethanol-b3lyp")[1]
    paper = dp.pretrained("ethanol-b3lyp").evaluate(low_test).rmse
    return [
        ("Ethanol, the paper's fit", paper, "≤ 51"),
        ("B3LYP, 11,000 terms", shipped.baseline.evaluate(low_test).rmse, None),
        ("  against CCSD(T), offset removed", report.baseline.rmse, None),
        ("  + Δ on 800", report.rmse, "≤ 5"),
        ("    its force MAE, meV/Å", report.force_mae, "≤ 2.5"),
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
