"""The README's figure: ``python benchmarks/headline.py FIGURE [--folder FOLDER]``.

It shows formaldehyde's spectrum beside experiment, and ethanol's error against the number of
CCSD(T) frames. Each fit takes the first frames of the standard split, and the folder keeps it.
"""

import warnings
from functools import partial
from pathlib import Path

import cyclopts
import numpy as np
from sklearn.base import clone
from spectra import BANDS, INTENSITIES, fitted

import deltapes as dp
from deltapes.plots import finish, new_figure
from deltapes.report import table

SIZES = 10, 25, 50, 200, 800


def draw_spectrum(axes, folder):
    low, high = (dp.datasets.split(f"formaldehyde-{name}")[0] for name in ("b3lyp", "ccsdt"))
    dft = fitted(folder, "formaldehyde-b3lyp", lambda: dp.PIP().fit(low))
    ir = dp.analysis.spectrum(dp.DeltaModel(dft, dp.PIP()).fit(high), method="vpt2")
    axes.vlines(ir.fundamentals, 0, ir.intensities, "C0", label="B3LYP + Δ on 25 frames")
    axes.vlines(BANDS, 0, -INTENSITIES, "0.2", label="experiment")
    axes.axhline(0, color="0.6", linewidth=0.5)
    axes.set(xlabel="wavenumber (cm⁻¹)", ylabel="intensity (km/mol)", xlim=(3000, 1000))
    axes.set(title="Formaldehyde's fundamentals", ylim=(-100, 125))
    axes.yaxis.set_major_formatter(lambda value, _: f"{abs(value):g}")
    print(ir)


def draw_errors(axes, folder):
    train, test = dp.datasets.split("ethanol-ccsdt")
    corrected = dp.DeltaModel(dp.pretrained("ethanol-ccsdt").baseline, dp.PIP())
    curves = {
        "without a baseline, with forces": (dp.PIP(), train, "C1"),
        "B3LYP + Δ, energies alone": (corrected, train.without_forces(), "C2"),
        "B3LYP + Δ, with forces": (corrected, train, "C0"),
    }
    rows = []
    for place, (name, (model, data, colour)) in enumerate(curves.items()):
        fits = [
            fitted(folder, f"ethanol-{place}-{n}", partial(fit, model, data[:n])) for n in SIZES
        ]
        misses = np.array([each.energy(test) - test.energies for each in fits])
        errors = np.sqrt(np.mean(misses**2, axis=1)) / dp.units.WAVENUMBER
        within = abs(misses) < [2 * each.uncertainty(test) for each in fits]
        rows += [[name, *errors], ["  % within 2σ", *100 * within.mean(axis=1)]]
        axes.loglog(SIZES, errors, "o-", color=colour, label=name)
    axes.set(xlabel="CCSD(T) frames", ylabel="test RMSE (cm⁻¹)", title="Ethanol against CCSD(T)")
    axes.set_xticks(SIZES, map(str, SIZES))
    axes.set_xticks([], minor=True)
    print(table(["frames", *map(str, SIZES)], rows))


def fit(model, data):
    return clone(model).fit(data)


def main(figure: Path, /, *, folder: Path | None = None):
    """Fit, print the numbers, and draw them."""
    warnings.simplefilter("ignore", dp.ExtrapolationWarning)
    drawing, panels = new_figure(2)
    for axes, draw in zip(panels, (draw_spectrum, draw_errors), strict=True):
        draw(axes, folder)
        axes.legend(frameon=False, fontsize=8)
    finish(drawing, figure)


if __name__ == "__main__":
    cyclopts.run(main)
