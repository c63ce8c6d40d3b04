"""Errors with default settings on the standard splits: ``python benchmarks/accuracy.py``.

The B3LYP surface is the shipped one; ``fit.py`` fits it anew.
"""

import warnings

from yardstick import show

import deltapes as dp
from deltapes import PIP, DeltaModel
from deltapes.units import WAVENUMBER


def ethanol():
    dft = dp.pretrained("ethanol-b3lyp")
    train, test = dp.datasets.split("ethanol-ccsdt")
    energies = DeltaModel(dft, PIP(2)).fit(train.without_forces()).evaluate(test)
    cubic = DeltaModel(dft, PIP(3)).fit(train).evaluate(test)
    return [
        ("B3LYP, degree 4", dft.evaluate(dp.datasets.split("ethanol-b3lyp")[1]).rmse, "≤ 51"),
        ("  against CCSD(T), offset removed", energies.baseline.rmse, None),
        ("  + degree 2 on 800 energies", energies.rmse, "≤ 34"),
        (
            "  + degree 2 on 50 frames with forces",
            DeltaModel(dft, PIP(2)).fit(train[:50]).evaluate(test).rmse,
            "≤ 35",
        ),
        ("  + degree 3 on 800 frames with forces", cubic.rmse, "≤ 25"),
        ("    its force MAE, meV/Å", cubic.force_mae, "≤ 8.5"),
    ]


def formaldehyde():
    low, _ = dp.datasets.split("formaldehyde-b3lyp")
    train, test = dp.datasets.split("formaldehyde-ccsdt")
    model = DeltaModel(PIP(7).fit(low), PIP(3))
    return [
        ("Formaldehyde, degree 7 + 3 on 25 frames", model.fit(train).evaluate(test).rmse, "≤ 3"),
        ("  with low=", model.fit(train, low=low[:25]).evaluate(test).rmse, "≤ 3"),
    ]


def ochco():
    model = PIP(5).fit(dp.datasets.load("ochco-cation"))
    well = dp.analysis.minimize(model).positions
    gap = abs(model.energy(well) - model.energy(well[[1, 0, 3, 2, 4]])) / WAVENUMBER
    return [("OCHCO⁺, the gap between its wells", gap, "0")]


if __name__ == "__main__":
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    show("Test RMSE, cm⁻¹", ethanol() + formaldehyde() + ochco())
