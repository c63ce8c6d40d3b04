"""Fit the shipped ethanol models to the public data: ``python make_models.py FOLDER``.

Each B3LYP surface takes up to 20 minutes on one core, and 3 GB of memory. Those that the
folder holds already are used again.
"""

import sys
from pathlib import Path

from fits import RIDGE

import deltapes as dp


def main(folder: Path) -> None:
    low, low_test = dp.datasets.split("ethanol-b3lyp")
    high, high_test = dp.datasets.split("ethanol-ccsdt")
    surfaces = {
        "ethanol-b3lyp.h5": dp.PIP(degree=4, ridge=RIDGE),
        "baseline.h5": dp.PIP(max_terms=11_000),
    }
    for name, fitter in surfaces.items():
        if not (folder / name).exists():
            fitter.fit(low).save(folder / name, note=f"Data: {low.credit}")
            print(fitter, fitter.evaluate(low_test), sep="\n")

    correction = dp.PIP(max_terms=11_000, variables="baseline")
    model = dp.DeltaModel(dp.load(folder / "baseline.h5"), correction).fit(high)
    model.save(folder / "ethanol-ccsdt.h5", note=f"Data: {high.credit}; {low.credit}")
    print(model, model.evaluate(high_test), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
